# The KUKA KR300 recordings of J. Weigand (github.com/JonasWeigand/Robot_Identification, MIT): MATLAB structs.
time: rec.time_cont
position: rec.act_pos_mot_deg
command: rec.ref_pos_deg  # for a servo model
position_unit: deg
position_offset: [0, -90, 90, 0, 0, 0]
effort: rec.act_torque_abs_nm
effort_scale: [256.857143, 267.428571, 252.333333, 221, 239.619048, 154.323134]  # the gear ratios, para.u
