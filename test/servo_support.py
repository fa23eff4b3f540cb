"""A position servo that shares nothing with the simulator, behind a driver, with position mode in front."""

from collections import deque
from functools import cache
from itertools import pairwise

import numpy as np
from logs_support import PENDULUM, pendulum_gravity
from scipy.interpolate import CubicHermiteSpline

from robodyn_control import State, load_robot, make_mode

PERIOD, DELAY, TIME_CONSTANT = 0.02, 0.04, 0.06
LAG = DELAY + TIME_CONSTANT
STIFFNESS, FRICTION = np.array([400.0, 150.0]), 0.002
HOME = np.array([0.5, 0.4])
URDF = PENDULUM.replace("continuous", "revolute").replace("<limit", '<limit lower="-2" upper="2"')


def ease(share):
    x = np.clip(share, 0, 1)
    return x**3 * (10 - 15 * x + 6 * x**2)


def line(start, end, duration=1.5):
    times = np.linspace(0, duration, 76)
    return times, start + np.outer(ease(times / duration), np.subtract(end, start))


def loop(size=0.3, duration=2.0):
    times = np.linspace(0, duration, 101)
    angle = 2 * np.pi * ease(times / duration)
    return times, HOME + size * np.column_stack([np.sin(angle), np.cos(angle) - 1])


def rms(values):
    return np.sqrt(np.square(values).mean())


class Servo:
    """T dy/dt = u(t - d) - y - (gravity + push) / k, less friction. ``cogging`` is in no model's columns."""

    def __init__(self, position):
        self.position, self.tip, self.cogging, self.push, self.blocked = position, 1.5, 0.0, 0.0, False
        self.stiffness, self.friction, self.time_constant, self.delay = (
            STIFFNESS,
            FRICTION,
            TIME_CONSTANT,
            DELAY,
        )
        self.stop = self.top_speed = np.inf
        self.stiction, self._slides = 1.0, False
        self._queue = deque([position] * 10, 10)

    def step(self, command):
        self._queue.append(command)
        late = round(self.delay / PERIOD)
        y, first, last = self.position, self._queue[-1 - late], self._queue[-max(late, 1)]
        load = pendulum_gravity(y[None], self.tip)[0] + self.push
        sag, stride = load / self.stiffness + self.cogging * np.sin(12 * y), self.top_speed * PERIOD / 2
        for share in (0.25, 0.75):
            pull = first + share * (last - first) - y - sag
            slip = pull - pull.clip(-self.friction, self.friction)
            self._slides = np.abs(pull) > self.friction * np.where(self._slides, 1.0, self.stiction)
            slip *= self._slides
            y = y + (slip * (1 - np.exp(-PERIOD / 2 / self.time_constant))).clip(-stride, stride)
        self.position = self.position if self.blocked else np.minimum(y, self.stop)


IDEAL = {"stiffness": np.inf, "friction": 0.0}
"""A servo that only lags."""


class Arm:
    def __init__(self, state=None, robot=URDF, parameters=None, **servo):
        self.mode = make_mode("position", load_robot(robot), {"rate": 1 / PERIOD, **(parameters or {})})
        if state:
            self.mode.restore(state)
        self.servo, self.time, self.speed, self.reports = Servo(HOME), 50.0, 1.0, True
        vars(self.servo).update(servo)
        self.command, self._clock, self._spline = HOME, 0.0, None
        self.sent, self.commands = [], []
        self.wait(0.5)

    def wait(self, seconds):
        """Returns the times and the positions."""
        rows = []
        for _ in range(round(seconds / PERIOD)):
            if self._spline:
                self.command = self._spline(np.clip(self._clock, *self._spline.x[[0, -1]]))
            state = State(self.time, self.servo.position, reference=self.command if self.reports else None)
            if (points := self.mode.update(state)) is not None:
                self.sent.append(points)
                self._spline, self._clock = CubicHermiteSpline(*points[:3]), self.time
            rows.append([self.time, *self.servo.position])
            self.commands.append(self.command)
            self.servo.step(self.command)
            self.time, self._clock = self.time + PERIOD, self._clock + self.speed * PERIOD
        return np.array(rows)[:, 0], np.array(rows)[:, 1:]

    def run(self, times, positions):
        """The joints' rms error over a goal that has half a second of notice."""
        start = self.time + 0.5
        self.mode.follow(start, times, positions)
        time, reached = self.wait((times[-1] + 1.0) / self.speed)
        return rms(np.column_stack([np.interp(start + times, time, y) for y in reached.T]) - positions)

    def work(self, goals, seed=0):
        poses = [HOME, *(HOME + np.random.default_rng(seed).uniform(-0.6, 0.6, (goals - 1, 2))), HOME]
        for start, end in pairwise(poses):
            self.mode.follow(0.0, *line(start, end, 1.2))
            self.wait(1.6)

    def go(self, start, end, duration=1.2):
        """A goal that starts at once. Returns the positions until the arm has settled."""
        self.mode.follow(0.0, *line(start, end, duration))
        return self.wait(duration + 0.9)[1]

    @property
    def learnt(self):
        return self.mode.status().learnt


@cache
def trained(**servo):
    """What position mode has learnt from 19 s of goals on such a servo."""
    arm = Arm(**servo)
    arm.work(12)
    return arm.mode.state()
