"""A *listing*: a trace as an array of step numbers, with its scalar accesses to UB folded.

Nothing can synchronise within an unbroken run of scalar accesses. So the accesses that one source
site makes in a run are *folded* into one step at the run's end, whose region holds all of them.
The trace may have folded some of them already, and the listing is the same either way.
"""

from collections import defaultdict
from collections.abc import Callable
from copy import copy
from itertools import count
from typing import NamedTuple

import numpy as np

from mcore.check.intervals import Intervals, union
from mcore.region import Array, Integers, Region, Scattered
from mcore.trace import Kind, Step, Trace

_OFFSET_BITS = 32


class Listing(NamedTuple):
    steps: list[Step]
    """The distinct steps."""
    order: Integers
    """The index in `steps` of each step in turn."""
    times: Integers
    """For each time in the listing, starting with 0, the corresponding time in the trace."""
    instructions: int
    """How many steps of the trace touch memory."""

    def each(self, attribute: Callable[[Step], bool]) -> Array:
        """Whether each step in turn has the attribute."""
        return np.array([attribute(step) for step in self.steps], bool)[self.order]

    def sites(self) -> Integers:
        """For each step in turn, the index of the first that is equal to it but for folding."""
        first: dict[bytes, int] = {}
        numbers = [first.setdefault(step.site_tag, at) for at, step in enumerate(self.steps)]
        return np.array(numbers, np.int64)[self.order]


def listing_of(trace: Trace) -> Listing:
    numbers: dict[Step, int] = defaultdict(count().__next__)
    order = np.fromiter(map(numbers.__getitem__, trace.steps), np.int64, len(trace.steps))
    counts = np.bincount(order).tolist()
    instructions = sum(n * s.accesses for s, n in zip(numbers, counts) if s.reads or s.writes)
    plain = Listing(list(numbers), order, np.arange(len(order) + 1), instructions)
    return _folded(plain, np.frombuffer(trace.offsets, np.int64)) if trace.offsets else plain


def _folded(plain: Listing, offsets: Integers) -> Listing:
    """`plain` with its SCALAR steps folded. `offsets` holds the UB address of each of them."""
    scalar = plain.each(lambda step: step.kind is Kind.SCALAR)
    breaks = np.flatnonzero(~(scalar | plain.each(lambda step: step.kind is Kind.CACHED)))
    at = np.flatnonzero(scalar)
    ends = np.append(breaks, len(scalar))[np.searchsorted(breaks, at)]
    # A share is the accesses of one site in one run. Shares keep the order of their first accesses.
    sites = plain.sites()[at]
    keys = ends * len(plain.steps) + sites
    by_share = np.argsort(keys, kind="stable")
    edges = np.flatnonzero(np.diff(keys[by_share], prepend=-1, append=-1))
    in_turn = np.argsort(by_share[edges[:-1]])
    starts, stops, firsts = edges[:-1][in_turn], edges[1:][in_turn], by_share[edges[:-1]][in_turn]

    # An access is one word: its offset, below the index of its step plus one if that is folded.
    numbered = (plain.order + 1) * plain.each(lambda step: bool(step.folds))
    words = offsets[: len(at)] + (numbered[at] << _OFFSET_BITS)
    data, size = words[by_share].tobytes(), words.itemsize
    numbers = _Shares(plain.steps)
    shares = zip(sites[firsts].tolist(), (starts * size).tolist(), (stops * size).tolist())
    folded = [numbers[site, data[start:stop]] for site, start, stop in shares]
    steps = numbers.steps

    others = np.flatnonzero(~scalar)
    places = np.searchsorted(others, ends[firsts])
    used, order = np.unique(np.insert(plain.order[others], places, folded), return_inverse=True)
    times = np.append(0, np.insert(others + 1, places, ends[firsts]))
    return Listing([steps[index] for index in used.tolist()], order, times, plain.instructions)


class _Shares(dict[tuple[int, bytes], int]):
    """By its site and its accesses, the index in `steps` of the step that stands for a share.

    Shares of one site with as many accesses to the same bytes get the same step.
    """

    def __init__(self, steps: list[Step]) -> None:
        self.steps = list(steps)
        self._alike: dict[object, int] = {}

    def __missing__(self, share: tuple[int, bytes]) -> int:
        site, step = share[0], copy(self.steps[share[0]])
        (element,), words = step.reads + step.writes, np.frombuffer(share[1], np.int64)
        key: object = share
        if len(words) == 1 and not words[0] >> _OFFSET_BITS:
            region = Region("UB", int(words[0]), (1,), None, element.dtype, owner=element.owner)
        else:
            size, (starts, ends) = self._touched(words, element.dtype.itemsize)
            key = site, size, starts.tobytes(), ends.tobytes()
            table = ends - starts, np.append(starts[1:], ends[-1]) - starts, np.ones_like(starts)
            region = Scattered(element, size, int(starts[0]), table)
        self[share] = self._alike.setdefault(key, len(self.steps))
        if self[share] == len(self.steps):
            step.reads, step.writes = ((), (region,)) if step.writes else ((region,), ())
            step.folds = step.site_tag
            self.steps.append(step)
        return self[share]

    def _touched(self, words: Integers, itemsize: int) -> tuple[int, Intervals]:
        """How many accesses the words stand for, and their bytes."""
        single = words[words >> _OFFSET_BITS == 0]
        size, parts = len(single), [(single, single + itemsize)]
        for word in words[words >> _OFFSET_BITS != 0].tolist():
            number, offset = divmod(word, 1 << _OFFSET_BITS)
            step = self.steps[number - 1]
            starts, lengths = (step.reads + step.writes)[0].runs()
            size += step.accesses
            parts.append((starts + offset, starts + lengths + offset))
        return size, union(*map(np.concatenate, zip(*parts)))
