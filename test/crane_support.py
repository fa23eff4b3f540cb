"""A three-joint arm, logs of it whose torque comes straight from Pinocchio, and the command line."""

import json
import shlex

import numpy as np
import pinocchio as pin
from logs_support import wander, write_csv

from robodyn_cli.main import main

JOINTS = ["slew", "boom", "jib"]
COULOMB, VISCOUS, ROTOR = np.array([[1.0, 1.2, 0.5], [0.8, 0.9, 0.3], [0.1, 0.12, 0.04]])


def crane(masses=(3.0, 2.5, 1.2), axes=("0 0 1", "0 1 0", "0 1 0")):
    parts, parent = ['<link name="foot"/>'], "foot"
    for name, mass, axis, start, effort in zip(
        JOINTS, masses, axes, (0, 0.1, 0.4), (30, 50, 20), strict=True
    ):
        parts.append(
            f"""<link name="{name}_link"><!-- {name} as drawn -->
  <visual><geometry><mesh filename="package://absent/{name}.stl"/></geometry></visual>
  <inertial><origin xyz="0.15 0.01 0"/><mass value="{mass}"/>
    <inertia ixx="{0.002 * mass}" iyy="{0.01 * mass}" izz="{0.01 * mass}" ixy="0" ixz="0" iyz="0"/></inertial>
</link><joint name="{name}" type="revolute"><parent link="{parent}"/><child link="{name}_link"/>
  <origin xyz="{start} 0 0.05"/><axis xyz="{axis}"/>
  <limit lower="-2.8" upper="2.8" effort="{effort}" velocity="4"/></joint>"""
        )
        parent = f"{name}_link"
    return f"""<robot name="crane">{"".join(parts)}<link name="hook"/>
<joint name="flange" type="fixed"><parent link="jib_link"/><child link="hook"/><origin xyz="0.3 0 0"/></joint>
<gazebo reference="hook"><material>Red</material></gazebo></robot>"""


def true_arm(urdf=None, load=0.0, centre=(0.05, 0.02, -0.03), gravity=(0, 0, -9.81)):
    """By default its masses are a few percent off ``crane()``'s. ``centre`` is the load's, from the hook."""
    model = pin.buildModelFromXML(urdf or crane((3.2, 2.4, 1.25)))
    model.gravity.linear = np.array(gravity, float)
    model.inertias[3] += pin.Inertia(load, np.add(centre, [0.3, 0, 0]), 1e-3 * load * np.eye(3))
    return model


def torque_of(model, q, v, a):
    data = model.createData()
    links = np.array([pin.rnea(model, data, *state).copy() for state in zip(q, v, a, strict=True)])
    return links + ROTOR * a + COULOMB * np.tanh(v / 0.01) + VISCOUS * v


def record(seconds=16, seed=0, **arm):
    """Time, position and noisy torque."""
    time, *motion = wander(3, seconds, seed)
    noise = 0.05 * np.random.default_rng(seed).normal(size=(len(time), 3))
    return time, motion[0], torque_of(true_arm(**arm), *motion) + noise


def write(path, time, position, torque):
    return write_csv(path, time, position, torque, JOINTS)


def runner(capsys):
    """Runs a command, and returns its JSON, or else all that it printed."""

    def robodyn(command, status=0):
        assert main(shlex.split(command)) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in command else printed.out + printed.err

    return robodyn
