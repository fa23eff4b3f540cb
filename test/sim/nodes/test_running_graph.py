"""The four nodes together."""

import re
import signal
import sys
from importlib.util import find_spec

import numpy as np
import psutil
import pytest

pytest.importorskip("rclpy", reason="no ROS 2")

from sensor_msgs.msg import JointState
from std_msgs.msg import String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from robodyn_control.nodes.common.inbox import Inbox
from robodyn_control.nodes.common.messages import (
    BATCHES,
    LATCHED,
    PIECES,
    STATES,
    TASK_TOPIC,
    seconds,
    to_duration,
    write_schedule,
)
from robodyn_msgs.msg import ControllerStatus, Samples, TrainerStatus
from robodyn_sim.graph import simulated_graph
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate

LOCKSTEP = {"rate": 250, "plant.lockstep": True}
PATIENT = {"rate": 250, "limits.state_timeout": 30}
"""In real time on a busy machine, a gap in the states must not latch a fault."""


class Graph:
    def __init__(self, ros, parameters, robot="scara", namespace="", without=()):
        self.ros, self.namespace = ros, namespace
        self.specs = {spec.executable: spec for spec in simulated_graph(robot, parameters)}
        self.batches = ros.listen(Samples, f"{namespace}/controller/samples", BATCHES)
        self.plant = ros.listen(Samples, f"{namespace}/plant/samples", BATCHES)
        self.statuses = Inbox(ros.node, ControllerStatus, f"{namespace}/controller/status", 1)
        self.processes = {}
        for name in self.specs.keys() - set(without):
            self.start(name)

    def start(self, name):
        namespace = f"__ns:={self.namespace or '/'}"
        self.processes[name] = self.ros.start(name, self.specs[name].parameters, "-r", namespace)

    def run(self, duration, batches=None):
        """The next ``duration`` seconds: each field of the samples as one (N, joints) array."""
        batches = self.batches if batches is None else batches
        first, count = len(batches), round(10 * duration)
        self.ros.wait_for(lambda: len(batches) >= first + count, f"{duration} s of samples")
        return batches[first : first + count]

    def status(self):
        self.statuses.take()
        return self.ros.wait_for(self.statuses.take, "a status")[0]

    def await_motion(self):
        self.ros.wait_for(lambda: np.ptp(rows(self.run(0.1), "reference_position"), axis=0).any(), "motion")


def rows(batches, field):
    return np.vstack([np.reshape(getattr(b, field), (-1, len(b.joint_names))) for b in batches])


def error(batches):
    return np.abs(rows(batches, "position") - rows(batches, "reference_position")).mean()


def settings(values):
    return [word for name, value in values.items() for word in ("--set", f"{name}={value}")]


def test_lockstep_gives_the_figure_of_the_run_without_ros(ros):
    """The five scored seconds leave out the start, where only the graph blends into the path."""
    given = LOCKSTEP | {"rate": 500, "trainer.enabled": False, "damping": "80,9"}
    process = ros.robodyn("up", "--robot", "scara", "--law", "mba", "--duration", "5.5", *settings(given))
    expected = simulate(Scenario("scara", "mba", 5.5, {"rate": 500, "damping": [80, 9]})).error_mm
    assert process.wait() == 0
    assert float(re.search(r"mba: (\S+) mm", process.output)[1]) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("ending", ["Ctrl-C", "SIGTERM"])
def test_up_ends_every_process_cleanly(ros, ending):
    statuses = ros.listen(ControllerStatus, "/cell/controller/status")
    process = ros.robodyn("up", "--law", "pd", "--set", "rate=250", "--namespace", "cell")
    if ending == "Ctrl-C":
        ros.wait_for(lambda: statuses and statuses[-1].cycles, "the graph")
    parent = psutil.Process(process.pid)
    nodes = ros.wait_for(lambda: len(children := parent.children()) == 4 and children, "four nodes")
    for each in [parent, *nodes] if ending == "Ctrl-C" else [parent]:
        each.send_signal(signal.SIGINT if ending == "Ctrl-C" else signal.SIGTERM)
    assert process.wait() == 0
    assert not any(node.is_running() for node in nodes)
    assert "Traceback" not in process.output


