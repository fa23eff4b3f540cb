# Yaskawa, with MotoROS2 on the controller. NOT TRIED ON THE ARM. Checked against MotoROS2 0.2.1.
#   ros2 launch robodyn hardware.launch.py arm:=yaskawa robot:=ARM.urdf
#
# The URDF must use the joint names of motoros2_config.yaml. Call start_traj_mode first. The driver reports no
# command and takes no second goal, so a cancel stops the arm dead, and generated paths cannot be streamed.
/**:
  ros__parameters:
    attach: true
    mode: position
    law: servo
    action: follow_joint_trajectory
    driver.max_points: 200
    # The driver's own default.
    goal.tolerance: 0.01
