"""What the cores of a launch share besides GM: flag counters, and who waits for what.

A deadlock is detected by counting: it is the moment when no core runs and one still waits.
"""

import mmap
import time
from collections.abc import Sequence
from typing import Any

from mcore.core.spins import Spin, Stuck
from mcore.grid import FLAGS, TO_CUBE, USER_FLAGS, Grid, is_library_flag, name_flag
from mcore.runtime.fabric.inboxes import Inboxes

_MODES = TO_CUBE
"""The modes in which a flag can have several senders."""
_DOORBELL = USER_FLAGS
"""The flag that tells a cube core of a new message."""
_SLOTS, _SLOT_BYTES = 32, 1 << 14
"""Each worker's ring of messages."""
_COLUMNS = 15
"""How many tables have one word for each worker."""
RUNNING, DONE, SLEEPING, HELD = 0, -1, -2, -3
"""A worker's state. While it waits for a flag, the state is the flag's id plus one."""

ACTIVE, STUCK, _STOPS, _BLOCKS_DONE, RELEASES, _HEADER = range(6)
"""The words of the header, and its length. `ACTIVE` counts the cores that run, `STUCK` marks a
deadlock, and `_STOPS` goes up whenever a core stops, having perhaps written what others poll."""
_FIRST_NAP, _LAST_NAP = 0.0001, 0.001
"""Seconds between a sleeping core's looks at GM."""
_BRIEF_SPIN = 1 << 12
"""Of the cores in one loop, only the first spins for longer than this, until it gets out."""
POLLING_IN_VAIN = "polling GM for a value that no core can still write"


