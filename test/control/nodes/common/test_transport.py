import sys

import psutil
import pytest

rclpy = pytest.importorskip("rclpy")

pytestmark = pytest.mark.skipif(
    "fastrtps" not in rclpy.get_rmw_implementation_identifier(), reason="needs Fast DDS"
)


def test_the_loopback_profile_keeps_a_node_off_the_network_and_off_shared_memory(ros):
    ros.avoid_shared_memory()
    node = psutil.Process(ros.start("trajectory", {"robot": "scara"}).pid)
    assert ros.set_parameter("trajectory", "trajectory.kind", "none").successful
    assert {socket.laddr.ip for socket in node.net_connections()} == {"127.0.0.1"}
    assert not [each.path for each in node.memory_maps() if each.path.startswith("/dev/shm/fast")]


def test_a_service_that_is_missing_or_silent_gives_no_answer_and_no_error(ros):
    from std_srvs.srv import Trigger

    from robodyn_control.nodes.common.node import call

    client = ros.node.create_client(Trigger, "deaf")
    assert call(client, Trigger.Request(), 0.05) is None
    never_spun = rclpy.create_node("deaf", context=ros.node.context)
    never_spun.create_service(Trigger, "deaf", lambda _, response: response)
    ros.wait_for(client.service_is_ready)
    assert call(client, Trigger.Request(), 0.05) is None
    never_spun.destroy_node()


@pytest.mark.parametrize(("chosen", "used"), [({}, "UDPv4"), ({"FASTDDS_BUILTIN_TRANSPORTS": "SHM"}, "SHM")])
def test_nodes_use_udp_unless_the_user_has_chosen(ros, chosen, used):
    ros.environment.pop("FASTDDS_BUILTIN_TRANSPORTS", None)
    ros.environment |= chosen
    program = """
import os
from robodyn_control.nodes.common.node import ros_context
with ros_context([]):
    print(os.environ["FASTDDS_BUILTIN_TRANSPORTS"])
"""
    process = ros.run(sys.executable, "-c", program)
    assert process.wait() == 0 and process.output.split()[-1] == used
