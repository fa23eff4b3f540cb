"""The simulated graph: plant, controller, trajectory and trainer.

Any parameter also works as an argument, as in ``rate:=500 plant.lockstep:=true``. An argument overrides
``params_file``.
"""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, OpaqueFunction

from launch import LaunchDescription
from robodyn_control.errors import RobodynError
from robodyn_control.nodes.launching.actions import launch_node, view
from robodyn_sim.graph import simulated_graph
from robodyn_sim.scenario import all_parameters

ARGUMENTS = (
    ("robot", "scara", "scara, arm6, axis, or a robot YAML, URDF or xacro file"),
    ("law", "", "The control law; by default the robot's own"),
    ("namespace", "", "Of all nodes and topics"),
    ("params_file", "", "A ROS parameter file for all nodes"),
    ("rviz", "false", "Start RViz, with robot_state_publisher"),
    ("rqt", "false", "Start rqt, with plots and the parameters"),
)


def nodes(context):
    given = context.launch_configurations
    files = [Path(given["params_file"]).expanduser()] if given["params_file"] else []
    if files and not files[0].is_file():
        raise RobodynError(f"no parameter file '{files[0]}'")
    parameters = {each.name: given[each.name] for each in all_parameters() if given.get(each.name)}
    specs = simulated_graph(given["robot"], parameters)
    tools = {name: given[name] for name in ("robot", "namespace", "rviz", "rqt")}
    tools["mode"] = parameters.get("mode", "torque")
    return [*(launch_node(spec, given["namespace"], files) for spec in specs), view(**tools)]


def generate_launch_description():
    arguments = [DeclareLaunchArgument(n, default_value=v, description=about) for n, v, about in ARGUMENTS]
    return LaunchDescription([*arguments, OpaqueFunction(function=nodes)])
