# The controllers that hardware.launch.py loads. It adds the joints, the command interfaces, the update
# rate and the gains, which it derives from the robot, and prints where it wrote the result.

/**/joint_state_broadcaster:
  ros__parameters:
    type: joint_state_broadcaster/JointStateBroadcaster

# Torque mode. The generic controller, since newer distributions have no effort_controllers package.
/**/robodyn_effort_controller:
  ros__parameters:
    type: forward_command_controller/ForwardCommandController
    interface_name: effort

# Closes the loop in feed-forward mode. In torque mode it holds the arm whenever robodyn does not. In position
# mode without attach, it stands for the driver's.
/**/robodyn_trajectory_controller:
  ros__parameters:
    type: joint_trajectory_controller/JointTrajectoryController
    state_interfaces: [position, velocity]
    # Hold the measured pose on activation, not a position command left over from before.
    set_last_command_interface_value_as_state_on_activation: false
    # A window of points starts in the past. With this on, releases after 6.9 would start it on arrival.
    allow_trajectory_replacement: false
    constraints:
      # Unchecked. Where goal_time is finite, a velocity over this ends in a hold without the points' effort.
      stopped_velocity_tolerance: 0.0
