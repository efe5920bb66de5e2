"""A *listing*: a trace as an array of step numbers, with its scalar accesses to UB folded.

Nothing can synchronise within an unbroken run of scalar accesses. So the accesses that one source
site makes in a run are *folded* into one step at the run's end, whose region holds all of them.
"""

from collections import defaultdict
from collections.abc import Callable
from copy import copy
from itertools import count
from typing import NamedTuple

import numpy as np

from mcore.region import Array, Integers
from mcore.trace import Kind, Step, Trace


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


def listing_of(trace: Trace) -> Listing:
    numbers: dict[Step, int] = defaultdict(count().__next__)
    order = np.fromiter(map(numbers.__getitem__, trace.steps), np.int64, len(trace.steps))
    counts = np.bincount(order).tolist()
    instructions = sum(n for step, n in zip(numbers, counts) if step.reads or step.writes)
    plain = Listing(list(numbers), order, np.arange(len(order) + 1), instructions)
    return _folded(plain, np.frombuffer(trace.offsets, np.int64)) if trace.offsets else plain


def _folded(plain: Listing, offsets: Integers) -> Listing:
    """`plain` with its SCALAR steps folded. `offsets` holds the UB address of each of them."""
    scalar = plain.each(lambda step: step.kind is Kind.SCALAR)
    breaks = np.flatnonzero(~(scalar | plain.each(lambda step: step.kind is Kind.CACHED)))
    at = np.flatnonzero(scalar)
    ends = np.append(breaks, len(scalar))[np.searchsorted(breaks, at)]
    # A share is the accesses of one step in one run. Shares keep the order of their first accesses.
    keys = ends * len(plain.steps) + plain.order[at]
    by_share = np.argsort(keys, kind="stable")
    edges = np.flatnonzero(np.diff(keys[by_share], prepend=-1, append=-1))
    in_turn = np.argsort(by_share[edges[:-1]])
    starts, stops, firsts = edges[:-1][in_turn], edges[1:][in_turn], by_share[edges[:-1]][in_turn]

    data, size = offsets[by_share].tobytes(), offsets.itemsize
    numbers: dict[tuple[int, bytes], int] = defaultdict(count(len(plain.steps)).__next__)
    shares = zip(
        plain.order[at[firsts]].tolist(), (starts * size).tolist(), (stops * size).tolist()
    )
    folded = [numbers[index, data[start:stop]] for index, start, stop in shares]
    steps = plain.steps + [_touching(plain.steps[index], where) for index, where in numbers]

    others = np.flatnonzero(~scalar)
    places = np.searchsorted(others, ends[firsts])
    used, order = np.unique(np.insert(plain.order[others], places, folded), return_inverse=True)
    times = np.append(0, np.insert(others + 1, places, ends[firsts]))
    return Listing([steps[index] for index in used.tolist()], order, times, plain.instructions)


def _touching(step: Step, offsets: bytes) -> Step:
    """A scalar access that stands for the same access at each of these addresses."""
    (element,), index = step.reads + step.writes, np.frombuffer(offsets, np.int64)
    if len(index) == 1:
        region = element.replace(offset=int(index[0]))
    else:
        region = element.replace(shape=index.shape, strides=None, index=index)
    whole = copy(step)
    whole.reads, whole.writes = ((), (region,)) if step.writes else ((region,), ())
    return whole
