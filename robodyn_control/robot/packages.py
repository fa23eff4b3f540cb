"""The folder that ``$(find NAME)`` in a xacro file stands for, with or without ROS."""

import os
import xml.etree.ElementTree as ET
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from robodyn_control.errors import RobotError

LEVELS_UP, LEVELS_DOWN = 2, 3
"""From a package to the workspace's src folder, and from there to a package in a repository's subfolder."""
MOST_FOLDERS = 5000
"""In one search, so that a file in a home folder does not send it through the whole disk."""
_SKIPPED = ("build", "install", "log")


def find_package(name: str, file: Path, given: Mapping[str, Path]) -> Path:
    """Look among ``given``, the installed packages, the folders above ``file``, and their neighbours.

    Args:
        name: As in the package's ``package.xml``.
        file: The xacro file that is being expanded.
        given: The robot YAML's ``packages``.

    Returns:
        The package's folder.

    Raises:
        RobotError: It is in none of those places.
    """
    if name in given:
        if not given[name].is_dir():
            raise RobotError(f"the folder of the package '{name}', {given[name]}, does not exist")
        return given[name].resolve()
    with suppress(ImportError, LookupError, OSError):
        from ament_index_python.packages import get_package_share_directory

        return Path(get_package_share_directory(name))
    above = list(file.resolve().parents)
    own = next((level for level, folder in enumerate(above) if _name_of(folder)), 1)
    neighbours = chain.from_iterable(map(_below, above[: own + LEVELS_UP + 1]))
    for folder in chain(above, islice(neighbours, MOST_FOLDERS)):
        # A download often lacks package.xml, and then only the folder has the name.
        if (_name_of(folder) or folder.name) == name:
            return folder
    raise RobotError(
        f"the package '{name}' is neither installed nor near this file. Put it beside the file's own package,"
        f" or write a robot YAML with 'urdf: {file}' and 'packages: {{{name}: FOLDER}}'"
    )


def _name_of(folder: Path) -> str:
    try:
        return ET.parse(folder / "package.xml").findtext("name", "").strip()
    except (OSError, ET.ParseError):
        return ""


def _below(top: Path) -> Iterator[Path]:
    """The nearest folders first."""
    level = [top]
    for _ in range(LEVELS_DOWN):
        folders, level = level, []
        for folder in folders:
            names = next(os.walk(folder), ("", [], []))[1]
            found = [folder / name for name in sorted(names) if name[0] != "." and name not in _SKIPPED]
            yield from found
            level += found
