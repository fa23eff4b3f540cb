"""The payload, friction and rotors that a simulated arm has by default, in a preset, or at random."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robodyn_control import Robot
from robodyn_control.parameters import flatten, select
from robodyn_control.tuning import layered
from robodyn_sim.plant.engine import loaded_body
from robodyn_sim.plant.parameters import PARAMETERS
from robodyn_sim.plant.servos import DEAD_BAND, HOBBY, KINDS

_BUNDLED: dict[str, dict[str, Any]] = {
    # The paper gives no load or friction. The load lies 0.26 m from joint 2, 0.5 rad off the link's line.
    "scara": {
        "plant.payload_mass": 3.0,
        "plant.payload_offset": [-0.011829, -0.124651, 0.0],
        "plant.payload_inertia": 0.015,
        "plant.viscous": [5.3, 1.1],
        "plant.coulomb": [8.45, 2.35],
        "plant.encoder_counts": 19200,
    },
    "arm6": {
        "plant.payload_mass": 8.0,
        "plant.payload_offset": [0.07, 0.02, 0.03],
        "plant.payload_inertia": 0.02,
        "plant.viscous": [10.0, 12.0, 7.0, 2.0, 2.0, 1.2],
        "plant.coulomb": [9.0, 11.0, 6.0, 1.8, 1.8, 1.0],
        "plant.rotor_inertia": [2.0, 2.4, 1.2, 0.28, 0.28, 0.16],
    },
    "axis": {
        "plant.payload_mass": 2.0,
        "plant.payload_inertia": 0.002,
        "plant.viscous": [0.4],
        "plant.coulomb": [0.8],
    },
}

_PAYLOAD_SHARE = 0.1
"""Of the moving links' mass."""
_FIRST_MODE = 2 * np.pi * 15
"""In rad/s, of the realistic arm with its motors held, as its damping ratio is."""
_DAMPING_RATIO = 0.03
_MOST_BACKLASH = np.radians(5 / 60)
"""Five minutes of arc: a worn cycloidal gear, or a good planetary one."""


