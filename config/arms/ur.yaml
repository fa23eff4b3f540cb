# Any Universal Robots arm, in position mode, beside a running ur_robot_driver. NOT TRIED ON THE ARM.
# Checked against Universal_Robots_ROS2_Driver 3.8 and 7.0. For direct torque, see universal_robots.yaml.
#   ros2 launch robodyn hardware.launch.py arm:=ur
#   ros2 launch robodyn hardware.launch.py arm:=ur mode:=stream   # for MoveIt Servo, with forward_position_controller active
#
# The launch reads the rest from the driver: the rate (500 Hz; 125 on a CB3), the tolerances, and the active
# controller, which is scaled_joint_trajectory_controller before 6.0 and joint_trajectory_controller from then on.
# It is active only while the External Control program plays. The speed slider must be at 100% for learning.
# Use 3.3 or newer (on Humble 2.13): with an older one, a cancel or a newer goal stops the arm dead.
/**:
  ros__parameters:
    attach: true
    mode: position
    law: servo
