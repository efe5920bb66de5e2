"""Whether a wait for many cores needs every one of them.

A probe for each core, in which it arrives last, would show that. These two tests are cheaper, and a
wait that passes both is taken to need them all.
"""

from collections.abc import Iterator

import numpy as np

from mcore.check.accesses import ROW, Accesses
from mcore.check.intervals import disjoint
from mcore.check.trials import Trial
from mcore.region import Integers


def exits(accesses: Accesses) -> Integers:
    """The rows of a probe's looks that end a wait, after which their core accesses other bytes."""
    rows = np.flatnonzero(accesses.lo < accesses.hi)
    by_hand = accesses.polls & accesses.each(lambda step: not step.polls)
    # Adding 0 to a counter is a way to poll it.
    by_atomic = accesses.each(lambda s: s.scalar_atomic and s.may_poll and not s.exchanges)
    polls = (by_hand | by_atomic)[rows]
    goes_on = np.append(polls[1:] & (np.diff(accesses.actor[rows]) == 0), False)
    last: Integers = rows[polls & ~goes_on]
    return last


def seen_at_exits(accesses: Accesses) -> Integers:
    """For each look that ends a wait, a checksum of the cores whose stores have come by then.

    It differs between two probes if a wait is content with whichever cores arrive first.
    """
    looks, stores = exits(accesses), np.flatnonzero(accesses.writes)
    stores = stores[np.argsort(accesses.stamp[stores])]
    weights = np.random.default_rng(0).integers(1 << 32, size=accesses.grid.actors)
    sums = np.zeros(len(looks), np.int64)
    for lo, hi in {*zip(accesses.lo[looks].tolist(), accesses.hi[looks].tolist())}:
        here = (accesses.lo[looks] == lo) & (accesses.hi[looks] == hi)
        theirs = stores[(accesses.lo[stores] < hi) & (lo < accesses.hi[stores])]
        come = accesses.stamp[theirs].searchsorted(accesses.stamp[looks[here]])
        sums[here] = np.append(0, weights[accesses.actor[theirs]].cumsum())[come]
    return sums


def roll_calls(accesses: Accesses) -> Iterator[Trial]:
    """For each site that polls a flag of each of several cores, a trial of one flag after another.

    It takes the first wait of the first core that waits there.
    """
    looks, numbers = accesses.looks[:, ROW], {stack: i for i, stack in enumerate(accesses.waits)}
    site = accesses.each(lambda step: numbers.get(step.stack, -1))[looks]
    for stack, number in numbers.items():
        rows = looks[site == number]
        if not len(rows):
            continue
        actor = int(accesses.actor[rows[0]])
        if len(flags := _flags(accesses, rows[accesses.actor[rows] == actor])) > 2:
            lo, hi = int(accesses.lo[rows[0]]), int(accesses.hi[rows[0]])
            yield Trial(actor, stack, lo, hi, 1, False, frozenset(), flags)


def _flags(accesses: Accesses, looks: Integers) -> tuple[tuple[int, int], ...]:
    """The bytes of each other core's first store that the looks see, in the order of the looks.

    There are none if the stores overlap, as those to a counter do.
    """
    stores = np.flatnonzero(accesses.writes & (accesses.actor != accesses.actor[looks[0]]))
    flags: dict[int, tuple[int, int]] = {}
    for lo, hi in dict.fromkeys(zip(accesses.lo[looks].tolist(), accesses.hi[looks].tolist())):
        for row in stores[(accesses.lo[stores] < hi) & (lo < accesses.hi[stores])].tolist():
            seen = max(lo, int(accesses.lo[row])), min(hi, int(accesses.hi[row]))
            flags.setdefault(int(accesses.actor[row]), seen)
    spans = tuple(flags.values())
    return spans if spans and disjoint(*np.array(spans).T) else ()
