"""The MLP paper: its experiments, its claims and its figures."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robodyn_control.arrays import Matrix
from robodyn_control.learning import mlp_training
from robodyn_control.learning.mlp_training import fit_mlp
from robodyn_control.learning.preprocess import Examples, make_examples
from robodyn_control.models import Model
from robodyn_control.models.standard import Standard
from robodyn_control.scales import JOB
from robodyn_sim.experiments.papers.records import (
    CLEARLY,
    TIME,
    TIP_ERROR,
    Chart,
    Claim,
    Comparison,
    Paper,
    Record,
    Records,
    Settings,
    describe,
    listed,
    tip_series,
)
from robodyn_sim.experiments.runs import run_watched
from robodyn_sim.plant.parameters import SEED
from robodyn_sim.simulation import Run, Simulation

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
            "trajectory.seed": (2 * settings.seed + which) % SEED.maximum,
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
    runs = {"pid": run} | {name: move("feedforward", TEST_SECONDS, 1, models[name])[1] for name in models}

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
    series = {"time": test.time, "torque": test.torque, "lag_time": run.time[scored], "set": acceleration}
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
    stop = times[0], {"trainer.enabled": not frozen}
    run = run_watched(Simulation(replace(scenario, events=(stop, *events))))
    cycle = JOB * min(1.0, settings.length)
    before, after = (run.error_mm_at(end, cycle) for end in (times[0], run.time[-1]))
    series = tip_series(run) | {"change": times[[0, len(events) - 1]]}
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

CLOSE, FAIR = 0.05, 0.2
"""The paper judges by eye. These bounds on the NMSE stand for its words."""

CLAIMS = {
    "mlp_size": Claim(
        "The network has 12606 parameters on six axes.", [Comparison("six_axes.parameters", "=", 12606)]
    ),
    "mlp_similar_to_standard": Claim(
        "On one axis with constant inertia, 2000 examples give a prediction like the standard model's.",
        [Comparison(f"constant_inertia.nmse.{model}", "≤", CLOSE) for model in ("mlp", "standard")],
    ),
    "standard_is_finer": Claim(
        "There the standard model is the more detailed of the two.",
        [Comparison("constant_inertia.nmse.standard", "<", "constant_inertia.nmse.mlp")],
    ),
    "mlp_predicts_asymmetric_load": Claim(
        "The network predicts the torque of an asymmetric vertical load.",
        [Comparison("asymmetric_load.nmse.mlp", "≤", CLOSE)],
        beside=[Comparison("asymmetric_load.nmse.standard", "≤", CLOSE)],
    ),
    "mlp_cuts_lag": Claim(
        "Feeding that torque forward clearly lowers the lag error.",
        [Comparison("asymmetric_load.lag_mrad.mlp", "≤", "asymmetric_load.lag_mrad.pid", CLEARLY)],
    ),
    "mlp_cuts_lag_accelerating": Claim(
        "It does so particularly while the axis accelerates.",
        [Comparison("asymmetric_load.cut_mrad.otherwise", "<", "asymmetric_load.cut_mrad.accelerating")],
        [[Comparison("constant_inertia.cut_mrad.otherwise", "<", "constant_inertia.cut_mrad.accelerating")]],
    ),
    "mlp_predicts_six_axes": Claim(
        "On six axes with 8 kg, 10000 examples give a fairly good prediction of a random movement.",
        [Comparison("six_axes.mean_nmse", "≤", FAIR)],
        beside=[Comparison("six_axes.validation_nmse", "≤", FAIR)],
    ),
    "mlp_cuts_lag_on_each_axis": Claim(
        "The prediction is good enough to lower the positioning error of each axis.",
        [Comparison("six_axes.lag_mrad.mlp", "<", "six_axes.lag_mrad.pid")],
    ),
    **{
        f"mlp_adapts_to_{change}": Claim(
            f"Online training adapts to {what}.",
            [Comparison(f"{change}_online", "≤", f"{change}_frozen", CLEARLY)],
        )
        for change, what in (("friction", "growing friction"), ("load", "a shifted load"))
    },
}


def _assumed(settings: Settings) -> dict[str, str]:
    assumed = {
        "Movements": f"Random moves from rest to rest. The test is another {TEST_SECONDS:g} s, less"
        f" its first {SETTLING:g} s. Positions and torques pass a {CUTOFF:g} Hz zero-phase"
        " filter before central differences.",
        "Decay and stopping": f"The learning rate halves after {mlp_training.PATIENCE} epochs without a"
        " better validation loss, and three halvings in vain end the training.",
        "Standard model": "Each joint's inertia, viscous and Coulomb friction and offset, by least squares.",
        "Online adaptation": "The paper claims it, and shows no experiment. Here the six axes start from the"
        f" network of the unloaded arm. Friction doubles between {CHANGE_STARTS} and"
        f" {CHANGE_ENDS} s, or the load moves to ({listed(SHIFTED_OFFSET)}) m from the tip at"
        f" {CHANGE_STARTS} s. The error is that of the last cycle, at {ONLINE_SECONDS} s.",
    }
    for name, machine in MACHINES.items():
        assumed[name] = f"The robot {machine.robot}. The examples are spread over {machine.seconds:g} s."
        found = describe(settings.scenario(machine.robot, "pid", 1.0, machine.parameters), "pid.")
        assumed |= {f"{name}: {what}": text for what, text in found.items()}
    return assumed


_TORQUES = {"torque": "Measured", "torque/mlp": "MLP", "torque/standard": "Standard model"}
_LAWS = {"pid": "PID alone", "mlp": "With the MLP", "standard": "With the standard model"}


def _draw(records: Records, chart: Chart) -> None:
    caption = "Part of a random movement under PID, on which no model was trained."
    for name, title, rows, columns in (
        ("constant_inertia", "One axis with constant inertia", 1, 1),
        ("asymmetric_load", "One axis with an asymmetric load", 1, 1),
        ("six_axes", "Six axes with 8 kg", 3, 2),
    ):
        with chart(f"mlp_{name}", title, caption, 3.6 * columns) as figure:
            series, nmse = records[name].series, records.number(f"{name}.nmse.mlp")
            shown = series["time"] <= JOB
            for joint, axes in enumerate(figure.subplots(rows, columns, squeeze=False).flat):
                for (key, label), colour in zip(_TORQUES.items(), ("k", "C0", "C1"), strict=True):
                    axes.plot(series["time"][shown], series[key][shown, joint], colour, lw=1, label=label)
                axes.set(xlabel=TIME, ylabel="Torque (Nm)")
                axes.set_title(f"Joint {joint + 1}: the MLP's NMSE is {nmse[joint]:.2g}")

    caption = "Both have the same PID gains."
    with chart("mlp_lag_error", "Lag error with the asymmetric load", caption, 4.6) as figure:
        series = records["asymmetric_load"].series
        shown = series["lag_time"] <= JOB
        top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 1))
        for name in ("pid", "mlp"):
            top.plot(series["lag_time"][shown], series[f"lag/{name}"][shown], lw=1.2, label=_LAWS[name])
        top.set(ylabel="Lag error (mrad)")
        bottom.plot(series["lag_time"][shown], series["set"][shown], "k", lw=1)
        bottom.set(xlabel=TIME, ylabel="Set acceleration\n(rad/s²)")

    caption = "PID has the unloaded arm's gravity torque."
    with chart("mlp_six_axes_lag", "Lag error of the six axes", caption) as figure:
        lags = records.number("six_axes.lag_mrad")
        axes = figure.add_subplot(xlabel="Joint", ylabel="Lag error, rms (mrad)", axisbelow=True)
        for place, (name, label) in enumerate(_LAWS.items(), -1):
            axes.bar(1 + np.arange(len(lags[name])) + 0.26 * place, lags[name], 0.24, label=label)

    caption = "Six axes repeat a 10 s cycle. Both runs learn online until the change."
    for how, change in (("growing", "friction"), ("shifted", "load")):
        with chart(f"mlp_{how}_{change}", f"Online adaptation to {how} {change}", caption) as figure:
            axes = figure.add_subplot(xlabel=TIME, ylabel=f"{TIP_ERROR}, 5 s mean", yscale="log")
            for name, label in (("frozen", "Learning stops at the change"), ("online", "Learning goes on")):
                axes.plot(*records[f"{change}_{name}"].mean_error(), label=label)
            axes.axvspan(*records[f"{change}_online"].series["change"], color="0.8", lw=2, label="The change")


PAPER = Paper(
    "feedforward",
    "Approximating dynamic models of industrial robots with neural networks",
    "A multilayer perceptron (MLP) with two layers of 100 ReLU units learns each motor's torque from"
    " position, velocity and acceleration, and its prediction is fed forward beside a PID. The lag error is"
    " a joint's rms distance from its set position, and a cut is how far the MLP lowers it, above the median"
    " acceleration and below. NMSE is the mean squared error of a prediction over the variance of the"
    " measured torque, on an unseen movement: 0 is perfect, and 1 is no better than a constant. The"
    " validation set is the paper's, a random 10% of the training movement.",
    EXPERIMENTS,
    CLAIMS,
    _draw,
    _assumed,
)
