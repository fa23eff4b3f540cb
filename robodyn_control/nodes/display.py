"""The display node: the desired and the measured tip path, the active law and any contact, for RViz."""

from collections import deque

import numpy as np
from geometry_msgs.msg import Point, PoseStamped, Vector3, WrenchStamped
from nav_msgs.msg import Path
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker

from robodyn_control.nodes.common.messages import seconds
from robodyn_control.nodes.common.node import RobotNode, run_node
from robodyn_control.nodes.common.settings import BATCH_SECONDS, DISPLAY_PARAMETERS, base_link
from robodyn_msgs.msg import ControllerStatus


class DisplayNode(RobotNode):
    def __init__(self) -> None:
        super().__init__("display")
        robot = self.robot
        self.declare(DISPLAY_PARAMETERS)
        self._body = robot.dynamics(tip=self.values["tip"])
        # With no stamp, RViz draws in the latest transform, whatever clock the states use.
        self._header = Header(frame_id=base_link(robot))
        self._trail: deque[tuple[float, PoseStamped, PoseStamped]] = deque(maxlen=5000)
        self._paths = [self.create_publisher(Path, f"~/{name}_path", 1) for name in ("desired", "actual")]
        self._forces = self.create_publisher(WrenchStamped, "~/contact", 1)
        # RViz draws a wrench at its frame's origin.
        self._force = WrenchStamped(header=Header(frame_id=self.values["tip"] or robot.tip))
        self._labels = self.create_publisher(Marker, "~/law", 1)
        self._label = Marker(header=self._header, ns="law", type=Marker.TEXT_VIEW_FACING)
        skeleton = self._body.skeleton(robot.home)
        size = max(float(np.linalg.norm(np.diff(skeleton, axis=0), axis=1).sum()), 0.1)
        self._label.pose.position.z, self._label.scale.z = float(skeleton[:, 2].max()) + size / 5, size / 15
        self.create_subscription(ControllerStatus, "controller/status", self._on_status, 10)
        self.create_timer(BATCH_SECONDS, self._publish)

    def _on_status(self, status: ControllerStatus) -> None:
        state = (
            f"stopped: {status.fault}" if status.stopped else status.fault if status.active else "inactive"
        )
        self._label.text = f"{status.law} ({state})" if state else status.law
        shade = 0.3 if state else 1.0
        self._label.color = ColorRGBA(r=1.0, g=shade, b=shade, a=1.0)
        if status.joint_names != self.robot.joint_names or not status.position:
            return
        time = seconds(status.header.stamp)
        while self._trail and not 0 <= time - self._trail[0][0] <= self.values["display.trail"]:
            self._trail.popleft()
        self._trail.append((time, self._tip(status.reference_position), self._tip(status.position)))
        force = np.array(status.external_force) if status.contact else np.zeros(3)
        x, y, z = force.dot(self._body.tip_axes(np.array(status.position))).tolist()
        self._force.wrench.force = Vector3(x=x, y=y, z=z)

    def _tip(self, position: list[float]) -> PoseStamped:
        pose = PoseStamped(header=self._header)
        x, y, z = self._body.tip_position(np.array(position)).tolist()
        pose.pose.position = Point(x=x, y=y, z=z)
        return pose

    def _publish(self) -> None:
        if self._label.text:
            self._labels.publish(self._label)
            self._forces.publish(self._force)
        for column, publisher in enumerate(self._paths, 1):
            if publisher.get_subscription_count():
                publisher.publish(Path(header=self._header, poses=[entry[column] for entry in self._trail]))


def main() -> None:
    run_node(DisplayNode)
