"""Pictures of any simulated run: a plot of one or several, and an animation."""

from robodyn_sim.pictures.animation import save_animation
from robodyn_sim.pictures.plot import save_plot

__all__ = ["save_animation", "save_plot"]
