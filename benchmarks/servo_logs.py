"""Generated arms of three position servos, which share no code with robodyn's models, and logs of them."""

from typing import Any

import numpy as np

KINDS = ("sticking", "soft", "compliant", "industrial", "delay")
JOINTS = ("pan", "lift", "elbow")
SAGE_SPLIT = (
    ("random_waypoints", "pick_place", "fast_transitions", "lissajous_pattern"),
    ("reach_and_return", "figure_eight", "square_pattern", "staircase_motion"),
)
"""Of the real SO-101's motions, those that are fitted and those that are scored."""
_STEP = 0.002


def draw_servo(seed: int) -> dict[str, Any]:
    """Torques are in rad of servo error. A ``delay`` is a stiff servo behind a late link."""
    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]

    def each(low: float, high: float) -> Any:
        return np.exp(random.uniform(np.log(low), np.log(high))) * random.uniform(0.8, 1.25, 3)

    hobby, stiff = kind in ("sticking", "soft"), kind in ("industrial", "delay")
    damping = each(0.01, 0.02) if kind == "delay" else each(0.03, 0.09)
    friction = {"sticking": (8e-3, 0.03), "delay": (1e-5, 1e-4), "industrial": (3e-4, 2e-3)}
    return {
        "period": random.choice([0.02, 0.034] if hobby else [0.004, 0.008, 0.01]),
        "delay": random.uniform(0.004, 0.06),
        "damping": damping,
        "inertia": np.maximum(damping**2 * each(0.1, 0.3), 4e-5),
        "friction": each(*friction.get(kind, (1e-3, 5e-3))),
        "sag": each(*((0.01, 0.05) if hobby else (1e-4, 1e-3) if stiff else (2e-3, 0.01))),
        "integral": stiff * 0.25 / damping,
        "feedforward": float(kind == "delay"),
        "cogging": each(0.01, 0.15),
        "count": 2 * np.pi / (4096 if hobby else 2 ** random.integers(13, 20)),
        "speed": np.full(3, np.inf),
        "holds": hobby,
    }


def goals(seed: int, seconds: float, period: float) -> tuple[Any, Any]:
    """Times, and a path of minimum-jerk moves with pauses between."""
    random, time = np.random.default_rng([seed, 1]), np.arange(0, seconds, period)
    path, start, pose = np.zeros((len(time), 3)), 0.5, np.zeros(3)
    while start + (length := random.uniform(1.0, 2.2)) < seconds:
        x, target = np.clip((time - start) / length, 0, 1), random.uniform(-0.6, 0.6, 3)
        path += np.outer(x**3 * (10 - 15 * x + 6 * x**2), target - pose)
        start, pose = start + length + random.uniform(0, 0.4), target
    return time, path + np.array([0.0, 0.4, -0.6])


def respond(servos: list[dict[str, Any]], commands: list[Any]) -> list[Any]:
    """The true positions at each command's time, for all ``servos`` at once. Each settles first."""
    rows = round(max(len(u) * s["period"] for s, u in zip(servos, commands, strict=True)) / _STEP)
    time, reference = _STEP * np.arange(-500, rows), []
    for servo, u in zip(servos, commands, strict=True):
        at = (time - servo["delay"]) / servo["period"]
        reference.append([np.interp(np.floor(at) if servo["holds"] else at, range(len(u)), x) for x in u.T])
    p = {name: np.array([np.broadcast_to(servo[name], 3) for servo in servos]) for name in servos[0]}
    wanted = np.transpose(reference, (2, 0, 1))
    r, q, v, held, motion = wanted[0], wanted[0], 0 * wanted[0], 0 * wanted[0], np.empty(wanted.shape)
    for row, target in enumerate(wanted):
        motion[row], change = q, np.clip(target - r, -_STEP * p["speed"], _STEP * p["speed"])
        r, forearm = r + change, np.cos(q[:, 1] + q[:, 2])
        weight = p["sag"] * np.column_stack([0 * forearm, np.cos(q[:, 1]) + forearm / 2, forearm])
        drive = r - q + p["damping"] * p["feedforward"] * change / _STEP
        inertia = p["inertia"] * (1 + np.outer(np.cos(q[:, 2]), [0.3, 0.3, 0])) / _STEP
        push = inertia * v + drive + held - weight - p["cogging"] * p["friction"] * np.sin(40 * q)
        friction = (p["friction"] + 0.1 * np.abs(weight)) * (1 + 0.3 * np.exp(-np.square(v / 0.02)))
        v = (push - push.clip(-friction, friction)) / (inertia + p["damping"] + _STEP)
        q = q + _STEP * v
        held = held + _STEP * p["integral"] * (drive - (p["damping"] + _STEP) * v)
    return [
        motion[500 + round(servo["period"] / _STEP) * np.arange(len(u)), k]
        for k, (servo, u) in enumerate(zip(servos, commands, strict=True))
    ]
