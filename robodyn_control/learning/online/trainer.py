"""The online trainer: it learns from the running arm, and offers a model only when that model is better."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robodyn_control.arrays import Matrix, Vector
from robodyn_control.errors import LogError
from robodyn_control.learning.online.mlp import OnlineMlp
from robodyn_control.learning.online.pushes import PushTest
from robodyn_control.learning.preprocess import Examples, edge_seconds, make_examples
from robodyn_control.models import Mlp, Model
from robodyn_control.models.base import torque_units
from robodyn_control.models.rigid import Rigid
from robodyn_control.parameters import Parameter, flatten, select
from robodyn_control.robot import Robot
from robodyn_control.scales import JOB, NO_MEASUREMENT, TRANSIENT
from robodyn_control.tuning import ARM_PARAMETERS, given_or, layered

PARAMETERS = (
    *ARM_PARAMETERS,
    Parameter("trainer.enabled", True, "", "Whether the trainer learns."),
    Parameter(
        "trainer.kind", "mlp", "", "What is learnt if no model runs.", choices=("mlp", "rigid"), live=False
    ),
    Parameter("trainer.period", 0.5, "s", "The motion that each round learns, and is judged on.", 0.1, 30),
    Parameter("trainer.cutoff", 15.0, "Hz", "Of the zero-phase filter on position and torque.", 1, 100),
    Parameter("trainer.rest_speed", 0.01, "rad/s", "Nothing is learnt while all joints are slower.", 0, 10),
    Parameter("trainer.improvement", 0.05, "", "The share of the error that a new model must remove.", 0, 1),
    Parameter("trainer.memory", 30.0, "s", "Motion after which a recursive model forgets 63%.", 1, 1e6),
    Parameter("trainer.buffer", 8000, "", "The most examples that the MLP's buffer holds.", 200, 200_000),
    Parameter("trainer.steps", 150, "", "The most batches of 200 in one round of the MLP.", 1, 10_000),
    Parameter("trainer.learning_rate", 2e-3, "", "RMSprop's rate at the start of a round.", 1e-6, 0.1),
    Parameter("trainer.seed", 0, "", "Of the MLP's first weights and its batches.", 0, 2**31 - 1, live=False),
)

SPACING = 0.008
"""Seconds between examples: eight in a period of the cutoff. Closer ones would repeat each other."""
LEAST_EFFORT = 0.2
"""Rounds that bring nothing better get shorter, down to this share of ``trainer.steps``."""


@dataclass(frozen=True)
class TrainerStatus:
    """A loss is the mean over joints of the held-out mean squared error, divided by the torque's variance."""

    kind: str
    """Of the model that is being learnt."""
    examples: int
    """In the buffer."""
    rounds: int
    """Of learning so far."""
    published: int
    """Models that were better than the running one."""
    loss: float
    """Of the last candidate; NaN before the first round."""
    running_loss: float
    """Of the running model, on the same examples."""


class Learner(ABC):
    """Learns inverse dynamics from the running arm. The same samples and calls give the same models."""

    @abstractmethod
    def add(
        self, time: ArrayLike, position: ArrayLike, torque: ArrayLike, learnable: ArrayLike | None = None
    ) -> None:
        """Take one sample, or N.

        Args:
            time: (N,) seconds.
            position: (N, joints), in the robot's order.
            torque: (N, joints): the command that answered each position.
            learnable: (N,), false where the torque does not show the arm's own dynamics, as in a fault or
                while the arm is held. By default all may be learnt.

        Raises:
            LogError: The shapes do not agree with each other or with the robot.
        """

    @abstractmethod
    def train(self) -> Model | None:
        """Learn from the samples so far.

        Returns:
            A new model if there is a better one than the last, and otherwise None.
        """


