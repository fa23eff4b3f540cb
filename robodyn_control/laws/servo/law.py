"""The law ``servo``: the servo model, and iterative learning on top of it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robodyn_control import signals
from robodyn_control.arrays import Arrays, Mask, Matrix, Vector
from robodyn_control.errors import ModelError, StateError
from robodyn_control.files import FORMAT_VERSION, require_version
from robodyn_control.laws.servo import iterative
from robodyn_control.laws.servo.iterative import Execution
from robodyn_control.laws.servo.structure import ArmStructure
from robodyn_control.learning import repeats
from robodyn_control.learning.repeats import KnownGoal, RepeatStore
from robodyn_control.learning.servo.inverse_fit import AFTER, BEFORE, BLOCK, ServoBlock
from robodyn_control.learning.servo.learner import ServoLearner
from robodyn_control.learning.servo.servo_file import load_servo_file
from robodyn_control.learning.trial import MARGIN, Probation, Trial
from robodyn_control.models.servo.columns import Columns
from robodyn_control.models.servo.inverse import LONGEST_DELAY
from robodyn_control.models.servo.loads import Loads
from robodyn_control.models.servo.model import ServoModel
from robodyn_control.models.stored import Stored, nest
from robodyn_control.robot import Robot
from robodyn_control.scales import ON_PATH, UNNOTICED

BLOCK_TIMES = signals.STEP * np.arange(-BEFORE, BLOCK + AFTER)
"""The times of a block's rows, from its own first sample."""
_REPORTED = 0.3
"""The weight of the latest second of motion in the errors that are reported."""
_OUTCOMES = {
    "converged": "a repeated goal has converged after {runs} runs",
    "stopped": "a repeated goal stops learning after {runs} runs: more correction did not reduce its error",
    "plain": "a repeated goal did worse with its correction, which is taken back: it is only sent earlier",
}


class Stretch(NamedTuple):
    """Recorded motion, as (N, joints) arrays on the grid."""

    command: Matrix
    position: Matrix
    path: Matrix
    noise: Vector
    period: float
    known: Mask
    """(N,): the rows that lie within the recording."""
    learnable: bool
    """It has no gap, no fault and no change of the driver's speed."""


