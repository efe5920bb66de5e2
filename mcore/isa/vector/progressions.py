"""Arithmetic progressions: `create_vec_index`, and what the routines build on it."""

from collections.abc import Sequence

import numpy as np

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Item, Planned, instruction
from mcore.isa.library import VECTOR_BARRIER, handoff, no_data
from mcore.isa.vector.addressing import (
    Lanes,
    Mask,
    Piece,
    Walk,
    after_mask_forms,
    first,
    lanes_in,
    masked,
    ones,
    walk,
)
from mcore.isa.vector.dtypes import Types, count_form_only
from mcore.isa.vector.lanewise import Work, lanewise, overlapping
from mcore.numerics.formats import narrow
from mcore.numerics.strided_copy import assign
from mcore.operands.enums import HardEvent
from mcore.operands.fields import U8, U16, U32, Operand, within
from mcore.operands.tensors import LocalTensor
from mcore.region import Array, Region

__all__ = ["create_vec_index"]

_NAME = "create_vec_index"
_DEPENDENT_CYCLES = 22
"""Each repeat is made from the one before it, and waits for it."""


class _Progression:
    """Element i is the call's operand plus `i * step`, rounded as the library's additions round.

    The scalar unit computes the first `seeds` elements: a block, or a whole repeat.
    """

    def __init__(self, name: str, dst: Walk, repeats: int, step: float = 1, seeds: int = 0) -> None:
        self._dst, self._dtype = dst, dst.tensor.dtype
        Types("f16 f32 i16 i32", "i8 i64").check(name, self._dtype)
        self._step, self._width = self._dtype.convert(step), lanes_in(self._dtype)
        seeds = seeds or BLOCK // self._dtype.size
        self._shape = repeats, self._width // seeds, seeds
        self._latest: dict[bytes, Array] = {}

    def stores(self, lanes: Lanes, repeat: int = 0, reads: Sequence[Region] = ()) -> list[Item]:
        """Write the lanes, counted from `repeat`. The library makes them from `reads`."""
        skipped = repeat * self._width
        if reads and overlapping(self.regions(lanes, repeat), reads):
            reads = ()  # The writes already stand for these bytes.

        def adapt(piece: Piece, planned: Instruction) -> Instruction:
            place = piece._replace(first=piece.first + skipped)

            def fill(out: Array, *sources: Array) -> None:
                out[...] = place.within(self._values(sources[-1]))

            return planned._replace(op=fill, reads=reads, flow=no_data)

        work = Work(assign, _DEPENDENT_CYCLES, self._dtype, adapt=adapt)
        return lanewise(work, lanes, self._from(repeat))

    def regions(self, lanes: Lanes, repeat: int = 0) -> list[Region]:
        """Where the lanes are, counted from `repeat`."""
        source = self._from(repeat)
        return [source.region(piece, self._width) for piece in lanes.pieces([source])]

    def _from(self, repeat: int) -> Walk:
        start = self._dst.offset(repeat * self._width, self._width) // self._dtype.size
        return self._dst._replace(tensor=self._dst.tensor[start]) if start else self._dst

    def _values(self, start: Array) -> Array:
        key = start.tobytes()
        if key not in self._latest:
            self._latest.clear()
            self._latest[key] = self._computed(start)
        return self._latest[key]

    def _computed(self, start: Array) -> Array:
        (repeats, groups, seeds), step, storage = self._shape, self._step, self._dtype.storage
        count = repeats * groups * seeds
        if self._dtype.is_int():
            return np.asarray(np.arange(count).astype(storage) * storage.type(step) + start)
        largest = abs(start) + abs(step) * count
        if start % 1 == 0 == step % 1 and largest <= 2 << np.finfo(storage).nmant:
            return narrow(np.arange(count, dtype=np.float32) * step + start, self._dtype)
        values = np.empty(self._shape, storage)
        values[0, 0] = np.arange(seeds, dtype=np.float32) * step + start
        values[0, 1:], values[1:] = step * seeds, step * seeds * groups
        np.add.accumulate(values[0], out=values[0])
        return np.add.accumulate(values, out=values)


