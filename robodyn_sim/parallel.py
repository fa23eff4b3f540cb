"""Many runs at once, on local processes or on an existing Dask cluster, with the same results.

A function and its items travel by pickle, so the function must be importable. As with any use of
``multiprocessing``, a script needs its ``if __name__ == "__main__"``. The laws that were given to
``register_law`` travel with it.
"""

import multiprocessing
import os
import pickle
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from robodyn_control.errors import ParameterError, RobodynError, one_line
from robodyn_control.laws.registry import LAWS, describe, report

__all__ = ["Failure", "Workers"]

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_JOBS = 1024
CONNECT_SECONDS = 10.0
WORKER_SECONDS = 30.0
"""How long a scheduler may take to show its first worker."""

_listener: ContextVar[Callable[[float], object]] = ContextVar("listener", default=lambda share: None)


@dataclass(frozen=True)
class Failure:
    """Stands in for the result of a call that raised an exception, or whose process died."""

    message: str
    """The cause, in one line."""


@dataclass(frozen=True)
class _Advance:
    share: float


def advance(share: float) -> None:
    """Within a mapped function: say that this much more of the item is done, out of 1. This is optional."""
    _listener.get()(share)


class Workers:
    """Local processes, or a Dask cluster. Use it in a ``with``, which ends the work on Ctrl-C too.

    Args:
        jobs: How many local processes; by default one for each core. One job means this very process.
        scheduler: The address of an existing Dask cluster, to use instead.

    Raises:
        RobodynError: Both are given, ``jobs`` is out of range, or the cluster does not answer.
    """

    def __init__(self, jobs: int | None = None, scheduler: str | None = None) -> None:
        if jobs is not None and scheduler is not None:
            raise ParameterError("give --jobs or --scheduler, not both: a cluster uses all its workers")
        if jobs is not None and not 1 <= jobs <= MAX_JOBS:
            raise ParameterError(f"--jobs must be between 1 and {MAX_JOBS}, not {jobs}")
        self._pool = _Processes(jobs or _cores()) if scheduler is None else _Cluster(scheduler)

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.close()

    def map(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        progress: Callable[[float], object] | None = None,
        costs: Sequence[float] | None = None,
    ) -> list[Result | Failure]:
        """Call a function on each item.

        Args:
            function: It must be importable.
            items: They travel by pickle.
            progress: Is told the cost of the work done since its last call.
            costs: Of each item; by default 1. The largest start first, so that the workers finish together.

        Returns:
            The results in the items' order, with a ``Failure`` for each call that raised or died.
        """
        items = list(items)
        cost = [1.0] * len(items) if costs is None else costs
        order = sorted(range(len(items)), key=lambda index: -cost[index])
        left = [1.0] * len(items)
        results: list[Any] = [None] * len(items)

        def receive(index: int, message: object) -> None:
            share = left[index]
            if isinstance(message, _Advance):
                share = min(share, message.share)
            else:
                results[index] = message
            left[index] -= share
            if progress:
                progress(share * cost[index])

        self._pool.run(function, [(index, items[index]) for index in order], receive)
        return results


_Tasks = list[tuple[int, Any]]
_Receiver = Callable[[int, object], None]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _attempt(
    function: Callable[[Any], Any], item: Any, send: Callable[[object], object] | None = None
) -> Any:
    token = _listener.set(lambda share: send and send(_Advance(share)))
    try:
        return function(item)
    except Exception as error:
        return Failure(describe(error))
    finally:
        _listener.reset(token)


