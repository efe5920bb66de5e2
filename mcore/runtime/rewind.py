"""Putting GM back as it was before a launch, and keeping the launch's results meanwhile.

Ordinary arrays are copied in again. Arrays that change in place get back what the cores' undo logs
hold, which is every small store and the first few large ones.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from mcore.check.accesses import Accesses
from mcore.check.footprint import union
from mcore.core.undo import UndoLog
from mcore.runtime.arguments import Arguments
from mcore.runtime.interrupts import uninterrupted

UNDO_BUDGET = 1 << 31
"""The sum of the blocks' `UndoLog.budget`: 64 MiB of 32-byte stores, or 4 MiB of 512-byte ones."""


class Rewind:
    """Made after a launch's first run, from its accesses and each actor's undo log."""

    def __init__(
        self, arguments: Arguments, accesses: Accesses, logs: Mapping[int, UndoLog]
    ) -> None:
        self._arguments, self._accesses, self._gm = arguments, accesses, arguments.arena.bytes
        kept = [accesses.first_row[a] + np.array(log.accesses, int) for a, log in logs.items()]
        rows = np.concatenate([np.zeros(0, int), *kept])
        self._data = memoryview(b"".join([log.data for log in logs.values()]))
        lo, size = accesses.lo[rows], accesses.hi[rows] - accesses.lo[rows]
        # The oldest is put back last. Of equal ranges, only the oldest matters.
        order = np.argsort(accesses.stamp[rows], kind="stable")
        ranges = np.stack([lo, size], axis=1)[order]
        order = order[np.sort(np.unique(ranges, axis=0, return_index=True)[1])][::-1]
        self._old = np.stack([lo, size, size.cumsum() - size], axis=1)[order]
        self._results: list[tuple[int, bytes]] = []
        undone = np.zeros(len(accesses.lo), bool)
        undone[rows] = True
        self.lost = arguments.lost_reads(accesses, undone)
        """Which rows read bytes whose first contents are gone."""
        self.exact = not self.lost.any()

    def __call__(self) -> None:
        self._restore()
        for at, size, start in self._old.tolist():
            self._gm[at : at + size] = self._data[start : start + size]
        self._arguments.copy_in()

    @contextmanager
    def keeping_results(self) -> Iterator[None]:
        """Whatever runs inside the block, GM ends as the first run left it."""
        accesses = self._accesses
        stores = accesses.writes & (accesses.lo < accesses.hi)
        starts, ends = np.array(self._arguments.in_place, int).reshape(-1, 2).T
        spans = union(np.append(accesses.lo[stores], starts), np.append(accesses.hi[stores], ends))
        self._results = [(lo, self._gm[lo:hi]) for lo, hi in np.transpose(spans).tolist()]
        try:
            yield
        finally:
            with uninterrupted():
                self._arguments.copy_in()
                self._restore()
            self._results = []

    def _restore(self) -> None:
        for at, data in self._results:
            self._gm[at : at + len(data)] = data
