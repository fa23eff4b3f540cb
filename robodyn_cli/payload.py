"""Weigh the load at the tip: what some logs carry beyond a model of the arm, or beyond a log without it."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from robodyn_cli import log_options, options
from robodyn_cli.learnt import load_learnt
from robodyn_cli.log_options import number, tell
from robodyn_control import Robot
from robodyn_control.errors import ParameterError
from robodyn_control.learning.dataset import load_dataset
from robodyn_control.learning.offline.diagnosis import diagnose
from robodyn_control.learning.offline.payload import Payload, estimate_payload, unloaded_model
from robodyn_control.learning.offline.regression import USUAL_ERROR
from robodyn_control.learning.scores import stored_number

_FLANGES = {"ur": "tool0", "franka": "link8"}
"""How the name of the link ends in whose frame each maker takes a load."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "the arm without the load: a model file, a state_file of composite, or a log"
    parser.add_argument("unloaded", type=Path, metavar="FILE.npz|LOG", help=about)
    parser.add_argument("--robot", required=True, help=options.ROBOT_HELP)
    log_options.add_logs(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.unloaded.suffix.lower() == ".npz":
        model, robot = load_learnt(arguments.unloaded, arguments.robot)
        defaults = {
            "cutoff": stored_number(model, "cutoff"),
            "gravity_compensated": not model.includes_gravity,
            "friction_compensated": not model.includes_friction,
        }
        layout = log_options.layout(arguments, defaults)
    else:
        if arguments.unloaded.resolve() in {log.resolve() for log in arguments.logs}:
            raise ParameterError("a log cannot be both with the load and without it")
        layout, described = log_options.layout_and_robot(arguments)
        assert described
        robot = described
        unloaded = load_dataset([arguments.unloaded], layout, robot.joint_names, robot.prismatic)
        tell("note", unloaded.notes)
        model = unloaded_model(unloaded, robot)
    dataset = load_dataset(arguments.logs, layout, robot.joint_names, robot.prismatic)
    tell("note", dataset.notes)
    payload = estimate_payload(dataset, robot, model)
    # A model of currents, or of a misread log, fits a load as well as a right one does.
    caveats = [
        f"{e.words}: {e.remedy}" for e in diagnose(dataset, robot).explanations if "mass_scale" not in e.kinds
    ]
    report = _report(payload, robot, caveats, dataset.gravity)
    if arguments.json:
        print(json.dumps(report, indent=2))
        return
    _print(payload, robot, report)
    tell("warning", report["warnings"])


def _report(payload: Payload, robot: Robot, caveats: list[str], gravity: bool) -> dict[str, Any]:
    warnings = [f"the mass is wrong if {caveat}" for caveat in caveats]
    if poor := payload.unexplained > 2 * USUAL_ERROR:
        warnings.append(
            f"no load explains these logs: {payload.unexplained:.0%} of a joint's effort is left over. Are"
            " both recordings of this arm, with the same layout, and with the load held throughout?"
        )
    elif not payload.mass_told:
        warnings.append(
            "this motion cannot tell the mass: move every joint through wide angles, and for longer"
        )
    elif payload.mass < -3 * payload.mass_deviation:
        warnings.append("the mass is negative: the arm carries less than before. Give the unloaded arm first")
    elif payload.found and not all(payload.center_told):
        axes = ", ".join(axis for axis, told in zip("xyz", payload.center_told, strict=True) if not told)
        warnings.append(
            f"this motion cannot tell the centre along {axes}, so it stays near the tip: tilt the tool more"
        )
    if not gravity:
        warnings.append("the logs lack gravity, so add this to the load that the arm has been told of")
    told = payload.mass_told and not poor
    # A setting replaces the arm's own, so a part of the load, or a misread one, would make it drift.
    settable = told and payload.found and gravity and not caveats
    return {
        "mass": payload.mass,
        "mass_deviation": payload.mass_deviation,
        "center": payload.center.tolist(),
        "center_deviation": payload.center_deviation.tolist(),
        "inertia": payload.inertia.tolist(),
        "frame": robot.tip,
        "determined": told,
        **{maker: _setting(maker, payload, robot) if settable else None for maker in _FLANGES},
        "warnings": warnings,
    }


def _setting(maker: str, payload: Payload, robot: Robot) -> dict[str, Any]:
    """The request of the maker's ROS 2 service, in its flange's frame if the description has that link."""
    body = robot.dynamics()
    tip = body.model.frames[body.tip_frame]
    flanges = (
        f for f in body.model.frames if f.parentJoint == tip.parentJoint and f.name.endswith(_FLANGES[maker])
    )
    flange = next(flanges, tip)
    load = (flange.placement.inverse() * tip.placement).act(payload.body)
    mass, center = round(load.mass, 3), (load.lever.round(4) + 0.0).tolist()
    if maker == "ur":
        request = {"mass": mass, "center_of_gravity": dict(zip("xyz", center, strict=True))}
    else:
        # The small ball keeps a thin body possible through the rounding.
        inertia = (load.inertia + 1e-5 * np.eye(3)).round(6) + 0.0
        request = {"mass": mass, "center_of_mass": center, "load_inertia": inertia.ravel("F").tolist()}
    return {"frame": flange.name, "request": request}


def _print(payload: Payload, robot: Robot, report: dict[str, Any]) -> None:
    verdict = (
        "No payload shows"
        if report["determined"] and abs(payload.mass) < 3 * payload.mass_deviation
        else "Payload"
    )
    print(
        f"{verdict}: {number(payload.mass)} +- {payload.mass_deviation:.2g} kg (one standard deviation)",
        flush=True,
    )
    if not (report["determined"] and payload.found):
        return
    centre = ", ".join(
        f"{x:.4f} +- {dx:.4f}" for x, dx in zip(payload.center, payload.center_deviation, strict=True)
    )
    print(f"Centre of mass, in the frame of {robot.tip}: {centre} m")
    if not report["ur"]:
        return
    ur, franka = report["ur"]["request"], report["franka"]["request"]
    print(f"\nOn a UR, if {report['ur']['frame']} is its tool flange:")
    print(f"  set_target_payload({ur['mass']}, {list(ur['center_of_gravity'].values())})")
    newer = {"payload": {"m": ur["mass"], "com": ur["center_of_gravity"]}}
    for versions, request in (("before 7.0", ur), ("from 7.0 on", newer)):
        service = "/io_and_status_controller/set_payload ur_msgs/srv/SetPayload"
        print(f"  ros2 service call {service} '{_flow(request)}'  # driver {versions}")
    print(f"On a Franka, if {report['franka']['frame']} is its flange, and while no controller has the arm:")
    print("  ros2 control set_controller_state CONTROLLER inactive  # and active again afterwards")
    print(f"  ros2 service call /service_server/set_load franka_msgs/srv/SetLoad '{_flow(franka)}'")
    print(
        "These replace the arm's setting, so it is the whole load only if the unloaded arm was bare.",
        flush=True,
    )


def _flow(request: dict[str, Any]) -> str:
    """As YAML. PyYAML writes a small number in a form that it also reads as one."""
    return yaml.safe_dump(request, default_flow_style=True, sort_keys=False, width=np.inf).strip()
