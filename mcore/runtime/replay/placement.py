"""Where a launch's arrays lie, split into what a tape depends on and what may change."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mcore.check.accesses import Accesses
from mcore.check.intervals import overlapping_groups
from mcore.chip import CACHE_LINE
from mcore.core.memory import Argument
from mcore.core.tape.entries import GROUP_ALIGNMENT
from mcore.region import Integers


class Placement(NamedTuple):
    """Arguments that overlap, or share a cache line, make a *group*."""

    groups: tuple[tuple[int, int], ...]
    """The start and end of each, in the order of their first arguments."""
    shape: Hashable
    """Each argument's name, group, offset and size, and each group's alignment."""

    def group_of(self, addresses: Integers) -> Integers:
        """The group that each address is in, or -1."""
        found = sorted((*span, n) for n, span in enumerate(self.groups) if span[0] < span[1])
        starts, ends, numbers = np.array([(0, 0, -1), *found]).T
        at = np.maximum(starts.searchsorted(addresses, "right") - 1, 0)
        return np.where(addresses < ends[at], numbers[at], -1)

    def moved(self, accesses: Accesses, to: "Placement") -> Accesses:
        """The same accesses, in arguments of the same `shape` that lie elsewhere."""
        if to.groups == self.groups:
            return accesses
        shifts = np.array([*(new[0] - old[0] for old, new in zip(self.groups, to.groups)), 0])
        addresses = accesses.address + shifts[self.group_of(accesses.lo)]
        parts = np.split(addresses, accesses.first_row[1:-1])
        logs = [log._replace(addresses=part.tobytes()) for log, part in zip(accesses.logs, parts)]
        return Accesses(accesses.grid, logs)


@lru_cache(256)
def placement(arguments: tuple[Argument, ...]) -> Placement:
    position = {each: at for at, each in enumerate(arguments)}
    found = overlapping_groups(arguments, CACHE_LINE)
    found.sort(key=lambda group: min(position[each] for each in group))
    groups = tuple((group[0].start, max(each.end for each in group)) for group in found)
    number = {each: at for at, group in enumerate(found) for each in group}
    members = tuple(
        (each.name, number[each], each.start - groups[number[each]][0], each.end - each.start)
        for each in arguments
    )
    return Placement(groups, (members, tuple(start % GROUP_ALIGNMENT for start, _ in groups)))


class Relocations:
    """The ways in which a kernel's arrays have moved without changing its tape.

    A kernel may compute with its pointers: store one, subtract two, or compare them. So arrays that
    have only ever moved by the same distance stay tied to one another, and those that have never
    moved stay tied to address 0, until a recording shows that they need not be.
    """

    def __init__(self, addresses: Sequence[int], order: Hashable) -> None:
        self._first, self._orders = (0, *addresses), {order}
        self._ties = [0] * len(self._first)
        """For address 0 and each array: the first of those to which it is tied."""

    def covers(self, addresses: Sequence[int], order: Hashable) -> bool:
        moves = self._moves(addresses)
        return order in self._orders and moves == [moves[first] for first in self._ties]

    def add(self, addresses: Sequence[int], order: Hashable) -> None:
        self._orders.add(order)
        pairs = list(zip(self._ties, self._moves(addresses)))
        self._ties = list(map(pairs.index, pairs))

    def _moves(self, addresses: Sequence[int]) -> list[int]:
        return [now - then for now, then in zip((0, *addresses), self._first)]
