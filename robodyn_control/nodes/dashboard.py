"""rqt, started once the graph is in sight. It takes rqt's arguments.

rqt_plot and rqt_reconfigure look for their topics and nodes once, and drop those not yet discovered.
"""

import sys
import time
from contextlib import suppress

import rclpy
from rclpy.signals import SignalHandlerOptions
from rqt_gui.main import Main

TIMEOUT = 30.0


def main() -> None:
    with suppress(KeyboardInterrupt):
        # rqt's own node joins this context, and so starts with all that this one has discovered.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = rclpy.create_node("dashboard")
        topics = [node.resolve_topic_name(f"{name}/status") for name in ("controller", "trainer")]
        deadline = time.monotonic() + TIMEOUT
        while not all(map(node.count_publishers, topics)) and time.monotonic() < deadline:
            time.sleep(0.1)
        sys.exit(Main(settings_filename="robodyn").main())
