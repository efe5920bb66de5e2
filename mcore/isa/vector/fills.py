"""Filling a tensor: with a scalar, a progression, a copy, or a block for each source element."""

import numpy as np

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Item, Planned, instruction, operation
from mcore.findings import Fault
from mcore.isa.library import VECTOR_BARRIER, handoff
from mcore.isa.rules import require
from mcore.isa.vector.addressing import (
    REPEAT,
    Lanes,
    Mask,
    Piece,
    Walk,
    after_block_moves,
    after_mask_forms,
    counted,
    first,
    in_ub,
    lanes_in,
    masked,
    ones,
    walk,
)
from mcore.isa.vector.dtypes import MOVABLE, Types, count_form_only
from mcore.isa.vector.lanewise import Work, any_count, lanewise, repeats_one_block, written_out
from mcore.numerics.formats import DataType, narrow
from mcore.numerics.strided_copy import assign, mover
from mcore.operands.enums import HardEvent
from mcore.operands.fields import I32, U8, U16, U32, Operand, Record, Template, record, within
from mcore.operands.tensors import LocalTensor
from mcore.region import Array

__all__ = ["BrcbRepeatParams", "CopyRepeatParams", "brcb", "copy", "create_vec_index", "duplicate"]

_DEPENDENT_CYCLES = 22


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


def progression(name: str, lanes: Lanes, dst: Walk, step: float = 1) -> list[Item]:
    """Element i is the call's operand plus `i * step`, rounded as the library's additions round."""
    dtype = dst.tensor.dtype
    Types("f16 f32 i16 i32", "i8 i64").check(name, dtype)
    shape = lanes.repeats, 8, BLOCK // dtype.size
    latest: dict[bytes, Array] = {}

    def adapt(piece: Piece, planned: Instruction) -> Instruction:
        def fill(out: Array, start: Array) -> None:
            key = start.tobytes()
            if key not in latest:
                latest.clear()
                latest[key] = _progression(start, dtype.convert(step), dtype, shape)
            out[...] = piece.within(latest[key])

        return planned._replace(op=fill)

    # Each repeat is made from the one before it, and waits for it.
    return lanewise(Work(assign, _DEPENDENT_CYCLES, dtype, adapt=adapt), lanes, dst)


def _progression(start: Array, step: float, dtype: DataType, shape: tuple[int, int, int]) -> Array:
    repeats, blocks, lanes = shape
    count, storage = repeats * blocks * lanes, dtype.storage
    if dtype.is_int():
        return np.asarray(np.arange(count).astype(storage) * storage.type(step) + start)
    if (
        start % 1 == 0 == step % 1
        and abs(start) + abs(step) * count <= 2 << np.finfo(storage).nmant
    ):
        return narrow(np.arange(count, dtype=np.float32) * step + start, dtype)
    values = np.empty(shape, storage)
    values[0, 0] = np.arange(lanes, dtype=np.float32) * step + start
    values[0, 1:], values[1:] = step * lanes, step * lanes * blocks
    np.add.accumulate(values[0], out=values[0])
    return np.add.accumulate(values, out=values)


def _indices(lanes: Lanes, dst: Walk, seeds: int, last_bits: int) -> list[Item]:
    """The 910B stores the lanes `seeds` on S, and makes the others from them by additions on V.

    A barrier follows each addition but that of a tail. The last one has the lanes `last_bits`.
    """
    name = "create_vec_index"
    if running.core.arch.register_vectors or not lanes.size:
        return progression(name, lanes, dst)
    stores = progression(name, Lanes(lanes.width, 1, seeds), dst)
    items: list[Item] = [
        each._replace(pipe=Pipe.S, cycles=0) for each in stores if isinstance(each, Instruction)
    ]
    items.append(handoff(name, HardEvent.S_V))
    if lanes.size > seeds.bit_count():
        lanes = lanes._replace(registers=after_mask_forms(name, last_bits))
        if lanes.whole and lanes.tail:
            whole, tail = lanes._replace(tail=0), lanes._replace(bits=0)
            items += *progression(name, whole, dst), VECTOR_BARRIER, *progression(name, tail, dst)
        else:
            items += *progression(name, lanes, dst), VECTOR_BARRIER
    return items


@instruction
def create_vec_index(dst: LocalTensor, first_value: Operand, count: U32) -> Planned:
    """`dst[i] = first_value + i` on V. On the 910B the scalar unit stores the first block."""
    width, per_block = lanes_in(dst.dtype), BLOCK // dst.dtype.size
    step = width if count > width else per_block
    last_bits = ones(count % step or step)
    return _indices(first(count, width), Walk(dst), ones(min(count, per_block)), last_bits)


@create_vec_index.overload
def create_vec_index_by_mask(
    dst: LocalTensor,
    first_value: Operand,
    mask: Mask,
    repeat_time: U8,
    dst_blk_stride: U16,
    dst_rep_stride: U8,
) -> Planned:
    """Masked-off lanes are counted but not written."""
    count_form_only("create_vec_index", dst.dtype)
    lanes = masked(mask, repeat_time, lanes_in(dst.dtype))
    seeds = last_bits = lanes.bits
    if isinstance(mask, int) and not running.core.arch.register_vectors:
        # With less than a block, the library's first addition reads the block before `dst`.
        per_block = BLOCK // dst.dtype.size
        within("mask", mask or per_block, per_block, lanes.width)
        seeds = ones(per_block)
        last_bits = lanes.bits if repeat_time > 1 else ones(mask % per_block or per_block)
    return _indices(lanes, walk(dst, dst_blk_stride, dst_rep_stride), seeds, last_bits)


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
