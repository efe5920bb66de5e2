"""Many intervals at once, as arrays of their starts and ends."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from mcore.region import Integers

_PIECES_PER_INTERVAL = 16
_FIRST_GROUP, _GROUP_GROWTH = 8, 8

Intervals = tuple[Integers, Integers]
"""Starts and ends, in order. No two intervals overlap or touch."""

Range = TypeVar("Range", bound=tuple[Any, ...])
"""A tuple of a name, a start and an end, and perhaps more."""


def overlapping_groups(ranges: Iterable[Range], unit: int = 1) -> list[list[Range]]:
    """Group the ranges that share an aligned `unit` of bytes, directly or through others.

    Groups and their members come in order of start, and the longer of two that start alike first.
    """
    groups, end = list[list[Range]](), 0
    for each in sorted(ranges, key=lambda each: (each[1], -each[2])):
        if not groups or each[1] - each[1] % unit >= end:
            groups.append([each])
            end = each[2]
        else:
            groups[-1].append(each)
            end = max(end, each[2])
    return groups


def union(starts: Integers, ends: Integers) -> Intervals:
    """The bytes of any intervals that are not empty."""
    if len(starts) < 2:
        return starts, ends
    # With starts and ends sorted apart, a gap lies between the k-th end and the next start.
    starts, ends = np.sort(starts, kind="stable"), np.sort(ends, kind="stable")
    edge = np.ones(len(starts) + 1, bool)
    np.greater(starts[1:], ends[:-1], out=edge[1:-1])
    return starts[edge[:-1]], ends[edge[1:]]


def disjoint(lo: Integers, hi: Integers) -> bool:
    """Whether no two of the intervals overlap."""
    return not np.count_nonzero(np.sort(lo)[1:] < np.sort(hi)[:-1])


def spread(starts: Integers, counts: Integers) -> Integers:
    """The ranges `start .. start + count - 1`, laid end to end in one array."""
    shifts: Integers = np.repeat(starts - np.cumsum(counts) + counts, counts)
    return shifts + np.arange(len(shifts))


def shared(starts: Integers, ends: Integers) -> Intervals:
    """The bytes that lie in more than one of the intervals."""
    starts, ends = np.sort(starts)[1:], np.sort(ends)[:-1]
    return union(starts[starts < ends], ends[starts < ends])


def clip(start: Integers, end: Integers, kept: Intervals) -> tuple[Integers, Integers, Integers]:
    """The parts of each interval that lie in `kept`: its position, and their starts and ends."""
    first = kept[1].searchsorted(start, "right")
    counts = np.maximum(kept[0].searchsorted(end) - first, 0)
    owner, part = np.repeat(np.arange(len(start)), counts), spread(first, counts)
    return owner, np.maximum(start[owner], kept[0][part]), np.minimum(end[owner], kept[1][part])


def covers(outer: Intervals, inner: Intervals) -> bool:
    _, start, end = clip(*inner, outer)
    return bool((end - start).sum() == (inner[1] - inner[0]).sum())


def first_owners(
    owner: Integers, start: Integers, end: Integers
) -> tuple[Integers, Integers, Integers]:
    """The segments that the intervals cover, in order: the lowest owner of each, and its ends."""
    edges, first, counts = _cut(start, end)
    lowest = np.full(len(edges), nobody := owner.max(initial=0) + 1)
    np.minimum.at(lowest, spread(first, counts), np.repeat(owner, counts))
    covered = np.flatnonzero(lowest != nobody)
    return lowest[covered], edges[covered], edges[covered + 1]


def segments(owner: Integers, start: Integers, end: Integers) -> tuple[Integers, Integers]:
    """Cut each interval at the ends of all the others. Returns each piece's owner and segment.

    Pieces with the same segment number cover exactly the same bytes; any other two share none.
    """
    _, first, counts = _cut(start, end)
    return np.repeat(owner, counts), spread(first, counts)


def few_segments(
    owner: Integers, start: Integers, end: Integers, kind: Integers
) -> tuple[Integers, Integers]:
    """Like `segments`, but with few pieces even where each interval overlaps thousands.

    Owners count from 0 in order of time, and each has a `kind`. Small groups of consecutive owners
    are cut among themselves first. Of a group's pieces of one kind in one segment, only the first
    and the last go on to meet other groups. So the same bytes may have several numbers.
    """
    owners, numbers, used, group = [], [], 0, _FIRST_GROUP
    span, kinds = int(end.max()) + 1, int(kind.max()) + 1
    while group < len(kind) and _cut(start, end)[2].sum() > _PIECES_PER_INTERVAL * len(owner):
        apart = owner // group * span
        edges, first, counts = _cut(start + apart, end + apart)
        owner, segment = np.repeat(owner, counts), spread(first, counts)
        owners.append(owner)
        numbers.append(segment + used)
        used, group = used + len(edges), group * _GROUP_GROWTH

        outer = _first_and_last(segment * kinds + kind[owner], owner)
        owner, segment = owner[outer], segment[outer]
        opens = np.flatnonzero(np.append(True, (np.diff(owner) != 0) | (np.diff(segment) != 1)))
        closes = np.append(opens[1:], len(owner)) - 1
        owner = owner[opens]
        start, end = edges[segment[opens]] % span, edges[segment[closes] + 1] % span
    owner, segment = segments(owner, start, end)
    return np.concatenate([*owners, owner]), np.concatenate([*numbers, segment + used])


def _cut(start: Integers, end: Integers) -> tuple[Integers, Integers, Integers]:
    """The edges of all segments, and for each interval its first segment and how many it has."""
    edges, cuts = np.unique(np.concatenate([start, end]), return_inverse=True)
    return edges, cuts[: len(start)], cuts[len(start) :] - cuts[: len(start)]


def _first_and_last(keys: Integers, ranks: Integers) -> Integers:
    """The positions, in order, of the lowest and the highest rank that each key has."""
    order = np.lexsort((ranks, keys))
    changes = np.diff(keys[order], prepend=-1, append=-1) != 0
    return np.sort(order[changes[:-1] | changes[1:]])
