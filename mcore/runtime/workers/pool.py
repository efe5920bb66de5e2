"""The worker processes of a device: forked when needed, kept while they are fresh."""

import os
import select
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from contextvars import copy_context
from functools import cache, lru_cache
from queue import SimpleQueue
from typing import Any, TypeVar
from weakref import WeakSet

import numpy as np
from threadpoolctl import ThreadpoolController

from mcore.chip import Chip
from mcore.runtime.fabric.shared import SharedFabric
from mcore.runtime.freshness.snapshot import Snapshot
from mcore.runtime.kernel import Defined, defined
from mcore.runtime.system import limits
from mcore.runtime.system.interrupts import uninterrupted
from mcore.runtime.workers.exchange import Exchange
from mcore.runtime.workers.process import CONTEXT, INTERRUPT, CoreProcess, fork
from mcore.runtime.workers.worker import Worker

T = TypeVar("T")

_REMEMBERED = 256
"""How many kernels and argument classes stay warm."""
_AHEAD_BYTES = 1 << 18
"""`_snapshot_ahead` skips a kernel that reaches more: its snapshot is slow and holds data."""


@cache
def _forker(pid: int) -> "SimpleQueue[Callable[[], None]]":
    jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        while True:
            jobs.get()()

    threading.Thread(target=serve, name="mcore-forker", daemon=True).start()
    return jobs


def _on_lasting_thread(job: Callable[[], T]) -> T:
    """Run `job` on a thread that lasts, since a worker dies with the thread that forked it.

    The main thread is best: under Python 3.13.0, a signal cannot stop a loop in a process that
    another thread forked.
    """
    if threading.current_thread() is threading.main_thread():
        return job()
    done: SimpleQueue[T] = SimpleQueue()
    context = copy_context()
    _forker(os.getpid()).put(lambda: done.put(context.run(job)))
    return done.get()


def _surroundings() -> object:
    """What even trusted libraries depend on: the working directory, and how numpy prints."""
    try:
        return os.getcwd(), np.get_printoptions()
    except FileNotFoundError:
        return None, np.get_printoptions()


@lru_cache(1)
def _thread_pools(torch: bool) -> ThreadpoolController:
    """The pools of BLAS and OpenMP. Finding them is slow, so only torch's arrival repeats it."""
    return ThreadpoolController()


def _need_threads(count: int) -> None:
    """Fail now if a limit leaves no room for `count` more threads.

    OpenBLAS starts its threads again after a fork. If it cannot, it acts as if on Ctrl-C.
    """
    done = threading.Event()
    with ExitStack() as started:
        for _ in range(count):
            (thread := threading.Thread(target=done.wait)).start()
            started.callback(thread.join)
            started.callback(done.set)


class Pool:
    """The workers, and a snapshot of each kernel and argument class that they inherited."""

    def __init__(self, chip: Chip, gm: Any) -> None:
        self._chip, self._gm = chip, gm
        self._host = os.getpid()
        self._processes: list[CoreProcess] = []
        self._snapshots: dict[int, Snapshot] = {}
        self._fabric: SharedFabric | None = None
        self._seen_ahead: WeakSet[Defined] = WeakSet()
        self._fork_seconds = 0.0
        self.generation = 0
        """How many times the workers have been ended."""
        self._surroundings = _surroundings()

    @property
    def fabric(self) -> SharedFabric:
        if self._fabric is None:
            chip = self._chip
            inbox = max(chip.ub_bytes, chip.l1_bytes) if chip.arch.shared_buffers else 0
            self._fabric = SharedFabric(CONTEXT, chip.cube_cores + chip.vector_cores, inbox)
        return self._fabric

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self._processes]

    def prepare(self, code: Sequence[object], workers: int) -> None:
        """Have `workers` processes that see `code`, a kernel and more, as the host does now."""
        known = self._snapshots
        surroundings = _surroundings()
        fresh = all(id(each) in known and known[id(each)].holds() for each in code)
        if not fresh or surroundings != self._surroundings or self._ended():
            another = self._processes and id(code[0]) not in known
            self.close()  # No worker may outlive a new snapshot, even if Ctrl-C comes in between.
            self._surroundings = surroundings
            if another:
                self._snapshot_ahead(code[0])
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
        started = time.perf_counter()
        with uninterrupted():
            if all(known[key].trusted for key in wanted):
                error = _on_lasting_thread(lambda: self._fork(workers))
            else:  # These workers end with the launch, and may need this thread's own values.
                error = self._fork(workers)
        self._fork_seconds = time.perf_counter() - started
        if error is not None:
            self.close()
            limit = limits.in_force("-v") + "; see ulimit -u and -n, and the container's pids.max"
            raise OSError(f"cannot start {workers} core processes: {error}{limit}") from error

    def _snapshot_ahead(self, kernel: object) -> None:
        """Take snapshots of kernels that have not been launched yet, for as long as a fork takes.

        A program that launches a second kernel will launch more, and each would cost a new fork.
        The kernels defined after this one come first, and then those before it.
        """
        deadline = time.perf_counter() + self._fork_seconds
        kernels = [each for reference in defined.keyrefs() if (each := reference())]
        at = next((i for i, each in enumerate(kernels) if each is kernel), 0)
        unknown = [
            each
            for each in (*kernels[at:], *reversed(kernels[:at]))
            if id(each) not in self._snapshots and each not in self._seen_ahead
        ]
        for each in unknown[: _REMEMBERED // 2]:
            self._seen_ahead.add(each)
            with suppress(Exception):  # Its own launch will say what is wrong with it.
                if (snapshot := Snapshot(each, _AHEAD_BYTES)).holds():
                    for cls in each.prepare():
                        if id(cls) not in self._snapshots:
                            self._snapshots[id(cls)] = Snapshot(cls, _AHEAD_BYTES)
                    self._snapshots[id(each)] = snapshot
            if time.perf_counter() > deadline:
                return

    def _ended(self) -> bool:
        """Whether a worker has gone while idle."""
        poller = select.poll()
        for process in self._processes:
            poller.register(process.descriptor, select.POLLIN)
        return bool(poller.poll(0))

    def _fork(self, workers: int) -> BaseException | None:
        # Workers inherit the mask, so neither signal can hit one before it has its handlers.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, INTERRUPT])
        try:
            pools = _thread_pools("torch" in sys.modules)
            threads = sum(pool["num_threads"] - 1 for pool in pools.info())
            with pools.limit(limits=1), warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
                try:
                    shared = self._chip, self._gm, self.fabric, self._snapshots
                    new = range(len(self._processes), workers)
                    fork([Worker(index, *shared).serve for index in new], self._processes)
                    _need_threads(threads)
                except Exception:
                    self.close()
                    raise
        except Exception as error:
            return error
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return None

    def exchange(
        self, requests: dict[int, bytes], timeout: float | None, tick: Callable[[], object] | None
    ) -> dict[int, Any]:
        """Each worker's answer to its request. Should anything go wrong, the workers end."""
        try:
            return Exchange(self._processes, tick).run(requests, timeout)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """End every worker. The next launch forks new ones."""
        if os.getpid() != self._host or not self._processes:
            return
        with uninterrupted():
            for process in self._processes:
                process.kill()
            for process in self._processes:
                process.close()
            self._processes, self._fabric = [], None
            self.generation += 1
