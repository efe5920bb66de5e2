"""Order that a kernel builds from the values that its scalar atomics return.

Locks do that, and so does a counter that tells a core that it is the last to arrive. Each scalar
atomic *takes over* from the last atomic of its operation on that element, and so follows all that
came before that one. This is true of one run only, since the atomics could have come in another
order. So it is used only in probes, which hold a core back between a racing access and its next
atomic: if no atomic keeps the other cores from those bytes, they reach them in the meantime.
"""

import numpy as np

from mcore.check.accesses import Accesses
from mcore.check.intervals import Intervals, union
from mcore.region import Array, Integers
from mcore.trace import Kind


def operations(accesses: Accesses) -> Integers:
    """A number for each row's atomic operation, or 0. Rows with equal numbers do not race.

    A store past the cache that follows its core's exchange of that element releases a lock, and
    counts as an exchange too.
    """
    numbers = {"": 0}
    result: Integers = accesses.each(lambda step: numbers.setdefault(step.atomic, len(numbers)))
    if any(step.exchanges for step in accesses.steps):
        rows = np.flatnonzero(_past_the_cache(accesses) & accesses.writes)
        rows = rows[np.lexsort((rows, accesses.lo[rows], accesses.actor[rows]))]
        before, after = rows[:-1], rows[1:]
        unlocks = accesses.each(lambda step: step.exchanges)[before] & (result[after] == 0)
        for column in accesses.actor, accesses.lo, accesses.hi:
            unlocks &= column[before] == column[after]
        result[after[unlocks]] = result[before[unlocks]]
    return result


def _past_the_cache(accesses: Accesses) -> Array:
    return accesses.each(lambda step: step.kind is Kind.DIRECT)


def shared_atomics(accesses: Accesses) -> Integers:
    """The rows of the scalar atomics on those elements that several cores use for them."""
    if not any(step.scalar_atomic for step in accesses.steps):
        return np.zeros(0, np.int64)
    rows = np.flatnonzero(accesses.each(lambda step: step.scalar_atomic))
    users = np.unique(np.stack([accesses.lo[rows], accesses.actor[rows]]), axis=1)
    elements, counts = np.unique(users[0], return_counts=True)
    return rows[np.isin(accesses.lo[rows], elements[counts > 1])]


def at_stake(accesses: Accesses, pairs: Integers) -> Intervals:
    """The bytes for which cores race in these pairs of rows, which atomics may yet protect."""
    pairs = pairs[accesses.actor[pairs[:, 0]] != accesses.actor[pairs[:, 1]]]
    return union(accesses.lo[pairs].ravel(), accesses.hi[pairs].ravel())


def taken_over(accesses: Accesses) -> dict[int, int]:
    """For the rows of a probe's scalar atomics, the other core's row that each takes over from."""
    operation = operations(accesses)
    rows = np.flatnonzero(_past_the_cache(accesses) & (operation != 0) & (accesses.stamp != 0))
    rows = rows[np.argsort(accesses.stamp[rows], kind="stable")]
    columns = rows, accesses.lo[rows], operation[rows], accesses.actor[rows], accesses.writes[rows]
    latest: dict[tuple[int, int], tuple[int, int]] = {}
    taken = {}
    for row, address, number, actor, writes in zip(*(column.tolist() for column in columns)):
        writer, write = latest.get((address, number), (actor, row))
        if writer != actor:
            taken[row] = write
        if writes:
            latest[address, number] = actor, row
    return taken
