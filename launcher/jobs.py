"""Jobs: processes that run users' code for a campaign, so that its crash or hang is only a result.

A job is a new interpreter, so a long-lived Dask worker never runs yesterday's operator.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pkgutil import resolve_name
from typing import Any, NoReturn

BUILD_SECONDS = 900
"""The patience for a compiler, or for the imports of a reference."""

_PATH = os.pathsep.join(map(os.path.abspath, sys.path))
"""Where modules are found, before an operator's own directory joins in."""
_EXIT_SECONDS = 5
_IDLE_SECONDS = 300
"""A job that hears nothing for this long ends, as its campaign may have been killed."""


class Lost(Exception):
    """A job died, or was ended because it did not answer. `note` is what it last announced."""

    def __init__(self, message: str, hung: bool, note: Any) -> None:
        super().__init__(message)
        self.hung, self.note = hung, note


class Over(Exception):
    """The campaign has ended."""


class _Job:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-Pc", f"import {__name__} as job; job.serve({theirs.fileno()})"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # The other CPUs have jobs of their own, so a reference gets one thread.
                env=os.environ
                | {"PYTHONPATH": _PATH, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
                process_group=0,  # Ctrl-C is for the campaign, which then ends its jobs.
            )
        self._used = time.monotonic()
        self.note: Any = None

    @property
    def usable(self) -> bool:
        return self.process.poll() is None and time.monotonic() - self._used < _IDLE_SECONDS / 2

    def call(self, function: str, arguments: tuple[Any, ...], patience: float) -> Any:
        self.note = None
        try:
            self._connection.send((function, arguments))
            while self._connection.poll(patience):
                more, answer = self._connection.recv()
                if more is None:
                    self._used = time.monotonic()
                    return answer
                patience, self.note = more, answer
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):  # It closes its files before it ends.
                self.process.wait(_EXIT_SECONDS)
            status = self.end()
            how = f"status {status}" if status >= 0 else signal.Signals(-status).name
            raise Lost(f"ended with {how}", False, self.note) from None
        self.end()
        raise Lost(f"did not return in {patience:g} s", True, self.note)

    def end(self) -> int:
        """Its group holds whatever it has started, such as a compiler."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        return self.process.wait()


_jobs: dict[tuple[str, int], _Job] = {}
_ended: set[str] = set()
_lock = threading.Lock()


def call(campaign: str, function: str, *arguments: Any, patience: float, keep: bool = True) -> Any:
    """Call "module:function" in this thread's job, which stays for the next call if `keep`."""
    key = campaign, threading.get_ident()
    with _lock:
        if campaign in _ended:
            raise Over
        if key in _jobs and not _jobs[key].usable:
            _jobs.pop(key).end()
        job = _jobs[key] = _jobs.get(key) or _Job()
    try:
        return job.call(function, arguments, patience)
    finally:
        if not keep:
            with _lock:
                _jobs.pop(key, None)
            job.end()


def notes() -> list[Any]:
    """What the jobs of this process last announced."""
    with _lock:
        return [job.note for job in _jobs.values() if job.note is not None]


def end(campaign: str) -> None:
    """End the campaign's jobs on this machine, and with them their cores."""
    with _lock:
        _ended.add(campaign)
        for key in [key for key in _jobs if key[0] == campaign]:
            _jobs.pop(key).end()


# Inside a job

_caller: "list[Connection[Any, Any]]" = []


def announce(patience: float, note: Any = None) -> None:
    """Tell the caller how many seconds to wait for the next word, and what is under way."""
    for connection in _caller:
        connection.send((patience, note))


def answer_and_end(answer: Any) -> NoReturn:
    """For a call that cannot return."""
    for connection in _caller:
        connection.send((None, answer))
    os._exit(0)


def serve(descriptor: int) -> None:
    from launcher.options import mute_warnings
    from mcore.runtime.workers.process import die_with_parent

    die_with_parent()
    mute_warnings()
    os.set_inheritable(descriptor, False)
    _caller.append(connection := Connection(descriptor))
    with suppress(EOFError, BrokenPipeError):
        while connection.poll(_IDLE_SECONDS):
            function, arguments = connection.recv()
            connection.send((None, resolve_name(function)(*arguments)))
