# FANUC, beside a running fanuc_driver. NOT TRIED ON THE ARM. Checked against 2.2.
#   ros2 launch robodyn hardware.launch.py arm:=fanuc
#
# The driver runs at 500 Hz, and reports no effort. Its controller scales speed, which must be 100% for learning.
/**:
  ros__parameters:
    attach: true
    mode: position
    law: servo
    action: joint_trajectory_controller
