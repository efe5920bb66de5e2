"""Reductions of a whole tensor to one value, which are routines of the chip's library."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.core.core import running
from mcore.core.dry_run import UNKNOWN
from mcore.core.instruction import Instruction, moved
from mcore.core.special_registers import ACC_VAL, REDUCED
from mcore.dispatch.operation import Item, Operation, Planned, instruction, operation
from mcore.isa.library import VECTOR_BARRIER, destroying, handoff, pass_footprint
from mcore.isa.vector.addressing import (
    REPEAT,
    Lanes,
    Walk,
    after_mask_forms,
    counted,
    in_ub,
    lanes_in,
    masked,
    ones,
    walk,
)
from mcore.isa.vector.dtypes import Types
from mcore.isa.vector.reductions import MAX, MIN, SUM, TREE_CYCLES, Mask, reduction
from mcore.numerics.formats import DataType
from mcore.numerics.reduction_trees import ReduceType, exact, extreme_at, reduce_groups, tree_sum
from mcore.numerics.strided_copy import assign
from mcore.operands.enums import HardEvent
from mcore.operands.fields import I32, Template, within
from mcore.operands.scalars import typed
from mcore.operands.tensors import LocalTensor
from mcore.region import Array, Region

__all__ = ["get_acc_val", "get_reduce_repeat_sum_spr", "reduce_max", "reduce_min", "reduce_sum"]

_TOTALS = {
    SUM: Types("f16 f32", "i64 u64"),
    MAX: Types("f16 f32", "i16 u16 i32 u32 i64 u64"),
    MIN: Types("f16 f32", "i16 u16 i32 u32 i64 u64"),
}


class _Passes(NamedTuple):
    """What the 910B's library does in its work buffer, to get from repeats to one result."""

    runs: list[tuple[int, int]]
    """The first element and the length of what each pass writes."""
    mask: int
    """What the last pass leaves in the mask register."""
    ends_on_scalar: bool = True
    """Whether the scalar unit stores the result. If not, the last pass does."""


