# Franka FR3, beside a running franka_ros2. NOT TRIED ON THE ARM. Checked against franka_ros2 3.4.
#   ros2 launch robodyn hardware.launch.py arm:=franka
#
# The driver takes one command interface at a time. With mode:=position, goals go to fr3_arm_controller.
/**:
  ros__parameters:
    attach: true
    mode: feedforward
    law: composite
    # Keep the gains of fr3_arm_controller, if it is running, so that robodyn only adds to what the arm did.
    stock_gains: driver
    rate: 1000.0
    # The bring-up republishes joint_states at a low rate. This is the broadcaster's own topic. Its effort is
    # the link torque, with gravity.
    joint_states: franka/joint_states
    gravity_compensated: true
    friction_compensated: true
    # The driver clamps at 1000 Nm/s without saying so. Clamping first keeps learning true to what acts.
    limits.torque_rate: 990.0
    # A first guess. In torque mode the controller reports what it measures.
    delay: 0.004
