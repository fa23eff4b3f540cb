"""The file that holds every law's learnt state.

It is an ``.npz`` with ``format`` (the text "robodyn state"), ``format_version``, ``joint_names``, and one
array ``<law>/<name>`` for each entry of each law's state.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from threading import Lock, Thread

import numpy as np

from robodyn_control.arrays import Arrays, is_finite
from robodyn_control.errors import RobodynError, StateError
from robodyn_control.files import FORMAT_VERSION, atomic_write, pack_arrays, read_arrays, require_version

FORMAT = "robodyn state"


class StateWriter:
    """Writes one mode's states in the order that they were taken, now or from a thread of its own.

    Args:
        joint_names: The robot's.
        report: Is told once of each way in which a write in the background fails.
    """

    def __init__(self, joint_names: Sequence[str], report: Callable[[str], None]) -> None:
        self._joint_names, self._report = joint_names, report
        self._writing, self._failure = Lock(), ""

    def write(self, path: str | Path, states: Mapping[str, Arrays]) -> None:
        with self._writing:
            write_states(path, self._joint_names, states)

    def write_later(self, path: str | Path, states: Mapping[str, Arrays]) -> None:
        """Returns at once. While the disk is still busy with the last one, this one is left out."""
        if self._writing.acquire(blocking=False):
            Thread(target=self._write_and_release, args=(path, states), name="autosave").start()

    def _write_and_release(self, path: str | Path, states: Mapping[str, Arrays]) -> None:
        try:
            write_states(path, self._joint_names, states)
            self._failure = ""
        except RobodynError as cause:
            if str(cause) != self._failure:
                self._report(f"what was learnt is not being saved: {cause}")
            self._failure = str(cause)
        finally:
            self._writing.release()


def write_states(path: str | Path, joint_names: Sequence[str], states: Mapping[str, Arrays]) -> None:
    arrays = {f"{law}/{name}": array for law, state in states.items() for name, array in state.items()}
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "joint_names": list(joint_names)}
    with atomic_write(path) as file:
        file.write(pack_arrays(header | arrays))


def read_states(path: str | Path, joint_names: Sequence[str]) -> dict[str, Arrays]:
    arrays = read_arrays(path, StateError)
    if str(arrays.pop("format", "")) != FORMAT:
        raise StateError(f"{path} is not a robodyn state file")
    require_version(arrays.pop("format_version", "none"), path, StateError)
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