def _sum_passes(repeats: int, bits: int, width: int) -> _Passes:
    if repeats > width:
        return _Passes([(0, repeats)], ones(-(-repeats // width)), ends_on_scalar=False)
    # The second pass counts its elements, and that count stays in the register.
    return _Passes([(0, repeats)], repeats if repeats > 1 else bits)


def _extreme_passes(repeats: int, bits: int, width: int, cal_index: bool) -> _Passes:
    """Each pass turns a repeat into a value and an index, and the next takes every second lane."""
    if repeats == 1:
        return _Passes([] if cal_index else [(0, 2)], bits, ends_on_scalar=not cal_index)
    start, length, per_block = 0, 2 * repeats, width // 8
    runs, lanes = [(start, length)], 2
    while length > 2:
        start, lanes = start + length + -length % per_block, length
        length = 2 * -(-length // width)
        runs.append((start, length))
    if cal_index:
        return _Passes(runs, ones(lanes) // 3)
    # With no index to trace back, the passes work in place, and there are at least three.
    return _Passes(runs[:1], ones(lanes if len(runs) > 2 else 2) // 3)


def _reducing(kind: ReduceType, lanes: Lanes, src: Walk, outs: list[Region]) -> Instruction:
    """The arithmetic of all passes. A second element of `outs[0]` takes the index."""
    dtype, width, in_registers = src.tensor.dtype, lanes.width, running.core.arch.register_vectors
    by_count = src.repeat_pitch is None
    lowest, find = (lanes.bits & -lanes.bits).bit_length() - 1, extreme_at(kind)
    pitch = src.offset(width, width) // dtype.size

    def store_sum(outs: Sequence[Array], values: Array) -> None:
        if in_registers and by_count and REPEAT < lanes.size * dtype.size <= 4 * REPEAT:
            values = np.add.reduce(values.reshape(-1, width), 0, values.dtype)
        sums = reduce_groups(SUM, values, width)
        total = np.add.accumulate(sums)[-1] if by_count and not in_registers else tree_sum(sums)[0]
        for out in outs:
            out[0] = total

    def taint(outs: Sequence[Array], undefined: Array) -> None:
        for out in outs:
            out.fill(undefined.any())

    def store_extreme(outs: Sequence[Array], values: Array) -> None:
        at = max(int(find(exact(values))), lowest)
        outs[0][0] = values[at]
        outs[0].view(f"u{dtype.size}")[1:] = at // width * pitch + at % width

    store = store_sum if kind == SUM else store_extreme
    # The 950 combines whole registers, and reduces only the last one across its lanes.
    return reduction(kind, lanes, src, outs, store, taint, 1 if in_registers else TREE_CYCLES)


def _with_tail(kind: ReduceType, lanes: Lanes, src: Walk, result: Region) -> Instruction:
    """Compare the result of the whole repeats with the elements after them. A tie keeps it."""
    start, find = lanes.whole * lanes.width, extreme_at(kind)
    tail = in_ub(src.tensor).region([lanes.tail.bit_count()], None, lanes.whole * REPEAT)

    def merge(out: Array, body: Array, values: Array) -> None:
        out[...] = body
        if at := int(find(exact(np.concatenate([body[:1], values])))):
            out[0] = values[at - 1]
            out.view(f"u{out.itemsize}")[1:] = start + at - 1

    def flow(out: Array, body: Array, values: Array) -> None:
        out.fill(body.any() or values.any())

    return Instruction(Pipe.V, [result], [result, tail], merge, flow, 2 * TREE_CYCLES)


def _in_passes(
    kind: ReduceType, lanes: Lanes, src: Walk, work: LocalTensor, out: Region, name: str
) -> list[Item]:
    """The 910B's passes from `src` to `out`, whose second element, if any, takes the index."""
    size, has_tail, indexed = out.dtype.itemsize, bool(lanes.whole and lanes.tail), out.size == 2
    body = lanes._replace(tail=0) if has_tail else lanes
    repeats, bits = (lanes.whole, lanes.bits) if lanes.whole else (1, lanes.tail)
    runs, mask, ends_on_scalar = (
        _sum_passes(repeats, bits, lanes.width)
        if kind == SUM
        else _extreme_passes(repeats, bits, lanes.width, indexed)
    )
    registers = after_mask_forms(name, ones(2) if has_tail else mask)
    # With an index, a single repeat is reduced straight into `dst`, and so is a tail.
    direct = out.replace(align=out.nbytes)
    if not (runs or has_tail):
        return [_reducing(kind, lanes, src, [direct])._replace(registers=registers)]

    result = REDUCED.region(out.dtype, out.size)
    partials = [in_ub(work).region([n], None, start * size) for start, n in runs]
    first = _reducing(kind, body, src, [result])
    cycles = first.cycles + (TREE_CYCLES * -(-runs[0][1] // lanes.width) if runs else 0)
    first = first._replace(cycles=cycles, registers=registers)
    items: list[Item] = [destroying(first, partials[0] if runs else direct)]
    if partials[1:]:
        items += VECTOR_BARRIER, pass_footprint(lost=partials[1:])
    if has_tail:
        # The tail is reduced apart, and compared with the body in the buffer's first two elements.
        compared = in_ub(work).region([2]), *[direct] * indexed
        merging = destroying(_with_tail(kind, lanes, src, result), *compared)
        items += handoff(name, HardEvent.V_S, *[HardEvent.S_V] * bool(runs)), merging
    elif not ends_on_scalar:
        totals = in_ub(work).region([-(-repeats // lanes.width)])
        last = Instruction(Pipe.V, [out], [result, totals], _first_source, moved, 1)
        return [*items, VECTOR_BARRIER, last]
    return [*items, *_scalar_store(name, out, result)]


def _first_source(out: Array, source: Array, *others: Array) -> None:
    out[...] = source


def _scalar_store(name: str, out: Region, result: Region) -> list[Item]:
    store = Instruction(Pipe.S, [out], [result], assign, moved)
    return [handoff(name, HardEvent.V_S), store, handoff(name, HardEvent.S_V, HardEvent.S_MTE3)]


def _total(
    kind: ReduceType,
    dst: LocalTensor,
    work: LocalTensor,
    lanes: Lanes,
    src: Walk,
    cal_index: bool = False,
) -> Planned:
    """A reduction to one value. `src` is dense in the count form."""
    name, dtype = f"reduce_{kind.name.lower()}", dst.dtype
    _TOTALS[kind].check(name, dtype, src.tensor.dtype)
    if not lanes.size:
        return None
    if cal_index and dtype.size == 2:
        start = src.offset((lanes.repeats - 1) * lanes.width, lanes.width) // dtype.size
        within("the number of 16-bit elements to index", start, 0, 65535)
    accumulates = kind == SUM and src.repeat_pitch is None
    out = in_ub(dst).region([1 + cal_index], align=dtype.size)
    accumulator = ACC_VAL.region(dtype.storage, 1)
    if running.core.arch.register_vectors:
        return _reducing(kind, lanes, src, [out, *[accumulator] * accumulates])
    if accumulates:
        return [_reducing(kind, lanes, src, [accumulator]), *_scalar_store(name, out, accumulator)]
    return _in_passes(kind, lanes, src, work, out, name)


def _repeats(src: LocalTensor, mask: Mask, repeats: int, stride: int) -> tuple[Lanes, Walk]:
    within("repeat_time", repeats, 0, (1 << 31) - 1)
    within("src_rep_stride", stride, 0, 65535)
    return masked(mask, repeats, lanes_in(src.dtype)), walk(src, 1, stride)


@instruction
def reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    count: I32,
    is_set_mask: Template[bool] = True,
) -> Planned:
    """`dst[0]` is the sum of the first `count` elements.

    On the 910B the scalar unit waits for V, stores the result, and then releases V and MTE3.
    """
    lanes = counted(count, lanes_in(src.dtype), is_set_mask or not count)
    return _total(SUM, dst, shared_tmp_buffer, lanes, Walk(src))


@reduce_sum.overload
def reduce_sum_by_mask(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    mask: Mask,
    repeat_time: I32,
    src_rep_stride: I32,
) -> Planned:
    """The same over any number of repeats. On the 910B the buffer takes an element for each."""
    return _total(SUM, dst, shared_tmp_buffer, *_repeats(src, mask, repeat_time, src_rep_stride))


def get_acc_val(dtype: DataType) -> Any:
    """The accumulator, which holds the result of the last `reduce_sum` by count."""
    core = running.core
    if not core.options.arithmetic:
        return UNKNOWN
    if ACC_VAL.undefined(dtype.storage):
        fix = "call reduce_sum by count first, in this type and on initialised values"
        core.report("uninitialised", "the accumulator is read, and holds no defined sum", help=fix)
    return typed(dtype.decode(dtype.codec.unpack_from(ACC_VAL.read(np.uint8).data)[0]), dtype)


get_reduce_repeat_sum_spr = get_acc_val


def _extreme(kind: ReduceType) -> Operation:
    def by_count(
        dst: LocalTensor,
        src: LocalTensor,
        shared_tmp_buffer: LocalTensor,
        count: I32,
        cal_index: bool = False,
    ) -> Planned:
        """`dst[0]` is the extreme of `count` elements, and `dst[1]` the bits of its index.

        On the 910B the buffer takes two elements for each whole repeat, and with `cal_index` new
        blocks for each further pass. The scalar unit waits for V, stores the result, and then
        releases V and MTE3, unless one repeat with `cal_index` makes it a single instruction.
        """
        lanes = counted(count, lanes_in(src.dtype))
        return _total(kind, dst, shared_tmp_buffer, lanes, Walk(src), cal_index)

    def by_mask(
        dst: LocalTensor,
        src: LocalTensor,
        shared_tmp_buffer: LocalTensor,
        mask: Mask,
        repeat_time: I32,
        src_rep_stride: I32,
        cal_index: bool = False,
    ) -> Planned:
        """The same over any number of repeats. The index counts the gaps between them too."""
        source = _repeats(src, mask, repeat_time, src_rep_stride)
        return _total(kind, dst, shared_tmp_buffer, *source, cal_index)

    return operation(f"reduce_{kind.name.lower()}", by_count, by_mask)


reduce_max, reduce_min = _extreme(MAX), _extreme(MIN)
