"""Reductions over each pair, block or repeat."""

from collections.abc import Callable, Sequence
from enum import IntEnum

import numpy as np

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Operation, Planned, instruction, operation
from mcore.findings import Fault
from mcore.isa.vector.addressing import (
    Lanes,
    Walk,
    collect,
    first,
    in_ub,
    lanes_in,
    masked,
    spread,
    walk,
)
from mcore.isa.vector.dtypes import FLOATS, Types
from mcore.isa.vector.lanewise import check_overlap, overlapping
from mcore.numerics.formats import float16
from mcore.numerics.reduction_trees import ReduceType, exact, extreme_at, neutral, reduce_groups
from mcore.operands.fields import I32, U64, Template, within
from mcore.operands.tensors import LocalTensor
from mcore.region import Array, Region

__all__ = [
    "ReduceOrder",
    "ReduceType",
    "block_reduce_max",
    "block_reduce_min",
    "block_reduce_sum",
    "pair_reduce_sum",
    "reduce_data_block",
    "reduce_pair_elem",
    "reduce_repeat",
    "repeat_reduce_sum",
    "whole_reduce_max",
    "whole_reduce_min",
    "whole_reduce_sum",
]

Mask = I32 | list[U64]

SUM, MAX, MIN = ReduceType
_PER_REPEAT = {
    SUM: Types("f16 f32", "i16>i32 u16>u32 i32 u32"),
    MAX: Types("f16 f32", "i16 u16 i32 u32"),
    MIN: Types("f16 f32", "i16 u16 i32 u32"),
}
TREE_CYCLES = 7


class ReduceOrder(IntEnum):
    ORDER_VALUE_INDEX = 0
    ORDER_INDEX_VALUE = 1
    ORDER_ONLY_VALUE = 2
    ORDER_ONLY_INDEX = 3


def reduction(
    kind: ReduceType,
    lanes: Lanes,
    src: Walk,
    writes: Sequence[Region],
    store: Callable[[Sequence[Array], Array], object],
    taint: Callable[[Sequence[Array], Array], object],
    cycles: float,
) -> Instruction:
    """`store(writes, values)` gets every lane of every repeat, the masked-off ones neutral, and
    `taint` likewise gets whether each is undefined."""
    pieces, size, n = lanes.pieces([src]), lanes.repeats * lanes.width, len(writes)
    fill = neutral(kind, src.tensor.dtype)
    return Instruction(
        Pipe.V,
        writes,
        [src.region(piece, lanes.width) for piece in pieces],
        lambda *views: store(views[:n], spread(pieces, views[n:], size, fill)),
        lambda *views: taint(views[:n], spread(pieces, views[n:], size, False)),
        cycles * lanes.repeats,
        registers=lanes.registers,
        switches_mode=lanes.switches_mode,
    )


def _source(
    src: LocalTensor, mask: Mask, repeats: int, blk_stride: int, rep_stride: int, is_set_mask: bool
) -> tuple[Lanes, Walk]:
    within("the number of repeats", repeats, 0, 255)
    within("src_blk_stride", blk_stride, 0, 65535)
    within("src_rep_stride", rep_stride, 0, 65535)
    lanes = masked(mask, repeats, lanes_in(src.dtype), is_set_mask)
    return lanes, walk(src, blk_stride, rep_stride)


def per_group(
    kind: ReduceType, group: int, dst: LocalTensor, dst_rep_stride: int, lanes: Lanes, src: Walk
) -> Planned:
    """One result for each pair or each block."""
    name, dtype = "pair" if group == 2 else "block", dst.dtype
    FLOATS.check(f"{name} reduction", dtype, src.tensor.dtype)
    within("dst_rep_stride", dst_rep_stride, 0, 65535)
    if not lanes.size:
        return lanes.registers
    results = lanes.grouped(group)
    if running.core.arch.register_vectors:
        results = first(results.width * results.repeats, results.width)
    nbytes = results.width * dtype.size
    target = Walk(dst, BLOCK, dst_rep_stride * nbytes, min(nbytes, BLOCK))
    pieces = results.pieces([target])
    planned = reduction(
        kind,
        lanes,
        src,
        [target.region(piece, results.width) for piece in pieces],
        lambda outs, values: collect(pieces, outs, reduce_groups(kind, values, group)),
        lambda outs, flags: collect(pieces, outs, reduce_groups(MAX, flags, group)),
        TREE_CYCLES if group > 2 and dtype is float16 else 1,
    )
    if overlapping(planned.writes, planned.reads):
        check_overlap(results, target, lanes, src)
    return planned


