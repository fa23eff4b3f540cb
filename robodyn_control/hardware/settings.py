"""The names and parameters that the hardware launch file and its nodes share."""

from robodyn_control import tuning
from robodyn_control.nodes.common.settings import EFFORT_SCALE
from robodyn_control.parameters import Parameter

EFFORT_CONTROLLER = "robodyn_effort_controller"
TRAJECTORY_CONTROLLER = "robodyn_trajectory_controller"
ACTION = "follow_joint_trajectory"

DRIVER_PARAMETERS = (
    Parameter(
        "action",
        "",
        "",
        "Position mode: the driver's FollowJointTrajectory server or controller. Default: the active one.",
        live=False,
    ),
    Parameter(
        "trajectory_topic", "", "", "Position mode: the driver's topic, in place of an action.", live=False
    ),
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
    tuning.GRAVITY_COMPENSATED,
    EFFORT_SCALE,
)
