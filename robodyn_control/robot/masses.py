"""What is missing or implausible in a description's masses and inertias."""

from collections.abc import Mapping, Sequence

import numpy as np
import pinocchio as pin

from robodyn_control.robot.mechanism import Joint

END_LINK_SHARE = 0.1
"""An end link with no inertia is taken for a flange: a ball with this share of the link before it."""
LINK_RADIUS = 0.05
"""As a share of the arm's size, for a link whose shape is not known."""
LEAST_SIZE = 0.3
"""M. A single axis has no length between joints, and still carries something."""
MOST_GYRATION = 2.0
"""As a share of the arm's size. A body's radius of gyration is less than its own length."""
USUAL_GYRATION = 0.1
"""Likewise, for the links of published arms."""
INERTIA_UNITS = {1e-3: "g m^2", 1e-4: "kg cm^2", 1e-6: "kg mm^2", 1e-7: "g cm^2", 1e-9: "g mm^2"}


def arm_size(model: pin.Model) -> float:
    """The length from the first joint to the furthest frame or centre of mass of the last, in m."""
    last = model.njoints - 1
    steps = [model.jointPlacements[joint].translation for joint in list(model.supports[last])[2:]]
    ends = [frame.placement.translation for frame in model.frames if frame.parentJoint == last]
    end = max(map(np.linalg.norm, [*ends, model.inertias[last].lever]))
    return max(float(sum(map(np.linalg.norm, steps)) + end), LEAST_SIZE)


def ball(model: pin.Model, mass: float) -> pin.Inertia:
    """Stands for a link that has no inertia."""
    return pin.Inertia.FromSphere(mass, LINK_RADIUS * arm_size(model))


def inspect_masses(
    model: pin.Model, own: dict[str, pin.Inertia], joints: Sequence[Joint], notes: list[str]
) -> list[str]:
    """Give a single massless end link a small inertia.

    Args:
        model: It is changed.
        own: Each link's own inertia. It is changed too.
        joints: The model's. A mimic joint need move no mass.
        notes: Gets what was found and assumed.

    Returns:
        The links whose joint still moves no mass at all.
    """
    inertias = list(model.inertias)
    leaders = [index for index, joint in enumerate(joints, 1) if not joint.mimic]
    empty = [index for index in leaders if sum(inertias[link].mass for link in model.subtrees[index]) <= 0]
    massless = [joints[index - 1].child for index in empty]
    if len(empty) == 1 and model.parents[empty[0]]:
        mass = END_LINK_SHARE * inertias[model.parents[empty[0]]].mass
        model.inertias[empty[0]] = own[massless[0]] = ball(model, mass)
        notes.append(
            f"no inertia for {massless[0]}; assumed {mass:.2g} kg, and the adaptive laws learn the rest"
        )
        return []
    if massless:
        notes.append(f"no inertia for {', '.join(massless)}")
    return massless


def oversized_inertias(model: pin.Model, inertias: Mapping[str, pin.Inertia], notes: list[str]) -> list[str]:
    """Note the moving links whose radius of gyration is far beyond the arm's size.

    Args:
        model: The arm.
        inertias: Each link's own.
        notes: Gets the links, and the remedy.

    Returns:
        Those links.
    """
    moving = {frame.name for frame in model.frames if frame.type == pin.FrameType.BODY and frame.parentJoint}
    # A frame with a token mass has a token inertia too, which does no harm.
    least, size = 1e-3 * sum(inertias[name].mass for name in moving), arm_size(model)
    radii = {
        name: float(np.sqrt(np.abs(np.linalg.eigvalsh(link.inertia)).max() / max(link.mass, least)))
        for name, link in inertias.items()
        if name in moving and link.mass > 0 and link.inertia.any()
    }
    far = {name: radius for name, radius in radii.items() if radius > MOST_GYRATION * size}
    if not far:
        return []
    wanted = (USUAL_GYRATION * size / np.median(list(far.values()))) ** 2
    factor = min(INERTIA_UNITS, key=lambda unit: abs(np.log(unit / wanted)))
    # One exporter wrote all the links, so those that would still be solid when scaled share the unit.
    whole = min(radii.values()) * np.sqrt(factor) > 0.05 * USUAL_GYRATION * size
    value = f"{factor:.1e}" if whole else "{" + ", ".join(f"{name}: {factor:.1e}" for name in far) + "}"
    notes.append(
        f"the arm is {size:.2g} m long, but the radius of gyration is"
        f" {', '.join(f'{radius:.3g} m for {name}' for name, radius in far.items())}. If the inertias are in"
        f" {INERTIA_UNITS[factor]}, set inertia_scale: {value} in a robot YAML"
    )
    return list(far)
