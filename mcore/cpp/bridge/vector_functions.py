"""Vector functions, which run natively. cpp/native/vector_unit is the other end."""

import ctypes
from array import array
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from mcore.asc.routines.printing import dump
from mcore.check.origins import FIRST_ERROR, Load, Origins
from mcore.core import dry_run, unwritten
from mcore.core.arrays import declared_arrays
from mcore.core.contents import Contents
from mcore.core.core import Core
from mcore.core.journal import Journal
from mcore.core.memory import Allocation
from mcore.cpp.bridge.grants import Grants
from mcore.cpp.bridge.library import vector_unit
from mcore.cpp.bridge.raw_accesses import start_of
from mcore.cpp.bridge.vector_flaws import ACTIONS, FINDINGS, PLACELESS
from mcore.cpp.protocol.lane_history import LaneEvent, TracedOperation, Tracing
from mcore.cpp.protocol.vector_unit import CallSite, ExposedBuffer, Flaw
from mcore.findings import Site, Stack
from mcore.isa.reg import functions, overruns
from mcore.isa.reg.control import control_watchers, get_ctrl
from mcore.isa.reg.lanes import WIDTH
from mcore.isa.simt.ub import dynamic_array
from mcore.numerics.formats import DataType, widen
from mcore.operands.addresses import handed_out
from mcore.region import Region
from mcore.trace import Step

_KEPT_STEPS, _KEPT_BYTES = 4096, 4096
"""How many steps are kept for the functions that repeat them, and how long their records may be."""


def _replaces(new: Allocation, old: Allocation) -> bool:
    """Whether a pipe or a pool has handed out the old buffer's bytes again."""
    return old.free and new.start < old.end and old.start < new.end


def _measure(exposed: ExposedBuffer, buffer: Allocation) -> None:
    exposed.start, exposed.end = buffer.start, buffer.end
    exposed.window = handed_out.get().window_of(buffer)


def _arrays() -> dict[int, Allocation]:
    """The kernel's arrays in UB, numbered from -2 down. Only threads are held to dynamic UB."""
    arrays = enumerate(declared_arrays.get()["UB"], 2)
    return {-number: each for number, each in arrays if each is not dynamic_array()}


