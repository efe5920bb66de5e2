"""Instructions whose addresses come from data: gathers, scatter and bilinear interpolation."""

from enum import IntEnum

import numpy as np

from mcore.asc.fields import U8, U16, U32, U64, Record, Template, record, within
from mcore.asc.operation import Planned, instruction, operation, peek
from mcore.asc.scalars import typed
from mcore.asc.tensors import LocalTensor
from mcore.asc.vector.addressing import (
    REPEAT,
    Lanes,
    Mask,
    Piece,
    Walk,
    all_lanes,
    collect,
    counted,
    in_ub,
    indices,
    lanes_in,
    masked,
    ones,
    spread,
    walk,
)
from mcore.asc.vector.fills import MOVABLE
from mcore.asc.vector.lanewise import Work, lanewise, overlapping
from mcore.asc.vector.support import Types
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.formats import float16, narrow, to_half, uint64, widen
from mcore.core.instruction import Instruction, moved
from mcore.core.moves import assign
from mcore.core.unknown import refuse
from mcore.findings import Fault
from mcore.region import Array, Region
from mcore.trace import Pipe

__all__ = [
    "GatherMaskMode",
    "GatherMaskParams",
    "GatherRepeatParams",
    "bilinear_interpolation",
    "gather",
    "gather_mask",
    "gatherb",
    "get_gather_mask_remain_count",
    "scatter",
]

_GATHERED_PER_CYCLE = 5
_GATHERB_CYCLES = 3
_WHOLE_BLOCK = np.dtype(f"V{BLOCK}")
_PATTERNS = {1: (0, 2), 2: (1, 2), 3: (0, 4), 4: (1, 4), 5: (2, 4), 6: (3, 4), 7: (0, 1)}
"""The first lane and the step of each built-in pattern of `gather_mask`."""


class GatherMaskMode(IntEnum):
    DEFAULT = 0


@record
class GatherRepeatParams(Record):
    """Pitches in blocks. A block stride of 0 counts as 1."""

    dst_blk_stride: U8 = 1
    dst_rep_stride: U8 = 8


@record
class GatherMaskParams(Record):
    """Pitches in blocks, of the source and of the tensor of bits."""

    src0_block_stride: U8 = 1
    repeat_times: U16 = 1
    src0_repeat_stride: U16 = 0
    src1_repeat_stride: U8 = 0


