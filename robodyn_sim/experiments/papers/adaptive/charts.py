"""The figures of Alonge et al., numbered as in the paper, and those of the added experiments."""

from functools import partial

from matplotlib.figure import Figure

from robodyn_control.laws.wavelet.domain import SCALES
from robodyn_sim.experiments.papers.adaptive.comparisons import MATCHES, by_threshold
from robodyn_sim.experiments.papers.adaptive.measure import DOMAIN, THRESHOLDS, VARIANTS
from robodyn_sim.experiments.papers.records import TIME, TIP_ERROR, Chart, Records
from robodyn_sim.pictures.panels import legend, plain_numbers

_CLOSE_UP = 3.0


def _whole_and_end(name: str, joint: int | None, label: str, figure: Figure, records: Records) -> None:
    """A signal of WN+ over the whole run, and over its last seconds."""
    series = records["wn_plus"].series
    times, values = (
        (series["tip_time"], series[name]) if joint is None else (series["time"], series[name][:, joint])
    )
    parts = {"The whole run": times >= 0, f"The last {_CLOSE_UP:g} s": times >= times[-1] - _CLOSE_UP}
    for axes, (title, rows) in zip(figure.subplots(1, 2, width_ratios=(3, 2)), parts.items(), strict=True):
        axes.plot(times[rows], values[rows], lw=0.6)
        axes.set(xlabel=TIME, ylabel=label, title=title)


def _nodes(names: list[str], figure: Figure, records: Records) -> None:
    for axes, name in zip(figure.subplots(1, len(names), sharey=True, squeeze=False)[0], names, strict=True):
        time, nodes = records[name].series["status_time"], records[name].series["nodes"]
        axes.step(time, nodes.sum(axis=1), where="post", color="k", lw=2.4, label="All")
        axes.step(time, nodes, where="post", label=[f"Scale {scale}" for scale in SCALES])
        axes.set(xlabel=TIME, ylabel="Nodes", title=VARIANTS[name].label)
    legend(figure, axes, 4)


def _comparison(figure: Figure, records: Records) -> None:
    axes = figure.add_subplot(xlabel=TIME, ylabel=f"{TIP_ERROR}, 5 s mean", yscale="log")
    added = [name for name in ("mba_frictionless", "mba_minus_frictionless", "pd", "pid") if name in records]
    for name in ("wn_plus", "nn", "mba", "mba_minus", *added):
        axes.plot(*records[name].mean_error(), "--" if name in added else "-", label=VARIANTS[name].label)
    plain_numbers(axes.yaxis)
    legend(figure, axes, 4)


def _outside(figure: Figure, records: Records) -> None:
    top, middle, bottom = figure.subplots(3, sharex=True, height_ratios=(3, 2, 1))
    for name, variant in reversed(DOMAIN.items()):
        series = records[name].series
        top.plot(series["tip_time"], series["tip_error"], lw=1, label=variant.label)
        middle.plot(series["time"], series["torque"][:, 0], lw=0.5, alpha=0.7)
    bottom.plot(series["tip_time"], series["modulation"], color="k", lw=1)
    top.set(ylabel=TIP_ERROR)
    middle.set(ylabel="Joint 1 torque (Nm)")
    bottom.set(xlabel=TIME, ylabel="m(x)")
    legend(figure, top)


def _matches(figure: Figure, records: Records) -> None:
    axes = figure.add_subplot(xlabel=f"{TIP_ERROR} at the end", xscale="log")
    for side, law in enumerate(("wn_plus", "nn")):
        # A variation may be missing, but not the law as shipped.
        runs = {
            match: pair[side] for match, pair in MATCHES.items() if pair[side] in records or pair[side] == law
        }
        errors = [records[name].numbers["error_mm"] for name in runs.values()]
        axes.plot(errors, list(runs), "os"[side], label=VARIANTS[law].label)
    axes.invert_yaxis()
    plain_numbers(axes.xaxis)
    legend(figure, axes)


def _thresholds(figure: Figure, records: Records) -> None:
    size, accuracy, trade = figure.subplots(1, 3)
    for law, marker in (("wn_plus", "o-"), ("wn", "s-")):
        nodes, errors = by_threshold(records, law, "nodes"), by_threshold(records, law, "error_mm")
        size.plot(THRESHOLDS, nodes, marker, label=VARIANTS[law].label)
        accuracy.plot(THRESHOLDS, errors, marker)
        trade.plot(nodes, errors, marker)
    for axes, label in ((size, "Nodes"), (accuracy, TIP_ERROR)):
        axes.set(xlabel="Insertion threshold (rad)", ylabel=label, xscale="log", ylim=(0, None))
        plain_numbers(axes.xaxis)
    trade.set(xlabel="Nodes", ylabel=TIP_ERROR, xlim=(0, None), ylim=(0, None))
    legend(figure, size)


CHARTS = (
    *(
        Chart(
            f"figure_0{first + joint}_joint{joint + 1}_{name}",
            f"Figure {first + joint}: WN+, {name} of joint {joint + 1}",
            partial(_whole_and_end, name, joint, label),
            caption,
        )
        for first, name, label, caption in (
            (3, "error", "Position error (mrad)", "True position minus the reference."),
            (5, "torque", "Torque (Nm)", "Its ripple is the encoder's steps, through the velocity gain."),
        )
        for joint in range(2)
    ),
    Chart(
        "figure_07_tip_error",
        "Figure 7: WN+, end-effector error",
        partial(_whole_and_end, "tip_error", None, TIP_ERROR),
    ),
    Chart(
        "figure_08_wn_plus_nodes",
        "Figure 8: WN+, nodes by scale",
        partial(_nodes, ["wn_plus", "wn_plus_tight"]),
        "Scale -1 is the coarsest. The paper's Table 4 ends with 9, 5 and 0 nodes, and with 9, 28 and 5.",
    ),
    Chart(
        "figure_09_comparison",
        "Figure 9: filtered end-effector errors",
        _comparison,
        "Solid lines are the paper's four laws, with friction terms in both MBAs.",
        4.8,
    ),
    Chart("figure_10_wn_nodes", "Figure 10: WN, nodes by scale", partial(_nodes, ["wn"])),
    Chart(
        "outside_domain",
        "WN+ from a start outside its domain",
        _outside,
        "The wavelets act where m(x) is 1, and the sliding term where it is 0.",
        5.5,
    ),
    Chart(
        "wn_plus_against_nn", "WN+ against NN", _matches, "Each row changes both alike, or helps only WN+."
    ),
    Chart("wn_plus_against_wn", "WN+ against WN", _thresholds, "They differ only in which nodes they keep."),
)
