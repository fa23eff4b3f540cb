"""Which joints of a mechanism are the arm, and not its gripper, a head, a wheel or another arm."""

import re
from collections.abc import Sequence

from robodyn_control.robot.mechanism import Joint, Mechanism

_GRIPPER = re.compile("finger|gripper|knuckle|thumb", re.IGNORECASE)
LONGEST_SIDE_BRANCH = 3
"""Joints in a gripper's finger, a head or a caster. A longer chain may be an arm."""
LONGEST_FINGER = 5
"""Joints in a finger of a hand, which has at least three of them."""


def without_grippers(tree: Mechanism) -> list[str]:
    """The joints that neither mimic another nor belong to a gripper; all, if it is only a gripper."""
    return [name for name in tree.independent if not _is_gripper(tree, tree.joints[name])] or tree.independent


def leading_to(tree: Mechanism, link: str, names: Sequence[str]) -> list[str]:
    """Those of ``names`` that move ``link``, from the base on."""
    return [joint.name for joint in tree.path_to(link) if joint.name in names]


def chains(tree: Mechanism, names: Sequence[str]) -> list[list[str]]:
    """``names`` as paths from the base to each end, the longest first."""
    paths = [leading_to(tree, tree.joints[name].child, names) for name in names]
    inner = {name for path in paths for name in path[:-1]}
    return sorted((path for path in paths if path[-1] not in inner), key=len, reverse=True)


def arm_among(tree: Mechanism, names: Sequence[str]) -> list[str]:
    """The longest chain of ``names`` if the others are clearly side branches, or else all of them."""
    longest, *others = chains(tree, names) or [[]]
    for other in others:
        branch, rest = len({*other} - {*longest}), len({*longest} - {*other})
        if not branch <= LONGEST_SIDE_BRANCH < len(longest) or rest < branch + 2:
            return list(names)
    return longest


def _is_gripper(tree: Mechanism, joint: Joint) -> bool:
    """By name, as an end joint with a mimic joint beside it, or as one of several short end branches."""
    if _GRIPPER.search(joint.name):
        return True
    if not (carriers := [each for each in tree.path_to(joint.parent) if each.movable]):
        return False
    beside = _branches(tree, carriers[-1].child)
    if _depth(tree, joint) == 1 and any(each.mimic and each.mimic.leader == joint.name for each in beside):
        return True
    branches = [branch for branch in beside if not branch.mimic]
    longest = max((_depth(tree, branch) for branch in branches), default=0)
    if len(branches) > 1 and longest <= LONGEST_SIDE_BRANCH:
        return True
    fingers = longest <= LONGEST_FINGER or any(_GRIPPER.search(branch.name) for branch in branches)
    is_hand = fingers and len(branches) > 2 and len(carriers) > LONGEST_SIDE_BRANCH
    return is_hand or _is_gripper(tree, carriers[-1])


def _branches(tree: Mechanism, link: str) -> list[Joint]:
    """The first movable joint of each branch beyond ``link``."""
    return [first for j in tree.below(link) for first in ([j] if j.movable else _branches(tree, j.child))]


def _depth(tree: Mechanism, joint: Joint) -> int:
    """The independent joints on the longest way from this one outwards."""
    return (not joint.mimic) + max((_depth(tree, each) for each in _branches(tree, joint.child)), default=0)
