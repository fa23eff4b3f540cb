"""Which joints of a URDF's tree are the arm, and not its gripper, a head, a wheel or another arm."""

import re
from collections.abc import Sequence
from itertools import chain

from robodyn_control.robot.urdf import Joint, Urdf

_GRIPPER = re.compile("finger|gripper|knuckle|thumb", re.IGNORECASE)
LONGEST_SIDE_BRANCH = 3
"""Joints in a gripper's finger, a head or a caster."""
LONGEST_FINGER = 5
"""Joints in a finger of a hand, which has at least three of them."""
SHORTEST_ARM = 4
"""Joints in a chain that carries a hand, or that is clearly the arm among others."""


class Tree:
    """The movable joints of ``urdf``."""

    def __init__(self, urdf: Urdf) -> None:
        self._urdf, self._joints = urdf, urdf.joints

    def without_grippers(self) -> list[str]:
        """The joints that neither mimic another nor belong to a gripper; all, if it is only a gripper."""
        arms = [name for name in self._urdf.independent if not self._is_gripper(self._joints[name])]
        return arms or self._urdf.independent

    def chains(self, names: Sequence[str]) -> list[list[str]]:
        """``names`` as paths from the base to each end, the longest first."""
        paths = [self.leading_to(self._joints[name].child, names) for name in names]
        inner = {name for path in paths for name in path[:-1]}
        return sorted((path for path in paths if path[-1] not in inner), key=len, reverse=True)

    def leading_to(self, link: str, names: Sequence[str]) -> list[str]:
        """Those of ``names`` that move ``link``, from the base on."""
        return [joint.name for joint in self._urdf.path_to(link) if joint.name in names]

    def arm(self, names: Sequence[str]) -> list[str]:
        """The longest chain of ``names`` if the others are clearly side branches, or else all of them."""
        longest, *others = self.chains(names) or [[]]
        for other in others:
            branch, rest = len({*other} - {*longest}), len({*longest} - {*other})
            if branch > LONGEST_SIDE_BRANCH or rest < branch + 2 or len(longest) < SHORTEST_ARM:
                return list(names)
        return longest

    def _is_gripper(self, joint: Joint) -> bool:
        """By name, as an end joint with a mimic joint beside it, or as one of several short end branches."""
        if _GRIPPER.search(joint.name):
            return True
        carriers = self.leading_to(joint.parent, [j.name for j in self._joints.values() if j.movable])
        if not carriers:
            return False
        carrier = self._joints[carriers[-1]]
        if self._depth(joint) == 1 and any(b.leader == joint.name for b in self._branches(carrier.child)):
            return True
        branches = [branch for branch in self._branches(carrier.child) if not branch.leader]
        longest = max(map(self._depth, branches), default=0)
        if len(branches) > 1 and longest <= LONGEST_SIDE_BRANCH:
            return True
        named = any(_GRIPPER.search(branch.name) for branch in branches)
        is_hand = len(branches) > 2 and len(carriers) >= SHORTEST_ARM and (named or longest <= LONGEST_FINGER)
        return is_hand or self._is_gripper(carrier)

    def _branches(self, link: str) -> list[Joint]:
        """The first movable joint of each branch beyond ``link``."""
        below = (
            [joint] if joint.movable else self._branches(joint.child) for joint in self._urdf.below(link)
        )
        return list(chain.from_iterable(below))

    def _depth(self, joint: Joint) -> int:
        """The independent joints on the longest way from this one outwards."""
        return (not joint.leader) + max(map(self._depth, self._branches(joint.child)), default=0)
