"""Write what was learnt for other programs: a servo as MJCF, a rigid model as URDF or MJCF, an MLP as ONNX.

The output's suffix picks the format: .urdf, .xml for MJCF, or .onnx. In a servo's MJCF, ctrl is the position
command. The ONNX graph takes float32 position, velocity and acceleration of shape (N, joints), and gives the
torque.
"""

import argparse
import importlib.util
from pathlib import Path

from robodyn_cli import options
from robodyn_cli.learnt import load_learnt
from robodyn_cli.log_options import number, print_table, tell
from robodyn_control.errors import RobodynError
from robodyn_control.files import atomic_write
from robodyn_control.learning.offline.describe import describe
from robodyn_control.learning.servo.servo_file import is_servo_file, load_servo_file
from robodyn_control.models import load_model
from robodyn_control.robot.export import to_urdf
from robodyn_control.robot.export_mjcf import to_mjcf
from robodyn_control.robot.loading import listing, load_robot
from robodyn_control.robot.robot_file import description_path, robot_settings
from robodyn_sim.audit.mjcf import servo_mjcf
from robodyn_sim.plant.twin import matching_joints

DESCRIPTIONS = (".urdf", ".xml", ".mjcf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a servo or rigid model, or a state_file of composite; for ONNX, an mlp"
    parser.add_argument("model", type=Path, metavar="FILE.npz", help=about)
    options.add_robot(parser, default=None)
    about = "OUT.urdf, OUT.xml or OUT.onnx (default: beside the model; with --robot a URDF, or else ONNX)"
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help=about)
    about = "a servo file's name for each of the robot's joints, if it has others"
    parser.add_argument("--servo-joints", default="", metavar="A,B,C", help=about)


def run(arguments: argparse.Namespace) -> None:
    is_servo = is_servo_file(arguments.model)
    usual = ".xml" if is_servo else ".urdf" if arguments.robot else ".onnx"
    output = arguments.output or arguments.model.with_suffix(usual)
    endings = DESCRIPTIONS[1:] if is_servo else (*DESCRIPTIONS, ".onnx") if arguments.robot else ()
    options.require_writable(output, endings, model=arguments.model)
    if output.suffix.lower() in DESCRIPTIONS:
        if not arguments.robot:
            raise RobodynError(f"writing {output} needs the arm's description: give --robot")
        options.require_writable(output, description=description_path(robot_settings(arguments.robot)))
        (_servo if is_servo else _description)(arguments, output)
    else:
        _onnx(arguments.model, output)


def _servo(arguments: argparse.Namespace, output: Path) -> None:
    file, robot, notes = load_servo_file(arguments.model), load_robot(arguments.robot), list[str]()
    order = matching_joints(file, robot, arguments.servo_joints, "--servo-joints ")
    content, values = servo_mjcf(file, robot, order, output.parent, notes)
    with atomic_write(output) as target:
        target.write(content)
    print("In SI units, each with its standard deviation over the motion, for domain randomisation:")
    cells = [[f"{number(value)} +- {spread:.2g}" for value, spread in each.T] for each in values.values()]
    print_table(("joint", *values), zip(robot.joint_names, *cells, strict=True))
    print(f"Wrote {output}. Set ctrl {1 / file.period:.3g} times a second, as the log did.", flush=True)
    tell("note", notes)


def _description(arguments: argparse.Namespace, output: Path) -> None:
    model, robot = load_learnt(arguments.model, arguments.robot)
    source, notes = description_path(robot_settings(arguments.robot)), list[str]()
    identified = describe(model, robot, notes)
    if output.suffix.lower() == ".urdf":
        content = to_urdf(robot, identified, source)
        notes.append(
            f"a URDF has no place for rotors: set rotor_inertia: {listing(identified.rotor)} in a robot YAML"
        )
        if robot.mjcf:
            notes.append("the URDF has the MJCF's links and joints, and no shapes")
        if robot.model.gravity.linear[2] > -9.8:
            notes.append("a URDF has no place for gravity's direction: keep base_rpy in the robot YAML")
    else:
        content = to_mjcf(robot, identified, output.parent, notes)
    if scales := sorted(robot_settings(arguments.robot).keys() & {"mass_scale", "inertia_scale"}):
        notes.append(f"{' and '.join(scales)} is applied: leave it out of a robot YAML for the new file")
    with atomic_write(output) as file:
        file.write(content)

    links = identified.changed_links(robot)
    rows = [(name, number(robot.inertias[name].mass), number(link.mass)) for name, link in links.items()]
    print_table(("link", "described mass, kg", "written"), rows)
    print("Torque reveals only sums of the links' parameters. The rest stay near the description.")
    print(f"Wrote {output}", flush=True)
    tell("note", notes)


def _onnx(path: Path, output: Path) -> None:
    model = load_model(path)
    if importlib.util.find_spec("onnx") is None:
        raise RobodynError("exporting needs the onnx package: pip install onnx")
    from robodyn_control.models.onnx_export import to_onnx

    content = to_onnx(model)
    with atomic_write(output) as file:
        file.write(content)
    gravity = "included" if model.includes_gravity else "not included"
    print(f"wrote {output}: joints {', '.join(model.joint_names)}; gravity is {gravity}")
    print(
        "It is the bare network: it has no torque limit, and does not fade out away from its training data."
    )
