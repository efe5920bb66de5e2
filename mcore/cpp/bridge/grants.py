"""Letting C++ make scalar accesses by itself. grants.h is the other end.

A site that has made a few accesses through Python asks for a `Grant`. That describes the accesses
for which core/scalar_unit.py would do no more than announce a step and touch memory. C++ makes and
logs those, and sends every other one here as before.
"""

import ctypes
import sys
from functools import partial

import numpy as np

from mcore.check.intervals import clip, spread
from mcore.chip import CACHE_LINE
from mcore.core import scalar_unit, undo
from mcore.core.core import Core
from mcore.core.memory import Allocation, Argument
from mcore.cpp.bridge.access_log import LogReader
from mcore.cpp.bridge.messages import UNSET
from mcore.cpp.bridge.raw_accesses import RawAccesses, start_of
from mcore.cpp.protocol.grants import Addressing, Grant
from mcore.numerics.formats import DataType
from mcore.region import Array
from mcore.trace import Step


class Grants(RawAccesses):
    """Each public method answers the messages of its name."""

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self._log = LogReader(core)
        self._granted: list[Grant] = []
        self._tables: dict[tuple[Argument, int], Array] = {}
        """The block's tables, by their argument and the bytes that an item covers."""

    def _may_grant(self) -> bool:
        """Whether the launch can do without seeing each access as it happens."""
        options = self._core.options
        watched = options.scheduled or options.probed or options.rehearsal
        return options.grants and options.arithmetic and not watched

    def _begin(self) -> None:
        self._granted.clear()
        self._tables.clear()
        self._log.begin()

    def grant(self, addressing: int, owner: int, dtype: DataType, writes: bool) -> int:
        """The address of a `Grant` for the calling site, or 0 to refuse it for the whole block."""
        step_here = partial(scalar_unit.accessor, self._core, sys._getframe(1))
        by_pointer = addressing in (Addressing.UB_POINTER, Addressing.GM_POINTER)
        if addressing in (Addressing.UB_POINTER, Addressing.LOCAL_TENSOR):
            allocation = self._ub if by_pointer else self._allocations[owner]
            step = step_here(scalar_unit.local_step, allocation, dtype, writes)
            bounds = self._bounds_in_ub(owner) if by_pointer else allocation
            grant = self._in_ub(bounds, step)
        elif (argument := self._live.get(owner, UNSET)) is not UNSET:
            name = "pointer" if by_pointer else "set_value" if writes else "get_value"
            grant = self._in_gm(argument, step_here(scalar_unit.gm_step, name, dtype, writes, True))
        else:
            return 0
        self._granted.append(grant)
        return ctypes.addressof(grant)

    def progressed(self) -> None:
        self._log.progressed()

    def stalled(self) -> None:
        self._log.stalled()

    def _in_ub(self, allocation: Allocation, step: Step) -> Grant:
        core = self._core
        ub = core.buffers.reach("UB", allocation.end)
        checked = core.options.check and "UB" in core.memories
        return Grant(
            site=self._log.number(step),
            start=max(allocation.start, 0),
            end=min(allocation.end, len(ub)),
            memory=start_of(ub),
            vetoes=(core, "observers", allocation, "free"),
            shadow=start_of(core.shadow.bytes["UB"]) if checked else 0,
        )

    def _in_gm(self, argument: Argument, step: Step) -> Grant:
        core, writes = self._core, step.stores
        if writes:
            core.end_recording("a scalar store")
        core.consult(argument)
        grant = Grant(
            site=self._log.number(step),
            start=argument.start,
            end=argument.end - argument.padding,
            memory=self._windows[argument].bias,
            in_gm=True,
            vetoes=(core, "observers") if writes else (core, "observers", core.spins, "looking"),
            contested=self._contested(argument),
        )
        if unwritten := core.unwritten.for_loads.get(argument.start):
            grant.poison = core.options.check and not writes
            if unwritten.chunks:
                grant.start, grant.end = (
                    max(grant.start, unwritten.lo),
                    min(grant.end, unwritten.hi),
                )
                grant.workspace, ready = unwritten.chunks
                grant.ready = start_of(core.gm) + ready
        if writes and core.undo.room:
            grant.kept = self._table(argument, undo.CHUNK)[1]
        return grant

    def _contested(self, argument: Argument) -> int:
        starts, ends = self._core.contested
        if not starts:
            return 0
        if (argument, CACHE_LINE) in self._tables:
            return self._table(argument, CACHE_LINE)[1]
        lines = np.array(starts), np.array(ends)
        _, start, end = clip(np.array([argument.start]), np.array([argument.end]), lines)
        table, address = self._table(argument, CACHE_LINE)
        first, last = start // CACHE_LINE, (end - 1) // CACHE_LINE
        table[spread(first - argument.start // CACHE_LINE, last - first + 1)] = 1
        return address

    def _table(self, argument: Argument, unit: int) -> tuple[Array, int]:
        """A byte, 0 at first, for each `unit` bytes of an argument, and its address for C++."""
        first = argument.start // unit
        if (argument, unit) not in self._tables:
            self._tables[argument, unit] = np.zeros(argument.end // unit - first + 1, np.uint8)
        table = self._tables[argument, unit]
        return table, table.ctypes.data - first
