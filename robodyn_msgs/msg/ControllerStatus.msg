# What the controller is doing. Each array has one entry for each joint, in SI units.
# A value that the active law does not estimate is NaN.

std_msgs/Header header            # The stamp of the latest state. Meaningless while position is empty.
string[] joint_names
string mode
string law
bool active                       # The lifecycle state is active: states are answered.

string fault                      # The fault's kind; empty if there is none.
string fault_message
builtin_interfaces/Time fault_time  # When it latched.
bool stopped                      # The fault has stopped the motion, until ~/reset.

# Changes whenever the controller drops its trajectory and holds the present pose: on activation, on
# ~/reset, and when the clock is set back. It differs between two runs of the controller.
uint32 epoch
builtin_interfaces/Time trajectory_end  # Of the last trajectory accepted in this epoch; else zero.

float64[] position                # Empty until the first state of this epoch.
float64[] velocity
float64[] reference_position
float64[] reference_velocity
float64[] reference_acceleration
float64[] error                   # Measured minus reference.
float64 tip_error                 # From the desired tip, by the encoders. It lacks any twist or play behind them.

float64[] torque                  # As commanded, after the limits.
float64[] feedforward_torque      # From the law's model or network.
float64[] feedback_torque

uint32 nodes                      # Of a wavelet network.
float64 payload_mass
float64[] viscous_friction
float64[] coulomb_friction
string effort_reading             # Feed-forward mode: what the check of the reported effort has found.

bool contact                      # Something outside pushes on the arm. This is no safety function.
float64[] external_force          # That push as if at the tip: x, y and z in the base's axes.
                                  # NaN while contact cannot be judged; /diagnostics says why.
float64[] external_torque

float64[] lag                     # Position mode: how late each servo follows its command.
float64 rms_error                 # Of the last motion.
float64 uncorrected_error         # What that would have been with no correction.
bool correcting                   # Commands are being corrected.
string[] clamped                  # Where a limit cut the last correction short.

uint64 cycles                     # States answered.
uint64 missed_cycles              # Periods with no state, or with an answer more than a period late.
float64 latency_p50               # From a state's arrival to its command, over the last 2000 cycles.
float64 latency_p99
float64 latency_max
float64 measured_delay            # From a state to its torque taking effect, judged by the reported effort.
