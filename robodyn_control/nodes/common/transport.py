"""Keeps Fast DDS off shared memory.

When a process joins the domain, that transport can block a publisher for a third of a second
(eProsima/Fast-DDS#6535). One ``ros2 param get`` is then enough to stop the arm.
"""

import os

from rclpy.utilities import get_rmw_implementation_identifier


def prefer_udp() -> None:
    """For this process and its children, unless the user has chosen. Call it before ROS is initialised."""
    os.environ.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")


def shared_memory_is_forced() -> bool:
    """ROS's LOCALHOST range adds that transport, whatever else is set."""
    local = os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
    return local and "fastrtps" in get_rmw_implementation_identifier()
