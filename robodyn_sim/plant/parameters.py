"""Every ``plant.*`` parameter. ``defaults`` replaces some of these values with ones that suit the arm."""

from functools import partial

from robodyn_control.parameters import Parameter
from robodyn_control.tuning import ARM_PARAMETERS
from robodyn_sim.plant.servos import KINDS

_per_joint, _at_start = partial(Parameter, per_joint=True), partial(Parameter, live=False)
_ZERO = (0.0, 0.0, 0.0)
_PRESET = "'realistic' has stiction, cogging, elastic gears, lag and delay, scaled to the arm."
_SERVO = (
    "What follows position commands; auto is an MJCF's actuators under mujoco, or else industrial."
    " A servo file is the twin of its arm."
)
SEED = _at_start("plant.seed", 0, "", "Of the jitter and the noise.", 0, 2**31 - 1)
READING_DELAY = Parameter("plant.reading_delay", 0.0, "s", "The reading's age, in whole cycles.", 0, 1)

PARAMETERS = (
    *ARM_PARAMETERS,
    _at_start("plant.engine", "pinocchio", "", "What computes the motion.", choices=("pinocchio", "mujoco")),
    _at_start("plant.preset", "default", "", _PRESET, choices=("default", "realistic")),
    # Links
    Parameter("plant.payload_mass", 0.0, "kg", "The load at the tip.", 0, 1e4),
    Parameter("plant.payload_offset", _ZERO, "m", "Its centre of mass in the tip's frame.", -10, 10),
    Parameter("plant.payload_inertia", 0.0, "kg m^2", "About any axis through that centre.", 0, 1e4),
    _per_joint("plant.inertia_scale", 1.0, "", "True over described link inertia.", 0.01, 100),
    _per_joint("plant.start", 0.0, "rad", "The first pose; by default, home.", -1e3, 1e3, live=False),
    # Friction
    _per_joint("plant.viscous", 0.0, "Nm s/rad", "Viscous friction.", 0, 1e6),
    _per_joint("plant.coulomb", 0.0, "Nm", "Coulomb friction, which sticks.", 0, 1e6),
    _per_joint("plant.stiction", 1.0, "", "Friction at rest over Coulomb friction.", 1, 10),
    _per_joint("plant.stribeck_velocity", 0.02, "rad/s", "Where stiction falls off.", 1e-6, 100),
    _per_joint("plant.load_friction", 0.0, "", "Further friction for each Nm of gear load.", 0, 0.9),
    # Motors and gears
    _per_joint("plant.rotor_inertia", 0.0, "kg m^2", "As the joint feels it.", 0, 1e6),
    _per_joint("plant.ripple", 0.0, "Nm", "Amplitude of the cogging torque.", 0, 1e6),
    _per_joint("plant.ripple_periods", 20.0, "", "In each turn, or each 2 pi m.", 0, 1e6),
    _per_joint("plant.torque_scale", 1.0, "", "True over nominal torque constant.", 0.1, 10),
    Parameter("plant.current_lag", 0.0, "s", "Time constant of the drives' current loop.", 0, 1),
    _per_joint("plant.stiffness", 0.0, "Nm/rad", "Of the gears; 0 is rigid.", 0, 1e9, live=False),
    _per_joint("plant.gear_damping", 0.002, "s", "A gear's damping over stiffness: 2 zeta / omega.", 0, 1),
    _per_joint("plant.backlash", 0.0, "rad", "An elastic gear's whole play.", 0, 1),
    # Signals
    Parameter("plant.encoder_counts", 131072, "", "For each turn, or each 2 pi m; 0 is exact.", 0, 2**40),
    _at_start("plant.encoder_side", "motor", "", "Of an elastic gear.", choices=("motor", "link")),
    Parameter("plant.delay_cycles", 0, "", "From a state to its torque; 0 follows 'delay'.", 0, 1000),
    Parameter("plant.jitter_cycles", 0.0, "", "Mean of a Poisson number of further cycles.", 0, 100),
    Parameter("plant.longest_delay", 1000, "", "Most cycles that delay and jitter add up to.", 1, 1000),
    Parameter("plant.command_timeout", 0.1, "s", "Brakes close after this long with no torque.", 0.001, 1e6),
    SEED,
    Parameter("plant.reading_gravity", True, "", "The torque reading includes the described weight."),
    _per_joint("plant.reading_gain", 1.0, "", "Read over given torque; -1 flips the sign.", -1e3, 1e3),
    _per_joint("plant.reading_noise", 0.0, "Nm", "Standard deviation of the reading.", 0, 1e6),
    _per_joint("plant.reading_limit", 0.0, "Nm", "Clamps the reading; 0 does not.", 0, 1e7),
    READING_DELAY,
    # The position servo
    _at_start("plant.servo", "auto", "", _SERVO, choices=("auto", *KINDS, "actuators", "FILE.npz")),
    _at_start("plant.servo_joints", "", "", "That file's name for each joint, if it has others."),
    *(
        _at_start(f"plant.servo_{name}", -1.0, unit, f"{text}; -1 is the kind's own.", -1, most)
        for name, unit, text, most in (
            ("rate", "Hz", "How often the servo reads its command", 1e5),
            ("delay", "s", "From reading a command to acting on it", 2),
            ("filter", "s", "The length of a moving average of the commands", 2),
            ("gain", "", "Industrial: the position gain in 1/s. Others: effort limits for each radian", 1e3),
            ("damping", "s", "Industrial: the velocity loop's time constant. Others: over stiffness", 2),
            ("counts", "", "Of the encoder that the servo reads, for each turn; 0 is the plant's", 2**40),
        )
    ),
    _at_start("plant.servo_speed", 0.0, "rad/s", "The drives' speed cap; 0 is none.", 0, 1e3),
    _at_start("plant.servo_feedforward", 0.0, "", "The share of velocity fed forward.", 0, 1),
    # Surroundings
    Parameter("plant.push", _ZERO, "N", "A force on the tip, in the base's axes.", -1e6, 1e6),
    Parameter("plant.push_rise", 0.0, "s", "How long the force takes to reach a new plant.push.", 0, 100),
    Parameter("plant.wall_point", _ZERO, "m", "A point of the wall, in the base's frame.", -100, 100),
    Parameter("plant.wall_normal", _ZERO, "", "From the wall into free space; zeros are no wall.", -1e3, 1e3),
    Parameter("plant.wall_stiffness", 1e5, "N/m", "Of the wall, against the tip.", 0, 1e6),
)
