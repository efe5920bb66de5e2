"""The fabric of a probe: chosen stores are held back for as long as any other core can run.

When no core runs, the last to stop decides who goes on: the sleepers whose bytes have been stored
to, or else the held core of lowest rank. So a waiting core sees stores one at a time, and leaves at
the first that satisfies it. The host's scheduler has no say in any of this.
"""

from collections.abc import Callable
from math import inf

from mcore.core.spins import Spin, Stuck
from mcore.runtime.fabric.shared import (
    ACTIVE,
    DONE,
    HELD,
    POLLING_IN_VAIN,
    RELEASES,
    RUNNING,
    SLEEPING,
    STUCK,
    SharedFabric,
)

FIRST, LAST = -1, 1 << 30
"""Ranks before and after those of all stores."""
_IN_VAIN, _STORED_TO = 0, 1
"""What `_rank` holds for a sleeper."""


class Withholding(SharedFabric):
    def __init__(self, fabric: SharedFabric) -> None:
        vars(self).update(vars(fabric))
        self.begin(lambda: None)

    def begin(self, before_signal: Callable[[], None]) -> None:
        """Begin a block. `before_signal` is called before the core deals with any other."""
        self._before_signal = before_signal
        self._stores: set[tuple[int, int]] = set()
        """The bytes that this core has stored since it last stopped."""
        self._alone = False
        """Whether it was released for a store, and has given no other core cause to run since."""
        self._watched: tuple[float, float] = inf, -inf
        """While it is alone: bounds on the bytes that sleepers watch."""

    @property
    def releases(self) -> int:
        """Goes up whenever a held core is released, unless its rank is `FIRST`."""
        return self._header[RELEASES]

    @property
    def ended(self) -> bool:
        return bool(self._header[STUCK])

    def hold(self, rank: int) -> None:
        """Wait until no core can run, but for held cores of a higher rank."""
        me = self._me
        if self._alone and rank <= self._rank[me]:
            return
        with self._lock:
            self._rank[me] = rank
            self._stop(HELD)
        self._await("held back")
        sleepers = self._in_state(SLEEPING)
        lo = min((self._lo[worker] for worker in sleepers), default=inf)
        self._watched = lo, max((self._hi[worker] for worker in sleepers), default=-inf)
        self._alone = rank != LAST

    def stored(self, lo: int, hi: int) -> None:
        self._stores.add((lo, hi))
        if lo < self._watched[1] and self._watched[0] < hi:
            self._alone = False

    def end(self) -> None:
        """Make every core unwind."""
        with self._lock:
            self._end()

    def set_flag(self, actor: int, flag: int, mode: int) -> None:
        self._before_signal()
        self._alone = False
        super().set_flag(actor, flag, mode)

    def wait_flag(self, flag: int, rank: int = 0) -> bool:
        self._before_signal()
        return super().wait_flag(flag, rank)

    def pause(self, spin: Spin) -> bool:
        self._before_signal()
        me = self._me
        while True:
            with self._lock:
                # A core that stops later will find these bytes watched. One that has stopped has
                # finished its stores.
                if spin.changed():
                    return True
                self._note(spin)
                self._lo[me], self._hi[me], self._rank[me] = spin.lo, spin.hi, _IN_VAIN
                self._stop(SLEEPING)
            self._await(POLLING_IN_VAIN)
            if self._rank[me] == _IN_VAIN:
                return False

    def _await(self, why: str) -> None:
        if not self.ended:
            self._block()
        if self.ended:
            raise Stuck(why)

    def _stop(self, state: int) -> None:
        if self._stores:
            lo, hi = min(self._stores)[0], max(end for _, end in self._stores)
            for worker in self._in_state(SLEEPING):
                start, end = self._lo[worker], self._hi[worker]
                if start < hi and lo < end and any(a < end and start < b for a, b in self._stores):
                    self._rank[worker] = _STORED_TO
            self._stores.clear()
        self._alone = False
        super()._stop(state)

    def _settle(self) -> None:
        if self._header[ACTIVE] or self.ended:
            return
        sleepers = self._in_state(SLEEPING)
        next_ones = [worker for worker in sleepers if self._rank[worker] == _STORED_TO]
        if not next_ones and (held := self._in_state(HELD)):
            next_ones = [min(held, key=self._rank.__getitem__)]
            self._header[RELEASES] += self._rank[next_ones[0]] != FIRST
        if next_ones := next_ones or self._overtaking() or self._may_end_alone(sleepers):
            self._resume(next_ones)
            self._unblock(next_ones)
        else:
            self._end()

    def _end(self) -> None:
        self._header[STUCK] = 1
        states = enumerate(self._state[: self._count].tolist())
        self._unblock([worker for worker, state in states if state not in (RUNNING, DONE)])
