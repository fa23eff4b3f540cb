"""The figures of the MLP paper."""

import numpy as np

from robodyn_sim.experiments.papers.records import TIME, TIP_ERROR, Chart, Records
from robodyn_sim.pictures.panels import legend, plain_numbers
from robodyn_sim.trace import SHOWN_SECONDS

_TORQUES = {"torque": "Measured", "torque/mlp": "MLP", "torque/standard": "Standard model"}
_LAWS = {"pid": "PID alone", "mlp": "With the MLP", "standard": "With the standard model"}


def draw(records: Records, chart: Chart) -> None:
    caption = "Part of a random movement under PID, on which no model was trained."
    for name, title, rows, columns in (
        ("constant_inertia", "One axis with constant inertia", 1, 1),
        ("asymmetric_load", "One axis with an asymmetric load", 1, 1),
        ("six_axes", "Six axes with 8 kg", 3, 2),
    ):
        with chart(f"mlp_{name}", title, caption, 3.6 * columns) as figure:
            series, nmse = records[name].series, records.number(f"{name}.nmse.mlp")
            shown = series["time"] <= SHOWN_SECONDS
            for joint, axes in enumerate(figure.subplots(rows, columns, squeeze=False).flat):
                for (key, label), colour in zip(_TORQUES.items(), ("k", "C0", "C1"), strict=True):
                    axes.plot(series["time"][shown], series[key][shown, joint], colour, lw=1, label=label)
                axes.set(xlabel=TIME, ylabel="Torque (Nm)")
                axes.set_title(f"Joint {joint + 1}: the MLP's NMSE is {nmse[joint]:.2g}")
            legend(figure, axes)

    caption = "Both have the same PID gains."
    with chart("mlp_lag_error", "Lag error with the asymmetric load", caption, 4.6) as figure:
        series = records["asymmetric_load"].series
        shown = series["lag_time"] <= SHOWN_SECONDS
        top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 1))
        for name in ("pid", "mlp"):
            top.plot(series["lag_time"][shown], series[f"lag/{name}"][shown], lw=1.2, label=_LAWS[name])
        top.set(ylabel="Lag error (mrad)")
        bottom.plot(series["lag_time"][shown], series["acceleration"][shown], "k", lw=1)
        bottom.set(xlabel=TIME, ylabel="Set acceleration\n(rad/s²)")
        legend(figure, top)

    caption = "PID has the unloaded arm's gravity torque."
    with chart("mlp_six_axes_lag", "Lag error of the six axes", caption) as figure:
        lags = records.number("six_axes.lag_mrad")
        axes = figure.add_subplot(xlabel="Joint", ylabel="Lag error, rms (mrad)", axisbelow=True)
        for place, (name, label) in enumerate(_LAWS.items(), -1):
            axes.bar(1 + np.arange(len(lags[name])) + 0.26 * place, lags[name], 0.24, label=label)
        legend(figure, axes)

    caption = "Six axes repeat a 10 s cycle. Both runs learn online until the change."
    for how, change in (("growing", "friction"), ("shifted", "load")):
        with chart(f"mlp_{how}_{change}", f"Online adaptation to {how} {change}", caption) as figure:
            axes = figure.add_subplot(xlabel=TIME, ylabel=f"{TIP_ERROR}, 5 s mean", yscale="log")
            for name, label in (("frozen", "Learning stops at the change"), ("online", "Learning goes on")):
                axes.plot(*records[f"{change}_{name}"].mean_error(), label=label)
            axes.axvspan(*records[f"{change}_online"].series["change"], color="0.8", lw=2, label="The change")
            plain_numbers(axes.yaxis)
            legend(figure, axes)