def _with_laws(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """``function``, for a process that lacks the laws that were registered in this one."""
    packed = {}
    for name, law in LAWS.registered.items():
        try:
            packed[name] = _pack(law)
        except Exception as cause:
            report(f"the law {name} cannot be sent to a worker, so give it an entry point: {describe(cause)}")
    return partial(_call_with_laws, packed, function) if packed else function


def _pack(law: type) -> bytes:
    """A class with its code, since a worker cannot import it from a notebook or from another host."""
    import cloudpickle

    with ExitStack() as stack:
        if module := sys.modules.get(law.__module__):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(law)


def _call_with_laws(packed: dict[str, bytes], function: Callable[[Any], Any], item: Any) -> Any:
    LAWS.discover()
    for name, data in packed.items():
        # A law that this worker cannot load fails its own runs, as an unknown law, and no others.
        with suppress(Exception):
            law = pickle.loads(data)
            LAWS.remove(name)
            LAWS.add(law)
    return function(item)


def _serve(pipe: Connection) -> None:
    """A local worker. It ends when its parent does."""
    with suppress(EOFError, OSError):
        while True:
            function, item = pipe.recv()
            pipe.send(_attempt(function, item, pipe.send))


class _Processes:
    """Each process has its own pipe. In a ``ProcessPoolExecutor`` one that died would end all the others."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._processes: dict[Any, Any] = {}
        """By the pipe that leads to each."""

    def run(self, function: Callable[[Any], Any], tasks: _Tasks, receive: _Receiver) -> None:
        if self._jobs == 1 or len(tasks) == 1:
            for index, item in tasks:
                receive(index, _attempt(function, item, partial(receive, index)))
            return
        function, waiting = _with_laws(function), deque(tasks)
        busy: dict[Any, int] = {}
        while waiting or busy:
            while len(self._processes) < min(self._jobs, len(busy) + len(waiting)):
                self._start()
            for pipe in [pipe for pipe in self._processes if pipe not in busy][: len(waiting)]:
                busy[pipe], item = waiting.popleft()
                with suppress(ConnectionError):  # A dead process is noticed below.
                    pipe.send((function, item))
            for pipe in wait(list(busy)):
                message = self._read(pipe)
                receive(busy[pipe] if isinstance(message, _Advance) else busy.pop(pipe), message)

    def close(self) -> None:
        for pipe in list(self._processes):
            self._end(pipe)

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,), daemon=True)
        # A child inherits the mask, so Ctrl-C reaches only the parent. Starting the tracker would clear it.
        resource_tracker.ensure_running()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            process.start()
            self._processes[ours] = process
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()

    def _read(self, pipe: Any) -> object:
        try:
            return pipe.recv()
        except (EOFError, OSError):
            self._processes[pipe].join(1.0)
            return Failure(f"its process died with exit code {self._end(pipe)}")

    def _end(self, pipe: Any) -> int:
        process = self._processes.pop(pipe)
        process.kill()
        process.join()
        pipe.close()
        return process.exitcode


class _Cluster:
    """Someone else's cluster: closing cancels our tasks, and leaves its workers running."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as cause:
            raise RobodynError("--scheduler needs Dask: pip install 'dask[distributed]'") from cause
        try:
            # A client that fails on a malformed address takes long to close, and prints a traceback.
            _, port = distributed.comm.addressing.get_address_host_port(address)
        except ValueError:
            port = 0
        if not 0 < port < 2**16:
            raise ParameterError(
                f"--scheduler needs an address such as tcp://127.0.0.1:8786, not '{address}'"
            )
        self._dask = distributed
        try:
            self._client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as cause:
            raise RobodynError(f"cannot reach the Dask scheduler {address}: {one_line(cause)}") from cause
        try:
            self._require_workers(address)
        except BaseException:
            self.close()
            raise

    def run(self, function: Callable[[Any], Any], tasks: _Tasks, receive: _Receiver) -> None:
        sent = _with_laws(function)
        # Dask would look inside a list or a tuple for tasks of its own; a partial hides the item from it.
        futures = {
            self._client.submit(partial(_attempt, sent, item), pure=False, priority=-rank): (index, item)
            for rank, (index, item) in enumerate(tasks)
        }
        retries = []
        for future in self._dask.as_completed(futures, loop=self._client.loop):
            task = futures.pop(future)
            try:
                result = future.result()
            except self._dask.KilledWorker:
                if len(tasks) > 1:
                    retries.append(task)
                    continue
                result = Failure("its Dask worker died")
            except Exception as error:
                result = Failure(f"the cluster lost it: {one_line(error)}")
            receive(task[0], result)
        # Dask fails every task that was queued on a worker that died. Run alone, only the cause fails.
        for task in retries:
            self.run(function, [task], receive)

    def close(self) -> None:
        self._client.close()

    def _require_workers(self, address: str) -> None:
        try:
            self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError as cause:
            raise RobodynError(f"the Dask scheduler {address} has no workers") from cause
        specs = [self._client.run_on_scheduler(find_spec, "robodyn_sim")]
        if not all([*specs, *self._client.run(find_spec, "robodyn_sim").values()]):
            raise RobodynError(f"install robodyn on the Dask scheduler {address} and on all its workers")
