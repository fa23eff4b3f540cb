"""The ``ros`` fixture gives a test a ROS domain of its own. ``-m ros`` selects the tests that use it.

Under pytest-xdist those tests run first, one at a time, in one worker. They keep real time, so all other
tests run at a lower priority, on whatever processor time they leave.
"""

import os
from pathlib import Path

import pytest

BACKGROUND = 10
"""The niceness of a worker that runs no more ROS tests: about a tenth of a node's share of a busy core."""
COMPATIBILITY = (
    *("control/estimation", "control/learning", "control/models", "control/robot", "control/trajectories"),
    *("control/laws/nn", "control/laws/test_checks.py", "control/laws/wavelet", "control/test_files.py"),
    *("cli/test_check.py", "cli/test_excite.py", "cli/test_train.py", "test_examples.py"),
)
"""With the ROS tests, ``-m compatibility``: the numerical code, and short runs of every law and mode.

CI repeats these with other versions of ROS 2, NumPy and SciPy. The rest are mostly longer runs of that code.
"""


def pytest_configure(config):
    config.addinivalue_line("markers", "compatibility: CI repeats it with other versions of the libraries")
    config.addinivalue_line("markers", "ros: runs nodes over DDS")
    config.addinivalue_line("markers", "xdist_group: tests that share a worker")
    # The tests start some fifty Pythons, and each would compile robodyn and rclpy anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if os.environ.get("ROBODYN_REQUIRE_ROS"):
        import ros_support  # noqa: F401  (so that the run fails where the ROS tests would skip)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"ros", "shared_ros"} & set(item.fixturenames):
            item.add_marker("ros")
        if _uses_ros(item) or any(item.path.is_relative_to(Path(__file__).parent / p) for p in COMPATIBILITY):
            item.add_marker("compatibility")
        # A file's tests stay together, so that a run that they share is made once.
        item.add_marker(pytest.mark.xdist_group("ros" if _uses_ros(item) else item.path.stem))
    items.sort(key=_uses_ros, reverse=True)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One for the ROS tests, which mostly wait, and one for each core. Each takes seconds to start."""
    return 1 + min(os.cpu_count(), 8)


def pytest_runtest_setup(item):
    if "PYTEST_XDIST_WORKER" in os.environ and not _uses_ros(item):
        os.nice(max(0, BACKGROUND - os.nice(0)))


def _uses_ros(item):
    return item.get_closest_marker("ros") is not None


def _session(folder):
    pytest.importorskip("rclpy", reason="no ROS 2: run 'make build', then source scripts/activate.sh")
    from ros_support import Ros

    with Ros(folder) as session:
        yield session


@pytest.fixture
def ros(tmp_path):
    yield from _session(tmp_path)


@pytest.fixture(scope="module")
def shared_ros(tmp_path_factory):
    """One domain for a module's tests, which can then share nodes."""
    yield from _session(tmp_path_factory.mktemp("ros"))


@pytest.fixture
def own_laws():
    """The laws that a test registers are forgotten after it."""
    from robodyn_control.laws import LAWS

    before = set(LAWS)
    yield
    for name in set(LAWS) - before:
        LAWS.remove(name)
