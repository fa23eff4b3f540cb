"""Joint values by name: in any order, among other joints, or split over several messages."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from robodyn_control.modes import State

MAX_AGE = 0.02
"""Seconds by which the stamps of one state's parts may differ."""


@lru_cache
def match(joint_names: tuple[str, ...], names: tuple[str, ...]) -> tuple[list[int], list[int]]:
    """The joints that a message's ``names`` list exactly once, and their places there."""
    joints = [joint for joint, name in enumerate(joint_names) if names.count(name) == 1]
    return joints, [names.index(joint_names[joint]) for joint in joints]


class StateAssembler:
    """Makes whole states of messages. No joint's position is used twice.

    A state's velocity and effort are None unless they are given for every joint.
    """

    def __init__(self, joint_names: Sequence[str]) -> None:
        self._joint_names = tuple(joint_names)
        self._stamps = np.full(len(joint_names), np.nan)
        self._parts = np.full((3, len(joint_names)), np.nan)
        self._in_step = True

    def add(self, names: tuple[str, ...], state: State) -> State | None:
        """The state that a message completes, if any. Each of its arrays is None, or follows ``names``."""
        if state.position is None:
            return None
        if names == self._joint_names:
            return state
        joints, places = match(self._joint_names, names)
        arrays = [None if values is None else values[places] for values in state[1:5]]
        if len(joints) == len(self._joint_names):
            return State._make([state.time, *arrays, *state[5:]])
        self._stamps[joints] = state.time
        for row, values in zip(self._parts, arrays, strict=False):
            row[joints] = np.nan if values is None else values
        return self._merge(state.time) if joints else None

    def missing(self) -> list[str]:
        """The joints that the parts so far lack; all, once the states have stopped."""
        lacking = [
            name for name, stamp in zip(self._joint_names, self._stamps, strict=True) if np.isnan(stamp)
        ]
        return lacking or list(self._joint_names)

    def _merge(self, time: float) -> State | None:
        self._stamps[np.abs(self._stamps - time) > MAX_AGE] = np.nan
        if np.isnan(self._stamps).any():
            return None
        was_in_step, self._in_step = self._in_step, bool(np.all(self._stamps == time))
        if was_in_step and not self._in_step:
            # Parts that share their stamps have lost one. Merging now would pair them wrongly for ever.
            self._stamps[self._stamps != time] = np.nan
            return None
        self._stamps[:] = np.nan
        q, v, u = self._parts.copy()
        return State(time, q, None if np.isnan(v).any() else v, None if np.isnan(u).any() else u)
