"""Run feed-forward mode in a loop of your own. The simulated controller and arm stand for your driver."""

import numpy as np

from robodyn_control import State, load_robot, make_mode
from robodyn_sim.plant import Plant
from robodyn_sim.stock_controller import StockController

robot, rate = load_robot("arm6"), {"rate": 500.0}
for law in ("pid", "composite"):
    mode, arm = make_mode("feedforward", robot, rate | {"law": law}), Plant(robot, rate)
    stock = StockController(robot, rate, arm.period, arm.measure())
    errors = []
    for cycle in range(3000):
        position, reference = arm.measure(), stock.reference(arm.time).position
        if points := mode.update(State(arm.time, position, effort=arm.measure_torque(), reference=reference)):
            stock.accept(points)
        if cycle == 0:  # There and back three times, beginning as soon as possible.
            mode.follow(0, np.arange(1, 7), robot.home + np.outer([1, 0] * 3, np.full(robot.joints, 0.4)))
        stock.command(arm, position)
        arm.step()
        errors.append(np.abs(position - reference).max())
    print(f"{law}: {1000 * np.mean(errors[-1000:]):.2f} mrad over the last 2 s")
