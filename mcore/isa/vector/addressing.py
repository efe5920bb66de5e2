"""Which elements a vector instruction touches.

An instruction works in repeats of 256 bytes of its widest operand. Element `repeat * width + lane`
of every operand belongs together. `Lanes` says which of them take part, a `Walk` says where one
operand keeps them, and `Lanes.pieces` cuts them into lattices that strided regions can describe.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.registers import ALL_LANES, Registers
from mcore.findings import Fault
from mcore.numerics.formats import DataType, uint32
from mcore.operands.enums import TPosition
from mcore.operands.fields import U64
from mcore.operands.tensors import LocalTensor
from mcore.region import Array, Region

REPEAT = 8 * BLOCK
"""Bytes in a repeat."""

Mask = U64 | list[U64]
"""The number of leading lanes, or two words with a bit for each lane, the low word first."""

_MAX_LATTICES = 3
_MAX_ELEMENTS = 1 << 21


class Walk(NamedTuple):
    """One operand and its pitches in bytes. With no repeat pitch, it is dense."""

    tensor: LocalTensor
    block_pitch: int = BLOCK
    repeat_pitch: int | None = None
    align: int = BLOCK
    block_bytes: int = BLOCK
    """How many bytes of each block hold lanes."""

    def offset(self, element: Any, width: int) -> Any:
        """The distance in bytes of an element, or of an array of them."""
        size = self.tensor.dtype.size
        if self.repeat_pitch is None:
            return element * size
        repeat, lane = divmod(element, width)
        block, byte = divmod(lane * size, self.block_bytes)
        return repeat * self.repeat_pitch + block * self.block_pitch + byte

    def dense(self, width: int) -> bool:
        pitch = width * self.tensor.dtype.size
        return self.block_pitch == self.block_bytes and self.repeat_pitch in (None, pitch)

    def region(self, piece: "Piece", width: int) -> Region:
        start = self.offset(piece.first, width)
        strides = [self.offset(piece.first + step, width) - start for step in piece.steps]
        # Only the tensor's own address must be aligned, wherever the piece starts.
        align = 1 if start % self.align else self.align
        return in_ub(self.tensor).region(piece.shape, strides, start, mask=piece.mask, align=align)


def walk(tensor: LocalTensor, block_stride: int, repeat_stride: int) -> Walk:
    """A walk from strides in blocks."""
    return Walk(tensor, block_stride * BLOCK, repeat_stride * BLOCK)


def in_ub(tensor: LocalTensor) -> LocalTensor:
    if tensor.memory != "UB":
        raise Fault("parameter", f"the vector unit reaches only UB, not {tensor.memory}")
    return tensor


def indices(tensor: LocalTensor) -> LocalTensor:
    if tensor.dtype is not uint32:
        raise Fault("parameter", f"offsets and indices are uint32, not {tensor.dtype}")
    return in_ub(tensor)


def at_address(address: int, dtype: DataType) -> LocalTensor:
    """What a bare address in UB points to. It may reach all of UB."""
    if not 0 <= address < running.core.chip.ub_bytes:
        raise Fault("out-of-bounds", f"{address} is not an address in UB")
    return LocalTensor(dtype, TPosition.VECCALC, address)


class Piece(NamedTuple):
    """The elements `first + sum(i * step)`. With several axes, the first counts repeats."""

    first: int
    shape: tuple[int, ...]
    steps: tuple[int, ...]
    mask: Array | None = None

    @property
    def size(self) -> int:
        return prod(self.shape) if self.mask is None else self.shape[0] * int(self.mask.sum())

    def within(self, dense: Array) -> Array:
        """Its places in an array that has every element, the masked-off ones included."""
        size = dense.itemsize
        strides = [step * size for step in self.steps]
        return np.ndarray(self.shape, dense.dtype, dense, self.first * size, strides)

    @property
    def end(self) -> int:
        """One more than its last element."""
        return self.first + sum((n - 1) * step for n, step in zip(self.shape, self.steps)) + 1

    def elements(self) -> Array:
        return self.within(np.arange(self.end))


class Lanes(NamedTuple):
    """The lanes `bits` of `whole` repeats, then the lanes `tail` of one more."""

    width: int
    whole: int
    bits: int
    tail: int = 0
    registers: Registers | None = None
    """The registers after the instruction."""
    may_overlap: bool = False
    """Whether a repeat may store anywhere over what it loads. Only the basic API forbids that."""
    switches_mode: bool = False
    """See `Step.switches_mode`."""

    @property
    def repeats(self) -> int:
        return self.whole + bool(self.tail)

    @property
    def size(self) -> int:
        return self.whole * self.bits.bit_count() + self.tail.bit_count()

    def enabled(self) -> Array:
        """A bool for each repeat and lane."""
        rows = np.empty((self.repeats, self.width), bool)
        rows[:], rows[self.whole :] = _flags(self.bits, self.width), _flags(self.tail, self.width)
        return rows

    def pieces(self, walks: Sequence[Walk], split: bool = True) -> list[Piece]:
        """Strided pieces if a few will do. Without `split`, no repeat is in two of them."""
        width = self.width
        if not self.size:
            return []
        if self.repeats * width > _MAX_ELEMENTS:
            raise Fault("out-of-bounds", f"{self.size} elements are far more than UB holds")
        leading = self.bits == ones(width) and not self.tail & self.tail + 1
        if leading and all(each.dense(width) for each in walks):
            return [Piece(0, (self.size,), (1,))]
        gapped = frozenset(
            (each.block_bytes // each.tensor.dtype.size, each.block_pitch // each.tensor.dtype.size)
            for each in walks
            if each.block_pitch != each.block_bytes
        )
        limit = _MAX_LATTICES if split else 1
        return [
            Piece(first * width + lane, (repeats, *shape), (width, *steps), mask)
            for first, repeats, bits in ((0, self.whole, self.bits), (self.whole, 1, self.tail))
            if repeats and bits
            for lane, shape, steps, mask in _lattices(bits, width, gapped, limit)
        ]

    def grouped(self, group: int) -> "Lanes":
        """One lane for each `group` neighbours, enabled if any of them is."""
        width = self.width // group
        bits, tail = (
            sum(1 << i for i in range(width) if word >> i * group & ones(group))
            for word in (self.bits, self.tail)
        )
        return Lanes(width, self.whole, bits, tail)


def ones(count: int) -> int:
    return (1 << count) - 1


def lanes_in(*dtypes: DataType) -> int:
    """The lanes of a repeat, which follow the widest type."""
    return REPEAT // max(dtype.size for dtype in dtypes)


def first(count: int, width: int, registers: Registers | None = None) -> Lanes:
    """The first `count` elements."""
    if count < 0:
        raise Fault("parameter", f"count is {count}, which is negative")
    return Lanes(width, count // width, ones(width), ones(count % width), registers)


def counted(count: int, width: int, is_set_mask: bool = True) -> Lanes:
    """The lanes of a count form. On the 910B it uses the mask registers, and resets them."""
    if running.core.arch.register_vectors:
        return first(count, width)
    if not is_set_mask:
        return masked(0, 1, width, False)
    return first(count, width, all_lanes())._replace(switches_mode=True)


def all_lanes() -> Registers:
    return running.core.registers.unmasked()


def masked(mask: Mask, repeats: int, width: int, is_set_mask: bool = True) -> Lanes:
    """The lanes of a mask form. In counter mode the mask is a count, and `repeats` is ignored."""
    core, is_number = running.core, isinstance(mask, int)
    registers, counts = core.registers, core.registers.counter_mode
    bits = mask_bits(mask, counts) if is_set_mask else registers.mask
    if not is_set_mask:
        if not bits and registers.mask_source == "gather_mask":
            core.report(
                "state",
                "no lane is enabled, because gather_mask left its mask of 0 in the register",
                help="call reset_mask or set_vector_mask after gather_mask",
            )
    elif not core.arch.register_vectors:
        if counts and is_number and bits > 1:
            raise Fault(
                "parameter",
                f"the mask {mask} becomes as many set bits, which counter mode takes for the count",
                help="pass the count as [count, 0], or call set_mask_norm first",
            )
        registers = registers.with_mask(bits)
    elif not (is_number or counts):
        registers = registers.with_mask(bits)
    if counts:
        return first(bits & ones(32), width, registers)
    return Lanes(width, repeats, bits & ones(width), 0, registers)


def after_mask_forms(name: str, bits: int) -> Registers:
    """The registers after a routine of the 910B's library, whose last mask form has these bits."""
    registers = running.core.registers
    if registers.counter_mode:
        raise Fault(
            "parameter",
            f"{name} sets masks for single repeats, which counter mode takes for counts",
            help="call set_mask_norm first",
        )
    return registers.with_mask(bits)


