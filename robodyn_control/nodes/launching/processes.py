"""Nodes as child processes, for where ``ros2 launch`` is not installed."""

import json
import signal
import subprocess
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robodyn_control.errors import RobodynError
from robodyn_control.nodes.common.settings import POLL, STARTUP


class NodeSpec(NamedTuple):
    """One of robodyn's nodes. The executable's name is the node's."""

    executable: str
    parameters: Mapping[str, Any] = {}

    def plain_parameters(self) -> dict[str, Any]:
        """In the types that ROS carries. It has no empty list, and no list of mixed types."""
        values = {name: np.asarray(value).tolist() for name, value in self.parameters.items()}
        return {n: "" if v == [] else str(v) if isinstance(v, Path) else v for n, v in values.items()}

    def command(self) -> list[str]:
        """The command line. More ROS arguments can follow it."""
        from ament_index_python import PackageNotFoundError, get_package_prefix

        try:
            program = Path(get_package_prefix("robodyn"), "lib", "robodyn", self.executable)
        except (PackageNotFoundError, OSError) as cause:
            raise RobodynError(
                "ROS does not find robodyn: run 'make build', then source scripts/activate.sh"
            ) from cause
        command = [str(program), "--ros-args"]
        for name, value in self.plain_parameters().items():
            command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        return command


def end_processes(processes: Iterable["subprocess.Popen[Any]"]) -> None:
    """Interrupt the processes and wait for them. One that does not end in time is killed."""
    processes = list(processes)
    deadline = time.monotonic() + STARTUP
    try:
        for process in processes:
            process.send_signal(signal.SIGTERM)
            process.send_signal(signal.SIGCONT)
        while time.monotonic() < deadline and any(process.poll() is None for process in processes):
            time.sleep(POLL)
    finally:
        for process in processes:
            process.kill()
            process.wait()
