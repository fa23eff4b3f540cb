"""An audit in plain words and tables, and as one page that needs no other file."""

import base64
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from robodyn_control import Robot
from robodyn_control.scales import FAR
from robodyn_control.signals import STEP
from robodyn_sim.audit.verdict import ERRORS, Audit, places
from robodyn_sim.pictures.page import COLOURS, page, table, write_document
from robodyn_sim.pictures.panels import round_magnification

HEADLINES = {
    "helps": "robodyn would help this arm",
    "little_to_gain": "Little to gain: beyond the lag, robodyn would not clearly improve this arm",
    "fix_first": "Fix what is named below first, and then record again",
    "too_little_motion": "Too little motion to tell: record 15 s or more of the arm at work",
}
_MOTIONS = "as recorded", "less the lag", "with robodyn"
_COLUMNS = {"lag": "lag, ms", "dead_band": "dead band", "sag": "sag", "offset": "offset"}
_COLUMNS |= {"speed_limit": "speed limit, per s", **dict(zip(ERRORS, _MOTIONS, strict=True))}
_COLUMNS |= {"tip_error": "at the tip, mm"}
KEY = (
    "In mrad, or mm for a slide; errors are rms. Lag: how late the joint follows (? if it hardly moves)."
    " Dead band: how far the command must be from it before it moves. Sag: how far its load pulls it away."
    " Offset: between the zeros of its command and its encoder. At the tip: from this joint, less its lag."
)
_SHOWN_JOINTS = 3


def sentences(summary: Mapping[str, Any]) -> Iterator[str]:
    """The figures behind the verdict, and what the efforts and a later log say."""
    if summary["error"] is not None:
        yield f"In {summary['seconds']:.0f} s, the joints miss their commands by {_errors(summary, 'mrad')}."
    if summary["arm"]:
        yield f"Without grippers, as in the verdict, they miss by {_errors(summary['arm'], 'mrad')}."
    if tip := summary.get("tip"):
        yield f"The tip misses by {_errors(tip, 'mm')}."
    if "off_path" in summary:
        who, unit = ("the tip is", "mm") if tip else ("the joints are", "mrad")
        yield (
            f"A cut or a seam minds only the distance from the path: {who} {_size(summary['off_path'])}"
            f" {unit} off it, and would be {_size(summary['expected_off_path'])}."
        )
    if efforts := summary.get("efforts"):
        yield f"From the efforts: {efforts['text']}."
    if after := summary.get("after"):
        yield f"In the later log, the joints miss by {_errors(after, 'mrad')}."
        yield from (f"In the later log: {finding['text']}" for finding in after["findings"])


def joint_rows(summary: Mapping[str, Any]) -> list[dict[str, str]]:
    """One for each joint, with the columns that any has. A later log's value follows an arrow."""
    joints, later = summary["joints"], summary.get("after", {}).get("joints")
    keys = [key for key in _COLUMNS if any(joint.get(key) is not None for joint in joints.values())]
    rows = []
    for name, joint in joints.items():
        both = [joint, later[name]] if later else [joint]
        cells = {_COLUMNS[key]: " -> ".join(_size(each.get(key)) for each in both) for key in keys}
        # Its best shift then only fits the way in which it sticks.
        cells[_COLUMNS["lag"]] += "?" * any(each["motion"] < FAR for each in both)
        rows.append({"joint": name} | cells)
    return rows if keys else []


def write_audit(path: Path, result: Audit, robot: Robot | None, source: str) -> None:
    """The page, with the verdict first. ``source`` names the logs."""
    summary = result.summary
    parts = [f"<h1>{HEADLINES[summary['verdict']]}</h1><p>An audit of {escape(source)}.</p>"]
    parts += [f"<p>{escape(sentence)}</p>" for sentence in sentences(summary)]
    if summary["findings"]:
        parts.append(table("What is wrong", ({"finding": each["text"]} for each in summary["findings"])))
    if result.pieces:
        with TemporaryDirectory() as folder:
            draw(picture := Path(folder) / "audit.png", result, robot)
            content = base64.b64encode(picture.read_bytes()).decode()
        parts.append(
            f'<figure><img src="data:image/png;base64,{content}" alt="The path and the errors"><figcaption>'
            "What robodyn would leave is a prediction, from a model of this log. It is never less than that"
            " model's error on motion that it had not seen. Encoders do not see a gear's twist or play."
            "</figcaption></figure>"
        )
    if rows := joint_rows(summary):
        parts += [table("Each joint", rows), f"<p>{KEY}</p>"]
    if summary["notes"]:
        parts.append(table("How the log was read", ({"note": note} for note in summary["notes"])))
    write_document(path, f"robodyn: an audit of {source}", "\n".join(parts))


def draw(path: Path, result: Audit, robot: Robot | None) -> None:
    """The piece that covers most ground, in its own plane, beside the errors of the worst joints."""
    piece = max(
        result.pieces, key=lambda each: np.linalg.svd(each.path - each.path.mean(0), False)[1][:2].prod()
    )
    wanted, _, *motions = (1e3 * places(each, robot) for each in piece)
    middle, time = wanted.mean(axis=0), STEP * np.arange(len(wanted))
    factor = round_magnification(np.ptp(wanted, axis=0).max(), np.abs(motions[0] - wanted).mean())
    plane = np.linalg.svd(wanted - middle, full_matrices=False)[2][:2].T
    worst = np.argsort(-(piece.shifted - piece.path).std(axis=0))[:_SHOWN_JOINTS]
    title = f"{time[-1]:.0f} s of the log, and a prediction of what robodyn would leave"
    with page(path, title, (10, 4.8)) as figure:
        panels = figure.subplot_mosaic([["path", str(j)] for j in worst], width_ratios=(1, 1.2))
        lines = (wanted + factor * (each - wanted) for each in (wanted, *motions))
        for line, colour in zip(lines, ("k", *COLOURS), strict=False):
            flat = (line - middle) @ plane
            panels["path"].plot(*(flat.T if plane.shape[1] > 1 else (time, flat)), color=colour, linewidth=1)
        what, unit = ("The tip's", "mm") if robot else ("The joints'", "mrad")
        how = f"with errors magnified {factor:g} times" if factor > 1 else "to scale"
        panels["path"].set(title=f"{what} path (black), {how}")
        panels["path"].set(xlabel=unit if plane.shape[1] > 1 else "time [s]", ylabel=unit)
        panels["path"].set_aspect("equal" if plane.shape[1] > 1 else "auto", "datalim")
        for j in worst:
            axes = panels[str(j)]
            for motion, label, colour in zip(piece[1:], _MOTIONS, ("0.65", *COLOURS), strict=False):
                axes.plot(time, 1e3 * (motion - piece.path)[:, j], color=colour, linewidth=1, label=label)
            axes.set(title=list(result.summary["joints"])[j], ylabel="error [mrad]", xlim=time[[0, -1]])
        axes.set(xlabel="time [s]")


def _errors(figures: Mapping[str, Any], unit: str) -> str:
    error, shifted, expected = (_size(figures[key]) for key in ERRORS)
    promise = f"; robodyn would leave {expected}" * (figures["expected_error"] is not None)
    if promise and figures["expected_error"] >= figures["shifted_error"]:
        promise = f"; no gain can be promised, since the model itself is off by {expected}"
    return f"{error} {unit}, or by {shifted} once the lag is taken out{promise}"


def _size(value: float | None) -> str:
    """In thousandths, to about two digits."""
    if value is None:
        return "none"
    return f"{1e3 * value:.0f}" if abs(value) >= 0.01 else f"{round(1e3 * value, 3) + 0.0:.2g}"
