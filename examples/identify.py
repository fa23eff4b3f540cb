"""Record two motions of a simulated axis, learn a model from one, and score it on the other."""

from robodyn_cli.main import main as robodyn
from robodyn_control.learning.dataset import load_dataset
from robodyn_control.learning.offline import train
from robodyn_control.learning.scores import evaluate
from robodyn_control.models import save_model

for seed, log in enumerate(("train.csv", "test.csv")):
    path = ["--set=trajectory.kind=wander", f"--set=trajectory.seed={seed}", "--set=rate=250"]
    robodyn(["simulate", "--robot=axis", "--law=pid", "--duration=10", *path, "-o", log])

model = train(load_dataset(["train.csv"]), "lagrangian")
scores, predicted = evaluate(model, load_dataset(["test.csv"], joints=model.joint_names))
save_model(model, "axis.npz")
print(f"nMSE on new motion: {scores['nmse']:.4f}")
