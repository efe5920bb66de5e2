"""The worker processes of a device: forked when needed, kept while they are fresh."""

import os
import pickle
import select
import signal
import socket
import struct
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

import multiprocess
from threadpoolctl import ThreadpoolController

from mcore.chip import Chip
from mcore.runtime.arena import available_memory
from mcore.runtime.board import Board
from mcore.runtime.freshness import Snapshot
from mcore.runtime.interrupts import uninterrupted
from mcore.runtime.worker import INTERRUPT, Worker

T = TypeVar("T")

_CONTEXT = multiprocess.get_context("fork")
_REMEMBERED = 64
"""How many kernels and argument classes stay warm."""
_LAST_MEMORY = 0.15
"""A launch ends when only this share of the memory that it found is left. A core's trace grows for
as long as it runs, so an endless loop would otherwise meet the out-of-memory killer."""
_TICK = 0.25
_STALL = 20
_GRACE = 0.25
"""Seconds that the other cores get to end by themselves after one has failed."""
_LAST_WORDS = 2.0
"""Seconds that interrupted cores get to say where they were."""


@cache
def _forker(pid: int) -> "SimpleQueue[Callable[[], None]]":
    jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        while True:
            jobs.get()()

    threading.Thread(target=serve, name="mcore-forker", daemon=True).start()
    return jobs


def _on_lasting_thread(job: Callable[[], T]) -> T:
    """A worker dies with the thread that forked it.

    The main thread is best: under Python 3.13.0, a signal cannot stop a loop in another's child.
    """
    if threading.current_thread() is threading.main_thread():
        return job()
    done: SimpleQueue[T] = SimpleQueue()
    _forker(os.getpid()).put(lambda: done.put(job()))
    return done.get()


_blas = cache(ThreadpoolController)


class Cut(Exception):
    """An exchange with the workers ended early, and they are gone.

    `cause` is "died", "stopped", "timeout", "memory", "interrupt" or "failed". `answers` holds what
    workers said in time, and `fates` what became of those that could not.
    """

    def __init__(self, cause: str, answers: dict[int, Any], fates: dict[int, str]) -> None:
        self.cause, self.answers, self.fates = cause, answers, fates


