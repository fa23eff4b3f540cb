"""A structured model, and an MLP that has learnt what it leaves over."""

from dataclasses import dataclass, replace

from robodyn_control.arrays import Arrays, Matrix, Vector
from robodyn_control.models.base import Model
from robodyn_control.models.mlp import Mlp
from robodyn_control.models.stored import Stored, nest
from robodyn_control.models.structured import Structured


@dataclass(eq=False)
class Residual(Model):
    """torque = base + network. Away from its training data only the network is faded out.

    Attributes:
        base: A rigid or lagrangian model.
        network: Trained on the torque that ``base`` leaves unexplained.
    """

    kind = "residual"
    base: Structured
    network: Mlp

    def torque(self, position: Vector, velocity: Vector, acceleration: Vector) -> Vector:
        return self._predict(position, velocity, acceleration)

    def trusted(self, position: Vector, velocity: Vector, acceleration: Vector) -> tuple[Vector, float]:
        motion = position, velocity, acceleration
        return self.base.torque(*motion) + self.network.trusted(*motion)[0], 1.0

    def _predict(self, position: Matrix, velocity: Matrix, acceleration: Matrix) -> Matrix:
        motion = position, velocity, acceleration
        return self.base.predict(*motion) + self.network.predict(*motion)

    def updated(
        self, position: Matrix, velocity: Matrix, acceleration: Matrix, torque: Matrix, keep: float = 1.0
    ) -> "Residual":
        """The base follows what changes; the network stays, with the share that the law gives it."""
        motion = position, velocity, acceleration
        rest = [self.network.trusted(*row)[0] for row in zip(*motion, strict=True)]
        return replace(self, base=self.base.updated(*motion, torque - rest, keep))

    def _arrays(self) -> Arrays:
        return nest("base", self.base.to_arrays()) | nest("network", self.network.to_arrays())

    @classmethod
    def _restore(cls, joint_names: list[str], stored: Stored) -> "Residual":
        parts = stored.section("base"), stored.section("network")
        if any(part.text("kind") == cls.kind for part in parts):
            raise stored.refusal("a residual model cannot hold another")
        base, network = map(Model.from_arrays, parts)
        if not (isinstance(base, Structured) and isinstance(network, Mlp)):
            raise stored.refusal("a residual model is a rigid or lagrangian base and an mlp")
        if not base.joint_names == network.joint_names == joint_names:
            raise stored.refusal("its two parts are for different joints")
        return cls(joint_names, base, network)


def base_of(model: Model) -> Model:
    """A residual model without its network, and any other as it is."""
    return model.base if isinstance(model, Residual) else model
