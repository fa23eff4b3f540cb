"""``check_law`` passes every bundled law, and finds each mistake that it promises to find."""

import numpy as np
import pytest

from robodyn_control import Law, check_law, load_robot
from robodyn_control.errors import LawError
from robodyn_control.laws import LAWS

SCARA = load_robot("scara")


class Sound(Law):
    name = "sound"

    def __init__(self, robot, tuning):
        super().__init__(robot, tuning)
        self.z = np.zeros(robot.joints)

    def torque(self, tracking):
        return self.z - self.tuning.damping * tracking.s

    def adapt(self, tracking, dt):
        self.z -= dt * tracking.s

    def state(self):
        return {"z": self.z.copy()}

    def restore(self, state):
        self.z = state["z"].copy()


def learns_in_torque(self, tracking):
    self.z += 1e-9
    return Sound.torque(self, tracking)


def shares_its_weights(self, robot, tuning, weights=np.zeros(2)):  # noqa: B008
    Law.__init__(self, robot, tuning)
    self.z = weights


MISTAKES = {
    "shape \\(\\), not \\(2,\\)": {"torque": lambda self, tracking: 0.0},
    "shape \\(2, 1\\)": {"torque": lambda self, tracking: -tracking.s[:, None]},
    "not finite": {"adapt": lambda self, tracking, dt: self.z.fill(np.nan)},
    "pushes joint1 away": {"torque": lambda self, tracking: tracking.s},
    "only adapt may learn": {"torque": learns_in_torque},
    "two instances": {"__init__": shares_its_weights},
    "writes into its Tracking": {"adapt": lambda self, tracking, dt: tracking.reference.velocity.fill(0)},
    "writes into its Tuning": {"adapt": lambda self, tracking, dt: self.tuning.effort_limit.fill(1e6)},
    "must call super": {"__init__": lambda self, robot, tuning: None},
    "not copies": {"state": lambda self: {"z": self.z}},
    "finite numbers or text": {"state": lambda self: {"z": None}},
    "restore does not bring back": {"restore": lambda self, state: None},
    "configure changes": {"configure": lambda self: self.z.fill(0)},
    "'payload' in its status": {"status": lambda self: {"payload": self.z}},
    "has no set_model": {"takes_model": True},
    "'pid' of .* is taken": {"name": "pid"},
    **{
        f"{method} raises ZeroDivisionError": {method: lambda *_: 1 / 0}
        for method in ("torque", "adapt", "configure", "reset", "state", "restore", "status")
    },
}


@pytest.mark.parametrize("name", LAWS)
def test_each_bundled_law_passes(name):
    check_law(LAWS[name], SCARA)


def test_a_sound_law_passes_and_is_not_registered():
    check_law(Sound)
    assert "sound" not in LAWS


@pytest.mark.parametrize("message", MISTAKES)
def test_each_mistake_is_named(message):
    with pytest.raises(LawError, match=message):
        check_law(type("Mistaken", (Sound,), MISTAKES[message]), SCARA)


def test_a_law_for_two_joints_passes_only_on_such_a_robot():
    class Planar(Sound):
        def torque(self, tracking):
            return -np.diag([70.0, 8.0]) @ tracking.s

    check_law(Planar, SCARA)
    with pytest.raises(LawError, match=r"on a\w+: torque raises ValueError"):
        check_law(Planar)
