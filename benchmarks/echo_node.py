"""The peer in node_speed.py: an rclpy node on the stock executor that only echoes each state.

It counts missed cycles as the controller does, and tells the count through a service.
"""

import contextlib
import time

import rclpy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from robodyn_control.nodes.common.messages import COMMANDS, STATES, seconds
from robodyn_control.nodes.common.timing import Timing

rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
node, timing = rclpy.create_node("echo"), Timing(1000.0)
publisher = node.create_publisher(JointState, "echoed", COMMANDS)


def echo(message, info):
    publisher.publish(message)
    timing.record(
        seconds(message.header.stamp), 1e-9 * (time.time_ns() - info["received_timestamp"]), None, None
    )


node.create_subscription(JointState, "joint_states", echo, STATES)
node.create_service(
    Trigger, "~/count", lambda *_: Trigger.Response(message=f"{timing.cycles} {timing.missed}")
)
with contextlib.suppress(KeyboardInterrupt):
    rclpy.spin(node)
