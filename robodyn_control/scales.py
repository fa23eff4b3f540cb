"""The sizes that mean the same in every part of robodyn. On a slide, read metres for radians."""

ROUNDING = 1e-6
"""Radians: the rounding of a single-precision angle. Less is no motion, no error and no gap."""
UNNOTICED = 2e-4
"""Radians: 0.2 mm at a metre, about what a good arm repeats to."""
COUNT = 1e-3
"""Radians: about one count of a coarse encoder. No sample is held to less."""
ON_PATH = 2e-3
"""Radians: more than one count of a 12-bit encoder. A joint that is this near to its reference is on it."""
FAR = 0.05
"""Radians, or a few centimetres at the tip. No noise, timing, play or twist explains this much."""

ENDLESS = 1e6
"""Radians, or any of their rates. No limit or target is this large, so it stands for none."""
NO_MEASUREMENT = 1e12
"""No time, motion or effort in SI units comes near this. A placeholder or a stamp in nanoseconds does."""

AT_REST = 1e-3
"""Rad/s. A reference that is slower is at rest: a settling estimate of the gears' twist adds less to it."""
CREEP, SLIDING = 0.004, 0.02
"""Rad/s. A joint below the first may be stuck, and one above the second surely slides."""
REST_SHARE = 0.05
"""Of its usual speed: below this too, a joint may stick."""
STICTION = 1.5
"""Times its sliding friction: the most that a gear holds at rest."""

UNKNOWN_LATENCY = 0.005
"""Seconds by which a bus, a current loop or an elastic gear may set torque and motion apart, untold."""
STALL = 0.05
"""Seconds for which a driver may pause, or repeat a sample. Longer is a gap, or a joint at rest."""
REVERSAL = 0.08
"""Seconds: longer than most joints stick as they turn round."""
GRADUAL = 0.3
"""Seconds. A change of the command that takes this long is no jolt, and makes no PID ring."""
TRANSIENT = 0.5
"""Seconds in which a loop gets over a knock or a payload's step, and in which a hand builds up its push."""
JOB = 10.0
"""Seconds that hold each kind of motion of a usual job, and so its hardest."""
LONGEST_PATH = 3600.0
"""Seconds. A path is held and corrected whole, which takes about 2 MB for each minute and joint."""

SIGMAS = 4.0
"""Standard deviations that count as certain. Chance passes them once in 16,000 tries."""
