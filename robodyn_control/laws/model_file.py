"""The model file that a law starts from, known by its content."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

import numpy as np

from robodyn_control.arrays import Arrays
from robodyn_control.models import Model, load_model
from robodyn_control.parameters import Parameters


class ModelFile:
    """Follows one parameter that names a file, and decides between that file and a saved state.

    Args:
        name: The parameter. Its value is a path, ``none``, or empty for ``default``.
        default: The file that comes with the robot, if any. A saved state always wins over it.
    """

    def __init__(self, name: str, default: Path | None = None) -> None:
        self._name, self._default = name, default
        self._source: str | None = None
        self._digest = ""
        """Of the file that the running model was loaded or learnt from; empty where that is not known."""

    def follow(self, parameters: Parameters, use: Callable[[Model | None, str], None]) -> None:
        """Call ``use`` with the model and its path, when the parameter is set to something new."""
        source = parameters[self._name].strip()
        if source != self._source or self._name in parameters.changing:
            path = _given(source) if source else self._default
            model, digest = (load_model(path), sha256(path.read_bytes()).hexdigest()) if path else (None, "")
            if (source, digest) != (self._source, self._digest):
                use(model, str(path))
                self._source, self._digest = source, digest

    def state(self) -> Arrays:
        return {"source": np.array(self._source or ""), "digest": np.array(self._digest)}

    def supersedes(self, state: Arrays) -> bool:
        """Whether a file is given, and ``state`` was learnt from something else."""
        digest = str(state.get("digest", ""))
        differs = digest != self._digest if digest else self._source != str(state.get("source"))
        return differs and _given(self._source or "") is not None

    def resume(self, state: Arrays) -> list[str]:
        """Note that ``state`` runs. Returns a message if it knows the file only by its path."""
        digest, path = str(state.get("digest", "")), _given(self._source or "")
        if not path or digest == self._digest:
            return []
        self._digest = digest
        return [f"the saved model runs; if {path} is newer, set {self._name} again"]


def _given(source: str) -> Path | None:
    return Path(source) if source.lower() not in ("", "none") else None
