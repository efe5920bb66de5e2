"""A core's OS process: starting it apart from the host, talking to it, and ending it."""

import ctypes
import gc
import io
import os
import signal
import socket
import stat
import struct
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from itertools import zip_longest
from typing import Any

import multiprocess

CONTEXT = multiprocess.get_context("fork")

INTERRUPT = signal.SIGUSR1
"""The signal by which the host asks a core to stop and say where it is."""

_STALL_SECONDS = 20
_YOUNG_OBJECTS = 20_000
"""Most of what a core allocates is plans, which it keeps, so it looks for garbage less often."""
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


def die_with_parent() -> None:
    """Have Linux kill this process when the thread that started it ends."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Interrupted(BaseException):
    """The host has asked a core to stop and say where it is."""


class CoreProcess:
    """The host's handle on a fork of itself."""

    def __init__(self, pid: int, connection: Any) -> None:
        self.pid, self.connection = pid, connection
        self.descriptor: int = connection.fileno()
        self._exit_code: int | None = None

    def send(self, message: bytes) -> None:
        """Send a message. If the process has died, reading its answer will show that."""
        with suppress(OSError):
            self.connection.send_bytes(message)

    def halted(self) -> bool:
        """Whether a signal has stopped the process."""
        try:
            return os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT) is not None
        except ChildProcessError:
            return False

    def fate(self) -> str:
        """How the process ended, once it no longer answers."""
        self.kill()
        code = self._reap(0) or 0
        return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"

    def signal(self, number: int) -> None:
        if self._reap(os.WNOHANG) is None:  # Once it has been reaped, its id may be another's.
            os.kill(self.pid, number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)

    def close(self) -> None:
        """Wait until the process is gone, after `kill`."""
        self.connection.close()
        self._reap(0)

    def _reap(self, options: int) -> int | None:
        """The exit code, or None if the process still runs."""
        if self._exit_code is None:
            try:
                pid, status = os.waitpid(self.pid, options)
            except ChildProcessError:  # The host ignores SIGCHLD, or reaps its children itself.
                pid, status = self.pid, 0
            if pid:
                self._exit_code = os.waitstatus_to_exitcode(status)
        return self._exit_code


def fork(servers: Sequence[Callable[[Any], None]], started: list[CoreProcess]) -> None:
    """Add a process to `started` for each server, which is called there with its connection.

    After a fork, both sides copy each page that they write, and Python writes to every object that
    it uses. So the loop does nothing but fork: `multiprocess.Process` would copy 300 pages more.
    """
    for stream in sys.stdout, sys.stderr:
        with suppress(AttributeError, ValueError):
            stream.flush()
    host, pids = os.getpid(), list[int]()
    with ExitStack() as ends:
        pipes = [[*map(ends.enter_context, CONTEXT.Pipe())] for _ in servers]
        for ours, _ in pipes:
            _limit_stalls(ours.fileno())
        try:
            for serve, (_, theirs) in zip(servers, pipes):
                if not (pid := os.fork()):
                    try:
                        _main(host, serve, theirs)
                        os._exit(0)
                    except BaseException:
                        traceback.print_exc(file=sys.__stderr__)
                    finally:  # Even if that fails, a worker must never return into the host's code.
                        os._exit(1)
                pids.append(pid)
        finally:
            ends.pop_all()
            for pid, (ours, theirs) in zip_longest(pids, pipes):
                theirs.close()
                if pid:
                    started.append(CoreProcess(pid, ours))
                else:
                    ours.close()


def _main(host: int, serve: Callable[[Any], None], connection: Any) -> None:
    """The start of a worker: let go of all that belongs to the host, but die with the host."""
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    sys.settrace(None)
    sys.setprofile(None)
    die_with_parent()
    if os.getppid() != host:
        os._exit(0)
    # Under SCHED_BATCH a woken worker does not preempt its waker, which has more cores to wake.
    with suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    # A fork has none of the host's OpenMP threads, and torch would wait for them for ever.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # A pipe or socket of the host's that stayed open here would never reach its end of file.
    null, ours = os.open(os.devnull, os.O_RDWR), connection.fileno()
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > 2 and descriptor != ours:
            with suppress(OSError):
                if stat.S_IFMT(os.fstat(descriptor).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK):
                    os.dup2(null, descriptor)
    os.close(null)
    sys.stdin = io.StringIO()
    serve(connection)


def _limit_stalls(descriptor: int) -> None:
    """Keep a core that stops in the middle of a message from hanging the host."""
    end = socket.socket(fileno=descriptor)
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        end.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", _STALL_SECONDS, 0))
    end.setblocking(True)
    end.detach()
