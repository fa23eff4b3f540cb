# Consecutive cycles in one message. Each array after time holds one row of joints for each cycle.

string[] joint_names
float64[] time                    # The states' stamps, in seconds.
float64[] position                # From the plant, the true position.
float64[] torque                  # The limited command that answers the state. It acts one delay later.

# The plant leaves the rest empty.
float64[] reference_position
bool[] learnable                  # For each cycle; false in a fault, or while the arm is held. Empty: all.
string law                        # The active law when the batch was sent.
float64 rate                      # This and the following are the controller's parameters.
float64 delay
bool gravity_compensated
bool friction_compensated
