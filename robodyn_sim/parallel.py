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
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeVar

from robodyn_control.errors import ParameterError, RobodynError, one_line
from robodyn_control.laws.registry import LAWS, describe, report
from robodyn_control.nodes.common.settings import STARTUP

__all__ = ["Failure", "Workers"]

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_JOBS = 1024

_running = threading.local()
"""The ``index`` of this thread's item, and how to ``tell`` the caller of its progress, if there is a way."""


@dataclass(frozen=True)
class Failure:
    """Stands in for the result of a call that raised an exception, or whose process died."""

    message: str
    """The cause, in one line."""


def advance(share: float) -> None:
    """Within a mapped function: say that this much more of the item is done, out of 1. This is optional."""
    if tell := getattr(_running, "tell", None):
        tell((_running.index, share))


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
        self._open = ExitStack()
        self._client = None if scheduler is None else _connect(scheduler)
        self.count: int = sum(self._client.nthreads().values()) if self._client else jobs or _cores()
        """How many calls run at once."""
        self._executor: Executor | None = None

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.close()
        if self._client:
            self._client.close()  # This cancels our tasks, and leaves the cluster running.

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
        cost, left = [1.0] * len(items) if costs is None else costs, [1.0] * len(items)
        order = sorted(range(len(items)), key=lambda index: -cost[index])

        def tell(news: tuple[int, float]) -> None:
            index, share = news[0], min(news[1], left[news[0]])
            left[index] -= share
            if progress and share:
                progress(share * cost[index])

        if self._client or min(self.count, len(items)) > 1:
            laws = _registered_laws()
            # Dask would look inside a list or a tuple for tasks of its own; a partial hides the item from it.
            results = self._run({k: partial(_attempt, function, k, items[k], laws) for k in order}, tell)
        else:
            results, _running.tell = {}, tell
            try:
                for index in order:
                    results[index] = _attempt(function, index, items[index], {})
                    tell((index, 1.0))
            finally:
                _running.tell = None
        return [results[index] for index in range(len(items))]

    def _start(self) -> Executor:
        """With a pipe that brings its processes' progress. They end when that is closed."""
        self._pipe, theirs = multiprocessing.Pipe()
        context = multiprocessing.get_context("spawn")
        self._executor = executor = (
            self._client.get_executor(pure=False)
            if self._client
            else self._open.enter_context(ProcessPoolExecutor(self.count, context, _serve, (theirs,)))
        )
        self._open.enter_context(theirs)
        self._open.enter_context(self._pipe)
        self._open.callback(setattr, self, "_executor", None)
        return executor

    def _run(self, calls: Mapping[int, Callable[[], Any]], tell: Callable[[Any], None]) -> dict[int, Any]:
        executor = self._executor or self._start()
        # A new process inherits the mask, so Ctrl-C reaches only this one.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            waiting = {executor.submit(call): index for index, call in calls.items()}
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        results: dict[int, Any] = {}
        while waiting:
            done = wait(waiting, 0.1).done
            while self._pipe.poll():
                tell(self._pipe.recv())
            for future in done:
                index, error = waiting.pop(future), future.exception()
                if not (isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"):
                    results[index] = Failure(describe(error)) if error else future.result()
                    tell((index, 1.0))
        # A process that dies takes other calls with it. They run again in halves, until the cause is alone.
        if lost := [index for index in calls if index not in results]:
            self._open.close()
            if len(calls) == 1:
                tell((lost[0], 1.0))
                return {lost[0]: Failure("its process died")}
            for half in (lost[: len(lost) // 2], lost[len(lost) // 2 :]):
                results |= self._run({index: calls[index] for index in half}, tell)
        return results


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _serve(pipe: Any) -> None:
    """Begin a local worker, which ends at once when its parent closes ``pipe``, or dies."""
    _running.tell = pipe.send
    threading.Thread(target=lambda: (pipe.poll(None), os._exit(0)), daemon=True).start()


def _attempt(function: Callable[[Any], Any], index: int, item: Any, laws: Mapping[str, bytes]) -> Any:
    _running.index = index
    for name, packed in laws.items():
        # A law that this worker cannot load fails its own runs, as an unknown law, and no others.
        with suppress(Exception):
            LAWS.discover()
            law = pickle.loads(packed)
            LAWS.remove(name)
            LAWS.add(law)
    try:
        return function(item)
    except Exception as error:
        return Failure(describe(error))


def _registered_laws() -> dict[str, bytes]:
    """Each class with its code, since a worker cannot import it from a notebook or from another host."""
    packed = {}
    for name, law in LAWS.registered.items():
        try:
            import cloudpickle

            with ExitStack() as stack:
                if module := sys.modules.get(law.__module__):
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
                packed[name] = cloudpickle.dumps(law)
        except Exception as cause:
            report(f"the law {name} cannot be sent to a worker, so give it an entry point: {describe(cause)}")
    return packed


def _connect(address: str) -> Any:
    """A client of someone else's cluster, which has workers with robodyn."""
    try:
        import distributed
    except ImportError as cause:
        raise RobodynError("--scheduler needs Dask: pip install 'dask[distributed]'") from cause
    port = 0
    # A client that fails on a malformed address takes long to close, and prints a traceback.
    with suppress(ValueError):
        _, port = distributed.comm.addressing.get_address_host_port(address)
    if not 0 < port < 2**16:
        raise ParameterError(f"--scheduler needs an address such as tcp://127.0.0.1:8786, not '{address}'")
    with ExitStack() as unless_usable:
        try:
            client = distributed.Client(address, timeout=STARTUP, set_as_default=False)
        except (OSError, ValueError, TypeError) as cause:
            raise RobodynError(f"cannot reach the Dask scheduler {address}: {one_line(cause)}") from cause
        unless_usable.callback(client.close)
        try:
            client.wait_for_workers(1, timeout=STARTUP)
        except TimeoutError as cause:
            raise RobodynError(f"the Dask scheduler {address} has no workers") from cause
        on_workers = client.run(find_spec, "robodyn_sim").values()
        if not (client.run_on_scheduler(find_spec, "robodyn_sim") and all(on_workers)):
            raise RobodynError(f"install robodyn on the Dask scheduler {address} and on all its workers")
        unless_usable.pop_all()
    return client
