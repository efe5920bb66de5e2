"""Reductions of a whole tensor to one value, which are routines of the chip's library."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcore.arch import Pipe
from mcore.chip import EVENT_IDS
from mcore.core.core import running
from mcore.core.dry_run import UNKNOWN
from mcore.core.special_registers import ACC_VAL
from mcore.dispatch.operation import Item, Operation, Planned, instruction, operation
from mcore.isa.vector.addressing import (
    REPEAT,
    Lanes,
    Walk,
    all_lanes,
    counted,
    in_ub,
    lanes_in,
    masked,
    walk,
)
from mcore.isa.vector.dtypes import Types
from mcore.isa.vector.reductions import MAX, MIN, SUM, TREE_CYCLES, Mask, reduction
from mcore.numerics.formats import DataType
from mcore.numerics.reduction_trees import ReduceType, exact, extreme_at, reduce_groups, tree_sum
from mcore.operands.fields import I32, Template, within
from mcore.operands.scalars import typed
from mcore.operands.tensors import LocalTensor
from mcore.region import Array
from mcore.trace import Kind, Step

__all__ = ["get_acc_val", "get_reduce_repeat_sum_spr", "reduce_max", "reduce_min", "reduce_sum"]

_TOTALS = {
    SUM: Types("f16 f32", "i64 u64"),
    MAX: Types("f16 f32", "i16 u16 i32 u32 i64 u64"),
    MIN: Types("f16 f32", "i16 u16 i32 u32 i64 u64"),
}


def handoff(source: Pipe, target: Pipe) -> list[Item]:
    """A flag that a library routine sets and waits for, with an id that no kernel can hold."""
    return [Step(kind, source, target=target, flag=EVENT_IDS) for kind in (Kind.SET, Kind.WAIT)]


def _total(
    kind: ReduceType,
    dst: LocalTensor,
    work: LocalTensor,
    lanes: Lanes,
    src: Walk,
    cal_index: bool = False,
) -> Planned:
    """A reduction to one value. `src` is dense in the count form."""
    dtype, width, in_registers = dst.dtype, lanes.width, running.core.arch.register_vectors
    _TOTALS[kind].check(f"reduce_{kind.name.lower()}", dtype, src.tensor.dtype)
    if not lanes.size:
        return lanes.registers
    by_count = src.repeat_pitch is None
    lowest, find = (lanes.bits & -lanes.bits).bit_length() - 1, extreme_at(kind)
    if cal_index and dtype.size == 2:
        within("the number of 16-bit elements to index", lanes.repeats * width, 0, 65536)

    def store_sum(outs: Sequence[Array], values: Array) -> None:
        if in_registers and by_count and REPEAT < lanes.size * dtype.size <= 4 * REPEAT:
            values = np.add.reduce(values.reshape(-1, width), 0, values.dtype)
        sums = reduce_groups(SUM, values, width)
        outs[0][0] = (
            np.add.accumulate(sums)[-1] if by_count and not in_registers else tree_sum(sums)[0]
        )
        if by_count:
            outs[1][0] = outs[0][0]

    def taint(outs: Sequence[Array], undefined: Array) -> None:
        for out in outs:
            out.fill(undefined.any())

    def store_extreme(outs: Sequence[Array], values: Array) -> None:
        at = max(int(find(exact(values))), lowest)
        outs[0][0] = values[at]
        outs[0].view(f"u{dtype.size}")[1:] = at

    out = in_ub(dst).region([1 + cal_index], align=dtype.size)
    planned = reduction(
        kind,
        lanes,
        src,
        [out, ACC_VAL.region(dtype.storage, 1)] if kind == SUM and by_count else [out],
        store_sum if kind == SUM else store_extreme,
        taint,
        TREE_CYCLES,
    )
    if in_registers:
        return planned
    if kind != SUM or not by_count:
        partials = in_ub(work).region([lanes.repeats * (1 if kind == SUM else 2)])
        if partials.overlap(out):
            at = partials.addresses()
            partials = partials.replace(mask=(at < out.lo) | (at >= out.hi))
        passes = planned.cycles + TREE_CYCLES * -(-partials.size // width)
        planned = planned._replace(clobbers=[partials], cycles=passes, registers=all_lanes())
        # A sum of several repeats of partial sums ends on V, with no help from the scalar unit.
        if kind == SUM and lanes.repeats > width:
            return planned
    edges = (Pipe.V, Pipe.S), (Pipe.S, Pipe.V), (Pipe.S, Pipe.MTE3)
    return [planned, *(step for edge in edges for step in handoff(*edge))]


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
    lanes = counted(count, lanes_in(src.dtype), is_set_mask)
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

        On the 910B the buffer takes two elements for each repeat, and the scalar unit waits for V,
        stores the result, and then releases V and MTE3.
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
        """The same over any number of repeats."""
        source = _repeats(src, mask, repeat_time, src_rep_stride)
        return _total(kind, dst, shared_tmp_buffer, *source, cal_index)

    return operation(f"reduce_{kind.name.lower()}", by_count, by_mask)


reduce_max, reduce_min = _extreme(MAX), _extreme(MIN)
