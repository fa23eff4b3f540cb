"""The interface of a control law."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.errors import ModelError, StateError
from robodyn_control.estimation.estimator import KalmanEstimator
from robodyn_control.models import Model
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.tracking import Tracking
from robodyn_control.tuning import Tuning


class Law(ABC):
    """A torque from the tracking error, and what it learns from that error.

    Filtering, limits, blending and faults belong to the mode. It calls ``configure`` once after
    construction, and in each cycle ``torque`` and then, if the sample is good and nothing saturates,
    ``adapt`` with the same ``Tracking``. A subclass needs only ``name``, ``torque`` and ``adapt``.

    Args:
        robot: The arm's description.
        tuning: The gains that were derived for it, and in ``tuning.parameters`` the law's own parameters.
    """

    name: ClassVar[str]
    """The value of the parameter ``law`` that chooses it."""
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    """Its own settings, each with a dotted name."""
    supports_arm: ClassVar[bool] = False
    """Whether ``torque`` includes the arm's weight. If not, the controller adds ``tracking.gravity``."""
    takes_model: ClassVar[bool] = False
    """Whether the law runs a model from the trainer, which ``set_model`` then takes."""
    feeds_forward: ClassVar[bool] = False
    """Whether ``torque`` at zero error predicts what the motion needs, so that feed-forward mode can send it
    ahead of time. That mode also runs every law that ``takes_model``."""
    model: Model | None = None
    """The inverse dynamics that the law runs, if it has any."""
    estimator: KalmanEstimator | None = None
    """The Kalman filter that the law learns by, if it has one. Contact is then judged by it."""

    def __init__(self, robot: Robot, tuning: Tuning) -> None:
        self.robot = robot
        self.tuning = tuning
        self.events: list[str] = []
        """Messages for the user. The controller logs them and empties the list."""

    @classmethod
    def for_stock_controller(cls) -> "type[Law] | None":
        """The class that runs in this one's place in feed-forward mode; None if that mode cannot run it."""
        return cls if cls.takes_model or cls.feeds_forward else None

    @abstractmethod
    def torque(self, tracking: Tracking) -> Vector:
        """Compute the command. This may be called twice for one state, so it must not learn.

        Args:
            tracking: The state, the reference and their errors. Read it only.

        Returns:
            The torque for each joint, feedback included, in Nm (N for a prismatic joint).
        """

    @abstractmethod
    def adapt(self, tracking: Tracking, dt: float) -> None:
        """Learn from the cycle that ``torque`` has just answered.

        Args:
            tracking: What ``torque`` got. Its ``time`` shows whether learning was paused.
            dt: The length of the cycle, in s.
        """

    def pause(self, tracking: Tracking, dt: float) -> None:  # noqa: B027
        """Called in place of ``adapt`` while nothing may be learnt, as when the torque saturates.

        Args:
            tracking: The present cycle. After a fault, ``torque`` has not seen it.
            dt: The length of the cycle, in s.
        """

    def configure(self) -> None:  # noqa: B027
        """Read ``tuning`` again. This runs between two cycles, so it must be quick."""

    def reset(self) -> None:  # noqa: B027
        """Drop what belongs to the present motion, such as an integral. Keep what was learnt."""

    def link_torque(self) -> Vector | None:
        """What the gears pass to the links by the law's own model, as of the last ``torque``.

        ``gear_stiffness`` turns it into a twist. With None, the description's is used.
        """
        return None

    def identify(self, position: Vector) -> tuple[Matrix, float] | None:
        """What the law knows of the loop, so that the controller can lower gains that are too high for it.

        Args:
            position: The present pose.

        Returns:
            An upper estimate of the inertia matrix there, and the seconds by which the torque acts later
            than ``delay`` says; or None.
        """
        return None

    def set_model(self, model: Model | None, what: str = "the model") -> None:
        """Run a model from now on. Only a law that ``takes_model`` needs this.

        Args:
            model: The inverse dynamics, or None to run without any.
            what: Names the model in an error message.

        Raises:
            ModelError: The model does not fit. The law is then unchanged.
        """
        raise ModelError(f"the law {self.name} runs no model")

    def state(self) -> Arrays:
        """A copy of all that was learnt. The controller takes one every second, so it must be quick."""
        return {}

    def restore(self, state: Arrays) -> None:  # noqa: B027
        """Resume from what ``state`` gave.

        Args:
            state: Arrays by name. They may come from a file, so check them, and keep only copies.

        Raises:
            StateError: They do not fit this law or this robot.
        """

    def status(self) -> dict[str, Any]:
        """Numbers or vectors to report, such as ``nodes`` or ``payload``."""
        return {}

    def require(self, state: Arrays, shapes: Mapping[str, tuple[int, ...]]) -> None:
        """Check a saved state, for ``restore``.

        Args:
            state: Arrays by name.
            shapes: The shape that each must have.

        Raises:
            StateError: An array is missing, is not numeric or has another shape.
        """
        for name, shape in shapes.items():
            if (
                name not in state
                or state[name].shape != shape
                or not np.issubdtype(state[name].dtype, np.number)
            ):
                raise StateError(f"the state of {self.name} needs '{name}' with shape {shape}")