def test_a_signal_while_a_node_is_being_started_leaves_none_running(ros):
    program = """
import signal, subprocess, sys
from robodyn_cli.main import main

class Interrupted(subprocess.Popen):
    def __init__(self, command, **options):
        super().__init__(command, **options)
        if "--ros-args" in command:
            print("started", self.pid, flush=True)
            signal.raise_signal(signal.SIGTERM)

subprocess.Popen = Interrupted
sys.exit(main(["up"]))
"""
    process = ros.run(sys.executable, "-c", program)
    assert process.wait() == 0
    started = re.findall(r"started (\d+)", process.output)
    assert started and not any(psutil.pid_exists(int(pid)) for pid in started)


def test_laws_swap_in_motion_and_the_trainer_may_come_and_go(ros):
    graph = Graph(ros, LOCKSTEP | {"law": "mba", "mlp.model": "none"})
    trainer = ros.listen(TrainerStatus, "trainer/status")
    first = error(graph.run(1.0))
    graph.run(3.0)
    learnt = np.array(graph.status().coulomb_friction)

    ros.wait_for(lambda: trainer and trainer[-1].models_published >= 2, "two models")
    graph.processes["trainer"].send_signal(signal.SIGSTOP)
    before = len(graph.batches)
    assert ros.set_parameter("controller", "law", "pd").successful
    plain = error(graph.run(1.5)[5:])
    around = graph.batches[before - 1 :]
    assert {batch.law for batch in around} == {"mba", "pd"}
    steps = np.abs(np.diff(rows(around, "torque"), axis=0)).max(axis=0)
    usual = np.abs(np.diff(rows(graph.batches[10:before], "torque"), axis=0)).max(axis=0)
    assert np.all(steps < 1.5 * usual)

    graph.processes["trainer"].kill()
    assert ros.set_parameter("controller", "law", "mlp").successful
    assert error(graph.run(2.0)[10:]) < plain / 3
    graph.start("trainer")
    ros.wait_for(lambda: "from its model" in graph.processes["trainer"].output, "the trainer to resume")

    assert ros.set_parameter("controller", "law", "mba").successful
    assert error(graph.run(2.0)[10:]) < first / 2
    status = graph.status()
    assert status.coulomb_friction == pytest.approx(learnt, rel=0.5)
    assert (status.fault, status.measured_delay) == ("", pytest.approx(0.004))


def test_a_frozen_trajectory_node_ends_in_a_smooth_stop(ros):
    """The trajectory node's own test kills it."""
    graph = Graph(ros, PATIENT | {"law": "pd"}, without=["trainer"])
    graph.await_motion()
    graph.processes["trajectory"].send_signal(signal.SIGSTOP)
    batches = graph.run(2.5)
    time, reference = np.concatenate([b.time for b in batches]), rows(batches, "reference_position")
    velocity = np.diff(reference, axis=0) / np.diff(time)[:, None]
    acceleration = np.diff(velocity, axis=0) / np.diff(time)[1:, None]
    even = np.abs(np.diff(time, 2)) < 1e-4
    assert np.all(np.abs(acceleration[even]) <= 1.1 * np.array([20, 40]))
    assert velocity[:100].any() and not velocity[-50:].any()
    assert not graph.status().stopped


def test_losing_the_controller_or_the_plant_leaves_no_torque_applied(ros):
    # Each restart begins the path where the arm stopped, and four of them must fit into the joints' range.
    small = {"trajectory.amplitude": 0.2, "limits.state_timeout": 1.0}
    graph = Graph(ros, {"rate": 250, "law": "pd"} | small, without=["trainer"])
    for number in (signal.SIGINT, signal.SIGKILL, signal.SIGSTOP):
        graph.await_motion()
        graph.processes["controller"].send_signal(number)
        if number != signal.SIGSTOP:
            graph.processes["controller"].wait()
        graph.run(0.7, graph.plant)
        still = graph.run(0.5, graph.plant)
        assert not rows(still, "torque").any()
        assert np.ptp(rows(still, "position"), axis=0).max() < 1e-9
        if number != signal.SIGSTOP:
            graph.start("controller")

    graph.processes["controller"].send_signal(signal.SIGCONT)
    ros.wait_for(lambda: graph.status().stopped, "the latched fault")
    assert graph.status().fault == "state_timeout"

    assert ros.call(Trigger, "controller/reset").success
    graph.await_motion()
    graph.processes["plant"].kill()
    graph.processes["plant"].wait()
    controller = graph.processes["controller"]
    told = len(controller.output)
    ros.wait_for(lambda: "no state on /joint_states" in controller.output[told:], "the warning")
    assert graph.status().active


