"""The torque cycle: state filter, tracking error, law, output stage and monitors."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robodyn_control import tuning
from robodyn_control.arrays import Arrays, Vector
from robodyn_control.controller import supervisor
from robodyn_control.controller.backoff import Backoff
from robodyn_control.controller.contact_model import ContactModel
from robodyn_control.controller.law_store import LawStore, law_parameters
from robodyn_control.controller.ringing import Ringing, RingingDetector
from robodyn_control.controller.state_file import Persistent
from robodyn_control.controller.state_filter import Observation
from robodyn_control.controller.status import Status
from robodyn_control.controller.supervisor import CHECK_PERIOD, Supervisor
from robodyn_control.controller.tracker import Tracker
from robodyn_control.controller.twist import Twist
from robodyn_control.laws import DEFAULT_LAW, LAWS, Law
from robodyn_control.models import Model
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.safety import contact, output
from robodyn_control.safety.contact import CONTACT, ContactMonitor
from robodyn_control.safety.fallback import Braking, Support
from robodyn_control.safety.monitors import (
    WINDOW,
    DivergenceMonitor,
    Fault,
    LimitMonitor,
    OscillationMonitor,
    Signals,
    StallMonitor,
)
from robodyn_control.safety.output import Output
from robodyn_control.safety.yielding import Floating, Retreat
from robodyn_control.tracking import Setpoint, Tracking
from robodyn_control.tuning import Tuning, top_speed

_CHECKS_PER_COUNT = 3
"""Checks between two looks at the encoders' resolution. Each look covers the states since the last."""
_LONGEST_STEP = 5
"""Periods. A longer step is a gap, and the law does not adapt across it."""


def declarations() -> tuple[Parameter, ...]:
    """The controller's parameters, with those of every law that is registered now."""
    law, *own = law_parameters(DEFAULT_LAW, LAWS)
    return tuning.merged(
        [law], tuning.PARAMETERS, supervisor.PARAMETERS, output.PARAMETERS, contact.PARAMETERS, own
    )


PARAMETERS = tuning.LiveParameters(declarations)


