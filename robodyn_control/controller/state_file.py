"""The file that holds every law's learnt state.

It is an ``.npz`` with ``format`` (the text "robodyn state"), ``format_version``, ``joint_names``, and one
array ``<law>/<name>`` for each entry of each law's state.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from robodyn_control.arrays import Arrays
from robodyn_control.errors import StateError
from robodyn_control.files import atomic_write, pack_arrays, read_arrays
from robodyn_control.parameters import Parameters
from robodyn_control.robot import Robot

FORMAT = "robodyn state"
FORMAT_VERSION = 1


class Persistent(ABC):
    """Saving and loading, for a mode or a controller that has the parameter ``state_file``."""

    robot: Robot
    parameters: Parameters

    @abstractmethod
    def state(self) -> dict[str, Arrays]:
        """A copy of what each law has learnt, by the law's name."""

    @abstractmethod
    def restore(self, state: Mapping[str, Arrays]) -> None:
        """Take over all of a ``state``, or raise ``StateError`` and change nothing."""

    def save_state(self, path: str | Path | None = None) -> None:
        """Write what every law has learnt.

        Args:
            path: The file; by default ``state_file``.

        Raises:
            RobodynError: There is no path, or it cannot be written. An earlier file is then untouched.
        """
        write_states(self.state_path(path), self.robot.joint_names, self.state())

    def load_state(self, path: str | Path | None = None) -> None:
        """Take over what ``save_state`` wrote.

        Args:
            path: The file; by default ``state_file``.

        Raises:
            StateError: There is no path, or the file is corrupt or for another robot.
        """
        self.restore(read_states(self.state_path(path), self.robot.joint_names))

    def load_initial_state(self) -> None:
        """Load ``state_file``, if it is set and exists."""
        if (path := self.parameters["state_file"]) and Path(path).expanduser().exists():
            self.load_state()

    def state_path(self, path: str | Path | None) -> str | Path:
        """``path``, or else ``state_file``. Raises ``StateError`` if there is neither."""
        if not (path := path or self.parameters["state_file"]):
            raise StateError("give a path, or set state_file")
        return path


def is_finite(state: Arrays) -> bool:
    return all(np.isfinite(array).all() for array in state.values() if array.dtype.kind in "fc")


def write_states(path: str | Path, joint_names: Sequence[str], states: Mapping[str, Arrays]) -> None:
    arrays = {f"{law}/{name}": array for law, state in states.items() for name, array in state.items()}
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "joint_names": list(joint_names)}
    with atomic_write(path) as file:
        file.write(pack_arrays(header | arrays))


def read_states(path: str | Path, joint_names: Sequence[str]) -> dict[str, Arrays]:
    arrays = read_arrays(path, StateError)
    if str(arrays.pop("format", "")) != FORMAT:
        raise StateError(f"{path} is not a robodyn state file")
    if (version := str(arrays.pop("format_version", "none"))) != str(FORMAT_VERSION):
        raise StateError(f"{path} has format version {version:.20}, not {FORMAT_VERSION}: upgrade robodyn")
    saved = [str(name) for name in np.ravel(arrays.pop("joint_names", []))]
    if saved != list(joint_names):
        raise StateError(f"{path} is for the joints {', '.join(saved):.200}, not {', '.join(joint_names)}")
    if not is_finite(arrays):
        raise StateError(f"{path} holds numbers that are not finite")
    states: dict[str, Arrays] = {}
    for key, array in arrays.items():
        law, _, name = key.partition("/")
        states.setdefault(law, {})[name] = array
    return states
