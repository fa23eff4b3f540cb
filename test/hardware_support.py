"""``hardware.launch.py`` under the real ``ros2 launch``, with the real controller_manager."""

import os
import shutil
import signal
import time
from contextlib import suppress
from importlib.util import find_spec

import numpy as np
import psutil
from ament_index_python import get_package_prefix, get_packages_with_prefixes
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from ros_support import PATIENCE

from robodyn_control.nodes.common.messages import seconds
from robodyn_control.nodes.common.settings import EFFORT_CONTROLLER
from robodyn_msgs.msg import ControllerStatus

LAUNCH = ("ros2launch", "launch_ros", "robot_state_publisher")
ROS2_CONTROL = (
    *LAUNCH,
    "controller_manager",
    "forward_command_controller",
    "joint_state_broadcaster",
    "joint_trajectory_controller",
    "joint_state_topic_hardware_interface",
)


def lacking(*packages):
    """Why a test that needs these ROS packages cannot run here; empty if it can."""
    installed = get_packages_with_prefixes()
    missing = [name for name in packages if name not in installed and not find_spec(name)]
    missing += [] if shutil.which("ros2") else ["ros2cli"]
    return f"needs the ROS packages {', '.join(missing)}" if missing else ""


def program(package, name):
    return f"{get_package_prefix(package)}/lib/{package}/{name}"


class Launch:
    """One launch file, ended with ``ros`` as Ctrl-C would end it."""

    def __init__(self, ros, file="hardware.launch.py", shared_memory=False, **arguments):
        self.ros = ros
        if not shared_memory:
            ros.avoid_shared_memory()
        self.prefix = f"/{arguments['namespace']}" if "namespace" in arguments else ""
        words = [f"{name}:={value}" for name, value in arguments.items()]
        # A shell's background job inherits an ignored SIGINT.
        self.process = ros.run("env", "--default-signal=INT", "ros2", "launch", "robodyn", file, *words)
        self.statuses = ros.listen(ControllerStatus, f"{self.prefix}/controller/status")
        ros.callback(self.end)

    @property
    def status(self):
        return self.statuses[-1]

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def node(self, executable):
        return next(c for c in self.children() if any(w.endswith(f"/{executable}") for w in c.cmdline()[:2]))

    def wait_for(self, condition, what, patience=PATIENCE):
        def met():
            assert self.process.poll() is None, f"the launch ended before {what}"
            return self.statuses and condition()

        return self.ros.wait_for(met, what, patience)

    def wait_until_held(self):
        """Either mode's last step before it can be activated."""
        self.wait_for(lambda: self.status.position or "holds the arm" in self.process.output, "a held arm")

    def wait_until_running(self):
        self.wait_for(lambda: self.status.active and self.status.position, "an active controller")

    def run_for(self, duration):
        """In the states' time."""
        end = seconds(self.status.header.stamp) + duration
        self.wait_for(lambda: seconds(self.status.header.stamp) > end, "time to pass", PATIENCE + duration)

    def transition(self, name):
        step = Transition(id=getattr(Transition, f"TRANSITION_{name.upper()}"))
        return self.ros.call(ChangeState, f"{self.prefix}/controller/change_state", transition=step).success

    def resume(self):
        """In torque mode. The watchdog deactivates a controller that it first discovers while active."""

        def driving():
            if not self.status.active:
                self.transition("activate")
                time.sleep(0.3)
            return self.active_controllers() == {EFFORT_CONTROLLER}

        self.wait_for(lambda: not self.status.active, "an inactive controller")
        self.wait_for(driving, "the controller to drive the arm")
        self.wait_until_running()

    def active_controllers(self):
        from controller_manager_msgs.srv import ListControllers

        listed = self.ros.call(
            ListControllers, f"{self.prefix}/controller_manager/list_controllers"
        ).controller
        return {each.name for each in listed if each.state == "active"} - {"joint_state_broadcaster"}

    def tip_error(self, last):
        """The mean over the ``last`` seconds, in m, as the encoders see it."""
        start = seconds(self.status.header.stamp) - last
        return np.mean([each.tip_error for each in self.statuses if seconds(each.header.stamp) > start])

    def end(self):
        if self.process.poll() is not None:
            return
        children = self.children()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.resume()
        os.kill(self.process.pid, signal.SIGINT)
        deadline = time.monotonic() + 20
        while self.process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
