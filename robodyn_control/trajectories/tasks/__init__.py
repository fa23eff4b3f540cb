"""The user's own job: a YAML file of moves, lines, circles, waits and recorded paths, as a trajectory."""

from robodyn_control.trajectories.tasks.file import BUNDLED_TASKS, task_path
from robodyn_control.trajectories.tasks.task import Task

__all__ = ["BUNDLED_TASKS", "Task", "task_path"]
