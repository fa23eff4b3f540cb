"""The parameters of the controller and trainer nodes, where a program with no ROS can read them."""

from dataclasses import replace

from robodyn_control.hardware import relay
from robodyn_control.laws.feedforward import Feedforward
from robodyn_control.learning import online
from robodyn_control.modes import MODE, mode_class, mode_parameters
from robodyn_control.parameters import Parameter
from robodyn_control.tuning import ARM_PARAMETERS, LiveParameters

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

_NODE = (
    Parameter("autostart", True, "", "The controller activates itself.", live=False),
    Parameter("fault_folder", "", "", "Where a fault's last ten seconds go. Empty: the ROS log folder."),
    Parameter(
        "command_joints",
        "",
        "",
        "If given, torque_command is a Float64MultiArray with the joints in this order.",
        live=False,
    ),
    Parameter("use_velocity", True, "", "Use the states' velocity. Turn it off if the drives filter that."),
    Parameter("status_rate", 25.0, "Hz", "Status messages in each second of the states' time.", 1, 200),
    Parameter(
        "batch_states", True, "", "Outside torque mode, read the states every 20 ms to save CPU.", live=False
    ),
    EFFORT_SCALE,
)


def controller_parameters(mode: str) -> tuple[Parameter, ...]:
    """What the controller node declares in ``mode``."""
    relayed = relay.PARAMETERS if mode == "position" else ()
    return (replace(MODE, default=mode), *mode_class(mode).declarations(), *_NODE, *relayed)


CONTROLLER_NODE_PARAMETERS = LiveParameters(lambda: (*mode_parameters(), *_NODE, *relay.PARAMETERS))
"""What it declares in any mode."""

TRAINER_NODE_PARAMETERS = (
    *(replace(fact, live=False) for fact in ARM_PARAMETERS),
    *(declaration for declaration in online.PARAMETERS if declaration not in ARM_PARAMETERS),
    *(replace(file, live=False) for file in Feedforward.parameters if file.name == "feedforward.model"),
    EFFORT_SCALE,
)


def split_names(text: str) -> list[str]:
    """Names as people type them: ``a,b``, ``a b`` or ``['a', 'b']``."""
    return text.translate(str.maketrans(",[]'\"", "     ")).split()
