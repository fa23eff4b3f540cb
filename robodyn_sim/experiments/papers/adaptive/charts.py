"""The figures of Alonge et al., numbered as in the paper, and those of the added experiments."""

from matplotlib.figure import Figure

from robodyn_control.arrays import Vector
from robodyn_control.laws.wavelet.domain import SCALES
from robodyn_sim.experiments.papers.adaptive.measure import DOMAIN, IMPROVED, MATCHES, THRESHOLDS, VARIANTS
from robodyn_sim.experiments.papers.records import TIME, TIP_ERROR, Chart, Records
from robodyn_sim.pictures.panels import legend, plain_numbers
from robodyn_sim.simulation import SCORED_SECONDS


def draw(records: Records, chart: Chart) -> None:
    for first, signal, label in ((3, "error", "Position error (mrad)"), (5, "torque", "Torque (Nm)")):
        for joint in (1, 2):
            name, title = f"figure_0{first + joint - 1}_joint{joint}_{signal}", f"{signal} of joint {joint}"
            with chart(name, f"Figure {first + joint - 1}: WN+, {title}") as figure:
                series = records["wn_plus"].series
                _whole_and_end(figure, series["time"], series[signal][:, joint - 1], label)
    with chart("figure_07_tip_error", "Figure 7: WN+, end-effector error") as figure:
        series = records["wn_plus"].series
        _whole_and_end(figure, series["tip_time"], series["tip_error"], TIP_ERROR)

    caption = (
        "Scale -1 is the coarsest. The paper's Table 4 ends with 9, 5 and 0 nodes, and with 9, 28 and 5."
    )
    with chart("figure_08_wn_plus_nodes", "Figure 8: WN+, nodes by scale", caption) as figure:
        _nodes(figure, records, "wn_plus", "wn_plus_tight")

    caption = "Solid lines are the paper's four laws, with friction terms in both MBAs."
    with chart("figure_09_comparison", "Figure 9: filtered end-effector errors", caption, 4.8) as figure:
        axes = figure.add_subplot(xlabel=TIME, ylabel=f"{TIP_ERROR}, 5 s mean", yscale="log")
        added = IMPROVED, "mba_frictionless", "mba_minus_frictionless", "pd", "pid"
        for name in ("wn_plus", "nn", "mba", "mba_minus", *added):
            axes.plot(*records[name].mean_error(), "--" if name in added else "-", label=VARIANTS[name].label)
        plain_numbers(axes.yaxis)
        legend(figure, axes)

    with chart("figure_10_wn_nodes", "Figure 10: WN, nodes by scale") as figure:
        _nodes(figure, records, "wn")

    caption = "The wavelets act where m(x) is 1, and the sliding term where it is 0."
    with chart("outside_domain", "WN+ from a start outside its domain", caption, 5.5) as figure:
        top, middle, bottom = figure.subplots(3, sharex=True, height_ratios=(3, 2, 1))
        for name, variant in DOMAIN.items():
            series = records[name].series
            top.plot(series["tip_time"], series["tip_error"], lw=1, label=variant.label)
            middle.plot(series["time"], series["torque"][:, 0], lw=0.5, alpha=0.7)
        bottom.plot(series["status_time"], series["modulation"], color="k", lw=1)
        top.set(ylabel=TIP_ERROR)
        middle.set(ylabel="Joint 1 torque (Nm)")
        bottom.set(xlabel=TIME, ylabel="m(x)")
        legend(figure, top)

    with chart(
        "wn_plus_against_nn", "WN+ against NN", "Each row changes both alike, or helps only WN+."
    ) as figure:
        axes = figure.add_subplot(xlabel=f"{TIP_ERROR} at the end", xscale="log")
        pairs = {"As in the paper": ("wn_plus", "nn"), **MATCHES, "WN+ by least squares": (IMPROVED, "nn")}
        for runs, marker, label in zip(zip(*pairs.values(), strict=True), "os", ("WN+", "NN"), strict=True):
            axes.plot([records.number(name) for name in runs], list(pairs), marker, label=label)
        axes.invert_yaxis()
        plain_numbers(axes.xaxis)
        legend(figure, axes)

    with chart(
        "wn_plus_against_wn", "WN+ against WN", "They differ only in which nodes they keep."
    ) as figure:
        for axes, key, label in zip(
            figure.subplots(1, 2), ("nodes", "error_mm"), ("Nodes", TIP_ERROR), strict=True
        ):
            for law in ("wn_plus", "wn"):
                axes.plot(
                    THRESHOLDS, records.number(f"{law}_thresholds.{key}"), "o-", label=VARIANTS[law].label
                )
            axes.set(xlabel="Insertion threshold (rad)", ylabel=label, xscale="log", ylim=(0, None))
            plain_numbers(axes.xaxis)
        legend(figure, axes)


def _whole_and_end(figure: Figure, times: Vector, values: Vector, label: str) -> None:
    parts = {
        "The whole run": times >= 0,
        f"The last {SCORED_SECONDS:g} s": times >= times[-1] - SCORED_SECONDS,
    }
    for axes, (title, rows) in zip(figure.subplots(1, 2), parts.items(), strict=True):
        axes.plot(times[rows], values[rows], lw=0.6)
        axes.set(xlabel=TIME, ylabel=label, title=title)


def _nodes(figure: Figure, records: Records, *names: str) -> None:
    for axes, name in zip(figure.subplots(1, len(names), sharey=True, squeeze=False)[0], names, strict=True):
        time, nodes = records[name].series["status_time"], records[name].series["nodes_by_scale"]
        axes.step(time, nodes.sum(axis=1), where="post", color="k", lw=2.4, label="All")
        axes.step(time, nodes, where="post", label=[f"Scale {scale}" for scale in SCALES])
        axes.set(xlabel=TIME, ylabel="Nodes", title=VARIANTS[name].label)
    legend(figure, axes)
