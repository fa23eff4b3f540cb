"""Every ``plant.*`` parameter. ``defaults`` replaces some of these values with ones that suit the arm."""

from robodyn_control.parameters import Parameter
from robodyn_control.tuning import ARM_PARAMETERS
from robodyn_sim.plant import friction, servos, surroundings, torque_sensor

_ENGINE = Parameter(
    "plant.engine", "pinocchio", "", "What computes the motion.", choices=("pinocchio", "mujoco"), live=False
)
_PRESET = Parameter(
    "plant.preset",
    "default",
    "",
    "'realistic' has stiction, cogging, elastic gears, lag and delay, scaled to the arm.",
    choices=("default", "realistic"),
    live=False,
)

_LINKS = (
    Parameter("plant.payload_mass", 0.0, "kg", "The load at the tip.", 0, 1e4),
    Parameter(
        "plant.payload_offset", (0.0, 0.0, 0.0), "m", "Its centre of mass in the tip's frame.", -10, 10
    ),
    Parameter("plant.payload_inertia", 0.0, "kg m^2", "About any axis through that centre.", 0, 1e4),
    Parameter("plant.inertia_scale", 1.0, "", "True over described link inertia.", 0.01, 100, per_joint=True),
    Parameter(
        "plant.start",
        0.0,
        "rad",
        "The first pose; by default the robot's home.",
        -1e3,
        1e3,
        per_joint=True,
        live=False,
    ),
)
_MOTORS = (
    Parameter("plant.rotor_inertia", 0.0, "kg m^2", "As the joint feels it.", 0, 1e6, per_joint=True),
    Parameter("plant.ripple", 0.0, "Nm", "Amplitude of the cogging torque.", 0, 1e6, per_joint=True),
    Parameter("plant.ripple_periods", 20.0, "", "In each turn, or each 2 pi m.", 0, 1e6, per_joint=True),
    Parameter("plant.torque_scale", 1.0, "", "True over nominal torque constant.", 0.1, 10, per_joint=True),
    Parameter("plant.current_lag", 0.0, "s", "Time constant of the drives' current loop.", 0, 1),
)
_GEARS = (
    Parameter(
        "plant.stiffness", 0.0, "Nm/rad", "Of the gears; 0 is rigid.", 0, 1e9, per_joint=True, live=False
    ),
    Parameter(
        "plant.gear_damping",
        0.002,
        "s",
        "An elastic gear's damping over its stiffness: 2 zeta / omega.",
        0,
        1,
        per_joint=True,
    ),
    Parameter("plant.backlash", 0.0, "rad", "An elastic gear's whole play.", 0, 1, per_joint=True),
)
_SIGNALS = (
    Parameter("plant.encoder_counts", 131072, "", "For each turn, or each 2 pi m; 0 is exact.", 0, 2**40),
    Parameter(
        "plant.encoder_side", "motor", "", "Of an elastic gear.", choices=("motor", "link"), live=False
    ),
    Parameter("plant.delay_cycles", 0, "", "From a state to its torque; 0 follows 'delay'.", 0, 1000),
    Parameter("plant.jitter_cycles", 0.0, "", "Mean of a Poisson number of further cycles.", 0, 100),
    Parameter("plant.longest_delay", 1000, "", "Most cycles that delay and jitter add up to.", 1, 1000),
    Parameter("plant.command_timeout", 0.1, "s", "Brakes close after this long with no torque.", 0.001, 1e6),
    Parameter("plant.seed", 0, "", "Of the jitter and the noise.", 0, 2**31 - 1, live=False),
)

PARAMETERS = (
    *ARM_PARAMETERS,
    _ENGINE,
    _PRESET,
    *_LINKS,
    *friction.PARAMETERS,
    *_MOTORS,
    *_GEARS,
    *_SIGNALS,
    *torque_sensor.PARAMETERS,
    *servos.PARAMETERS,
    *surroundings.PARAMETERS,
)
