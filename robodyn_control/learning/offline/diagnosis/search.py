"""The search for the simplest causes that make a log agree with its description.

Costs are in nats: negative log evidence, plus a price for each cause and each parameter that is fitted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from robodyn_control.arrays import Mask, Vector
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.offline.diagnosis.causes import LEAST_GAIN, Hypothesis, causes
from robodyn_control.learning.offline.diagnosis.correction import Correction
from robodyn_control.learning.offline.diagnosis.described import DescribedFit, LinkFit
from robodyn_control.robot import Robot
from robodyn_control.robot.uncertainty import MASS_ERROR

COARSE_ROWS, FINE_ROWS = 80, 400
"""Every cause is tried on the few examples, and the best again on the many."""
FINALISTS = 6
"""Explanations that get the costly, full fit."""
MOST_CAUSES = 3
"""In one explanation. With more, some combination would fit any log."""
PARAMETER_PRICE = 3.0
"""For a fitted value over a round one: it is one of about twenty that the data could tell apart."""
TIE = 4.0
"""Causes this close are both named."""
GOOD_FIT = 0.1
"""A joint's error over its usual effort. Real arms have 0.05 to 0.2."""
ROOM = 1.5
"""A description is at fault where a worse joint's error is this many times that of a fit with none."""
MOST_STRAIN = 5.0
"""Nats. A search is worth its time if the links have to move this far from their description."""
LEFT_OVER = 0.12
"""Causes are named only if the mismatch that they leave is at most this share of what they remove. Those
that happen to suit the log of another arm leave twice as much."""
MOST_SCALE_DEVIATION = 0.15
"""Of the logarithm of a single scale. A joint whose effort is only noise fits any large one."""


@dataclass(frozen=True)
class Finding:
    cause: Hypothesis
    values: Vector
    deviation: Vector
    """Of each value. Zero for a round one."""

    @property
    def price(self) -> float:
        return PARAMETER_PRICE * np.count_nonzero(self.deviation)


@dataclass(frozen=True)
class Account:
    """Some findings that hold together, and the fit after their corrections."""

    findings: tuple[Finding, ...]
    correction: Correction
    fit: LinkFit

    @property
    def cost(self) -> float:
        return self.fit.cost + sum(finding.price for finding in self.findings)


