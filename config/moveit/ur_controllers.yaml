# MoveIt's controller file for a UR. For another arm, list its joints.
# MoveIt calls <controller name>/<action_ns>, and robodyn serves trajectory/follow_joint_trajectory.
moveit_controller_manager: moveit_simple_controller_manager/MoveItSimpleControllerManager

moveit_simple_controller_manager:
  controller_names: [trajectory]
  trajectory:
    type: FollowJointTrajectory
    action_ns: follow_joint_trajectory
    default: true
    joints: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint]

trajectory_execution:
  # Room for goal.time_tolerance, so that the reason for a failed goal comes before MoveIt's timeout.
  allowed_goal_duration_margin: 1.0
  # The speed slider stretches a goal, so MoveIt must not time it.
  execution_duration_monitoring: false
