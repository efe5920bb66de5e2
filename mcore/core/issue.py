"""Issuing instructions: the one place where they are checked, announced and executed.

`plan` does once all that depends only on an instruction's description. The function it returns
issues the instruction, given the call's arguments for the GM address and the scalar operand.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from time import monotonic_ns
from typing import Any

import numpy as np

from mcore.core import bounds
from mcore.core.atomics import combine
from mcore.core.core import Core
from mcore.core.instruction import Instruction
from mcore.core.loops import copy_polls
from mcore.core.memory import POISON, Allocation
from mcore.core.moves import load_at, store_at
from mcore.core.nan_trap import trapping
from mcore.core.registers import Registers
from mcore.core.scalar_unit import polled_by_copy
from mcore.core.unknown import skip
from mcore.findings import Fault, Finding, Stack
from mcore.region import Array, Region
from mcore.trace import Kind, Step

Issue = Callable[[Sequence[Any]], None]

_MAX_ELEMENTS = 1 << 26


def plan(core: Core, instruction: Instruction, name: str, stack: Stack, **where: int) -> Issue:
    """`where` gives the positions `gm_at` and `scalar_at` among the call's arguments."""

    def make(instruction: Instruction) -> Issue:
        return _Plan(core, instruction, name, stack, **where).fastest()

    return trapping(instruction, name, make) if core.options.trap_nan else make(instruction)


