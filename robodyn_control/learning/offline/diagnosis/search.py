"""The search for the simplest causes that make a log agree with its description.

Costs are in nats: negative log evidence, plus a price for each parameter that is fitted.
"""

from collections.abc import Sequence
from functools import reduce
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.learning.offline.diagnosis.causes import Hypotheses, Hypothesis
from robodyn_control.learning.offline.diagnosis.correction import LEAST_FACTOR, Correction
from robodyn_control.learning.offline.diagnosis.described import LEAST_GAIN, TIE, DescribedFit, LinkFit
from robodyn_control.learning.offline.regression import USUAL_ERROR

FINALISTS = 6
"""Every cause gets one step from its best start, and this many are followed to their optimum."""
MOST_CAUSES = 3
"""In one explanation. With more, some combination would fit any log."""

_cost = attrgetter("cost")


class Finding(NamedTuple):
    cause: Hypothesis
    values: Vector = np.zeros(0)

    @property
    def correction(self) -> Correction:
        return self.cause.correction(self.values)

    @property
    def is_round(self) -> bool:
        return any(np.array_equal(self.values, values) for values in self.cause.round_values)

    @property
    def scatter(self) -> Vector:
        """The joints' own scales lie within about a factor of e of each other: their prior's residual."""
        return self.values - self.values.mean() if self.cause.kind == "effort_scale" else np.zeros(0)


class Account(NamedTuple):
    """Some findings that hold together, and the fit after their corrections."""

    findings: tuple[Finding, ...]
    fit: LinkFit

    @property
    def cost(self) -> float:
        fitted = (finding for finding in self.findings if not finding.is_round)
        return self.fit.cost + sum(TIE * len(f.values) + float(f.scatter @ f.scatter) / 2 for f in fitted)


def combined(findings: Sequence[Finding], joints: int) -> Correction:
    return reduce(Correction.then, (finding.correction for finding in findings), Correction.of(joints))


class Search:
    def __init__(self, fit: DescribedFit) -> None:
        self._fit = fit
        self.as_given = self._account(())

    def accounts(self) -> list[Account]:
        """The best account, and any that are as good. It has no findings if no cause helps."""
        best = [self.as_given]
        for _ in range(MOST_CAUSES):
            if not (rivals := self._extended(best[0])):
                break
            best = [self._settled(rival) for rival in rivals if rival is rivals[0] or _ties(rival, rivals[0])]
        return best

    def newton(self, account: Account, index: int) -> tuple[Vector, Vector, float]:
        """A Gauss-Newton step on one finding's parameters, their deviations, and the gain that it promises.

        The linear coefficients are fitted anew for each value.
        """
        (cause, values), step = account.findings[index], 1e-3
        residual, others = np.r_[account.fit.residual, account.findings[index].scatter], []
        for moved in values + step * np.eye(len(values)):
            trial = self._with(account, index, moved, account.fit)
            others.append(np.r_[trial.fit.residual, Finding(cause, moved).scatter])
        slope = (np.reshape(others, (len(values), len(residual))) - residual) / step
        # The damping holds still what the data says nothing of.
        covariance = np.linalg.inv(slope @ slope.T + np.eye(len(values)) / 4)
        change = -covariance @ slope @ residual
        return change, np.sqrt(np.diagonal(covariance)), float(-change @ slope @ residual / 2)

    def _extended(self, account: Account) -> list[Account]:
        """The account with each further cause that pays, the best first."""
        before, known = account.findings, {(f.cause.kind, f.cause.joints) for f in account.findings}
        hypotheses = Hypotheses(self._fit, combined(before, self._fit.robot.joints))
        causes = [cause for cause in hypotheses if (cause.kind, cause.joints) not in known]
        if not self._has_room(account, causes):
            return []
        tried = []
        for cause in causes:
            starts = (Finding(cause, np.array(x, float)) for x in (*cause.round_values, *cause.guesses))
            start = min((self._account((*before, start)) for start in starts), key=_cost)
            tried.append(self._improved(start, len(before)))
        finalists = [self._refined(trial, len(before)) for trial in sorted(tried, key=_cost)[:FINALISTS]]
        return sorted((rival for rival in finalists if self._pays(rival, account)), key=_cost)

    def _has_room(self, account: Account, causes: Sequence[Hypothesis]) -> bool:
        """Whether the fit is poor, or a small change would help. Most logs are right, and need no search."""
        if self._fit.strain(account.fit) > TIE or account.fit.error.max() > USUAL_ERROR:
            return True
        for cause in causes:
            none = Finding(cause, np.zeros(len([*cause.round_values, *cause.guesses][0])))
            same = Account((*account.findings, none), account.fit)
            if not none.correction.matters and self.newton(same, len(account.findings))[2] > LEAST_GAIN / 2:
                return True
        return False

    def _pays(self, rival: Account, account: Account) -> bool:
        new = rival.findings[-1]
        if not new.correction.matters or rival.cost > account.cost - new.cause.least_gain:
            return False
        # A joint whose effort is only noise fits any large scale.
        return new.is_round or self.newton(rival, len(account.findings))[1].min() < np.log(LEAST_FACTOR)

    def _settled(self, account: Account) -> Account:
        """Earlier findings have made up for the last, so all are refined again. One may come to nothing."""
        for index in range(len(account.findings)) if account.findings[1:] else ():
            account = self._refined(account, index)
        return self._account([finding for finding in account.findings if finding.correction.matters])

    def _refined(self, account: Account, index: int) -> Account:
        """At the optimum of one finding's parameters, or at round values if they do as well."""
        for _ in range(12):
            before, account = account.cost, self._improved(account, index)
            if account.cost > before - 0.02:
                break
        cause, values = account.findings[index]
        options = np.array(cause.round_values or values[None], float)
        nearest = options[np.linalg.norm(options - values, axis=1).argmin()]
        return min(self._with(account, index, nearest), account, key=_cost)

    def _improved(self, account: Account, index: int) -> Account:
        change = self.newton(account, index)[0]
        change /= np.abs(change).max(initial=1.0)
        values = account.findings[index].values
        trials = (self._with(account, index, values + share * change) for share in (1.0, 0.3) if len(values))
        return next((trial for trial in trials if trial.fit.cost < account.fit.cost), account)

    def _with(self, account: Account, index: int, values: Vector, like: LinkFit | None = None) -> Account:
        findings = list(account.findings)
        findings[index] = Finding(findings[index].cause, values)
        return self._account(findings, like)

    def _account(self, findings: Sequence[Finding], like: LinkFit | None = None) -> Account:
        return Account(tuple(findings), self._fit(combined(findings, self._fit.robot.joints), like))


def _ties(rival: Account, best: Account) -> bool:
    """As good, and not merely the same cause on more joints."""
    own, other = rival.findings[-1].cause, best.findings[-1].cause
    wider = own.kind == other.kind and set(own.joints) >= set(other.joints)
    return rival.fit.cost < best.fit.cost + TIE and rival.cost < best.cost + 2 * TIE and not wider
