"""``state_file`` is kept up to date in every mode, and the loop never waits for the disk."""

import threading

import numpy as np
import pytest

from robodyn_control import load_robot, make_mode
from robodyn_control.modes import MODES, state_file
from robodyn_sim.rig import Rig, assemble
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate

SCARA = load_robot("scara")


def moving(file, name="torque", autosave=1.0):
    rig = Rig(*assemble(SCARA, {"mode": name, "rate": 125, "state_file": str(file), "autosave": autosave}))
    rig.step(0.1)
    rig.mode.follow(0, np.arange(1, 7), np.outer([1, 0] * 3, [0.5, -0.4]))
    return rig


def written():
    for thread in threading.enumerate():
        if thread.name == "autosave":
            thread.join()


def flat(state):
    return {(law, name): array.tolist() for law, arrays in state.items() for name, array in arrays.items()}


@pytest.mark.parametrize("name", MODES)
def test_a_loop_that_never_saves_leaves_what_it_learnt(name, tmp_path):
    rig = moving(tmp_path / "state.npz", name, 5.0)
    untaught = flat(rig.mode.state())
    rig.step(5.0)
    written()
    resumed = make_mode(name, SCARA, {"rate": 125, "state_file": str(tmp_path / "state.npz")})
    assert flat(resumed.state()) != untaught


def test_the_loop_goes_on_while_the_disk_hangs_and_a_later_save_wins(tmp_path, monkeypatch):
    disk, write = threading.Event(), state_file.write_states
    monkeypatch.setattr(state_file, "write_states", lambda *what: disk.wait(20) and write(*what))
    rig = moving(file := tmp_path / "state.npz")
    rig.step(2.5)
    assert not file.exists()
    disk.set()
    rig.mode.save_state()
    written()
    assert flat(state_file.read_states(file, SCARA.joint_names)) == flat(rig.mode.state())


def test_a_file_that_cannot_be_written_is_named_once_and_stops_nothing(tmp_path):
    (tmp_path / "file").touch()
    rig = moving(tmp_path / "file" / "state.npz")
    for _ in range(3):
        rig.step(1.05)
        written()
    assert sum("not being saved" in event for event in rig.mode.events) == 1 and rig.mode.fault is None


def test_frequent_resets_do_not_put_the_saving_off(tmp_path):
    rig = moving(tmp_path / "state.npz")
    for _ in range(3):
        rig.mode.reset()
        rig.step(0.5)
    written()
    assert (tmp_path / "state.npz").exists()


def test_a_simulated_run_only_reads_the_file(tmp_path):
    simulate(Scenario("scara", "pd", 0.5, {"state_file": str(tmp_path / "state.npz"), "autosave": 0.1}))
    written()
    assert not list(tmp_path.iterdir())
