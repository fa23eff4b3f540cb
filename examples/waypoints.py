"""Follow waypoints in a loop of your own. Replace the plant with your arm's driver."""

import numpy as np

from robodyn_control import Controller, load_robot
from robodyn_control.trajectories.buffer import TrajectoryBuffer
from robodyn_sim.plant import Plant

robot = load_robot("scara")
controller, arm = Controller(robot, law="composite", rate=1000), Plant(robot)

buffer = TrajectoryBuffer(robot)
buffer.hold(arm.measure())
buffer.add(0, robot.joint_names, [1.0, 2.0], [[0.5, 0.2], [0.1, 0.4]], None, None, now=0.0)

for time in np.arange(0, 2.5, 0.001):
    arm.command(controller.step(time, arm.measure(), buffer.sample(time)))
    arm.step()
print("the arm rests at {:.3f} and {:.3f} rad".format(*arm.measure()))
