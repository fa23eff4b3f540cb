"""The search, on errors whose answer is known."""

import pytest

from robodyn_sim.experiments.fastest import fastest

CURVES = {
    "square": (lambda speed: speed**2, 1.0, 4),
    "steep": (lambda speed: (2 * speed) ** 5, 0.5, 7),
    "a floor just under the tolerance": (lambda speed: max(0.99, (speed / 0.7) ** 2), 0.7, 10),
    "a plateau just over it": (lambda speed: min(speed / 0.3, max(1.03, speed)), 0.3, 12),
    "faults": (lambda speed: speed / 10 if speed < 1.2 else None, 1.2, 10),
    "always within": (lambda speed: 0.0, 3.0, 1),
}


def search(error):
    runs = []

    def run(override):
        runs.append(override)
        return {"diverged": "it broke"} if error(override) is None else {"path_mm": error(override)}

    return fastest(run, 3.0, 1.0), len(runs)


@pytest.mark.parametrize("name", CURVES)
def test_it_ends_within_four_percent_of_the_highest_speed_in_few_runs(name):
    error, highest, most = CURVES[name]
    found, runs = search(error)
    assert highest / 1.04 <= found["override"] <= highest and runs <= most


@pytest.mark.parametrize(("error", "why"), [(2.0, "no nearer than 2 mm"), (None, "it broke")])
def test_it_gives_up_soon_and_says_why(error, why):
    found, runs = search(lambda speed: error)
    assert why in found["unmet"] and runs <= 7
