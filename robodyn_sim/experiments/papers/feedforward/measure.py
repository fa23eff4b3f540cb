"""The experiments of the MLP paper."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robodyn_control.arrays import Matrix
from robodyn_control.learning.mlp_training import fit_mlp
from robodyn_control.learning.preprocess import Examples, make_examples
from robodyn_control.models import Model
from robodyn_control.models.standard import Standard
from robodyn_sim.experiments.papers.records import Record, Settings
from robodyn_sim.experiments.runs import MAX_SEED, run_watched
from robodyn_sim.simulation import Run, Simulation
from robodyn_sim.trace import SHOWN_SECONDS

CUTOFF = 10.0
TEST_SECONDS = 30.0
SETTLING = 2.0
"""Seconds that no test scores. Without feed-forward the arm first sags under a load that it does not know."""
CHANGE_STARTS, CHANGE_ENDS, ONLINE_SECONDS = 40, 60, 90
SHIFTED_OFFSET = (0.17, 0.10, -0.05)


class Machine(NamedTuple):
    """An arm with its load. Its ``examples`` are spread evenly over ``seconds`` of movement under PID."""

    robot: str
    examples: int
    seconds: float
    parameters: Mapping[str, Any]


MACHINES = {
    # The tool lies 0.25 m from the axis, so this offset puts the load on the axis.
    "constant_inertia": Machine("axis", 2000, 40.0, {"plant.payload_offset": (-0.25, 0.0, 0.0)}),
    "asymmetric_load": Machine("axis", 2000, 40.0, {"trajectory.amplitude": np.pi}),
    "six_axes": Machine("arm6", 10_000, 600.0, {"plant.payload_mass": 8.0}),
}


def learn_offline(machine: Machine, settings: Settings) -> Record:
    """Train on one random movement. On another, predict its torque, and then feed that torque forward."""

    def move(law: str, seconds: float, which: int, model: Model | None = None) -> tuple[Simulation, Run]:
        duration = max(seconds * settings.length, 2 * SETTLING)
        given = {
            "trajectory.kind": "random",
            "trajectory.duration": duration,
            "trajectory.seed": (2 * settings.seed + which) % MAX_SEED,
            "trainer.enabled": False,
            "feedforward.integral_share": 1.0,  # The same PID with and without feed-forward.
        }
        scenario = settings.scenario(machine.robot, law, seconds, {**machine.parameters, **given})
        simulation = Simulation(replace(scenario, duration=duration))
        if model:
            simulation.mode.update_model(model)
        return simulation, run_watched(simulation, seconds / (machine.seconds + 3 * TEST_SECONDS))

    training = _examples(*move("pid", machine.seconds, 0))
    training = training.thinned(max(200, round(machine.examples * settings.length)))
    plain, run = move("pid", TEST_SECONDS, 1)
    names, rows = plain.robot.joint_names, (*training.motion, training.torque)
    network = fit_mlp(names, rows, seed=settings.seed)
    models: dict[str, Model] = {"mlp": network, "standard": Standard.fit(names, *rows)}
    runs = {"pid": run} | {
        name: move("feedforward", TEST_SECONDS, 1, each)[1] for name, each in models.items()
    }

    test, scored = _examples(plain, run), run.time >= SETTLING
    test = test[test.time >= SETTLING]
    predicted = {name: model.predict(*test.motion) for name, model in models.items()}
    nmse = {name: _rms(each - test.torque) ** 2 / test.torque.var(axis=0) for name, each in predicted.items()}
    lags = {name: 1e3 * (each.position - each.reference)[scored] for name, each in runs.items()}
    acceleration = plain.trajectory.sample(run.time[scored]).acceleration
    hard = np.abs(acceleration) >= np.median(np.abs(acceleration), axis=0)
    numbers = {
        "examples": len(training),
        "epochs": network.scores["epochs"],
        "parameters": network.size,
        "validation_nmse": network.scores["validation_loss"],
        "mean_nmse": float(nmse["mlp"].mean()),
        "nmse": {name: each.tolist() for name, each in nmse.items()},
        "lag_mrad": {name: _rms(lag).tolist() for name, lag in lags.items()},
        "cut_mrad": {
            name: (_rms(lags["pid"], where) - _rms(lags["mlp"], where)).tolist()
            for name, where in (("accelerating", hard), ("otherwise", ~hard))
        },
    }
    series = {
        "time": test.time,
        "torque": test.torque,
        "lag_time": run.time[scored],
        "acceleration": acceleration,
    }
    series |= {f"torque/{name}": torque for name, torque in predicted.items()}
    return Record(numbers, series | {f"lag/{name}": lag for name, lag in lags.items()})


def adapt_online(change: str, frozen: bool, settings: Settings) -> Record:
    """Six axes repeat one cycle and learn it. Then the mechanics change, and learning goes on or stops."""
    scenario = settings.scenario("arm6", "mlp", ONLINE_SECONDS, MACHINES["six_axes"].parameters)
    times = settings.length * np.arange(CHANGE_STARTS, CHANGE_ENDS + 1)
    events: list[tuple[float, dict[str, Any]]] = [(times[0], {"plant.payload_offset": SHIFTED_OFFSET})]
    if change == "friction":
        new = Simulation(scenario).plant.parameters
        events = [
            (time, {name: factor * new[name] for name in ("plant.viscous", "plant.coulomb")})
            for time, factor in zip(times, np.linspace(1, 2, len(times)), strict=True)
        ]
    run = run_watched(
        Simulation(replace(scenario, events=((times[0], {"trainer.enabled": not frozen}), *events)))
    )
    before, after = (
        run.error_mm_at(end, SHOWN_SECONDS * min(1.0, settings.length)) for end in (times[0], run.time[-1])
    )
    series = {
        "tip_time": run.tip_time,
        "tip_error": 1e3 * run.tip_error,
        "change": times[[0, len(events) - 1]],
    }
    return Record({"error_mm_before": before, "error_mm": after}, series)


def _examples(simulation: Simulation, run: Run) -> Examples:
    """From the encoders and the commands alone, as on a real arm."""
    tuning = simulation.mode.tuning
    return make_examples(run.time, run.measured, run.torque, CUTOFF, delay=tuning.delay + tuning.period / 2)


def _rms(values: Matrix, where: Any = True) -> Any:
    return np.sqrt(np.square(values).mean(axis=0, where=where))


EXPERIMENTS = {
    name: (partial(learn_offline, each), each.seconds + 3 * TEST_SECONDS) for name, each in MACHINES.items()
} | {
    f"{change}_{how}": (partial(adapt_online, change, how == "frozen"), ONLINE_SECONDS)
    for change in ("friction", "load")
    for how in ("online", "frozen")
}
