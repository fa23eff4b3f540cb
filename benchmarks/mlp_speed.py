"""The MLP's speed beside its peers, on one thread: python benchmarks/mlp_speed.py

Needs onnx, onnxruntime and scikit-learn. PyTorch's row is measured if it is installed (torch==2.13.0).
"""

import importlib.util
import time
import timeit

import numpy as np
import onnx
import onnxruntime
from results import record
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from robodyn_control import load_robot
from robodyn_control.learning.mlp_training import BATCH, EPOCHS, EPSILON, RATE, SMOOTHING, UNITS, fit_mlp
from robodyn_control.models.onnx_export import INPUTS, to_onnx

SEEDS = range(3)
MOST_EPOCHS = 5 * EPOCHS
HEADER = ("Job", "Peer", "robodyn", "The peer", "Ratio")


def examples(robot, count):
    """Position, velocity, acceleration and torque at random states, with some friction."""
    rng = np.random.default_rng(0)
    q, v, a = rng.normal(size=(3, count, robot.joints)) * np.reshape([0.5, 1.0, 3.0], (3, 1, 1))
    body = robot.dynamics()
    torque = np.array([body.torque(*state) for state in zip(q, v, a, strict=True)])
    return np.array([q, v, a, torque + robot.rotor_inertia * a + 0.02 * robot.effort_limit * np.tanh(10 * v)])


def session(content):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def joined_graph(content, inputs):
    """The exported graph without its first node, so that it takes one array that is already joined."""
    proto = onnx.load_from_string(content)
    name = proto.graph.node.pop(0).output[0]
    del proto.graph.input[:]
    proto.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, inputs]))
    return proto.SerializeToString(), name


def prediction(model, sample):
    """ONNX Runtime is handed float32 that is ready to use; ``predict`` converts its own."""
    content = to_onnx(model)
    joined_content, name = joined_graph(content, 3 * model.joints)
    exported, joined = session(content), session(joined_content)
    q, v, a = sample
    apart = dict(zip(INPUTS, sample.astype(np.float32), strict=True))
    together = {name: np.hstack(sample).astype(np.float32)}
    np.testing.assert_allclose(joined.run(None, together)[0], model.predict(q, v, a), rtol=1e-3, atol=1e-3)
    calls = {
        "predict": lambda: model.predict(q, v, a),
        "ONNX Runtime, the exported graph": lambda: exported.run(None, apart),
        "ONNX Runtime, inputs joined beforehand": lambda: joined.run(None, together),
    }
    rounds = [[timeit.timeit(call, number=200) / 200 for call in calls.values()] for _ in range(100)]
    ours, *others = np.quantile(rounds, 0.1, axis=0)  # The slower rounds measure the machine's other work.
    rows = [
        ("Prediction", peer, f"{ours * 1e6:.1f} us", f"{seconds * 1e6:.1f} us", f"{ours / seconds:.2f}")
        for peer, seconds in zip(list(calls)[1:], others, strict=True)
    ]
    record("mlp-speed", HEADER, rows, keys=2)


def pytorch(x, y, held_x, held_y, seed):
    """The validation loss after each epoch of the same recipe, from the same kind of first weights."""
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(seed)
    x, y, held_x, held_y = map(torch.from_numpy, (x, y, held_x, held_y))
    layers = [torch.nn.Linear(*size) for size in ((x.shape[1], UNITS), (UNITS, UNITS), (UNITS, y.shape[1]))]
    for layer in layers:
        torch.nn.init.xavier_uniform_(layer.weight)
        torch.nn.init.zeros_(layer.bias)
    network = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
    optimiser = torch.optim.RMSprop(network.parameters(), RATE, SMOOTHING, EPSILON, foreach=True)
    while True:
        for rows in torch.randperm(len(x)).split(BATCH):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(network(x[rows]), y[rows]).backward()
            optimiser.step()
        with torch.no_grad():
            loss = float(torch.nn.functional.mse_loss(network(held_x), held_y))
        yield loss


def scikit_learn(x, y, held_x, held_y, seed):
    """It has no RMSprop. Adam with no momentum is the nearest."""
    network = MLPRegressor(
        hidden_layer_sizes=(UNITS, UNITS),
        alpha=0.0,
        batch_size=BATCH,
        learning_rate_init=RATE,
        beta_1=0.0,
        beta_2=SMOOTHING,
        random_state=np.random.RandomState(seed),
    )
    while True:
        yield np.mean((network.partial_fit(x, y).predict(held_x) - held_y) ** 2)


def seconds_to(goal, losses):
    """Infinite if the loss is not reached."""
    start = time.process_time()
    reached = any(loss <= goal for _, loss in zip(range(MOST_EPOCHS), losses, strict=False))
    return time.process_time() - start if reached else np.inf


def training(robot, data):
    peers = {"scikit-learn": scikit_learn} | (
        {"PyTorch": pytorch} if importlib.util.find_spec("torch") else {}
    )
    train, held = data[:, :9000], data[:, 9000:]
    seconds, goals = {name: [] for name in ("ours", *peers)}, []
    for seed in SEEDS:
        start = time.process_time()
        model = fit_mlp(robot.joint_names, train, held, seed=seed)
        seconds["ours"].append(time.process_time() - start)
        goals.append(model.scores["validation_loss"])
        scaling = model.scaling
        scaled = [
            values.astype(np.float32)
            for part in (train, held)
            for values in (scaling.inputs(np.hstack(part[:3])), scaling.outputs(part[3]))
        ]
        for name, peer in peers.items():
            next(peer(*scaled, seed))  # Imports and first calls are not timed.
            seconds[name].append(seconds_to(goals[-1], peer(*scaled, seed)))
    ours = np.median(seconds.pop("ours"))
    print(f"training on 9000 examples to a validation loss of {np.median(goals):.3f}")
    medians = {name: np.median(values) for name, values in seconds.items()}
    rows = [
        ("Training", name, f"{ours:.1f} s", f"{t:.1f} s", f"{ours / t:.2f}") for name, t in medians.items()
    ]
    record("mlp-speed", HEADER, rows, keys=2)
    if "PyTorch" not in peers:
        print("  PyTorch: not measured; pip install torch==2.13.0")
    return model


def main():
    robot = load_robot("arm6")
    data = examples(robot, 10_000)
    with threadpool_limits(1):
        prediction(training(robot, data), data[:3, :1])


if __name__ == "__main__":
    main()
