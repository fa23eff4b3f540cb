"""The figures of the MLP paper."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from robodyn_sim.experiments.papers.records import TIME, TIP_ERROR, Chart, Records
from robodyn_sim.pictures.panels import legend, plain_numbers

_SHOWN_SECONDS = 14.0
_MODELS = {"mlp": "MLP", "standard": "Standard model"}
_LAWS = {"pid": "PID alone", "mlp": "With the MLP", "standard": "With the standard model"}


def _torques(name: str, figure: Figure, records: Records) -> None:
    series, nmse = records[name].series, records[name].numbers["nmse"]["mlp"]
    shown, grid = (
        series["time"] <= _SHOWN_SECONDS,
        figure.subplots(min(3, len(nmse)), min(2, len(nmse)), squeeze=False),
    )
    for joint, axes in enumerate(grid.flat):
        axes.plot(series["time"][shown], series["torque"][shown, joint], "k", lw=0.9, label="Measured")
        for model, label in _MODELS.items():
            axes.plot(series["time"][shown], series[f"torque/{model}"][shown, joint], lw=1.2, label=label)
        axes.set(
            xlabel=TIME, ylabel="Torque (Nm)", title=f"Joint {joint + 1}: the MLP's NMSE is {nmse[joint]:.2g}"
        )
    legend(figure, axes)


def _lag(figure: Figure, records: Records) -> None:
    series = records["asymmetric_load"].series
    shown = series["lag_time"] <= _SHOWN_SECONDS
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    for name in ("pid", "mlp"):
        top.plot(series["lag_time"][shown], series[f"lag/{name}"][shown], lw=1.2, label=_LAWS[name])
    top.set(ylabel="Lag error (mrad)")
    bottom.plot(series["lag_time"][shown], series["acceleration"][shown], "k", lw=1)
    bottom.set(xlabel=TIME, ylabel="Set acceleration\n(rad/s²)")
    legend(figure, top)


def _six_axes_lag(figure: Figure, records: Records) -> None:
    lags = records["six_axes"].numbers["lag_mrad"]
    axes = figure.add_subplot(xlabel="Joint", ylabel="Lag error, rms (mrad)", axisbelow=True)
    for place, (name, label) in enumerate(_LAWS.items(), -1):
        axes.bar(1 + np.arange(len(lags[name])) + 0.26 * place, lags[name], 0.24, label=label)
    legend(figure, axes)


def _online(change: str, figure: Figure, records: Records) -> None:
    axes = figure.add_subplot(xlabel=TIME, ylabel=f"{TIP_ERROR}, 5 s mean", yscale="log")
    for how, label in (("frozen", "Learning stops at the change"), ("online", "Learning goes on")):
        axes.plot(*records[f"{change}_{how}"].mean_error(), label=label)
    axes.axvspan(
        *records[f"{change}_online"].series["change"], color="0.8", lw=2, label=f"The {change} changes"
    )
    plain_numbers(axes.yaxis)
    legend(figure, axes)


_UNSEEN = "Part of a random movement under PID, on which no model was trained."
_CYCLE = "Six axes repeat a 10 s cycle. Both runs learn online until the change."

CHARTS = (
    Chart(
        "mlp_constant_inertia",
        "One axis with constant inertia",
        partial(_torques, "constant_inertia"),
        _UNSEEN,
    ),
    Chart(
        "mlp_asymmetric_load",
        "One axis with an asymmetric load",
        partial(_torques, "asymmetric_load"),
        _UNSEEN,
    ),
    Chart("mlp_lag_error", "Lag error with the asymmetric load", _lag, "Both have the same PID gains.", 4.6),
    Chart("mlp_six_axes", "Six axes with 8 kg", partial(_torques, "six_axes"), _UNSEEN, 7),
    Chart(
        "mlp_six_axes_lag",
        "Lag error of the six axes",
        _six_axes_lag,
        "PID has the unloaded arm's gravity torque.",
    ),
    Chart(
        "mlp_growing_friction", "Online adaptation to growing friction", partial(_online, "friction"), _CYCLE
    ),
    Chart("mlp_shifted_load", "Online adaptation to a shifted load", partial(_online, "load"), _CYCLE),
)
