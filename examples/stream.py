"""Stream mode in a plain loop at 30 Hz. A simulated servo stands for your arm, and sines for your hand."""

import numpy as np

from robodyn_control import State, load_robot, make_mode
from robodyn_sim.plant import Plant

robot = load_robot("scara")
mode = make_mode("stream", robot, {"rate": 30.0})
arm = Plant(robot, {"rate": 30.0, "plant.servo": "soft"})
errors = []
for _ in range(600):
    now, measured = arm.time, arm.measure()
    wanted = robot.home + 0.3 * np.sin([1.1 * now, 1.7 * now]) * np.sin(0.7 * now)
    mode.target(wanted)  # These two lines are all that your loop needs.
    command = mode.update(State(now, measured))
    arm.command_position(command)
    arm.step()
    errors.append(np.abs(measured - wanted).mean())
first, last = 1000 * np.mean(errors[:120]), 1000 * np.mean(errors[-120:])
print(f"{first:.1f} mrad in the first 4 s, and {last:.1f} in the last")
