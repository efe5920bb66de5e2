"""Putting GM back as it was before a launch, and keeping the launch's results meanwhile.

Ordinary arrays are copied in again. Arrays that change in place get back what the cores' undo logs
hold, which is every scalar store, most small copies and the first few large ones.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from mcore.check.accesses import Accesses
from mcore.check.intervals import union
from mcore.core.undo import STAMPED, UndoLog
from mcore.runtime.gm.arguments import Arguments
from mcore.runtime.system.interrupts import uninterrupted
from mcore.trace import Kind

UNDO_BUDGET = 1 << 29
"""The sum of the budgets of the blocks' `UndoLog`: 16 MiB of 32-byte copies, or 1 MiB of 512."""


class Inputs:
    """A full copy of a launch's arguments, for a caller that knows beforehand that it may rerun."""

    def __init__(self, arguments: Arguments) -> None:
        gm = self._gm = arguments.arena.bytes
        self._saved = [(start, gm[start:end]) for _, start, end in arguments.ranges]

    def restore(self) -> None:
        for start, data in self._saved:
            self._gm[start : start + len(data)] = data


class Rewind:
    """Made after a launch's first run, from its accesses and each actor's undo log."""

    def __init__(
        self, arguments: Arguments, accesses: Accesses, logs: Mapping[int, UndoLog]
    ) -> None:
        self._arguments, self._accesses, self._gm = arguments, accesses, arguments.arena.bytes
        entries = [
            (int(accesses.first_row[actor]) + access, at, old)
            for actor, log in logs.items()
            for access, at, old in log.entries
        ]
        self._old = [(int(accesses.stamp[row]), at, old) for row, at, old in entries]
        for log in logs.values():
            self._old += np.frombuffer(log.stamped, STAMPED).tolist()
        # The oldest is put back last.
        self._old.sort(key=lambda entry: -entry[0])
        self._results: list[tuple[int, bytes]] = []
        undone = accesses.each(lambda step: bool(logs) and step.kind is not Kind.WORK)
        undone[[row for row, _, _ in entries]] = True
        self.lost = arguments.lost_reads(accesses, undone)
        """Which rows read bytes whose first contents are gone."""
        self.exact = not self.lost.any()

    def __call__(self) -> None:
        self._restore()
        for _, at, old in self._old:
            self._gm[at : at + len(old)] = old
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
