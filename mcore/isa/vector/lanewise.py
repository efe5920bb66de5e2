"""Instructions whose lanes are independent, and the rules for operands that overlap."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Item
from mcore.dispatch.resizing import Lengths, resizable
from mcore.findings import Fault
from mcore.isa.vector.addressing import REPEAT, Lanes, Piece, Walk
from mcore.numerics.formats import DataType
from mcore.region import Array, Region

Op = Callable[..., object]

_MANY_BLOCKS = 512


class Work(NamedTuple):
    """What an element-wise instruction does to its operands."""

    op: Op
    """Called as `op(dst, *sources)`. A source is either `dst` itself or apart from it."""
    cycles: float = 1
    """For each repeat."""
    scalar: DataType | None = None
    reads_dst: bool = False
    """Whether the old `dst` is one more source, after the others."""
    accumulates: bool = False
    """Whether the hardware lets a repeat read, as src1, what an earlier one wrote."""
    fold: Op | None = None
    """Accumulates in one call: `fold(dst, src0, dst)`, where only src0 has many repeats."""
    adapt: Callable[[Piece, Instruction], Instruction] | None = None
    """Completes the instruction for a piece, if its work depends on which elements those are."""
    register: Region | None = None
    """An element of a special register, which is one more source after all the others."""


def lanewise(work: Work, lanes: Lanes, dst: Walk, *sources: Walk) -> list[Item]:
    """The plan of an element-wise instruction, in any of its forms."""
    walks = [dst, *sources, dst] if work.reads_dst else [dst, *sources]
    pieces, width = lanes.pieces(walks), lanes.width
    if not pieces:
        return [lanes.registers] if lanes.registers else []
    check_blocks(dst, lanes)
    regions = [[walk.region(piece, width) for walk in walks] for piece in pieces]
    serial = _rewrites(dst, lanes)
    touching = [
        i
        for i, source in enumerate(sources, 1)
        if (serial or not _coincide(dst, source))
        and any(a[0].lo < b[i].hi and b[i].lo < a[0].hi for a in regions for b in regions)
    ]
    if serial and work.fold and touching == [2] and dst.repeat_pitch == 0:
        folded = _coincide(dst, sources[1]) and all(piece.mask is None for piece in pieces)
        if folded:
            return [_fold(work, lanes, *operands) for operands in regions]
    for i in touching:
        if overlapping([each[0] for each in regions], [each[i] for each in regions]):
            still = 0 in (dst.repeat_pitch, walks[i].repeat_pitch)
            allowed = work.accumulates and still and i == 2
            serial |= check_overlap(lanes, dst, lanes, walks[i], accumulating=allowed)
    if serial or touching:
        pieces = lanes.pieces(walks, split=False)
        if serial:
            pieces = [part for piece in pieces for part in _repeat_by_repeat(piece, width)]
        regions = [[walk.region(piece, width) for walk in walks] for piece in pieces]
    cycles = work.cycles * lanes.repeats
    planned, spreads = list[Item](), len(walks) == 3 and not work.adapt
    for piece, (out, *operands) in zip(pieces, regions):
        each = Instruction(
            Pipe.V,
            [out],
            [*operands, work.register] if work.register else operands,
            _spreading(work.op) if spreads and repeats_one_block(operands[1]) else work.op,
            cycles=cycles * (piece.size / lanes.size),
            scalar=work.scalar,
            registers=lanes.registers,
            switches_mode=lanes.switches_mode and not planned,
            chained=bool(planned and (serial or touching)),
            pointwise=None if work.adapt or work.register else work.op,
        )
        each = work.adapt(piece, each) if work.adapt else each
        planned.append(each._replace(op=_from_copies(each.op)) if touching else each)
    return planned


def by_elements(planned: Instruction, arguments: dict[str, Any]) -> Lengths | None:
    """The rule for resizing a plan whose operands each have `count` elements."""
    regions, first = (*planned.writes, *planned.reads), arguments["count"]
    if not arguments.get("is_set_mask", True) or any(each.shape != (first,) for each in regions):
        return None
    width = REPEAT // max(each.dtype.itemsize for each in regions)
    cycles = planned.cycles / -(-first // width)
    return lambda count: ([count] * len(regions), cycles * -(-count // width))


any_count = resizable("count", by_elements)
"""Marks a count form that is one call of `lanewise`, with the same `Work` for every count."""


def check_blocks(dst: Walk, lanes: Lanes) -> None:
    if dst.block_pitch == 0 and (lanes.bits if lanes.whole else lanes.tail).bit_length() > (
        dst.block_bytes // dst.tensor.dtype.size
    ):
        raise Fault("parameter", "the destination's block stride is 0, so its blocks collide")


def check_overlap(
    written: Lanes, dst: Walk, read: Lanes, src: Walk, accumulating: bool = False
) -> bool:
    """Report an overlap that the hardware forbids. Returns whether repeats depend on each other."""
    out, size = dst.tensor.dtype.size, src.tensor.dtype.size
    if _stays_behind(written, dst, read, src):
        return False
    (stores, stored_in), (loads, loaded_in) = _addresses(written, dst), _addresses(read, src)
    # Each written element covers a whole number of cells, and so does each one that is read.
    cell = min(out, size)
    store_cells = stores[:, None] + np.arange(0, out, cell)
    load_cells = loads[:, None] + np.arange(0, size, cell)
    cells, firsts = np.unique(store_cells, return_index=True)
    found = np.minimum(cells.searchsorted(load_cells), len(cells) - 1)
    first_store = stored_in[firsts // (out // cell)]
    stored_at = np.where(cells[found] == load_cells, first_store[found], written.repeats)
    depends = bool((stored_at < loaded_in[:, None]).any())
    meets = (stored_at == loaded_in[:, None]).any(axis=1)
    if written.may_overlap and not depends:
        return False
    if out > size and read is written and (depends or stores[0] == loads[0]):
        message, fix = "a widening instruction overwrites its own source", "use another buffer"
    elif depends and not accumulating:
        message = "a repeat reads bytes that an earlier repeat of the same instruction writes"
        fix = (
            "use another buffer; only add, sub, mul, max, min, add_relu and sub_relu can "
            "accumulate, in src1, with its repeat stride or the destination's 0"
        )
    elif out == size and read is written and (meets & (stores != loads)).any():
        message = "within a repeat, the destination partly overlaps a source"
        fix = "make them coincide exactly, or keep them apart"
    else:
        return depends
    running.core.report("parameter", message, help=fix)
    return depends


def _stays_behind(written: Lanes, dst: Walk, read: Lanes, src: Walk) -> bool:
    """Whether the stores plainly never catch up with the loads, as in most in-place calls."""
    out = dst.tensor.dtype.size
    dst_pitch, src_pitch = (
        dst.offset(written.width, written.width),
        src.offset(read.width, read.width),
    )
    first_end = dst.tensor.key.address + dst.offset(written.width - 1, written.width) + out
    # A reduction or a narrowing may overwrite the sources of its own repeat.
    shrinks = read is not written or out < src.tensor.dtype.size
    return bool(
        dst_pitch <= src_pitch and first_end <= src.tensor.key.address + src_pitch * shrinks
    )


def overlapping(writes: Sequence[Region], reads: Sequence[Region]) -> bool:
    return any(write.overlap(read) for write in writes for read in reads)


def _addresses(lanes: Lanes, walk: Walk) -> tuple[Array, Array]:
    """The address and the repeat of each enabled element, in order."""
    elements = np.flatnonzero(lanes.enabled())
    return walk.tensor.key.address + walk.offset(elements, lanes.width), elements // lanes.width


def _coincide(dst: Walk, src: Walk) -> bool:
    ours, theirs = dst.tensor.key, src.tensor.key
    return ours.origin[0] == theirs.origin[0] and (ours.dtype.size, dst[1:]) == (
        theirs.dtype.size,
        src[1:],
    )


def _rewrites(dst: Walk, lanes: Lanes) -> bool:
    """Whether two repeats write the same element."""
    if lanes.repeats == 1 or dst.repeat_pitch is None:
        return False
    if dst.repeat_pitch > dst.offset(lanes.bits.bit_length() - 1, lanes.width):
        return False
    addresses = np.sort(_addresses(lanes, dst)[0])
    return bool((addresses[1:] == addresses[:-1]).any())


def _repeat_by_repeat(piece: Piece, width: int) -> list[Piece]:
    first, shape, steps, mask = piece
    if len(shape) == 1:
        return [Piece(at, (min(width, shape[0] - at),), steps) for at in range(0, shape[0], width)]
    return [Piece(first + i * width, (1, *shape[1:]), steps, mask) for i in range(shape[0])]


def repeats_one_block(source: Region) -> bool:
    """Whether a source is the usual broadcast, of one block over each of many repeats."""
    if len(source.shape) != 3 or not source.strided:
        return False
    (repeats, blocks, _), (_, block_pitch, _) = source.shape, source.strides
    return block_pitch == 0 and repeats * blocks >= _MANY_BLOCKS and blocks > 1


def written_out(blocks: Array) -> Array:
    """A dense copy of such a broadcast, without which numpy would loop over single blocks."""
    return blocks[:, :1].repeat(blocks.shape[1], 1)


def _spreading(op: Op) -> Op:
    return lambda dst, a, b, *scalar: op(dst, a, written_out(b), *scalar)


def _from_copies(op: Op) -> Op:
    return lambda dst, *sources: op(dst, *[source.copy() for source in sources])


def _fold(work: Work, lanes: Lanes, dst: Region, src: Region, _: Region) -> Instruction:
    assert work.fold
    total = dst.replace(shape=(1, *dst.shape[1:]))
    return Instruction(
        Pipe.V,
        [total],
        [src, total],
        work.fold,
        lambda out, values, old: np.logical_or(values.any(axis=0), old, out=out),
        work.cycles * lanes.repeats * src.size / lanes.size,
        registers=lanes.registers,
        # The tail of a counted run follows its whole repeats through the same bytes.
        chained=bool(lanes.tail) and src.shape[0] == 1,
    )
