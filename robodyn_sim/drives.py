"""The plant as a hardware plugin meets it: drives with brakes, a velocity estimate and a position loop."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robodyn_control import Robot, tuning
from robodyn_control.arrays import Vector
from robodyn_control.nodes.launching.graph import HardwareGraph
from robodyn_control.nodes.launching.processes import NodeSpec
from robodyn_control.parameters import Parameters, select
from robodyn_control.scales import FAR
from robodyn_sim.plant import PARAMETERS, Plant, default_parameters
from robodyn_sim.scenario import NODE_PARAMETERS
from robodyn_sim.stock_controller import filtered_rate


def rehearsal_node(graph: HardwareGraph) -> NodeSpec:
    """The drives node for a hardware launch with no arm. Its ``plant.*`` values are checked here."""
    graph.robot.require_inertias("a rehearsal")
    given = {name: value for name, value in graph.simulation.items() if name.startswith("plant.")}
    values = Parameters(NODE_PARAMETERS["plant"], graph.robot.joints, given)
    return graph.node("drives", PARAMETERS, select(PARAMETERS, {name: values[name] for name in given}))


class SimulatedDrives:
    """Each ``step`` acts on the latest command.

    Positions alone go to the plant's servo. Given both, the drives add PD feedback to the effort.
    """

    def __init__(self, robot: Robot, parameters: Mapping[str, Any]) -> None:
        # `delay` describes the whole chain, of which the drives are one cycle.
        cycles = (default_parameters(robot, parameters) | dict(parameters)).get("plant.delay_cycles") or 1
        self.plant = Plant(robot, {**parameters, "plant.delay_cycles": cycles})
        rate = select([tuning.RATE], self.plant.parameters)
        self._gains = tuning.Tuning(robot, tuning.layered(tuning.PARAMETERS, robot, rate))
        self.position = self.plant.measure()
        self.velocity: Vector = np.zeros(robot.joints)
        self._error_rate: Vector = self.velocity
        self._error: Vector | None = None
        self._command: tuple[Vector | None, Vector | None] | None = None
        self._enabled = False

    def command(self, effort: Vector | None, position: Vector | None = None) -> None:
        """Take an effort, a position target, or both.

        Before any controller runs, plugins send NaN or zeros, and the brakes stay closed through both. A
        first target of all zeros counts as real only near the arm: no controller begins with a jump.
        """
        main = effort if position is None else position
        if main is None or not np.isfinite(main).all():
            return
        effort = None if effort is None else np.nan_to_num(effort)
        self._enabled |= bool(main.any() or (effort is not None and effort.any()))
        self._enabled |= position is not None and bool(np.abs(self.position).max() < FAR)
        if self._enabled:
            self._command = effort, position

    def step(self) -> None:
        period = self.plant.period
        if self._command:
            torque, target = self._command
            self._command = None
            if target is not None and torque is not None:
                error = self.position - target
                change = error - (error if self._error is None else self._error)
                self._error, self._error_rate = error, filtered_rate(self._error_rate, change, period)
                torque = torque - self._gains.damping * (self._error_rate + self._gains.slope * error)
            if torque is not None:
                self.plant.command(torque)
            elif target is not None:
                self.plant.command_position(target)
        self.plant.step()
        before, self.position = self.position, self.plant.measure()
        self.velocity = filtered_rate(self.velocity, self.position - before, period)
