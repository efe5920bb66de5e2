"""Filling a tensor with a scalar, or with one block for each element of another."""

from mcore.asc.fields import I32, U8, U16, Operand, Record, Template, record
from mcore.asc.operation import Planned, instruction
from mcore.asc.tensors import LocalTensor
from mcore.asc.vector.addressing import Lanes, Mask, Walk, counted, in_ub, lanes_in, masked, walk
from mcore.asc.vector.lanewise import Work, lanewise
from mcore.asc.vector.support import Types, count_form_only
from mcore.chip import BLOCK
from mcore.core.instruction import Instruction, moved
from mcore.core.moves import assign
from mcore.findings import Fault
from mcore.region import Array
from mcore.trace import Pipe

__all__ = ["BrcbRepeatParams", "brcb", "duplicate"]

MOVABLE = Types("f16 bf16 f32 i16 u16 i32 u32", "i8 u8 i64 u64")


@record
class BrcbRepeatParams(Record):
    """Pitches in blocks."""

    dst_blk_stride: U16 = 1
    dst_rep_stride: U16 = 8


def _duplicate(lanes: Lanes, dst: Walk) -> Planned:
    MOVABLE.check("duplicate", dst.tensor.dtype)
    return lanewise(Work(assign, scalar=dst.tensor.dtype), lanes, dst)


@instruction
def duplicate(dst: LocalTensor, scalar: Operand, count: I32) -> Planned:
    """`dst = scalar` on V, for the first `count` elements."""
    return _duplicate(counted(count, lanes_in(dst.dtype)), Walk(dst))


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
    return _duplicate(lanes, walk(dst, dst_block_stride, dst_repeat_stride))


def _fill_blocks(blocks: Array, values: Array) -> None:
    blocks[...] = values.repeat(blocks.shape[-1]).reshape(blocks.shape)


@instruction
def brcb(
    dst: LocalTensor, src0: LocalTensor, repeat_times: U8, repeat_params: BrcbRepeatParams
) -> Planned:
    """Fill a block with each source element, 8 for each repeat, on V. No mask applies."""
    MOVABLE.check("brcb", dst.dtype, src0.dtype)
    if not repeat_times:
        return None
    size, params = dst.dtype.size, repeat_params
    strides = [params.dst_rep_stride * BLOCK, params.dst_blk_stride * BLOCK, size]
    blocks = in_ub(dst).region([repeat_times, 8, BLOCK // size], strides)
    values = in_ub(src0).region([repeat_times * 8])
    if blocks.overlap(values):
        raise Fault("parameter", "the source and destination of brcb overlap")
    return Instruction(Pipe.V, [blocks], [values], _fill_blocks, moved, repeat_times)
