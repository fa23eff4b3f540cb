# Universal Robots e-Series, beside a running ur_robot_driver. NOT TRIED ON THE ARM.
#   ros2 launch robodyn hardware.launch.py params_file:=universal_robots.yaml
# The effort interface needs direct torque control: PolyScope 5.25.1, or PolyScope X 10.12.1.
# The driver takes one command interface at a time, so it cannot take positions and efforts together.
/**:
  ros__parameters:
    attach: true
    rate: 500.0
    # The arm's own position control holds it whenever robodyn does not. This is its name from driver 6.0
    # (Lyrical) on. With an earlier driver, add holding_controller:=scaled_joint_trajectory_controller.
    # `ros2 control list_controllers` shows which one is active.
    holding_controller: joint_trajectory_controller
    # These two describe the commands, to which the arm adds both. Its gravity torque is right only if its
    # payload is set. It cancels only the share of the friction that its friction_model_controller sets.
    gravity_compensated: true
    friction_compensated: true
    # A first guess. In torque mode the controller reports what it measures.
    delay: 0.008
    # Commands are in Nm, so leave effort_scale at 1: it scales them too. The trainer learns from them.
    #
    # The effort in joint_states depends on the driver's use_currents_as_efforts. To train on a log of it:
    #   true, or a driver without that setting: amperes, with gravity. Give --effort-scale in Nm/A.
    #   false, the newest driver's default: Nm, which its manual says leave out gravity. Give
    #   --gravity-compensated.
    # `robodyn train` says so if the log contradicts what you give.
