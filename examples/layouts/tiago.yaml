# The TIAGo recording of FIGAROH (github.com/thanhndv212/figaroh-plus, Apache-2.0): a file for each signal.
# The torso slides. The efforts have the size of motor currents, and their unit is not published.
# From arm_3_joint on they have the opposite sign, as the source's negative motor constants say.
joints: [torso_lift_joint, arm_1_joint, arm_2_joint, arm_3_joint, arm_4_joint, arm_5_joint, arm_6_joint, arm_7_joint]
position_unit: [m, rad, rad, rad, rad, rad, rad, rad]
effort_scale: [1, 1, 1, -1, -1, -1, -1, -1]
effort_unit: unknown
