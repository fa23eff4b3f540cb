"""Reading and writing users' files: nothing is half written, and loading never runs code."""

import csv
import fcntl
import glob
import io
import math
import os
import re
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import yaml

from robodyn_control.arrays import Arrays, Matrix
from robodyn_control.errors import RobodynError, one_line

FORMAT_VERSION = 1
"""Of every format that robodyn stores. One that changes needs a number of its own, and a migration."""
MAX_YAML_BYTES = 1 << 20
MAX_ARCHIVE_BYTES = 64 << 20
MAX_ARCHIVE_ARRAYS = 1000


def require_version(found: Any, what: object, error: type[RobodynError]) -> None:
    """Raise ``error`` unless ``found`` is the version that this release reads."""
    if not np.array_equal(found, FORMAT_VERSION):
        raise error(f"{what} has format version {found!s:.20}, not {FORMAT_VERSION}: upgrade robodyn")


@contextmanager
def atomic_write(path: str | Path) -> Iterator[BinaryIO]:
    """A binary file that replaces ``path`` only once all of it is on the disk.

    What earlier saves of ``path`` left behind when they were killed is removed.
    """
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise RobodynError(f"cannot write {path}: it is not a regular file")
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                with suppress(OSError):  # Some network file systems have no locks.
                    fcntl.flock(file, fcntl.LOCK_EX)
                yield file
                file.flush()
                os.fsync(file.fileno())
                partial.replace(target)
            _remove_abandoned(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as cause:
        raise RobodynError(f"cannot write {path}: {cause.strerror or one_line(cause)}") from cause


def _remove_abandoned(target: Path) -> None:
    """A save holds a lock on its partial file for as long as it lives, so a running one is left alone."""
    for partial in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.partial"):
        with suppress(OSError), partial.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            partial.unlink()


def write_table(path: str | Path, names: Sequence[str], table: Matrix, digits: int = 6) -> None:
    """A CSV, atomically. Its first column is a time, with this many ``digits`` after the point."""
    header = io.StringIO()
    # A spreadsheet would run a joint's name that starts like a formula.
    csv.writer(header, lineterminator="\n").writerow(
        f"'{name}" if name.startswith(("=", "+", "-", "@")) else name for name in names
    )
    with atomic_write(path) as file:
        file.write(header.getvalue().encode())
        np.savetxt(file, table, [f"%.{digits}f"] + ["%.9g"] * (table.shape[1] - 1), delimiter=",")


def read_bytes(path: str | Path, limit: int, error: type[RobodynError] = RobodynError) -> bytes:
    """The content of a file of at most ``limit`` bytes."""
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(limit + 1)
    except OSError as cause:
        raise error(f"cannot read {path}: {cause.strerror}") from cause
    if len(content) > limit:
        raise error(f"{path} is larger than the limit of {limit >> 20} MiB")
    return content


class _PlainLoader(yaml.SafeLoader):
    """YAML as people type it. PyYAML would keep the last of two equal keys, and take 010 for 8."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        """What YAML 1.1 takes for a date, or for octal or base 60, stays text for its key's own check."""
        tag = super().resolve(kind, value, implicit)
        odd = tag.endswith((":int", ":float")) and re.match(r"[-+]?0[\d_]|.*:", value)
        return self.DEFAULT_SCALAR_TAG if odd or tag.endswith(":timestamp") else tag

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError) as cause:  # As from "!!int x".
            raise yaml.YAMLError(f"the value in line {node.start_mark.line + 1} cannot be read") from cause

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuses a key that comes twice, also in another letter case, or once dotted and once nested."""
        seen = set()
        for key, value in _plain_entries(node):
            for name in (key.value, *(f"{key.value}.{inner.value}" for inner, _ in _plain_entries(value))):
                if (folded := re.sub("[- ]", "_", name.strip().lower())) in seen:
                    raise yaml.YAMLError(f"'{name}' is given twice (line {key.start_mark.line + 1})")
                seen.add(folded)
        return super().construct_mapping(node, deep)


def _plain_entries(node: yaml.Node) -> list[tuple[yaml.ScalarNode, yaml.Node]]:
    entries = node.value if isinstance(node, yaml.MappingNode) else []
    return [(key, value) for key, value in entries if isinstance(key, yaml.ScalarNode)]


def read_yaml(path: str | Path, error: type[RobodynError] = RobodynError) -> dict[str, Any]:
    """The mapping in a YAML file."""
    text = read_bytes(path, MAX_YAML_BYTES, error)
    try:
        content = yaml.load(text, _PlainLoader)
    except (yaml.YAMLError, RecursionError) as cause:
        unseen = "it has no-break spaces, as text from a web page does; " * ("\u00a0".encode() in text)
        raise error(f"{path} is not valid YAML: {unseen}{one_line(cause)}") from cause
    if not isinstance(content, dict):
        raise error(f"{path} must hold 'name: value' lines")
    return {str(name): value for name, value in content.items()}


def pack_arrays(arrays: Mapping[str, Any]) -> bytes:
    """Named arrays as the content of an ``.npz`` file."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def unpack_arrays(content: bytes, what: str, error: type[RobodynError] = RobodynError) -> Arrays:
    """The arrays in the content of an ``.npz`` file. ``what`` names it in a refusal."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            if len(members) > MAX_ARCHIVE_ARRAYS or sum(m.file_size for m in members) > MAX_ARCHIVE_BYTES:
                raise error(
                    f"{what} unpacks to more than the limit of {MAX_ARCHIVE_BYTES >> 20} MiB"
                    f" in {MAX_ARCHIVE_ARRAYS} arrays"
                )
            return {m.filename.removesuffix(".npy"): _read_array(archive.read(m)) for m in members}
    except RobodynError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, OSError, RuntimeError) as cause:
        raise error(f"{what} is not a readable .npz archive: {one_line(cause)}") from cause


def _read_array(content: bytes) -> np.ndarray[Any, Any]:
    """One ``.npy`` member. NumPy allocates what the header claims, so the claim is checked first."""
    file = io.BytesIO(content)
    np.lib.format.read_magic(file)
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    if math.prod(shape) * max(dtype.itemsize, 1) > len(content):
        raise ValueError(f"an array of shape {shape} is cut short")
    return np.load(io.BytesIO(content), allow_pickle=False)


def read_arrays(path: str | Path, error: type[RobodynError] = RobodynError) -> Arrays:
    """The arrays in an ``.npz`` file."""
    return unpack_arrays(read_bytes(path, MAX_ARCHIVE_BYTES, error), str(path), error)
