# SO-100 or SO-101, beside a running ros2_so_arm100 with feetech_ros2_driver. NOT TRIED ON THE ARM.
# Checked against ros2_so_arm100 of February 2026, and feetech_ros2_driver 0.2.2.
#   ros2 launch robodyn hardware.launch.py arm:=so100
#   ros2 launch robodyn hardware.launch.py arm:=so100 mode:=stream   # for teleoperation, or a policy
#
# The driver runs at 50 Hz, and reports no effort. The gripper keeps its own controller. The description allows
# 1 rad/s: for faster goals, give robot:= a YAML with a higher velocity_limit.
/**:
  ros__parameters:
    attach: true
    mode: position
    law: servo
    action: joint_trajectory_controller
