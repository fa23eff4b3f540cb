"""Torque mode, for a caller that gives the reference in each cycle."""

from collections.abc import Mapping
from typing import Any, cast

from numpy.typing import ArrayLike

from robodyn_control.arrays import Vector
from robodyn_control.models import Model
from robodyn_control.modes.messages import State
from robodyn_control.modes.observer import Observation
from robodyn_control.modes.torque import TorqueMode
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.tracking import Setpoint


def declarations() -> tuple[Parameter, ...]:
    """The controller's parameters, with those of every law that is registered now."""
    return Controller.declarations()


class Controller(TorqueMode):
    """One state in, one torque out. The torque is always finite and within the limits.

    It is torque mode, and has every method of ``Mode``.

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
        super().__init__(robot, {**(parameters or {}), **named})

    @property
    def position(self) -> Vector:
        """The last usable position, with continuous joints unwrapped."""
        return self.observer.position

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
        return self._receive(State(time, cast(Vector, position), cast(Vector, velocity)))

    def act(self, reference: Setpoint) -> Vector:
        """The second half of ``step``.

        Args:
            reference: Where the arm should be at ``time``.

        Returns:
            The torque to send, in Nm.
        """
        return cast(Vector, self._answer(reference))

    def set_law(self, name: str) -> None:
        """Change the law with no step in the torque. This also ends a fall-back to plain feedback.

        Args:
            name: A registered law.
        """
        self.set_parameters({"law": name})

    def update_model(self, model: Model, law: str | None = None) -> None:
        self._take_model(model, law)
