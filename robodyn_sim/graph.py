"""The simulated ROS graph, described once for ``robodyn up`` and for ``sim.launch.py``."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from robodyn_control import load_robot
from robodyn_control.modes import MODE, SERVO_MODES, chosen_mode
from robodyn_control.nodes.common.settings import STATUS_RATE, controller_parameters
from robodyn_control.nodes.launching.processes import NodeSpec
from robodyn_control.parameters import flatten, select
from robodyn_control.tuning import layered
from robodyn_sim.plant import PARAMETERS as PLANT_PARAMETERS
from robodyn_sim.plant import Plant
from robodyn_sim.plant.twin import twin_defaults
from robodyn_sim.scenario import NODE_PARAMETERS, all_parameters, check_parameters, planned_task, task_plant
from robodyn_sim.stock_controller import PARAMETERS as STOCK_PARAMETERS
from robodyn_sim.stock_controller import default_gains

_STREAM_LEAD = {"torque": 0.2, "feedforward": 0.3, "position": 0.4, "stream": 0.0}
"""Seconds for a path to reach the controller, and for that mode's points to reach the stock controller."""


def simulated_graph(robot: str, parameters: Mapping[str, Any]) -> list[NodeSpec]:
    """Each node with its share of ``parameters``, which are checked before any process starts."""
    description, given = load_robot(robot), flatten(parameters)
    given |= twin_defaults(description, given)
    mode = chosen_mode(description, given)
    check_parameters(description, given | {"mode": mode})
    if task := planned_task(description, given):
        given = task_plant(description, task) | given | {"trajectory.kind": task.kind}
    Plant(description, select(PLANT_PARAMETERS, given))
    values = layered(all_parameters(), description, given)
    checked: dict[str, Any] = {
        "plant.await_trajectory": values["trajectory.kind"] != "none" and mode != "stream",
        "stream.lead": _STREAM_LEAD[mode] if mode != "torque" or not values["plant.lockstep"] else 0.0,
    }
    checked |= {name: values[name] for name in given}
    if mode != "torque":
        gains = default_gains(description, given) | select(STOCK_PARAMETERS, description.parameters)
        checked = gains | {"batch_states": not values["plant.lockstep"]} | checked
    nodes = {**NODE_PARAMETERS, "plant": (MODE, STATUS_RATE, *NODE_PARAMETERS["plant"])}
    nodes["controller"] = controller_parameters(mode)
    if mode == "stream":  # The trajectory node sends a target for each status.
        checked = {"status_rate": min(values["rate"], STATUS_RATE.maximum)} | checked
    if mode in SERVO_MODES:
        del nodes["trainer"]
        checked["mode"] = mode
    return [NodeSpec(name, {"robot": robot, **select(own, checked)}) for name, own in nodes.items()]


def missing_ros() -> str:
    """Why the graph cannot run in this environment; empty if it can."""
    if not find_spec("rclpy"):
        return "ROS 2 is not here: source it, or run 'make build' and source scripts/activate.sh"
    try:
        from robodyn_msgs.msg import Samples  # noqa: F401
    except ImportError:
        return "robodyn_msgs is not built or not sourced: run 'make build' and source scripts/activate.sh"
    return ""