class Pool:
    def __init__(self, chip: Chip, gm: Any) -> None:
        self._chip, self._gm = chip, gm
        self._host = os.getpid()
        self._processes: list[Any] = []
        self._connections: list[Any] = []
        self._snapshots: dict[int, Snapshot] = {}
        self._board: Board | None = None

    @property
    def board(self) -> Board:
        if self._board is None:
            self._board = Board(_CONTEXT, self._chip.cube_cores + self._chip.vector_cores)
        return self._board

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self._processes]

    def prepare(self, code: Sequence[object], workers: int) -> None:
        """Have `workers` processes that see `code` as the host does now."""
        known = self._snapshots
        if not all(id(each) in known and known[id(each)].holds() for each in code) or self._ended():
            self.close()
            for each in code:
                known.pop(id(each), None)
                known[id(each)] = Snapshot(each)
        if len(self._processes) >= workers:
            return
        # Workers forked now would differ from the others in anything that has changed since.
        wanted = set(map(id, code))
        for age, (key, snapshot) in enumerate(reversed(list(known.items()))):
            if key not in wanted and (age >= _REMEMBERED or not snapshot.holds()):
                del known[key]
        with uninterrupted():
            error = _on_lasting_thread(lambda: self._fork(workers))
        if error is not None:
            self.close()
            raise OSError(f"cannot start {workers} core processes: {error}") from error

    def _ended(self) -> bool:
        """Whether a worker has gone while idle."""
        poller = select.poll()
        for connection in self._connections:
            poller.register(connection.fileno(), select.POLLIN)
        return bool(poller.poll(0))

    def _fork(self, workers: int) -> BaseException | None:
        # Workers inherit the mask, so neither signal can hit one before it has its handlers.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, INTERRUPT])
        try:
            with _blas().limit(limits=1), warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
                for index in range(len(self._processes), workers):
                    _need_descriptors()
                    ours, theirs = _CONTEXT.Pipe()
                    self._connections.append(ours)
                    _limit_stalls(ours.fileno())
                    with theirs:
                        worker = Worker(
                            index, theirs, self._chip, self._gm, self.board, self._snapshots
                        )
                        process = _CONTEXT.Process(target=worker.serve, daemon=True)
                        process.start()
                    self._processes.append(process)
        except Exception as error:
            return error
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return None

    def exchange(
        self,
        requests: dict[int, bytes],
        timeout: float | None = None,
        tick: Callable[[], None] | None = None,
    ) -> dict[int, Any]:
        """Send each worker its request, and return the answers. Raises `Cut` if that fails."""
        answers: dict[int, Any] = {}
        fates: dict[int, str] = {}
        waiting = {self._connections[worker].fileno(): worker for worker in requests}
        try:
            try:
                for worker, request in requests.items():
                    with suppress(OSError):
                        self._connections[worker].send_bytes(request)
                cause = self._collect(waiting, answers, fates, timeout, tick)
            except KeyboardInterrupt:
                cause = "interrupt"
            if not cause:
                return answers
            for worker in waiting.values():
                os.kill(self._processes[worker].pid, INTERRUPT)
            if cause not in ("died", "stopped"):
                self._collect(waiting, answers, {}, _LAST_WORDS, None, patient=True)
        except BaseException:
            self.close()
            raise
        self.close()
        raise Cut(cause, answers, fates)

    def _collect(
        self,
        waiting: dict[int, int],
        answers: dict[int, Any],
        fates: dict[int, str],
        timeout: float | None,
        tick: Callable[[], None] | None,
        patient: bool = False,
    ) -> str:
        """Receive until every worker has answered, or return why not."""
        poller, now = select.poll(), time.monotonic()
        for descriptor in waiting:
            poller.register(descriptor, select.POLLIN)
        deadline, cause = now + (timeout or float("inf")), "timeout"
        next_tick, halted = now + _TICK, set[int]()
        most_memory, claims = 0, dict[str, object]()
        while waiting:
            for descriptor, _ in poller.poll(max(min(deadline, next_tick) - now, 0) * 1000):
                # Should Ctrl-C cut this message short, the worker is not listened to again.
                worker = waiting.pop(descriptor)
                try:
                    topic, *content = pickle.loads(self._connections[worker].recv_bytes())
                except (EOFError, OSError, pickle.UnpicklingError):
                    fates[worker] = self._fate(worker)
                    topic = "died"
                if topic not in ("answer", "died"):
                    waiting[descriptor] = worker
                if topic == "print":
                    _print(*content)
                elif topic == "flush":
                    self._reply(worker, None)
                elif topic == "claim":
                    self._reply(worker, claims.setdefault(topic, content) == content)
                elif topic == "hold":
                    deadline += self._hold(worker, set(waiting.values()) - {worker})
                elif topic == "failed":
                    deadline, cause = min(deadline, time.monotonic() + _GRACE), "failed"
                else:
                    poller.unregister(descriptor)
                    if topic == "answer":
                        answers[worker] = content[0]
                    elif not patient:
                        return "died"
            now = time.monotonic()
            if waiting and now >= deadline:
                return cause
            if waiting and now >= next_tick and not patient:
                before, halted = halted, set(filter(self._halted, waiting.values()))
                if before & halted:
                    fates.update(dict.fromkeys(before & halted, "was stopped by a signal"))
                    return "stopped"
                most_memory = max(most_memory, memory := available_memory())
                if memory < most_memory * _LAST_MEMORY:
                    return "memory"
                if tick:
                    tick()
            if now >= next_tick:
                next_tick = now + _TICK
        return ""

    def _reply(self, worker: int, answer: object) -> None:
        with suppress(BrokenPipeError):
            self._connections[worker].send_bytes(pickle.dumps(answer))

    def _hold(self, worker: int, others: set[int]) -> float:
        """Freeze the others while the user debugs a worker. Returns the seconds that it took."""
        started, pids = time.monotonic(), [self._processes[other].pid for other in others]
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        sys.stdout.flush()
        self._reply(worker, None)
        while True:
            with suppress(KeyboardInterrupt):  # Ctrl-C is for the debugger's prompt.
                if self._connections[worker].poll(None):
                    break
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
        return time.monotonic() - started

    def _halted(self, worker: int) -> bool:
        flags = os.WSTOPPED | os.WNOHANG | os.WNOWAIT
        try:
            return os.waitid(os.P_PID, self._processes[worker].pid, flags) is not None
        except ChildProcessError:
            return False

    def _fate(self, worker: int) -> str:
        process = self._processes[worker]
        process.kill()
        process.join()
        code = process.exitcode or 0
        return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"

    def close(self) -> None:
        """End every worker. The next launch forks new ones."""
        if os.getpid() != self._host or not self._connections:
            return
        with uninterrupted():
            for process in self._processes:
                process.kill()
            for connection in self._connections:
                connection.close()
            for process in self._processes:
                process.join()
                with suppress(ValueError):
                    process.close()
            self._processes, self._connections, self._board = [], [], None


def _need_descriptors() -> None:
    """Fail now if there are too few for a worker, since `Process.start` would leak some."""
    with ExitStack() as spare:
        for _ in range(8):
            spare.callback(os.close, os.open(os.devnull, os.O_RDONLY))


def _limit_stalls(descriptor: int) -> None:
    """Keep a core that stops in the middle of a message from hanging the host."""
    end = socket.socket(fileno=descriptor)
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        end.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", _STALL, 0))
    end.setblocking(True)
    end.detach()


def _print(stream: str, core: str, text: str) -> None:
    getattr(sys, stream).write("".join(f"[{core}] {line}\n" for line in text.split("\n")))
