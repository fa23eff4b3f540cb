"""A figure or a page of HTML, in the common style. Users' names stay text, and are never mathematics."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from matplotlib import rc_context
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator

from robodyn_control.files import atomic_write

COLOURS = ("#d55e00", "#0072b2", "#009e73", "#aa4499", "#e69f00", "#56b4e9", "#882255", "#993", "#328", "k")
"""Told apart with the common kinds of colour blindness."""
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.grid": True,
    "grid.alpha": 0.3,
    "legend.frameon": False,
    "agg.path.chunksize": 10_000,  # An hour's noisy line is too long to draw in one piece.
    "pdf.fonttype": 42,  # TrueType: journals refuse the default, Type 3.
}


@contextmanager
def page(path: Path, title: str, size: tuple[float, float]) -> Iterator[Figure]:
    """A figure, which is then finished and written in the format of ``path``'s ending."""
    with rc_context(STYLE):
        figure = Figure(size, dpi=110, layout="constrained")
        figure.suptitle(title, size=12)
        yield figure
        finish(figure)
        with atomic_write(path) as file:
            figure.savefig(file, format=path.suffix.lower().lstrip("."))


def finish(figure: Figure) -> None:
    """Put plain numbers on logarithmic axes, and each label once in a legend beneath the panels."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        entries |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_locator(), LogLocator):
                _plain_numbers(axis)
    if entries:
        # A letter is a little over half an em wide, and an entry's line and gap take five.
        width = (0.55 * max(map(len, entries)) + 5) * STYLE["font.size"] / 72
        columns = max(1, int(figure.get_figwidth() / width))
        box = figure.legend([*entries.values()], [*entries], loc="outside lower center", ncols=columns)
        for line in box.get_lines():
            line.set_linewidth(2)


def _plain_numbers(axis: Axis) -> None:
    """The axis is widened to hold at least one."""
    low, high = axis.get_view_interval()
    wider = max(1.0, 3 * low / high) ** 0.5
    axis.set_view_interval(low / wider, high * wider)
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")


def write_document(path: Path, title: str, body: str) -> None:
    """``body`` is HTML, and ``title`` text."""
    template = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    with atomic_write(path) as file:
        file.write(template.substitute(title=escape(title), body=body).encode(errors="replace"))


def table(title: str, entries: Iterable[Mapping[str, Any]]) -> str:
    """With a column for each key of the ``entries``."""
    rows = list(entries)
    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines = ["".join(f"<th>{_text(key)}</th>" for key in columns)]
    lines += ["".join(f"<td>{_text(row.get(key, ''))}</td>" for key in columns) for row in rows]
    return f"<h3>{title}</h3><table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return f"{value:.3g}" if isinstance(value, float) else escape(str(value))