class VectorFunctions(Grants):
    """Each public method answers the messages of its name."""

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self._function_steps: dict[tuple[object, ...], Step] = {}

    def measure_buffers(self) -> None:
        """Before a block's first function, and after it has taken pointers into more buffers."""
        core, unit = self._core, vector_unit()
        if not unit.ub_bytes:
            unit.ub_bytes, unit.computes = self._ub.end, core.options.arithmetic
            unit.shadow = start_of(core.shadow.bytes["UB"]) if core.options.check else 0
            unit.control = get_ctrl()
            if Journal in core.block_locals:
                unit.tracing = Tracing.ALL
            elif core.options.trap_nan:
                unit.tracing = Tracing.NON_FINITE
            control_watchers.get().append(partial(setattr, unit, "control"))
        kept = self._tensors(unit.exposed[: unit.measured])
        for added, new in self._tensors(unit.exposed[unit.measured : unit.exposed_count]).items():
            kept = {number: old for number, old in kept.items() if not _replaces(new, old)}
            kept[added] = new
        kept |= _arrays()
        for exposed, (number, buffer) in zip(unit.exposed, kept.items()):
            exposed.number = number
            _measure(exposed, buffer)
        unit.measured = unit.exposed_count = min(len(kept), len(unit.exposed))

    def measure_added_buffers(self) -> None:
        """Inside a function that has taken pointers into more buffers. None of the others moves."""
        unit = vector_unit()
        for exposed in unit.exposed[unit.measured : unit.exposed_count]:
            exposed.start = exposed.end = exposed.window = 0
            if exposed.number >= 0:
                _measure(exposed, self._allocations[exposed.number])
        unit.measured = unit.exposed_count

    def _tensors(self, exposed: Iterable[ExposedBuffer]) -> dict[int, Allocation]:
        return {each.number: self._allocations[each.number] for each in exposed if each.number >= 0}

    def vector_function(self, opening: int, record: int, size: int, undefines: bool) -> None:
        core = self._core
        key = core.foreign_stack, ctypes.string_at(record, size)
        if (step := self._function_steps.get(key)) is None:
            if len(self._function_steps) >= _KEPT_STEPS:
                self._function_steps.clear()
            step = self._function_step(self._stack_of(opening), array("i", key[1]))
            if size <= _KEPT_BYTES:
                self._function_steps[key] = step
        functions.announce(core, step, undefines)

    def _function_step(self, stack: Stack, words: "array[int]") -> Step:
        """A record has four counts of cycles. Then each region has its buffer's number, whether it
        is written, its start, and a count of the words that describe its runs.
        """
        regions: tuple[list[Region], list[Region]] = [], []
        at = 4
        while at < len(words):
            owner, writes, start, count = words[at : at + 4]
            buffer, at = self._allocations[owner] if owner >= 0 else self._ub, at + 4 + count
            regions[writes].append(functions.region_of("UB", buffer, start, words[at - count : at]))
        cycles = functions.register_cycles(*words[:4])
        return functions.function_step(self._core, functions.NAME, stack, *regions, cycles)

    def vector_history(
        self, operations: int, operation_count: int, events: int, count: int, complete: bool
    ) -> None:
        """Just before `vector_function`, in a block that keeps a journal."""
        from mcore.cpp.bridge.lane_history import LaneHistory

        self._core.block_locals[Journal].history = LaneHistory(
            (TracedOperation * operation_count).from_address(operations),
            (LaneEvent * count).from_address(events),
            complete,
            self._stack_of,
        )

    def vector_trap(self, operation: int, event: int, site: int, at: int) -> None:
        """A store takes a NaN or an infinity that arose in the function to byte `at` of UB."""
        from mcore.cpp.bridge.lane_history import trapped

        self._core.foreign_stack = self._stack_of(operation)
        raise trapped(operation, event, Site(self._stack_of(site), "V", "store"), at)

    def vector_flaw(
        self, number: int, site: int, other: int, start: int, end: int, owner: int
    ) -> int:
        """Report it, or return the origin under which it is reported if its bytes are ever used."""
        core, flaw = self._core, Flaw(number)
        stacks = [self._stack_of(each) for each in (other, site) if each]
        actions = ACTIONS.get(flaw, ("", ""))[-len(stacks) :]
        sites = tuple(Site(stack, "V", action) for stack, action in zip(stacks, actions))
        detail = "" if flaw in PLACELESS else self._place(flaw, start, end, owner)
        finding = replace(FINDINGS[flaw], sites=sites, detail=detail)
        if flaw in (Flaw.BLANK, Flaw.LOAD_OUTSIDE):
            return self._origins().number(Load(sites[0], detail, finding))
        core.record(finding)
        return 0

    def vector_uses_undefined(self, number: int, site: int, origin: int) -> None:
        """A use other than by a store. An error behind the value is reported as that."""
        use, origins = Site(self._stack_of(site), "V", "use"), self._core.shadow.origins
        if origins and origin >= FIRST_ERROR and (load := origins.load(origin)):
            self._core.record(unwritten.finding(load, use))
        else:
            self._core.record(replace(FINDINGS[Flaw(number)], sites=(use,)))

    def vector_overrun(self, site: int, start: int, end: int, owner: int) -> None:
        overruns.note(Site(self._stack_of(site), "V", "store"), self._buffer(owner), start, end)

    def find_origins(self) -> None:
        if self._core.shadow.origins:
            self._origins()

    def _buffer(self, number: int) -> Allocation:
        return self._allocations[number] if number >= 0 else _arrays()[number]

    def _place(self, flaw: Flaw, start: int, end: int, owner: int) -> str:
        if flaw is Flaw.MISALIGNED:
            return f"byte {start} of UB is not a multiple of {end - start}"
        place = f"bytes {start}..{end - 1} of UB"
        if owner == -1:
            return f"{place}, which has {self._ub.end}"
        buffer = self._buffer(owner)
        return f"{place}; {buffer} holds bytes {buffer.start}..{buffer.end - 1}"

    def _origins(self) -> Origins:
        shadow = self._core.shadow
        shadow.origins = shadow.origins or Origins(shadow.arrays)
        vector_unit().origins = start_of(shadow.origins.of("UB"))
        return shadow.origins

    def _stack_of(self, address: int) -> Stack:
        site = CallSite.from_address(address)
        return self._library.stack(site.calls[: site.depth])

    def dump_register(self, at: int, tainted: bool, dtype: DataType, label: int, size: int) -> None:
        data, labels = np.frombuffer(ctypes.string_at(at, 2 * WIDTH), np.uint8).reshape(2, -1)
        values, undefined = (
            data.view(dtype.storage),
            labels.reshape(-1, dtype.size).any(1) & tainted,
        )
        shown = Contents(widen(values, dtype) if dtype.coded else values, np.asarray(undefined))
        dump(shown, dtype, "a register", label, size, [size])

    def vector_mask(self, word: int) -> int:
        return self._core.registers.mask >> 64 * word & (1 << 64) - 1

    def refuse_data(self) -> None:
        dry_run.refuse()