def default_parameters(robot: Robot, given: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The ``plant.*`` values that hold where the user gives none.

    Args:
        robot: A bundled robot has its own values. Any other gets ones in proportion to its size.
        given: What the user sets, of any component. The preset and the servo change other defaults.

    Returns:
        Plain numbers and lists, by name.

    Raises:
        ParameterError: If ``given`` has a bad value for the plant.
    """
    usual, own = _usual(robot), select(PARAMETERS, robot.parameters | flatten(given or {}))
    chosen = layered(PARAMETERS, robot, usual, own)
    # An MJCF has its own rotors and friction. Only MuJoCo runs one that has no friction as it is.
    if file := robot.mjcf:
        usual["plant.rotor_inertia"] = robot.rotor_inertia.tolist()
        as_it_is = chosen["plant.engine"] == "mujoco" and chosen["plant.preset"] == "default"
        for name, values in (("plant.viscous", file.damping), ("plant.coulomb", file.friction)):
            usual[name] = values.tolist() if as_it_is or values.any() else usual[name]
        chosen = layered(PARAMETERS, robot, usual, own)
    if chosen["plant.preset"] == "realistic":
        usual |= _realistic(robot, usual, chosen)
    if (servo := chosen["plant.servo"]) in HOBBY:
        usual["plant.encoder_counts"] = int(KINDS[servo].counts)
    if servo == "sticking":
        weights = np.abs(list(map(robot.dynamics().gravity, robot.random_positions(50))))
        weight = weights.mean(axis=0) / robot.rated_effort
        band = np.interp(weight, [0, max(weight.max(), 1e-3)], DEAD_BAND)
        usual["plant.coulomb"] = (band * KINDS[servo].gain * robot.rated_effort).tolist()
    return usual


def random_parameters(robot: Robot, seed: int) -> dict[str, Any]:
    """A plant that has every defect to some degree, from mild to worse than ``plant.preset=realistic``.

    Args:
        robot: The arm. If it has rotors, two plants in three have elastic gears, and half of those backlash.
        seed: The same seed gives the same plant.

    Returns:
        ``plant.*`` values as plain numbers and lists, for the default engine.
    """
    random, usual, n = np.random.default_rng(seed), default_parameters(robot), robot.joints
    drawn = {
        "plant.payload_mass": usual["plant.payload_mass"] * random.uniform(0, 1.3),
        "plant.payload_offset": random.uniform(-0.08, 0.08, 3),
        "plant.inertia_scale": random.uniform(0.7, 1.3, n),
        "plant.rotor_inertia": usual["plant.rotor_inertia"] * random.uniform(0.7, 1.3, n),
        "plant.viscous": usual["plant.viscous"] * random.uniform(0.3, 2, n),
        "plant.coulomb": usual["plant.coulomb"] * random.uniform(0.3, 2, n),
        "plant.stiction": random.uniform(1, 1.7, n),
        "plant.stribeck_velocity": random.uniform(0.01, 0.05, n),
        "plant.load_friction": random.uniform(0, 0.15, n),
        "plant.ripple": robot.rated_effort * random.uniform(0, 0.015, n),
        "plant.ripple_periods": random.integers(20, 400, n),
        "plant.torque_scale": random.uniform(0.88, 1.12, n),
        "plant.current_lag": random.uniform(0, 0.004),
        "plant.delay_cycles": random.integers(1, 5),
        "plant.encoder_counts": 2 ** random.integers(12, 21),
        "plant.seed": seed,
    }
    if robot.rotor_inertia.all() and random.random() < 2 / 3:
        drawn |= _gears(robot, usual | drawn, 2 * np.pi * random.uniform(12, 40), random.uniform(0.02, 0.06))
        drawn["plant.backlash"] = random.integers(2) * random.uniform(0, _MOST_BACKLASH, n)
        drawn["plant.encoder_side"] = random.choice(["motor", "motor", "link"])
    return {name: np.asarray(value).tolist() for name, value in drawn.items()}


def _usual(robot: Robot) -> dict[str, Any]:
    usual = {"plant.rotor_inertia": robot.rotor_inertia.tolist(), "plant.start": robot.home.tolist()}
    if robot.bundled:
        return usual | _BUNDLED[robot.name]
    mass = sum(inertia.mass for inertia in list(robot.model.inertias)[1:])
    return usual | {
        "plant.payload_mass": round(_PAYLOAD_SHARE * mass, 3),
        "plant.payload_offset": [0.02, 0.01, 0.03],
        "plant.payload_inertia": round(_PAYLOAD_SHARE * mass * 0.002, 6),
        "plant.viscous": (0.06 * robot.rated_effort / robot.velocity_limit).tolist(),
        "plant.coulomb": (0.03 * robot.rated_effort).tolist(),
        "plant.rotor_inertia": (1.5 * robot.rotor_inertia).tolist(),
    }


def _realistic(robot: Robot, usual: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The defects that every geared arm has, all at once. A direct drive has no gears to be elastic."""
    defects = {
        "plant.stiction": 1.5,
        "plant.load_friction": 0.1,
        "plant.ripple": (0.01 * robot.rated_effort).tolist(),
        "plant.ripple_periods": 200.0,
        "plant.torque_scale": 0.9,
        "plant.current_lag": 0.003,
        "plant.delay_cycles": 3,
        "plant.encoder_counts": 2**17,
    }
    if not chosen["plant.rotor_inertia"].all():
        return defects
    # The usual load sets the scale, so that a heavier one lowers the first mode, as it would on a real arm.
    loaded = {**usual, "plant.rotor_inertia": chosen["plant.rotor_inertia"]}
    return defects | _gears(robot, loaded, _FIRST_MODE, _DAMPING_RATIO)


def _gears(
    robot: Robot, loaded: Mapping[str, Any], first_mode: float, damping_ratio: float
) -> dict[str, Any]:
    """Gears that are each as stiff as their drive is strong, and give the arm at home that mode."""
    body = loaded_body(robot, layered(PARAMETERS, robot, loaded), robot.home)
    scale = robot.rated_effort**-0.5
    heaviest = np.linalg.eigvalsh(body.inertia(robot.home) * scale * scale[:, None])[-1]
    return {
        "plant.stiffness": (first_mode**2 * heaviest * robot.rated_effort).tolist(),
        "plant.gear_damping": 2 * damping_ratio / first_mode,
    }
