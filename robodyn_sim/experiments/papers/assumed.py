"""The values that the papers omit, in words. They are read from what runs, so they cannot go stale."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robodyn_control import Controller, load_robot
from robodyn_control.parameters import Parameters, select
from robodyn_sim import plant
from robodyn_sim.experiments.papers.records import listed
from robodyn_sim.scenario import all_parameters


def describe_plant(robot: str, parameters: Mapping[str, Any]) -> str:
    given = plant.Plant(load_robot(robot), select(plant.PARAMETERS, parameters)).parameters
    return (
        f"A load of {given['plant.payload_mass']:.3g} kg and {given['plant.payload_inertia']:.3g} kg m², at"
        f" ({listed(given['plant.payload_offset'], '.3g')}) m from the tip."
        f" Viscous friction {listed(given['plant.viscous'], '.3g')} Nm s/rad, and Coulomb friction"
        f" {listed(given['plant.coulomb'], '.3g')} Nm, which sticks. Rigid joints, and encoders of"
        f" {given['plant.encoder_counts']} counts. Control at {given['rate']:g} Hz, with each torque acting"
        f" {1e3 * given['delay']:g} ms after its state."
    )


def describe_feedback(robot: str) -> str:
    tuning = Controller(load_robot(robot), "pid").tuning
    return (
        f"K_D = {listed(tuning.damping, '.3g')} Nm s/rad and K_P = {tuning.slope:g} K_D, with an integral"
        f" gain of {tuning.parameters['pid.integral_gain'] * tuning.pace:g} /s on the PD torque."
    )


def describe_parameters(robot: str, given: Mapping[str, Any], *prefixes: str) -> dict[str, str]:
    """The value and meaning of each parameter whose name starts with one of ``prefixes``, files aside."""
    arm = load_robot(robot)
    parameters, described = Parameters(all_parameters(), arm.joints, arm.parameters, given), {}
    for name, declared in parameters.declarations.items():
        if name.startswith(prefixes) and not isinstance(value := parameters[name], str):
            text = str(value).lower() if isinstance(value, bool) else listed(np.ravel(value), ".4g")
            described[name] = f"{text} {declared.unit}".strip() + f". {declared.description}"
    return described
