"""What the cores of a launch share besides GM: flag counters, and who waits for what.

A deadlock is detected by counting: it is the moment when no core runs and one still waits.
"""

import mmap
import time
from collections.abc import Sequence
from typing import Any

from mcore.grid import TO_CUBE, TO_VECTOR, USER_FLAGS, Grid

FLAGS, MODES = USER_FLAGS + 2, TO_VECTOR + 2
_DOORBELL = USER_FLAGS
"""The flag that tells a cube core of a new message."""
_SLOTS, _SLOT_BYTES = 32, 1 << 14
"""Each worker's ring of messages."""
_RUNNING, _DONE, _POLLING = 0, -1, -2
"""A worker's state. While it waits for a flag, the state is the flag's id plus one."""

_ACTIVE, _STUCK, _PROGRESS, _BLOCKS_DONE, _HEADER = range(5)
"""The words of the header, and its length. `_ACTIVE` counts the cores that run, `_STUCK` marks a
deadlock, and `_PROGRESS` goes up whenever a core may have written what another polls for."""
_BUSY_POLLS = 16
"""A core sleeps between polls once this many in a row have found nothing new."""
_HOPELESS_POLLS = 300
"""A core counts as waiting for ever after this many polls with no progress on any core."""
_POLL_SECONDS = 0.0002


class Stuck(BaseException):
    """Unwinds a core whose wait can never end."""


class SharedFabric:
    """A core's `Fabric`, in memory that all the workers share.

    The host makes it before any fork. `join` then tells each worker's copy which worker it serves.
    """

    def __init__(self, context: Any, workers: int) -> None:
        self._workers = workers
        sizes = [
            _HEADER,
            workers,
            workers,
            workers,
            workers,
            workers * FLAGS,
            workers * FLAGS * MODES,
        ]
        self._memory = mmap.mmap(-1, 8 * sum(sizes))
        words, tables = memoryview(self._memory).cast("q"), []
        for size in sizes:
            tables.append(words[:size])
            words = words[size:]
        self._header, self._state, self._polls, self._sent, self._read = tables[:5]
        # Each receiver's flag counters, and how often each sender has set a flag in each mode.
        self._counters, self._sets = tables[5:]
        self._mail = mmap.mmap(-1, workers * _SLOTS * _SLOT_BYTES)
        self._lock = context.Lock()._semlock
        self._wake = [context.Semaphore(0)._semlock for _ in range(workers)]
        self.atomic_lock = context.Lock()._semlock
        self._me = self._count = self._progress = 0
        self._grid = Grid(1, 0, 1)
        self._routes: dict[int, tuple[range, range]] = {}

    def reset(self, workers: int) -> None:
        self._memory[:] = bytes(len(self._memory))
        self._header[_ACTIVE] = workers

    @property
    def blocks_done(self) -> int:
        return self._header[_BLOCKS_DONE]

    def join(self, worker: int, workers: int, grid: Grid) -> None:
        self._me, self._count, self._grid, self._progress = worker, workers, grid, 0
        self._routes.clear()

    def set_flag(self, actor: int, flag: int, mode: int) -> None:
        if self._grid.actors > self._count:
            return  # Blocks of a later round have not started, so the flag can never complete.
        if mode not in self._routes:
            self._routes[mode] = self._grid.route(actor, mode)
        senders, receivers = self._routes[mode]
        row, sets, state = (flag * MODES + mode) * self._workers, self._sets, self._state
        woken = []
        with self._lock:
            sets[row + actor] = count = sets[row + actor] + 1
            if min(sets[row + senders.start : row + senders.stop]) < count:
                return
            for receiver in receivers:
                if state[receiver] == flag + 1:
                    state[receiver] = _RUNNING
                    woken.append(receiver)
                else:
                    self._counters[receiver * FLAGS + flag] += 1
            self._header[_ACTIVE] += len(woken)
        self._unblock(woken)

    def wait_flag(self, flag: int) -> None:
        counter = self._me * FLAGS + flag
        with self._lock:
            if self._counters[counter]:
                self._counters[counter] -= 1
                return
            self._header[_PROGRESS] += 1
            # A kernel may wait again while it unwinds, and then no core is left to wake it.
            unwinding = self._header[_STUCK]
            self._stop(flag + 1)
        if not unwinding:
            self._block()
        if self._header[_STUCK]:
            what = f"cross-core flag {flag}" if flag < USER_FLAGS else "a Matmul's other core"
            raise Stuck(f"waiting for {what}")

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

    def pause(self, polls: int) -> None:
        """Sleep between polls. Raises `Stuck` once all remaining cores wait in vain."""
        header, me = self._header, self._me
        if polls == 1:
            with self._lock:
                header[_PROGRESS] += 1
        if polls < _BUSY_POLLS:
            return
        with self._lock:
            # `_polls` holds the progress last seen and the polls since then, in one number.
            if self._progress != header[_PROGRESS]:
                self._progress = header[_PROGRESS]
                self._polls[me] = self._progress * _HOPELESS_POLLS * 2
            if self._polls[me] % (_HOPELESS_POLLS * 2) < _HOPELESS_POLLS:
                self._polls[me] += 1
            self._stop(_POLLING)
        self._nap()
        with self._lock:
            self._state[me] = _RUNNING
            header[_ACTIVE] += 1
        if header[_STUCK]:
            raise Stuck("polling GM for a value that no core can still write")

    def finish_block(self, last: bool) -> None:
        with self._lock:
            self._header[_BLOCKS_DONE] += 1
            if last:
                self._header[_PROGRESS] += 1
                self._stop(_DONE)

    def _stop(self, state: int) -> None:
        """Stop running. The last core to stop ends the waits that nothing else can end."""
        header = self._header
        self._state[self._me] = state
        header[_ACTIVE] -= 1
        if header[_ACTIVE] or header[_STUCK]:
            return
        states = self._state[: self._count].tolist()
        hopeless = (2 * header[_PROGRESS] + 1) * _HOPELESS_POLLS
        if any(s == _POLLING and polls != hopeless for s, polls in zip(states, self._polls)):
            return
        header[_STUCK] = 1
        self._unblock([worker for worker, each in enumerate(states) if each > 0])

    def _ready(self) -> list[int]:
        """The workers that can go on, if only to unwind from a deadlock."""
        states, stuck = self._state[: self._count].tolist(), self._header[_STUCK]
        return [w for w, state in enumerate(states) if state != _DONE and (state <= 0 or stuck)]

    def _block(self) -> None:
        self._wake[self._me].acquire()

    def _unblock(self, workers: list[int]) -> None:
        for worker in workers:
            self._wake[worker].release()

    def _nap(self) -> None:
        time.sleep(_POLL_SECONDS)
