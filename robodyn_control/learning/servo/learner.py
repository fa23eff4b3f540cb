"""Learns a servo model while the arm works, in bounded memory, and starts again when the arm has changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import compress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from robodyn_control import signals
from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.estimation.least_squares import Normal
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
from robodyn_control.scales import COUNT

CAPACITY = 72
"""Blocks. 45 s of motion is enough for a model; the rest keeps rare motions."""
_REPLAYED = 24
"""Blocks that the forward model is fitted to. It has a fifth of the inverse's parameters."""
_HALF_LIFE, _OLDEST_WEIGHT = 40, 0.1
"""Forgetting, in blocks, which follows slow drift. A rare motion keeps some weight."""
_FITS = 0.5**2
"""A block fits if its median error is under half of the forward model's precision."""
_EXPLAINED = 0.4
"""A new payload must leave this share of the held-out mean square that the old one leaves, fitted again."""
_PRIOR_DECAY = 0.85
"""For each block. What was known before a change of payload is gone after about 20 s."""
_STREAK = 4
"""Blocks in a row that do not fit, after which the arm may have changed. A push is over sooner."""
_PRIOR = {"prior_ff": "gram", "prior_fz": "moment", "prior_zz": "square"}
"""The arrays that a state has of the prior."""


@dataclass(eq=False)
class _Entry:
    block: ServoBlock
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


