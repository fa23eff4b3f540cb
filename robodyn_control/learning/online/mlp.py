"""The MLP's part of online learning: short rounds of RMSprop on a bounded buffer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.learning.mlp_training import BATCH, RmsProp, random_layers, table
from robodyn_control.learning.online import friction_units
from robodyn_control.learning.preprocess import Examples
from robodyn_control.models.coverage import SAME_PASS, SAME_STATE, Coverage, distance
from robodyn_control.models.mlp import Mlp, Scaling, flat

LASTING_DECAY, EARLY_DECAY, EARLY_SECONDS = 0.3, 2.0, 5.0
"""Weight decay, per unit of learning rate. It is stronger while there are few examples to go by: without
that, a pushed arm yields half as far again."""
AHEAD = 2.5
"""Widens the reach, as a network runs up to one period further from its examples than it was judged.
A share that dips at the end of each round would itself disturb the arm."""
CONTRADICTION = 0.05
"""A mean squared error, in standardised units, that shows that the arm is not the one a model was made on."""
KEPT = 0.8
"""Of the evidence on a network in each round, so that a few moves count."""
LEAST_SKILL = 0.01
"""The least weight of a network's torque, whose scale must stay positive."""


class Replay:
    """Examples, oldest first. Age counts only motion, so nothing grows old while the arm rests.

    A new example replaces older ones of the same state. So a changed load is learnt in one pass, and a
    motion that repeats for hours does not push out what was seen elsewhere.
    """

    def __init__(self, motion: Matrix, torque: Matrix) -> None:
        """``motion`` has position, velocity and acceleration side by side. These count as infinitely old."""
        self.motion, self.torque, self.age = motion, torque, np.full(len(motion), np.inf)

    def __len__(self) -> int:
        return len(self.age)

    def add(self, examples: Examples, seconds: float, scaling: Scaling, size: int) -> None:
        self.age, motion = self.age + seconds, np.hstack(examples.motion)
        apart = distance(scaling.inputs(self.motion), scaling.inputs(motion))
        self.keep((self.age < SAME_PASS) | (apart > SAME_STATE))
        self.motion = np.vstack((self.motion, motion))[-size:]
        self.torque = np.vstack((self.torque, examples.torque))[-size:]
        self.age = np.r_[self.age, np.zeros(len(motion))][-size:]

    def keep(self, rows: Mask) -> None:
        self.motion, self.torque, self.age = self.motion[rows], self.torque[rows], self.age[rows]


class OnlineMlp:
    """Carries on from ``start``, or from nothing.

    The anchors of ``start``, with its own torques, are the buffer's oldest examples. So what it knew of
    other motion is kept, until the arm contradicts it: then that knowledge is of another load.
    """

    def __init__(
        self, joint_names: Sequence[str], start: Mlp | None, continuous: Mask, parameters: Mapping[str, Any]
    ) -> None:
        self._joint_names = list(joint_names)
        self._parameters = parameters
        self._rng = np.random.default_rng(parameters["trainer.seed"])
        self._inherited, self._trained_before = start, start is not None
        self._disagreement = self._seconds = 0.0
        joints = len(joint_names)
        self._products = np.zeros((2, joints))
        if start is None:
            layers = random_layers(joints, self._rng)
            layers[-1][:] = 0  # It starts with no torque of its own.
            self._scaling = Scaling.of(np.zeros((1, 3 * joints)), np.zeros((1, joints)), continuous)
            self.replay = Replay(np.empty((0, 3 * joints)), np.empty((0, joints)))
        else:
            layers, self._scaling = start.layers, start.scaling
            motion = start.coverage.anchors * start.scaling.input_scale + start.scaling.input_mean
            self.replay = Replay(motion, start.predict(*np.hsplit(motion, 3)))
        self._optimiser = RmsProp(friction_units.widened(layers))
        self._trainable, self._decaying = friction_units.masks(self._optimiser.layers)

    def learn(self, examples: Examples, seconds: float, held_out: Examples, effort: float) -> Mlp:
        """One round, of ``effort`` times the full length. ``held_out`` only sets how far it is trusted."""
        given, replay, optimiser = self._parameters, self.replay, self._optimiser
        self._seconds += seconds
        replay.add(examples, seconds, self._scaling, given["trainer.buffer"])
        if self._inherited and self._contradicts(self._inherited, examples):
            self._inherited = None
            replay.keep(replay.age < np.inf)
        self._rescale(Scaling.of(replay.motion, replay.torque, self._scaling.continuous))
        inputs = self._scaling.inputs(replay.motion)
        rows = table(inputs, self._scaling.outputs(replay.torque))

        decay = LASTING_DECAY + (0 if self._inherited else EARLY_DECAY / (1 + self._seconds / EARLY_SECONDS))
        steps = max(1, round(effort * given["trainer.steps"]))
        evenly = np.resize(self._rng.permutation(len(rows)), steps * BATCH)
        for step, batch in enumerate(self._rng.permutation(evenly).reshape(steps, BATCH)):
            rate = given["trainer.learning_rate"] * (1 - step / steps)
            optimiser.step(rows.take(batch, axis=0), rate * self._trainable)
            optimiser.weights *= 1 - rate * decay * self._decaying

        coverage = Coverage.of(inputs, self._scaling.inputs(np.hstack(held_out.motion)), AHEAD)
        skill = self._skill(Mlp(self._joint_names, optimiser.layers, self._scaling, coverage), held_out)
        scaling = replace(self._scaling, output_scale=skill * self._scaling.output_scale)
        return Mlp(self._joint_names, optimiser.layers, scaling, coverage)

    def _skill(self, network: Mlp, held_out: Examples) -> Vector:
        """The least-squares weight of each joint's varying torque, on motion that was not yet learnt.

        An integral takes any steady error, so only the variation counts. With this weight it leaves no more
        to the feedback than no network would.
        """
        predicted, true = (u - u.mean(axis=0) for u in (network.predict(*held_out.motion), held_out.torque))
        self._products = KEPT * self._products + (predicted * [true, predicted]).sum(axis=1)
        explained, claimed = self._products
        return np.clip(explained / (claimed + 1e-30), LEAST_SKILL, 1.0)

    def _contradicts(self, model: Mlp, examples: Examples) -> bool:
        """Whether ``model`` has been wrong, over the last few rounds, where it claims to know."""
        known = examples[model.distance(*examples.motion) <= model.coverage.reach]
        if len(known):
            error = (model.predict(*known.motion) - known.torque) / model.scaling.output_scale
            self._disagreement += (1 - KEPT) * (np.mean(error**2) - self._disagreement)
        return self._disagreement > CONTRADICTION

    def _rescale(self, scaling: Scaling) -> None:
        """Follow the buffer's mean and spread. A network that was trained before keeps its torques.

        One from nothing keeps its weights instead: its first scaling came from a moment's motion.
        """
        layers, before = self._optimiser.layers, self._scaling
        if self._trained_before:
            # A continuous joint's angle must go on wrapping at the same place.
            wraps = np.r_[scaling.continuous, np.zeros(2 * len(scaling.continuous), bool)]
            scaling = replace(scaling, input_mean=np.where(wraps, before.input_mean, scaling.input_mean))
            self._optimiser.weights[:] = flat(before.convert(layers, scaling))
        self._scaling = scaling
        friction_units.install(layers, scaling)
