"""Learns a servo model while the arm works, in bounded memory, and starts again when the arm has changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress

import numpy as np

from robodyn_control import signals
from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.learning.servo import inverse_fit
from robodyn_control.learning.servo.forward_fit import fit_forward, refit_forward, replay_windows
from robodyn_control.learning.servo.inverse_fit import (
    AFTER,
    BEFORE,
    BLOCK,
    LEAST_BLOCKS,
    OUTLIER,
    Moments,
    ServoBlock,
    windows_of,
)
from robodyn_control.models.servo.columns import Columns
from robodyn_control.models.servo.forward import ForwardServo, SagBasis
from robodyn_control.models.servo.model import ServoModel
from robodyn_control.models.stored import Stored, nest

CAPACITY = 72
"""Blocks. 45 s of motion is enough for a model; the rest keeps rare motions."""
_REPLAYED = 24
"""Blocks that the forward model is fitted to. It has a fifth of the inverse's parameters."""
_HALF_LIFE, _OLDEST_WEIGHT = 40, 0.1
"""Forgetting, in blocks, which follows slow drift. A rare motion keeps some weight."""
_FITS = 0.5**2
"""A block fits if its rms error is under half of the forward model's tolerance."""
_STREAK = 4
"""Blocks in a row that do not fit, after which the arm may have changed. A push is over sooner."""


@dataclass(eq=False)
class _Entry:
    block: ServoBlock
    moments: Moments
    number: int
    robustness: Vector


def learner_state(blocks: Sequence[ServoBlock], smoothing: float, origin: Vector) -> Arrays:
    """The state of a learner that has seen these blocks, and nothing else."""
    if not blocks:
        return {}
    names = [each.name for each in fields(ServoBlock)]
    arrays = {name: np.array([getattr(block, name) for block in blocks]) for name in names}
    arrays |= {"number": 1 + np.arange(len(blocks)), "robustness": np.ones((len(blocks), len(origin)))}
    return arrays | {"counts": np.zeros(2, int), "origin": origin, "smoothing": np.array(smoothing)}


def stored_blocks(stored: Stored, joints: int, order: list[int] | slice = slice(None)) -> list[ServoBlock]:
    """The blocks in a learner's state, with their joints in this order. Raises ``ModelError``."""
    count = len(stored.integers("number", None))
    if not 0 < count <= 2 * CAPACITY:
        raise stored.refusal(f"it has {count} blocks of motion")
    rows = BEFORE + BLOCK + AFTER
    parts = [stored.numbers(name, count, rows, joints)[..., order] for name in ("command", "position")]
    parts += [stored.numbers(name, count, joints)[:, order] for name in ("direction", "noise")]
    parts += [
        stored.numbers("period", count),
        stored.numbers("integrates", count, joints)[:, order].clip(0, 1),
    ]
    return list(map(ServoBlock, *parts))


