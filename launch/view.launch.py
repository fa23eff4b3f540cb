"""RViz and rqt beside a running graph. The other launch files include this for ``rviz:=`` and ``rqt:=``."""

from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from rclpy.validate_namespace import validate_namespace

from launch import LaunchDescription
from robodyn_control import load_robot
from robodyn_control.modes import MODES
from robodyn_control.nodes.common.settings import DISPLAY_PARAMETERS, base_link, split_names
from robodyn_control.nodes.launching import actions as launching
from robodyn_control.nodes.launching.processes import NodeSpec
from robodyn_control.parameters import Parameter, Parameters, select

OPTIONS = (
    Parameter("robot", "scara", "", "The graph's robot: a bundled name or a file"),
    Parameter("joints", "", "", "The controlled joints, if the graph was given them"),
    Parameter("namespace", "", "", "Of the graph"),
    Parameter("mode", "torque", "", "The graph's, which chooses rqt's plots", choices=tuple(MODES)),
    Parameter("rviz", True, "", "Start RViz"),
    Parameter("rqt", True, "", "Start rqt"),
    Parameter("state_publisher", True, "", "With RViz, start robot_state_publisher"),
    Parameter("local_tf", True, "", "Transforms are in the namespace, not on /tf"),
)

POSITION_PLOTS = {
    "status/feedforward_torque[0]": "status/uncorrected_error",
    "status/feedback_torque[0]": "status/rms_error",
    "Feed-forward and feedback torque [Nm]": "Error by the encoders, as sent and corrected [m]",
    "[-10.0, 10.0]": "[0.0, 0.05]",
    "status/nodes": "status/lag[0]",
    "Wavelet nodes": "Lag [s]",
    "[0.0, 50.0]": "[0.0, 0.3]",
    "/trainer/status/loss": "/controller/status/position[0]",
    "/trainer/status/running_loss": "/controller/status/reference_position[0]",
    "Training loss": "Position and reference [rad]",
    "[0.0, 0.1]": "[-3.2, 3.2]",
}
"""Position mode has no torque and no trainer, so three of the perspective's plots show other things."""


def actions(context):
    given = context.launch_configurations
    options = Parameters(OPTIONS, 0, select(OPTIONS, given))
    namespace = options["namespace"].strip("/")
    started = []
    if options["rviz"]:
        robot = load_robot(options["robot"], split_names(options["joints"]) or None)
        layers = (select(DISPLAY_PARAMETERS, layer) for layer in (robot.parameters, given))
        shown = Parameters(DISPLAY_PARAMETERS, 0, *layers)
        display = NodeSpec("display", {"robot": options["robot"], "joints": options["joints"], **shown})
        rviz = Node(
            package="rviz2",
            executable="rviz2",
            namespace=namespace or None,
            arguments=["-d", str(launching.shared_file("config", "robodyn.rviz")), "-f", base_link(robot)],
            remappings=[("/tf", "tf"), ("/tf_static", "tf_static")] if options["local_tf"] else [],
        )
        started += [launching.launch_node(display, namespace), rviz]
        if options["state_publisher"]:
            started.append(launching.state_publisher(robot.urdf, namespace))
    if options["rqt"]:
        # rqt keeps absolute names, and evaluates the file's values as Python.
        validate_namespace(f"/{namespace}")
        text = launching.shared_file("config", "robodyn.perspective").read_text()
        for old, new in POSITION_PLOTS.items() if options["mode"] in ("position", "stream") else ():
            text = text.replace(old, new)
        for node in ("controller", "trainer", "trajectory") if namespace else ():
            text = text.replace(f"'/{node}", f"'/{namespace}/{node}")
        file = launching.generated_file("robodyn.perspective", text)
        started.append(
            launching.launch_node(NodeSpec("dashboard"), namespace, arguments=["--perspective-file", file])
        )
    return started


def generate_launch_description():
    arguments = [
        DeclareLaunchArgument(each.name, default_value=str(each.default), description=each.description)
        for each in OPTIONS
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=actions)])
