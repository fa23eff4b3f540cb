"""The law ``servo``: the servo model, and iterative learning on top of it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robodyn_control import signals
from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.errors import ModelError, StateError
from robodyn_control.laws.servo.iterative import Execution, IterativeLearning
from robodyn_control.learning import repeats
from robodyn_control.learning.servo import inverse_fit
from robodyn_control.learning.servo.inverse_fit import ServoBlock
from robodyn_control.learning.servo.learner import BLOCK, ServoLearner
from robodyn_control.learning.servo.recorder import StateRows
from robodyn_control.models.servo.columns import Columns
from robodyn_control.models.servo.file import load_servo_file
from robodyn_control.models.servo.inverse import ServoModel
from robodyn_control.models.servo.loads import Loads
from robodyn_control.models.stored import Stored, nest
from robodyn_control.robot import Robot

FORMAT_VERSION = 1
"""Of this law's arrays in a state file."""
BLOCK_TIMES = signals.STEP * np.arange(-inverse_fit.BEFORE, BLOCK + inverse_fit.AFTER)
"""The times of a block's rows, from its own first sample."""
_REPORTED = 0.3
"""The weight of the latest second of motion in the errors that are reported."""


class ServoLaw:
    """Learns from recordings, and corrects paths. One thread may learn while another corrects.

    Args:
        robot: The arm. Its masses are not needed.
        tip: The link whose error is reported; empty is the robot's own.
        report: Takes a message for a person.
        motors: Turns a path of the links into one of the motors, which the encoders see.
    """

    def __init__(
        self, robot: Robot, tip: str, report: Callable[[str], None], motors: Callable[[Matrix], Matrix]
    ) -> None:
        self._motors = motors
        self.learner = ServoLearner(Columns(robot.joints, Loads.of(robot)), report)
        self.iterative = IterativeLearning()
        self._tip = robot.dynamics(tip=tip).tip_position
        self._direction: Vector = np.zeros(robot.joints)
        self._squares: Vector | None = None

    @property
    def model(self) -> ServoModel | None:
        """The model, while it is fit for use."""
        return self.learner.usable

    def learn_block(self, recording: StateRows, start: float) -> None:
        """Learn from the second that begins at ``start``. Blocks must come in their order."""
        stretch = recording.on_grid(start + BLOCK_TIMES)
        own = slice(inverse_fit.BEFORE, -inverse_fit.AFTER)
        integrates = np.sign(model.windup) if (model := self.model) else 0 * self._direction
        block = ServoBlock(*stretch[:2], self._direction, stretch.noise, stretch.period, integrates)
        self._direction = np.sign(block.directions(signals.smoothing_for(stretch.noise))[BLOCK])
        if not stretch.learnable or not np.ptp(stretch.command[own], axis=0).any():
            return
        self.learner.add(block)
        # Uncorrected, the arm would have been as far from the path as it now is from its command.
        joints = stretch.command, stretch.position, self._motors(stretch.path)
        tips = [np.array([self._tip(q) for q in each[own][::7]]) for each in joints]
        squares = np.array([signals.rms(tips[1] - tips[2]), signals.rms(tips[1] - tips[0])]) ** 2
        before = squares if self._squares is None else self._squares
        self._squares = before + _REPORTED * (squares - before)

    def learn_goal(self, recording: StateRows, start: float, duration: float, direction: Vector) -> None:
        """Learn from a run of a goal; ``direction`` is that of each joint's friction at its start."""
        stretch = recording.on_grid(start + repeats.window(duration))
        if stretch.learnable and (model := self.model):
            run = Execution(
                duration, self._motors(stretch.path), stretch.command, stretch.position, direction
            )
            self.iterative.learn(model, self.learner.changes, run)

    def recall(self, duration: float, path: Matrix, direction: Vector) -> repeats.KnownGoal | None:
        """What earlier runs say about a path on ``repeats.window(duration)``."""
        model = self.model
        return (
            self.iterative.recall(model, self.learner.changes, duration, self._motors(path), direction)
            if model
            else None
        )

    def report(self) -> dict[str, Any]:
        """The lag in s, and the tip's rms error in m over the last seconds of motion, with and without."""
        model, squares = self.learner.model, self._squares
        found: dict[str, Any] = {"motion": self.learner.seconds, "known_goals": len(self.iterative.store)}
        if model:
            found["lag"] = model.lag.tolist()
        if squares is not None:
            found["error"], found["uncorrected_error"] = np.sqrt(squares).tolist()
        return found

    def state(self) -> Arrays:
        arrays = nest("model", self.learner.state()) | nest("goals", self.iterative.store.state())
        return {name: array.copy() for name, array in arrays.items()} | {"version": np.array(FORMAT_VERSION)}

    def start_from(self, path: str, joint_names: Sequence[str]) -> None:
        """Give a new law the motion that a model file was trained on. Raises ``ModelError``."""
        file = load_servo_file(Path(path).expanduser())
        if sorted(file.joint_names) != sorted(joint_names):
            raise ModelError(f"{path} is for {', '.join(file.joint_names)}, not {', '.join(joint_names)}")
        self.learner.restore(Stored(file.motion, path), [file.joint_names.index(n) for n in joint_names])

    def restore(self, state: Arrays) -> None:
        """Fill a new law from a ``state``. Raises ``StateError`` if that is malformed."""
        stored = Stored(state, "the servo law's state")
        try:
            if (version := stored.integers("version")) != FORMAT_VERSION:
                raise StateError(
                    f"{stored.what} has version {version}, not {FORMAT_VERSION}: upgrade robodyn"
                )
            self.learner.restore(stored.section("model"))
            self.iterative.store.restore(stored.section("goals"), len(self._direction))
        except (ModelError, np.linalg.LinAlgError) as cause:
            raise StateError(str(cause)) from cause
