"""The closed loop of a mode and a plant. Every simulation, benchmark and demo steps this one."""

from collections.abc import Callable, Mapping
from itertools import repeat
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from robodyn_control import Robot, Setpoint, State, make_mode
from robodyn_control.arrays import Matrix, Vector
from robodyn_control.modes import Mode, Points, chosen_mode, mode_class
from robodyn_control.modes.servo import ServoMode
from robodyn_control.modes.stream import StreamMode
from robodyn_control.modes.torque import TorqueMode
from robodyn_control.parameters import select
from robodyn_control.trajectories import Trajectory
from robodyn_sim.plant import PARAMETERS as PLANT_PARAMETERS
from robodyn_sim.plant import Plant
from robodyn_sim.plant.twin import twin_defaults
from robodyn_sim.stock_controller import StockController


class Motion(NamedTuple):
    """A row for each cycle."""

    time: Vector
    position: Matrix
    """True, of the links."""
    measured: Matrix
    commanded: Matrix
    """The stock controller's reference; with none, that of any path."""
    torque: Matrix
    """The command; where that is a position, what the servo gave."""
    spent: Vector
    """Seconds of this computer's time in the mode's ``update``."""


def assemble(robot: Robot, parameters: Mapping[str, Any]) -> tuple[Mode, Plant, StockController | None]:
    """A rig's parts, from the parameters of any component. Raises ``RobodynError`` if one is bad."""
    parameters = twin_defaults(robot, parameters) | dict(parameters)
    name, plant = chosen_mode(robot, parameters), Plant(robot, select(PLANT_PARAMETERS, parameters))
    mode = make_mode(name, robot, select(mode_class(name).declarations(), parameters))
    if isinstance(mode, ServoMode):
        mode.connect(background=False)
        # A driver holds the pose from the start, so the servos sag before any goal.
        plant.command_position(plant.measure())
    if isinstance(mode, (TorqueMode, StreamMode)):
        return mode, plant, None
    return mode, plant, StockController(robot, parameters, plant.period, plant.measure())


class Rig:
    """A mode on a plant, with the ``stock`` controller between them if the mode sends points.

    Between steps the caller may give the mode goals, and change the mode or the plant.
    """

    def __init__(self, mode: Mode, plant: Plant, stock: StockController | None = None) -> None:
        self.mode: Any = mode
        """Callers know which kind they asked for."""
        self.robot, self.plant, self.stock = mode.robot, plant, stock
        self._torque: Vector | None = None
        self.cycle = 0
        """The next one. Its number times the period is its state's time."""
        self.sense: Callable[[State], State | None] = lambda state: state
        """Alters each state on its way to the mode, or drops it."""
        self.points: Points | None = None
        """The last that the mode sent."""
        self.previews = False
        """In stream mode: the caller gives the path in chunks, so the rig gives no targets."""

    @property
    def time(self) -> float:
        """That of the next state."""
        return self.cycle * self.plant.period

    def step(self, seconds: float, path: Trajectory | None = None) -> Motion:
        """Go on for at least one cycle. Torque and stream mode follow any ``path``, sample by sample."""
        period = self.plant.period
        time = period * (self.cycle + np.arange(max(1, round(seconds / period))))
        setpoints = map(Setpoint, *path.sample(time)) if path and not self.stock else repeat(None, len(time))
        rows = [self._cycle(setpoint) for setpoint in setpoints]
        return Motion(time, *map(np.array, zip(*rows, strict=True)))

    def _cycle(self, setpoint: Setpoint | None) -> tuple[Vector, Vector, Vector, Vector, float]:
        mode, plant, stock, time = self.mode, self.plant, self.stock, self.time
        position, measured = plant.position, plant.measure()
        if stock:
            commanded = stock.reference(time).position
            state = self.sense(State(time, measured, None, plant.measure_torque(), commanded))
        else:
            commanded = setpoint.position if setpoint else measured
            state = self.sense(State(time, measured))
        streams, began = isinstance(mode, StreamMode), perf_counter()
        if streams and setpoint and not self.previews and not (mode.fault and mode.fault.stops):
            mode.target(setpoint.position)
        command = state and (mode.update(state, setpoint) if setpoint and not streams else mode.update(state))
        spent = perf_counter() - began
        if stock:
            if command is not None:
                self.points = command
                stock.accept(command)
            command = stock.command(plant, measured)
        elif streams:
            if command is not None:
                plant.command_position(command)
            command = None
        else:
            # As a driver does, the rig repeats the last torque in a cycle that brings none.
            command = self._torque = self._torque if command is None else command
            if command is not None:
                plant.command(command)
        plant.step()
        self.cycle += 1
        return position, measured, commanded, plant.torque if command is None else command, spent
