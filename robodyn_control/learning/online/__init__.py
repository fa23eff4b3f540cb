"""Learning from the running arm."""

from robodyn_control.learning.online.trainer import PARAMETERS, Learner, Trainer, TrainerStatus

__all__ = ["PARAMETERS", "Learner", "Trainer", "TrainerStatus"]
