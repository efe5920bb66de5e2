"""The records of strides. Each stride is a pitch, from start to start, in 32-byte blocks."""

from mcore.isa.vector.addressing import Walk, walk
from mcore.operands.fields import U8, U16, Record, record
from mcore.operands.tensors import LocalTensor

__all__ = ["BinaryRepeatParams", "UnaryRepeatParams"]


@record
class UnaryRepeatParams(Record):
    """Pitches in blocks, between the blocks of a repeat and between repeats."""

    dst_blk_stride: U16 = 1
    src_blk_stride: U16 = 1
    dst_rep_stride: U8 = 8
    src_rep_stride: U8 = 8


@record
class BinaryRepeatParams(Record):
    """Pitches in blocks, between the blocks of a repeat and between repeats."""

    dst_blk_stride: U8 = 1
    src0_blk_stride: U8 = 1
    src1_blk_stride: U8 = 1
    dst_rep_stride: U8 = 8
    src0_rep_stride: U8 = 8
    src1_rep_stride: U8 = 8


def walks(params: UnaryRepeatParams | BinaryRepeatParams, *tensors: LocalTensor) -> list[Walk]:
    """The destination and the sources, in that order, each with its strides."""
    strides = [getattr(params, name) for name in params.__dataclass_fields__]
    return list(map(walk, tensors, strides, strides[len(strides) // 2 :]))
