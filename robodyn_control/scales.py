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

AT_REST = 1e-3
"""Rad/s. A reference that is slower is at rest: a settling estimate of the gears' twist adds less to it."""
CREEP, SLIDING = 0.004, 0.02
"""Rad/s. A joint below the first may be stuck, and one above the second surely slides."""
STICTION = 1.5
"""Times its sliding friction: the most that a gear holds at rest."""

REVERSAL = 0.08
"""Seconds: longer than most joints stick as they turn round."""
TRANSIENT = 0.5
"""Seconds in which a loop gets over a knock or a payload's step, and in which a hand builds up its push."""
JOB = 10.0
"""Seconds that hold each kind of motion of a usual job, and so its hardest."""

SIGMAS = 4.0
"""Standard deviations that count as certain. Chance passes them once in 16,000 tries."""
