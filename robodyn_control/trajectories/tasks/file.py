"""Reading a task file: its keys and numbers are checked here, and whether the arm can do it in ``task``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from robodyn_control.errors import ParameterError, TrajectoryError
from robodyn_control.files import read_yaml
from robodyn_control.parameters import Parameter, suggest
from robodyn_control.robot import Robot
from robodyn_control.trajectories.waypoints import MAX_POINTS

BUNDLED_TASKS = ("contour", "pick_and_place")
MAX_STEPS = 1000

_POINT = (0.0, 0.0, 0.0)
_TIME = Parameter("time", 0.0, "s", "How long the step takes; by default as the speed allows.", 1e-3, 3600)
_TOOL = (
    _TIME,
    Parameter("speed", 0.0, "m/s", "Of the tool, in place of a time.", 1e-5, 20),
    Parameter("blend", 0.0, "m", "The radius within which the tool may leave the corner at the end.", 0, 1),
)
_SETTINGS = (
    Parameter("start", (), "rad", "Joint positions.", -1e3, 1e3),
    Parameter("repeat", 1, "", "How often the steps run.", 1, 10_000),
    Parameter("frame", "base", "", "Of the tip's points.", choices=("base", "start", "arm")),
    Parameter("keep_orientation", True, "", "Whether lines and circles do, where the arm can."),
    Parameter("tolerance", 5e-4, "m", "The band about a stop in which the tip has settled.", 1e-9, 1),
)
_STEPS = {
    "move": (Parameter("move", (), "rad", "Joint positions.", -1e3, 1e3), _TIME),
    "line": (
        Parameter("line", _POINT, "m", "Where the tip goes.", -1e3, 1e3),
        Parameter("rpy", _POINT, "rad", "The tool's orientation at the end.", -7, 7),
        *_TOOL,
    ),
    "circle": (
        Parameter("circle", _POINT, "m", "The centre.", -1e3, 1e3),
        Parameter("normal", (0.0, 0.0, 1.0), "", "The axis, by the right-hand rule.", -1e3, 1e3),
        Parameter("turns", 1.0, "", "A fraction gives an arc.", -20, 20),
        *_TOOL,
    ),
    "wait": (Parameter("wait", 0.0, "s", "At rest.", 0, 3600),),
    "path": (
        Parameter("path", "", "", "A CSV file or a bag of positions."),
        Parameter("layout", "", "", "A file that says how to read it."),
        _TIME,
    ),
    "payload": (Parameter("payload", 0.0, "kg", "At the plant's tip from now on.", 0, 1e4),),
    "push": (
        Parameter("push", _POINT, "N", "On the plant's tip from now on, or for 'time'.", -1e6, 1e6),
        _TIME,
    ),
}


class Step(NamedTuple):
    """One entry of ``steps``. Its ``kind`` is the key in ``values`` that holds its target."""

    number: int
    kind: str
    values: Mapping[str, Any]


def task_path(source: str | Path) -> Path:
    """Where a task is.

    Args:
        source: A YAML file, or one of ``BUNDLED_TASKS``.

    Returns:
        The file's whole path.

    Raises:
        TrajectoryError: If there is no such task.
    """
    if (name := str(source).strip().lower().replace("-", "_")) in BUNDLED_TASKS:
        return Path(__file__).parent / "bundled" / f"{name}.yaml"
    if not name:
        raise TrajectoryError("trajectory.kind=task needs trajectory.task: a YAML file, or a bundled task")
    if not (path := Path(source).expanduser()).is_file():
        raise TrajectoryError(f"no task '{source}': give a YAML file, or one of {', '.join(BUNDLED_TASKS)}")
    return path.absolute()


def read_task(path: Path, robot: Robot) -> tuple[dict[str, Any], list[Step]]:
    """The keys beside ``steps``, with their defaults, and the steps.

    Raises:
        TrajectoryError: With the step and the cause, for a key or a value that cannot be meant.
    """
    where = path.name
    try:
        content = _entries(read_yaml(path, TrajectoryError))
        _require_known(content, ["steps", *(setting.name for setting in _SETTINGS)])
        entries = content.pop("steps", None)
        if not isinstance(entries, list) or not 0 < len(entries) <= MAX_STEPS:
            raise ParameterError(f"'steps' must be a list of 1 to {MAX_STEPS} steps, such as '- wait: 1'")
        settings = _checked(_SETTINGS, content, robot)
        if settings["repeat"] * len(entries) > MAX_POINTS:
            raise ParameterError(f"its repeats may hold at most {MAX_POINTS} steps in all")
        steps = []
        for number, entry in enumerate(entries, 1):
            where = f"{path.name}, step {number}"
            steps.append(_step(number, entry, robot))
    except ParameterError as cause:
        raise TrajectoryError(f"{where}: {cause}") from cause
    return settings, steps


def _step(number: int, entry: Any, robot: Robot) -> Step:
    if not isinstance(entry, dict):
        raise ParameterError("a step must be a key, a colon, a space and a value, such as 'wait: 1'")
    entry = _entries(entry)
    kinds = [key for key in entry if key in _STEPS]
    if len(kinds) > 1:
        raise ParameterError(f"{' and '.join(kinds)} are separate steps: begin each with a dash")
    if not kinds:
        further = [each.name for table in _STEPS.values() for each in table if each.name in entry]
        _require_known({key: None for key in entry if key not in further}, list(_STEPS))
        hint = f"; the {further[0]} of the step before takes no dash" if further else ""
        raise ParameterError(f"a step needs one of {', '.join(_STEPS)}{hint}")
    kind = kinds[0]
    _require_known(entry, [declaration.name for declaration in _STEPS[kind]])
    if entry.keys() >= {"speed", "time"}:
        raise ParameterError("give a speed or a time, not both")
    if kind == "payload" and isinstance(text := entry[kind], str) and text.strip().endswith("%"):
        share = _STEPS[kind][0].check(text.strip().removesuffix("%"), 0) / 100
        entry[kind] = share * sum(link.mass for link in list(robot.model.inertias)[1:])
    # What no declaration can say: no orientation, the task's start as a target, and a layout in place.
    special: dict[str, Any] = {} if "rpy" in entry else {"rpy": None}
    if kind == "move" and isinstance(text := entry[kind], str) and text.strip().lower() == "start":
        special[kind] = ()
    if kind == "path":
        if not entry[kind]:
            raise ParameterError("path needs a CSV file or a bag")
        if isinstance(layout := entry.get("layout") or {}, dict):
            special["layout"] = _entries(layout)
    plain = {key: value for key, value in entry.items() if key not in special}
    return Step(number, kind, _checked(_STEPS[kind], plain, robot) | special)


def _entries(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(key).strip().lower(): value for key, value in mapping.items()}


def _require_known(entries: Mapping[str, Any], known: list[str]) -> None:
    for key in entries:
        if key not in known:
            raise ParameterError(f"unknown key '{key:.60}'; {suggest(key, known)}")


def _checked(declarations: tuple[Parameter, ...], entries: Mapping[str, Any], robot: Robot) -> dict[str, Any]:
    values: dict[str, Any] = {each.name: each.default for each in declarations}
    values |= {each.name: each.check(entries[each.name], 0) for each in declarations if each.name in entries}
    for key in entries.keys() & {"start", "move"}:
        if len(values[key]) != robot.joints:
            raise ParameterError(
                f"{key} needs {robot.joints} joint positions, for {', '.join(robot.joint_names)}"
            )
    return values
