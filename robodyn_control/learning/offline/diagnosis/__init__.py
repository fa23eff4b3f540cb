"""Why a log disagrees with the robot's description, or with physics, and what would put it right."""

from robodyn_control.learning.offline.diagnosis.explanation import Diagnosis, Explanation, diagnose

__all__ = ["Diagnosis", "Explanation", "diagnose"]
