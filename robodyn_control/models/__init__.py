"""Inverse-dynamics models and their file. Importing a kind here makes its files loadable."""

from robodyn_control.models.base import Model
from robodyn_control.models.file import load_model, model_from_bytes, model_to_bytes, save_model
from robodyn_control.models.lagrangian import Lagrangian
from robodyn_control.models.mlp import Mlp
from robodyn_control.models.residual import Residual
from robodyn_control.models.rigid import Rigid
from robodyn_control.models.standard import Standard

__all__ = [
    "Lagrangian",
    "Mlp",
    "Model",
    "Residual",
    "Rigid",
    "Standard",
    "load_model",
    "model_from_bytes",
    "model_to_bytes",
    "save_model",
]
