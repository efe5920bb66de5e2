"""Conflicting accesses to GM that nothing orders, on one core or between cores."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.check import cache, handovers, overlap, polling, thread_roles, unfolding
from mcore.check.accesses import Accesses
from mcore.check.intervals import Intervals, disjoint, segments
from mcore.check.ordering import PROGRAM, Event, Ordering, Release
from mcore.check.overlap import Pieces
from mcore.chip import CACHE_LINE
from mcore.region import Array, Integers
from mcore.trace import Kind

_MAX_SOURCES = 128
"""More cores than any chip has. The atomics of actors this far apart are grouped together."""


class Races(NamedTuple):
    """Unordered pairs of rows of `Accesses`."""

    pairs: Integers
    cached: Array
    """Whether the pair would be harmless but for the scalar cache."""
    whole_line: Array
    """Whether the pair shares only a line, which the first's write-back overwrites."""
    line: Integers
    """The address of that line."""
    ordering: Ordering
    contested: Intervals | None = None
    """If the run has folded rows: the lines on which only single accesses give the whole story."""


def suspects(accesses: Accesses, starts: Integers) -> list[Integers]:
    """The rows in each range of GM, given by its start, where a write meets another access."""
    real = accesses.lo < accesses.hi
    home = starts.searchsorted(accesses.lo, "right") - 1
    written = np.zeros(len(starts), bool)
    written[home[accesses.writes & real]] = True
    rows = np.flatnonzero(written[home] & real)
    scalar = any(step.kind is Kind.CACHED for step in accesses.steps)
    if not scalar and disjoint(accesses.lo[rows], accesses.hi[rows]):
        return []
    cached = cache.through_cache(accesses) if scalar else np.zeros(len(real), bool)
    found = []
    for index in np.flatnonzero(written):
        here = rows[home[rows] == index]
        if cached[here].any():
            private = _own_lines(accesses, here[cached[here]], here[~cached[here]])
        else:
            private = overlap.private(accesses, here)
        if not private:
            found.append(here)
    return found


def _own_lines(accesses: Accesses, cached: Integers, rest: Integers) -> bool:
    """Whether each line of the `cached` rows is one core's alone, and the `rest` share no byte."""

    def apart(roughly: bool) -> bool:
        lo, hi = cache.lines_held(accesses, cached, roughly)
        return disjoint(np.append(lo, accesses.lo[rest]), np.append(hi, accesses.hi[rest]))

    return apart(roughly=True) or (accesses.any_folded and apart(roughly=False))


class _Spans(NamedTuple):
    """When each row may take effect: from the start of row `begin` until the time `finish`."""

    begin: Integers
    finish: Integers


def find(accesses: Accesses, ranges: list[Integers]) -> Races:
    """Among the rows of `ranges`, at least one unordered pair for every byte that has any."""
    if not accesses.any_folded:
        return _Search(accesses, ranges).races()
    rows = np.concatenate(ranges)
    if widened := unfolding.widened(accesses, rows):
        # Auto-sync orders only what does conflict, so it cannot vouch for widened accesses.
        found = _Search(widened, widened.rows_of(ranges), auto_sync=False).races()
        if not len(found.pairs):
            return found
    exact = unfolding.exact(accesses, rows)
    found = _Search(exact, exact.rows_of(ranges)).races()
    contested = exact.contested(found.pairs, found.whole_line)
    return found._replace(pairs=exact.origin[found.pairs], contested=contested)


