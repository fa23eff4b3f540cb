"""The examples of one or more logs, and what is wrong with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from robodyn_control.arrays import Mask, Vector
from robodyn_control.errors import LogError
from robodyn_control.learning.logs.layout import Layout
from robodyn_control.learning.logs.reading import Log, read_logs
from robodyn_control.learning.preprocess import (
    DEFAULT_CUTOFF,
    FEWEST_EXAMPLES,
    HIGHEST_CUTOFF,
    MAX_JOINTS,
    SMALLEST_MOVE,
    Examples,
    join_examples,
    make_examples,
)
from robodyn_control.models import Model
from robodyn_control.scales import REST_SHARE

HARDLY = 0.15
"""A joint whose whole range is less than this, in rad, is hardly excited. For a slide it is a tenth, in m."""
SPIKE = 30.0
"""An effort this many times the 99th percentile is no measurement."""
COARSEST = 0.5
"""Radians of the motion's phase between two samples. Central differences then miss 4% of the velocity."""
NOISE_MARGIN = 2.0
"""An effort or an error within this many times the noise is nothing more."""

AnyModel = TypeVar("AnyModel", bound=Model)


@dataclass(frozen=True)
class Dataset:
    joint_names: list[str]
    units: list[str]
    prismatic: Mask
    examples: Examples
    cutoff: float
    logs: dict[str, int]
    """Each log's name, and its first stretch in ``examples``."""
    couplings: list[Vector] | None = None
    """For each motor that turns with several joints, its speed for theirs. None until they are known."""
    notes: list[str] = field(default_factory=list)
    paths: Sequence[str | Path] = ()
    """With ``layout``, what it was read from, so that a remedy can be tried."""
    layout: Layout = field(default_factory=Layout)
    position_units: list[str] = field(default_factory=list)
    """As recorded."""
    wraps: dict[str, list[float]] = field(default_factory=dict)
    """The values of ``position_wrap`` and ``effort_wrap`` that the recorded numbers call for, if others."""
    warnings: list[str] = field(default_factory=list)
    """What makes any model of these logs wrong."""

    @property
    def gravity(self) -> bool:
        """Whether the effort includes the gravity torque."""
        return not self.layout.gravity_compensated

    def mark(self, model: AnyModel) -> AnyModel:
        """A copy of a model of these logs, which says what their effort is."""
        friction = not self.layout.friction_compensated
        return replace(model, units=self.units, includes_gravity=self.gravity, includes_friction=friction)

    def log_of(self, stretch: NDArray[np.int64]) -> NDArray[np.intp]:
        """The index in ``logs`` of each of these stretches."""
        return np.searchsorted(list(self.logs.values()), stretch, "right") - 1

    def read_again(self, **settings: Any) -> "Dataset":
        """The same logs, with some settings of the layout changed. With none, it raises ``LogError``."""
        if not self.paths:
            raise LogError("these examples were read from no file")
        settings |= {name: tuple(value) for name, value in settings.items() if isinstance(value, list)}
        return load_dataset(self.paths, replace(self.layout, **settings), self.joint_names, self.prismatic)

    def effort_noise(self) -> Vector:
        """The standard deviation of the noise that is left in each joint's filtered effort.

        Half a period of the cutoff apart, the noise is independent, but the motion's torque has hardly
        changed. So a second difference at that lag has six times the noise's variance, and little else.
        """
        examples = self.examples
        lag = max(1, round(0.5 / self.cutoff * len(examples) / max(examples.duration, 1e-3)))
        rows = np.arange(lag, len(examples) - lag)[:: 1 + len(examples) // 5000]
        rows = rows[examples.stretch[rows - lag] == examples.stretch[rows + lag]]
        if not len(rows):
            return np.zeros(len(self.joint_names))
        bends = examples.torque[rows - lag] - 2 * examples.torque[rows] + examples.torque[rows + lag]
        # The median leaves out the steps of dry friction. For Gaussian noise it is 0.6745 deviations.
        return np.median(np.abs(bends), axis=0) / 0.6745 / np.sqrt(6)

    def informative_joints(self) -> Mask:
        """Those whose effort is more than noise, and is reported most of the time."""
        torque = self.examples.thinned(5000).torque
        reported = np.mean(np.abs(torque) > 1e-3 * np.abs(torque).max(axis=0), axis=0) > 0.5
        return reported & (
            torque.std(axis=0) > NOISE_MARGIN * self.effort_noise() + 1e-6 * np.abs(torque).max(axis=0)
        )

    def hardly_excited(self) -> dict[str, str]:
        """The joints that this motion says little about, each with the reason."""
        reasons = {}
        q, v, torque = self.examples.position.T, self.examples.velocity.T, self.examples.torque.T
        for i, name in enumerate(self.joint_names):
            if np.ptp(q[i]) < HARDLY * (0.1 if self.prismatic[i] else 1):
                reasons[name] = f"moves only {np.ptp(q[i]):.2g} {'m' if self.prismatic[i] else 'rad'}"
            elif min(v[i].max(), -v[i].min()) < 0.05 * np.abs(v[i]).max():
                reasons[name] = "moves in one direction only"
            elif np.mean(np.abs(torque[i]) <= 1e-3 * np.abs(torque[i]).max()) > 0.5:
                reasons[name] = "has no effort most of the time"
        return reasons


def load_dataset(
    paths: Sequence[str | Path],
    layout: Layout | None = None,
    joints: Sequence[str] | None = None,
    prismatic: Mask | None = None,
) -> Dataset:
    """Read and filter logs, one at a time.

    Args:
        paths: CSV and MATLAB files, bags, and folders of them.
        layout: What the files do not say about themselves.
        joints: A robot's or a model's joints, in its order. By default, the first log's.
        prismatic: Which of those slide. By default, those whose position is in a unit of length.

    Returns:
        The examples of all the logs. One with nothing to learn is skipped, with a note.

    Raises:
        LogError: A log cannot be read, the logs differ in their units, or none holds usable motion.
    """
    layout = layout or Layout()
    cutoff = layout.cutoff or DEFAULT_CUTOFF
    parts: dict[str, Examples] = {}
    wraps: dict[str, list[float]] = {}
    notes, refusals, warnings, units, used = [], [], [], None, cutoff
    for log in read_logs(paths, layout, joints):
        joints, position_units = log.joint_names, log.position_units
        if len(joints) > MAX_JOINTS:
            raise LogError(f"{log.name} has {len(joints)} joints: pick up to {MAX_JOINTS} with --joints")
        prismatic = log.prismatic if prismatic is None else prismatic
        wraps |= {name: np.maximum(found, wraps.get(name, 0)).tolist() for name, found in log.wraps.items()}
        own = np.where(prismatic & (np.array(log.units) == "Nm"), "N", log.units).tolist()
        if own != (units := units or own):
            raise LogError(f"{log.name} has efforts in {own[0]}, and the logs before it in {units[0]}")
        try:
            examples = _examples(log, cutoff, layout.delay, prismatic)
        except LogError as refusal:
            refusals.append(refusal)
        else:
            parts[f"{log.name} ({len(parts) + 1})" if log.name in parts else log.name] = examples
            notes += [f"{log.name}: {note}" for note in log.notes]
            step = float(np.nanmedian(np.abs(np.diff(log.time))))
            used = min(used, round(HIGHEST_CUTOFF / step, 3)) if step else used
            pace = np.linalg.norm(examples.acceleration) / np.linalg.norm(examples.velocity)
            if pace * step > COARSEST:
                warnings.append(
                    f"{log.name} is too slow for its motion: at {1 / step:.3g} Hz it has only"
                    f" {2 * np.pi / pace / step:.0f} samples in each swing, so accelerations and inertias"
                    " come out wrong. Record at 100 Hz or more"
                )
        del log
    if not parts:
        raise refusals[0]
    assert joints and units and prismatic is not None
    motors = layout.transmission(len(joints))
    rows = [] if motors is None else [row / np.abs(row).max() for row in motors if np.count_nonzero(row) > 1]
    return Dataset(
        list(joints),
        units,
        prismatic,
        join_examples(list(parts.values())),
        used,
        dict(zip(parts, accumulate((e.stretch[-1] + 1 for e in parts.values()), initial=0), strict=False)),
        rows or None,
        notes + [f"skipped {refusal}" for refusal in refusals],
        list(paths),
        layout,
        position_units,
        wraps,
        warnings,
    )


def _blank_spikes(log: Log) -> None:
    """One garbled effort would outweigh the rest of the log."""
    for name, torque in zip(log.joint_names, log.torque.T, strict=True):
        usual = np.nan_to_num(np.abs(torque[:: 1 + len(torque) // 100_000]))
        if (limit := SPIKE * np.quantile(usual, 0.99)) > 0 and (spikes := np.abs(torque) > limit).any():
            log.notes.append(
                f"{spikes.sum()} efforts of {name} are past {limit:.3g}, and are taken as garbled"
            )
            torque[spikes] = np.nan


def _examples(log: Log, cutoff: float, delay: float, prismatic: Mask) -> Examples:
    _blank_spikes(log)
    examples = make_examples(log.time, log.position, log.torque, cutoff, delay=delay, notes=log.notes)
    if len(examples) < FEWEST_EXAMPLES:
        repairs = f" ({'; '.join(log.notes)})" if log.notes else ""
        raise LogError(
            f"{log.name}: too short, with {len(log.time)} samples and no unbroken stretch of more than"
            f" {4 / cutoff:.2g} s{repairs}"
        )
    if np.all(np.ptp(examples.position, axis=0) < SMALLEST_MOVE * np.where(prismatic, 0.1, 1)):
        raise LogError(f"{log.name}: no joint moves, so there is nothing to learn; record the arm in motion")
    if np.all(np.ptp(examples.torque, axis=0) <= 1e-6 * np.abs(examples.torque).max(axis=0)):
        what = "constant" if examples.torque.any() else "zero"
        raise LogError(
            f"{log.name}: the effort is {what} throughout, so there is nothing to learn; record torques"
        )
    # At rest, static friction holds whatever torque the last motion left: no model of the state can know it.
    speed = np.abs(examples.velocity * np.where(prismatic, 3, 1)).max(axis=1)
    moving = np.flatnonzero(speed > REST_SHARE * np.quantile(speed[speed > 0.01 * speed.max()], 0.95))
    trimmed = examples[moving[0] : moving[-1] + 1]
    return trimmed if len(trimmed) >= FEWEST_EXAMPLES else examples
