"""The trainer on another host, over a link that loses packets and is then cut.

    sudo bash -c 'source scripts/activate.sh && python benchmarks/remote_trainer.py'

The hosts are two network namespaces with no other link. It needs root, iproute2 and nftables.
"""

import os
import subprocess
import sys

from results import record

from robodyn_control.nodes.common.messages import LATCHED
from robodyn_control.nodes.launching.processes import end_processes
from robodyn_msgs.msg import ModelUpdate
from robodyn_sim.nodes.running_graph import running_graph

# Name, seconds, and the percentage of packets lost in each direction. The cut outlasts DDS's 20 s lease.
PHASES = (("5% of packets lost", 30, 5), ("Cut", 30, 100), ("Healed, 5% lost", 30, 5))
PARAMETERS = {"law": "mlp", "mlp.model": "none", "rate": 500}
# A model is 50 kB. As one datagram, it is lost whenever one of its 35 IP fragments is.
SMALL_PACKETS = "?max_msg_size=1400B&sockets_size=1MB"


def run(*command, **options):
    subprocess.run(command, check=True, text=True, **options)


def lose(hosts, percent):
    """Drop packets as they arrive, before fragments are put together."""
    rule = "drop" if percent == 100 else f"numgen random mod 100 < {percent} drop"
    chain = f"chain arriving {{ type filter hook prerouting priority -500; iifname wire {rule}; }}"
    rules = f"flush ruleset\ntable ip loss {{ {chain}; }}\n"
    for host in hosts:
        run("ip", "netns", "exec", host, "nft", "-f", "-", input=rules)


def measure(hosts):
    """Runs in the arm's namespace."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SUBNET"
    os.environ["FASTDDS_BUILTIN_TRANSPORTS"] = "UDPv4" + SMALL_PACKETS
    lose(hosts, PHASES[0][2])
    with running_graph("scara", PARAMETERS, log_level="warn") as graph:
        end_processes([local := graph.processes["trainer"]])
        graph.processes["trainer"] = subprocess.Popen(["ip", "netns", "exec", hosts[1], *local.args])
        models, rows = [], []
        graph.create_subscription(ModelUpdate, "controller/model", lambda _: models.append(None), LATCHED)
        graph.wait_until(1, lambda _: None)
        for name, seconds, percent in PHASES:
            lose(hosts, percent)
            before, count = graph.last_status(), len(models)
            graph.wait_until(end := graph.recording.time + seconds, lambda _: None)
            after = graph.last_status()
            missed, cycles = after.missed_cycles - before.missed_cycles, after.cycles - before.cycles
            print(f"{name}: {missed} of {cycles} cycles missed", flush=True)
            error = f"{graph.recording.error_mm(end):.2f} mm"
            rows.append((name, len(models) - count, error, after.fault or "none"))
    record("remote-trainer", ("Link, 30 s each", "Models taken", "Tip error at the end", "Fault"), rows)


def main():
    hosts = [f"robodyn-{role}-{os.getpid()}" for role in ("arm", "trainer")]
    try:
        for host in hosts:
            run("ip", "netns", "add", host)
        run(*f"ip link add wire netns {hosts[0]} type veth peer name wire netns {hosts[1]}".split())
        for number, host in enumerate(hosts, 1):
            for words in (f"address add 10.77.0.{number}/24 dev wire", "link set wire up", "link set lo up"):
                run("ip", "-n", host, *words.split())
        run("ip", "netns", "exec", hosts[0], sys.executable, __file__, *hosts)
    finally:
        for host in hosts:
            subprocess.run(["ip", "netns", "delete", host], check=False)


if __name__ == "__main__":
    measure(sys.argv[1:]) if sys.argv[1:] else main()
