"""TEMPORARY: import from robodyn_sim.plant."""

from robodyn_sim.plant import default_parameters

__all__ = ["default_parameters"]
