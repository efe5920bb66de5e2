"""L2 as a write-back cache that evicts the line least recently used.

A large launch touches millions of lines. The cache then follows only those whose number is a
multiple of some prime, and is smaller in proportion.
"""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import count
from math import isqrt
from typing import NamedTuple

import numpy as np

from mcore.check.intervals import spread
from mcore.region import Array, Integers, Region

_SAMPLES_PER_ACCESS = 2
_FEWEST_SAMPLES = 256


class Touches(NamedTuple):
    """An entry for each touch of a line that the cache follows."""

    access: Integers
    missed: Array
    evicted: Array
    """Whether the touch pushed a written line out to HBM."""


def lines_of(region: Region, line_bytes: int) -> Integers:
    """The lines that a region covers, if its operand starts in line 0."""
    if region.dense:
        return np.arange(region.lo // line_bytes, -(-region.hi // line_bytes))
    starts, lengths = region.runs()
    first, end = starts // line_bytes, -(-(starts + lengths) // line_bytes)
    first[1:] = np.maximum(first[1:], end[:-1])
    return spread(first, end - first)


def replay(
    patterns: Sequence[Integers],
    pattern: Integers,
    base: Integers,
    stores: Array,
    capacity: int,
    warm: bool,
) -> Touches:
    """Run accesses, in order, through `capacity` lines. Each touches `base + patterns[pattern]`."""
    sizes = np.array([len(each) for each in patterns])
    wanted = _SAMPLES_PER_ACCESS * len(base) + _FEWEST_SAMPLES
    period = _prime_from(int(sizes[pattern].sum()) // wanted)
    offsets = np.concatenate(patterns)
    keys = np.repeat(np.arange(len(patterns)), sizes) * period + offsets % period
    order = np.argsort(keys, kind="stable")
    keys, offsets, needed = keys[order], offsets[order], pattern * period + -base % period
    first = np.searchsorted(keys, needed)
    counts = np.searchsorted(keys, needed, "right") - first
    access = np.repeat(np.arange(len(base)), counts)
    lines, stores = base[access] + offsets[spread(first, counts)], stores[access]
    runs = 1 + warm
    events = _events(np.tile(lines, runs), np.tile(stores, runs), capacity // period)
    events = events[len(events) - len(lines) :]
    return Touches(access, events > 0, events > 1)


def _events(lines: Integers, stores: Array, room: int) -> Array:
    """For each touch 0 if it hits, 1 if it misses, and 2 if it also evicts a written line."""
    events, order = np.zeros(len(lines), np.uint8), np.argsort(lines, kind="stable")
    again = np.diff(lines[order]) == 0
    distinct = len(lines) - np.count_nonzero(again)
    if distinct > room and np.diff(order)[again].max(initial=0) > room:
        return _events_in_turn(lines, stores, room)
    # No line is evicted before its last touch, so lines leave in the order of those touches.
    opens = np.flatnonzero(np.append(True, ~again)[: len(lines)])
    events[order[opens]] = 1
    if distinct > room:
        dirty = np.logical_or.reduceat(stores[order], opens)
        leaving = np.argsort(order[np.append(opens[1:], len(lines)) - 1])
        events[np.flatnonzero(events)[room:]] += dirty[leaving[: distinct - room]]
    return events


def _events_in_turn(lines: Integers, stores: Array, room: int) -> Array:
    cache: OrderedDict[int, bool] = OrderedDict()
    events, pop, evict = bytearray(len(lines)), cache.pop, cache.popitem
    for at, (line, store) in enumerate(zip(lines.tolist(), stores.tolist())):
        dirty = pop(line, None)
        cache[line] = store or bool(dirty)
        if dirty is None:
            events[at] = 1 + (len(cache) > room and evict(False)[1])
    return np.frombuffer(events, np.uint8)


def _prime_from(least: int) -> int:
    """1, or else an odd prime, which shares no factor with the usual strides."""
    if least < 3:
        return 1
    return next(n for n in count(least | 1, 2) if all(n % d for d in range(3, isqrt(n) + 1, 2)))
