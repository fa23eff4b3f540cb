"""robodyn on an arm's driver. By default its own plant stands behind ros2_control's topic-based hardware.

Any parameter also works as an argument, as in ``law:=composite limits.effort:=30``. An argument overrides
``params_file``, which overrides ``arm``. Read docs/real-arm.md before using a real arm.
"""

import subprocess

import yaml
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown, TimerAction
from launch_ros.actions import Node

from launch import LaunchDescription
from robodyn_control.laws import DEFAULT_LAW
from robodyn_control.modes import SERVO_MODES
from robodyn_control.nodes.common.node import prefer_udp, shared_memory_is_forced
from robodyn_control.nodes.common.settings import EFFORT_CONTROLLER, TRAJECTORY_CONTROLLER
from robodyn_control.nodes.launching import actions as launching
from robodyn_control.nodes.launching.graph import HardwareGraph, driven_robot, graph_parameters
from robodyn_control.nodes.launching.options import OPTIONS, gather, read_options
from robodyn_control.nodes.manager import survey_driver

RESPAWNED = ("controller", "watchdog", "trainer")
"""None of these moves the arm by coming back."""
PRIORITIES = {"drives": 45, "ros2_control_node": 40, "watchdog": 36, "controller": 35, "feedforward": 10}
"""For all their threads, DDS's included. The controller_manager's own loop takes 50."""


def actions(context):
    arguments = {name: text for name, text in context.launch_configurations.items() if text != ""}
    given = gather(own_arguments(arguments), launching.shared_file("config", "arms"))
    return graph_actions(context, given)


def graph_actions(context, given):
    options = read_options(given)
    namespace = options["namespace"]
    prefer_udp()

    survey, description = None, ""
    described = options["robot"] == "robot_description" or (options["attach"] and not options["robot"])
    if options["attach"] or described:
        manager = given.get("controller_manager", "controller_manager")
        survey = survey_driver(namespace, manager, options["joint_states"], described)
        if options["attach"] and not survey.heard:
            # As a timer, so that a driver which the same launch starts can come up meanwhile.
            again = TimerAction(period=1.0, actions=[OpaqueFunction(function=graph_actions, args=[given])])
            return [LogInfo(msg="waiting for the driver: nothing starts until it has been checked"), again]
        description = launching.generated_file("robot_description.urdf", survey.description)
    robot, source = driven_robot(given, survey, description)
    graph = HardwareGraph(robot, source, given, survey)
    specs = graph.nodes()
    if graph.simulated:
        from robodyn_sim.drives import rehearsal_node

        specs.append(rehearsal_node(graph))

    notes = [*graph.notes, f"{graph.mode} mode, {options['limits']} limits"]
    if shared_memory_is_forced():
        profile = launching.shared_file("config", "loopback.xml")
        advice = f"use {profile} instead, as docs/real-arm.md shows"
        notes.append(f"with the LOCALHOST range, Fast DDS can stall the arm for 0.33 s: {advice}")
    # In position mode the controller is outside the loop, and its learning must not hold up the driver.
    urgent = [name for name in PRIORITIES if name != "controller" or graph.mode != "position"]
    if not options["realtime"] or (options["attach"] and graph.mode == "position"):
        urgent = []
    if urgent and subprocess.run(["chrt", "--fifo", "50", "true"], capture_output=True).returncode:
        notes.append("no real-time priority is permitted (ulimit -r): expect late cycles")
        urgent = []
    prefixes = {name: f"chrt --fifo {PRIORITIES[name]}" for name in urgent}

    started = [LogInfo(msg=note) for note in notes]
    if not (options["attach"] and graph.mode in SERVO_MODES):
        started += ros2_control(graph, options, prefixes.get("ros2_control_node"))
    remappings = [
        ("joint_states", options["joint_states"]),
        ("torque_command", f"{EFFORT_CONTROLLER}/commands"),
    ]
    for spec in specs:
        again = {"respawn": spec.executable in RESPAWNED, "respawn_max_retries": 3}
        started.append(
            launching.launch_node(
                spec, namespace, remappings=remappings, prefix=prefixes.get(spec.executable), **again
            )
        )
    tools = {name: str(options[name]) for name in ("namespace", "rviz", "rqt")}
    tools |= {"robot": source, "joints": ",".join(robot.joint_names), "mode": graph.mode}
    return [*started, launching.view(state_publisher="false", local_tf=str(not options["attach"]), **tools)]


def ros2_control(graph, options, prefix):
    """robodyn's controllers, and without ``attach`` a controller_manager for them."""
    namespace = options["namespace"]
    files = [
        str(launching.shared_file("config", "ros2_control", "controllers.yaml")),
        launching.generated_file("controllers.yaml", yaml.safe_dump(graph.controllers())),
    ]

    def spawner(*words):
        manager = graph.parameters.get("controller_manager", "controller_manager")
        words += ("--controller-manager", manager, *(w for file in files for w in ("--param-file", file)))
        return Node(
            package="controller_manager", executable="spawner", namespace=namespace or None, arguments=words
        )

    inactive = () if graph.mode in SERVO_MODES else (EFFORT_CONTROLLER, "--inactive")
    started = [
        LogInfo(msg=f"the controllers' gains are in {files[1]}"),
        spawner(TRAJECTORY_CONTROLLER, *inactive),
    ]
    if options["attach"]:
        return started
    urdf = graph.urdf()
    launching.generated_file("robot.urdf", urdf)
    manager = Node(
        package="controller_manager",
        executable="ros2_control_node",
        exec_name="ros2_control_node",
        namespace=namespace or None,
        parameters=[files[1]],
        prefix=prefix,
        on_exit=Shutdown(),
    )
    return [*started, launching.state_publisher(urdf, namespace), manager, spawner("joint_state_broadcaster")]


def own_arguments(arguments):
    """An including launch file has arguments of its own. A dotted name must be ours, so typos are caught."""
    names = {each.name for each in (*OPTIONS, *graph_parameters())} | {"params_file"}
    return {name: text for name, text in arguments.items() if name in names or "." in name}


def generate_launch_description():
    described = {each.name: f"{each.description} [{each.default}]" for each in OPTIONS} | {
        "law": f"The control law. [{DEFAULT_LAW}; servo in position and stream mode]",
        "autostart": "Activate the controller as soon as the arm is held. [False; True with a servo]",
        "params_file": "A parameter file for all nodes, which may hold these arguments too.",
    }
    arguments = [
        DeclareLaunchArgument(name, default_value="", description=text) for name, text in described.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=actions)])
