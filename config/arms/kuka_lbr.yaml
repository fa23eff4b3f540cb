# KUKA LBR iiwa or Med, beside a running lbr_fri_ros2_stack. NOT TRIED ON THE ARM. Checked against 2.1.
#   ros2 launch robodyn hardware.launch.py arm:=kuka_lbr
#
# Set open_loop to false in its lbr_system_config.yaml. As shipped it reports its command as the position, from which
# nothing can be learnt, and the launch refuses it.
# The driver runs at 100 Hz. Its position,effort commands need the TORQUE client mode, which is not set up here.
/**:
  ros__parameters:
    attach: true
    mode: position
    law: servo
    # The driver's robot_name. MoveIt runs in the same namespace.
    namespace: lbr
    action: joint_trajectory_controller
