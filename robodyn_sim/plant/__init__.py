"""A simulated arm: one ``Plant`` around an engine, which is Pinocchio's or MuJoCo's."""

from robodyn_sim.plant.defaults import default_parameters, random_parameters
from robodyn_sim.plant.interface import Plant
from robodyn_sim.plant.parameters import PARAMETERS

__all__ = ["PARAMETERS", "Plant", "default_parameters", "random_parameters"]
