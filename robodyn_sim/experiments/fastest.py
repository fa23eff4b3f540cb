"""The highest speed at which a law keeps a task within a tolerance."""

import math
from collections.abc import Callable
from typing import Any

USUAL_RUNS = 5
"""After so many the secant has failed, and the search halves its range."""
SLOWEST = 0.1
"""The override at which the search gives up. Each halving doubles a run's cost."""
_RESOLUTION = 1.04
"""A ratio of speeds. The planner's grid of times is about as coarse."""


def fastest(run: Callable[[float], dict[str, Any]], top: float, tolerance_mm: float) -> dict[str, Any]:
    """A guarded secant search on logarithmic axes, from the top down: the fastest runs are also the cheapest.

    Args:
        run: Gives the summary at an override. One with no ``path_mm`` had a fault.
        top: The highest override that the arm's limits allow.
        tolerance_mm: For ``path_mm``.

    Returns:
        The summary of the fastest run within the tolerance, with its ``override``; or else ``unmet``.
    """
    tried: dict[float, float] = {}
    # ``low`` is the fastest override that passed, and ``high`` the slowest above it that did not.
    override, best, low = top, None, 0.0
    while True:
        override = float(f"{0.995 * override:.3g}")  # Short enough to type, and never rounded up.
        result = run(override)
        tried[override] = off = result.get("path_mm", math.inf)
        if off <= tolerance_mm:
            best, low = result | {"override": override}, override
        high = min((each for each in tried if each > low), default=low)
        if high < low * _RESOLUTION or (high <= SLOWEST and not best):
            break
        other = low or min((each for each in tried if each > high), default=0.0)
        power = 2.0  # Lag cuts a curve short by the square of the speed. Sag does not fall with it.
        if other and 0 < tried[other] / tried[high] < math.inf:
            power = math.log(tried[other] / tried[high]) / math.log(other / high)
        guess = math.sqrt(low * high) if low else high / 2
        if len(tried) < USUAL_RUNS and math.isfinite(tried[high]) and power > 0.5:
            guess = high * (tolerance_mm / tried[high]) ** (1 / power)
        least = low * _RESOLUTION**0.75 if low else max(high / 3, SLOWEST)
        override = min(max(guess, least), high / _RESOLUTION ** (0.25 if low else 1))
    nearest = min(tried.values())
    why = f"it comes no nearer than {nearest:.3g} mm" if math.isfinite(nearest) else result.get("diverged")
    return best or {"error_mm": None, "cycle_s": None, "unmet": f"no speed meets the tolerance: {why}"}
