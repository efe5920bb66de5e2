"""Whether it matters on which of several values a wait ends.

A poll is no race, but it may be late, and then sees a later store than the one that it waited for.
So a probe is repeated with the poll as late as can be. If GM then ends differently, or the wait
never ends, the kernel depends on the timing.
"""

import numpy as np

from mcore.check.accesses import Accesses
from mcore.check.arrivals import exits
from mcore.check.footprint import footprint
from mcore.check.intervals import Intervals, clip
from mcore.findings import Finding, Stack


def later_stores(accesses: Accesses, last: bool) -> dict[Stack, tuple[int, int]]:
    """For each site that polls bytes which another core goes on to change: a look, and a store.

    That is after a core's first wait for those bytes, or after its `last`.
    """
    looks, stores = exits(accesses)[:: -1 if last else 1], np.flatnonzero(accesses.writes)
    looks, found = looks[accesses.polls[looks]], {}
    places = np.stack([accesses.step[looks], accesses.actor[looks], accesses.lo[looks]])
    for look in looks[np.sort(np.unique(places, axis=1, return_index=True)[1])].tolist():
        if (stack := accesses.step_of(look).stack) in found:
            continue
        meets = (accesses.lo[stores] < accesses.hi[look]) & (
            accesses.lo[look] < accesses.hi[stores]
        )
        foreign = accesses.actor[stores] != accesses.actor[look]
        if len(later := stores[meets & foreign & (accesses.stamp[stores] > accesses.stamp[look])]):
            found[stack] = look, int(later[0])
    return found


def results(accesses: Accesses, contested: Intervals) -> Intervals:
    """The bytes that a run stores, without flags, and without sums whose order may change."""
    atomic = accesses.each(lambda step: bool(step.atomic))
    starts, ends = footprint(accesses, np.flatnonzero(accesses.writes & ~atomic))
    for first, last in contested, footprint(accesses, np.flatnonzero(atomic)):
        gaps = np.append(0, last), np.append(first, np.iinfo(np.int64).max)
        _, starts, ends = clip(starts, ends, gaps)
    return starts, ends


def depends_on_timing(accesses: Accesses, look: int, store: int) -> Finding:
    return Finding(
        "core-race",
        "the results depend on which of another core's writes a wait happens to see",
        (accesses.site(look), accesses.site(store)),
        "GM ends differently if the wait looks only after this write",
        "let the writer wait until the value has been taken, or use it only to end the wait",
        cores=tuple(accesses.grid.core(int(accesses.actor[row])) for row in (look, store)),
    )
