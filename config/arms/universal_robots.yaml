# Universal Robots with direct torque, beside a running ur_robot_driver. NOT TRIED ON THE ARM.
# Checked against Universal_Robots_ROS2_Driver 3.8 and 7.0. To keep the arm's own servo, see ur.yaml.
#   ros2 launch robodyn hardware.launch.py arm:=universal_robots
#
# The driver's manual asks for PolyScope 5.25.1 or PolyScope X 10.12.1, though its code lets 5.23 and 10.10 pass.
# Efforts have no effect in URSim. The driver takes one command interface at a time. Its active trajectory
# controller holds the arm until robodyn is activated.
/**:
  ros__parameters:
    attach: true
    mode: feedforward
    law: composite
    # These describe the commands, to which the arm adds both. Its gravity torque is right only if its payload
    # is set. It cancels 70 to 90% of the friction, unless its friction_model_controller is told otherwise.
    gravity_compensated: true
    friction_compensated: true
    feedforward.friction_share: 0.9
    # A first guess. In torque mode the controller reports what it measures.
    delay: 0.008
    # Commands are in Nm, so leave effort_scale at 1: it scales them too. Learning uses the commands.
    #
    # The effort in joint_states depends on the driver's use_currents_as_efforts. To train on a log of it:
    #   true, or a driver without that setting: amperes, with gravity. Give --effort-scale in Nm/A.
    #   false, the newest driver's default: Nm, which its manual says leave out gravity. Give
    #   --gravity-compensated.
    # `robodyn train` says so if the log contradicts what you give.