class SharedFabric:
    """A core's `Fabric`, in memory that all the workers share.

    The host makes it before any fork. `join` then tells each worker's copy which worker it serves.
    """

    def __init__(self, context: Any, workers: int, inbox_bytes: int) -> None:
        self._workers = workers
        sizes = [_HEADER, workers * FLAGS, workers * USER_FLAGS * _MODES, *[workers] * _COLUMNS]
        self._memory = mmap.mmap(-1, 8 * sum(sizes))
        words, tables = memoryview(self._memory).cast("q"), []
        for size in sizes:
            tables.append(words[:size])
            words = words[size:]
        # Each receiver's flag counters, and how often each sender has set a flag in each mode.
        self._header, self._counters, self._sets = tables[:3]
        self._state, self._sent, self._read, self._steps, self._accesses = tables[3:8]
        # For a sleeping core: `_STOPS` at its last look, and its `Spin.loop` and `Spin.spun`.
        self._looked, self._loop, self._spun = tables[8:11]
        # For `Withholding`: the bytes that a sleeping core watches, and each core's place in line.
        self._lo, self._hi, self._rank = tables[11:14]
        # The `rank` of a core's wait, which becomes -1 to let the core past it.
        self._wait_rank = tables[14]
        # For `wait_any`, a bit for each further flag. A core that is let past keeps those set.
        self._further = tables[17].cast("B").cast("Q")
        self._mail = mmap.mmap(-1, workers * _SLOTS * _SLOT_BYTES)
        self._lock = context.Lock()._semlock
        self._wake = [context.Semaphore(0)._semlock for _ in range(workers)]
        self.atomic_lock = context.Lock()._semlock
        self.threads_lock = context.Lock()._semlock
        self.inboxes = Inboxes(inbox_bytes, tables[15], tables[16], context.Lock()._semlock)
        self._me = self._count = self.patience = 0
        self._grid = Grid(1, 0, 1)
        self._routes: dict[int, tuple[range, range]] = {}

    def reset(self, workers: int) -> None:
        self._memory[:] = bytes(len(self._memory))
        self._header[ACTIVE] = workers
        for wake in self._wake[:workers]:
            while wake.acquire(False):
                pass  # A core that was unwinding did not need its wake-up.

    @property
    def blocks_done(self) -> int:
        return self._header[_BLOCKS_DONE]

    @property
    def progress(self) -> tuple[int, int]:
        """As last published: the running blocks' steps, and how many of those are accesses."""
        return sum(self._steps), sum(self._accesses)

    def publish(self, steps: int, accesses: int) -> None:
        self._steps[self._me], self._accesses[self._me] = steps, accesses

    def join(self, worker: int, workers: int, grid: Grid, patience: int) -> None:
        self._me, self._count, self._grid, self.patience = worker, workers, grid, patience
        self._routes.clear()

    def set_flag(self, actor: int, flag: int, mode: int) -> None:
        if self._grid.actors > self._count:
            return  # Blocks of a later round have not started, so the flag can never complete.
        if mode not in self._routes:
            self._routes[mode] = self._grid.route(actor, mode)
        senders, receivers = self._routes[mode]
        row, sets, state = (flag * _MODES + mode) * self._workers, self._sets, self._state
        woken = []
        with self._lock:
            if mode < _MODES:
                sets[row + actor] = count = sets[row + actor] + 1
                if min(sets[row + senders.start : row + senders.stop]) < count:
                    return
            for receiver in receivers:
                if state[receiver] == flag + 1:
                    state[receiver] = RUNNING
                    woken.append(receiver)
                else:
                    self._counters[receiver * FLAGS + flag] += 1
            self._header[ACTIVE] += len(woken)
        self._unblock(woken)

    def wait_flag(self, flag: int, rank: int = 0) -> bool:
        counter = self._me * FLAGS + flag
        with self._lock:
            if self._counters[counter]:
                self._counters[counter] -= 1
                return True
            # A kernel may wait again while it unwinds, and then no core is left to wake it.
            unwinding = self._header[STUCK]
            self._wait_rank[self._me] = rank
            self._stop(flag + 1)
        if not unwinding:
            self._block()
        if self._header[STUCK]:
            what = "a Matmul's other core" if is_library_flag(flag) else name_flag(flag)
            raise Stuck(f"waiting for {what}")
        return self._wait_rank[self._me] >= 0

    def wait_any(self, flags: Sequence[int], rank: int) -> int | None:
        me = self._me
        self._further[me] = sum(1 << flag for flag in flags[1:])
        try:
            if self.wait_flag(flags[0], rank):
                return flags[0]
            came = self._further[me]
        finally:
            self._further[me] = 0
        return next((f for f in flags if came >> f & 1 and self.wait_flag(f)), None)

    def send(self, message: bytes) -> None:
        me = self._me
        at = (me * _SLOTS + self._sent[me] % _SLOTS) * _SLOT_BYTES
        assert self._sent[me] - self._read[me] < _SLOTS and len(message) + 2 <= _SLOT_BYTES
        self._mail[at : at + 2 + len(message)] = len(message).to_bytes(2) + message
        with self._lock:
            self._sent[me] += 1
        self.set_flag(me, _DOORBELL, TO_CUBE)

    def receive(self, senders: Sequence[int]) -> tuple[int, bytes]:
        while True:
            with self._lock:
                waiting = [each for each in senders if self._sent[each] > self._read[each]]
            for sender in waiting:
                at = (sender * _SLOTS + self._read[sender] % _SLOTS) * _SLOT_BYTES + 2
                message = self._mail[at : at + int.from_bytes(self._mail[at - 2 : at])]
                self._read[sender] += 1
                return sender, message
            self.wait_flag(_DOORBELL)

    def pause(self, spin: Spin) -> bool:
        """Sleep until `spin.changed()`, or return False once no other core can bring that about.

        Raises `Stuck` if all remaining cores wait in vain.
        """
        header, state, me, nap = self._header, self._state, self._me, _FIRST_NAP
        with self._lock:
            self._note(spin)
            self._stop(SLEEPING)
        while not header[STUCK]:
            stops = header[_STOPS]
            changed = spin.changed()
            if changed or state[me] == RUNNING or self._looked[me] != stops:
                with self._lock:
                    if changed and state[me] == SLEEPING:
                        self._resume([me])
                    self._looked[me] = stops
                    self._settle()
                    if state[me] == RUNNING:
                        return changed
            self._nap(nap)
            nap = min(2 * nap, _LAST_NAP)
        raise Stuck(POLLING_IN_VAIN)

    def finish_block(self, last: bool) -> None:
        self.publish(0, 0)
        with self._lock:
            self._header[_BLOCKS_DONE] += 1
            if last:
                self._stop(DONE)

    def _note(self, spin: Spin) -> None:
        self._loop[self._me], self._spun[self._me] = spin.loop, int(min(spin.spun, self.patience))

    def _stop(self, state: int) -> None:
        self._state[self._me] = state
        self._header[ACTIVE] -= 1
        self._header[_STOPS] += 1
        self._settle()

    def _resume(self, workers: list[int]) -> None:
        for worker in workers:
            self._state[worker] = RUNNING
        self._header[ACTIVE] += len(workers)

    def _settle(self) -> None:
        """If no core runs, let a spin go on that may end by itself. With none, it is a deadlock."""
        header = self._header
        if header[ACTIVE] or header[STUCK]:
            return
        sleepers = self._in_state(SLEEPING)
        if any(self._looked[worker] != header[_STOPS] for worker in sleepers):
            return
        if overtaking := self._overtaking():
            self._resume(overtaking)
            self._unblock(overtaking)
        elif spinning := self._may_end_alone(sleepers):
            self._resume(spinning)
        else:
            header[STUCK] = 1
            self._unblock([w for w, state in enumerate(self._state[: self._count]) if state > 0])

    def _in_state(self, state: int) -> list[int]:
        return [w for w, each in enumerate(self._state[: self._count].tolist()) if each == state]

    def _overtaking(self) -> list[int]:
        """The cores that go on without their flags: those for which another flag has come, or else
        those of the lowest rank.
        """
        waiting = [w for w in range(self._count) if self._state[w] > 0]
        came = {w: self._further[w] and self._further[w] & self._set_flags(w) for w in waiting}
        lowest = min(filter(None, (self._wait_rank[w] for w in waiting)), default=None)
        workers = [w for w in waiting if came[w]] or [
            w for w in waiting if self._wait_rank[w] == lowest
        ]
        for worker in workers:
            self._wait_rank[worker], self._further[worker] = -1, came[worker]
        return workers

    def _set_flags(self, worker: int) -> int:
        """A bit for each of the worker's counters that is above zero."""
        return sum(1 << flag for flag in range(FLAGS) if self._counters[worker * FLAGS + flag])

    def _may_end_alone(self, sleepers: list[int]) -> list[int]:
        first = {self._loop[worker]: worker for worker in reversed(sleepers)}.values()
        brief = min(_BRIEF_SPIN, self.patience)
        return [w for w in sleepers if self._spun[w] < (self.patience if w in first else brief)]

    def _ready(self) -> list[int]:
        """The workers that can go on, if only to unwind from a deadlock."""
        states, stuck = self._state[: self._count].tolist(), self._header[STUCK]
        return [w for w, state in enumerate(states) if state != DONE and (state <= 0 or stuck)]

    def _block(self) -> None:
        self._wake[self._me].acquire()

    def _unblock(self, workers: list[int]) -> None:
        for worker in workers:
            self._wake[worker].release()

    def _nap(self, seconds: float) -> None:
        time.sleep(seconds)
