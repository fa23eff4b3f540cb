"""The graph on ros2_control. By default robodyn's plant stands behind topic-based hardware.

Any parameter also works as an argument, as in ``law:=composite limits.effort:=30``. An argument overrides
``params_file``. Read docs/real-arm.md before using a real arm.
"""

import subprocess

import yaml
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from launch import LaunchDescription
from robodyn_control import load_robot
from robodyn_control.hardware.settings import EFFORT_CONTROLLER, TRAJECTORY_CONTROLLER
from robodyn_control.laws import DEFAULT_LAW
from robodyn_control.nodes.common import launching, transport
from robodyn_control.nodes.common.settings import split_names
from robodyn_sim.hardware_graph import OPTIONS, PARAMETERS, HardwareGraph, read_options, read_parameter_file

RESPAWNED = ("controller", "watchdog", "trainer")
"""None of these moves the arm by coming back."""
PRIORITIES = {"drives": 45, "ros2_control_node": 40, "watchdog": 36, "controller": 35}
"""For all their threads, DDS's included. The controller_manager's own loop takes 50."""


def actions(context):
    arguments = {name: text for name, text in context.launch_configurations.items() if text != ""}
    given = read_parameter_file(arguments.pop("params_file")) if "params_file" in arguments else {}
    given |= own_arguments(arguments)
    options = read_options(given)
    namespace = options["namespace"]
    transport.prefer_udp()

    source = options["robot"] or ("robot_description" if options["attach"] else "scara")
    if source == "robot_description":
        source = launching.generated_file("robot_description.urdf", launching.fetch_description(namespace))
    graph = HardwareGraph(load_robot(source, split_names(options["joints"]) or None), source, given)
    files = [
        str(launching.shared_file("config", "ros2_control", "controllers.yaml")),
        launching.generated_file("controllers.yaml", yaml.safe_dump(graph.controllers())),
    ]

    def spawner(*words):
        manager = graph.parameters.get("controller_manager", "controller_manager")
        words += (
            "--controller-manager",
            manager,
            *(word for file in files for word in ("--param-file", file)),
        )
        return Node(
            package="controller_manager", executable="spawner", namespace=namespace or None, arguments=words
        )

    started = [
        LogInfo(
            msg=f"{graph.mode} mode, {options['limits']} limits. The controllers' gains are in {files[1]}"
        ),
        spawner(TRAJECTORY_CONTROLLER, EFFORT_CONTROLLER, "--inactive"),
    ]
    if transport.shared_memory_is_forced():
        profile = launching.shared_file("config", "loopback.xml")
        advice = f"use {profile} instead, as docs/real-arm.md shows"
        started.append(
            LogInfo(msg=f"with the LOCALHOST range, Fast DDS can stall the arm for 0.33 s: {advice}")
        )
    prefixes = {name: f"chrt --fifo {level}" for name, level in PRIORITIES.items() if options["realtime"]}
    if prefixes and subprocess.run(["chrt", "--fifo", "50", "true"], capture_output=True).returncode:
        started.append(LogInfo(msg="no real-time priority is permitted (ulimit -r): expect late cycles"))
        prefixes = {}
    if not options["attach"]:
        urdf = graph.urdf()
        launching.generated_file("robot.urdf", urdf)
        manager = Node(
            package="controller_manager",
            executable="ros2_control_node",
            exec_name="ros2_control_node",
            namespace=namespace or None,
            parameters=[files[1]],
            prefix=prefixes.get("ros2_control_node"),
            on_exit=Shutdown(),
        )
        started += [launching.state_publisher(urdf, namespace), manager, spawner("joint_state_broadcaster")]
    remappings = [
        ("joint_states", options["joint_states"]),
        ("torque_command", f"{EFFORT_CONTROLLER}/commands"),
    ]
    for spec in graph.nodes():
        again = {"respawn": spec.executable in RESPAWNED, "respawn_max_retries": 3}
        started.append(
            launching.launch_node(
                spec, namespace, remappings=remappings, prefix=prefixes.get(spec.executable), **again
            )
        )
    tools = {name: str(options[name]) for name in ("joints", "namespace", "rviz", "rqt")}
    return [
        *started,
        launching.view(robot=source, state_publisher="false", local_tf=str(not options["attach"]), **tools),
    ]


def own_arguments(arguments):
    """An including launch file has arguments of its own. A dotted name must be ours, so typos are caught."""
    names = {each.name for each in (*OPTIONS, *PARAMETERS)}
    return {name: text for name, text in arguments.items() if name in names or "." in name}


def generate_launch_description():
    described = {each.name: f"{each.description} [{each.default}]" for each in OPTIONS} | {
        "law": f"The control law. [mlp in feed-forward mode, {DEFAULT_LAW} in torque mode]",
        "autostart": "Activate the controller as soon as the arm is held. [False]",
        "params_file": "A parameter file for all nodes, which may hold these arguments too.",
    }
    arguments = [
        DeclareLaunchArgument(name, default_value="", description=text) for name, text in described.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=actions)])
