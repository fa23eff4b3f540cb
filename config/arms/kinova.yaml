# Kinova Gen3 or Gen3 lite, beside a running ros2_kortex. NOT TRIED ON THE ARM. Checked against 0.2.5.
#   ros2 launch robodyn hardware.launch.py arm:=kinova
#
# The driver runs at 1 kHz, and wraps every angle to one turn. It does not act on an effort command.
/**:
  ros__parameters:
    attach: true
    mode: position
    law: servo
    action: joint_trajectory_controller