class Controller(Persistent):
    """One state in, one torque out. The torque is always finite and within the limits.

    Args:
        robot: The arm, from ``load_robot``.
        law: The law's name; by default the robot's own, or ``composite``.
        rate: States in each second.
        parameters: Values by dotted name. They override the robot's YAML; ``law`` and ``rate`` override both.

    Raises:
        ParameterError: A name or a value is not valid.
        RobotError: The description lacks something that the gains or the law need.
        StateError: ``state_file`` exists, but is corrupt or for another robot.
    """

    def __init__(
        self,
        robot: Robot,
        law: str | None = None,
        rate: float | None = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        named = {name: value for name, value in (("law", law), ("rate", rate)) if value is not None}
        self.robot = robot
        self.parameters = tuning.layered(declarations(), robot, parameters or {}, named)
        self.tuning = gains = Tuning(robot, self.parameters)
        self.supervisor = Supervisor(robot, self.parameters, self._react)
        self.events, self.history = self.supervisor.events, self.supervisor.history
        self._filter = self.supervisor.filter
        self._stall = StallMonitor(gains, lambda: self._contact.began(), lambda: self._contact.friction())
        self._oscillation = OscillationMonitor(gains, self.history, lambda *at: self._back_off(Ringing(*at)))
        limits = LimitMonitor(robot, self.parameters, self._default_limits)
        self.supervisor.monitors += [limits, self._stall, DivergenceMonitor(gains), self._oscillation]
        self._body = robot.dynamics(tip=self.parameters["tip"])
        self._support = Support(robot, gains)
        self._tracker = Tracker(self._filter, self._support, gains)
        self._twist, self._ringing = Twist(gains), RingingDetector(gains)
        self._backoff = Backoff(gains, self.events.append)
        self._output = Output(gains)
        self.laws = LawStore(gains, self.supervisor, self._output.blend)
        self._contact = ContactMonitor(gains, ContactModel(gains, self.laws), self.events.append)
        self.supervisor.monitors.insert(0, self._contact)
        self._commanded = self._counting = False
        self._braking: Braking | Floating | None = None
        self._restart()
        self._configure()
        self.load_initial_state()

    @property
    def law(self) -> Law:
        """The running law."""
        return self.laws.law

    @property
    def law_name(self) -> str:
        """The name of the running law."""
        return self.laws.name

    @property
    def fault(self) -> Fault | None:
        """The latched fault, or None."""
        return self.supervisor.fault

    @fault.setter
    def fault(self, fault: Fault | None) -> None:
        self.supervisor.fault = fault

    @property
    def time(self) -> float:
        """The time of the last usable state."""
        return self._filter.time

    @property
    def position(self) -> Vector:
        """The last usable position, with continuous joints unwrapped."""
        return self._filter.position

    def step(
        self, time: float, position: ArrayLike, reference: Setpoint, velocity: ArrayLike | None = None
    ) -> Vector:
        """Run one cycle.

        Args:
            time: When the state was measured, in s.
            position: One value for each joint, in the robot's order.
            reference: Where the arm should be at ``time``.
            velocity: Measured; it is estimated where none is usable.

        Returns:
            The torque to send, in Nm.

        Raises:
            ParameterError: An array does not have one entry for each joint.
        """
        self.observe(time, position, velocity)
        return self.act(reference)

    def observe(self, time: float, position: ArrayLike, velocity: ArrayLike | None = None) -> Observation:
        """The first half of ``step``, for a caller that needs ``time`` to find its reference.

        Args:
            time: When the state was measured, in s.
            position: One value for each joint, in the robot's order.
            velocity: Measured; it is estimated where none is usable.

        Returns:
            What became of the state.
        """
        self._observation = observation = self.supervisor.observe(time, position, velocity)
        if observation is Observation.RESTARTED:
            self._restart()
        return observation

    def act(self, reference: Setpoint) -> Vector:
        """The second half of ``step``.

        Args:
            reference: Where the arm should be at ``time``.

        Returns:
            The torque to send, in Nm.
        """
        output, period = self._output, self.tuning.period
        if self._observation is Observation.SKIPPED:
            blind = self._tracker.last.gravity + self._support.load
            return output.send(blind if self._filter.lost else output.torque, period).copy()
        self._observation, dt = Observation.SKIPPED, self._filter.dt
        tracking = self._tracker.track(self._reference(reference))
        due, counting, self._counting = self.supervisor.due(), self._counting, False
        tracking.busy = due or counting
        torque = output.send(self._command(tracking), dt or period)
        self._tracker.sent.append(torque)
        self._commanded, learnable = True, self.supervisor.learnable
        untouched = learnable and not self._contact.spoils_samples
        wanted = tracking.reference.position - self._twist.angle
        self.history.append(tracking.time, self.position, torque, wanted, untouched)
        if 0 < dt < _LONGEST_STEP * period:
            free = not (output.saturated or output.slewing)
            self.laws.adapt(tracking, dt, learnable and free)
            self._contact.model.observe(tracking, learnable and free)
            if self.fault and not self.fault.stops and free and self._stall.learnable:
                self._support.integrate(tracking.s, dt)
        if ringing := self._ringing.observe(tracking):
            self._back_off(ringing)
        if counting:
            self._count()
        if due:
            self._monitor(tracking, torque)
        return torque.copy()

    def set_law(self, name: str) -> None:
        """Change the law with no step in the torque. This also ends a fall-back to plain feedback.

        Args:
            name: A registered law.
        """
        self.set_parameters({"law": name})

    def set_parameters(self, changes: Mapping[str, Any]) -> None:
        """Apply all of ``changes`` with no step in the torque.

        Args:
            changes: Values by dotted name.

        Raises:
            RobodynError: One of them cannot be used. The controller then carries on as before.
        """
        before = self.parameters.try_out(changes, self._configure)
        if before.keys() & {"damping", "bandwidth", "inertia", "delay"}:
            self.tuning.restore_gains()
            self._configure()
        if "law" in before:
            self.laws.restart()
            self.supervisor.end_fall_back()
            if self.law_name != before["law"]:
                self.laws.reset()
        self._output.blend()

    def prepare(self) -> None:
        """Build every law now, so that no later change of law delays a cycle."""
        self.laws.prepare()
        self._contact.model.prepare()

    def reset(self) -> None:
        """Clear any fault, and start afresh at the next state, with what was learnt but nothing wound up."""
        if not self.supervisor.settled:
            self.laws.roll_back()
        self.supervisor.reset()
        self._braking = None
        self.laws.reset()
        self._filter.forget()

    def state(self) -> dict[str, Arrays]:
        return self.laws.states()

    def restore(self, state: Mapping[str, Arrays]) -> None:
        self.laws.restore(state)
        self._contact.model.begin()

    def model(self, law: str | None = None) -> Model | None:
        """A law's inverse dynamics.

        Args:
            law: Its name; by default the running one.

        Returns:
            The model, or None if the law has none.
        """
        return self.laws.model(law)

    def update_model(self, model: Model, law: str | None = None) -> None:
        """Blend in a new model. It is taken back if tracking gets worse in the next seconds.

        Args:
            model: For this robot's joints, in any order.
            law: The law that gets it; by default the running one.

        Raises:
            ModelError: The law takes no model, or the model does not fit or gives no finite torque.
        """
        # Blending from the last command would hold one sample of noise, and updates come often.
        if (step := self.laws.update_model(model, law, self._tracker.last)) is not None:
            self._output.absorb(step)

    def status(self) -> Status:
        """The last cycle, any fault, and what the law has learnt."""
        tracking, torque, learnt = self._tracker.last, self._output.torque, self.laws.status()
        feedback = -self.tuning.damping * tracking.s
        apart = self._body.tip_position(tracking.q) - self._body.tip_position(tracking.reference.position)
        return Status(
            time=self.time,
            law=self.law_name,
            fault=self.fault,
            position=tracking.q,
            velocity=tracking.qd,
            reference=tracking.reference,
            error=tracking.error,
            tip_error=math.hypot(*apart),
            torque=torque,
            feedback=feedback,
            feedforward=torque - feedback,
            saturated=self._output.saturated,
            held=self._stall.held,
            skipped=self._filter.skipped,
            rollbacks=self.laws.rollbacks,
            learnt=learnt,
            **self._contact.status(),
        )

    def _configure(self) -> None:
        self.tuning.refresh()
        for part in (self.laws, self.supervisor, self._tracker, self._output):
            part.configure()
        self._ringing.restart()
        if not self.tuning.elastic:
            self._twist.restart()

    def _default_limits(self) -> tuple[Vector, Vector]:
        """PD alone answers a load by lagging: these are the speed and the error at which it pushes hard."""
        yielding = self.tuning.effort_scale / self.tuning.damping
        return top_speed(self.robot) + yielding / 2, np.maximum(1.0, 1.5 * yielding / self.tuning.slope)

    def _restart(self) -> None:
        """The arm is somewhere new, or time is."""
        self._tracker.restart()
        self._twist.restart()
        self._ringing.restart()
        self.laws.restart()
        self._window_end = self.time + WINDOW
        self._window: list[tuple[Vector, Vector]] = []
        self._observation = Observation.RESTARTED if self._filter.started else Observation.SKIPPED
        self._output.cancel_blend()
        if not self._commanded:
            self._output.start_from(self._tracker.last.gravity)
        if self._braking:
            self._braking = Braking(self.robot, self.position, self._filter.velocity)

    def _reference(self, given: Setpoint) -> Setpoint:
        if self._braking is None:
            if (checked := self._filter.checked(given)) is not None:
                return self._twisted(checked) if self.tuning.elastic else checked
            self.supervisor.latch(Fault("bad_reference", "the reference is not finite", True))
        assert self._braking is not None
        if isinstance(self._braking, Floating):
            return self._braking.follow(self.position, self._filter.dt)
        return self._braking.advance(self._filter.dt)

    def _twisted(self, reference: Setpoint) -> Setpoint:
        load = None if self.fault else self.laws.link_torque()
        return self._twist.shift(
            reference, self._body.torque(*reference) if load is None else load, self._filter.dt
        )

    def _command(self, tracking: Tracking) -> Vector:
        support, tuning = self._support, self.tuning
        if self.fault or (torque := self.laws.torque(tracking)) is None:
            torque = tracking.gravity + support.load + support.integral - tuning.damping * tracking.s
        elif support.needed and not self.law.supports_arm:
            torque = torque + tracking.gravity
        if tuning.coupling:
            torque = torque - tuning.coupling * self._body.inertia(tracking.q).dot(tracking.s)
        return torque

    def _back_off(self, ringing: Ringing) -> bool:
        inertia = self._body.inertia(self.position)
        if lowered := self._backoff.after_ringing(self.time, ringing, inertia, self.fault):
            self._configure()
            # Each step gets its chance before the oscillation counts as a fault.
            self._oscillation.restart(self.time, self.position)
        return lowered

    def _monitor(self, tracking: Tracking, torque: Vector) -> None:
        surplus, feedback = torque - tracking.gravity, -self.tuning.damping * tracking.s
        self._window.append((tracking.s, surplus))
        self._counting = len(self._window) % _CHECKS_PER_COUNT == 0
        was_held, ended = self._stall.held, tracking.time >= self._window_end
        motion = tracking.time, tracking.q, tracking.qd, tracking.reference, tracking.error
        self.supervisor.check(Signals(*motion, surplus, feedback, self._output.saturated))
        if self.fault and self.fault.kind == CONTACT:
            self._estimate_load()
        if self._stall.held and not was_held and self.fault is None:
            self.events.append("the arm is held or saturated; learning pauses")
            self.laws.roll_back()
            self._output.blend()
        if not ended:
            return
        found = self.laws.identify(tracking.q) if self.supervisor.learnable else None
        if found and self._backoff.after_identification(*found):
            self._configure()
        s, surplus = np.array(self._window).transpose(1, 0, 2)
        self._window, self._window_end = [], tracking.time + WINDOW
        if not (self.law.supports_arm or self.fault or self._stall.held):
            self._support.average(surplus.mean(axis=0))
        if self.laws.review(s):
            self._estimate_load()

    def _count(self) -> None:
        """Look at the encoders' resolution, in the cycle after a check, which is long enough without this."""
        states = max(3, round((_CHECKS_PER_COUNT + 0.5) * CHECK_PERIOD / self.tuning.period))
        self._tracker.quantisation.measure(self.history.snapshot(states).position)

    def _estimate_load(self) -> None:
        """Ask a model what it would add to the description's gravity, to hold the arm where it is."""
        rest = self._tracker.standing()
        if self.fault and self.fault.kind == CONTACT and (weight := self._contact.weight(rest.q)) is not None:
            self._support.set_load(weight - rest.gravity)
        elif self.law.supports_arm and (torque := self.laws.torque(rest)) is not None:
            self._support.set_load(torque - rest.gravity)

    def _react(self, fault: Fault, first: bool) -> None:
        if fault.kind == "oscillation":
            self._backoff.undo()
            self._configure()
        if first:
            self.laws.undo()
            self._estimate_load()
        self._output.cancel_blend()
        self._support.integral = np.zeros(self.robot.joints)
        motion = self.position, self._filter.velocity
        if fault.kind == CONTACT and self.parameters["contact.reaction"] == "float":
            self._braking = Floating(self.tuning, *motion)
        elif fault.kind == CONTACT and self._contact.innovation:
            self._braking = Retreat(self.tuning, *motion, self._contact.innovation)
        elif fault.stops:
            self._braking = Braking(self.robot, *motion)
