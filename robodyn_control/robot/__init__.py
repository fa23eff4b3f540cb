"""Robot descriptions and their rigid-body dynamics."""

from robodyn_control.robot.description import Robot
from robodyn_control.robot.dynamics import RigidBody
from robodyn_control.robot.loading import load_robot
from robodyn_control.robot.robot_file import BUNDLED, BUNDLED_FOLDER

__all__ = ["BUNDLED", "BUNDLED_FOLDER", "RigidBody", "Robot", "load_robot"]
