"""Any mode on any plant, with its trajectory and its trainer, in one process and without ROS."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy

from robodyn_control import Robot, trajectories
from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import ModelError, ParameterError
from robodyn_control.learning.online import Trainer
from robodyn_control.modes import chosen_mode
from robodyn_control.modes.messages import Status
from robodyn_control.nodes.common.settings import BATCH_SECONDS
from robodyn_control.nodes.goals.paths import PARAMETERS as PATH_PARAMETERS
from robodyn_control.nodes.goals.paths import has_repeats, next_chunk, next_piece
from robodyn_control.parameters import flatten, select
from robodyn_control.safety.verdict import Fault
from robodyn_control.trajectories.tasks import Task
from robodyn_control.tuning import layered
from robodyn_sim.plant import PARAMETERS as PLANT_PARAMETERS
from robodyn_sim.plant.twin import twin_defaults
from robodyn_sim.rig import Rig, assemble
from robodyn_sim.scenario import Scenario, check_parameters, planned_task, task_plant
from robodyn_sim.task_figures import TaskFigures, task_figures

SCORED_SECONDS = 5.0
MAX_VALUES = 50_000_000
"""Cycles times joints: over two hours of six axes at 1 kHz."""
_CHATTER_SECONDS = 0.021
"""What a moving mean of this length leaves of a torque is faster than any motion."""
NOTICE = 0.5
"""Seconds by which a mode that sends points gets the path early. Its first states precede time zero."""
_HORIZON = 4.0
"""Seconds of the path that such a mode knows: more than its window of points."""
TIP_SECONDS = 0.007
"""How often the tip's error is measured. It divides no usual period, so no phase is favoured."""


@dataclass(frozen=True)
class Run:
    """What happened. The first six arrays have one row for each cycle."""

    robot: Robot
    time: Vector
    position: Matrix
    """True, of the links."""
    measured: Matrix
    reference: Matrix
    torque: Matrix
    """The command; where that is a position, what the servo gave."""
    spent: Vector
    """Seconds of this computer's time in the mode. It alone differs from run to run."""
    period: float
    statuses: list[Status] = field(default_factory=list)
    """The controller's, ten times a second."""
    events: list[tuple[float, str]] = field(default_factory=list)
    fault: Fault | None = None
    """The one that stands at the end."""
    tip_link: str = ""
    """Where the error is measured; empty is the robot's own tip."""
    task: Task | None = None
    changes: list[tuple[float, Mapping[str, Any]]] = field(default_factory=list)
    """The parameters that the scenario or the task changed, each with its time."""

    @property
    def tip_time(self) -> Vector:
        """When the tip's error is measured."""
        return self.time[self._tip_rows]

    @property
    def _tip_rows(self) -> slice:
        return slice(None, None, max(1, round(TIP_SECONDS / self.period)))

    @cached_property
    def tip_paths(self) -> tuple[Matrix, Matrix]:
        """Where the tip truly was, and where it should have been: (N, 3), in m, at ``tip_time``."""
        return self.tips(self.position), self.tips(self.reference)

    @cached_property
    def tip_error(self) -> Vector:
        """The distance between those two."""
        return np.linalg.norm(np.subtract(*self.tip_paths), axis=1)

    @property
    def error_mm(self) -> float:
        """The mean tip error over the last five seconds, or over the last repeat of a task."""
        return self.repeats[-1].error_mm if self.repeats else self.error_mm_at(self.time[-1])

    @property
    def encoder_error_mm(self) -> float:
        """``error_mm`` by the encoders. On motors, they see neither a gear's twist nor its play."""
        apart = self.tips(self.measured) - self.tip_paths[1]
        return 1e3 * float(np.linalg.norm(apart[self.tip_time >= self._scored_since], axis=1).mean())

    def torque_rms(self, begin: float | None = None, end: float = math.inf) -> tuple[Vector, Vector]:
        """Each joint's rms torque, and its chatter: the rms of what a moving mean of 21 ms leaves.

        Args:
            begin: In s; by default where ``error_mm`` begins.
            end: In s.

        Returns:
            Both, in Nm.
        """
        first, last = np.searchsorted(self.time, [self._scored_since if begin is None else begin, end])
        torque = self.torque[first:last]
        width = max(3, round(_CHATTER_SECONDS / self.period) | 1)
        rough = torque - scipy.ndimage.uniform_filter1d(torque, width, axis=0, mode="nearest")
        return np.sqrt(np.square(torque).mean(axis=0)), np.sqrt(np.square(rough).mean(axis=0))

    @property
    def _scored_since(self) -> float:
        return min(self.task.edges[-2] if self.task else self.time[-1] - SCORED_SECONDS, self.tip_time[-1])

    @cached_property
    def repeats(self) -> list[TaskFigures]:
        """The figures of each repeat of a task; empty with none."""
        return task_figures(self.task, self.tip_time, *self.tip_paths) if self.task else []

    def tips(self, positions: Matrix) -> Matrix:
        """The tip's path for any of the run's joint paths.

        Args:
            positions: One row for each cycle, such as ``position`` or ``reference``.

        Returns:
            (N, 3), in m, at ``tip_time``.
        """
        tip = self.robot.dynamics(tip=self.tip_link).tip_position
        return np.array([tip(q) for q in positions[self._tip_rows]])

    def error_mm_at(self, time: float, window: float = SCORED_SECONDS) -> float:
        """The mean tip error over a part of the run.

        Args:
            time: When that part ends, in s.
            window: Its length, in s.

        Returns:
            The error, in mm.
        """
        return 1e3 * float(self.tip_error[(self.tip_time > time - window) & (self.tip_time <= time)].mean())

    @property
    def faults(self) -> list[Fault]:
        """Each fault of the run, in order. A stop can follow a fall-back."""
        return list({each.fault.time: each.fault for each in self.statuses if each.fault}.values())

    @property
    def learnt(self) -> dict[str, Any]:
        """The law's last report, such as ``nodes``."""
        return self.statuses[-1].learnt


