"""Learns a servo model while the arm works, in bounded memory, and follows a changed payload."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from robodyn_control import signals
from robodyn_control.arrays import Arrays, Vector
from robodyn_control.learning.servo import inverse_fit
from robodyn_control.learning.servo.inverse_fit import (
    AFTER,
    BEFORE,
    LEAST_BLOCKS,
    Moments,
    ServoBlock,
    ServoFit,
)
from robodyn_control.models.servo.columns import Columns
from robodyn_control.models.servo.inverse import ServoModel
from robodyn_control.models.stored import Stored

BLOCK = signals.steps(1.0)
"""Samples. Shorter blocks would be too alike to be held out from each other."""
CAPACITY = 72
"""Blocks. 45 s of motion is enough for a model; the rest keeps rare motions."""
_HALF_LIFE, _OLDEST_WEIGHT = 40, 0.1
"""Forgetting, in blocks, which follows slow drift. A rare motion keeps some weight."""
_PAYLOAD_STREAK, _SERVO_STREAK = 4, 10
"""Outliers in a row after which a new payload is tried, and a new servo. A push is over sooner."""
_EXPLAINED = 0.1
"""A change is accepted if it leaves this share of the outliers' mean square error."""
_PRIOR_DECAY = 0.85
"""For each block. What was known before a change of payload is gone after about 20 s."""
_WORSE, _WORSE_STREAK = 1.3, 2
"""The model is taken back at this many times no correction's mean square error, in so many blocks."""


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
    arrays = {name: np.array([getattr(block, name) for block in blocks]) for name in vars(blocks[0])}
    arrays |= {"number": 1 + np.arange(len(blocks)), "robustness": np.ones((len(blocks), len(origin)))}
    return arrays | {"counts": np.zeros(2, int), "origin": origin, "smoothing": np.array(smoothing)}


