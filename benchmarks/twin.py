"""The SO-101's exported twin in plain MuJoCo, beside the maker's file and a fit by mujoco.sysid.

python benchmarks/twin.py SAGE_FOLDER SO101_FOLDER [ITERATIONS]

The logs are those of github.com/isaac-sim2real/sage, and the second folder is Simulation/SO101 of
github.com/TheRobotStudio/SO-ARM100. With ITERATIONS, the rival runs too, after:
pip install 'mujoco[sysid]'.
"""

import sys
import time
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from results import record
from servo_logs import SAGE_SPLIT

from robodyn_control import Robot, load_robot
from robodyn_control.learning.logs.layout import Layout
from robodyn_control.learning.servo.tracks import ServoLog, Track, best_shifts, read_tracks
from robodyn_control.learning.servo.training import train
from robodyn_sim.audit.mjcf import servo_mjcf

LOGGED = "Rotation", "Pitch", "Elbow", "Wrist_Pitch", "Wrist_Roll"
RIVALS = {"scipy": {"diff_step": 0.02, "x_scale": "jac"}, "mujoco": {"eps": 0.005, "x_scale": "jac"}}
"""Two optimizers of the rival, with differences as wide as robodyn's: friction makes narrow ones erratic."""


def replay(model: Any, names: list[str], track: Track) -> Any:
    """From the first position, with each command held until the next."""
    data, result = mujoco.MjData(model), []
    joints, actuators = [model.joint(n).qposadr[0] for n in names], [model.actuator(n).id for n in names]
    data.qpos[joints] = track.position[0]
    for end, command in zip([*track.time[1:], 0], track.command, strict=True):
        result.append(data.qpos[joints])
        data.ctrl[actuators] = command
        while data.time < end - model.opt.timestep / 2:
            mujoco.mj_step(model, data)
    return np.array(result)


def fit_by_sysid(content: str, names: list[str], tracks: list[Track], **options: Any) -> Any:
    """On the same logs and links, with the same stiff friction and a bias, from a usual STS3215's values.

    It has no delay, and on these logs neither has the export. Its time step is longer, to be quick.
    """
    from mujoco import sysid

    spec, parameters = mujoco.MjSpec.from_string(content), sysid.ParameterDict()

    def modifier(name: str) -> Any:
        def modify(spec: Any, parameter: Any) -> None:
            joint, actuator = spec.joint(name), spec.actuator(name)
            gain, damping, joint.frictionloss, joint.armature, bias = parameter.value
            joint.damping = np.r_[damping, np.zeros(np.size(joint.damping) - 1)]
            actuator.gainprm[0], actuator.biasprm[:2] = gain, (bias, -gain)

        return modify

    start, least, most = np.array([[17.8, 0.6, 0.052, 0.028, 0.05], [1, 0.01, 0, 0, -1], [100, 5, 2, 0.2, 1]])
    spec.option.timestep = 0.005
    for name in names:
        spec.joint(name).solref_friction[0] = 2 * spec.option.timestep
        spec.actuator(name).delay, spec.actuator(name).nsample = 0, 0
        spec.add_sensor(
            name=name, type=mujoco.mjtSensor.mjSENS_JOINTPOS, objtype=mujoco.mjtObj.mjOBJ_JOINT, objname=name
        )
        parameters.add(sysid.Parameter(name, start.copy(), least, most, modifier=modifier(name)))
    model = spec.compile()
    sequences = sysid.ModelSequences(
        "arm",
        spec,
        [track.name for track in tracks],
        [sysid.create_initial_state(model, track.position[0], 0 * track.position[0]) for track in tracks],
        [sysid.TimeSeries(track.time + track.period / 2, track.command) for track in tracks],
        [sysid.TimeSeries.from_names(track.time, track.position, model) for track in tracks],
    )
    residual = sysid.build_residual_fn(models_sequences=[sequences], n_threads=1)
    return sysid.apply_param_modifiers(sysid.optimize(parameters, residual, **options)[0], spec)


def main(logs: str, descriptions: str, iterations: str = "") -> None:
    urdf, mjcf = (Path(descriptions, f"so101_new_calib.{ending}") for ending in ("urdf", "xml"))
    names = (robot := load_robot(urdf)).joint_names
    layout = Layout(rename=tuple(f"{old}={new}" for old, new in zip(LOGGED, names, strict=True)))
    log, scored = (read_tracks([Path(logs, x) for x in xs], layout, names).tracks for xs in SAGE_SPLIT)
    shifted, rows = np.sqrt(best_shifts(scored)[1].mean()), []

    def score(name: str, model: Any, seconds: float | str = "") -> None:
        error = np.sqrt(np.square(np.vstack([replay(model, names, t) - t.position for t in scored])).mean())
        rows.append((name, 1e3 * error, error / shifted, seconds))
        print(rows[-1], flush=True)

    def export(robot: Robot) -> str:
        return servo_mjcf(file, robot, list(range(len(names))), Path(), [])[0].decode()

    score("The maker's", mujoco.MjModel.from_xml_path(str(mjcf)))
    began = time.process_time()
    file = train(ServoLog(names, log, robot.prismatic, [], []), robot)
    content = export(robot)
    score("robodyn, from the URDF", mujoco.MjModel.from_xml_string(content), time.process_time() - began)
    score("robodyn, into the maker's", mujoco.MjModel.from_xml_string(export(load_robot(mjcf, names))))
    for optimizer, options in RIVALS.items() if iterations else ():
        began = time.process_time()
        model = fit_by_sysid(content, names, log, optimizer=optimizer, max_iters=int(iterations), **options)
        score(f"`mujoco.sysid`, by `{optimizer}`", model, time.process_time() - began)
    record("twin", ("MJCF", "Held-out error, mrad", "Over the best shifts", "CPU to fit, s"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