def result_line(law: str, error_mm: float, duration: float, faults: Sequence[Fault], repeats: int = 0) -> str:
    """How a run ended. After a fault the error is no longer the law's, so the fault takes its place."""
    if faults:
        return f"{law}: the fault " + "; then ".join(map(str, faults))
    last = "repeat" if repeats else f"{min(SCORED_SECONDS, duration):g} s"
    return f"{law}: {error_mm:.3g} mm at the tip, over the last {last}"


class Simulation(Rig):
    """A scenario on the rig, for a caller that needs more than ``simulate``, such as the learnt state.

    Args:
        scenario: What to run.

    Raises:
        RobodynError: The robot, the law or a parameter cannot be used.
    """

    def __init__(self, scenario: Scenario) -> None:
        robot = scenario.loaded_robot()
        self.scenario, given = scenario, flatten(scenario.parameters)
        self.parameters = given = twin_defaults(robot, given) | given
        own = given | ({"law": scenario.law} if scenario.law else {})
        for changes in (own, *(changes for _, changes in scenario.events)):
            check_parameters(robot, {"mode": chosen_mode(robot, given), **changes})
        self.task = task = planned_task(robot, given)
        super().__init__(*assemble(robot, task_plant(robot, task) | own | {"autosave": 0.0}))
        self.duration = task.duration if task else scenario.duration
        """Simulated seconds: the task's own, if there is one."""
        self.trajectory = task or trajectories.make_trajectory(robot, given, self.plant.measure())
        self.trainer: Trainer | None = None
        self._followed = -math.inf
        sending = layered(PATH_PARAMETERS, robot, select(PATH_PARAMETERS, given))
        self._preview = sending["stream.preview"]
        self._horizon = sending["stream.horizon"] if has_repeats(self.trajectory) else _HORIZON
        self.previews = self.mode.name == "stream" and self._preview > 0
        if self.previews and self._preview < BATCH_SECONDS:
            raise ParameterError(f"a simulated stream.preview must be 0, or at least {BATCH_SECONDS:g} s")

    def run(self, progress: Callable[[float], object] | None = None) -> Run:
        """Run the whole scenario.

        Args:
            progress: Is told of the simulated seconds since its last call.

        Returns:
            The recording.

        Raises:
            ParameterError: The duration is less than a cycle, or too long to record.
        """
        mode, period = self.mode, self.plant.period
        longest = MAX_VALUES / self.robot.joints * period
        if not period <= self.duration <= longest:
            raise ParameterError(
                f"the duration must be between {period:g} and {longest:.0f} s, not {self.duration:g}"
            )
        cycles = round(self.duration / period)
        time, spent = period * np.arange(cycles), np.empty(cycles)
        position, measured, reference, torque = np.empty((4, cycles, self.robot.joints))
        changes = [*(self.task.plant_changes() if self.task else ()), *self.scenario.events]
        due = defaultdict(list)
        for at, change in changes:
            due[round(at / period)].append(change)
        batches = range(0, cycles, max(1, round(BATCH_SECONDS / period)))
        edges = {*batches, *(k for k in due if 0 < k < cycles)}
        statuses, events = [], []
        touched: set[str] = set()
        self.cycle = -math.ceil(NOTICE / period) - 1 if self.stock else 0
        while self.cycle < 0:
            self.step(period)
            self._follow()
        for first, last in pairwise([*sorted(edges), cycles]):
            for change in due.get(first, ()):
                self._apply(change)
            rows, motion = slice(first, last), self.step((last - first) * period, self.trajectory)
            _, position[rows], measured[rows], reference[rows], torque[rows], spent[rows] = motion
            if self.stock:
                reference[rows] = self.trajectory.sample(motion.time).position
            self._follow()
            self._train()
            statuses.append(mode.status())
            while mode.events:
                events.append((mode.time, mode.events.popleft()))
            # An arm that meets its scene has an error that is no law's doing.
            contacts = self.plant.engine.links.touching() - touched
            events += [(mode.time, contact) for contact in sorted(contacts)]
            touched |= contacts
            if progress:
                progress((last - first) * period)
        cyclic, tip = (time, position, measured, reference, torque, spent), mode.parameters["tip"]
        return Run(self.robot, *cyclic, period, statuses, events, mode.fault, tip, self.task, changes)

    def _follow(self) -> None:
        """Keep a mode that takes points or chunks supplied with the path, as the trajectory node does."""
        mode = self.mode
        if not (self.stock or self.previews) or (mode.fault and mode.fault.stops):
            return
        if self.previews:
            if (times := next_chunk(self._followed, mode.time, self._preview)) is not None:
                mode.follow(0.0, times - times[0], self.trajectory.sample(times).position)
                self._followed = times[-1]
            return
        if (times := next_piece(self.trajectory, self._followed, mode.time, self._horizon, True)) is not None:
            # A start of exactly 0 would mean "at once".
            mode.follow(times[0] or 1e-9, times - times[0], *self.trajectory.sample(times))
            self._followed = times[-1]

    def _apply(self, changes: Mapping[str, Any]) -> None:
        changes = flatten(changes)
        for_plant = select(PLANT_PARAMETERS, changes)
        for_mode = select(self.mode.parameters.declarations.values(), changes)
        for_trainer = {name: value for name, value in changes.items() if name.startswith("trainer.")}
        for name in changes.keys() - {*for_plant, *for_mode, *for_trainer}:
            raise ParameterError(f"{name} cannot change during a simulated run")
        if for_plant:
            self.plant.set_parameters(for_plant)
        if for_mode:
            self.mode.set_parameters(for_mode)
        self.parameters |= for_trainer
        if self.trainer and for_trainer:
            self.trainer.set_parameters(for_trainer)

    def _train(self) -> None:
        """The trainer's turn, as in the graph. Unlike its node, it takes no simulated time."""
        mode, samples = self.mode, self.mode.history.drain()
        law = mode.trained_law()
        # A model that no law of this run gets to use, and that is not saved, is not worth its cost.
        later = mode.parameters["state_file"] or any("law" in change for _, change in self.scenario.events)
        if not (law and (later or mode.law.takes_model)):
            return
        if self.trainer is None:
            given = {**self.parameters, **mode.parameters, **mode.sample_facts()}
            self.trainer = Trainer(self.robot, mode.model(law), given)
        elif self.trainer.model is not mode.model(law):
            self.trainer.set_model(mode.model(law))
        self.trainer.add(samples.time, samples.position, samples.torque, samples.learnable)
        if (model := self.trainer.train()) is not None:
            with suppress(ModelError):
                mode.update_model(model, law)


def simulate(scenario: Scenario, progress: Callable[[float], object] | None = None) -> Run:
    """Run a scenario. The same scenario always gives the same run.

    Args:
        scenario: The robot, law, duration and parameters.
        progress: Is told of the simulated seconds since its last call.

    Returns:
        The recording.

    Raises:
        RobodynError: The robot, a parameter or a file that it names is invalid.
    """
    return Simulation(scenario).run(progress)
