"""What ``export`` and ``payload`` share: a model file, or what ``composite`` saved, with its robot."""

from pathlib import Path

from robodyn_control import Robot, load_robot
from robodyn_control.errors import ModelError, StateError
from robodyn_control.files import read_arrays
from robodyn_control.laws.composite.rigid import model_from_state
from robodyn_control.models import Model, load_model
from robodyn_control.models.stored import Stored
from robodyn_control.modes.state_file import read_states


def load_learnt(path: Path, source: str) -> tuple[Model, Robot]:
    """The model in ``path``, and the robot ``source`` with that model's joints."""
    stored = Stored(read_arrays(path, ModelError), str(path))
    if "kind" in stored or "format" not in stored:
        model = load_model(path)
        return model, load_robot(source, model.joint_names)
    robot = load_robot(source, stored.texts("joint_names"))
    states = read_states(path, robot.joint_names)
    if "composite" not in states:
        raise StateError(f"{path} holds no state of composite, only of {', '.join(states) or 'nothing'}")
    return model_from_state(robot, states["composite"]), robot
