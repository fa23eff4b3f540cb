"""RViz and rqt: their configurations name topics that carry the right data, and the programs load them."""

import ast
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml

pytest.importorskip("rclpy")

from geometry_msgs.msg import WrenchStamped
from hardware_support import LAUNCH, Launch, lacking

from robodyn_control.nodes.common.messages import to_stamp
from robodyn_msgs.msg import ControllerStatus, TrainerStatus

CONFIG = Path(__file__).parents[2] / "config"
DISPLAYS = yaml.safe_load((CONFIG / "robodyn.rviz").read_text())["Visualization Manager"]["Displays"]
TOPICS = {
    d["Name"]: d.get("Topic", d.get("Description Topic"))["Value"] for d in DISPLAYS if d["Name"] != "Grid"
}


def plotted():
    plugins = json.loads((CONFIG / "robodyn.perspective").read_text())["groups"]["pluginmanager"]["groups"]
    settings = [plugin["groups"]["plugin"]["keys"] for plugin in plugins.values()]
    return [
        field for keys in settings if "topics" in keys for field in ast.literal_eval(keys["topics"]["repr"])
    ]


def test_the_perspective_plots_fields_that_exist():
    messages = {"controller": ControllerStatus(), "trainer": TrainerStatus()}
    fields = [re.fullmatch(r"/(\w+)/status/(\w+)(\[\d\])?", field).groups()[:2] for field in plotted()]
    assert all(hasattr(messages[node], name) for node, name in fields)
    assert {"error", "feedforward_torque", "feedback_torque", "nodes", "loss"} <= {name for _, name in fields}


def test_the_display_node_feeds_rvizs_topics(ros):
    navigation = pytest.importorskip("nav_msgs.msg", reason="the display node needs nav_msgs")
    markers = pytest.importorskip(
        "visualization_msgs.msg", reason="the display node needs visualization_msgs"
    )
    ros.start("display", {"robot": "scara", "display.trail": 1.0})
    desired, actual = (
        ros.listen(navigation.Path, TOPICS[f"{name} tip path"]) for name in ("Desired", "Actual")
    )
    labels = ros.listen(markers.Marker, TOPICS["Active law"])
    forces = ros.listen(WrenchStamped, TOPICS["Contact"])
    statuses = ros.publisher(ControllerStatus, "controller/status")
    status = ControllerStatus(joint_names=["joint1", "joint2"], law="wn_plus", active=True)
    status.reference_position, status.position = [0.0, 0.0], [0.0, np.pi / 2]
    status.contact, status.external_force = True, [0.0, 30.0, 0.0]
    stamps = iter(np.arange(0, 1e4, 0.4))

    def shown():
        status.header.stamp = to_stamp(next(stamps))
        statuses.publish(status)
        return labels and forces and all(paths and len(paths[-1].poses) == 3 for paths in (desired, actual))

    ros.wait_for(shown)
    # The links are 0.359 m and 0.24 m long.
    for paths, expected in ((desired, (0.599, 0)), (actual, (0.359, 0.24))):
        tip = paths[-1].poses[-1].pose.position
        assert (tip.x, tip.y) == pytest.approx(expected) and paths[-1].header.frame_id == "base"
    assert labels[-1].text == "wn_plus"
    # The second link points along the base's y, and along its own x.
    force = forces[-1].wrench.force
    assert (force.x, force.y, force.z) == pytest.approx((30, 0, 0)) and forces[-1].header.frame_id == "tool"


@pytest.fixture
def screen(ros):
    if not shutil.which("Xvfb"):
        pytest.skip("needs Xvfb")
    server = subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-screen", "0", "1500x900x24"], stdout=subprocess.PIPE
    )
    with server:
        ros.environment |= {
            "DISPLAY": f":{int(server.stdout.readline())}",
            "XDG_CONFIG_HOME": str(ros.folder),
        }
        ros.environment.pop("QT_QPA_PLATFORM", None)
        yield
        server.terminate()


def subscribers(ros, topic, program):
    return [each for each in ros.node.get_subscriptions_info_by_topic(topic) if program in each.node_name]


@pytest.mark.skipif(bool(lacking(*LAUNCH, "rviz2")), reason=lacking(*LAUNCH, "rviz2"))
def test_rviz_subscribes_to_every_display(ros, screen):
    launch = Launch(ros, "sim.launch.py", namespace="left", rviz=True, rate=250)
    for topic in (f"/left/{name}" for name in TOPICS.values()):
        launch.wait_for(lambda t=topic: subscribers(ros, t, "rviz") and ros.node.count_publishers(t), topic)
    launch.end()


RQT = (*LAUNCH, "rqt_gui", "rqt_plot", "rqt_reconfigure")


@pytest.mark.skipif(bool(lacking(*RQT)), reason=lacking(*RQT))
def test_rqt_plots_every_field(ros, screen):
    launch = Launch(ros, "sim.launch.py", namespace="left", rqt=True, rate=250)
    topics = ("/left/controller/status", "/left/trainer/status")
    launch.wait_for(
        lambda: sum(len(subscribers(ros, t, "rqt")) for t in topics) == len(plotted()), "the plots"
    )
    launch.end()
