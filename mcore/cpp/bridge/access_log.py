"""From the accesses that C++ has logged to a core's steps. access_log.cpp is the other end."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mcore.core.core import Core
from mcore.core.spins import MAX_TURN
from mcore.cpp.bridge.library import access_log
from mcore.cpp.protocol.grants import LogRecord, Progression
from mcore.region import Integers, Scattered
from mcore.trace import Step

_RECORD_WORDS, _ROW_BYTES = ctypes.sizeof(LogRecord) // 8, ctypes.sizeof(Progression)
_FIRST_STALL, _LAST_STALL = 1 << 10, 1 << 22
"""How many accesses to no new element make a stall. The number doubles with each one."""
_KEPT_STEPS, _KEPT_ROWS = 4096, 64
"""How many folded steps are kept for loops that repeat them, and how large they may be."""


class _Source(NamedTuple):
    step: Step
    locate: Callable[[int], None]


class SavedRecord(NamedTuple):
    """A record that is kept for later, with a copy of its progressions."""

    site: int
    offset: int
    accesses: int
    table: bytes

    def columns(self, itemsize: int) -> list[Integers]:
        return _columns(self.table or bytes(Progression(itemsize, itemsize, 1)))


def _columns(progressions: Any) -> list[Integers]:
    return list(np.frombuffer(progressions, np.int64).reshape(-1, _ROW_BYTES // 8).T)


class LogReader:
    """Takes in the log for one core."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._log, records = access_log()
        self._words: Any = memoryview(records).cast("B").cast("q")
        self.waiting: Any = memoryview(self._log).cast("B").cast("q")
        """Its first item is true if there is something to take in. It is quick to test."""
        self._numbers: dict[Step, int] = {}
        self._sources: list[_Source] = []
        self._folded: dict[tuple[int, int, bytes], Step] = {}
        self._latest = 0
        """Where the steps of the latest long stretch begin in the core's."""
        self.saved: list[SavedRecord] | None = None
        """While a SIMT function runs, its records are put here and not announced."""

    def number(self, step: Step) -> int:
        """The number under which C++ logs a scalar access with this step."""
        if step not in self._numbers:
            log = self._core.offsets if step.gm is None else self._core.addresses
            self._numbers[step] = len(self._sources)
            self._sources.append(_Source(step, log.append))
        return self._numbers[step]

    def begin(self) -> None:
        self._log.stall_after = _FIRST_STALL

    def take_in(self, last: bool = False) -> None:
        """Announce the accesses. Nothing is granted while the core has observers."""
        core, waiting = self._core, self.waiting
        words = iter(self._words[: waiting[0] * _RECORD_WORDS].tolist())
        waiting[0] = row = 0
        self._latest, emit, sources = len(core.steps), core.steps.append, self._sources
        for site, offset, stamp, accesses, rows in zip(words, words, words, words, words):
            if self.saved is not None:
                at = self._log.progressions + row * _ROW_BYTES
                table, row = ctypes.string_at(at, rows * _ROW_BYTES), row + rows
                self.saved.append(SavedRecord(site, offset, accesses, table))
                continue
            step, locate = sources[site]
            if rows:
                step = self._fold(site, accesses, row, rows)
                row += rows
            locate(offset)
            emit(step)
            if stamp:
                core.stamps.append(stamp)
        if self._log.defined:
            self._log.defined = False
            core.shadow.changes += 1
        if len(core.addresses) >= core.spins.due and not (last or core.spins.looking):
            core.spins.check()

    def _fold(self, site: int, accesses: int, first: int, rows: int) -> Step:
        self.progressed()
        address, size = self._log.progressions + first * _ROW_BYTES, rows * _ROW_BYTES
        if rows > _KEPT_ROWS:
            return self._step(site, accesses, (ctypes.c_char * size).from_address(address))
        key = site, accesses, ctypes.string_at(address, size)
        if key not in self._folded:
            if len(self._folded) >= _KEPT_STEPS:
                self._folded.clear()
            self._folded[key] = self._step(*key)
        return self._folded[key]

    def _step(self, site: int, accesses: int, progressions: Any) -> Step:
        step = self._sources[site].step
        table = _columns(progressions)
        return step.folded(Scattered((step.reads + step.writes)[0], accesses, 0, table))

    def progressed(self) -> None:
        self._core.folded = self._log.folded

    def stalled(self) -> None:
        """The stretch just taken in ended going over the same elements. It may be a busy wait."""
        core = self._core
        self._log.stall_after = min(2 * self._log.stall_after, _LAST_STALL)
        regions = [step.gm for step in core.steps[self._latest :] if step.gm is not None]
        if (
            regions
            and sum(r.elements if isinstance(r, Scattered) else 1 for r in regions) <= MAX_TURN
        ):
            core.spins.look()

    def finish(self) -> None:
        """Take in what the block has left, however it ended."""
        if self.waiting[0]:
            self.take_in(last=True)
        if self._log.old_bytes:
            self._core.undo.stamped = ctypes.string_at(self._log.old_chunks, self._log.old_bytes)
