"""Learns in a second process, for a mode that every command passes through.

A thread would share the interpreter's lock with the loop. On a busy computer it is often put aside while it
holds that lock, and the arm then waits for it.
"""

import os
import pickle
import signal
import subprocess
import sys
import weakref
from contextlib import suppress

from robodyn_control.laws.servo.law import ServoLaw
from robodyn_control.modes.stretches import Job


class LearningProcess:
    """It starts with the first job, and ends with this object or with the program."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._returned: ServoLaw | None = None
        self._failed = False

    def run(self, job: Job, law: ServoLaw) -> ServoLaw:
        """What ``job`` makes of ``law``. If the process is lost, the calling thread does the work."""
        if self._failed:
            return job.run(law)
        try:
            child = self._child = self._child or self._start()
            assert child.stdin and child.stdout
            pickle.dump((job, None if law is self._returned else law), child.stdin)
            child.stdin.flush()
            self._returned = law = pickle.load(child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as cause:
            self._failed = True
            job.run(law).messages.append(f"the learning process is lost ({cause}), so this one learns")
        return law

    def _start(self) -> "subprocess.Popen[bytes]":
        env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-c", f"import {__name__} as this; this.serve()"]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env)
        weakref.finalize(self, _end, child)
        if hasattr(os, "sched_setscheduler"):  # It has inherited any real-time priority of the loop.
            os.sched_setscheduler(child.pid, os.SCHED_OTHER, os.sched_param(0))
        return child


def _end(child: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), child:
        child.kill()


def serve() -> None:
    """The process itself. It keeps the law, with all that has been computed from its blocks."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # After Ctrl-C, the program may still want the last jobs.
    law = None
    with suppress(EOFError, BrokenPipeError):
        while True:
            job, given = pickle.load(sys.stdin.buffer)
            pickle.dump(law := job.run(given or law), sys.stdout.buffer)
            sys.stdout.buffer.flush()
