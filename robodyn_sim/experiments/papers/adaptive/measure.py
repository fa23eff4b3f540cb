"""The experiments of Alonge et al., and the variations that test two of their claims further."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from robodyn_control.laws.nn import NeuralNetwork
from robodyn_control.laws.nn.network import PRETRAINED
from robodyn_control.laws.wavelet.law import WaveletLaw
from robodyn_sim.experiments.papers.records import Experiment, Record, Settings
from robodyn_sim.experiments.runs import run_watched
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import SCORED_SECONDS, Run, Simulation

SECONDS = 120.0
FROM_PAPER = {
    "damping": (70.0, 8.0),
    "slope": 10.0,
    "plant.encoder_counts": 19200,
    "trajectory.kind": "cosine",
    "trajectory.amplitude": math.pi / 4,
    "trajectory.frequency": (0.5, 0.7),
    "wn_plus.error_threshold": 1e-2,
}
"""What the paper states. It holds here whatever the defaults are."""
TIGHT = 5e-3
"""rad. The paper's second Error Threshold."""
OUTSIDE = {"plant.start": -1.2, "wavelet.lower": -0.3, "wavelet.upper": 1.87}
"""A start and a domain from which the reference spends part of each period outside."""
GAINS = (10.0, 50.0)
"""Adaptation gains on both sides of the defaults of nn and the wavelets."""
THRESHOLDS = (0.02, 0.05, 0.12, 0.3)
"""Insertion thresholds, in rad, from over a hundred nodes down to the coarse ones alone."""


@dataclass(frozen=True)
class Variant:
    """One run on the SCARA. A ``detailed`` one keeps every cycle's joint errors and torques."""

    label: str
    law: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    seconds: float = SECONDS
    detailed: bool = False

    def scenario(self, settings: Settings) -> Scenario:
        return settings.scenario("scara", self.law, self.seconds, {**FROM_PAPER, **self.parameters})


MAIN = {
    "pd": Variant("PD", "pd"),
    "pid": Variant("PID", "pid"),
    "mba": Variant("MBA", "mba"),
    "mba_minus": Variant("MBA-", "mba_minus"),
    "nn": Variant("NN", "nn"),
    "wn": Variant("WN", "wn"),
    "wn_plus": Variant("WN+", "wn_plus", detailed=True),
    "wn_plus_tight": Variant(
        f"WN+, Error Threshold {TIGHT:g}", "wn_plus", {"wn_plus.error_threshold": TIGHT}
    ),
}
_MEASURED = {"networks.measured_inputs": True}
GREEDY = {"wn_plus.error_threshold": 5e-4, "wn_plus.insertion_threshold": 0.005}
_FRICTION = {"wavelet.friction": True, "wavelet.constant_share": 8.0}
VARIATIONS = {
    "mba_frictionless": Variant("MBA, no friction terms", "mba", {"mba.friction": False}),
    "mba_minus_frictionless": Variant("MBA-, no friction terms", "mba_minus", {"mba.friction": False}),
    "nn_dense": Variant("NN, fully connected", "nn", {"nn.network": str(PRETRAINED / "scara_dense.npz")}),
    **{f"nn_gain_{g:g}": Variant(f"NN, gain {g:g}", "nn", {"nn.adaptation_gain": g}) for g in GAINS},
    "nn_slow": Variant("NN, learning rate 0.002", "nn", {"nn.learning_rate": 0.002}),
    "nn_frozen": Variant("NN, frozen weights", "nn", {"nn.learning_rate": 0.0}),
    "nn_measured": Variant("NN, measured inputs", "nn", _MEASURED),
    **{
        f"wn_plus_gain_{g:g}": Variant(f"WN+, gain {g:g}", "wn_plus", {"wavelet.adaptation_gain": g})
        for g in GAINS
    },
    "wn_plus_measured": Variant("WN+, measured inputs", "wn_plus", _MEASURED),
    "wn_plus_greedy": Variant("WN+, both thresholds very low", "wn_plus", GREEDY),
    "wn_plus_friction": Variant("WN+, friction term and a faster constant node", "wn_plus", _FRICTION),
    "wn_plus_both": Variant("WN+, those and very low thresholds", "wn_plus", {**GREEDY, **_FRICTION}),
    **{
        f"{law}_threshold_{theta:g}": Variant(
            f"{label}, insertion threshold {theta:g}", law, {f"{law}.insertion_threshold": theta}
        )
        for law, label in (("wn", "WN"), ("wn_plus", "WN+"))
        for theta in THRESHOLDS
    },
}
_NO_SWITCHING = {"wavelet.sliding_gain": 0.0}
DOMAIN = {
    "outside_sliding": Variant("With the sliding term", "wn_plus", OUTSIDE, 20.0, True),
    "outside_equivalent": Variant(
        "Its equivalent control alone", "wn_plus", {**OUTSIDE, **_NO_SWITCHING}, 20.0, True
    ),
    "outside_plain": Variant(
        "Without it", "wn_plus", {**OUTSIDE, **_NO_SWITCHING, "wavelet.constant_share": 0.0}, 20.0, True
    ),
}
VARIANTS = MAIN | VARIATIONS | DOMAIN


def track(variant: Variant, settings: Settings) -> Record:
    simulation = Simulation(variant.scenario(settings))
    run, law = run_watched(simulation), simulation.mode.law
    numbers = {
        "law": variant.law,
        "seconds": simulation.scenario.duration,
        "error_mm": run.error_mm,
        "error_mm_first": run.error_mm_at(SCORED_SECONDS * min(1.0, settings.length)),
    }
    series = {"tip_time": run.tip_time, "tip_error": 1e3 * run.tip_error}
    if variant.detailed:
        series |= {"time": run.time, "error": 1e3 * (run.position - run.reference), "torque": run.torque}
    if isinstance(law, WaveletLaw):
        numbers |= {
            "nodes": run.learnt["nodes"],
            "nodes_by_scale": list(map(int, run.learnt["nodes_by_scale"])),
        }
        numbers["weights"] = law.network.weights.size
        series["status_time"] = np.array([status.time for status in run.statuses])
        series["nodes"] = np.array([status.learnt["nodes_by_scale"] for status in run.statuses])
        if variant.detailed:
            series["modulation"] = _modulation(law, simulation, run)
            outside = series["modulation"] < 1
            numbers["error_mm_outside"] = (
                float(series["tip_error"][outside].mean()) if outside.any() else None
            )
    if isinstance(law, NeuralNetwork):
        perceptron = law.network.perceptron
        numbers |= {
            "layers": list(perceptron.sizes),
            "connectivity": list(map(float, perceptron.connectivity)),
        }
        numbers["weights"] = int(perceptron.parameter_count)
    return Record(numbers, series, 1e6 * float(np.median(run.spent[-len(run.spent) // 10 :])))


def _modulation(law: WaveletLaw, simulation: Simulation, run: Run) -> Any:
    """m(x) along the reference, at the times of the tip error."""
    position, velocity, _ = simulation.trajectory.sample(run.tip_time)
    return np.array([law.domain.modulation(x) for x in np.hstack((position, velocity)) / law.domain.unit])


EXPERIMENTS = tuple(
    Experiment(name, partial(track, variant), variant.seconds) for name, variant in VARIANTS.items()
)
