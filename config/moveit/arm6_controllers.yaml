# MoveIt's controller file for arm6. For another arm, list its joints.
# MoveIt calls <controller name>/<action_ns>, and robodyn serves trajectory/follow_joint_trajectory.
moveit_controller_manager: moveit_simple_controller_manager/MoveItSimpleControllerManager

moveit_simple_controller_manager:
  controller_names: [trajectory]
  trajectory:
    type: FollowJointTrajectory
    action_ns: follow_joint_trajectory
    default: true
    joints: [joint1, joint2, joint3, joint4, joint5, joint6]

trajectory_execution:
  # Room for goal.time_tolerance, so that the reason for a failed goal comes before MoveIt's timeout.
  allowed_goal_duration_margin: 1.0
