"""The true motion of an arm: links, rotors, friction that sticks, and optionally elastic joints."""

import numpy as np
import pinocchio as pin

from robodyn_control.arrays import Vector

_SWEEPS = 200


class RigidArm:
    """A midpoint rule, of second order while every joint slides.

    Coulomb friction is solved, not smoothed: over each step it is the torque within its bound that brings
    the joint nearest to rest. A joint that it can stop therefore stays exactly still.
    """

    def __init__(self, position: Vector, step: float) -> None:
        self.step = step
        self.position = position.copy()
        """On the motor's side, where the encoder is."""
        self.velocity: Vector = np.zeros(len(position))
        self._acceleration: Vector = self.velocity
        self._friction: Vector = self.velocity

    @property
    def link_position(self) -> Vector:
        return self.position

    def configure(self, model: pin.Model, rotor: Vector, viscous: Vector) -> None:
        self._model, self._data, self._viscous = model, model.createData(), viscous
        # Half a step of viscous friction acts like inertia, which makes the rule stable for any damping.
        model.armature = rotor + self.step / 2 * viscous

    def advance(self, torque: Vector, coulomb: Vector, external: Vector | float = 0.0) -> None:
        """``torque`` and friction act on the rotors, and ``external`` on the links."""
        h, v = self.step, self.velocity
        direction = np.sign(v)
        friction = coulomb * direction
        middle = self.position + h / 2 * v
        drive = torque + external - self._viscous * v - friction
        after = v + h * pin.aba(self._model, self._data, middle, v + h / 2 * self._acceleration, drive)
        if np.count_nonzero(after * direction > 0) < len(v):
            after, friction = self._stick(middle, after, friction, coulomb)
        self.position = middle + h / 2 * after
        self.velocity, self._acceleration, self._friction = after, (after - v) / h, friction

    def _stick(
        self, position: Vector, after: Vector, assumed: Vector, coulomb: Vector
    ) -> tuple[Vector, Vector]:
        """Projected Gauss-Seidel on the friction torques, from those of the previous step."""
        upper = np.triu(np.atleast_2d(pin.computeMinverse(self._model, self._data, position)))
        mobility = self.step * (upper + upper.T - np.diag(upper.diagonal()))
        start = np.minimum(np.maximum(self._friction, -coulomb), coulomb)
        speeds = (after + mobility @ (assumed - start)).tolist()
        friction, rows, bounds = start.tolist(), mobility.tolist(), coulomb.tolist()
        for _ in range(_SWEEPS):
            largest = 0.0
            for i, row in enumerate(rows):
                wanted = min(max(friction[i] + speeds[i] / row[i], -bounds[i]), bounds[i])
                if change := wanted - friction[i]:
                    friction[i] = wanted
                    speeds = [speed - entry * change for speed, entry in zip(speeds, row, strict=True)]
                    largest = max(largest, abs(row[i] * change))
            if largest < 1e-9:
                break
        solved = np.array(friction)
        return np.where(np.abs(solved) < coulomb, 0.0, speeds), solved


class ElasticArm(RigidArm):
    """Each rotor drives its link through a damped spring. Friction and the encoder are on the rotor."""

    _DAMPING_TIME = 0.002
    """The spring's damping over its stiffness, in s."""

    def __init__(self, position: Vector, step: float, stiffness: Vector) -> None:
        super().__init__(position, step)
        self._stiffness = stiffness
        self._link: Vector | None = None
        self._link_velocity = np.zeros(len(position))

    @property
    def link_position(self) -> Vector:
        return self.position if self._link is None else self._link

    def configure(self, model: pin.Model, rotor: Vector, viscous: Vector) -> None:
        h = self.step
        self._model, self._data, self._viscous = model, model.createData(), viscous
        # The implicit share of the spring, which keeps a light link on a stiff gear stable.
        model.armature = self._stiffness * h * (h / 2 + self._DAMPING_TIME)
        self._rotor = rotor + h / 2 * viscous + model.armature
        if self._link is None:
            self._link = (
                self.position
                - pin.computeGeneralizedGravity(model, self._data, self.position) / self._stiffness
            )

    def advance(self, torque: Vector, coulomb: Vector, external: Vector | float = 0.0) -> None:
        h, link = self.step, self.link_position
        twist = self.position - link + self._DAMPING_TIME * (self.velocity - self._link_velocity)
        spring = self._stiffness * twist
        self._link_velocity = self._link_velocity + h * pin.aba(
            self._model, self._data, link, self._link_velocity, spring + external
        )
        free = self.velocity + h * (torque - spring - self._viscous * self.velocity) / self._rotor
        self.velocity = np.sign(free) * np.maximum(np.abs(free) - h * coulomb / self._rotor, 0)
        self.position, self._link = self.position + h * self.velocity, link + h * self._link_velocity