def _late(before: Vector, after: Vector) -> bool:
    """Whether the joints' lags have changed by more than a few seconds of motion leave open."""
    return bool(np.median(np.abs(after - before)) > before.max() / 4)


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
        self.pardons = 0
        """How often the model had failed only because a motion was new to it."""
        self.seconds = 0
        """Of motion that was learnt."""
        self._entries: list[_Entry] = []
        self._prior: Moments | None = None
        self._misfits: list[tuple[ServoBlock, float]] = []
        """The latest blocks, with how many times too badly they fit."""
        self._smoothing, self._origin = 0.0, np.zeros(columns.joints)
        self._top_speed: Vector = np.full(columns.joints, np.inf)
        self._streak = self._unfitted = self._searched = 0
        self._computed: WeakKeyDictionary[ServoBlock, Moments] = WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        """Without the blocks' moments, which are twenty times as large as the blocks."""
        return vars(self) | {"_computed": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _computed=WeakKeyDictionary())

    def add(self, block: ServoBlock) -> None:
        """Learn from ``BLOCK`` samples of motion, with their margins."""
        self._choose_filter(block)
        moments = self._moments(block)
        if inverse_fit.samples(moments).max() < BLOCK / 10:
            return
        ratio: Vector = np.zeros(self.columns.joints)
        holds, size = True, 0.0
        if model := self.model:
            [misfit], [holds] = replay_windows(model.forward, windows_of([block]))
            ratio = inverse_fit.innovation(model.inverse, moments)
            size = max(misfit / _FITS, holds * ratio.mean() / OUTLIER)
            if not holds and self._streak < _STREAK:
                [holds] = replay_windows(self._joined(model.forward, [block]), windows_of([block]))[1]
                self.pardons += holds
        self._streak = self._streak + 1 if size > 1 else 0
        self._misfits = [*self._misfits, (block, size)][-2 * _STREAK :] if size > 1 else []
        if holds:
            self.seconds, self._unfitted = self.seconds + 1, self._unfitted + 1
            entry = _Entry(block, self.seconds, inverse_fit.robustness(ratio))
            self._entries = [*self._entries, entry]
            self._prior = None if self._prior is None else self._prior * _PRIOR_DECAY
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
        if (prior := self._prior) is not None:
            arrays |= {key: np.array([getattr(each, name) for each in prior]) for key, name in _PRIOR.items()}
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
        self._entries = list(map(_Entry, blocks, numbers.tolist(), weights))
        width, delays = self.columns.count, len(inverse_fit.DELAYS)
        # A description that has gained or lost its masses since has other columns.
        if "prior_ff" in stored and stored.arrays["prior_ff"].shape == (n, width, width):
            shapes = zip(_PRIOR, [(width, width), (width, delays), (delays,)], strict=True)
            self._prior = np.array(list(map(Normal, *(stored.numbers(k, n, *each) for k, each in shapes))))
        if "forward/error" in stored:
            self._searched = len(blocks)
            self._adopt(ForwardServo.read(stored.section("forward"), n, self.columns.loads))
        else:
            self._refit()

    def _moments(self, block: ServoBlock) -> Moments:
        if block not in self._computed:
            self._computed[block] = block.moments(
                self.columns, self._smoothing, self._origin, self._top_speed
            )
        return self._computed[block]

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
            self._computed.clear()

    def _basis(self, blocks: Sequence[ServoBlock]) -> SagBasis:
        visited = np.concatenate([block.position[::10] for block in blocks])
        lag = signals.STEP * float(np.median([block.lag for block in blocks[-_REPLAYED:]]))
        return SagBasis(
            self.columns.loads, np.array([visited.min(axis=0), visited.max(axis=0)]), lag, inertial=True
        )

    def _spread(self) -> list[ServoBlock]:
        """Blocks from all over the memory, with no outliers."""
        usual = np.median([entry.robustness.mean() for entry in self._entries])
        blocks = [entry.block for entry in self._entries if entry.robustness.mean() >= usual / OUTLIER]
        return [blocks[round(row)] for row in np.linspace(len(blocks) - 1, 0, min(len(blocks), _REPLAYED))]

    def _joined(self, forward: ForwardServo, blocks: list[ServoBlock]) -> ForwardServo:
        """The model if the arm is as it was, and ``blocks`` are only motion of a new kind."""
        known = [block for block in self._spread() if block not in blocks] + blocks
        joined = refit_forward(forward, windows_of(known), self._basis(known))
        return joined.widened(np.minimum(2 * forward.error / joined.error, 1))

    def _refit(self) -> None:
        if len(self._entries) < LEAST_BLOCKS:
            return
        windows, basis = windows_of(self._spread()), self._basis([entry.block for entry in self._entries])
        # Only a search from the start can find an integrator or a limit that little motion did not show.
        if self.model and (len(self._entries) < 2 * self._searched or self._searched >= _REPLAYED):
            forward = refit_forward(self.model.forward, windows, basis, 1)
        else:
            self._searched = len(self._entries)
            forward = fit_forward(windows, basis, 12)
        self._adopt(self._generalised(forward))

    def _generalised(self, forward: ForwardServo) -> ForwardServo:
        """With the error to expect on new motion. A fit to few blocks is better on those than on others."""
        return forward.widened(1 + 2 * _STREAK / len(self._entries))

    def _adopt(self, forward: ForwardServo) -> None:
        """Fit the inverse to go with ``forward``."""
        if not np.array_equal(np.isinf(forward.dynamics.top_speed), np.isinf(self._top_speed)):
            self._top_speed = forward.dynamics.top_speed
            self._computed.clear()
        entries = self._entries
        ages = self.seconds - np.array([entry.number for entry in entries])
        recency = np.maximum(0.5 ** (ages / _HALF_LIFE), _OLDEST_WEIGHT)
        weights: Matrix = np.array([entry.robustness for entry in entries]) * recency[:, None]
        moments, poses = [self._moments(entry.block) for entry in entries], forward.basis.pose_range
        inverse, robustness = inverse_fit.fit(
            self.columns, moments, weights, self._smoothing, poses, self._origin, self._prior
        )
        for entry, weight in zip(entries, robustness, strict=True):
            entry.robustness = weight
        need = np.max([entry.block.need(inverse.lag, self._smoothing) for entry in entries], axis=0)
        self.model, self._unfitted = ServoModel(forward, inverse, need), 0

    def _test_change(self) -> None:
        """Start again from the blocks that do not fit, if a new payload or a new servo explains them."""
        assert self.model
        before, (misfits, sizes) = self.model.forward, zip(*self._misfits, strict=True)
        # A change shows in all of them alike. The first holds the change itself, and others may hold a push.
        alike = (np.array(sizes) < OUTLIER * np.median(sizes)) & (np.arange(len(sizes)) > 0)
        if not alike[-1] or len(blocks := list(compress(misfits, alike))) < LEAST_BLOCKS:
            return
        windows, basis = windows_of(blocks), self._basis([*(entry.block for entry in self._entries), *blocks])

        def replayed(model: ForwardServo) -> tuple[float, list[ServoBlock]]:
            """The usual block's misfit, or the latest's if that is more; and the blocks in which it holds."""
            misfit, holds = replay_windows(model.widened(before.error / model.error), windows)
            return float(max(np.median(misfit), misfit[-1])), list(compress(blocks, holds))

        needs = np.array([block.need(before.dynamics.lag, self._smoothing) for block in blocks])

        def describes(model: ForwardServo) -> bool:
            """A stop can pass for more friction, but then leaves a joint far less predictable than it was."""
            errors, usual = ([each.error, each.resting_error] for each in (self._generalised(model), before))
            allowed = np.maximum(OUTLIER**0.5 * np.array(usual), needs.max(axis=0) / (2 * OUTLIER))
            return bool((errors < np.maximum(allowed, COUNT)).all())

        earlier = [self._moments(e.block) * e.robustness for e in self._entries if e.block not in misfits]
        same_load = sum(earlier, self._moments(blocks[0]) * 0.0 if self._prior is None else self._prior)
        # A covariance reset: what the earlier motion says whatever its payload.
        prior = np.array([inverse_fit.without(each, self.columns.groups.payload) for each in same_load])
        same, other = replayed(self._joined(before, blocks))[0], None
        left, held = replayed(loaded := refit_forward(before, windows, basis, 6, load_only=True))
        # A heavier arm may saturate in some blocks, and a few seconds of motion could not outvote those.
        if len(held) >= LEAST_BLOCKS and (
            (left < min(_FITS, same / OUTLIER) and same > _FITS)
            or self._payload_explains(held, same_load, prior)
        ):
            loaded = refit_forward(loaded, windows_of(held), basis, load_only=True)
            if describes(loaded):
                self._start_again(held, loaded, prior, "the payload has changed")
            return
        if same > _FITS:
            other = fit_forward(windows, self._basis(blocks), 12)
            if not describes(other):
                return
        need = signals.rms(needs)
        if other and OUTLIER * replayed(other)[0] < same:
            capped = np.isfinite(other.dynamics.top_speed) & np.isinf(before.dynamics.top_speed)
            late = _late(before.dynamics.lag, other.dynamics.lag)
            cause = "a drive's speed is capped" if capped.any() else "the servos have changed" if late else ""
            self._start_again(blocks, other, None, cause or "the arm has changed")
        elif self._streak > _STREAK and (
            OUTLIER * np.linalg.norm(other.error) < need
            if other
            else describes(refit_forward(before, windows, basis))
        ):
            # What lasts, and is small beside the correction, is the arm's own: cogging, say.
            self._admit(blocks)

    def _payload_explains(self, blocks: Sequence[ServoBlock], same_load: Moments, any_load: Moments) -> bool:
        """The inverse judges under these two priors, since it sees a smaller load than the forward model."""
        assert self.model
        before, moments = self.model.inverse, [*map(self._moments, blocks)]
        rest = np.ones((len(blocks), len(any_load))), self._smoothing, before.pose_range, self._origin
        same, (after, weights) = (
            inverse_fit.fit(self.columns, moments, *rest, p) for p in (same_load, any_load)
        )
        # By the geometric mean, so that one joint that saturates does not decide.
        explained = 2 * np.log(after.full.error / same.model.full.error).mean() < np.log(_EXPLAINED)
        # On one path, a payload's columns can also mimic another lag.
        return explained and weights[-1].mean() > 1 / 4 and not _late(before.lag, after.lag)

    def _start_again(
        self, blocks: Sequence[ServoBlock], forward: ForwardServo, prior: Moments | None, cause: str
    ) -> None:
        self.seconds += len(blocks)
        self._admit(blocks)
        self._entries = self._entries[-len(blocks) :]
        self._prior, self._searched = prior, len(blocks) if prior is None else _REPLAYED
        self._adopt(self._generalised(forward))
        self.changes += 1
        self._report(f"{cause}; the servo model is learnt again")

    def _admit(self, blocks: Sequence[ServoBlock]) -> None:
        """Learn ``blocks`` that were left out, with their full weight."""
        self._entries = [entry for entry in self._entries if entry.block not in blocks]
        self._entries += [_Entry(b, self.seconds, np.ones(len(b.noise))) for b in blocks]
        self._misfits, self._streak, self._unfitted = [], 0, CAPACITY

    def _evict(self) -> None:
        """Drop the older block that adds least, so that a goal that repeats does not crowd out the others."""
        older, model = self._entries[:-_REPLAYED], self.model
        assert model
        leverage = [
            e.robustness
            @ inverse_fit.novelty(model.inverse, self._moments(e.block))
            / (self.seconds - e.number) ** 0.25
            for e in older
        ]
        least = older[int(np.argmin(leverage))]
        self._entries = [entry for entry in self._entries if entry is not least]