def _pointed_to(
    tensor: LocalTensor, base: int, table: Region, dtype: np.dtype[np.generic]
) -> tuple[Region, Array]:
    """The elements that a table of byte offsets reaches, and each offset's place among them.

    The region spans them all, so an instruction indexes a plain view of it.
    """
    size, chip = dtype.itemsize, running.core.chip
    offsets = peek(table.replace(mask=None))
    if table.mask is not None:
        offsets = np.where(table.mask, offsets, offsets[table.mask][0])
    lo, hi = int(offsets.min()), int(offsets.max())
    if in_ub(tensor).key.address + base + hi + size > chip.ub_bytes:
        unwritten = "; were the offsets ever written?" if hi == ones(32) else ""
        raise Fault("out-of-bounds", f"the offset {hi} points past the end of UB{unwritten}")
    if (base | int(np.bitwise_or.reduce(offsets, None))) % size:
        raise Fault(
            "misaligned",
            f"an offset is not a multiple of {size}",
            help="offsets count bytes, not elements",
        )
    if chip.arch == 3510 and size <= 2:
        within(f"an offset to {8 * size}-bit elements", hi, 0, (size << 16) - 1)
    places = ((offsets - lo) // size).astype(np.intp)
    touched = np.zeros((hi - lo) // size + 1, bool)
    touched[places] = True
    mask = None if touched.all() else touched
    return tensor.region(touched.shape, None, base + lo, dtype=dtype, mask=mask, align=size), places


def _apart(name: str, planned: Instruction) -> Instruction:
    if overlapping(planned.writes, planned.reads[-1:]):
        raise Fault("parameter", f"the source and destination of {name} overlap")
    return planned


def _gather(lanes: Lanes, dst: Walk, src: LocalTensor, offsets: LocalTensor, base: int) -> Planned:
    MOVABLE.check("gather", dst.tensor.dtype, src.dtype)

    def adapt(piece: Piece, planned: Instruction) -> Instruction:
        table = Walk(indices(offsets)).region(piece, lanes.width)
        source, places = _pointed_to(src, base, table, src.dtype.storage)

        def take(out: Array, _: Array, values: Array) -> None:
            values.take(places, None, out, "wrap")

        return _apart("gather", planned._replace(reads=[table, source], op=take, flow=moved))

    return lanewise(Work(assign, lanes.width / _GATHERED_PER_CYCLE, adapt=adapt), lanes, dst)


@instruction
def gather(
    dst: LocalTensor, src: LocalTensor, src_offset: LocalTensor, src_base: U32, count: U32
) -> Planned:
    """`dst[i]` is the element `src_base + src_offset[i]` bytes into `src`, on V."""
    return _gather(counted(count, lanes_in(dst.dtype)), Walk(dst), src, src_offset, src_base)


@gather.overload
def gather_by_mask(
    dst: LocalTensor,
    src: LocalTensor,
    src_offset: LocalTensor,
    src_base: U32,
    mask: Mask,
    repeat_times: U8,
    dst_rep_stride: U16,
) -> Planned:
    """Each repeat uses an offset for every lane, masked off or not."""
    lanes = masked(mask, repeat_times, min(lanes_in(dst.dtype), 128))
    return _gather(lanes, walk(dst, 1, dst_rep_stride), src, src_offset, src_base)


def _scatter(lanes: Lanes, dst: LocalTensor, src: Walk, offsets: LocalTensor, base: int) -> Planned:
    Types("", "f16 bf16 f32 i8 u8 i16 u16 i32 u32 i64 u64").check(
        "scatter", dst.dtype, src.tensor.dtype
    )
    return [_scatter_piece(lanes, piece, dst, src, offsets, base) for piece in lanes.pieces([src])]


def _scatter_piece(
    lanes: Lanes, piece: Piece, dst: LocalTensor, src: Walk, offsets: LocalTensor, base: int
) -> Instruction:
    table = Walk(indices(offsets)).region(piece, lanes.width)
    target, places = _pointed_to(dst, base, table, dst.dtype.storage)
    if target.nbytes != piece.size * dst.dtype.size:
        raise Fault("parameter", "two offsets of a scatter are equal, so either element may win")
    chosen = ... if table.mask is None else table.mask
    places = places[chosen]

    def put(out: Array, _: Array, values: Array) -> None:
        out[places] = values[chosen]

    reads, cycles = [table, src.region(piece, lanes.width)], piece.size / _GATHERED_PER_CYCLE
    planned = Instruction(Pipe.V, [target], reads, put, moved, cycles, registers=lanes.registers)
    return _apart("scatter", planned)


@instruction
def scatter(
    dst: LocalTensor, src: LocalTensor, dst_offset: LocalTensor, dst_base: U32, count: U32
) -> Planned:
    """Store `src[i]` at `dst_base + dst_offset[i]` bytes into `dst`, on V of the 950."""
    return _scatter(counted(count, lanes_in(src.dtype)), dst, Walk(src), dst_offset, dst_base)


@scatter.overload
def scatter_by_mask(
    dst: LocalTensor,
    src: LocalTensor,
    dst_offset: LocalTensor,
    dst_base: U32,
    mask: Mask,
    repeat_times: U8,
    src_rep_stride: U8,
) -> Planned:
    lanes = masked(mask, repeat_times, min(lanes_in(src.dtype), 128))
    return _scatter(lanes, dst, walk(src, 1, src_rep_stride), dst_offset, dst_base)


@instruction
def gatherb(
    dst: LocalTensor,
    src0: LocalTensor,
    offset: LocalTensor,
    repeat_times: U8,
    repeat_params: GatherRepeatParams,
) -> Planned:
    """Gather 8 whole blocks for each repeat, at byte offsets into `src0`, on V."""
    Types("u16 u32", "f16 bf16 f32 i8 u8 i16 i32 i64 u64").check("gatherb", dst.dtype, src0.dtype)
    if not repeat_times:
        return None
    table = indices(offset).region([repeat_times, 8])
    source, places = _pointed_to(src0, 0, table, _WHOLE_BLOCK)
    strides = [repeat_params.dst_rep_stride * BLOCK, (repeat_params.dst_blk_stride or 1) * BLOCK]
    planned = Instruction(
        Pipe.V,
        [in_ub(dst).region(table.shape, strides, dtype=_WHOLE_BLOCK)],
        [table, source],
        lambda out, _, blocks: blocks.take(places, None, out, "wrap"),
        moved,
        _GATHERB_CYCLES * repeat_times,
    )
    return _apart("gatherb", planned)


@instruction
def bilinear_interpolation(
    dst: LocalTensor,
    src0: LocalTensor,
    src0_offset: LocalTensor,
    src1: LocalTensor,
    mask: Mask,
    h_repeat: U8,
    repeat_mode: bool,
    dst_blk_stride: U16,
    v_r_offset: U16,
    v_repeat: U8,
    shared_tmp_buffer: LocalTensor,
) -> Planned:
    """Each of `v_repeat` results sums `h_repeat` gathered repeats, weighted by `src1`, on V.

    There is a weight for each repeat, or with `repeat_mode` for each block. Results are
    `v_r_offset` elements apart. Every product and sum is rounded to float16.
    """
    Types("f16").check("bilinear_interpolation", dst.dtype, src0.dtype, src1.dtype)
    within("h_repeat", h_repeat, 1, 255)
    within("v_repeat", v_repeat, 1, 255)
    within("v_r_offset", v_r_offset, 128, 65535)
    if v_r_offset * 2 % BLOCK:
        raise Fault("misaligned", f"v_r_offset is {v_r_offset}, which is not whole blocks")
    lanes = masked(mask, v_repeat, lanes_in(float16))
    target = Walk(dst, dst_blk_stride * BLOCK, v_r_offset * 2)
    pieces, shape = lanes.pieces([target]), (v_repeat, h_repeat, 8, BLOCK // 2)
    table = indices(src0_offset).region(shape[:3])
    source, places = _pointed_to(src0, 0, table, _WHOLE_BLOCK)
    weights = in_ub(src1).region([v_repeat, h_repeat, 8 if repeat_mode else 1, 1])
    n = len(pieces)

    def interpolate(*views: Array) -> None:
        values = widen(views[-1][places].view(np.float16), float16).reshape(shape)
        products = to_half(values * widen(views[-2], float16))
        total = products[:, 0]
        for column in range(1, h_repeat):
            total = to_half(total + products[:, column])
        collect(pieces, views[:n], narrow(total, float16))

    def flow(*flags: Array) -> None:
        undefined = (flags[-1][places][..., None] | flags[-2]).any(axis=1)
        collect(pieces, flags[:n], np.repeat(undefined, shape[3]))

    nbytes = table.size * BLOCK + weights.size * BLOCK
    work = in_ub(shared_tmp_buffer).region([nbytes], dtype=np.dtype(np.uint8))
    return Instruction(
        Pipe.V,
        [target.region(piece, lanes.width) for piece in pieces],
        [table, weights, source],
        interpolate,
        flow,
        (_GATHERB_CYCLES + 2) * v_repeat * h_repeat + v_repeat,
        junk=[work] if running.core.chip.arch == 2201 else [],
        registers=lanes.registers,
    )


def _compress(
    dst: LocalTensor,
    src0: LocalTensor,
    pattern: LocalTensor | U8,
    reduce_mode: bool,
    mask: U32,
    params: GatherMaskParams,
) -> Planned:
    dtype, repeats = dst.dtype, params.repeat_times
    Types("f16 bf16 f32 i16 u16 i32 u32", "i8 u8").check("gather_mask", dtype, src0.dtype)
    count = mask if reduce_mode else lanes_in(dtype)
    within("the elements of a repeat", count, 0, running.core.chip.ub_bytes // dtype.size)
    width = count + -count % (BLOCK // dtype.size)
    source = walk(src0, params.src0_block_stride, params.src0_repeat_stride)
    tables, keep = [], None
    if isinstance(pattern, int):
        within("src1_pattern", pattern, 1, 7)
        lane, step = _PATTERNS[pattern]
        lanes = Lanes(width, repeats, ones(width) // ones(step) << lane & ones(count))
        kept = lanes.size
    else:
        lanes = Lanes(width, repeats, ones(count))
        shape, strides = [repeats, -(-count // 8)], [params.src1_repeat_stride * BLOCK, 1]
        tables = [in_ub(pattern).region(shape, strides, dtype=np.dtype(np.uint8))]
        flags = np.unpackbits(peek(tables[0]), 1, width, "little").view(bool)
        flags[:, count:] = False
        keep = np.flatnonzero(flags)
        kept = len(keep)
    pieces = lanes.pieces([source]) if lanes.size else []
    if keep is None and (len(pieces) != 1 or pieces[0].mask is not None):
        keep = np.flatnonzero(lanes.enabled())

    def compress(out: Array, *views: Array) -> None:
        running.core.state[_compress] = kept
        if keep is None:
            out.reshape(views[0].shape)[...] = views[0]
        elif kept:
            out[...] = spread(pieces, views[: len(pieces)], repeats * width, 0)[keep]

    return Instruction(
        Pipe.V,
        [in_ub(dst).region([kept])],
        [*(source.region(piece, width) for piece in pieces), *tables],
        compress,
        moved,
        2 * repeats * -(-count * dtype.size // REPEAT),
        registers=all_lanes(),
    )


_gather_mask = operation("gather_mask", _compress)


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
    """
    _gather_mask(dst, src0, src1_pattern, reduce_mode, mask, params)
    return get_gather_mask_remain_count()


def get_gather_mask_remain_count() -> U64:
    """The result of the last `gather_mask`."""
    if not running.core.options.arithmetic:
        refuse()
    count: int = typed(running.core.state.get(_compress, 0), uint64)
    return count
