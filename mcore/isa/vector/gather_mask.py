"""`gather_mask`, which packs the elements that a pattern keeps."""

from enum import IntEnum

import numpy as np

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.dry_run import UNKNOWN
from mcore.core.instruction import Instruction
from mcore.core.registers import Registers
from mcore.core.special_registers import RSVD_CNT
from mcore.dispatch.operation import operation
from mcore.isa.vector.addressing import (
    REPEAT,
    Lanes,
    in_ub,
    lanes_in,
    ones,
    spread,
    walk,
)
from mcore.isa.vector.dtypes import Types
from mcore.isa.vector.indexed import Choice
from mcore.numerics.formats import uint64
from mcore.operands.fields import U8, U16, U32, U64, Record, Template, record, within
from mcore.operands.scalars import typed
from mcore.operands.tensors import LocalTensor
from mcore.region import Array, Region

__all__ = ["GatherMaskMode", "GatherMaskParams", "gather_mask", "get_gather_mask_remain_count"]

_PATTERNS = {1: (0, 2), 2: (1, 2), 3: (0, 4), 4: (1, 4), 5: (2, 4), 6: (3, 4), 7: (0, 1)}
"""The first lane and the step of each built-in pattern of `gather_mask`."""
_EVERY_LANE = 7


class GatherMaskMode(IntEnum):
    DEFAULT = 0


@record
class GatherMaskParams(Record):
    """Pitches in blocks, of the source and of the tensor of bits."""

    src0_block_stride: U8 = 1
    repeat_times: U16 = 1
    src0_repeat_stride: U16 = 0
    src1_repeat_stride: U8 = 0


def _by_bits(
    pattern: LocalTensor, lanes: Lanes, params: GatherMaskParams
) -> tuple[Region, Choice[int]]:
    """The bits of a pattern. Their footprint is the number of elements that they keep."""
    count = lanes.bits.bit_length()
    shape, strides = [lanes.repeats, -(-count // 8)], [params.src1_repeat_stride * BLOCK, 1]
    table = in_ub(pattern).region(shape, strides, dtype=np.dtype(np.uint8))

    def decode(bits: Array) -> tuple[int, Array]:
        flags = np.unpackbits(bits, 1, lanes.width, "little").view(bool)
        flags[:, count:] = False
        places = np.flatnonzero(flags)
        return len(places), places

    return table, Choice(table, decode)


def _left_behind(pattern: LocalTensor | int, mask: int, lanes: Lanes) -> Registers:
    """The 910B leaves its argument in the mask register, and the 950 a built-in pattern."""
    core = running.core
    if not core.arch.register_vectors:
        return core.registers.with_mask(mask, "gather_mask").set(counter_mode=False)
    if isinstance(pattern, int) and pattern != _EVERY_LANE and lanes.width in (64, 128):
        return core.registers.with_mask(lanes.bits)
    return core.registers


def pack_lanes(
    dst: LocalTensor,
    src0: LocalTensor,
    pattern: LocalTensor | U8,
    reduce_mode: bool,
    mask: U32,
    params: GatherMaskParams,
) -> Instruction:
    dtype, repeats = dst.dtype, params.repeat_times
    Types("f16 bf16 f32 i16 u16 i32 u32", "i8 u8").check("gather_mask", dtype, src0.dtype)
    count = mask if reduce_mode else lanes_in(dtype)
    within("the elements of a repeat", count, 0, running.core.chip.ub_bytes // dtype.size)
    width = count + -count % (BLOCK // dtype.size)
    source = walk(src0, params.src0_block_stride, params.src0_repeat_stride)
    lanes, tables, choice = Lanes(width, repeats, ones(count)), [], None
    if isinstance(pattern, int):
        within("src1_pattern", pattern, 1, 7)
        lane, step = _PATTERNS[pattern]
        lanes = lanes._replace(bits=ones(width) // ones(step) << lane & lanes.bits)
    else:
        table, choice = _by_bits(pattern, lanes, params)
        tables.append(table)
    pieces, kept = lanes.pieces([source]), choice.footprint if choice else lanes.size
    is_lattice = not choice and len(pieces) == 1 and pieces[0].mask is None
    enabled = None if choice or is_lattice else np.flatnonzero(lanes.enabled())

    def pack(out: Array, *views: Array) -> None:
        if is_lattice:
            out.reshape(views[0].shape)[...] = views[0]
        elif kept:
            values = spread(pieces, views[: len(pieces)], repeats * width, 0)
            out[...] = values[choice.places if choice else enabled]

    def pack_and_count(out: Array, count: Array, *views: Array) -> None:
        count[0] = kept
        pack(out, *views)

    return Instruction(
        Pipe.V,
        [in_ub(dst).region([kept]), RSVD_CNT.region(np.uint64)],
        [*(source.region(piece, width) for piece in pieces), *tables],
        pack_and_count,
        lambda out, count, *views: pack(out, *views),
        (2 if running.core.arch.register_vectors else 14)
        * repeats
        * -(-count * dtype.size // REPEAT),
        registers=_left_behind(pattern, mask, lanes),
    )


_gather_mask = operation("gather_mask", pack_lanes)


def gather_mask(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_pattern: LocalTensor | U8,
    reduce_mode: bool,
    mask: U32,
    params: GatherMaskParams,
    gather_mask_mode: Template[GatherMaskMode] = GatherMaskMode.DEFAULT,
) -> U64:
    """Pack the elements that a pattern keeps, on V, and return their number.

    The pattern is a tensor of bits, or 1 and 2 for the even and odd lanes, 3 to 6 for one lane in
    four, and 7 for all. A repeat is 256 bytes, or with `reduce_mode`, `mask` elements.
    The 910B leaves `mask` in the mask register as bits, so after the usual 0 no lane is enabled.
    """
    _gather_mask(dst, src0, src1_pattern, reduce_mode, mask, params)
    return get_gather_mask_remain_count()


def get_gather_mask_remain_count() -> U64:
    """The result of the last `gather_mask`."""
    count: int = typed(int(RSVD_CNT.read(np.uint64)[0]), uint64)
    return count if running.core.options.arithmetic else UNKNOWN
