# KUKA arms on RSI or iiQKA, beside a running kuka_drivers. NOT TRIED ON THE ARM. Checked against 2.0.
#   ros2 launch robodyn hardware.launch.py arm:=kuka
#
# The driver runs at 250 Hz. Activate it through its robot_manager first, so that the controller is active.
/**:
  ros__parameters:
    attach: true
    mode: position
    law: servo
    action: joint_trajectory_controller
