"""One round of requests to the workers, and all that may happen until they have answered."""

import pickle
import select
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf
from typing import Any

from mcore.runtime.system.limits import available_memory
from mcore.runtime.workers import messages
from mcore.runtime.workers.process import INTERRUPT, CoreProcess

_MEMORY_RESERVE = 0.15
"""A launch ends when only this share of the memory that it found is left. A core's trace grows for
as long as it runs, and on a small machine would meet the out-of-memory killer before its limit."""
TICK = 0.25
_GRACE_SECONDS = 0.25
"""Seconds that the other cores get to end by themselves after one has failed."""
_REPORT_SECONDS = 2.0
"""Seconds that interrupted cores get to say where they were."""


class Cut(Exception):
    """An exchange ended early, and its workers cannot be used again.

    `cause` is "died", "stopped", "timeout", "memory", "limit", "interrupt" or "failed". `answers`
    holds what workers said in time, and `fates` what became of those that could not.
    """

    def __init__(self, cause: str, answers: dict[int, Any], fates: dict[int, str]) -> None:
        self.cause, self.answers, self.fates = cause, answers, fates


class Exchange:
    """The host's side of one round. It calls `tick` while it waits, and stops if that is true."""

    def __init__(self, workers: Sequence[CoreProcess], tick: Callable[[], object] | None) -> None:
        self._workers, self._tick = workers, tick
        self._waiting: dict[int, int] = {}
        """The workers that have yet to answer, by their connection's descriptor."""
        self._answers: dict[int, Any] = {}
        self._fates: dict[int, str] = {}
        self._deadline, self._cause = inf, "timeout"
        self._halted: set[int] = set()
        self._most_memory = 0
        self._debugged: object = None

    def run(self, requests: dict[int, bytes], timeout: float | None) -> dict[int, Any]:
        """Send each worker its request, and return the answers. Raises `Cut` if that fails."""
        self._waiting = {self._workers[worker].descriptor: worker for worker in requests}
        try:
            for worker, request in requests.items():
                self._workers[worker].send(request)
            cause = self._collect(timeout or inf, watchful=True)
        except KeyboardInterrupt:
            cause = "interrupt"
        if not cause:
            return self._answers
        fates = dict(self._fates)
        self._signal(INTERRUPT)
        if not fates:
            self._collect(_REPORT_SECONDS, watchful=False)
        raise Cut(cause, self._answers, fates)

    def _collect(self, seconds: float, watchful: bool) -> str:
        """Receive until every worker has answered, or return why not."""
        waiting, poller, now = self._waiting, select.poll(), time.monotonic()
        for descriptor in waiting:
            poller.register(descriptor, select.POLLIN)
        self._deadline, next_tick = now + seconds, now + TICK
        while waiting:
            if now >= self._deadline:
                return self._cause
            if now >= next_tick:
                if watchful and (cause := self._inspect()):
                    return cause
                next_tick = now + TICK
            for descriptor, _ in poller.poll((min(self._deadline, next_tick) - now) * 1000):
                self._receive(descriptor)
                if watchful and self._fates:
                    return "died"
                if descriptor not in waiting:
                    poller.unregister(descriptor)
            now = time.monotonic()
        return ""

    def _receive(self, descriptor: int) -> None:
        # The worker leaves `_waiting` first, so that a message cut by Ctrl-C is not read on.
        worker = self._waiting.pop(descriptor)
        process = self._workers[worker]
        try:
            topic, *content = messages.decode(process.connection.recv_bytes())
        except (EOFError, OSError, pickle.UnpicklingError):
            self._fates[worker] = process.fate()
            return
        if topic == "answer":
            self._answers[worker] = content[0]
            return
        self._waiting[descriptor] = worker
        if topic == "print":
            _print(*content)
        elif topic == "flush":
            process.send(pickle.dumps(None))
        elif topic == "claim":
            self._debugged = self._debugged or content
            process.send(pickle.dumps(self._debugged == content))
        elif topic == "hold":
            self._hold(worker)
        elif topic == "failed":
            self._deadline, self._cause = (
                min(self._deadline, time.monotonic() + _GRACE_SECONDS),
                "failed",
            )

    def _inspect(self) -> str:
        """Look for a stopped worker or a lack of memory. Returns a cause for `Cut`, or nothing."""
        before = self._halted
        self._halted = {w for w in self._waiting.values() if self._workers[w].halted()}
        if stopped := before & self._halted:
            self._fates.update(dict.fromkeys(stopped, "was stopped by a signal"))
            return "stopped"
        memory = available_memory()
        self._most_memory = max(self._most_memory, memory)
        if memory < self._most_memory * _MEMORY_RESERVE:
            return "memory"
        return "limit" if self._tick and self._tick() else ""

    def _hold(self, worker: int) -> None:
        """Freeze the others, and the time limit, while the user debugs a worker."""
        started, process = time.monotonic(), self._workers[worker]
        self._signal(signal.SIGSTOP, but=worker)
        sys.stdout.flush()
        process.send(pickle.dumps(None))
        while True:
            with suppress(KeyboardInterrupt):  # Ctrl-C is for the debugger's prompt.
                if process.connection.poll(None):
                    break
        self._signal(signal.SIGCONT, but=worker)
        self._deadline += time.monotonic() - started

    def _signal(self, number: int, but: int | None = None) -> None:
        for worker in self._waiting.values():
            if worker != but:
                self._workers[worker].signal(number)


def _print(stream: str, core: str, text: str) -> None:
    getattr(sys, stream).write("".join(f"[{core}] {line}\n" for line in text.split("\n")))
