"""Order that a kernel builds for itself, by polling a word of GM until another core writes it."""

from bisect import bisect_right
from collections import Counter, defaultdict

import numpy as np

from mcore.check import cache
from mcore.check.accesses import ROW, VALUE, Accesses
from mcore.check.footprint import footprint
from mcore.check.intervals import union
from mcore.check.ordering import Acquire, Event, Release
from mcore.region import Array, Integers

AT_ONCE = 512
"""The bytes of a copy that arrive together. Huawei's kernels that send flags along with their data
put one in every block of this size, and poll them all."""


class PartlySeen:
    """The copies of which polls have seen a part, while the rest may still be on its way."""

    def __init__(self, accesses: Accesses, seen: Integers) -> None:
        self._accesses = accesses
        self.rows = seen[accesses.hi[seen] - accesses.lo[seen] > AT_ONCE]
        if len(self.rows):
            starts, ends = footprint(accesses, np.flatnonzero(accesses.polls))
            self._arrived = union(starts - AT_ONCE, ends + AT_ONCE)
            owner, starts, ends = accesses.runs(self.rows)
            self.rows = self.rows[np.unique(owner[self._unseen(starts, ends)])]

    def too_early(self, first: Integers, second: Integers) -> Array:
        """Which pairs are such a copy, and another core's access to that rest."""
        accesses, found = self._accesses, np.isin(first, self.rows)
        first, second = first[found], second[found]
        lo = np.maximum(accesses.lo[first], accesses.lo[second])
        hi = np.minimum(accesses.hi[first], accesses.hi[second])
        found[found] = self._unseen(lo, hi) & (accesses.actor[first] != accesses.actor[second])
        return found

    def _unseen(self, lo: Integers, hi: Integers) -> Array:
        starts, ends = self._arrived
        around = starts.searchsorted(lo, "right") - 1
        unseen: Array = (around < 0) | (ends[around] < hi)
        return unseen


def stale(accesses: Accesses) -> Array:
    """Which rows are polls that an old line of the scalar cache may mislead.

    That is every look of a loop that never invalidates its line. In other loops the first look may
    come before the invalidate. It does no harm, unless the line still holds the very value on which
    the wait ends, from before GM changed.
    """
    cached = accesses.polls & cache.through_cache(accesses)
    result: Array = cached & accesses.each(lambda step: accesses.waits.get(step.stack) is False)
    rows, values = accesses.looks[cached[accesses.looks[:, ROW]]][:, [ROW, VALUE]].T
    if len(rows):
        order = np.lexsort((rows, accesses.lo[rows], accesses.actor[rows]))
        rows, values = rows[order], values[order]
        same = (np.diff(accesses.lo[rows]) == 0) & (np.diff(accesses.actor[rows]) == 0)
        hit = np.append(False, same & (np.diff(cache.residence(accesses, rows).fill) == 0))
        # A wait lasts from a look that hits the cache until the next one that does.
        first = np.flatnonzero(hit | np.append(True, ~same))
        last, old = np.append(first[1:], len(rows)) - 1, values[first - 1]
        result[rows[first[hit[first] & (values[first] != old) & (values[last] == old)]]] = True
    return result


def awaited(accesses: Accesses, row: Integers, segment: Integers) -> Array:
    """Which rows belong to a source site whose stores some poll has seen.

    A copy that polls may bring more than the flag. Stores to the rest are races like any other.
    """
    polls, stamp = accesses.polls[row], accesses.stamp[row]
    last_poll = np.zeros(segment.max() + 1, np.int64)
    np.maximum.at(last_poll, segment[polls], stamp[polls])
    seen = np.unique(accesses.step[row[accesses.writes[row] & (stamp < last_poll[segment])]])
    sites = {accesses.steps[step].stack for step in seen}
    return accesses.each(lambda step: step.stack in sites)


def observed(
    accesses: Accesses, seen: dict[int, set[int]], visible: Integers
) -> dict[int, list[Event]]:
    """By actor, the accesses that saw another core's write, and the writes that were seen.

    `seen` has the rows of those writes for each access, and `visible` says when each write leaves
    its core's cache.
    """
    counted = accesses.each(lambda step: step.counted)
    events: dict[int, list[Event]] = defaultdict(list)
    for poll, rows in sorted(seen.items()):
        if counted[poll] and poll + 1 in seen and counted[poll + 1]:
            seen[poll + 1] |= rows  # One barrier's polls act as one, at the last of them.
            continue
        events[int(accesses.actor[poll])].append(Acquire(int(accesses.time[poll]), sorted(rows)))
    waits = {
        actor: sorted(event.time for event in (*log.summary.signals, *events.get(actor, ())))
        for actor, log in enumerate(accesses.logs)
    }
    for write in sorted({write for rows in seen.values() for write in rows}):
        actor, time = int(accesses.actor[write]), int(accesses.time[write])
        # A store that is still in the cache when its core next deals with another has been seen
        # only because the emulator writes through. Releasing it early lets the cache check say so.
        following = bisect_right(waits[actor], time)
        if following == len(waits[actor]) or visible[write] < waits[actor][following]:
            time = int(visible[write])
        clock = tuple(accesses.clocks[accesses.clock[write]].tolist())
        events[actor].append(Release(time, write, clock))
    return events


def seen_by_polls(accesses: Accesses, row: Integers, segment: Integers) -> dict[int, set[int]]:
    """For each poll, every other core's latest write since its core last polled those bytes.

    `row` and `segment` describe the pieces of all accesses.
    """
    polls = accesses.polls
    wanted = np.isin(segment, segment[polls[row]]) & (polls[row] | accesses.writes[row])
    row, segment = row[wanted], segment[wanted]
    order = np.lexsort((accesses.stamp[row], segment))
    row, segment = row[order], segment[order]

    seen: dict[int, set[int]] = defaultdict(set)
    writes: list[tuple[int, int]] = []
    known: dict[int, int] = {}
    arrivals: list[int] = []
    rounds: Counter[int] = Counter()
    current, counted = -1, accesses.each(lambda step: step.counted)
    pieces = zip(*(a.tolist() for a in (row, segment, accesses.actor[row], polls[row])))
    for this, place, actor, is_poll in pieces:
        if place != current:
            current, writes, known, arrivals, rounds = place, [], {}, [], Counter()
        if not is_poll:
            writes.append((actor, this))
            if counted[this]:
                arrivals.append(this)
        elif counted[this]:
            # It may have seen the next barrier's store too, but only by chance.
            if arrival := arrivals[rounds[actor] : rounds[actor] + 1]:
                seen[this].update(arrival)
            rounds[actor] += 1
        elif known.get(actor, 0) < len(writes):
            latest = dict(writes[known.get(actor, 0) :])
            known[actor] = len(writes)
            if theirs := [write for writer, write in latest.items() if writer != actor]:
                seen[this].update(theirs)
    return seen
