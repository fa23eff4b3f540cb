"""The interface of online learning: samples in, a model out."""

from abc import ABC, abstractmethod

from numpy.typing import ArrayLike

from robodyn_control.models import Model


class Learner(ABC):
    """Learns inverse dynamics from the running arm. The same samples and calls give the same models."""

    @abstractmethod
    def add(
        self, time: ArrayLike, position: ArrayLike, torque: ArrayLike, learnable: ArrayLike | None = None
    ) -> None:
        """Take one sample, or N.

        Args:
            time: (N,) seconds.
            position: (N, joints), in the robot's order.
            torque: (N, joints): the command that answered each position.
            learnable: (N,), false where the torque does not show the arm's own dynamics, as in a fault or
                while the arm is held. By default all may be learnt.

        Raises:
            LogError: The shapes do not agree with each other or with the robot.
        """

    @abstractmethod
    def train(self) -> Model | None:
        """Learn from the samples so far.

        Returns:
            A new model if there is a better one than the last, and otherwise None.
        """
