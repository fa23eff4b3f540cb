"""The figures of the MLP paper."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robodyn_sim.experiments.papers.records import Record, Records
from robodyn_sim.experiments.papers.report.charts import (
    BLACK,
    BLUE,
    GREY,
    ORANGE,
    RED,
    TIME,
    TIP_ERROR,
    Chart,
    legend,
    logarithmic,
    moving_mean,
    panels,
)

_SHOWN_SECONDS = 14.0
_SMOOTHING = 5.0
_MODELS = {"standard": ("Standard model", ORANGE), "mlp": ("MLP", BLUE)}
_LAWS = {
    "pid": ("PID alone", GREY),
    "standard": ("With the standard model", ORANGE),
    "mlp": ("With the MLP", BLUE),
}


def _torques(axes: Axes, record: Record, joint: int, models: tuple[str, ...]) -> None:
    series = record.series
    shown = series["time"] <= _SHOWN_SECONDS
    axes.plot(series["time"][shown], series["torque"][shown, joint], color=BLACK, lw=0.9, label="Measured")
    for name in models:
        label, colour = _MODELS[name]
        axes.plot(
            series["time"][shown], series[f"torque/{name}"][shown, joint], color=colour, lw=1.3, label=label
        )


def _one_axis(name: str, figure: Figure, records: Records) -> None:
    (axes,) = panels(figure)
    _torques(axes, records[name], 0, tuple(_MODELS))
    axes.set(xlabel=TIME, ylabel="Torque (Nm)")
    legend(figure, axes)


def _lag(figure: Figure, records: Records) -> None:
    series = records["asymmetric_load"].series
    shown = series["lag_time"] <= _SHOWN_SECONDS
    time = series["lag_time"][shown]
    top, bottom = panels(figure, 2, sharex=True, height_ratios=(2, 1))
    for name in ("pid", "mlp"):
        top.plot(time, series[f"lag/{name}"][shown], color=_LAWS[name][1], lw=1.2, label=_LAWS[name][0])
    top.set(ylabel="Lag error (mrad)")
    bottom.plot(time, series["acceleration"][shown], color=BLACK, lw=1)
    bottom.set(xlabel=TIME, ylabel="Set acceleration\n(rad/s²)")
    legend(figure, top)


def _six_axes(figure: Figure, records: Records) -> None:
    record, grid = records["six_axes"], panels(figure, 3, 2, sharex=True)
    for joint, axes in enumerate(grid):
        _torques(axes, record, joint, ("mlp",))
        axes.set_title(f"Joint {joint + 1}: NMSE {record.numbers['nmse']['mlp'][joint]:.2g}", fontsize=10)
        axes.set(ylabel="Torque (Nm)", xlabel=TIME if joint >= 4 else "")
    legend(figure, grid[0])


def _six_axes_lag(figure: Figure, records: Records) -> None:
    lags, (axes,) = records["six_axes"].numbers["lag_mrad"], panels(figure)
    for place, (name, (label, colour)) in enumerate(_LAWS.items()):
        axes.bar(
            1 + np.arange(len(lags[name])) + 0.26 * (place - 1), lags[name], 0.24, color=colour, label=label
        )
    axes.set(xlabel="Joint", ylabel="Lag error, rms (mrad)")
    legend(figure, axes)


def _online(change: str, event: str, figure: Figure, records: Records) -> None:
    (axes,) = panels(figure)
    for how, label, colour in (
        ("frozen", "Learning stops at the change", RED),
        ("online", "Learning goes on", BLUE),
    ):
        series = records[f"{change}_{how}"].series
        axes.plot(
            *moving_mean(series["tip_time"], series["tip_error"], _SMOOTHING), color=colour, label=label
        )
    axes.axvspan(*series["change"], color=GREY, alpha=0.25, lw=2, label=event)
    axes.set(xlabel=TIME, ylabel=f"{TIP_ERROR},\n{_SMOOTHING:g} s mean")
    logarithmic(axes)
    legend(figure, axes)


_UNSEEN = "Part of a random movement that no model was trained on"

CHARTS = (
    Chart(
        "mlp_constant_inertia",
        "One axis with constant inertia",
        f"{_UNSEEN}, under PID alone.",
        partial(_one_axis, "constant_inertia"),
    ),
    Chart(
        "mlp_asymmetric_load",
        "One axis with an asymmetric vertical load",
        f"{_UNSEEN}. The standard model has no term for a weight that turns with the axis.",
        partial(_one_axis, "asymmetric_load"),
    ),
    Chart(
        "mlp_lag_error",
        "Lag error with the asymmetric load",
        "The same movement and the same PID gains, with and without the network's torque fed forward.",
        _lag,
        4.6,
    ),
    Chart(
        "mlp_six_axes",
        "Six axes with 8 kg",
        f"{_UNSEEN}. Each NMSE covers the whole movement.",
        _six_axes,
        6.5,
    ),
    Chart(
        "mlp_six_axes_lag",
        "Lag error of the six axes",
        "On that movement. PID alone has the unloaded arm's gravity torque added to it.",
        _six_axes_lag,
    ),
    Chart(
        "mlp_growing_friction",
        "Online adaptation to growing friction",
        "Six axes repeat a 10 s cycle. Both runs learn online until the friction starts to grow.",
        partial(_online, "friction", "Friction grows"),
    ),
    Chart(
        "mlp_shifted_load",
        "Online adaptation to a shifted load",
        "The same cycle. Both runs learn online until the load's centre of mass moves.",
        partial(_online, "load", "The load shifts"),
    ),
)
