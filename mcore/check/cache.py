"""The scalar unit's write-back cache, reconstructed from a launch's accesses.

A line is filled by its first access and stays until a flush or the end of the kernel. So a load may
return what GM held at the fill, and a store may reach GM, with its whole line, only at the flush.
"""

from typing import NamedTuple

import numpy as np

from mcore.check.accesses import Accesses
from mcore.check.intervals import union
from mcore.chip import CACHE_LINE
from mcore.region import Array, Integers, Scattered
from mcore.trace import Kind

END = (1 << 31) - 1
"""The time of the write-back that ends every kernel."""
ADDRESS_BITS = 44
"""No offset in GM has more, so an actor's number fits above one."""


def through_cache(accesses: Accesses) -> Array:
    """Whether each row goes through the scalar cache."""
    return accesses.each(lambda step: step.kind is Kind.CACHED)


def whole_lines(start: Integers, end: Integers) -> tuple[Integers, Integers]:
    """Intervals, widened to the ends of their cache lines."""
    return start & -CACHE_LINE, end + CACHE_LINE - 1 & -CACHE_LINE


def lines(
    accesses: Accesses, rows: Integers, roughly: bool = False
) -> tuple[Integers, Integers, Integers]:
    """Intervals of the lines that cached `rows` touch: each one's row, start and end.

    With `roughly`, a folded row is taken to touch all the lines between its first and its last.
    """
    folded = accesses.folded[rows]
    lo, hi = accesses.lo[rows], np.where(folded, accesses.hi[rows], accesses.lo[rows] + 1)
    if roughly or not folded.any():
        return rows, *whole_lines(lo, hi)
    parts, several = [(rows[~folded], *whole_lines(lo[~folded], hi[~folded]))], rows[folded]
    for region, group in accesses.by_region(several):
        assert isinstance(region, Scattered)
        starts, lengths = region.bridged(CACHE_LINE)
        # Runs less than a line apart leave out no line, wherever they lie.
        starts, ends = union(starts, starts + lengths + CACHE_LINE - 1)
        at = accesses.address[several[group], None]
        spans = whole_lines((at + starts).ravel(), (at + ends - CACHE_LINE + 1).ravel())
        parts.append((np.repeat(several[group], len(starts)), *spans))
    row, start, end = map(np.concatenate, zip(*parts))
    return row, start, end


def lines_held(
    accesses: Accesses, rows: Integers, roughly: bool = False
) -> tuple[Integers, Integers]:
    """The same intervals, but with each line once for each actor that touches it."""
    row, start, end = lines(accesses, rows, roughly)
    apart = accesses.actor[row] << ADDRESS_BITS
    start, end = union(start + apart, end + apart)
    return start % (1 << ADDRESS_BITS), end % (1 << ADDRESS_BITS)


class Residence(NamedTuple):
    """For each cached access: the row that filled its line, and when the line was written back."""

    fill: Integers
    flush_time: Integers


def residence(accesses: Accesses, rows: Integers) -> Residence:
    """Group the cached accesses in `rows` into *stays* of one line in one core's cache.

    A stay ends at a flush of its line, or with its *era*: the time between two entire flushes.
    """
    flushes = accesses.each(lambda step: int(step.entire) if step.kind == Kind.FLUSH else -1)
    single, entire = np.flatnonzero(flushes == 0), np.flatnonzero(flushes == 1)
    preloads = np.flatnonzero(through_cache(accesses) & (accesses.lo == accesses.hi))
    events = np.concatenate([rows, preloads, single])
    line, actor = accesses.address[events] // CACHE_LINE, accesses.actor[events]
    order = np.lexsort((events, line, actor))
    events, line, actor = events[order], line[order], actor[order]
    is_flush = order >= len(rows) + len(preloads)
    era = np.searchsorted(entire, events)

    opens = np.ones(len(events), bool)
    opens[1:] = is_flush[:-1] | (np.diff(line) != 0) | (np.diff(actor) != 0) | (np.diff(era) != 0)
    stay = np.cumsum(opens) - 1
    first = np.flatnonzero(opens)
    last = np.append(first[1:], len(events)) - 1
    closer = np.where(is_flush[last], events[last], np.append(entire, -1)[era[last]])
    flushed = (closer >= 0) & (accesses.actor[closer] == actor[last])
    flush_time = np.where(flushed, accesses.time[closer], END)

    stay_of_row = np.empty(len(events), np.int64)
    stay_of_row[order] = stay
    stay_of_row = stay_of_row[: len(rows)]
    return Residence(events[first][stay_of_row], flush_time[stay_of_row])
