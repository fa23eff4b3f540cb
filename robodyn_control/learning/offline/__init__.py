"""Training from logs: fit each kind of model, score it on held-out motion, and say what is wrong."""

from robodyn_control.learning.offline.training import KINDS, check_request, train

__all__ = ["KINDS", "check_request", "train"]