def test_two_robots_run_in_real_time_in_two_namespaces(ros):
    graphs = [
        Graph(ros, PATIENT | {"law": "pd"}, robot, f"/{robot}", without=["trainer"])
        for robot in ("scara", "axis")
    ]
    for graph in graphs:
        graph.await_motion()
    assert ros.set_parameter("/scara/plant", "plant.payload_mass", 1).successful
    for graph, joints in zip(graphs, (2, 1), strict=True):
        batches = graph.run(1.5)
        assert np.ptp(rows(batches, "position"), axis=0).shape == (joints,)
        assert error(batches) < 0.3 * np.ptp(rows(batches, "position"))
        assert "publishers" not in graph.processes["controller"].output
    states = ros.listen(JointState, "/axis/joint_states", STATES)
    now = ros.node.get_clock().now().nanoseconds * 1e-9
    assert seconds(ros.wait_for(lambda: states)[0].header.stamp) == pytest.approx(now, abs=60, rel=0)


@pytest.mark.skipif(not find_spec("launch_ros"), reason="launch_ros is not installed")
def test_the_launch_file_starts_the_graph(ros):
    file = ros.folder / "gains.yaml"
    file.write_text("/**:\n  ros__parameters:\n    slope: 12\n    rate: 250\n    law: pid\n")
    batches = ros.listen(Samples, "/cell/controller/samples", BATCHES)
    arguments = (
        "robot:=scara",
        "law:=mba",
        "namespace:=cell",
        f"params_file:={file}",
        "plant.lockstep:=true",
    )
    # A shell's background job inherits an ignored SIGINT.
    process = ros.run("env", "--default-signal=INT", "ros2", "launch", "robodyn", "sim.launch.py", *arguments)
    # On SIGTERM, launch would leave its nodes running.
    ros.callback(lambda: process.send_signal(signal.SIGINT) or process.wait())
    ros.wait_for(lambda: len(batches) > 5, "samples")
    assert (batches[-1].law, batches[-1].rate) == ("mba", 250)
    assert ros.get_parameter("/cell/controller", "slope") == 12
    assert (
        ros.run(
            "ros2", "param", "set", "--no-daemon", "--spin-time", "3", "/cell/controller", "law", "nn"
        ).wait()
        == 0
    )
    ros.wait_for(lambda: batches[-1].law == "nn", "the new law")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0
    assert process.output.count("process has finished cleanly") >= 4


def test_in_lockstep_the_plant_waits_for_a_tasks_payloads_as_for_its_path(ros):
    tasks = ros.node.create_publisher(String, TASK_TOPIC, LATCHED)
    graph = Graph(ros, LOCKSTEP | {"law": "pd"}, without=["trainer", "trajectory"])
    pieces = ros.publisher(JointTrajectory, PIECES)
    ros.wait_for(lambda: graph.status().position, "the first state")
    point = JointTrajectoryPoint(positions=[0.1, 0.1], time_from_start=to_duration(2.0))
    pieces.publish(JointTrajectory(joint_names=["joint1", "joint2"], points=[point]))
    ros.wait_for(lambda: seconds(graph.status().trajectory_end), "the path")
    assert [seconds(graph.status().header.stamp) for _ in range(3)] == [0, 0, 0]
    tasks.publish(write_schedule(None, 0.0))
    ros.wait_for(lambda: seconds(graph.status().header.stamp), "the plant to go on", patience=20)


def test_up_runs_a_task_with_its_payloads_as_simulate_does(ros):
    steps = "[payload: 0, {move: [0.4], time: 0.6}, payload: 3, wait: 0.3, {move: [0.1], time: 0.6}]"
    (task := ros.folder / "lift.yaml").write_text(f"start: [0.1]\nrepeat: 2\nsteps: {steps}")
    process = ros.robodyn("up", "--robot", "axis", "--law", "pd", "--task", task, *settings(LOCKSTEP))
    assert process.wait() == 0
    last = simulate(Scenario("axis", "pd", parameters={"rate": 250, "trajectory.task": task})).repeats[-1]
    error_mm, peak_mm = map(float, re.search(r"^2 +\S+ +(\S+) +(\S+)", process.output, re.MULTILINE).groups())
    assert (error_mm, peak_mm) == pytest.approx((last.error_mm, last.peak_mm), rel=0.05)