class _Plan:
    def __init__(
        self,
        core: Core,
        instruction: Instruction,
        name: str,
        stack: Stack,
        gm_at: int = -1,
        scalar_at: int = -1,
    ) -> None:
        self.core, self.instruction = core, instruction
        self.gm_at, self.scalar_at = gm_at, scalar_at
        self.outputs = len(instruction.writes)
        operands = [*instruction.writes, *instruction.reads]
        if any(region.size > _MAX_ELEMENTS for region in operands):
            raise Fault("out-of-bounds", f"{name} addresses far more than any buffer holds")
        self.gm = next((i for i, r in enumerate(operands) if r.memory == "GM"), None)
        self.stores = self.gm is not None and self.gm < self.outputs
        self.atomic = self.stores and core.registers.atomic is not None
        self.registers = core.registers
        bypass_l2 = self.gm is not None and operands[self.gm].owner.key.bypass_l2

        faults: list[Finding] = []
        self.regions = [
            region.replace(owner=None)
            if region.memory == "GM"
            else bounds.confine(core, region, index < self.outputs, faults)
            for index, region in enumerate(operands)
        ]
        self.junk = [bounds.confine(core, region, True, faults) for region in instruction.junk]
        owners = {id(r.owner): r.owner for r in self.regions if isinstance(r.owner, Allocation)}
        self.allocations = tuple(owners.values())
        self.step = Step(
            Kind.WORK,
            instruction.pipe,
            writes=(*self.regions[: self.outputs], *self.junk),
            reads=tuple(self.regions[self.outputs :]),
            cycles=instruction.cycles,
            atomic=f"{self.registers.atomic} {self.registers.atomic_type}" if self.atomic else "",
            chained=instruction.chained,
            unit_flag=instruction.unit_flag,
            bypass_l2=bypass_l2,
            polls=self.gm is not None and operands[0].memory == "UB" and copy_polls(stack[0]),
        ).at(name, stack)
        # A plan that is not kept would otherwise give the checker a new step on every call.
        self.step = core.interned.setdefault(self.step.tag, self.step)
        self.faults = [replace(fault, sites=(self.step.site(),)) for fault in faults]
        self.cell: tuple[Array, ...] = (
            () if instruction.scalar is None else (np.zeros((), instruction.scalar.storage),)
        )
        self.operand: object = None
        self.defined_at = self.steady_at = -1
        self.escapes = False
        self.clipped: dict[tuple[int, int], tuple[Region, Step]] = {}

    def fastest(self) -> Issue:
        """A function that does what `issue` does, with all that never changes taken out."""
        core, instruction, step = self.core, self.instruction, self.step
        if self.faults or self.atomic or step.polls or core.options.capture:
            return self.issue
        viewable = all(self._viewable(index, region) for index, region in enumerate(self.regions))
        if not viewable or (self.cell and step.gm):
            return self.issue
        views = [r.view(core.buffers.bytes[r.memory]) for r in self.regions if r.memory != "GM"]
        op = instruction.op if core.options.arithmetic else skip
        registers = None if instruction.registers is core.registers else instruction.registers
        if step.gm is None:
            return self._local(partial(op, *views, *self.cell), registers)
        if registers or self.gm not in (0, len(views)) or step.gm.hi - step.gm.lo > len(core.gm):
            return self.issue
        return self._transfer(op, views, step.gm)

    def _local(self, run: Callable[[], object], registers: Registers | None) -> Issue:
        core, step, allocations, scalar = self.core, self.step, self.allocations, bool(self.cell)
        steps, shadow = core.steps, core.shadow

        def issue_local(args: Sequence[Any]) -> None:
            for allocation in allocations:
                if allocation.free:
                    return self.issue(args)
            steps.append(step)
            if self.defined_at != shadow.soiled:
                self.follow()
            if scalar and args[self.scalar_at] is not self.operand:
                self.load_operand(args)
            if registers:
                core.registers = registers
            run()

        return issue_local

    def _transfer(self, op: Callable[..., object], views: list[Array], region: Region) -> Issue:
        core, step, allocations, gm_at = self.core, self.step, self.allocations, self.gm_at
        steps, addresses, shadow = core.steps, core.addresses, core.shadow
        stamps = core.stamps if self.stores else None
        move = (store_at if self.stores else load_at)(op, views, region, core.gm)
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
            steps.append(step)
            addresses.append(address)
            if self.defined_at != shadow.soiled:
                self.follow()
            if stamps is not None:
                stamps.append(monotonic_ns())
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
            core.addresses.append(address)
            if self.stores:
                core.stamps.append(monotonic_ns())
        core.steps.append(step)
        if self.defined_at != core.shadow.soiled:
            self.follow()
        if self.cell:
            self.load_operand(args)
        if core.options.arithmetic:
            self._execute(regions, address)
        if step.polls:
            loaded = regions[0]
            polled_by_copy(core, address, core.buffers.bytes["UB"][loaded.lo : loaded.hi])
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
        """Whether `op` may work on the operand in place. Masked-off reads are free to hold junk."""
        if region.strided or index < self.outputs or index == self.gm:
            return region.strided
        return region.fits(self.core.buffers.bytes[region.memory])

    def _execute(self, regions: list[Region], address: int) -> None:
        core, arrays, staged = self.core, [], []
        for index, region in enumerate(regions):
            in_gm, written = index == self.gm, index < self.outputs
            buffer, base = (core.gm, address) if in_gm else (core.buffers.bytes[region.memory], 0)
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
        self.instruction.op(*arrays, *self.cell)
        for region, buffer, values, base in staged:
            if buffer is core.gm and len(core.addresses) - 1 in core.captured:
                core.captured[len(core.addresses) - 1] = values
            if buffer is core.gm and self.atomic:
                with core.fabric.atomic_lock:
                    combine(self.registers, region, buffer, values, base)
            else:
                region.store(buffer, values, base)

    def load_operand(self, args: Sequence[Any]) -> None:
        value = args[self.scalar_at]
        if value is not self.operand and self.instruction.scalar:
            self.operand = value
            self.cell[0][()] = self.instruction.scalar.encode(getattr(value, "key", value))

    def follow(self) -> None:
        """Follow uninitialised data through the instruction."""
        core, instruction, shadow = self.core, self.instruction, self.core.shadow
        if not core.options.check:
            self.defined_at = shadow.soiled
            return
        writes, reads = self.regions[: self.outputs], self.regions[self.outputs :]
        if self.steady_at != shadow.changed:
            before = shadow.changed
            undefined = [region for region in reads if shadow.undefined(region)]
            self.escapes = False
            if undefined:
                self.escapes = shadow.propagate(reads, writes, instruction.flow, instruction.op)
            else:
                for region in writes:
                    shadow.define(region)
            for region in self.junk:
                shadow.undefine(region)
            if not undefined and not self.junk:
                self.defined_at = shadow.soiled
            self.steady_at = before
        if self.escapes:
            source = next(region for region in reads if shadow.undefined(region))
            core.record(bounds.undefined_data(source, shadow.first_undefined(source), self.step))
