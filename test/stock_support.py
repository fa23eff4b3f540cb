"""Feed-forward mode, a stock controller and a plant in one loop, with hooks to break things between them."""

import numpy as np

from robodyn_control import State, load_robot, make_mode
from robodyn_control.parameters import select
from robodyn_control.tuning import ARM_PARAMETERS
from robodyn_sim.plant import Plant
from robodyn_sim.stock_controller import StockController


class StockLoop:
    def __init__(self, law, robot="scara", parameters=None, plant=None, stock=None):
        given = {"law": law, "rate": 250.0} | (parameters or {})
        self.robot = load_robot(robot)
        self.mode = make_mode("feedforward", self.robot, given)
        noise = {"plant.reading_noise": 0.005 * self.robot.effort_limit, "plant.encoder_counts": 2**17}
        self.plant = Plant(self.robot, select(ARM_PARAMETERS, given) | noise | (plant or {}))
        self.stock = StockController(
            self.robot, {"rate": given["rate"]} | (stock or {}), self.plant.period, self.plant.measure()
        )
        self.errors, self.points = [], None
        self.run(0.1)

    def swing(self, seconds, period=2.0, amplitude=0.4):
        """Out and back, again and again."""
        times = np.arange(0, seconds + 0.01, 0.02)
        shape = np.outer(np.sin(np.pi * times / period) ** 4, np.resize([1, -1.3, 0.8], self.robot.joints))
        self.mode.follow(0.0, times, self.mode.buffer.spline.final_position + amplitude * shape)
        return self

    def run(self, seconds, sense=lambda state: state):
        """``sense`` alters each state, or drops it. Returns the rms joint error."""
        plant, first = self.plant, len(self.errors)
        for _ in range(round(seconds / plant.period)):
            position, reference = plant.measure(), self.stock.reference(plant.time).position
            state = sense(State(plant.time, position, None, plant.measure_torque(), reference))
            if state and (points := self.mode.update(state)):
                self.points = points
                self.stock.accept(points)
            self.errors.append(plant.position - self.mode.buffer.sample(plant.time).position)
            self.stock.command(plant, position)
            plant.step()
        return np.sqrt(np.square(self.errors[first:]).mean())

    @property
    def fault(self):
        return self.mode.fault and self.mode.fault.kind

    @property
    def stopped(self):
        return np.abs(self.plant.velocity).max() < 0.02

    def told(self, words):
        return any(words in event for event in self.mode.events)