def per_repeat(
    kind: ReduceType,
    order: ReduceOrder,
    dst: LocalTensor,
    dst_rep_stride: int,
    lanes: Lanes,
    src: Walk,
) -> Planned:
    # The levels of the tree above the last enabled lane change nothing.
    dtype, width = dst.dtype, 1 << (lanes.bits.bit_length() - 1).bit_length()
    lanes = lanes._replace(width=width)
    only_index = kind != SUM and order == ReduceOrder.ORDER_ONLY_INDEX
    only_value = kind == SUM or order == ReduceOrder.ORDER_ONLY_VALUE
    _PER_REPEAT[kind].check("repeat reduction", dtype, src.tensor.dtype)
    within("dst_rep_stride", dst_rep_stride, 0, 65535)
    if not lanes.size:
        return lanes.registers
    nbytes = 4 if only_index else dtype.size * (1 if only_value else 2)
    storage = np.dtype(np.uint32) if only_index else dtype.storage
    shape, strides = [lanes.repeats, nbytes // storage.itemsize], [dst_rep_stride * nbytes]
    out = in_ub(dst).region(shape, [*strides, storage.itemsize], dtype=storage, align=nbytes)
    find, starts = extreme_at(kind), np.arange(lanes.repeats) * width
    value_at = int(order == ReduceOrder.ORDER_INDEX_VALUE)
    lowest = (lanes.bits & -lanes.bits).bit_length() - 1

    def store_value(outs: Sequence[Array], values: Array) -> None:
        outs[0][:, 0] = reduce_groups(kind, values.astype(storage, copy=False), width)

    def store_index(outs: Sequence[Array], values: Array) -> None:
        at = find(exact(values).reshape(-1, width), 1)
        if lowest:
            # Lanes that all equal the neutral value must not lose to a masked-off one.
            np.maximum(at, lowest, out=at)
        if only_index:
            outs[0][:, 0] = at
        else:
            outs[0][:, value_at] = values[starts + at]
            outs[0].view(f"u{dtype.size}")[:, 1 - value_at] = at

    planned = reduction(
        kind,
        lanes,
        src,
        [out],
        store_value if only_value else store_index,
        lambda outs, flags: np.copyto(outs[0], reduce_groups(MAX, flags, width)[:, None]),
        TREE_CYCLES,
    )
    if overlapping(planned.writes, planned.reads):
        slots = nbytes // dtype.size
        check_overlap(first(lanes.repeats * slots, slots), Walk(dst, BLOCK, *strides), lanes, src)
    return planned


def _block_reduce(kind: ReduceType) -> Operation:
    def planner(
        dst: LocalTensor,
        src: LocalTensor,
        repeat: I32,
        mask: Mask,
        dst_rep_stride: I32,
        src_blk_stride: I32,
        src_rep_stride: I32,
        is_set_mask: Template[bool] = True,
    ) -> Planned:
        """One result for each block, on V. `dst_rep_stride` counts groups of 8 results."""
        source = _source(src, mask, repeat, src_blk_stride, src_rep_stride, is_set_mask)
        return per_group(kind, BLOCK // src.dtype.size, dst, dst_rep_stride, *source)

    return operation(f"block_reduce_{kind.name.lower()}", planner)


def _whole_reduce(kind: ReduceType) -> Operation:
    def planner(
        dst: LocalTensor,
        src: LocalTensor,
        mask: Mask,
        repeat_time: I32,
        dst_rep_stride: I32,
        src_blk_stride: I32,
        src_rep_stride: I32,
        order: ReduceOrder = ReduceOrder.ORDER_VALUE_INDEX,
        is_set_mask: Template[bool] = True,
    ) -> Planned:
        """The extreme of each repeat and its lane, on V. `dst_rep_stride` counts results.

        The lane is stored as an integer of the element's size, or alone as a uint32.
        """
        source = _source(src, mask, repeat_time, src_blk_stride, src_rep_stride, is_set_mask)
        return per_repeat(kind, order, dst, dst_rep_stride, *source)

    return operation(f"whole_reduce_{kind.name.lower()}", planner)


block_reduce_sum, block_reduce_max, block_reduce_min = map(_block_reduce, ReduceType)
whole_reduce_max, whole_reduce_min = _whole_reduce(MAX), _whole_reduce(MIN)


@instruction
def whole_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: I32,
    dst_rep_stride: I32,
    src_blk_stride: I32,
    src_rep_stride: I32,
    is_set_mask: Template[bool] = True,
) -> Planned:
    """The pairwise sum of each repeat, on V. `dst_rep_stride` counts elements."""
    source = _source(src, mask, repeat_time, src_blk_stride, src_rep_stride, is_set_mask)
    return per_repeat(SUM, ReduceOrder.ORDER_ONLY_VALUE, dst, dst_rep_stride, *source)


@instruction
def repeat_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: I32,
    mask: I32,
    dst_blk_stride: I32,
    src_blk_stride: I32,
    dst_rep_stride: I32,
    src_rep_stride: I32,
    is_set_mask: Template[bool] = True,
) -> Planned:
    """`whole_reduce_sum` with its arguments in another order. `dst_blk_stride` is unused."""
    source = _source(src, mask, repeat_time, src_blk_stride, src_rep_stride, is_set_mask)
    return per_repeat(SUM, ReduceOrder.ORDER_ONLY_VALUE, dst, dst_rep_stride, *source)