def after_block_moves() -> Registers:
    """The registers after a call that no mask applies to. The 910B's library enables every lane."""
    core = running.core
    return core.registers if core.arch.register_vectors else core.registers.with_mask(ALL_LANES)


def mask_bits(mask: Mask, counter_mode: bool) -> int:
    """What a mask argument puts in the mask register."""
    if isinstance(mask, int):
        return mask if counter_mode else ones(min(max(mask, 0), 128))
    if not 1 <= len(mask) <= 2:
        raise Fault("parameter", f"a bit mask has two words, not {len(mask)}")
    return sum(word << 64 * i for i, word in enumerate(mask))


def spread(pieces: Sequence[Piece], views: Sequence[Array], size: int, fill: object) -> Array:
    """The first `size` elements, from the views of an operand's pieces and `fill` elsewhere."""
    if views[0].size == size and pieces[0].mask is None:
        return views[0].reshape(-1)
    dense = np.full(size, fill, views[0].dtype)
    for piece, view in zip(pieces, views):
        np.copyto(piece.within(dense), view, where=True if piece.mask is None else piece.mask)
    return dense


def collect(pieces: Sequence[Piece], views: Sequence[Array], dense: Array) -> None:
    """The inverse of `spread`."""
    dense = np.ascontiguousarray(dense)
    for piece, view in zip(pieces, views):
        view[...] = piece.within(dense)


