"""Many intervals at once, as arrays of their starts and ends."""

import numpy as np

from mcore.region import Integers


def disjoint(lo: Integers, hi: Integers) -> bool:
    """Whether no two of the intervals overlap."""
    return not np.count_nonzero(np.sort(lo)[1:] < np.sort(hi)[:-1])


def spread(starts: Integers, counts: Integers) -> Integers:
    """The ranges of `counts` numbers from `starts`, end to end."""
    shifts: Integers = np.repeat(starts - np.cumsum(counts) + counts, counts)
    return shifts + np.arange(len(shifts))


def segments(owner: Integers, start: Integers, end: Integers) -> tuple[Integers, Integers]:
    """Cut intervals at every other one's ends. Returns each piece's owner and segment number.

    Pieces with one number cover exactly the same bytes; any other two share none.
    """
    _, cuts = np.unique(np.concatenate([start, end]), return_inverse=True)
    first, counts = cuts[: len(start)], cuts[len(start) :] - cuts[: len(start)]
    return np.repeat(owner, counts), spread(first, counts)
