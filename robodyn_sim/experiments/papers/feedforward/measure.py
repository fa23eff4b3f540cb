"""The experiments of the MLP paper."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from robodyn_control.arrays import Matrix
from robodyn_control.learning.mlp_training import fit_mlp
from robodyn_control.learning.preprocess import Examples, make_examples
from robodyn_control.models import Model
from robodyn_control.models.standard import Standard
from robodyn_sim.experiments.papers.records import Experiment, Record, Settings
from robodyn_sim.experiments.runs import MAX_SEED, run_watched
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Run, Simulation

CUTOFF = 10.0
TEST_SECONDS = 30.0
SETTLING = 2.0
"""Seconds that no test scores. Without feed-forward the arm first sags under a load that it does not know."""
_SHORTEST_MOVEMENT = 4.0
_PLOT_STRIDE = 5

CHANGE_STARTS, CHANGE_ENDS, ONLINE_SECONDS = 40.0, 60.0, 90.0
CYCLE = 10.0
FRICTION_GROWTH = 2.0
SHIFTED_OFFSET = (0.17, 0.10, -0.05)
_FRICTION_STEPS = 20


@dataclass(frozen=True)
class Machine:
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
    share = TEST_SECONDS / (machine.seconds + 3 * TEST_SECONDS)
    recording = _movement(machine, settings, "pid", machine.seconds, 0)
    training = _examples(recording, run_watched(recording, 1 - 3 * share))
    training = training.thinned(max(200, round(machine.examples * settings.length)))
    robot, rows = recording.robot, (*training.motion, training.torque)
    network = fit_mlp(robot.joint_names, rows, seed=settings.seed)
    models: dict[str, Model] = {"mlp": network, "standard": Standard.fit(robot.joint_names, *rows)}

    plain = _movement(machine, settings, "pid", TEST_SECONDS, 1)
    runs = {"pid": run_watched(plain, share)}
    test = _examples(plain, runs["pid"])
    test = test[test.time >= SETTLING]
    predicted = {name: model.predict(*test.motion) for name, model in models.items()}
    for name, model in models.items():
        fed = _movement(machine, settings, "feedforward", TEST_SECONDS, 1)
        fed.mode.update_model(model)
        runs[name] = run_watched(fed, share)

    scored = runs["pid"].time >= SETTLING
    time = runs["pid"].time[scored]
    lags = {name: 1e3 * (run.position - run.reference)[scored] for name, run in runs.items()}
    acceleration = np.abs(plain.trajectory.sample(time).acceleration)
    hard = acceleration >= np.median(acceleration, axis=0)
    numbers = {
        "examples": len(training),
        "epochs": network.scores["epochs"],
        "parameters": network.size,
        "validation_nmse": network.scores["validation_loss"],
        "nmse": {name: _nmse(torque, test.torque) for name, torque in predicted.items()},
        "lag_mrad": {name: _rms(lag) for name, lag in lags.items()},
        "lag_mrad_accelerating": {name: _rms(lag, hard) for name, lag in lags.items()},
        "lag_mrad_otherwise": {name: _rms(lag, ~hard) for name, lag in lags.items()},
    }
    series = {"time": test.time, "torque": test.torque, "lag_time": time[::_PLOT_STRIDE]}
    series |= {f"torque/{name}": torque for name, torque in predicted.items()}
    series |= {f"lag/{name}": lag[::_PLOT_STRIDE] for name, lag in lags.items()}
    series["acceleration"] = plain.trajectory.sample(series["lag_time"]).acceleration
    return Record(numbers, series)


def adapt_online(change: str, frozen: bool, settings: Settings) -> Record:
    """Six axes repeat one cycle and learn it. Then the mechanics change, and learning goes on or stops."""
    scenario = settings.scenario("arm6", "mlp", ONLINE_SECONDS, {"plant.payload_mass": 8.0})
    start, end = CHANGE_STARTS * settings.length, CHANGE_ENDS * settings.length
    simulation = Simulation(scenario)
    events: list[tuple[float, Mapping[str, Any]]] = [(start, {"plant.payload_offset": SHIFTED_OFFSET})]
    if change == "friction":
        new = simulation.plant.parameters
        events = [
            (time, {name: factor * new[name] for name in ("plant.viscous", "plant.coulomb")})
            for time, factor in np.linspace((start, 1), (end, FRICTION_GROWTH), _FRICTION_STEPS + 1).tolist()
        ]
    simulation.scenario = replace(scenario, events=tuple(events))

    def freeze() -> None:
        if simulation.trainer and simulation.plant.time >= start:
            simulation.trainer.set_parameters({"trainer.enabled": False})

    run = run_watched(simulation, watch=freeze if frozen else None)
    cycle = CYCLE * min(1.0, settings.length)
    numbers = {
        "error_mm_before": run.error_mm_at(start, cycle),
        "error_mm": run.error_mm_at(run.time[-1], cycle),
    }
    change_times = np.array([start, end if change == "friction" else start])
    return Record(
        numbers, {"tip_time": run.tip_time, "tip_error": 1e3 * run.tip_error, "change": change_times}
    )


def _movement(machine: Machine, settings: Settings, law: str, seconds: float, which: int) -> Simulation:
    """Random moves from rest to rest. ``which`` tells the training movement from the test."""
    seconds = max(seconds * settings.length, _SHORTEST_MOVEMENT)
    path = {
        "trajectory.kind": "random",
        "trajectory.duration": seconds,
        "trajectory.seed": (2 * settings.seed + which) % MAX_SEED,
        "trainer.enabled": False,
        "feedforward.integral_share": 1.0,  # The same PID with and without feed-forward.
    }
    return Simulation(
        Scenario(
            machine.robot, law, seconds, settings.parameters(machine.robot, {**machine.parameters, **path})
        )
    )


def _examples(simulation: Simulation, run: Run) -> Examples:
    """From the encoders and the commands alone, as on a real arm."""
    tuning = simulation.mode.tuning
    return make_examples(run.time, run.measured, run.torque, CUTOFF, delay=tuning.delay + tuning.period / 2)


def _nmse(predicted: Matrix, torque: Matrix) -> list[float]:
    return (np.square(predicted - torque).mean(axis=0) / torque.var(axis=0)).tolist()


def _rms(values: Matrix, where: Any = True) -> list[float]:
    return np.sqrt(np.square(values).mean(axis=0, where=where)).tolist()


EXPERIMENTS = (
    *(
        Experiment(name, partial(learn_offline, machine), machine.seconds + 3 * TEST_SECONDS)
        for name, machine in MACHINES.items()
    ),
    *(
        Experiment(f"{change}_{how}", partial(adapt_online, change, how == "frozen"), ONLINE_SECONDS)
        for change in ("friction", "load")
        for how in ("online", "frozen")
    ),
)
