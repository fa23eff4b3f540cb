"""What the launch files share. Importing this needs ``launch_ros``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ament_index_python import get_package_share_path
from launch.actions import GroupAction, IncludeLaunchDescription
from launch.logging import launch_config
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from robodyn_control.files import atomic_write
from robodyn_control.nodes.launching.processes import NodeSpec


def shared_file(*parts: str) -> Path:
    return get_package_share_path("robodyn").joinpath(*parts)


def generated_file(name: str, text: str) -> str:
    """Write into this launch's log folder, where the file can be read afterwards."""
    path = Path(launch_config.log_dir, name)
    with atomic_write(path) as file:
        file.write(text.encode())
    return str(path)


def launch_node(spec: NodeSpec, namespace: str, files: Sequence[Path] = (), **options: Any) -> Node:
    # launch would read text as YAML.
    values = {
        name: ParameterValue(value, value_type=str) if isinstance(value, str) else value
        for name, value in spec.plain_parameters().items()
    }
    return Node(
        package="robodyn",
        executable=spec.executable,
        exec_name=spec.executable,
        namespace=namespace or None,
        parameters=[*files, values],
        output="screen",
        **options,
    )


def state_publisher(urdf: str, namespace: str) -> Node:
    """Transforms stay in the namespace, since two arms may have links of the same name."""
    return Node(
        package="robot_state_publisher",
        executable="robot_state_publisher",
        namespace=namespace or None,
        parameters=[{"robot_description": ParameterValue(urdf, value_type=str)}],
        remappings=[("/tf", "tf"), ("/tf_static", "tf_static")],
    )


def view(**arguments: str) -> GroupAction:
    """``view.launch.py``, whose arguments do not leak into the including file's."""
    file = str(shared_file("launch", "view.launch.py"))
    return GroupAction([IncludeLaunchDescription(file, launch_arguments=arguments.items())])
