import math
import os
import signal
import socket
import subprocess
import sys
from functools import partial
from operator import methodcaller

import pytest

from robodyn_control import load_robot
from robodyn_control.errors import RobodynError
from robodyn_control.laws.nn.network import PRETRAINED
from robodyn_sim import parallel
from robodyn_sim.experiments.sweep import Sweep, compare
from robodyn_sim.parallel import Failure, Workers, advance

# Another process cannot import this module, so the tasks are calls of what it can import.
CALL = methodcaller("__call__")
ROOT_OF_4, ROOT_OF_9, DEATH = partial(math.sqrt, 4), partial(math.sqrt, 9), partial(os._exit, 3)
SWEEP = Sweep("scara", ["pid", "mba"], 0.3, swept={"limits.tracking_error": [1.0, 0.001]}, seeds=[0, 1])


@pytest.fixture(scope="module")
def two():
    with Workers(2) as workers:
        yield workers


@pytest.fixture(scope="module")
def serial_sweep():
    with Workers(1) as workers:
        return compare(SWEEP, workers)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    # On a busy computer a worker takes longer to restart than a local cluster usually waits for it.
    settings = {"scheduler.allowed-failures": 0, "deploy.lost-worker-timeout": "120s"}
    with (
        distributed.utils.dask.config.set({f"distributed.{name}": value for name, value in settings.items()}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
    ):
        yield cluster


def test_an_exception_costs_only_its_own_result(two):
    for workers in (Workers(1), two):
        first, bad, refused, last = workers.map(
            CALL, [ROOT_OF_4, partial(int, "x"), partial(load_robot, "nothing.urdf"), ROOT_OF_9]
        )
        assert (first, last) == (2, 3)
        assert bad.message.startswith("ValueError: invalid literal")
        assert "nothing.urdf" in refused.message and "Error" not in refused.message


def test_results_keep_their_order_and_progress_sums_to_the_costs(two):
    for workers in (Workers(1), two):
        told = []
        tasks = [ROOT_OF_4, partial(advance, 0.25), ROOT_OF_9]
        assert workers.map(CALL, tasks, told.append, costs=[1, 8, 3]) == [2, None, 3]
        assert sorted(told) == [1, 2, 3, 6]
        assert workers.map(CALL, []) == []


def test_the_work_is_shared(two, tmp_path):
    """Each of the two calls waits for the other."""
    os.mkfifo(pipe := tmp_path / "pipe")
    assert two.map(CALL, [pipe.read_text, partial(pipe.write_text, "both")]) == ["both", 4]


def test_processes_give_the_serial_results(two, serial_sweep):
    assert compare(SWEEP, two) == serial_sweep


def test_a_worker_in_another_folder_finds_the_files_that_parameters_name(tmp_path, monkeypatch):
    class Elsewhere(Workers):
        def map(self, *arguments):
            monkeypatch.chdir(tmp_path)
            return super().map(*arguments)

    monkeypatch.chdir(PRETRAINED)
    sweep = Sweep("scara", ["nn"], 0.05, {"nn.network": "scara_dense.npz"})
    assert compare(sweep, Elsewhere(1))["laws"]["nn"]["error_mm"] > 0


def test_a_process_that_dies_costs_only_its_own_result(two):
    results = two.map(CALL, [DEATH, ROOT_OF_4, ROOT_OF_9, ROOT_OF_4])
    assert results == [Failure("its process died"), 2, 3, 2]


def test_ctrl_c_ends_every_process_without_a_traceback():
    psutil = pytest.importorskip("psutil")
    script = """
import signal, time
from robodyn_sim.parallel import Workers
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with Workers(2) as workers:
        workers.map(time.sleep, [0, 600, 600], lambda done: print("started", flush=True))
except KeyboardInterrupt:
    print("interrupted")
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", script], text=True, start_new_session=True, **pipes
    ) as process:
        assert process.stdout.readline() == "started\n"
        children = [c for c in psutil.Process(process.pid).children() if "spawn_main" in str(c.cmdline())]
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60) == ("interrupted\n", "")
    assert len(children) == 2
    assert not any(child.is_running() for child in children)


@pytest.mark.parametrize(("arguments", "cause"), [((0,), "between 1"), ((2, "unused"), "not both")])
def test_bad_options_are_refused(arguments, cause):
    with pytest.raises(RobodynError, match=cause):
        Workers(*arguments)


def test_a_cluster_gives_the_serial_results(cluster, serial_sweep):
    assert serial_sweep["laws"]["pid"]["diverged_runs"] == 2
    with Workers(scheduler=cluster.scheduler_address) as workers:
        assert compare(SWEEP, workers) == serial_sweep
        assert workers.map(CALL, [os.getpid])[0] in [nanny.pid for nanny in cluster.workers.values()]
    assert len(cluster.scheduler.workers) == 2


def test_a_dask_worker_that_dies_costs_only_its_own_result(cluster):
    with Workers(scheduler=cluster.scheduler_address) as workers:
        results = workers.map(CALL, [DEATH, ROOT_OF_4, ROOT_OF_9, ROOT_OF_4])
    assert results == [Failure("its process died"), 2, 3, 2]


def test_a_scheduler_without_workers_is_named(monkeypatch):
    distributed = pytest.importorskip("distributed")
    options = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=options
    ) as empty:
        monkeypatch.setattr(parallel, "STARTUP", 0.1)
        with pytest.raises(RobodynError, match="has no workers"):
            Workers(scheduler=empty.scheduler_address)


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(parallel, "STARTUP", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(RobodynError, match=f"cannot reach the Dask scheduler {address}"):
            Workers(scheduler=address)


@pytest.mark.parametrize(
    "address", ["", "tcp://127.0.0.1:port", "tcp://127.0.0.1:99999", "smoke://127.0.0.1:1"]
)
def test_a_malformed_address_is_refused(address):
    pytest.importorskip("distributed")
    with pytest.raises(RobodynError, match="needs an address such as"):
        Workers(scheduler=address)
