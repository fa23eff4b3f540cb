"""The controller node beside an echo node: python benchmarks/node_speed.py [--minutes M]

Both answer the same states, from the SCARA's plant in real time at 1 kHz, while the trainer learns.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
from results import record

from robodyn_control.laws import LAWS
from robodyn_control.nodes.launching.processes import end_processes
from robodyn_sim.graph import missing_ros

SECONDS_FOR_A_LAW = 4


class Meter:
    """Reads CPU seconds, cycles and missed cycles: one row for the controller, and one for the echo node."""

    def __init__(self, graph, echo):
        from sensor_msgs.msg import JointState
        from std_srvs.srv import Trigger

        from robodyn_control.nodes.common.inbox import Inbox
        from robodyn_control.nodes.common.messages import COMMANDS

        # Publishing to nobody costs almost nothing, so the echo gets a subscriber like the plant's.
        self.echoed = Inbox(graph, JointState, "echoed", COMMANDS)
        self.graph, self.request = graph, Trigger.Request()
        self.processes = [psutil.Process(process.pid) for process in (graph.processes["controller"], echo)]
        self.count = graph.create_client(Trigger, "echo/count")
        self.count.wait_for_service(60)

    def read(self):
        self.status = status = self.graph.last_status()
        if status.fault:
            raise SystemExit(f"the controller has a fault: {status.fault_message}")
        cpu = [sum(process.cpu_times()[:2]) for process in self.processes]
        counts = [(status.cycles, status.missed_cycles), self.count.call(self.request).message.split()]
        return np.column_stack((cpu, np.array(counts, float)))

    def over(self, seconds):
        before = self.read()
        self.graph.wait_until(self.graph.recording.time + seconds, lambda _: None)
        return self.read() - before


def cpu_by_law(meter):
    rows = []
    for law in LAWS:
        meter.graph.set_law(law)
        spent = meter.over(SECONDS_FOR_A_LAW)
        ours, echo = 1e6 * spent[:, 0] / spent[:, 1]
        print(f"{law:12} {ours:4.0f} us for a cycle, echo {echo:4.0f} us", flush=True)
        rows.append((f"`{law}`", f"{ours / echo:.2f}"))
    record("node-speed", ("Law", "CPU over the echo node's"), rows)


def missed_cycles(meter, minutes):
    print(f"Missed cycles in {minutes} minutes of mlp (target: no more than the echo node)")
    meter.graph.set_law("mlp")
    watched = [psutil.Process(meter.graph.processes[name].pid) for name in ("controller", "trainer")]
    total = np.zeros((2, 3))
    for minute in range(1, minutes + 1):
        total += (spent := meter.over(60))
        memory = " and ".join(f"{process.memory_info().rss / 2**20:.1f}" for process in watched)
        print(
            f"  minute {minute:2}: {spent[0, 2]:5.0f}, echo {spent[1, 2]:5.0f};"
            f" latency {1e6 * meter.status.latency_p50:.0f} us (p99 {1e6 * meter.status.latency_p99:.0f} us);"
            f" error {meter.graph.recording.error_mm(meter.graph.recording.time):.2f} mm;"
            f" controller and trainer hold {memory} MiB",
            flush=True,
        )
    ours, echo = total[:, 2]
    print(f"  in all: {ours:.0f} of {total[0, 1]:.0f}, echo {echo:.0f}, ratio {ours / max(echo, 1):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10, help="of the long run; 0 leaves it out")
    minutes = parser.parse_args().minutes
    if reason := missing_ros():
        print(f"The node's rows are not measured. {reason}")
        return
    from robodyn_sim.nodes.running_graph import running_graph

    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    namespace = f"/robodyn_benchmark_{os.getpid()}"
    command = [
        sys.executable,
        Path(__file__).with_name("echo_node.py"),
        "--ros-args",
        "-r",
        f"__ns:={namespace}",
    ]
    echo = subprocess.Popen(command)
    try:
        with running_graph("scara", {"law": "pid"}, namespace, log_level="warn") as graph:
            graph.wait_until(3, lambda _: None)
            meter = Meter(graph, echo)
            cpu_by_law(meter)
            if minutes:
                missed_cycles(meter, minutes)
    finally:
        end_processes([echo])


if __name__ == "__main__":
    main()
