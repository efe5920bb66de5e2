"""Issuing instructions: the one place where they are checked, announced and executed.

`plan` does once all that depends only on an instruction's description. The function it returns
issues the instruction, given the call's arguments for the GM address and the scalar operand.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from time import monotonic_ns
from typing import Any

import numpy as np

from mcore.check.origins import Load
from mcore.chip import PARTNER_BUFFERS
from mcore.core import bounds, unwritten
from mcore.core.atomics import combine
from mcore.core.backlog import holdable
from mcore.core.core import Core
from mcore.core.dry_run import skip
from mcore.core.instruction import Instruction, Issue, bind
from mcore.core.memory import POISON, Allocation
from mcore.core.nan_trap import trapping
from mcore.core.partners import posting
from mcore.findings import Fault, Finding, Stack
from mcore.numerics.strided_copy import load_at, store_at
from mcore.region import Array, Region
from mcore.trace import Kind, Step

_MAX_ELEMENTS = 1 << 26


def plan(
    core: Core, instruction: Instruction, name: str, stack: Stack, gm_at: int, scalar_at: int
) -> Issue:
    """The function that issues `instruction`.

    `gm_at` and `scalar_at` are the positions of the GM tensor and of the scalar operand among the
    call's arguments, or -1.
    """
    plans: list[Plan] = []

    def make(instruction: Instruction) -> Issue:
        plans.append(made := Plan(core, instruction, name, stack, gm_at, scalar_at))
        issue = bounds.judging_spills(core, made.fastest(), made.step)
        if core.taping:
            return core.taping(made, issue)
        if instruction.writes and instruction.writes[0].memory in PARTNER_BUFFERS:
            return posting(core, issue, made.regions[: made.outputs])
        if not core.options.arithmetic and made.step.may_poll:
            execute = partial(made.execute, made.regions, scalar=made.cell)
            issue = core.known.loading(issue, gm_at, made.regions[0], execute)
        return _poisoning(core, issue, made.clobbers) if instruction.poisons else issue

    issue = trapping(instruction, name, make) if core.options.trap_nan else make(instruction)
    if core.options.journal:
        from mcore.core.journal import journalled

        issue = journalled(core, instruction, scalar_at, issue)
    if not instruction.opens_sum and "L0C" in core.memories:
        issue = _settling(core, issue, instruction)
    return holdable(core, plans[0], issue) if core.arch.pipe_waits and not core.taping else issue


def _settling(core: Core, issue: Issue, instruction: Instruction) -> Issue:
    """`issue`, once the open sums that it touches are written out to L0C."""
    sums = [r for r in (*instruction.writes, *instruction.reads) if r.memory == "L0C"]

    def issue_settled(args: Sequence[Any]) -> None:
        for region in sums:
            core.l0c_sums.settle(region.lo, region.hi)
        issue(args)

    return issue_settled if sums else issue


def _poisoning(core: Core, issue: Issue, clobbers: list[Region]) -> Issue:
    """`issue`, followed by the loss of the data in its clobbers."""
    runs = [
        (core.buffers.bytes[region.memory], slice(start, start + length), POISON * length)
        for region in clobbers
        for start, length in zip(*(each.tolist() for each in region.runs()))
    ]

    def issue_and_poison(args: Sequence[Any]) -> None:
        issue(args)
        for buffer, run, poison in runs:
            buffer[run] = poison

    return issue_and_poison


class Plan:
    """One instruction at one call site, with its bounds checked and its step made."""

    def __init__(
        self,
        core: Core,
        instruction: Instruction,
        name: str,
        stack: Stack,
        gm_at: int,
        scalar_at: int,
    ) -> None:
        self.core, self.instruction, self.registers = core, instruction, core.registers
        self.memories = core.taped
        self.computes = core.options.arithmetic and not core.taping
        self.gm_at, self.scalar_at = gm_at, scalar_at
        self.outputs = outputs = len(instruction.writes)
        self.regions: list[Region] = []
        """The writes and then the reads, as far as they lie in their buffers."""
        self.gm: int | None = None
        """The index in `regions` of the operand in GM."""
        self.allocations: list[Allocation] = []
        faults: list[Finding] = []
        step = Step(Kind.WORK, instruction.pipe)
        for index, region in enumerate((*instruction.writes, *instruction.reads)):
            if region.size > _MAX_ELEMENTS:
                raise Fault("out-of-bounds", f"{name} addresses far more than any buffer holds")
            if region.memory == "GM":
                self.gm, step.bypass_l2 = index, region.owner.key.bypass_l2
                self.regions.append(region.moved(0, None))
                continue
            self.regions.append(bounds.confine(core, region, index < outputs, faults))
            if region.owner and region.owner not in self.allocations:
                self.allocations.append(region.owner)
        self.clobbers = [
            bounds.confine(core, region, True, faults) for region in instruction.clobbers
        ]
        self.stores = self.gm is not None and self.gm < outputs
        self.atomic = self.stores and core.registers.atomic is not None

        step.writes = *self.regions[:outputs], *self.clobbers
        step.reads = tuple(self.regions[outputs:])
        step.cycles, step.chained = instruction.cycles, instruction.chained
        step.unit_flag, step.copies = instruction.unit_flag, instruction.copies
        step.passes, step.switches_mode = instruction.passes, instruction.switches_mode
        if self.atomic:
            step.atomic = f"{core.registers.atomic} {core.registers.atomic_type}"
        step.place(name, stack)
        # A plan that is not kept would otherwise give the checker a new step on every call.
        self.step: Step = core.interned.setdefault(step.tag, step)
        self.faults = faults and [replace(fault, sites=(step.site(),)) for fault in faults]
        self.cell: tuple[Array, ...] = (
            () if instruction.scalar is None else (np.zeros((), instruction.scalar.storage),)
        )
        """An array with no axes that holds the scalar operand, if there is one."""
        self.operand: object = None
        """The object whose value `cell` holds. Comparing identities spares encoding it again."""
        self.defined_at = -1
        """The shadow's `epoch` when the reads were last found defined, and the writes made so.

        Bytes become undefined only in a new epoch. Until then both stay true, and `follow` has
        nothing to do. An instruction with clobbers undefines bytes itself, so this stays -1.
        """
        self.steady_at = -1
        """The shadow's `changes` just before the last `follow`.

        If it is still that, the last `follow` changed nothing and nor has anything since, so the
        next would do the same. This spares a loop that keeps computing on undefined padding.
        """
        self.steered_by = b""
        """The data that steered the last `follow`, which `steady_at` also rests on."""
        self.loaded: tuple[Any, ...] = None, None
        """The shadow of the unwritten GM last loaded, the block's origins, and their `repeater`."""
        self.bounds = [(r.memory, r.lo, r.hi) for r in self.regions if r.memory != "GM"]
        self.escapes = False
        """Whether the last `follow` saw undefined bytes reach GM. If so, each issue reports."""
        self.clipped: dict[tuple[int, int], tuple[Region, Step]] = {}

    @property
    def in_place(self) -> bool:
        """Whether `op` may work on views of all its operands."""
        staging = self.atomic or self.core.options.capture
        return not staging and all(map(self._viewable, range(len(self.regions)), self.regions))

    def fastest(self) -> Issue:
        """A function that does what `issue` does, with all that never changes taken out."""
        instruction, step = self.instruction, self.step
        if self.faults or not self.in_place:
            return self.issue
        gm, buffers = self.memories
        views = [r.view(buffers.bytes[r.memory]) for r in self.regions if r.memory != "GM"]
        op = instruction.op if self.computes else skip
        if step.gm is None:
            return self._local(bind(op, *views, *self.cell))
        at_an_end, fits = self.gm in (0, len(views)), step.gm.hi - step.gm.lo <= len(gm)
        if self.cell or not (at_an_end and fits):
            return self.issue
        return self._transfer(op, views, step.gm)

    def _local(self, run: Callable[[], object]) -> Issue:
        """The fast path of an instruction that stays in the core's buffers."""
        core, step, allocations, scalar = self.core, self.step, self.allocations, bool(self.cell)
        shadow, registers = core.shadow, self.instruction.registers

        def issue_local(args: Sequence[Any]) -> None:
            for allocation in allocations:
                if allocation.free:
                    return self.issue(args)
            core.emit(step)
            if self.defined_at != shadow.epoch:
                self.follow()
            if scalar and args[self.scalar_at] is not self.operand:
                self.load_operand(args)
            if registers:
                core.registers = registers
            run()

        return issue_local

    def _transfer(self, op: Callable[..., object], views: list[Array], region: Region) -> Issue:
        """The fast path of a copy to or from GM."""
        core, step, allocations, gm_at = self.core, self.step, self.allocations, self.gm_at
        addresses, shadow, registers = core.addresses, core.shadow, self.instruction.registers
        stores, stamp, span = self.stores, core.stamps.append, region.hi - region.lo
        spins = core.spins if step.may_poll else None
        move = (store_at if self.stores else load_at)(op, views, region, self.memories.gm)
        watched = core.unwritten.for_stores if self.stores else core.unwritten.for_loads
        argument, first, last = None, 0, 0

        def issue_transfer(args: Sequence[Any]) -> None:
            nonlocal argument, first, last
            tensor = args[gm_at]
            if tensor.argument is not argument:
                argument = tensor.argument
                first, last = argument.start - region.lo, argument.end - region.hi
            address = tensor.address
            if address < first or address > last:
                return self.issue(args)
            for allocation in allocations:
                if allocation.free:
                    return self.issue(args)
            if spins and len(addresses) >= spins.due:
                spins.check()
            addresses.append(address)
            core.emit(step)
            if watched and argument.start in watched:
                self.follow_watched(argument.start, step, address)
            elif self.defined_at != shadow.epoch:
                self.follow()
            if stores:
                if span <= core.undo.room:
                    lo = address + region.lo
                    core.undo.keep_copy(len(addresses) - 1, core.gm, lo, lo + span)
                stamp(monotonic_ns())
            if registers:
                core.registers = registers
            move(address)

        return issue_transfer

    def issue(self, args: Sequence[Any]) -> None:
        """The general path, which handles every case."""
        core, step, regions = self.core, self.step, list(self.regions)
        for fault in self.faults:
            core.record(fault)
        for allocation in self.allocations:
            if allocation.free:
                core.record(bounds.use_after_free(allocation, step.site("use")))
        address = 0
        if self.gm is not None:
            tensor = args[self.gm_at]
            address, region = tensor.address, regions[self.gm]
            lo, hi = tensor.argument.start - address, tensor.argument.end - address
            if region.lo < lo or region.hi > hi:
                core.record(bounds.past_argument(tensor.argument, address, region, step))
                lo, hi = max(lo, region.lo), min(hi, region.hi)
                regions[self.gm], step = self._clip(lo, hi)
                if lo >= hi:
                    address = 0  # Nothing is touched, and the address may not even fit the log.
            if len(core.addresses) >= core.spins.due and step.may_poll:
                core.spins.check()
            core.addresses.append(address)
        core.emit(step)
        if self.gm is not None and tensor.argument.start in core.unwritten.for_loads:
            self.follow_watched(tensor.argument.start, step, address)
        elif self.defined_at != core.shadow.epoch:
            self.follow()
        if self.stores and step.gm:
            lo, hi = address + step.gm.lo, address + step.gm.hi
            if 0 < hi - lo <= core.undo.room:
                core.undo.keep_copy(len(core.addresses) - 1, core.gm, lo, hi)
            core.stamps.append(monotonic_ns())
        if self.cell:
            self.load_operand(args)
        if self.computes:
            self.execute(regions, address, self.cell)
        core.registers = self.instruction.registers or core.registers

    def _clip(self, lo: int, hi: int) -> tuple[Region, Step]:
        """The GM operand, and the step, without the elements outside its argument."""
        if lo >= hi:
            lo = hi = 0
        if (lo, hi) not in self.clipped:
            step, whole = self.step, self.step.gm
            assert whole is not None
            part = whole.clipped(lo, hi)
            operands = {
                name: tuple(part if region is whole else region for region in getattr(step, name))
                for name in ("reads", "writes")
            }
            self.clipped[lo, hi] = part, step.at(step.name, step.stack, **operands)
        return self.clipped[lo, hi]

    def _viewable(self, index: int, region: Region) -> bool:
        """Whether `op` may work on the operand in place. Masked-off reads may hold anything."""
        if region.strided or index < self.outputs or index == self.gm:
            return region.strided
        return region.fits(self.memories.buffers.bytes[region.memory])

    def execute(self, regions: list[Region], address: int, scalar: Sequence[Array]) -> None:
        """Run `op`, on a temporary copy of each operand that it cannot work on in place."""
        core, (gm, buffers), arrays, staged = self.core, self.memories, [], []
        for index, region in enumerate(regions):
            in_gm, written = index == self.gm, index < self.outputs
            buffer, base = (gm, address) if in_gm else (buffers.bytes[region.memory], 0)
            staging = in_gm and (self.atomic or core.options.capture)
            if self._viewable(index, region) and not staging:
                arrays.append(region.view(buffer, base))
                continue
            scratch = bytearray(POISON * (region.size * region.dtype.itemsize))
            arrays.append(np.frombuffer(scratch, region.dtype).reshape(region.shape))
            if written:
                staged.append((region, buffer, arrays[-1], base))
            else:
                region.load(buffer, arrays[-1], base)
        self.instruction.op(*arrays, *scalar)
        for region, buffer, values, base in staged:
            if buffer is gm and len(core.addresses) - 1 in core.captured:
                core.captured[len(core.addresses) - 1].store(region, base, values)
            if buffer is gm and self.atomic:
                with core.fabric.atomic_lock:
                    combine(self.registers, region, buffer, values, base)
            else:
                region.store(buffer, values, base)

    def load_operand(self, args: Sequence[Any]) -> None:
        value = args[self.scalar_at]
        if value is not self.operand and self.instruction.scalar:
            self.operand = value
            self.cell[0][()] = self.instruction.scalar.encode(getattr(value, "key", value))

    def follow_watched(self, start: int, step: Step, address: int) -> None:
        """`follow`, for an access to an argument that may hold unwritten GM."""
        core, region, gm = self.core, step.gm, self.core.unwritten
        assert region is not None
        look = gm.touch(start, address + region.lo, address + region.hi)
        reads = self.atomic or not self.stores
        found = gm.find(start, region, address) if look and reads else None
        if found is not None and self.atomic:
            core.record(unwritten.finding(gm.load(start, step, address)))
        elif found is not None:
            self.defined_at = self.steady_at = -1
            if self.loaded[0] is found and self.loaded[1] is core.shadow.origins:
                self.loaded[2]()
            else:
                self._follow_load(found, gm.load(start, step, address))
            return
        if self.defined_at != core.shadow.epoch:
            self.follow()

    def _follow_load(self, found: Array, load: Load) -> None:
        instruction, shadow = self.instruction, self.core.shadow
        writes, reads = self.regions[: self.outputs], self.regions[self.outputs :]
        shadow.propagate(reads, writes, instruction.flow, instruction.op, (found, load))
        for clobbered in self.clobbers:
            shadow.undefine(clobbered)
        if len(reads) == len(writes) == 1 and not self.clobbers:
            self.loaded = found, shadow.origins, shadow.repeater(writes[0], load)

    def follow(self) -> None:
        """Follow uninitialised data through the instruction."""
        core, instruction, shadow = self.core, self.instruction, self.core.shadow
        if not core.options.check:
            self.defined_at = shadow.epoch
            return
        for memory, lo, hi in self.bounds:
            if shadow.bytes[memory].find(1, lo, hi) >= 0:
                break
        else:
            if not self.clobbers:
                self.defined_at = shadow.epoch
                return
        writes, reads = self.regions[: self.outputs], self.regions[self.outputs :]
        flow = instruction.flow
        if instruction.steered:
            data = []
            for region in reads[-instruction.steered :]:
                data.append(np.zeros(region.shape, region.dtype))
                region.load(self.memories.buffers.bytes[region.memory], data[-1])
            flow = partial(flow, data=data)
            if (values := b"".join(each.tobytes() for each in data)) != self.steered_by:
                self.steered_by, self.steady_at = values, -1
        if self.steady_at != shadow.changes:
            before = shadow.changes
            undefined = [region for region in reads if shadow.undefined(region)]
            self.escapes = False
            if undefined:
                self.escapes = shadow.propagate(reads, writes, flow, instruction.op)
            else:
                for region in writes:
                    shadow.define(region)
            for region in self.clobbers:
                shadow.undefine(region)
            if not undefined and not self.clobbers:
                self.defined_at = shadow.epoch
            self.steady_at = before
        if self.escapes:
            source = next(region for region in reads if shadow.undefined(region))
            core.record(bounds.undefined_data(core, source, self.step))
