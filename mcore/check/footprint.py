"""The bytes that many GM accesses touch between them, as sorted and separate intervals."""

import numpy as np

from mcore.check.accesses import Accesses
from mcore.check.intervals import Intervals, union
from mcore.region import Integers, Region


def footprint(accesses: Accesses, rows: Integers) -> Intervals:
    """The bytes that these rows touch."""
    lo, hi = accesses.lo[rows], accesses.hi[rows]
    if all(step.gm is None or step.gm.dense for step in accesses.steps):
        return union(lo[lo < hi], hi[lo < hi])
    dense = accesses.each(lambda step: step.gm is not None and step.gm.dense)[rows]
    parts = [(lo[dense & (lo < hi)], hi[dense & (lo < hi)])]
    alike: dict[object, tuple[Region, list[Integers]]] = {}
    for region, group in accesses.by_region(sparse := rows[~dense]):
        at = accesses.lo[sparse[group]]
        alike.setdefault(region.layout(), (region, []))[1].append(at)
    parts += [_repeated(region, np.concatenate(at)) for region, at in alike.values() if region.size]
    return union(*map(np.concatenate, zip(*parts)))


def _repeated(region: Region, at: Integers) -> Intervals:
    """The bytes of a region whose lowest byte is at each of these addresses.

    Neighbouring tiles join before each loop is unrolled, and a loop over intervals that have grown
    as long as its stride is not unrolled at all. So tiles that fill a matrix cost one row each.
    """
    if not region.strided:
        starts, lengths = region.runs()
        starts = np.unique(at)[:, None] + (starts - region.lo)
        return union(starts.ravel(), (starts + lengths).ravel())
    length, loops = region.loops()
    starts, ends = union(at, at + length)
    for count, stride in reversed(loops):
        short, shifts = ends - starts < stride, np.arange(count) * stride
        starts, ends = union(
            np.append(starts[short, None] + shifts, starts[~short]),
            np.append(ends[short, None] + shifts, ends[~short] + shifts[-1]),
        )
    return starts, ends


def within(intervals: Intervals, start: int, end: int) -> Intervals:
    """The part of the intervals between two addresses, counted from the first."""
    starts, ends = intervals
    chosen = slice(
        ends.searchsorted(start, "right"), starts.searchsorted(end) if start < end else 0
    )
    return np.maximum(starts[chosen], start) - start, np.minimum(ends[chosen], end) - start
