from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from robodyn_control import State, load_robot, make_mode
from robodyn_control.errors import TrajectoryError
from robodyn_control.trajectories.buffer import TrajectoryBuffer
from robodyn_control.trajectories.waypoints import read_waypoints
from robodyn_sim.plant import Plant


class Rig:
    def __init__(self, robot="scara", **parameters):
        self.robot = load_robot(robot)
        self.plant = Plant(self.robot, {"plant.payload_mass": 0, "plant.encoder_counts": 0})
        self.mode = make_mode("torque", self.robot, {"law": "pid"} | parameters)

    def run(self, seconds):
        torques = []
        for _ in range(round(1000 * seconds)):
            torque = self.mode.update(State(self.plant.time, self.plant.measure(), None, None))
            if torque is not None:
                torques.append(torque)
                self.plant.command(torque)
            self.plant.step()
        return np.array(torques)

    def move(self, by, seconds, start=0.0):
        target = [self.robot.home + by]
        self.mode.add(
            start, read_waypoints(self.robot, self.robot.joint_names, [seconds], target, None, None)
        )


@pytest.mark.parametrize("start", [0.0, 0.2])
def test_a_trajectory_that_comes_before_the_first_state_is_kept(start):
    rig = Rig()
    rig.move(0.2, 0.6, start)
    rig.run(1.2)
    assert rig.mode.trajectory_end == pytest.approx(start + 0.6)
    assert rig.plant.position == pytest.approx([0.2, 0.2], abs=0.01)


def test_a_long_trajectory_is_planned_without_the_lock(monkeypatch):
    rig, locked, plan = Rig(), [], TrajectoryBuffer.plan

    def try_the_lock():
        locked.append(not rig.mode.lock.acquire(blocking=False) or bool(rig.mode.lock.release()))

    monkeypatch.setattr(
        TrajectoryBuffer, "plan", lambda *a: ThreadPoolExecutor().submit(try_the_lock).result() or plan(*a)
    )
    rig.run(0.1)
    times = np.linspace(0.001, 1, 1000)
    positions = np.outer(0.1 * (1 - np.cos(np.pi * times)), [1, 1])
    rig.mode.add(0.0, read_waypoints(rig.robot, rig.robot.joint_names, times, positions, None, None))
    rig.run(1.4)
    assert locked == [False]
    assert rig.plant.position == pytest.approx([0.2, 0.2], abs=0.01)


def test_a_refused_trajectory_leaves_the_motion_alone():
    rig = Rig()
    rig.run(0.1)
    rig.move(0.2, 0.5, start=0.2)
    with pytest.raises(TrajectoryError, match="use_sim_time"):
        rig.move(-0.2, 0.5, start=1.8e9)
    rig.run(1.0)
    assert rig.plant.position == pytest.approx([0.2, 0.2], abs=0.01)


def test_a_release_brakes_and_ends_at_gravity_within_the_rate_limit():
    rig = Rig("arm6", **{"limits.torque_rate": 1000})
    rig.move(0.4, 1.5)
    before = rig.run(0.7)
    assert np.abs(rig.plant.velocity).max() > 0.3
    rig.mode.release()
    with pytest.raises(TrajectoryError, match="not active"):
        rig.move(0.0, 1.0)
    torques = [before[-1]]
    while rig.mode.active:
        torques.extend(rig.run(0.001))
    assert np.abs(rig.plant.velocity).max() < 0.1
    assert np.abs(np.diff(torques, axis=0)).max() <= 1 + 1e-9
    assert torques[-1] == pytest.approx(rig.robot.dynamics().gravity(rig.plant.position), abs=1.0)
    assert len(rig.run(0.01)) == 0


def test_a_stopped_controller_refuses_trajectories_until_it_is_reset():
    rig = Rig(**{"limits.velocity": 0.2})
    rig.move(0.5, 1.0)
    rig.run(1.0)
    with pytest.raises(TrajectoryError, match="velocity limit"):
        rig.move(0.0, 1.0)
    epoch, pose = rig.mode.epoch, rig.plant.position.copy()
    rig.mode.reset()
    rig.run(0.3)
    assert rig.mode.epoch != epoch
    assert rig.plant.position == pytest.approx(pose, abs=1e-3)
