"""The names and parameters that the nodes and the launch files share, readable with no ROS."""

from dataclasses import replace

import pinocchio as pin

from robodyn_control.laws.feedforward import Feedforward
from robodyn_control.learning import online
from robodyn_control.modes import MODE, mode_class, mode_parameters
from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.trajectories import goal
from robodyn_control.tuning import ARM_PARAMETERS, GRAVITY_COMPENSATED, TIP

EFFORT_CONTROLLER = "robodyn_effort_controller"
TRAJECTORY_CONTROLLER = "robodyn_trajectory_controller"
ACTION = "follow_joint_trajectory"

DISCOVERY = 3.0
"""Seconds within which whatever runs is discovered, or answers. DDS alone can take one or two."""
STARTUP = 30.0
"""Seconds that another process may take to start or to end, on a crowded computer."""
POLL = 0.01
"""Seconds between two looks at what is awaited: a small part of the watchdog's timeout."""
TICK = 0.2
"""Seconds between a node's reports, unless states pace them."""
BATCH_SECONDS = 0.1
"""Of samples in one message, and in one turn of a loop. One a cycle would double its cost."""

ROBOT_PARAMETERS = (
    Parameter("robot", "", "", "A bundled robot or a file. Empty: use robot_description.", live=False),
    Parameter("robot_description", "", "", "The text of a URDF. Empty: wait for the topic.", live=False),
    Parameter("joints", "", "", "The controlled joints. Empty: the description's arm.", live=False),
)

EFFORT_SCALE = Parameter(
    "effort_scale",
    1.0,
    "Nm per unit",
    "The torque for one unit of effort, in states and in commands.",
    1e-6,
    1e6,
    per_joint=True,
    live=False,
)
STATUS_RATE = Parameter(
    "status_rate", 25.0, "Hz", "Status messages in each second of the states' time.", 1, 200
)

_NODE = (
    Parameter("autostart", True, "", "The controller activates itself.", live=False),
    Parameter("fault_folder", "", "", "Where a fault's last ten seconds go. Empty: the ROS log folder."),
    Parameter(
        "command_joints",
        "",
        "",
        "If given, torque_command is a Float64MultiArray in this order. In stream mode: the driver's joints.",
        live=False,
    ),
    Parameter("use_velocity", True, "", "Use the states' velocity. Turn it off if the drives filter that."),
    STATUS_RATE,
    Parameter(
        "batch_states", True, "", "Outside torque mode, read the states every 20 ms to save CPU.", live=False
    ),
    EFFORT_SCALE,
    *goal.PARAMETERS,
)
_POSITION = (
    Parameter("driver.max_points", 0, "", "The most points in a goal for the driver; 0 is any.", 0, 10**6),
    Parameter("driver.min_spacing", 0.0, "s", "The least time between the driver's points.", 0, 1),
    Parameter(
        "driver.stamps",
        True,
        "",
        "The driver runs a stamped goal at its times. If false, it is stopped before it gets a newer goal.",
        live=False,
    ),
    Parameter(
        "driver.blends",
        False,
        "",
        "The driver would approach a goal that is stamped ahead from the measured pose, so it gets none.",
        live=False,
    ),
    Parameter("excite.duration", 20.0, "s", "Of the motion that ~/excite starts.", 2, 600),
    Parameter(
        "excite.amplitude",
        0.0,
        "rad",
        "How far ~/excite moves each joint; 0 is 0.4 rad, or 0.08 m.",
        0,
        10,
        per_joint=True,
    ),
)
DRIVER_PARAMETERS = (
    Parameter(
        "action",
        "",
        "",
        "Position mode: the driver's FollowJointTrajectory server or controller. Default: the active one.",
        live=False,
    ),
    Parameter(
        "trajectory_topic", "", "", "The driver's JointTrajectory topic, in place of an action.", live=False
    ),
    Parameter("command_topic", "", "", "Stream mode: a forward position controller's topic.", live=False),
)
MANAGER_PARAMETERS = (
    Parameter("controller_manager", "controller_manager", "", "The node of ros2_control.", live=False),
    Parameter(
        "holding_controller",
        "",
        "",
        "A controller of the arm's driver that holds it whenever robodyn does not. Default: the active one.",
        live=False,
    ),
)

WATCHDOG_PARAMETERS = (
    Parameter("watchdog.timeout", 0.05, "s", "The longest pause in the torque commands.", 0.01, 10),
    Parameter("watchdog.activate", False, "", "Activate the controller once the arm is held.", live=False),
    *MANAGER_PARAMETERS,
    GRAVITY_COMPENSATED,
    EFFORT_SCALE,
)
DISPLAY_PARAMETERS = (
    Parameter("display.trail", 5.0, "s", "How much of the tip's path RViz shows.", 0.1, 60),
    TIP,
)


def controller_parameters(mode: str) -> tuple[Parameter, ...]:
    """What the controller node declares in ``mode``."""
    own = _POSITION if mode == "position" else ()
    return (replace(MODE, default=mode), *mode_class(mode).declarations(), *_NODE, *own)


def any_controller_parameters() -> tuple[Parameter, ...]:
    """What it declares in any mode, with the laws that are registered by now."""
    return (*mode_parameters(), *_NODE, *_POSITION)


TRAINER_NODE_PARAMETERS = (
    *(replace(fact, live=False) for fact in ARM_PARAMETERS),
    *(declaration for declaration in online.PARAMETERS if declaration not in ARM_PARAMETERS),
    *(replace(file, live=False) for file in Feedforward.parameters if file.name == "feedforward.model"),
    EFFORT_SCALE,
)


def base_link(robot: Robot) -> str:
    """The URDF's root link, in whose frame tip positions are given."""
    return next(frame.name for frame in robot.model.frames if frame.type == pin.FrameType.BODY)


def split_names(text: str) -> list[str]:
    """Names as people type them: ``a,b``, ``a b`` or ``['a', 'b']``."""
    return text.translate(str.maketrans(",[]'\"", "     ")).split()
