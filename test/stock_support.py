"""Feed-forward mode, a stock controller and a plant in one loop, with hooks to break things between them."""

import numpy as np

from robodyn_control import load_robot, make_mode
from robodyn_control.parameters import select
from robodyn_control.tuning import ARM_PARAMETERS
from robodyn_sim.plant import Plant
from robodyn_sim.rig import Rig
from robodyn_sim.stock_controller import StockController


class StockLoop(Rig):
    def __init__(self, law, robot="scara", parameters=None, plant=None, stock=None):
        given, robot = {"law": law, "rate": 250.0} | (parameters or {}), load_robot(robot)
        noise = {"plant.reading_noise": 0.005 * robot.effort_limit, "plant.encoder_counts": 2**17}
        arm = Plant(robot, select(ARM_PARAMETERS, given) | noise | (plant or {}))
        stock = StockController(robot, {"rate": given["rate"]} | (stock or {}), arm.period, arm.measure())
        super().__init__(make_mode("feedforward", robot, given), arm, stock)
        self.errors = []
        self.run(0.1)

    def swing(self, seconds, period=2.0, amplitude=0.4):
        """Out and back, again and again."""
        times = np.arange(0, seconds + 0.01, 0.02)
        shape = np.outer(np.sin(np.pi * times / period) ** 4, np.resize([1, -1.3, 0.8], self.robot.joints))
        self.mode.follow(0.0, times, self.mode.buffer.spline.final_position + amplitude * shape)
        return self

    def run(self, seconds, sense=lambda state: state):
        """``sense`` alters each state, or drops it. Returns the rms joint error."""

        def sensed(state):
            wanted = self.mode.buffer.sample(state.time).position if self.mode.started else state.reference
            self.errors.append(self.plant.position - wanted)
            return sense(state)

        self.sense, first = sensed, len(self.errors)
        self.step(seconds)
        return np.sqrt(np.square(self.errors[first:]).mean())

    @property
    def fault(self):
        return self.mode.fault and self.mode.fault.kind

    @property
    def stopped(self):
        return np.abs(self.plant.velocity).max() < 0.02

    def told(self, words):
        return any(words in event for event in self.mode.events)
