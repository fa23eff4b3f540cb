"""A controller and a plant in one loop, with hooks to break things between them."""

import numpy as np

from robodyn_control import Controller, Setpoint, State, load_robot
from robodyn_control.trajectories import make_trajectory
from robodyn_sim.plant import Plant
from robodyn_sim.rig import Rig


def still(position):
    position = np.array(position, float)
    return Setpoint(position, np.zeros_like(position), np.zeros_like(position))


class Loop(Rig):
    def __init__(self, law, robot="scara", parameters=None, plant=None, path=None):
        robot = load_robot(robot)
        self.controller = Controller(robot, law, parameters=parameters)
        super().__init__(self.controller, Plant(robot, plant))
        self.path = make_trajectory(robot, path or {}, self.plant.measure())
        self.torques, self.errors = [], []

    def run(self, seconds, sense=lambda *state: state, push=lambda: 0):
        """``sense(time, position)`` gives a state's fields, or None; ``push()`` a torque from outside."""
        self.sense = lambda state: (fields := sense(*state[:2])) and State(*fields)
        self.plant.command = lambda torque: Plant.command(self.plant, torque + push())
        motion = self.step(seconds, self.path)
        self.errors += list(motion.position - motion.commanded)
        self.torques += list(motion.torque)
        self.torque = motion.torque[-1]
        return motion.torque

    def error(self, seconds=0.5):
        """The largest joint error of the last seconds, in rad."""
        return np.abs(self.errors[-round(seconds / self.plant.period) :]).max()

    @property
    def fault(self):
        return self.controller.fault and self.controller.fault.kind

    @property
    def stopped(self):
        return np.abs(self.plant.velocity).max() < 0.02


def once(change):
    """A ``sense`` that alters only the first state."""
    pending = [change]
    return lambda *state: pending.pop()(*state) if pending else state
