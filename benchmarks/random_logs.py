"""Random arms, logs of them, and the faults that people's logs and descriptions have."""

from dataclasses import dataclass, field

import numpy as np
import pinocchio as pin

from robodyn_control import load_robot

RATE = 100
AXES = {"x": "1 0 0", "y": "0 1 0", "z": "0 0 1"}


@dataclass
class Recording:
    """What is written to the files. ``kinds`` names the fault as a diagnosis does."""

    urdf: str
    time: np.ndarray
    position: np.ndarray
    effort: np.ndarray
    options: dict = field(default_factory=dict)
    kinds: tuple = ()
    joints: tuple = ()

    def write(self, folder, name="log"):
        count = self.position.shape[1]
        header = ["time", *(f"j{i}/{signal}" for signal in ("position", "effort") for i in range(count))]
        columns = np.column_stack((self.time, self.position, self.effort))
        np.savetxt(folder / f"{name}.csv", columns, "%.7g", ",", header=",".join(header), comments="")
        (folder / "arm.urdf").write_text(self.urdf)
        return folder / f"{name}.csv", folder / "arm.urdf"


def urdf_of(links, efforts, mass_scale=1.0):
    parts, start = ['<link name="l-1"/>'], np.array([0, 0, 0.1])
    for i, ((axis, slides, end, mass, centre), effort) in enumerate(zip(links, efforts, strict=True)):
        along, across = mass_scale * mass * np.array([0.015, 0.1]) * (end @ end)
        kind, span = ("prismatic", 0.4) if slides else ("revolute", 3)
        parts.append(
            f'<link name="l{i}"><inertial><origin xyz="{words(centre)}"/><mass value="{mass * mass_scale}"/>'
            f'<inertia ixx="{across}" iyy="{across}" izz="{along}" ixy="0" ixz="0" iyz="0"/>'
            f'</inertial></link><joint name="j{i}" type="{kind}"><parent link="l{i - 1}"/>'
            f'<child link="l{i}"/><origin xyz="{words(start)}"/><axis xyz="{AXES[axis]}"/>'
            f'<limit lower="-{span}" upper="{span}" effort="{effort}" velocity="3"/></joint>'
        )
        start = end
    parts.append(
        f'<link name="tool"/><joint name="flange" type="fixed"><parent link="l{len(links) - 1}"/>'
        f'<child link="tool"/><origin xyz="{words(start)}"/></joint>'
    )
    return f'<robot name="random">{"".join(parts)}</robot>'


def words(vector):
    return " ".join(f"{value:.5f}" for value in vector)


def random_links(random):
    """Two to seven joints, on an arm of 0.4 to 2 m."""
    count, reach = random.integers(2, 8), np.exp(random.uniform(np.log(0.4), np.log(2)))
    axes = [random.choice(["z", "z", "z", "y"]), "y", *random.choice(["y", "y", "z", "x"], count - 2)]
    lengths = random.uniform(0.5, 1.5, count) * 0.8 ** np.arange(count)
    links = []
    for i, (axis, length) in enumerate(zip(axes, reach * lengths / lengths.sum(), strict=True)):
        end = length * np.r_[random.normal(0, 0.15, 2), 1]
        mass = 5 * reach**2 * 0.7**i * random.uniform(0.6, 1.4)
        centre = random.uniform(0.3, 0.6) * end + random.normal(0, 0.03 * length, 3)
        links.append((axis, i == 2 and random.random() < 0.1, end, mass, centre))
    return links


