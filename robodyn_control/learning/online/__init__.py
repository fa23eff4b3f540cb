"""Learning from the running arm."""

from robodyn_control.learning.online.learner import Learner
from robodyn_control.learning.online.trainer import PARAMETERS, Trainer, TrainerStatus

__all__ = ["PARAMETERS", "Learner", "Trainer", "TrainerStatus"]
