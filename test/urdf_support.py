"""Small URDFs with the quirks of published ones."""

INERTIAL = """<inertial><origin xyz="0.1 0 0"/><mass value="{mass}"/>
<inertia ixx="0.004" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>"""
MESH = '<visual><geometry><mesh filename="package://absent/link.stl"/></geometry></visual>'


def link(name, mass=2.0):
    return f'<link name="{name}">{MESH}{INERTIAL.format(mass=mass) if mass else ""}</link>'


def joint(name, parent, child, kind="revolute", axis="0 1 0", effort=60, extra=""):
    span = "" if kind == "continuous" else 'lower="-2" upper="2"'
    return f"""<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>
<origin xyz="0.2 0 0"/><axis xyz="{axis}"/><limit {span} effort="{effort}" velocity="3"/>{extra}</joint>"""


def chain(*kinds, mass=2.0, effort=60, extra=""):
    """Joints j1, j2, ... carry the links l1, l2, ...; they turn about z and y in turn."""
    parts = [link("l0", None)]
    for i, kind in enumerate(kinds, 1):
        axis = "0 0 1" if i % 2 else "0 1 0"
        parts += [link(f"l{i}", mass), joint(f"j{i}", f"l{i - 1}", f"l{i}", kind, axis, effort)]
    return f'<robot name="chain">{"".join(parts)}{extra}</robot>'


def limb(name, parent, joints):
    """A branch on the link ``parent``: joints NAME_1, NAME_2, ... carry the links NAME1, NAME2, ..."""
    links = [parent, *(f"{name}{i}" for i in range(1, joints + 1))]
    return "".join(
        link(links[i], 0.5) + joint(f"{name}_{i}", links[i - 1], links[i], axis="0 1 0" if i % 2 else "0 0 1")
        for i in range(1, joints + 1)
    )
