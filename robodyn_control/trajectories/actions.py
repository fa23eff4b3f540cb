"""The commands in a data set or a log, as its operator or its policy gave them."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from robodyn_control.arrays import Vector
from robodyn_control.errors import TrajectoryError
from robodyn_control.parameters import Parameter, Parameters
from robodyn_control.robot import Robot
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.base import LONGEST_RECORDING, Trajectory
from robodyn_control.trajectories.tasks.file import warn_once

_JOINING_SPEED = 0.5
"""Rad/s, on the way to the next episode. That takes a second more."""


class Actions(Trajectory):
    """Each episode in turn, not smoothed, and then all of them again. Slow moves join them."""

    kind = "actions"
    parameters = (
        Parameter("trajectory.actions", "", "", "A LeRobot data set or a log, whose commands are played."),
        Parameter("trajectory.joints", "", "", "Its names for the robot's joints, if they are others."),
    )

    def __init__(self, robot: Robot, parameters: Parameters, start: Vector) -> None:
        super().__init__(robot, parameters, start)
        names = parameters["trajectory.joints"].replace(",", " ").split() or robot.joint_names
        if not (source := parameters["trajectory.actions"]) or len(names) != robot.joints:
            raise TrajectoryError(
                f"give a log as trajectory.actions, and {robot.joints} names or none as trajectory.joints"
            )
        times, rows = [np.zeros(1)], [start[None]]

        def join(time: Vector, positions: Vector) -> None:
            way = np.abs(positions[0] - rows[-1][-1]).max()
            times.append(times[-1][-1] + 1 + way / _JOINING_SPEED + time)
            rows.append(positions)

        # The readers bring pandas, which no node should have to load.
        from robodyn_control.learning.logs.reading import read_logs

        for log in read_logs([source], None, names, "command"):
            whole = np.isfinite(log.time) & np.isfinite(log.command).all(axis=1)
            time, first = np.unique(log.time[whole], return_index=True)
            if len(time):
                join(time - time[0], log.command[whole][first])
            if times[-1][-1] > LONGEST_RECORDING:
                break
        join(np.zeros(1), start[None])
        given = np.vstack(rows)
        if (beyond := np.abs((kept := given.clip(robot.lower, robot.upper)) - given).max()) > 0:
            warn_once(f"the actions pass the limits of {robot.name} by up to {beyond:.2g}, and are clipped")
        self._path = PchipInterpolator(np.concatenate(times), kept)

    def sample(self, times: Vector) -> Setpoint:
        return Setpoint(*(self._path(times % self._path.x[-1], order) for order in range(3)))
