"""The trajectory node says when a task runs, so that a simulated arm can take its payloads and pushes."""

import json
from typing import Any, NamedTuple

from std_msgs.msg import String

from robodyn_control.trajectories import Trajectory
from robodyn_control.trajectories.tasks import Task

TASK_TOPIC = "trajectory/task"


class Schedule(NamedTuple):
    """Times are on the controller's clock. Both lists are empty while no task runs."""

    edges: list[float]
    """When each repeat begins, and when the last ends."""
    changes: list[tuple[float, dict[str, Any]]]
    """``plant.*`` parameters, in order."""


def write_schedule(path: Trajectory | None, origin: float) -> String:
    """JSON of the ``Schedule`` of a path that begins at ``origin``."""
    schedule = Schedule([], [])
    if isinstance(path, Task):
        changes = [(origin + time, change) for time, change in path.plant_changes()]
        schedule = Schedule((origin + path.edges).tolist(), changes)
    return String(data=json.dumps(schedule._asdict()))


def read_schedule(message: String) -> Schedule:
    """The inverse of ``write_schedule``."""
    return Schedule(**json.loads(message.data))
