"""Iterative learning of the effort that a model leaves, along any stretch of path that comes again.

    w <- Q(w - gain G L(W e)),  L(x) = M d2x/dt2 + d dx/dt + p x + i integral(x)

L is the inverse of the stock controller's loop, with its identified gains. It needs no reading, so neither
its noise nor its scale limits the result. Q is a zero-phase low-pass, and G is one only where the joint
slides. W rises from 0 to 1 as it begins to, so that w also removes the ringing that a breakaway starts.

Goals reach this mode in pieces, so w is kept along the path itself, and not for each goal.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import convolve1d

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.learning.repeats import GAIN, iterate, spoilt
from robodyn_control.models.stored import Stored
from robodyn_control.modes.feedforward.blocks import OWN, ROWS, LoopBlock, leaky_sum
from robodyn_control.modes.feedforward.loop_fit import LoopEstimate, P
from robodyn_control.scales import AT_REST, COUNT, SIGMAS, SLIDING
from robodyn_control.signals import (
    LEAST_SMOOTHING,
    STEP,
    derivative,
    rms,
)
from robodyn_control.trajectories.spline import Spline

CAPACITY = 12_000
"""Rows: two minutes of distinct motion. Beyond it, the oldest are overwritten."""
RING = 512
"""Rows that are kept of what was planned: a window of points with its braking, and two blocks."""
_SPAN = 0.08
"""Seconds. A place on the path is its position, and its travel in this time before and after."""
_NEAR = 0.1
"""Two places are the same within a count, plus this share of their travel."""
_LARGEST_STEP, _LARGEST = 0.01, 0.1
"""Of the effort limit. The first bounds what a push in one run can leave in the next."""
_ONSET = np.hanning(11)[1:-1] / 5
"""The slope of W in each step. An error that sticking has left is removed in this time."""
_KEPT = 0.98
"""Of w in each run, so that it is bounded where the error does not answer to it."""


class RepeatedEffort:
    """Keeps w at each place of the paths so far. A place is learnt from its second run on, since in the first
    the model was still learning it.

    Args:
        limit: Each joint's effort limit.
    """

    def __init__(self, limit: Vector) -> None:
        self._limit, joints = limit, len(limit)
        self._places, self._effort = np.zeros((CAPACITY, 3 * joints)), np.zeros((CAPACITY, joints))
        self._squares, self._plain = np.zeros((2, CAPACITY))
        """Each place's squared length, and its error under the model alone: NaN until known."""
        self._planned, self._found = np.zeros((RING, 3 * joints)), np.full(RING, np.nan)
        """Each recent point's place, and where between two kept rows it lies."""
        self._integral = np.zeros(joints)
        self.clear()

    def clear(self) -> None:
        self._count, self._level, self._found[:] = 0, 0.0, np.nan

    def recall(self, rows: NDArray[np.int64], path: Spline) -> Matrix:
        """w at the times ``STEP * rows`` of ``path``; zero where the path is new."""
        before, now, after = (path.sample(STEP * rows + shift).position for shift in (-_SPAN, 0, _SPAN))
        places = np.hstack([now, now - before, after - now])
        found = self._find(places)
        self._planned[rows % RING], self._found[rows % RING] = places, found
        return self._at(found)

    def learn(self, block: LoopBlock, fit: LoopEstimate, inertia: Matrix) -> bool:
        """Take a block of undisturbed motion, with the inertia in its middle. Says if it is a repeat."""
        places, found = self._planned[block.rows % RING], self._found[block.rows % RING]
        cause = self._cause(block, fit, inertia)
        if (known := np.isfinite(found[OWN])).any():
            rows, w = np.rint(found[OWN][known]).astype(np.intp), self._at(found)
            # The error of one block comes from those before it too, so the level is that of a longer stretch.
            self._level += 0.5 * (rms(block.error[OWN]) - self._level)
            self._plain[rows] = np.where(np.isnan(self._plain[rows]), self._level, self._plain[rows])
            step = (-cause).clip(-_LARGEST_STEP * self._limit / GAIN, _LARGEST_STEP * self._limit / GAIN)
            wanted = iterate(_KEPT * w, step, LEAST_SMOOTHING)
            # The run was disturbed, or w has begun to do harm.
            wanted = w / 2 if spoilt(self._level, self._plain[rows].mean()) else wanted
            self._spread(found[OWN][known], (wanted - w)[OWN][known])
        # What was kept since this block was planned must not be kept twice.
        new = places[OWN][~known & (_travel(places[OWN]) > 0)]
        self._keep(new[np.isnan(self._find(new))], 0.0)
        return bool(known.any())

    def _cause(self, block: LoopBlock, fit: LoopEstimate, inertia: Matrix) -> Matrix:
        """The torque that would cause W e, on the joints that slide and whose gains are known."""
        # On a joint that sticks, w would grow with no effect until it kicks.
        sliding = np.abs(block.reference.velocity) > SLIDING
        onset = convolve1d(sliding * 1.0, _ONSET, axis=0, mode="nearest", origin=-(len(_ONSET) // 2))
        error = onset * block.error
        integral = leaky_sum(STEP * error, self._integral)
        self._integral = integral[ROWS - 1]
        feedback = fit.feedback(block._replace(error=error, integral=integral - STEP * error / 2))
        p, spread = fit.sum_of(P)
        return (derivative(derivative(error)).dot(inertia) - feedback) * sliding * (p > SIGMAS * spread)

    def state(self) -> Arrays:
        rows = np.arange(max(self._count - CAPACITY, 0), self._count) % CAPACITY
        return {"places": self._places[rows], "effort": self._effort[rows]}

    def restore(self, stored: Stored) -> None:
        """Fill a new instance from a ``state``. Raises ``ModelError`` if that is malformed."""
        joints = len(self._limit)
        places = stored.numbers("places", None, 3 * joints)
        effort = stored.numbers("effort", len(places), joints)
        self._keep(
            places[-CAPACITY:], effort[-CAPACITY:].clip(-_LARGEST * self._limit, _LARGEST * self._limit)
        )

    def _keep(self, places: Matrix, effort: Matrix | float) -> None:
        rows = (self._count + np.arange(len(places))) % CAPACITY
        self._places[rows], self._effort[rows] = places, effort
        self._squares[rows], self._plain[rows] = np.square(places).sum(axis=1), np.nan
        self._count += len(places)

    def _find(self, places: Matrix) -> Vector:
        """For each place its row among those kept, with a fraction; NaN if none is near."""
        size, travel, found = min(self._count, CAPACITY), _travel(places), np.full(len(places), np.nan)
        moving = np.flatnonzero(travel > 0)
        if size < 3 or not len(moving):
            return found
        kept, places = self._places[:size], places[moving]
        rows = (self._squares[:size] - 2 * places.dot(kept.T)).argmin(axis=1)
        # Project on the segment towards the nearer neighbour.
        sides = np.stack([np.maximum(rows - 1, 0), np.minimum(rows + 1, size - 1)])
        apart = np.square(kept[sides] - places).sum(axis=2) + np.where(sides == rows, np.inf, 0)
        other = sides[apart.argmin(axis=0), np.arange(len(rows))]
        along, offset = kept[other] - kept[rows], places - kept[rows]
        share = ((offset * along).sum(axis=1) / (np.square(along).sum(axis=1) + 1e-30)).clip(0, 1)
        near = np.linalg.norm(offset - share[:, None] * along, axis=1) < COUNT + _NEAR * travel[moving]
        found[moving[near]] = (rows + share * (other - rows))[near]
        return found

    def _at(self, found: Vector) -> Matrix:
        first, second, share = _neighbours(np.nan_to_num(found))
        effort = (1 - share) * self._effort[first] + share * self._effort[second]
        return effort * np.isfinite(found)[:, None]

    def _spread(self, found: Vector, change: Matrix) -> None:
        """The transpose of ``_at``. A row that several points share gets their mean."""
        first, second, share = _neighbours(found)
        rows, where = np.unique(np.r_[first, second], return_inverse=True)
        weights, sums = np.vstack([1 - share, share]), np.zeros((len(rows), 1 + change.shape[1]))
        np.add.at(sums, where, weights * np.c_[np.ones(len(weights)), np.vstack([change, change])])
        effort = self._effort[rows] + sums[:, 1:] / np.maximum(sums[:, :1], 1)
        self._effort[rows] = effort.clip(-_LARGEST * self._limit, _LARGEST * self._limit)


def _travel(places: Matrix) -> Vector:
    """Zero at rest."""
    travel = np.linalg.norm(places[:, places.shape[1] // 3 :], axis=1)
    return travel * (travel > 1e-3 * AT_REST * _SPAN)


def _neighbours(found: Vector) -> tuple[NDArray[np.intp], NDArray[np.intp], Matrix]:
    first = found.astype(np.intp)
    return first, (first + 1) % CAPACITY, (found - first)[:, None]