class ServoLearner:
    """Blocks in, a ``ServoModel`` out.

    A block that the model cannot explain, as under a push, gets next to no weight. Several in a row are
    tested for a change: the payload's weights are set free, and the earlier blocks become a prior for the
    others. This is a covariance reset.

    Args:
        columns: Of the arm.
        report: Takes a message for a person.
    """

    def __init__(self, columns: Columns, report: Callable[[str], None]) -> None:
        self.columns, self._report = columns, report
        self.model: ServoModel | None = None
        self.changes = 0
        """How often the arm was found changed."""
        self.rollbacks = 0
        self.seconds = 0
        """Of motion so far."""
        self._entries: list[_Entry] = []
        self._prior: Moments | None = None
        self._smoothing, self._origin = 0.0, np.zeros(columns.joints)
        self._streak = self._worse = self._unfitted = 0

    @property
    def usable(self) -> ServoModel | None:
        """The model, unless it helps no joint or was taken back."""
        model = self.model
        return model if model and model.used.any() and self._worse < _WORSE_STREAK else None

    def add(self, block: ServoBlock) -> None:
        """Learn from ``BLOCK`` samples of motion, with their margins."""
        if not block.obeyed():
            return
        self._choose_filter(block)
        moments = block.moments(self.columns, self._smoothing, self._origin)
        if moments.samples.max() < BLOCK / 10:
            return
        self.seconds += 1
        ratio: Vector = np.zeros(self.columns.joints)
        if self.model:
            ratio = inverse_fit.innovation(self.model, moments)
            self._judge(self.model, moments)
        self._streak = self._streak + 1 if ratio.mean() > inverse_fit.OUTLIER else 0
        self._entries = [*self._entries, _Entry(block, moments, self.seconds, inverse_fit.robustness(ratio))]
        if self._prior:
            self._prior = self._prior.scaled(np.full(self.columns.joints, _PRIOR_DECAY))
        if self._streak >= _PAYLOAD_STREAK:
            self._test_change()
        self._unfitted += 1
        # A fit costs as much as ten blocks, and one block in many changes little.
        if not self._streak and self._unfitted >= min(len(self._entries) / 8, 4):
            self._refit()
        if len(self._entries) > CAPACITY:
            self._evict()

    def state(self) -> Arrays:
        """The blocks and the prior. The model is fitted again from them."""
        entries, prior = self._entries, self._prior
        if not entries:
            return {}
        arrays = learner_state([entry.block for entry in entries], self._smoothing, self._origin)
        arrays |= {name: np.array([getattr(e, name) for e in entries]) for name in ("number", "robustness")}
        arrays["counts"] = np.array([self.changes, self._worse])
        return arrays | ({f"prior_{name}": part for name, part in prior._asdict().items()} if prior else {})

    def restore(self, stored: Stored, order: list[int] | slice = slice(None)) -> None:
        """Fill a new learner from a ``state``, with its joints in this order. Raises ``ModelError``."""
        if "number" not in stored:
            return
        n, width, numbers = self.columns.joints, self.columns.count, stored.integers("number", None)
        if not 0 < len(numbers) <= 2 * CAPACITY:
            raise stored.refusal(f"it has {len(numbers)} blocks of motion")
        long, short = (len(numbers), BEFORE + BLOCK + AFTER, n), (len(numbers), n)
        parts = [stored.numbers(name, *long)[..., order] for name in ("command", "position")]
        parts += [stored.numbers(name, *short)[:, order] for name in ("direction", "noise")]
        parts.append(stored.numbers("period", len(numbers)))
        parts.append(stored.numbers("integrates", *short)[:, order].clip(0, 1))
        self._smoothing = float(
            np.clip(stored.numbers("smoothing"), signals.LEAST_SMOOTHING, signals.MOST_SMOOTHING)
        )
        self._origin, self.seconds = stored.numbers("origin", n)[order], int(numbers.max())
        self.changes, self._worse = stored.integers("counts", 2).tolist()
        weights = stored.numbers("robustness", *short)[:, order].clip(0, 1)
        for block, number, weight in zip(map(ServoBlock, *parts), numbers.tolist(), weights, strict=True):
            moments = block.moments(self.columns, self._smoothing, self._origin)
            self._entries.append(_Entry(block, moments, number, weight))
        # A description that has gained or lost its masses since has other columns.
        if "prior_ff" in stored and stored.arrays["prior_ff"].shape == (n, width, width):
            delays = len(inverse_fit.DELAYS)
            shapes = {"ff": (n, width, width), "fz": (n, width, delays), "zz": (n, delays)}
            self._prior = Moments(*(stored.numbers(f"prior_{k}", *shape) for k, shape in shapes.items()))
        self._refit()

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
            for entry in self._entries:
                entry.moments = entry.block.moments(self.columns, smoothing, self._origin)

    def _judge(self, model: ServoModel, moments: Moments) -> None:
        """Take the model back while no correction would have been closer to the commands that were needed."""
        ours, none = (each[model.used].sum() for each in (moments.errors(model), moments.zz[:, 0]))
        was_usable = self.usable
        self._worse = self._worse + 1 if ours > _WORSE * none else 0
        if was_usable and not self.usable:
            self.rollbacks += 1
            self._report("the correction made tracking worse, and is taken back until it helps again")

    def _fit(self, entries: list[_Entry], prior: Moments | None) -> ServoFit:
        ages = self.seconds - np.array([entry.number for entry in entries])
        recency = np.maximum(0.5 ** (ages / _HALF_LIFE), _OLDEST_WEIGHT)
        weights = np.array([entry.robustness for entry in entries]) * recency[:, None]
        visited = np.concatenate([entry.block.position[::10] for entry in entries])
        pose_range = np.array([visited.min(axis=0), visited.max(axis=0)])
        moments = [entry.moments for entry in entries]
        return inverse_fit.fit(
            self.columns, moments, weights, self._smoothing, pose_range, self._origin, prior
        )

    def _refit(self) -> None:
        if len(self._entries) >= LEAST_BLOCKS:
            self._adopt(self._fit(self._entries, self._prior))

    def _adopt(self, fit: ServoFit) -> None:
        self.model, self._unfitted = fit.model, 0
        for entry, weight in zip(self._entries, fit.robustness, strict=True):
            entry.robustness = weight

    def _test_change(self) -> None:
        """Start again from the latest outliers, if a changed arm explains them while each is held out."""
        model, count = self.model, min(self._streak, _SERVO_STREAK)
        assert model
        latest = self._entries[-count:]
        errors = np.array([entry.moments.errors(model) for entry in latest])
        samples = np.array([entry.moments.samples for entry in latest])
        # A change shows in all of them alike. One that stands out even here, as when the new load saturates
        # a drive, would spoil so short a fit.
        squares = errors / (samples + 1)
        weights = inverse_fit.robustness(squares / (np.median(squares, axis=0) + model.full.error**2)) ** 2
        recent = [replace(entry, robustness=weight) for entry, weight in zip(latest, weights, strict=True)]
        before = (weights * errors).sum(axis=0)
        trials = [(self._payload_prior(self._entries[:-count]), "the payload has changed")]
        if count == _SERVO_STREAK:
            trials.append((None, "the servos have changed"))
        for prior, cause in trials:
            fit = self._fit(recent, prior)
            after = (weights * samples).sum(axis=0) * fit.model.full.error**2
            left = np.sum(after / model.full.error**2) / np.sum(before / model.full.error**2)
            if left < _EXPLAINED or (prior is None and left < 0.5):
                self._entries, self._prior, self._streak, self._worse = recent, prior, 0, 0
                self.changes += 1
                self._adopt(fit)
                self._report(f"{cause}; the servo model is learnt again")
                return

    def _payload_prior(self, entries: list[_Entry]) -> Moments | None:
        """What these blocks say whatever their payload was: the Schur complement of its columns."""
        total = self._prior
        for entry in entries:
            weighted = entry.moments.scaled(entry.robustness)
            total = total.plus(weighted) if total else weighted
        if total is None:
            return None
        free = np.flatnonzero(self.columns.groups.payload)
        across, own = total.ff[:, :, free], total.fz[:, free]
        inverse = np.linalg.inv(across[:, free] + 1e-6 * np.eye(len(free)))
        return Moments(
            total.ff - across @ inverse @ across.transpose(0, 2, 1),
            total.fz - across @ inverse @ own,
            total.zz - (own * (inverse @ own)).sum(axis=1),
        )

    def _evict(self) -> None:
        """Drop the older block that adds least, so that a goal that repeats does not crowd out the others."""
        older, model = self._entries[: -2 * _SERVO_STREAK], self.model
        assert model
        leverage = [
            e.robustness
            @ np.einsum("jab,jab->j", model.full.leverage, e.moments.ff)
            / (self.seconds - e.number) ** 0.25
            for e in older
        ]
        least = older[int(np.argmin(leverage))]
        self._entries = [entry for entry in self._entries if entry is not least]