class Trainer(Learner):
    """Learns inverse dynamics from measured positions and commanded torques.

    Each round learns the previous period of motion, and is judged on the newest, which neither the
    candidate nor the running model has seen. Time at rest counts for nothing, and neither does a push. The
    same samples and calls always give the same models.

    Args:
        robot: The arm.
        model: The running one; None starts from nothing.
        parameters: Values by dotted name. Those of other components are ignored.
    """

    def __init__(
        self, robot: Robot, model: Model | None = None, parameters: Mapping[str, Any] | None = None
    ) -> None:
        self.robot = robot
        self.parameters = layered(PARAMETERS, robot, select(PARAMETERS, flatten(parameters or {})))
        self._body = robot.dynamics()
        largest = np.full(robot.joints, NO_MEASUREMENT)
        self._possible = np.r_[largest, given_or(2 * robot.effort_limit, largest)]
        """A position or a torque past these is no measurement."""
        self._rows: deque[Vector] = deque()
        """Each sample's time, whether it may be learnt, its position and its torque."""
        self._unread, self._read_until = 0, -np.inf
        self._rounds = self._published = 0
        self._losses = (np.nan, np.nan)
        self._start: Model | None = None
        self._network: OnlineMlp | None = None
        self._spacing = max(1, int(SPACING * self.parameters["rate"] + 1e-6)) / self.parameters["rate"]
        self._pushes: PushTest | None = None
        if not (robot.massless_links or robot.oversized_links) and robot.effort_limit.all():
            self._pushes = PushTest(robot, self.parameters["gravity_compensated"], self._spacing)
        self._begin(model)

    def set_model(self, model: Model | None) -> None:
        """Tell the trainer that the controller runs ``model``, and not the last one offered.

        After a rollback to one of this trainer's networks, its buffer and weights carry on.

        Args:
            model: None if it runs none.
        """
        if self._network and (model is self._start or (model and model.scores in self._offered)):
            self.model = model
        else:
            self._begin(model)

    def _begin(self, model: Model | None) -> None:
        names, given = self.robot.joint_names, self.parameters
        if model is not None:
            model.require_torque_units()
            self._columns = model.columns(names)
        else:
            self._columns = np.arange(len(names))
        self.model = self._start = self._candidate = model
        self._network = None
        if model is None and given["trainer.kind"] == Rigid.kind:
            self._candidate = model = Rigid.from_robot(self.robot, not given["gravity_compensated"])
            model.includes_friction = not given["friction_compensated"]
        elif model is None or isinstance(model, Mlp):
            continuous = self.robot.continuous[self._columns]
            self._network = OnlineMlp([names[i] for i in self._columns], model, continuous, given)
        # From nothing, the network learns only what the description's gravity leaves.
        unsupported = bool(self.robot.massless_links) and not given["gravity_compensated"]
        self._includes_gravity = model.includes_gravity if model else unsupported
        self._includes_friction = bool(model and model.includes_friction) or not given["friction_compensated"]
        self._waiting: Examples | None = None
        self._variance: Vector | None = None
        self._effort = 1.0
        self._offered: deque[dict[str, Any]] = deque(maxlen=100)

    def set_parameters(self, changes: Mapping[str, Any]) -> None:
        """Change ``trainer.*`` parameters, from the next round on.

        Args:
            changes: Values by dotted name.
        """
        self.parameters.update(changes)

    def add(
        self, time: ArrayLike, position: ArrayLike, torque: ArrayLike, learnable: ArrayLike | None = None
    ) -> None:
        stamps, q, u = np.ravel(time), np.atleast_2d(position), np.atleast_2d(torque)
        if not (len(stamps) and self.parameters["trainer.enabled"]):
            return
        if not q.shape == u.shape == (len(stamps), self.robot.joints):
            raise LogError(
                f"{len(stamps)} samples need {self.robot.joints} columns, not {q.shape} and {u.shape}"
            )
        allowed = np.broadcast_to(True if learnable is None else learnable, stamps.shape)
        self._rows.extend(np.column_stack((stamps, allowed, q, u)).astype(float))
        self._unread += len(stamps)
        while len(self._rows) > (self.parameters["trainer.period"] + JOB) * self.parameters["rate"]:
            self._rows.popleft()

    def train(self) -> Model | None:
        """Run a round if a period of samples has come. Returns a model only if it beats the running one."""
        given = self.parameters
        if self._unread < round(given["trainer.period"] * given["rate"]) or not given["trainer.enabled"]:
            return None
        examples, masked = self._take_examples()
        if self._pushes and self._moves(examples):
            masked = np.r_[masked, examples.time[self._pushes.pushed(examples)]]
        examples = _clear_of(examples, masked)
        self._waiting = self._waiting and (_clear_of(self._waiting, masked) or None)
        if not self._moves(examples):
            return None
        held_out = self._as_modelled(examples)
        training, self._waiting = self._waiting, held_out
        if training is None:
            return None
        candidate = self._learn(training, held_out)
        self._rounds += 1
        loss, running_loss = self._losses = self._judge(candidate, held_out)
        if not loss < (1 - given["trainer.improvement"]) * running_loss:
            self._effort = max(LEAST_EFFORT, 0.7 * self._effort)
            return None
        self._effort = min(1.0, self._effort * running_loss / max(loss, 1e-12))
        self._published += 1
        candidate.scores = {"online_loss": loss, "online_rounds": self._rounds}
        self._offered.append(candidate.scores)
        self.model = candidate
        return candidate

    def status(self) -> TrainerStatus:
        """The counts and losses so far."""
        kind = self._candidate.kind if self._candidate else Mlp.kind
        examples = len(self._network.replay) if self._network else len(self._waiting or ())
        return TrainerStatus(kind, examples, self._rounds, self._published, *self._losses)

    def _moves(self, examples: Examples) -> bool:
        """Whether a joint went anywhere. An encoder that flickers at rest has speed, but no travel."""
        least = self.parameters["trainer.rest_speed"] * self.parameters["trainer.period"]
        return len(examples) > 1 and bool(np.ptp(examples.position, axis=0).max() > least)

    def _take_examples(self) -> tuple[Examples, Vector]:
        """The moving examples that no round has had, and the times of samples that may not be learnt."""
        given, rows = self.parameters, np.array(self._rows)
        rows = rows[np.isfinite(rows[:, 0])]
        for set_back in np.flatnonzero(np.diff(rows[:, 0]) < -given["trainer.period"])[-1:]:
            rows, self._read_until = rows[set_back + 1 :], -np.inf
        time, learnable = rows[:, 0], rows[:, 1] > 0
        good = learnable & (np.abs(rows[:, 2:]) < self._possible).all(axis=1)
        position, torque = np.hsplit(rows[good, 2:], 2)
        # A command is held for one period, so on average it acts half a period later still.
        delay, cutoff = given["delay"] + 0.5 / given["rate"], given["trainer.cutoff"]
        examples = make_examples(time[good], position, torque, cutoff, delay=delay, spacing=SPACING)
        examples = examples[examples.time > self._read_until]
        self._read_until = examples.time.max(initial=self._read_until)
        # The filter's transient is cut from both ends, so the next round needs an overlap.
        overlap = 3 * edge_seconds(cutoff, 1 / given["rate"])
        self._rows, self._unread = deque(rows[-math.ceil(overlap * given["rate"]) :]), 0
        moving = (np.abs(examples.velocity) > given["trainer.rest_speed"]).any(axis=1)
        return examples[moving], time[~learnable]

    def _as_modelled(self, examples: Examples) -> Examples:
        """In the model's joint order. What the arm adds itself is the first model's, so it cannot drift."""
        given, start, torque = self.parameters, self._start, examples.torque
        if not self._includes_gravity and not given["gravity_compensated"]:
            torque = torque - np.array([self._body.gravity(q) for q in examples.position])
        q, v, a, u = (values[:, self._columns] for values in (*examples.motion, torque))
        if start and start.includes_gravity and given["gravity_compensated"]:
            u += start.predict(q, 0 * v, 0 * a)
        if start and start.includes_friction and given["friction_compensated"]:
            u += (start.predict(q, v, a) - start.predict(q, -v, a)) / 2
        return replace(examples, position=q, velocity=v, acceleration=a, torque=u)

    def _learn(self, training: Examples, held_out: Examples) -> Model:
        seconds = len(training) * self._spacing
        if self._network:
            candidate: Model = self._network.learn(training, seconds, held_out, self._effort)
        else:
            assert self._candidate
            keep = float(np.exp(-seconds / self.parameters["trainer.memory"]))
            candidate = self._candidate = self._candidate.updated(*training.motion, training.torque, keep)
        candidate.includes_gravity = self._includes_gravity
        candidate.includes_friction = self._includes_friction
        candidate.units = torque_units(self.robot.prismatic[self._columns])
        return candidate

    def _judge(self, candidate: Model, held_out: Examples) -> tuple[float, float]:
        """The losses of the candidate and of the running model, each as the law would apply it."""
        spread = held_out.torque.var(axis=0) + 1e-6 * np.mean(held_out.torque**2) + 1e-12
        self._variance = spread if self._variance is None else 0.9 * self._variance + 0.1 * spread
        errors = (self._applied(model, held_out) - held_out.torque for model in (candidate, self.model))
        loss, running_loss = (float(np.mean(error**2 / self._variance)) for error in errors)
        return loss, running_loss

    def _applied(self, model: Model | None, examples: Examples) -> Matrix:
        if model is None:
            return np.zeros_like(examples.torque)
        if isinstance(model, Mlp):
            return np.array([model.trusted(*state)[0] for state in zip(*examples.motion, strict=True)])
        return model.predict(*examples.motion)


def _clear_of(examples: Examples, masked: Vector) -> Examples:
    """Without those just before a masked time either, since a monitor takes a while to see a stall."""
    masked = np.r_[np.sort(masked), np.inf]
    return examples[masked[np.searchsorted(masked, examples.time)] - examples.time >= TRANSIENT]
