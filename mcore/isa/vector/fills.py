"""Filling a tensor: with a scalar, a copy, or a block for each source element."""

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Planned, instruction, operation
from mcore.findings import Fault
from mcore.isa.rules import require
from mcore.isa.vector.addressing import (
    REPEAT,
    Lanes,
    Mask,
    Piece,
    Walk,
    after_block_moves,
    counted,
    in_ub,
    lanes_in,
    masked,
    ones,
    walk,
)
from mcore.isa.vector.dtypes import MOVABLE, count_form_only
from mcore.isa.vector.lanewise import Work, any_count, lanewise, repeats_one_block, written_out
from mcore.numerics.strided_copy import assign, mover
from mcore.operands.fields import I32, U8, U16, U32, Operand, Record, Template, record, within
from mcore.operands.tensors import LocalTensor
from mcore.region import Array

__all__ = ["BrcbRepeatParams", "CopyRepeatParams", "brcb", "copy", "duplicate"]


@record
class BrcbRepeatParams(Record):
    """Pitches in blocks."""

    dst_blk_stride: U16 = 1
    dst_rep_stride: U16 = 8


@record
class CopyRepeatParams(Record):
    """Pitches in blocks: the strides between blocks, and the sizes between repeats."""

    dst_stride: U16 = 0
    src_stride: U16 = 0
    dst_repeat_size: U16 = 0
    src_repeat_size: U16 = 0


def duplicate_lanes(lanes: Lanes, dst: Walk) -> Planned:
    MOVABLE.with_complex().check("duplicate", dst.tensor.dtype)
    return lanewise(Work(assign, scalar=dst.tensor.dtype), lanes, dst)


@any_count
def duplicate_by_count(
    dst: LocalTensor, scalar: Operand, count: I32, is_set_mask: Template[bool] = True
) -> Planned:
    """`dst = scalar` on V, for the first `count` elements. `is_set_mask` is ignored."""
    return duplicate_lanes(counted(count, lanes_in(dst.dtype)), Walk(dst))


duplicate = operation("duplicate", duplicate_by_count)


@duplicate.overload
def duplicate_by_mask(
    dst: LocalTensor,
    scalar: Operand,
    mask: Mask,
    repeat_times: U8,
    dst_block_stride: U16,
    dst_repeat_stride: U8,
    is_set_mask: Template[bool] = True,
) -> Planned:
    """The same for the lanes `mask` of 0 to 255 repeats, with pitches in blocks."""
    count_form_only("duplicate", dst.dtype)
    lanes = masked(mask, repeat_times, lanes_in(dst.dtype), is_set_mask)
    return duplicate_lanes(lanes, walk(dst, dst_block_stride, dst_repeat_stride))


def _quickest(piece: Piece, planned: Instruction) -> Instruction:
    if piece.mask is not None:
        return planned
    if repeats_one_block(planned.reads[0]):
        return planned._replace(op=lambda out, blocks: assign(out, written_out(blocks)))
    return planned._replace(op=mover(planned.writes[0], planned.reads[0]))


@instruction
def copy(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: U8,
    repeat_params: CopyRepeatParams,
    is_set_mask: Template[bool] = True,
) -> Planned:
    """`dst = src` on V. In counter mode the mask counts the elements of each repeat."""
    lanes = masked(mask, repeat_time, lanes_in(dst.dtype), is_set_mask)
    counted_repeats = repeat_time if running.core.registers.counter_mode else None
    return copy_lanes(dst, src, lanes, repeat_params, counted_repeats)


def copy_lanes(
    dst: LocalTensor,
    src: LocalTensor,
    lanes: Lanes,
    params: CopyRepeatParams,
    counted_repeats: int | None,
) -> Planned:
    """In counter mode there are `counted_repeats`, and `lanes` are those of each."""
    MOVABLE.check("copy", dst.dtype, src.dtype)
    size = dst.dtype.size
    within("dst_repeat_size", params.dst_repeat_size, 0, 4095)
    within("src_repeat_size", params.src_repeat_size, 0, 4095)
    if lanes.size and counted_repeats is not None:
        within("the count", lanes.size, 0, running.core.chip.ub_bytes // size)
        width = lanes.size + -lanes.size % (BLOCK // size)
        lanes = Lanes(width, counted_repeats, ones(lanes.size), 0, lanes.registers)
    return lanewise(
        Work(assign, -(-lanes.width * size // REPEAT), adapt=_quickest),
        lanes,
        walk(dst, params.dst_stride, params.dst_repeat_size),
        walk(src, params.src_stride, params.src_repeat_size),
    )


@copy.overload
def copy_by_count(dst: LocalTensor, src: LocalTensor, count: U32) -> Planned:
    """The first `count` elements, on the 950 only."""
    require(running.core.arch.register_vectors, "count form of copy")
    MOVABLE.check("copy", dst.dtype, src.dtype)
    return lanewise(Work(assign), counted(count, lanes_in(dst.dtype)), Walk(dst), Walk(src))


def _fill_blocks(blocks: Array, values: Array) -> None:
    blocks[...] = values.repeat(blocks.shape[-1]).reshape(blocks.shape)


@instruction
def brcb(
    dst: LocalTensor, src0: LocalTensor, repeat_times: U8, repeat_params: BrcbRepeatParams
) -> Planned:
    """Fill a block with each source element, 8 for each repeat, on V. No mask applies."""
    planned = fill_blocks(dst, src0, repeat_times, repeat_params, may_overlap=False)
    return planned._replace(registers=after_block_moves()) if planned else after_block_moves()


def fill_blocks(
    dst: LocalTensor,
    src0: LocalTensor,
    repeat_times: int,
    params: BrcbRepeatParams,
    may_overlap: bool,
) -> Instruction | None:
    MOVABLE.check("brcb", dst.dtype, src0.dtype)
    size = dst.dtype.size
    if not repeat_times:
        return None
    if not running.core.arch.register_vectors:
        within("dst_blk_stride", params.dst_blk_stride, 1, 65535)
    strides = [params.dst_rep_stride * BLOCK, (params.dst_blk_stride or 1) * BLOCK, size]
    blocks = in_ub(dst).region([repeat_times, 8, BLOCK // size], strides)
    values = in_ub(src0).region([repeat_times * 8])
    if not may_overlap and blocks.overlap(values):
        raise Fault("parameter", "the source and destination of brcb overlap")
    return Instruction(Pipe.V, [blocks], [values], _fill_blocks, moved, repeat_times)
