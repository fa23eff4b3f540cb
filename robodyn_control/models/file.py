"""The model file: an ``.npz`` with no pickle. Messages between nodes carry the same bytes."""

from pathlib import Path

from robodyn_control.errors import ModelError
from robodyn_control.files import atomic_write, pack_arrays, read_arrays, unpack_arrays
from robodyn_control.models.base import Model
from robodyn_control.models.stored import Stored


def load_model(path: str | Path) -> Model:
    """Read a model file. Loading runs no code from it.

    Args:
        path: An ``.npz``, as ``robodyn train`` or ``save_model`` writes it.

    Returns:
        The model, of whichever kind.

    Raises:
        ModelError: The file cannot be read, or holds no valid model.
    """
    return Model.from_arrays(Stored(read_arrays(path, ModelError), str(path)))


def save_model(model: Model, path: str | Path) -> None:
    """Write a model file. An existing one is replaced atomically, or not at all.

    Args:
        model: Of any kind.
        path: Where to write it.

    Raises:
        ModelError: ``load_model`` would refuse it, as when a weight is not finite.
    """
    content = model_to_bytes(model)
    model_from_bytes(content, f"the model for {path}")
    with atomic_write(path) as file:
        file.write(content)


def model_to_bytes(model: Model) -> bytes:
    """Serialise a model, for a message.

    Args:
        model: Of any kind.

    Returns:
        The bytes of its file.
    """
    return pack_arrays(model.to_arrays())


def model_from_bytes(content: bytes, what: str = "the model update") -> Model:
    """The inverse of ``model_to_bytes``.

    Args:
        content: The bytes of a model file.
        what: Names their source in an error message.

    Returns:
        The model, of whichever kind.

    Raises:
        ModelError: They hold no valid model.
    """
    return Model.from_arrays(Stored(unpack_arrays(content, what, ModelError), what))
