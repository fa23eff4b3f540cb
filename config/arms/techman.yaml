# Techman, beside a running tm_driver. NOT TRIED ON THE ARM. Checked against tmr_ros2 of January 2024.
#   ros2 launch robodyn hardware.launch.py arm:=techman
#
# The driver reports no command and defers a second goal, so a cancel stops the arm dead, and generated paths
# cannot be streamed. It ignores joint names: keep your goals in its order. Run the project at 100% speed.
/**:
  ros__parameters:
    attach: true
    mode: position
    law: servo
    action: tmr_arm_controller
    # The driver drops points that are closer.
    driver.min_spacing: 0.03
    # The driver's own.
    goal.tolerance: 0.01
