"""rqt, started once the graph is in sight. It takes rqt's arguments.

rqt_plot and rqt_reconfigure look for their topics and nodes once, and drop those not yet discovered.
"""

import sys
import time
from contextlib import suppress

import rclpy
from rclpy.signals import SignalHandlerOptions
from rqt_gui.main import Main

from robodyn_control.nodes.common.settings import POLL, STARTUP


def main() -> None:
    with suppress(KeyboardInterrupt):
        # rqt's own node joins this context, and so starts with all that this one has discovered.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = rclpy.create_node("dashboard")
        topics = [node.resolve_topic_name(f"{name}/status") for name in ("controller", "trainer")]
        deadline = time.monotonic() + STARTUP
        while not all(map(node.count_publishers, topics)) and time.monotonic() < deadline:
            time.sleep(POLL)
        sys.exit(Main(settings_filename="robodyn").main())
