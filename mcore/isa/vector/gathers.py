"""Instructions whose addresses come from data: gathers and scatter."""

from typing import NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault
from mcore.isa.vector.addressing import (
    Lanes,
    Mask,
    Piece,
    Walk,
    after_block_moves,
    after_mask_forms,
    counted,
    first,
    in_ub,
    indices,
    lanes_in,
    mask_bits,
    masked,
    ones,
    walk,
)
from mcore.isa.vector.dtypes import MOVABLE, Types
from mcore.isa.vector.indexed import Choice
from mcore.isa.vector.lanewise import Work, lanewise, overlapping
from mcore.numerics.strided_copy import assign
from mcore.operands.fields import U8, U16, U32, Record, record, within
from mcore.operands.tensors import LocalTensor
from mcore.region import Array, Region

__all__ = ["GatherRepeatParams", "gather", "gatherb", "scatter"]

_GATHERED_PER_CYCLE = 5
GATHERB_CYCLES = 3
WHOLE_BLOCK = np.dtype(f"V{BLOCK}")


@record
class GatherRepeatParams(Record):
    """Pitches in blocks. A block stride of 0 counts as 1."""

    dst_blk_stride: U8 = 1
    dst_rep_stride: U8 = 8


class _Reach(NamedTuple):
    """The footprint of a table of byte offsets."""

    lo: int
    hi: int
    aligned: bool
    touched: bytes = b""
    """A bool for each element from `lo` to `hi`."""


def _reach(offsets: Array, mask: Array | None, size: int) -> tuple[_Reach, Array]:
    """Also gives each offset's place among the elements that they span."""
    if mask is not None:
        offsets = np.where(mask, offsets, offsets[mask][0])
    lo, hi = int(offsets.min()), int(offsets.max())
    aligned = not np.bitwise_or.reduce(offsets, None) % size
    if hi >= running.core.chip.ub_bytes:
        return _Reach(lo, hi, aligned), offsets
    places = ((offsets - lo) >> size.bit_length() - 1).astype(np.intp)
    touched = np.zeros((hi - lo) // size + 1, bool)
    touched[places] = True
    return _Reach(lo, hi, aligned, touched.tobytes()), places


def reached_by(
    tensor: LocalTensor, base: int, table: Region, dtype: np.dtype[np.generic]
) -> tuple[Region, Choice[_Reach]]:
    """The elements that a table of byte offsets reaches, and the places of the offsets in them.

    The region spans them all, so an instruction indexes a plain view of it.
    """
    size, chip = dtype.itemsize, running.core.chip
    choice = Choice(table.replace(mask=None), lambda offsets: _reach(offsets, table.mask, size))
    lo, hi, aligned, touched = choice.footprint
    if in_ub(tensor).key.address + base + hi + size > chip.ub_bytes:
        unwritten = "; were the offsets ever written?" if hi == ones(32) else ""
        raise Fault("out-of-bounds", f"the offset {hi} points past the end of UB{unwritten}")
    if base % size or not aligned:
        raise Fault(
            "misaligned",
            f"an offset is not a multiple of {size}",
            help="offsets count bytes, not elements",
        )
    if chip.arch.register_vectors and size <= 2:
        within(f"an offset to {8 * size}-bit elements", hi, 0, (size << 16) - 1)
    mask = np.frombuffer(touched, bool) if 0 in touched else None
    region = tensor.region([len(touched)], None, base + lo, dtype=dtype, mask=mask, align=size)
    return region, choice


def _apart(name: str, planned: Instruction) -> Instruction:
    if overlapping(planned.writes, planned.reads[-1:]):
        raise Fault("parameter", f"the source and destination of {name} overlap")
    return planned


def gather_lanes(
    lanes: Lanes, dst: Walk, src: LocalTensor, offsets: LocalTensor, base: int
) -> Planned:
    MOVABLE.check("gather", dst.tensor.dtype, src.dtype)

    def adapt(piece: Piece, planned: Instruction) -> Instruction:
        table = Walk(indices(offsets)).region(piece, lanes.width)
        source, choice = reached_by(src, base, table, src.dtype.storage)

        def take(out: Array, _: Array, values: Array) -> None:
            values.take(choice.places, None, out, "wrap")

        return _apart("gather", planned._replace(reads=[table, source], op=take, flow=moved))

    return lanewise(Work(assign, lanes.width / _GATHERED_PER_CYCLE, adapt=adapt), lanes, dst)


@instruction
def gather(
    dst: LocalTensor, src: LocalTensor, src_offset: LocalTensor, src_base: U32, count: U32
) -> Planned:
    """`dst[i]` is the element `src_base + src_offset[i]` bytes into `src`, on V.

    The 910B takes at most 255 whole repeats, and leaves the lanes of the last in the mask register.
    """
    lanes = first(count, lanes_in(dst.dtype))
    if count and not running.core.arch.register_vectors:
        if lanes.whole > 255:
            raise Fault(
                "parameter",
                f"count is {count}, whose {lanes.whole} repeats wrap to {lanes.whole % 256}",
                help=f"gather fewer than {256 * lanes.width} elements at a time",
            )
        lanes = lanes._replace(registers=after_mask_forms("gather", lanes.tail or lanes.bits))
    return gather_lanes(lanes, Walk(dst), src, src_offset, src_base)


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
    registers = running.core.registers
    if not registers.counter_mode:  # Even the 950 puts a plain number in the register here.
        lanes = lanes._replace(registers=registers.with_mask(mask_bits(mask, False)))
    return gather_lanes(lanes, walk(dst, 1, dst_rep_stride), src, src_offset, src_base)


def _scatter(lanes: Lanes, dst: LocalTensor, src: Walk, offsets: LocalTensor, base: int) -> Planned:
    Types("", "f16 bf16 f32 i8 u8 i16 u16 i32 u32 i64 u64").check(
        "scatter", dst.dtype, src.tensor.dtype
    )
    return [_scatter_piece(lanes, piece, dst, src, offsets, base) for piece in lanes.pieces([src])]


def _scatter_piece(
    lanes: Lanes, piece: Piece, dst: LocalTensor, src: Walk, offsets: LocalTensor, base: int
) -> Instruction:
    table = Walk(indices(offsets)).region(piece, lanes.width)
    target, choice = reached_by(dst, base, table, dst.dtype.storage)
    if target.nbytes != piece.size * dst.dtype.size:
        raise Fault("parameter", "two offsets of a scatter are equal, so either element may win")
    chosen = ... if table.mask is None else table.mask

    def put(out: Array, _: Array, values: Array) -> None:
        out[choice.places[chosen]] = values[chosen]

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
        return after_block_moves()
    table = indices(offset).region([repeat_times, 8])
    source, choice = reached_by(src0, 0, table, WHOLE_BLOCK)
    strides = [repeat_params.dst_rep_stride * BLOCK, (repeat_params.dst_blk_stride or 1) * BLOCK]
    planned = Instruction(
        Pipe.V,
        [in_ub(dst).region(table.shape, strides, dtype=WHOLE_BLOCK)],
        [table, source],
        lambda out, _, blocks: blocks.take(choice.places, None, out, "wrap"),
        moved,
        GATHERB_CYCLES * repeat_times,
        registers=after_block_moves(),
    )
    return _apart("gatherb", planned)