class ServoLearner:
    """Blocks in, a ``ServoModel`` out.

    A block is learnt only if the forward model holds in it, or would after seeing it. Several in a row that
    do not fit are tested for a change. If a model of them alone explains them far better than one of all the
    motion, the earlier blocks are dropped.

    Args:
        columns: Of the arm.
        report: Takes a message for a person.
    """

    def __init__(self, columns: Columns, report: Callable[[str], None]) -> None:
        self.columns, self._report = columns, report
        self.model: ServoModel | None = None
        self.changes = 0
        """How often the arm was found changed."""
        self.seconds = 0
        """Of motion that was learnt."""
        self._entries: list[_Entry] = []
        self._misfits: list[ServoBlock] = []
        self._smoothing, self._origin = 0.0, np.zeros(columns.joints)
        self._top_speed: Vector = np.full(columns.joints, np.inf)
        self._streak = self._unfitted = self._searched = 0

    def add(self, block: ServoBlock) -> None:
        """Learn from ``BLOCK`` samples of motion, with their margins."""
        self._choose_filter(block)
        moments = self._moments(block)
        if moments.samples.max() < BLOCK / 10:
            return
        ratio: Vector = np.zeros(self.columns.joints)
        holds = fits = True
        if model := self.model:
            [squares], [holds] = replay_windows(model.forward, windows_of([block]))
            ratio = inverse_fit.innovation(model.inverse, moments)
            fits = holds and squares.mean() < _FITS
            if not holds and self._streak < _STREAK:
                [holds] = replay_windows(self._joined(model.forward, [block]), windows_of([block]))[1]
        self._streak = 0 if fits else self._streak + 1
        self._misfits = [] if fits else [*self._misfits, block][-2 * _STREAK :]
        if holds:
            self.seconds, self._unfitted = self.seconds + 1, self._unfitted + 1
            entry = _Entry(block, moments, self.seconds, inverse_fit.robustness(ratio))
            self._entries = [*self._entries, entry]
        # What is not explained at once seldom is later, so the tests come ever more rarely.
        tested = self._streak >= _STREAK and self._streak.bit_count() == 1
        if tested:
            self._test_change()
        # A fit costs as much as ten blocks, and one block in many changes little.
        if (tested or not self._streak) and self._unfitted >= min(len(self._entries) / 8, 4):
            self._refit()
        while len(self._entries) > CAPACITY:
            self._evict()

    def state(self) -> Arrays:
        """The blocks, from which the inverse is fitted again, and the forward model."""
        entries, model = self._entries, self.model
        if not entries:
            return {}
        arrays = learner_state([entry.block for entry in entries], self._smoothing, self._origin)
        arrays |= {name: np.array([getattr(e, name) for e in entries]) for name in ("number", "robustness")}
        arrays["counts"] = np.array([self.changes, 0])
        return arrays | (nest("forward", model.forward.state()) if model else {})

    def restore(self, stored: Stored, order: list[int] | slice = slice(None)) -> None:
        """Fill a new learner from a ``state``, with its joints in this order. Raises ``ModelError``."""
        if "number" not in stored:
            return
        n, numbers = self.columns.joints, stored.integers("number", None)
        blocks = stored_blocks(stored, n, order)
        self._smoothing = float(
            np.clip(stored.numbers("smoothing"), signals.LEAST_SMOOTHING, signals.MOST_SMOOTHING)
        )
        self._origin, self.seconds = stored.numbers("origin", n)[order], int(numbers.max())
        self.changes = int(stored.integers("counts", 2)[0])
        weights = stored.numbers("robustness", len(blocks), n)[:, order].clip(0, 1)
        self._entries = list(map(_Entry, blocks, map(self._moments, blocks), numbers.tolist(), weights))
        if "forward/error" in stored:
            self._searched = len(blocks)
            self._adopt(ForwardServo.read(stored.section("forward"), n, self.columns.loads))
        else:
            self._refit()

    def _moments(self, block: ServoBlock) -> Moments:
        return block.moments(self.columns, self._smoothing, self._origin, self._top_speed)

    def _choose_filter(self, block: ServoBlock) -> None:
        """The first few blocks set the filter; they are then filtered again."""
        if not self._entries:
            self._origin = block.position[BEFORE]
        if self.seconds > 2 * LEAST_BLOCKS:
            return
        noise = np.array([block.noise, *(entry.block.noise for entry in self._entries)])
        smoothing = signals.smoothing_for(noise[noise > 0] if noise.any() else noise, block.period)
        if abs(smoothing - self._smoothing) > 0.1 * smoothing:
            self._smoothing = smoothing
            self._entries = [replace(entry, moments=self._moments(entry.block)) for entry in self._entries]

    def _basis(self, blocks: Sequence[ServoBlock]) -> SagBasis:
        visited = np.concatenate([block.position[::10] for block in blocks])
        lag = signals.STEP * float(np.median([block.lag for block in blocks[-_REPLAYED:]]))
        return SagBasis(self.columns.loads, np.array([visited.min(axis=0), visited.max(axis=0)]), lag)

    def _spread(self) -> list[ServoBlock]:
        """Blocks from all over the memory, the latest among them."""
        rows = np.linspace(len(self._entries) - 1, 0, min(len(self._entries), _REPLAYED)).round()
        return [self._entries[int(row)].block for row in rows]

    def _joined(self, forward: ForwardServo, blocks: list[ServoBlock]) -> ForwardServo:
        """The model if the arm is as it was, and ``blocks`` are only motion of a new kind."""
        known = [block for block in self._spread() if block not in blocks] + blocks
        joined = refit_forward(forward, windows_of(known), self._basis(known))
        error, resting = (
            np.minimum(getattr(joined, k), 2 * getattr(forward, k)) for k in ("error", "resting_error")
        )
        return replace(joined, error=error, resting_error=resting)

    def _refit(self) -> None:
        if len(self._entries) < LEAST_BLOCKS:
            return
        windows, basis = windows_of(self._spread()), self._basis([entry.block for entry in self._entries])
        # Only a search from the start can find an integrator or a limit that little motion did not show.
        if self.model and (len(self._entries) < 2 * self._searched or self._searched >= _REPLAYED):
            self._adopt(refit_forward(self.model.forward, windows, basis, 1))
        else:
            self._searched = len(self._entries)
            self._adopt(fit_forward(windows, basis, 12))

    def _adopt(self, forward: ForwardServo) -> None:
        """Fit the inverse to go with ``forward``."""
        if not np.array_equal(np.isinf(forward.dynamics.top_speed), np.isinf(self._top_speed)):
            self._top_speed = forward.dynamics.top_speed
            self._entries = [replace(entry, moments=self._moments(entry.block)) for entry in self._entries]
        entries = self._entries
        ages = self.seconds - np.array([entry.number for entry in entries])
        recency = np.maximum(0.5 ** (ages / _HALF_LIFE), _OLDEST_WEIGHT)
        weights: Matrix = np.array([entry.robustness for entry in entries]) * recency[:, None]
        moments, poses = [entry.moments for entry in entries], forward.basis.pose_range
        inverse, robustness = inverse_fit.fit(
            self.columns, moments, weights, self._smoothing, poses, self._origin
        )
        for entry, weight in zip(entries, robustness, strict=True):
            entry.robustness = weight
        need = np.max([entry.block.need(inverse.lag, self._smoothing) for entry in entries], axis=0)
        self.model, self._unfitted = ServoModel(forward, inverse, need), 0

    def _test_change(self) -> None:
        """Start again from the blocks that do not fit, if a changed arm explains them."""
        assert self.model
        before = self.model.forward
        # A change shows in all of them alike. The first holds the change itself, and others may hold a push.
        squares = replay_windows(before, windows_of(self._misfits))[0].mean(axis=1)
        alike = (squares < OUTLIER * np.quantile(squares, 0.25)) & (np.arange(len(squares)) > 0)
        if len(blocks := list(compress(self._misfits, alike))) < LEAST_BLOCKS:
            return
        windows, basis = windows_of(blocks), self._basis(blocks)

        def left(model: ForwardServo) -> float:
            """Of the usual block, or of the latest if that is more: the change must still stand."""
            judged = replace(before, dynamics=model.dynamics, basis=model.basis, weights=model.weights)
            squares = replay_windows(judged, windows_of([*blocks, self._misfits[-1]]))[0].mean(axis=1)
            return float(max(np.median(squares), squares[-1]))

        if (same := left(self._joined(before, blocks))) < _FITS:
            self._admit(blocks)
            return
        loaded, other = (
            refit_forward(before, windows, basis, 6, load_only=True),
            fit_forward(windows, basis, 12),
        )
        if OUTLIER * min(left(loaded), left(other)) > same:
            # What lasts, and is small beside the correction, is the arm's own: cogging, say.
            need = np.array([block.need(before.dynamics.lag, self._smoothing) for block in blocks])
            if self._streak > _STREAK and OUTLIER * np.linalg.norm(other.error) < signals.rms(need):
                self._admit(blocks)
            return
        forward, cause = loaded, "the payload or the friction has changed"
        if 2 * left(other) + _FITS / OUTLIER < left(loaded):
            capped = np.isfinite(other.dynamics.top_speed) & np.isinf(before.dynamics.top_speed)
            forward, cause = other, "a drive's speed is capped" if capped.any() else "the servos have changed"
        self.seconds, self.changes, self._entries = self.seconds + len(blocks), self.changes + 1, []
        self._admit(blocks)
        self._searched = len(blocks)
        self._adopt(forward)
        self._report(f"{cause}; the servo model is learnt again")

    def _admit(self, blocks: Sequence[ServoBlock]) -> None:
        """Learn ``blocks`` that were left out, with their full weight."""
        self._entries = [entry for entry in self._entries if entry.block not in blocks]
        self._entries += [_Entry(b, self._moments(b), self.seconds, np.ones(len(b.noise))) for b in blocks]
        self._misfits, self._streak, self._unfitted = [], 0, CAPACITY

    def _evict(self) -> None:
        """Drop the older block that adds least, so that a goal that repeats does not crowd out the others."""
        older, model = self._entries[:-_REPLAYED], self.model
        assert model
        leverage = [
            e.robustness
            @ np.einsum("jab,jab->j", model.inverse.full.leverage, e.moments.ff)
            / (self.seconds - e.number) ** 0.25
            for e in older
        ]
        least = older[int(np.argmin(leverage))]
        self._entries = [entry for entry in self._entries if entry is not least]
