"""Choosing a Matmul's tiling: the share of each core, then the base block."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from mcore.numerics.fractals import SIDE, padded

_MAX_BASE = 512
_LONG_ROW = 256
"""Elements. Shorter pieces of a row load slowly."""


class Axis(NamedTuple):
    """What is asked of m, n or k. -1 leaves a size open."""

    size: int = -1
    single: int = -1
    single_max: int = -1
    single_min: int = -1
    single_unit: int = -1
    base: int = -1
    base_max: int = -1
    base_min: int = -1
    grain: int = SIDE
    """What shares and base blocks are multiples of, unless they are given."""
    along_rows: bool = False
    """Whether the axis runs along the stored rows of its factor."""


def parts(size: int, part: int) -> int:
    return -(-size // part)


def _allowed(size: int, least: int, most: int) -> bool:
    return least <= size and (most < 0 or size <= most)


def is_tiny(axes: Sequence[Axis], cores: int, operand: int) -> bool:
    """Whether CANN leaves the product on one core, which kernels come to rely on.

    That is so if C has no more fractals than there are cores, and L0 holds each factor in its
    `operand` elements.
    """
    m, n, k = (padded(axis.size) for axis in axes)
    free = all(max(axis.single, axis.single_max) < 0 for axis in axes[:2])
    return free and m * n <= cores * SIDE * SIDE and max(m, n) * k <= operand


def shares(m: Axis, n: Axis, cores: int) -> tuple[int, int]:
    """Each core's rows and columns.

    Many kernels have no code for tails, so shares that divide the matrix into whole blocks win
    unless that doubles the work of the busiest core. As in CANN, long rows are cut into short
    pieces only if the product could not be shared otherwise.
    """

    def choices(axis: Axis) -> set[int]:
        if axis.single > 0:
            return {axis.single}
        unit = next(size for size in (axis.single_unit, axis.base, axis.grain) if size > 0)
        sizes = {padded(parts(axis.size, count), unit) for count in range(1, cores + 1)}
        sizes = {min(size, axis.size) for size in sizes}
        least = min(axis.single_min, axis.size)
        return {size for size in sizes if _allowed(size, least, axis.single_max)}

    def cost(share: tuple[int, int]) -> tuple[int, ...]:
        uneven = m.size % share[0] or n.size % share[1]
        work = share[0] * share[1] * (2 if uneven else 1)
        # A fixed base block loads as much for any share, and CANN then cuts across its short side.
        fixed = min(m.base, n.base) > 0 and m.base != n.base
        loads = share[m.base > n.base] if fixed else sum(share)
        short = any(a.along_rows and part < _LONG_ROW <= a.size for part, a in zip(share, (m, n)))
        return short or share == (m.size, n.size), work, bool(uneven), loads, share[0]

    pairs = list(product(choices(m), choices(n)))
    if min(m.single, n.single) < 0:
        pairs = [(a, b) for a, b in pairs if parts(m.size, a) * parts(n.size, b) <= cores]
    if not pairs:
        raise ValueError(f"no shares within the given ranges cover the matrix with {cores} cores")
    return min(pairs, key=cost)


def share_of_k(k: Axis, cores: int) -> int:
    """The smallest share that divides k evenly, into at most so many parts of whole fractals."""
    unit = next(size for size in (k.single_unit, k.base, k.grain) if size > 0)
    counts = [count for count in range(2, cores + 1) if k.size % (count * unit) == 0]
    sizes = [k.size // count for count in counts]
    return min((s for s in sizes if _allowed(s, k.single_min, k.single_max)), default=k.size)


def _bases(axis: Axis, single: int, most: int) -> list[int]:
    if axis.base > 0:
        return [axis.base]
    sizes = range(axis.grain, min(padded(single, axis.grain), most) + 1, axis.grain)
    least = min(axis.base_min, sizes[-1]) if sizes else 0
    return [size for size in sizes if _allowed(size, least, axis.base_max)]


def base_block(
    axes: Sequence[Axis], single: Sequence[int], results: int, columns: int, operand: int
) -> tuple[int, int, int]:
    """The largest block of at most `results` elements and `columns` columns.

    `operand` is how many elements L0A or L0B holds.
    """
    m, n, k = axes
    depth = k.base if k.base > 0 else k.grain

    def cost(block: tuple[int, int]) -> tuple[int, ...]:
        tails = sum(size % side > 0 and side < size for size, side in zip(single, block))
        area = block[0] * block[1]
        return -area // (4 if tails else 1), tails, sum(block), block[0]

    blocks = [
        (a, b)
        for a in _bases(m, single[0], _MAX_BASE)
        for b in _bases(n, single[1], _MAX_BASE)
        if padded(a) * padded(b) <= results and b <= columns and max(a, b) * depth <= operand
    ]
    if not blocks:
        raise ValueError("no base block within the given sizes fits the buffers")
    block = min(blocks, key=cost)
    # Half of L0A and L0B, so that one step loads while the other multiplies.
    depths = _bases(k, single[2], max(operand // 2 // max(block), k.grain))
    if not depths:
        raise ValueError("no base_k within the given range fits the buffers")
    return *block, max(depths)
