"""The figures of Alonge et al., numbered as in the paper, and those of the added experiments."""

from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from robodyn_control.laws.wavelet.domain import SCALES
from robodyn_sim.experiments.papers.adaptive.comparisons import MATCHES, by_threshold
from robodyn_sim.experiments.papers.adaptive.measure import DOMAIN, PERIOD, THRESHOLDS, TIGHT, VARIANTS
from robodyn_sim.experiments.papers.records import Record, Records
from robodyn_sim.experiments.papers.report.charts import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    TIME,
    TIP_ERROR,
    Chart,
    legend,
    logarithmic,
    moving_mean,
    panels,
)
from robodyn_sim.simulation import SCORED_SECONDS

_COLOURS = {"mba": GREEN, "mba_minus": PURPLE, "nn": RED, "wn_plus": BLUE, "wn": PURPLE}
_CLOSE_UP = 3.0


def _whole_and_end(
    figure: Figure, records: Records, time: str, name: str, joint: int | None, label: str
) -> None:
    """A signal of WN+ over the whole run, and over its last seconds."""
    series = records["wn_plus"].series
    times, values = series[time], series[name] if joint is None else series[name][:, joint]
    whole, end = panels(figure, 1, 2, width_ratios=(3, 2))
    last = times >= times[-1] - _CLOSE_UP
    whole.plot(times, values, color=BLUE, lw=0.5)
    end.plot(times[last], values[last], color=BLUE, lw=0.8)
    for axes, title in ((whole, "The whole run"), (end, f"The last {_CLOSE_UP:g} s")):
        axes.set(xlabel=TIME, ylabel=label)
        axes.set_title(title, fontsize=10)


def _joint_error(joint: int, figure: Figure, records: Records) -> None:
    _whole_and_end(figure, records, "time", "error", joint, "Position error (mrad)")


def _torque(joint: int, figure: Figure, records: Records) -> None:
    _whole_and_end(figure, records, "time", "torque", joint, "Torque (Nm)")


def _tip_error(figure: Figure, records: Records) -> None:
    _whole_and_end(figure, records, "tip_time", "tip_error", None, TIP_ERROR)


def _nodes(titles: dict[str, str], figure: Figure, records: Records) -> None:
    grid = panels(figure, 1, len(titles), sharey=True)
    for axes, (name, title) in zip(grid, titles.items(), strict=True):
        time, nodes = records[name].series["status_time"], records[name].series["nodes"]
        axes.step(time, nodes.sum(axis=1), where="post", color=BLACK, lw=2.4, label="All")
        for scale, counts, colour in zip(SCALES, nodes.T, (SKY, ORANGE, GREEN), strict=True):
            axes.step(time, counts, where="post", color=colour, lw=1.3, label=f"Scale {scale}")
        axes.set(xlabel=TIME)
        axes.set_title(title, fontsize=10)
    grid[0].set(ylabel="Nodes")
    grid[0].yaxis.set_major_locator(MaxNLocator(integer=True))
    legend(figure, grid[0])


def _filtered(axes: Axes, record: Record, **style: object) -> None:
    axes.plot(*moving_mean(record.series["tip_time"], record.series["tip_error"], SCORED_SECONDS), **style)  # type: ignore[arg-type]


def _comparison(figure: Figure, records: Records) -> None:
    (axes,) = panels(figure)
    for name in ("wn_plus", "nn", "mba", "mba_minus"):
        _filtered(axes, records[name], color=_COLOURS[name], label=VARIANTS[name].label)
    for name, colour in (
        ("mba_frictionless", GREEN),
        ("mba_minus_frictionless", PURPLE),
        ("pd", BLACK),
        ("pid", GREY),
    ):
        if name in records:
            _filtered(axes, records[name], color=colour, ls="--", lw=1.1, label=VARIANTS[name].label)
    axes.set(xlabel=TIME, ylabel=f"{TIP_ERROR}, {SCORED_SECONDS:g} s mean")
    logarithmic(axes)
    legend(figure, axes)


def _outside(figure: Figure, records: Records) -> None:
    top, middle, bottom = panels(figure, 3, sharex=True, height_ratios=(3, 2, 1))
    for (name, variant), colour in reversed(list(zip(DOMAIN.items(), (BLUE, ORANGE, RED), strict=True))):
        series = records[name].series
        top.plot(series["tip_time"], series["tip_error"], color=colour, lw=1, label=variant.label)
        middle.plot(series["time"], series["torque"][:, 0], color=colour, lw=0.5, alpha=0.7)
    bottom.plot(series["tip_time"], series["modulation"], color=BLACK, lw=1)
    top.set(ylabel=TIP_ERROR)
    middle.set(ylabel="Joint 1 torque\n(Nm)")
    bottom.set(xlabel=TIME, ylabel="m(x)")
    legend(figure, top)


