# UFACTORY xArm 5, 6, 7 or Lite 6, beside a running xarm_ros2. NOT TRIED ON THE ARM.
# Checked against its jazzy branch of November 2024.
#   ros2 launch robodyn hardware.launch.py arm:=xarm
#
# The launch finds the active controller, such as xarm6_traj_controller. It runs at 150 Hz, and its goal tolerance
# of 0.01 rad is then judged against your path.
/**:
  ros__parameters:
    attach: true
    mode: position
    law: servo