class _Search:
    """Cuts accesses into pieces, pairs the neighbours in each segment, and tests their order.

    A piece's owner is its row. A dirty line of the scalar cache also counts as a read of all its
    bytes for as long as it is cached. Its owner is its first store's row plus the number of rows.
    """

    def __init__(self, accesses: Accesses, ranges: list[Integers], auto_sync: bool = True) -> None:
        self._accesses, self._rows = accesses, len(accesses.address)
        self._auto_sync = (
            np.array([log.summary.rules.auto_sync for log in accesses.logs]) & auto_sync
        )
        self._cached = cache.through_cache(accesses)
        self._polls, self._stale = accesses.polls, polling.stale(accesses)
        self._by_dma = accesses.each(lambda step: step.kind == Kind.WORK)
        self._pipe = accesses.each(lambda step: step.pipe)
        self._component = np.where(self._by_dma, self._pipe, PROGRAM)
        """The component of a clock in which each row finishes."""
        self._atomic = handovers.operations(accesses)
        self._exact = _Spans(np.arange(self._rows), accesses.time)
        self._held = _Spans(np.arange(self._rows), accesses.time.copy())
        """The spans, stretched from a cache line's fill to its write-back."""

        self._awaited = np.zeros(self._rows, bool)
        self._partly_seen: polling.PartlySeen | None = None
        special = self._cached | self._polls
        parts = [self._every_piece(rows) for rows in ranges if special[rows].any()]
        self._ordering = Ordering(accesses.grid, accesses.logs, self._seen(parts))
        rank = self._ordering.rank(accesses.actor, accesses.time)
        self._place = np.argsort(np.argsort(rank, kind="stable"), kind="stable")
        """Each row's position in an order that respects happens-before."""
        parts += [self._few_pieces(rows) for rows in ranges if not special[rows].any()]
        self._pieces = _joined(parts)

    def races(self) -> Races:
        accesses, cached, polls = self._accesses, self._cached, self._polls
        is_line, pairs = np.divmod(self._candidates(), self._rows)
        pairs = np.where(is_line[:, 1:] != 0, pairs[:, ::-1], pairs)
        a, b = pairs.T
        one_cache = cached[a] & cached[b] & (accesses.actor[a] == accesses.actor[b])
        racy = ~one_cache & self._unordered(a, b, self._held)
        if any(step.thread_role for step in accesses.steps):
            racy &= ~thread_roles.are_excused(accesses, a, b)
        pairs, whole_line = pairs[racy], is_line[racy].any(axis=1)
        a, b = pairs.T
        stale = self._stale[a] | self._stale[b]
        by_cache = whole_line | stale | ~self._unordered(a, b, self._exact)
        # A poll races with the write that it waits for on purpose.
        poll, write = np.where(polls[a], a, b), np.where(polls[a], b, a)
        foreign = accesses.actor[a] != accesses.actor[b]
        keep = by_cache | ~polls[poll] | (self._by_dma[poll] & foreign & ~self._awaited[write])
        line = accesses.address[a[keep]] & -CACHE_LINE
        return Races(pairs[keep], by_cache[keep], whole_line[keep], line, self._ordering)

    def _every_piece(self, rows: Integers) -> Pieces:
        """All pieces of `rows`. Also stretches `_held` for the rows that use the scalar cache."""
        accesses, scalars = self._accesses, rows[self._cached[rows]]
        if not len(scalars):
            return overlap.pieces(accesses, rows)
        stay, stores = cache.residence(accesses, scalars), accesses.writes[scalars]
        renewed = self._polls[scalars] & ~self._stale[scalars]
        self._held.begin[scalars] = np.where(renewed, scalars, stay.fill)
        self._held.finish[scalars[stores]] = stay.flush_time[stores]
        dirty = scalars[stores][np.unique(stay.fill[stores], return_index=True)[1]]
        line = accesses.address[dirty] // CACHE_LINE * CACHE_LINE
        owner, start, end = accesses.runs(rows)
        return segments(
            np.concatenate([rows[owner], dirty + self._rows]),
            np.concatenate([start, line]),
            np.concatenate([end, line + CACHE_LINE]),
        )

    def _few_pieces(self, rows: Integers) -> Pieces:
        """Enough pieces of `rows` to find every race, by `few_segments`.

        An access that is ordered with the first and the last of one pipe's reads, writes or equal
        atomics is ordered with all of them.
        """
        rows = rows[np.argsort(self._place[rows])]
        source = self._accesses.actor[rows] * len(Pipe) + self._pipe[rows]
        action = self._accesses.writes[rows] + 2 * self._atomic[rows]
        return overlap.pieces(self._accesses, rows, source * (action.max() + 1) + action)

    def _seen(self, parts: list[Pieces]) -> dict[int, list[Event]]:
        """The order that polls and scalar atomics add to that of the flags."""
        accesses, writes_seen = self._accesses, {}
        if parts and self._polls.any():
            owner, segment = _joined(parts)
            real = owner < self._rows
            self._awaited = polling.awaited(accesses, owner[real], segment[real])
            writes_seen = polling.seen_by_polls(accesses, owner[real], segment[real])
        for row, write in handovers.taken_over(accesses).items() if accesses.hands_over else ():
            writes_seen.setdefault(row, set()).add(write)
        if not writes_seen:
            return {}
        events = polling.observed(accesses, writes_seen, self._held.finish)
        # A write that a poll has seen is over, whichever pipe made it.
        seen = [event.row for each in events.values() for event in each if type(event) is Release]
        self._component[seen] = PROGRAM
        if len((partly := polling.PartlySeen(self._accesses, np.array(seen, int))).rows):
            self._partly_seen = partly
        return events

    def _candidates(self) -> Integers:
        """Pairs of owners such that, if all of them are ordered, so is every conflicting pair."""
        owner, segment = self._pieces
        order = np.argsort(segment * self._rows + self._place[owner % self._rows], kind="stable")
        owner, segment = owner[order], segment[order]
        row = owner % self._rows
        writes = self._accesses.writes[row] & (owner == row)
        plain = writes & (self._atomic[row] == 0)
        found = [overlap.neighbours(owner, segment, plain, np.ones(len(row), bool))]
        found += self._around_races(row[writes], segment[writes], plain[writes])
        if self._atomic.any():
            found += self._against_atomics(owner[~plain], segment[~plain])
        pairs, base = np.concatenate(found), 2 * self._rows
        return np.stack(np.divmod(np.unique(pairs[:, 0] * base + pairs[:, 1]), base), axis=1)

    def _around_races(self, row: Integers, segment: Integers, plain: Array) -> list[Integers]:
        """Pair each of a run of unordered stores with the stores just before and after that run.

        The run may prove harmless, and then being ordered with its nearest store is not enough.
        """
        racing = (segment[1:] == segment[:-1]) & plain[1:] & plain[:-1]
        at = np.flatnonzero(racing)
        racing[at] = ~self._before(row[at], row[at + 1], self._exact)
        if not racing.any():
            return []
        starts = np.flatnonzero(np.append(True, ~racing))
        sizes = np.diff(starts, append=len(row))
        members = np.flatnonzero(np.repeat(sizes > 1, sizes))
        found = []
        for outside in starts - 1, starts + sizes:
            other = np.repeat(outside, sizes)[members].clip(0, len(row) - 1)
            pairs = np.sort(np.stack([members, other], axis=1))
            found.append(row[pairs[(segment[members] == segment[other]) & (members != other)]])
        return found

    def _against_atomics(self, owner: Integers, segment: Integers) -> list[Integers]:
        """Given the pieces that are read or atomic, pair those that do not commute.

        Atomics with the same operation need no order among themselves, so one neighbour cannot
        stand for them all. Every other piece is paired with the nearest such atomic of each pipe.
        """
        operation = self._atomic[owner % self._rows]
        changes = (segment[1:] == segment[:-1]) & (operation[1:] != operation[:-1])
        mixed = np.isin(segment, segment[1:][changes])
        owner, segment, operation = owner[mixed], segment[mixed], operation[mixed]
        row = owner % self._rows
        writes = self._accesses.writes[row]
        source = self._accesses.actor[row] % _MAX_SOURCES * len(Pipe) + self._pipe[row]
        found = []
        for each in np.unique(operation[operation != 0]):
            alike = operation == each
            for pipe in np.unique(source[alike]):
                pivot = alike & writes & (source == pipe)
                found.append(overlap.neighbours(owner, segment, pivot, ~alike))
        return found

    def _unordered(self, a: Integers, b: Integers, spans: _Spans) -> Array:
        unordered = ~self._before(a, b, spans)
        unordered[unordered] = ~self._before(b[unordered], a[unordered], spans)
        return unordered

    def _before(self, first: Integers, second: Integers, spans: _Spans) -> Array:
        """Whether each of `first` is certain to finish before its `second` starts."""
        if not len(first):
            return np.zeros(0, bool)
        accesses, component = self._accesses, self._component[first]
        # No load can see a store before it is made, however early its cache line was filled.
        unseen = accesses.writes[second] & ~accesses.writes[first]
        begin = np.where(unseen, second, spans.begin[second])
        if self._partly_seen:
            early = self._partly_seen.too_early(first, second)
            component = np.where(early, self._pipe[first], component)
        actor, time = accesses.actor[second], accesses.time[begin]
        clock = accesses.clocks[accesses.clock[begin]]
        # A stale poll fills its line before it acquires anything from the write that it sees.
        waited = time - self._stale[begin]
        known = self._ordering.knows(actor, waited, clock, accesses.actor[first], component)
        # Within a core, auto-sync orders the scalar unit and the copies. Without it, a scalar load
        # is over before the next instruction is issued, but a store and its write-back are not.
        auto_sync = self._auto_sync[actor]
        in_program_order = np.where(
            self._by_dma[first],
            (component == PROGRAM) | (auto_sync & ~self._by_dma[second]),
            auto_sync | ~(accesses.writes[first] & self._by_dma[second]),
        )
        own = np.where(
            in_program_order, time - 1, clock[np.arange(len(component)), self._pipe[first]]
        )
        known = np.where(accesses.actor[first] == actor, np.maximum(known, own), known)
        result: Array = known >= spans.finish[first]
        return result


def _joined(parts: list[Pieces]) -> Pieces:
    """The pieces of several ranges, with their segments numbered apart."""
    bases = accumulate([int(segment.max()) + 1 for _, segment in parts], initial=0)
    numbers = [segment + base for (_, segment), base in zip(parts, bases)]
    return np.concatenate([owner for owner, _ in parts]), np.concatenate(numbers)