class Search:
    def __init__(self, robot: Robot, dataset: Dataset, informative: Mask) -> None:
        self._fine = DescribedFit(robot, dataset, informative, FINE_ROWS)
        self._coarse = DescribedFit(robot, dataset, informative, COARSE_ROWS)
        self.as_given = self._account(self._fine, ())

    def accounts(self) -> list[Account]:
        """The best account, and any that are as good. It has no findings if no cause helps."""
        best = [self.as_given]
        while len(best[0].findings) < MOST_CAUSES and self._has_room(best[0]):
            rivals = self._extended(best[0])
            rivals = [r for r in rivals if r.cost < best[0].cost - r.findings[-1].cause.least_gain]
            if not rivals:
                break
            best = [rival for rival in rivals if rival is rivals[0] or _ties(rival, rivals[0])]
        return best

    def mismatch(self, account: Account, floor: Vector) -> float:
        """What a right description would still save. ``floor`` holds errors that owe nothing to it."""
        ratios = account.fit.noise / np.maximum(ROOM * floor, GOOD_FIT)
        return float(self._fine.facts * np.log(np.maximum(ratios, 1)).sum())

    def _has_room(self, account: Account) -> bool:
        """Whether a search may pay. Most logs are right, and are spared it."""
        fit = account.fit
        if fit.strain > MOST_STRAIN or fit.noise.max() > 2 * GOOD_FIT:
            return True
        return self._fine.first_order_gain(account.correction, fit) > LEAST_GAIN / 2

    def _extended(self, account: Account) -> list[Account]:
        """The account with each of the best further causes, the best first."""
        before, tried = account.findings, []
        known = {(f.cause.kind, f.cause.joints) for f in before}
        for cause in causes(self._coarse, account.correction):
            if (cause.kind, cause.joints) not in known:
                starts = [Finding(cause, np.array(start), np.zeros(len(start))) for start in cause.starts]
                trials = (self._account(self._coarse, (*before, start)) for start in starts)
                tried.append(min(trials, key=lambda trial: trial.cost))
        tried.sort(key=lambda trial: trial.cost)
        tried = [
            self._refined(self._coarse, trial, len(before))
            for rank, trial in enumerate(tried)
            if rank < 2 * FINALISTS or not trial.findings[-1].cause.mostly_round
        ]
        tried = sorted(filter(_matters, tried), key=lambda trial: trial.cost)
        bar = self._account(self._coarse, before).cost
        tried = [trial for trial in tried if trial.cost < bar - trial.findings[-1].cause.least_gain / 2]
        # One that gains less than half as much as the best will not catch up.
        near = [trial for trial in tried if bar - trial.cost > (bar - tried[0].cost) / 2 - LEAST_GAIN]
        finalists = [self._settled(trial) for trial in near[:FINALISTS]]
        return sorted(filter(_is_determined, filter(_matters, finalists)), key=lambda trial: trial.cost)

    def _settled(self, account: Account) -> Account:
        """Refined on the many examples, with round values wherever they do as well."""
        best = self._account(self._fine, account.findings)
        for index in (*reversed(range(len(best.findings))), *range(1, len(best.findings))):
            best = self._refined(self._fine, best, index)
            finding = best.findings[index]
            if finding.cause.round_values:
                options = np.array(finding.cause.round_values)
                nearest = options[np.linalg.norm(options - finding.values, axis=1).argmin()]
                rounded = self._with(self._fine, best, index, Finding(finding.cause, nearest, 0 * nearest))
                best = min(best, rounded, key=lambda trial: trial.cost)
        return best

    def _refined(self, fit: DescribedFit, account: Account, index: int) -> Account:
        """Gauss-Newton on one finding's parameters. The linear ones are fitted anew at each step."""
        cause, step = account.findings[index].cause, 1e-3
        size = len(account.findings[index].values)
        centring = (np.eye(size) - 1 / max(size, 1)) / cause.scatter if cause.scatter else np.empty((0, size))

        def at(values: Vector, deviation: Vector, like: LinkFit | None = None) -> Account:
            return self._with(fit, account, index, Finding(cause, values, deviation), like)

        def cost(trial: Account) -> float:
            return trial.fit.cost + 0.5 * float(np.sum((centring @ trial.findings[index].values) ** 2))

        for _ in range(12 if size else 0):
            values, like = account.findings[index].values, account.fit
            residual, *others = (
                at(values + step * unit, values, like).fit.residual for unit in (0 * values, *np.eye(size))
            )
            slope = np.vstack(((np.array(others) - residual).T / step, centring))
            # The damping holds still what the data says nothing of.
            covariance = np.linalg.inv(slope.T @ slope + 0.25 * np.eye(size))
            change = -covariance @ (np.r_[residual, centring @ values] @ slope)
            change /= max(1.0, np.abs(change).max())
            deviation = np.sqrt(np.diagonal(covariance))
            found = Finding(cause, values, deviation)
            account = replace(
                account, findings=(*account.findings[:index], found, *account.findings[index + 1 :])
            )
            if np.sum((slope @ change) ** 2) < 0.05:
                break
            trials = (at(values + share * change, deviation) for share in (1.0, 0.3))
            better = next((trial for trial in trials if cost(trial) < cost(account)), account)
            gain, account = cost(account) - cost(better), better
            if gain < (0.02 if fit is self._fine else 0.5):
                break
        return account

    def _with(
        self, fit: DescribedFit, account: Account, index: int, finding: Finding, like: LinkFit | None = None
    ) -> Account:
        return self._account(fit, (*account.findings[:index], finding, *account.findings[index + 1 :]), like)

    @staticmethod
    def _account(fit: DescribedFit, findings: Sequence[Finding], like: LinkFit | None = None) -> Account:
        parts = (finding.cause.correction(finding.values) for finding in findings)
        correction = reduce(Correction.then, parts, Correction.of(fit.robot.joints))
        return Account(tuple(findings), correction, fit(correction, like))


def _matters(account: Account) -> bool:
    return all(finding.cause.matters(finding.values) for finding in account.findings)


def _is_determined(account: Account) -> bool:
    last = account.findings[-1]
    # A scale on every effort is only as certain as the description's masses.
    most = MOST_SCALE_DEVIATION + MASS_ERROR * (last.cause.kind == "effort_scale")
    return not last.cause.kind.endswith("_scale") or last.deviation.min() < most


def _ties(rival: Account, best: Account) -> bool:
    """As good, and not merely the same cause on more joints."""
    own, other = rival.findings[-1].cause, best.findings[-1].cause
    wider = own.kind == other.kind and set(own.joints) >= set(other.joints)
    return (
        rival.fit.cost < best.fit.cost + TIE and rival.cost < best.cost + TIE + PARAMETER_PRICE and not wider
    )
