"""What a monitor is told, and what it answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from robodyn_control.arrays import Mask, Vector
from robodyn_control.estimation.estimator import KalmanEstimator
from robodyn_control.parameters import Parameters
from robodyn_control.robot import Robot
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Backoff, Tuning


@dataclass(frozen=True)
class Fault:
    """What went wrong. One that ``stops`` brakes and holds; any other leaves plain feedback following."""

    kind: str
    message: str
    stops: bool
    time: float = field(default=0.0, compare=False)
    """When it latched, on the states' clock."""
    outcome: str = field(default="", compare=False)
    """What the arm does, if not what ``stops`` says."""
    blocked: bool = field(default=False, compare=False)
    """The arm cannot follow, so the reference moves to it and a blocked joint stops pushing."""
    push: tuple[Vector, Vector] | None = field(default=None, compare=False)
    """The pose in which something touched the arm, and its torque on each joint. The arm gives way."""

    def __str__(self) -> str:
        return f"{self.kind} at {self.time:.1f} s: {self.message}"


class Verdict(NamedTuple):
    """A monitor's answer. The first four fields are events; the rest stand until its next answer."""

    fault: Fault | None = None
    message: str = ""
    """For the user."""
    backoff: Backoff | None = None
    """The shares of the gains to run with from now on."""
    ended: str = ""
    """A disturbance that has ended. What was learnt under it is dropped, and its fault is cleared."""
    adapt: bool = True
    """The law may adapt."""
    clean: bool = True
    """The samples show the arm's own dynamics, so the trainer may learn from them."""
    settled: bool = True
    """Nothing hints at trouble, so what the law has learnt by now is worth a checkpoint."""
    held: bool = False
    """Something keeps the arm from following, or the torque saturates."""
    contact: bool = False
    """Something outside pushes on the arm."""


OK = Verdict()


class Signals(NamedTuple):
    """One cycle, as the monitors see it. They only read it."""

    tracking: Tracking
    verdict: Verdict = OK
    """That of all monitors, on the cycle before."""
    fault: Fault | None = None
    """The one that has latched."""
    torque: Vector | None = None
    """What acted since the previous state, beyond the description's gravity. None where it is not known."""
    feedback: Vector | None = None
    """The part of it that the error causes. None where there is no other part to tell it from."""
    saturated: bool = False
    estimator: KalmanEstimator | None = None
    """What contact is judged by."""
    blind: str = ""
    """Why there is no ``estimator``."""


class Monitor(ABC):
    """Signals in, a verdict out. A monitor changes nothing but itself.

    Args:
        robot: The arm.
        parameters: The mode's.
        tuning: Its gains and effort limits; None in a mode that sends no torque.
    """

    period: ClassVar[float] = 0.01
    """Seconds between checks. In every cycle, the monitors would cost as much as a law."""

    def __init__(self, robot: Robot, parameters: Parameters, tuning: Tuning | None) -> None:
        self.robot, self.parameters, self.tuning = robot, parameters, tuning

    @abstractmethod
    def check(self, signals: Signals) -> Verdict:
        """Judge the present cycle.

        Args:
            signals: The state, its reference and the torque.

        Returns:
            ``OK``, or what is wrong.
        """

    def restart(self, time: float, position: Vector) -> None:  # noqa: B027
        """Forget the past. This comes before the first check, and after a gap or a reset.

        Args:
            time: Now, on the states' clock.
            position: Where the arm is.
        """

    def configure(self) -> None:  # noqa: B027
        """Read the parameters and the gains again."""

    def names(self, joints: Mask) -> str:
        """For a message.

        Args:
            joints: True for each one to name.

        Returns:
            Their names, with commas.
        """
        return joint_list(self.robot, joints)


class TorqueMonitor(Monitor):
    """One that runs only in the modes that send a torque."""

    tuning: Tuning


def joint_list(robot: Robot, joints: Mask) -> str:
    return ", ".join(name for name, hit in zip(robot.joint_names, joints, strict=True) if hit)