def _flags(bits: int, width: int) -> Array:
    packed = np.frombuffer(bits.to_bytes(width // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, count=width, bitorder="little").view(bool)


@lru_cache(1024)
def _lattices(bits: int, width: int, gapped: frozenset[tuple[int, int]], limit: int) -> list[Piece]:
    """The lanes of one repeat as pieces that are evenly spaced in every operand.

    `gapped` has the lanes in a block and the block pitch, in elements, of each operand whose blocks
    are not adjacent.
    """
    if not gapped and not bits & bits + 1:
        return [Piece(0, (bits.bit_length(),), (1,))]
    enabled = _flags(bits, width)
    lanes = np.flatnonzero(enabled)
    places = [lanes // group * pitch + lanes % group for group, pitch in gapped]
    points, found = np.stack([lanes, *places], -1), list[Piece]()
    while len(points) and len(found) < limit:
        inner = _evenly_spaced(points[:, None])
        rows = points[: len(points) // inner * inner].reshape(-1, inner, len(gapped) + 1)
        outer, lane = _evenly_spaced(rows), int(points[0, 0])
        shape = (outer, inner) if outer > 1 else (inner,)
        steps = (int(rows[min(outer - 1, 1), 0, 0]), int(rows[0, min(inner - 1, 1), 0]))
        found.append(Piece(lane, shape, tuple(step - lane for step in steps[-len(shape) :])))
        points = points[outer * inner :]
    if not len(points):
        return found
    levels = (*sorted({group for group, _ in gapped}, reverse=True), 1)
    enabled = enabled.reshape([outer // inner for outer, inner in zip((width, *levels), levels)])
    return [Piece(0, enabled.shape, levels, enabled)]


def _evenly_spaced(rows: Array) -> int:
    """How many leading rows of points are each the one before it, shifted by the same amount."""
    if len(rows) == 1:
        return 1
    shifts = rows[1:] - rows[:-1]
    even = (shifts == shifts[0, 0]).all(axis=(1, 2))
    return len(rows) if even.all() else int(even.argmin()) + 1
