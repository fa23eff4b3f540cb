"""Write a law, check it, and compare it with PID. docs/extend.md shows how to install one as a plug-in."""

import numpy as np

from robodyn_control import Law, Parameter, check_law, register_law
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import simulate


@register_law
class JointWise(Law):
    """Each joint learns its own inertia and friction: u = Y p - K_D s, with dp/dt = -k Y' K_D s."""

    name = "jointwise"
    parameters = (Parameter("jointwise.gain", 30.0, "1/s", "k, how fast p is learnt.", 0, 60),)

    def __init__(self, robot, tuning):
        super().__init__(robot, tuning)
        self.p = np.zeros((3, robot.joints))

    def regressor(self, tracking):
        _, velocity, acceleration = tracking.reference
        return np.array([acceleration, velocity, np.sign(velocity)])

    def torque(self, tracking):
        return (self.regressor(tracking) * self.p).sum(axis=0) - self.tuning.damping * tracking.s

    def adapt(self, tracking, dt):
        Y, gain = self.regressor(tracking), self.tuning.parameters["jointwise.gain"]
        self.p -= dt * gain * Y * self.tuning.damping * tracking.s / (1 + (Y**2).sum(axis=0))


check_law(JointWise)
for law in ("pid", "jointwise"):
    print(f"{law}: {simulate(Scenario('scara', law, 5.0)).error_mm:.2f} mm")
