"""Which GM accesses share bytes. Time and memory are linear in the runs of bytes accessed."""

from math import gcd, prod

import numpy as np

from mcore.check.accesses import Accesses
from mcore.check.intervals import disjoint, few_segments, segments
from mcore.region import Array, Integers

Pieces = tuple[Integers, Integers]
"""Accesses cut into pieces by `intervals.segments`: each piece's owning row, and its segment."""

_CELLS_PER_RUN = 200
"""Sorting one run costs about as much as painting and counting this many cells."""


def private(accesses: Accesses, rows: Integers, all_write: bool = False) -> bool:
    """Whether no access among `rows` touches a byte that another writes.

    With `all_write`, reads count as writes.

    This settles nearly every correct kernel without asking what is ordered. It may say False of
    accesses that it cannot cheaply tell apart.
    """
    lo, hi = accesses.lo[rows], accesses.hi[rows]
    if disjoint(lo, hi):
        return True
    groups = [(region, rows[group]) for region, group in accesses.by_region(rows)]
    if not all(region.strided for region, _ in groups):
        return disjoint(*accesses.runs(rows)[1:])
    base = int(lo.min())
    cell, runs = int(np.gcd.reduce(lo - base)), 0
    for region, group in groups:
        length, loops = region.loops()
        cell = gcd(cell, length, *(stride for _, stride in loops))
        runs += len(group) * prod([n for n, _ in loops])
    cells = (int(hi.max()) - base) // cell
    if cells > runs * _CELLS_PER_RUN:
        return disjoint(*accesses.runs(rows)[1:])

    canvas, painted = np.zeros(cells, bool), 0
    reads = []
    for region, group in groups:
        length, loops = region.loops()
        shape = [n for n, _ in loops] + [length // cell]
        strides = [stride // cell for _, stride in loops] + [1]
        places = cells - (region.hi - region.lo) // cell + 1
        windows: Array = np.ndarray([places, *shape], bool, canvas, 0, [1, *strides])
        at = (accesses.lo[group] - base) // cell
        if all_write or accesses.writes[group[0]]:
            windows[at] = True
            painted += len(group) * prod(shape)
        else:
            reads.append((windows, np.unique(at)))
    if np.count_nonzero(canvas) != painted:
        return False
    return not any(windows[at].any() for windows, at in reads)


def pieces(accesses: Accesses, rows: Integers, kinds: Integers | None = None) -> Pieces:
    """Cut accesses as `segments` does, or given the rows' `kinds`, as `few_segments` does."""
    # Tiles that are read and written whole, in place or in a ring, need no cutting.
    shapes: dict[object, int] = {}
    shape = np.empty(len(rows), np.int64)
    for region, group in accesses.by_region(rows):
        pattern = str(region.loops()) if region.strided else region.identity()
        shape[group] = shapes.setdefault(pattern, len(shapes))
    footprint = accesses.lo[rows] * len(shapes) + shape
    _, first, segment = np.unique(footprint, return_index=True, return_inverse=True)
    if private(accesses, rows[first], all_write=True):
        return rows, segment
    owner, start, end = accesses.runs(rows)
    if kinds is None:
        return segments(rows[owner], start, end)
    owner, segment = few_segments(owner, start, end, kinds)
    return rows[owner], segment


def neighbours(owner: Integers, segment: Integers, pivot: Array, asks: Array) -> Integers:
    """Pair each piece that `asks` with the nearest `pivot` piece on either side in its segment.

    Pieces are sorted by segment, then in an order that respects happens-before. If all those pairs
    are ordered, then so is every pair of a pivot and a piece that asks. Returns owners, one row for
    each pair, the earlier first.
    """
    pivots, askers = np.flatnonzero(pivot), np.flatnonzero(asks)
    if not len(pivots):
        return np.zeros((0, 2), np.int64)
    earlier = pivots[np.maximum(np.searchsorted(pivots, askers) - 1, 0)]
    later = pivots[np.minimum(np.searchsorted(pivots, askers, "right"), len(pivots) - 1)]
    first, second = np.concatenate([earlier, askers]), np.concatenate([askers, later])
    real = (first < second) & (segment[first] == segment[second])
    return np.stack([owner[first[real]], owner[second[real]]], axis=1)