def _matches(figure: Figure, records: Records) -> None:
    (axes,) = panels(figure)
    for side, law in enumerate(("wn_plus", "nn")):
        # A variation may be missing, but not the law as shipped.
        runs = enumerate(pair[side] for pair in MATCHES.values())
        errors = {
            row: records[name].numbers["error_mm"] for row, name in runs if name in records or name == law
        }
        axes.plot(
            list(errors.values()), list(errors), "os"[side], color=_COLOURS[law], label=VARIANTS[law].label
        )
    axes.set_yticks(range(len(MATCHES)), list(MATCHES))
    axes.invert_yaxis()
    axes.set(xlabel=f"{TIP_ERROR} at the end")
    logarithmic(axes, "x")
    legend(figure, axes)


def _thresholds(figure: Figure, records: Records) -> None:
    size, accuracy, trade = panels(figure, 1, 3)
    for law, marker in (("wn_plus", "o-"), ("wn", "s-")):
        nodes, errors = by_threshold(records, law, "nodes"), by_threshold(records, law, "error_mm")
        size.plot(THRESHOLDS, nodes, marker, color=_COLOURS[law], label=VARIANTS[law].label)
        accuracy.plot(THRESHOLDS, errors, marker, color=_COLOURS[law])
        trade.plot(nodes, errors, marker, color=_COLOURS[law])
    for axes, label in ((size, "Nodes"), (accuracy, TIP_ERROR)):
        axes.set(xlabel="Insertion threshold (rad)", ylabel=label, ylim=(0, None))
        logarithmic(axes, "x")
        axes.set_xticks(THRESHOLDS)
    trade.set(xlabel="Nodes", ylabel=TIP_ERROR, xlim=(0, None), ylim=(0, None))
    legend(figure, size)


_LOOSE = "WN+ at an Error Threshold of 0.01 rad"

CHARTS = (
    *(
        Chart(
            f"figure_0{3 + joint}_joint{joint + 1}_error",
            f"Figure {3 + joint}: WN+, tracking error of joint {joint + 1}",
            f"True position minus the reference, for {_LOOSE}.",
            partial(_joint_error, joint),
        )
        for joint in range(2)
    ),
    *(
        Chart(
            f"figure_0{5 + joint}_joint{joint + 1}_torque",
            f"Figure {5 + joint}: WN+, torque of joint {joint + 1}",
            "The command in every cycle. Its ripple is the encoder's steps, seen through the velocity gain.",
            partial(_torque, joint),
        )
        for joint in range(2)
    ),
    Chart(
        "figure_07_tip_error",
        "Figure 7: WN+, end-effector error",
        f"The reference repeats every {PERIOD:g} s.",
        _tip_error,
    ),
    Chart(
        "figure_08_wn_plus_nodes",
        "Figure 8: WN+, nodes by scale",
        "The paper shows the left one. Scale -1 is the coarsest.",
        partial(
            _nodes, {"wn_plus": "Error Threshold 0.01 rad", "wn_plus_tight": f"Error Threshold {TIGHT:g} rad"}
        ),
    ),
    Chart(
        "figure_09_comparison",
        "Figure 9: filtered end-effector errors",
        "Solid lines are the paper's four laws, with friction terms in both MBAs. Dashed lines are added"
        " for scale.",
        _comparison,
        4.8,
    ),
    Chart(
        "figure_10_wn_nodes",
        "Figure 10: WN, nodes by scale",
        "WN grows from one node.",
        partial(_nodes, {"wn": "At its default insertion threshold"}),
    ),
    Chart(
        "outside_domain",
        "WN+ from a start outside its domain",
        "The same motion, shifted so that it starts outside and enters now and then. The wavelets act where"
        " m(x) is 1, and the sliding term where it is 0.",
        _outside,
        5.5,
    ),
    Chart(
        "wn_plus_against_nn",
        "WN+ against NN",
        "Each row changes both laws alike, or helps only WN+. The gains have the same meaning in both laws."
        " A run without a result has no mark.",
        _matches,
        3.6,
    ),
    Chart(
        "wn_plus_against_wn",
        "WN+ against WN",
        "The two share one network and one update law, and differ only in which nodes they keep.",
        _thresholds,
    ),
)
