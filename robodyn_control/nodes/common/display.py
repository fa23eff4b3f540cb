"""What the display node and the launch file that starts it share."""

import pinocchio as pin

from robodyn_control.parameters import Parameter
from robodyn_control.robot import Robot
from robodyn_control.tuning import TIP

PARAMETERS = (
    Parameter("display.trail", 5.0, "s", "How much of the tip's path RViz shows.", 0.1, 60),
    TIP,
)


def base_link(robot: Robot) -> str:
    """The URDF's root link, in whose frame tip positions are given."""
    return next(frame.name for frame in robot.model.frames if frame.type == pin.FrameType.BODY)