def progression(name: str, lanes: Lanes, dst: Walk, step: float = 1) -> list[Item]:
    """A progression from the call's operand, as one instruction."""
    return _Progression(name, dst, lanes.repeats, step).stores(lanes)


def _by_additions(lanes: Lanes, dst: Walk, seeds: int, last_bits: int) -> list[Item]:
    """The 910B's library stores a block or a repeat of `seeds` lanes on S, and adds to them on V.

    Each block of the first repeat is made from the block before it, and each later repeat from the
    repeat before it. A barrier follows each addition, but not that of a tail after whole repeats.
    The last addition has the lanes `last_bits`.
    """
    width, head = lanes.width, lanes.bits if lanes.whole else lanes.tail
    values = _Progression(_NAME, dst, lanes.repeats, seeds=seeds)
    stored = Lanes(width, 1, head & ones(seeds))
    items: list[Item] = [
        each._replace(pipe=Pipe.S, cycles=0)
        for each in values.stores(stored)
        if isinstance(each, Instruction)
    ]
    items.append(handoff(_NAME, HardEvent.S_V))
    if lanes.size == stored.size:
        return items
    second = head >> seeds & ones(seeds)
    if seeds < width:
        stages = [(1, second << seeds, 0), (1, head & ~ones(2 * seeds), 0)]
        stages.append((lanes.whole - 1, lanes.bits, 1))
    else:
        stages = [(1, head, 1), (lanes.whole - 2, head, 2)]
    # Only the first addition can race with earlier vector work, so the others share one step.
    reads = values.regions(Lanes(width, 1, second or stored.bits))
    for repeats, bits, repeat in stages:
        if repeats > 0 and bits:
            items += *values.stores(Lanes(width, repeats, bits), repeat, reads), VECTOR_BARRIER
    if lanes.whole and lanes.tail:
        tail = Lanes(width, 1, lanes.tail)
        items += values.stores(tail, lanes.whole, values.regions(tail, lanes.whole - 1))
    return [*items, after_mask_forms(_NAME, last_bits)]


@instruction
def create_vec_index(dst: LocalTensor, first_value: Operand, count: U32) -> Planned:
    """`dst[i] = first_value + i` on V. On the 910B the scalar unit stores the first block."""
    width, per_block = lanes_in(dst.dtype), BLOCK // dst.dtype.size
    lanes = first(count, width)
    if running.core.arch.register_vectors or not count:
        return progression(_NAME, lanes, Walk(dst))
    step = width if count > width else per_block
    return _by_additions(lanes, Walk(dst), per_block, ones(count % step or step))


@create_vec_index.overload
def create_vec_index_by_mask(
    dst: LocalTensor,
    first_value: Operand,
    mask: Mask,
    repeat_time: U8,
    dst_blk_stride: U16,
    dst_rep_stride: U8,
) -> Planned:
    """Masked-off lanes are counted but not written. The 910B takes 0 repeats for 1."""
    count_form_only(_NAME, dst.dtype)
    in_registers, per_block = running.core.arch.register_vectors, BLOCK // dst.dtype.size
    lanes = masked(mask, repeat_time if in_registers else max(repeat_time, 1), lanes_in(dst.dtype))
    target = walk(dst, dst_blk_stride, dst_rep_stride)
    if in_registers or not lanes.size:
        return progression(_NAME, lanes, target)
    if not isinstance(mask, int):
        return _by_additions(lanes, target, lanes.width, lanes.bits)
    # With less than a block, the library's first addition reads the block before `dst`.
    within("mask", mask, per_block, lanes.width)
    last_bits = lanes.bits if repeat_time > 1 else ones(mask % per_block or per_block)
    return _by_additions(lanes, target, per_block, last_bits)