class ServoLaw:
    """Learns from recordings, and says how to correct paths. One thread may learn while another corrects.

    Args:
        robot: The arm. Its masses are not needed.
        tip: The link whose error is reported; empty is the robot's own.
    """

    def __init__(self, robot: Robot, tip: str) -> None:
        self.messages: list[str] = []
        """For a person, from the learning since they were last cleared."""
        self.structure = ArmStructure(robot)
        self.learner = ServoLearner(Columns(robot.joints, Loads.of(robot)), self.messages.append)
        self.model: ServoModel | None = None
        """The learner's, unless the servos lag by more than a correction can lead."""
        self.trial = Trial()
        """Of the command for new goals against the plain time shift, or of a stream's against none."""
        self._goals, self._robot, self._tip = RepeatStore(), robot, tip
        self._direction: Vector = np.zeros(robot.joints)
        self._squares: Vector | None = None
        self._probation, self._progress = Probation(), ""

    def learn_block(self, stretch: Stretch) -> None:
        """Learn from a stretch on ``BLOCK_TIMES``. Blocks must come in their order."""
        own = slice(BEFORE, -AFTER)
        integrates = np.sign(model.inverse.windup) if (model := self.model) else 0 * self._direction
        block = ServoBlock(*stretch[:2], self._direction, stretch.noise, stretch.period, integrates)
        self._direction = np.sign(block.directions(signals.smoothing_for(stretch.noise))[BLOCK])
        if not stretch.learnable or not np.ptp(stretch.command[own], axis=0).any():
            return
        known, changes = self.learner.model, self.learner.changes
        self.learner.add(block)
        self._adopt()
        self.trial = self.trial if changes == self.learner.changes else Trial()
        if self.learner.model and not self.model and (model or not known):
            self.messages.append(f"the servos lag by more than {LONGEST_DELAY:g} s, so nothing is corrected")
        # Uncorrected, the arm would have been as far from the path as it now is from its command.
        joints = stretch.command, stretch.position, stretch.path + self.structure.twist(stretch.path)
        tip = self._robot.dynamics(tip=self._tip).tip_position
        tips = [np.array([tip(q) for q in each[own][::7]]) for each in joints]
        squares = np.array([signals.rms(tips[1] - tips[2]), signals.rms(tips[1] - tips[0])]) ** 2
        before = squares if self._squares is None else self._squares
        self._squares = before + _REPORTED * (squares - before)

    def learn_stream(self, stretch: Stretch) -> None:
        """``learn_block``, and put that second of a corrected stream on trial against the bare one."""
        self.learn_block(stretch)
        self._probation.since += BLOCK * signals.STEP
        if not self.trial.passing:
            self.trial = Trial() if self._probation.over else self.trial
        elif (model := self.model) and stretch.learnable and (stretch.command != stretch.path).any():
            errors = stretch.position, _instead(model, stretch.command, stretch.position, stretch.path)
            ours, bare = (signals.rms((each - stretch.path)[BEFORE:]) for each in errors)
            self.trial = self.trial.after(ours, bare, UNNOTICED)
            if not self.trial.passing:
                self._probation.fail()

    def learn_goal(self, stretch: Stretch, duration: float, direction: Vector, corrected: bool) -> None:
        """Learn from a run of a goal in which the model held.

        Args:
            stretch: On ``repeats.window(duration)``.
            duration: In s.
            direction: Of each joint's friction at its start.
            corrected: It ran with the whole correction, and not with a time shift or nothing.
        """
        if not stretch.learnable or not (model := self.model):
            return
        path = self.structure.aim(stretch.path, model.forward)
        run = Execution(duration, path, stretch.command, stretch.position, stretch.noise, direction)
        known = self._known(model, duration, path, direction)
        if known and not corrected:
            return
        # The next goal may have begun before the recording's end.
        times = repeats.window(duration)
        last = stretch.path[np.searchsorted(times, duration)]
        resting = np.abs(stretch.path - last).max(axis=1) < UNNOTICED
        rows = (times >= 0) & stretch.known & np.minimum.accumulate(resting | (times <= duration))
        comparison = _against_time_shift(model, run, stretch.path, corrected, rows)
        if not known:
            self.trial = self.trial.after(*comparison)
        if corrected:
            goal = known.moved_to(duration, path) if known else KnownGoal.first(duration, path)
            goal = replace(goal, changes=self.learner.changes, trial=goal.trial.after(*comparison))
            goal = iterative.learnt(goal, model, run)
            self._goals.keep(goal, self._goals.find(duration, path))
            self._progress = goal.progress
            if known and goal.progress not in (known.progress, "learning"):
                self.messages.append(
                    _OUTCOMES[goal.progress if goal.trial.passing else "plain"].format(runs=goal.runs)
                )

    def recall(self, duration: float, path: Matrix, direction: Vector) -> KnownGoal | None:
        """What earlier runs say about a path on ``repeats.window(duration)``."""
        model = self.model
        return model and self._known(model, duration, self.structure.aim(path, model.forward), direction)

    def report(self) -> dict[str, Any]:
        """The lag in s, and the tip's rms error in m over the last seconds of motion, with and without."""
        model, squares = self.learner.model, self._squares
        found: dict[str, Any] = {"motion": self.learner.seconds, "known_goals": len(self._goals)}
        if model:
            found["lag"] = model.inverse.lag.tolist()
        if squares is not None:
            found["error"], found["uncorrected_error"] = np.sqrt(squares).tolist()
        return found | ({"repeat": self._progress} if self._progress else {})

    def state(self) -> Arrays:
        arrays = nest("model", self.learner.state()) | nest("goals", self._goals.state())
        return {name: array.copy() for name, array in arrays.items()} | {"version": np.array(FORMAT_VERSION)}

    def start_from(self, path: str, joint_names: Sequence[str]) -> None:
        """Give a new law the motion that a model file was trained on. Raises ``ModelError``."""
        file = load_servo_file(Path(path).expanduser())
        self.learner.restore(Stored(file.motion, path), file.order(joint_names, path))
        self._adopt()

    def restore(self, state: Arrays) -> None:
        """Fill a new law from a ``state``. Raises ``StateError`` if that is malformed."""
        stored = Stored(state, "the servo law's state")
        try:
            require_version(stored.integers("version"), stored.what, StateError)
            self.learner.restore(stored.section("model"))
            self._goals.restore(stored.section("goals"), len(self._direction))
        except (ModelError, np.linalg.LinAlgError) as cause:
            raise StateError(str(cause)) from cause
        self._adopt()

    def _adopt(self) -> None:
        model = self.learner.model
        self.model = model if model and model.forward.dynamics.lag.max() <= LONGEST_DELAY else None

    def _known(self, model: ServoModel, duration: float, path: Matrix, friction: Vector) -> KnownGoal | None:
        if (known := self._goals.find(duration, path)) and known.changes == self.learner.changes:
            return iterative.rebased(known, model, friction)
        return None


def _instead(model: ServoModel, command: Matrix, position: Matrix, other: Matrix) -> Matrix:
    """The motion under an ``other`` command: the measured one, and the difference that the model predicts."""
    replayed = model.forward.replay(np.stack([command, other], axis=1), position[0])
    return position + replayed[:, 1] - replayed[:, 0]


def _presses(run: Execution, rows: Mask) -> bool:
    """Whether a joint ends a long move further short of its goal than its command is past it.

    This needs no model: one that was learnt at a stop takes that for friction, and pushes ever harder.
    """
    last = np.flatnonzero(rows)[-1]
    short, push = run.path[last] - run.position[last], run.command[last] - run.path[last]
    far = np.abs(run.path[last] - run.path[0]) > 2 * np.abs(short)
    return bool((far & (np.abs(short) > 2 * ON_PATH) & (push * short > 0) & (push * short < short**2)).any())


def _against_time_shift(
    model: ServoModel, run: Execution, wanted: Matrix, corrected: bool, rows: Mask
) -> tuple[Vector, Vector, float]:
    """The ``path_errors`` of a run with the correction and with a time shift, and their uncertainty."""
    lag = np.full_like(run.direction, model.inverse.lag.mean())
    other = (
        signals.advance(wanted, lag) if corrected else iterative.goal_command(model, run.path, run.direction)
    )
    measured, predicted = run.position, _instead(model, run.command, run.position, other)
    ours, plain = (measured, predicted) if corrected else (predicted, measured)
    ours, plain = (
        signals.path_errors(ours[rows], run.path[rows]),
        signals.path_errors(plain[rows], wanted[rows]),
    )
    if corrected and _presses(run, rows):
        return ours, 0 * plain, 0.0
    # An arm that hangs far off its path has no overshoot, and is no better for that.
    return (
        ours,
        plain,
        UNNOTICED + 2 * float(np.linalg.norm(model.forward.error)) + (MARGIN - 1) * plain.max(),
    )