@instruction
def pair_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: I32,
    mask: Mask,
    dst_rep_stride: I32,
    src_blk_stride: I32,
    src_rep_stride: I32,
    is_set_mask: Template[bool] = True,
) -> Planned:
    """The sum of each two neighbours, on V. `dst_rep_stride` counts 128 bytes."""
    source = _source(src, mask, repeat_time, src_blk_stride, src_rep_stride, is_set_mask)
    return per_group(SUM, 2, dst, dst_rep_stride, *source)


def _by_type(name: str, doc: str, group: Callable[[LocalTensor], int]) -> Operation:
    def planner(
        dst: LocalTensor,
        src: LocalTensor,
        mask: Mask,
        repeat_time: I32,
        dst_rep_stride: I32,
        src_blk_stride: I32,
        src_rep_stride: I32,
        reduce_type: Template[ReduceType],
        is_set_mask: Template[bool] = True,
    ) -> Planned:
        if group(src) == 2 and reduce_type != SUM:
            raise Fault("parameter", f"{name} can only sum")
        source = _source(src, mask, repeat_time, src_blk_stride, src_rep_stride, is_set_mask)
        return per_group(reduce_type, group(src), dst, dst_rep_stride, *source)

    planner.__doc__ = doc
    return operation(name, planner)


reduce_data_block = _by_type(
    "reduce_data_block", "The newer spelling of `block_reduce_*`.", lambda t: BLOCK // t.dtype.size
)
reduce_pair_elem = _by_type(
    "reduce_pair_elem", "The newer spelling of `pair_reduce_sum`.", lambda t: 2
)


@instruction
def reduce_repeat(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: I32,
    dst_rep_stride: I32,
    src_blk_stride: I32,
    src_rep_stride: I32,
    reduce_type: Template[ReduceType],
    order: ReduceOrder = ReduceOrder.ORDER_VALUE_INDEX,
    is_set_mask: Template[bool] = True,
) -> Planned:
    """The newer spelling of `whole_reduce_*`."""
    source = _source(src, mask, repeat_time, src_blk_stride, src_rep_stride, is_set_mask)
    return per_repeat(reduce_type, order, dst, dst_rep_stride, *source)