def random_motion(random, slides, seconds):
    """Sums of four sines, or moves between poses with pauses."""
    time, count = np.arange(0, seconds, 1 / RATE), len(slides)
    span, middle = random.uniform(0.5, 1.4, count), random.uniform(-0.7, 0.7, count)
    if random.random() < 0.6:
        phase = random.uniform(0.3, 2.5, (4, count)) * time[:, None, None] + random.uniform(0, 7, (4, count))
        position = np.sin(phase).sum(axis=1) / 2.5
    else:
        pace = random.uniform(1.8, 3)
        poses, move = random.uniform(-1, 1, (int(seconds / pace) + 2, count)), (time // pace).astype(int)
        x = np.minimum(time % pace / (0.85 * pace), 1)[:, None]
        position = poses[move] + (poses[move + 1] - poses[move]) * x**3 * (10 - 15 * x + 6 * x**2)
    return time, (middle + span * position) * np.where(slides, 0.12, 1)


class RandomArm:
    """A description, and a true arm whose masses are 8% off and whose centres are 3% of a length off.

    Its friction is 3 to 20% of a joint's torque, with a Stribeck peak and a share that grows with the load.
    """

    def __init__(self, random):
        self.random, self.links = random, random_links(random)
        self.joints, self.slides = len(self.links), np.array([link[1] for link in self.links])
        self.mass, self.reach = (
            sum(map(f, self.links)) for f in (lambda k: k[3], lambda k: np.linalg.norm(k[2]))
        )
        true = [
            (axis, slides, end, mass * random.normal(1, 0.08), centre + random.normal(0, 0.03 * end[2], 3))
            for axis, slides, end, mass, centre in self.links
        ]
        self.true = load_robot(urdf_of(true, [1e3] * self.joints))
        self.centre = np.r_[random.normal(0, 0.015, 2), random.uniform(0.02, 0.08)] * self.reach
        peaks = np.abs(self.links_torque(*random_motion(random, self.slides, 5), 0.2 * self.mass)).max(axis=0)
        self.size = np.maximum(peaks, 0.05 * peaks.max())
        self.urdf = urdf_of(self.links, 3 * self.size)
        self.coulomb, self.viscous, self.rotor = random.uniform(0.02, 0.12, (3, self.joints)) * self.size
        self.rotor, self.stribeck = self.rotor / 4, random.uniform(0, 0.4) * self.coulomb
        self.load_friction = random.uniform(0, 0.1, self.joints)
        self.noise = random.uniform(0.002, 0.02) * self.size

    def links_torque(self, time, position, payload=0.0, gravity=(0, 0, -9.81)):
        body = self.true.dynamics()
        body.model.gravity.linear = np.array(gravity, float)
        frame = body.model.frames[body.tip_frame]
        load = pin.Inertia(payload, self.centre, payload * (0.03 * self.reach) ** 2 * np.eye(3))
        body.model.appendBodyToJoint(frame.parentJoint, load, frame.placement)
        velocity = np.gradient(position, time, axis=0)
        states = zip(position, velocity, np.gradient(velocity, time, axis=0), strict=True)
        return np.array([body.torque(*state) for state in states])

    def record(self, seconds, payload=0.0, gravity=(0, 0, -9.81), motion=None):
        time, position = motion or random_motion(self.random, self.slides, seconds)
        load, velocity = (
            self.links_torque(time, position, payload, gravity),
            np.gradient(position, time, axis=0),
        )
        dry = (
            self.coulomb
            + self.load_friction * np.abs(load)
            + self.stribeck * np.exp(-((velocity / 0.05) ** 2))
        )
        effort = load + dry * np.tanh(velocity / 0.005) + self.viscous * velocity
        effort += self.rotor * np.gradient(velocity, time, axis=0) + self.random.normal(
            0, self.noise, load.shape
        )
        return Recording(self.urdf, time, position + self.random.normal(0, 2e-5, load.shape), effort)

    def clean(self, **changes):
        """15 to 40 s. Half of the arms carry up to a quarter of their own mass."""
        payload = self.mass * self.random.uniform(0.03, 0.25) * (self.random.random() < 0.5)
        return self.record(self.random.uniform(15, 40), payload, **changes)


def some(arm, among=None):
    """One joint, or in a third of the cases all of them."""
    among = np.arange(arm.joints) if among is None else among
    return tuple(among) if arm.random.random() < 1 / 3 else (arm.random.choice(among),)


def far_from_one(random, size=None):
    return np.exp(random.choice([-1, 1]) * random.uniform(np.log(2), np.log(15), size))


def effort_sign(arm, log):
    log.joints, log.kinds = some(arm), ("effort_scale",)
    log.effort[:, log.joints] *= -1


def effort_scale(arm, log):
    log.joints, log.kinds = some(arm), ("effort_scale",)
    log.effort[:, log.joints] *= far_from_one(arm.random, arm.random.choice([1, len(log.joints)]))


def angle_sign(arm, log):
    log.joints, log.kinds = (arm.random.integers(arm.joints),), ("position_sign",)
    log.position[:, log.joints] *= -1


def angle_unit(arm, log):
    log.joints, log.kinds = some(arm, np.flatnonzero(~arm.slides)), ("position_scale",)
    log.position[:, log.joints] *= arm.random.choice([180 / np.pi, 0.5 / np.pi])


def angle_zero(arm, log):
    """Not of the first joint, where it is a tilt or cannot be seen, nor of one that only spins the tool."""
    last = max(i for i, link in enumerate(arm.links) if link[0] != "z" and not link[1])
    log.joints = (arm.random.choice([i for i in range(1, last + 1) if not arm.slides[i]]),)
    log.kinds = ("position_offset",)
    log.position[:, log.joints] += arm.random.choice([-1, 1]) * arm.random.choice(
        [np.pi / 2, arm.random.uniform(0.3, 2)]
    )


def coupled_angles(arm, log):
    joint = arm.random.choice([i for i in range(1, arm.joints) if not arm.slides[i - 1 : i + 1].any()])
    log.joints, log.kinds = (joint - 1, joint), ("position_coupling",)
    log.position[:, joint] += arm.random.choice([-1, 1]) * log.position[:, joint - 1]


def tilted_base(arm, log):
    angle, towards = (
        arm.random.choice([np.pi / 2, np.pi, arm.random.uniform(0.3, 1.2)]),
        arm.random.uniform(0, 7),
    )
    down = np.r_[np.sin(angle) * np.array([np.cos(towards), np.sin(towards)]), -np.cos(angle)]
    vars(log).update(vars(arm.clean(gravity=9.81 * down)), kinds=("base_rpy",))


def missing_gravity(arm, log):
    log.kinds = ("gravity_compensated",)
    body = load_robot(arm.urdf).dynamics()
    log.effort -= [body.gravity(q) for q in log.position]


def time_offset(arm, log):
    rows = arm.random.choice([-1, 1]) * arm.random.integers(4, 26)
    log.effort, log.kinds = np.roll(log.effort, rows, axis=0), ("delay",)


def integer_wrap(arm, log):
    count = np.abs(log.effort).max() / arm.random.uniform(500, 5000)
    log.effort, log.options, log.kinds = (
        np.round(log.effort / count) % 65536,
        {"effort_scale": count},
        ("effort_wrap",),
    )


def wrong_masses(arm, log):
    log.urdf, log.kinds = urdf_of(arm.links, 3 * arm.size, far_from_one(arm.random) ** 1.5), ("mass_scale",)


FAULTS = (
    effort_sign, effort_scale, angle_sign, angle_unit, angle_zero, coupled_angles,
    tilted_base, missing_gravity, time_offset, integer_wrap, wrong_masses,
)  # fmt: skip
