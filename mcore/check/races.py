"""Conflicting accesses to GM that nothing orders, on one core or between cores."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcore.check import cache, overlap, polling
from mcore.check.accesses import Accesses
from mcore.check.intervals import disjoint, segments
from mcore.check.ordering import PROGRAM, Ordering, Release
from mcore.chip import CACHE_LINE
from mcore.region import Array, Integers
from mcore.trace import Kind

_MAX_SOURCES = 128
"""More cores than any chip has. Blocks beyond that run in rounds, and are compared in groups."""


class Races(NamedTuple):
    """Unordered pairs of rows of `Accesses`."""

    pairs: Integers
    cached: Array
    """Whether the pair would be harmless but for the scalar cache."""
    whole_line: Array
    """Whether the pair shares only a line, which the first's write-back overwrites."""
    ordering: Ordering


def suspects(accesses: Accesses, starts: Integers) -> list[Integers]:
    """The rows in each range of GM, given by its start, where a write meets another access."""
    real = accesses.lo < accesses.hi
    home = starts.searchsorted(accesses.lo, "right") - 1
    written = np.zeros(len(starts), bool)
    written[home[accesses.writes & real]] = True
    rows = np.flatnonzero(written[home] & real)
    scalar = any(step.kind in (Kind.CACHED, Kind.POLL) for step in accesses.steps)
    if not scalar and disjoint(accesses.lo[rows], accesses.hi[rows]):
        return []
    cached = cache.through_cache(accesses) if scalar else np.zeros(len(real), bool)
    found = []
    for index in np.flatnonzero(written):
        here = rows[home[rows] == index]
        if cached[here].any():
            lines, rest = cache.lines_held(accesses, here[cached[here]]), here[~cached[here]]
            lo = np.concatenate([lines, accesses.lo[rest]])
            private = disjoint(lo, np.concatenate([lines + CACHE_LINE, accesses.hi[rest]]))
        else:
            private = overlap.private(accesses, here)
        if not private:
            found.append(here)
    return found


class _Spans(NamedTuple):
    """When each row may take effect: from the start of row `begin` until `finish` in `lane`."""

    begin: Integers
    lane: Integers
    finish: Integers


def find(accesses: Accesses, ranges: list[Integers]) -> Races:
    """Among the rows of `ranges`, at least one unordered pair for every byte that has any."""
    cached, polls = cache.through_cache(accesses), accesses.each(lambda step: step.polls)
    lane = accesses.each(lambda step: step.pipe if step.kind == Kind.WORK else PROGRAM)
    exact = _Spans(np.arange(len(lane)), lane, accesses.time)
    held = _Spans(exact.begin.copy(), lane, exact.finish.copy())
    rows = np.concatenate(ranges)
    owners, segments, count = [], [], 0
    for here in ranges:
        if cached[here].any():
            owner, segment = _cached_pieces(accesses, here, here[cached[here]], held)
        else:
            owner, segment = overlap.pieces(accesses, here)
        owners.append(owner)
        segments.append(segment + count)
        count += int(segment.max()) + 1
    owner, segment = np.concatenate(owners), np.concatenate(segments)
    is_line, row = np.divmod(owner, len(lane))

    events = None
    if polls[rows].any():
        pieces = is_line == 0
        events = polling.observed(accesses, polls, row[pieces], segment[pieces], held.finish)
        # A write that a poll has seen is over, whichever pipe made it.
        lane[[e.row for each in events.values() for e in each if isinstance(e, Release)]] = PROGRAM
    ordering = Ordering(accesses.grid, accesses.logs, events)

    place = np.empty(len(lane), np.int64)
    place[rows[np.lexsort((rows, ordering.rank(accesses.actor[rows], accesses.time[rows])))]] = (
        np.arange(len(rows))
    )
    order = np.argsort(segment * len(rows) + place[row], kind="stable")
    owner, segment, row, real = owner[order], segment[order], row[order], is_line[order] == 0

    def before(first: Integers, second: Integers, spans: _Spans) -> Array:
        return _before(accesses, ordering, first, second, spans)

    pairs = _candidates(accesses, owner, segment, row, real, lambda a, b: before(a, b, exact))
    lines, pairs = np.divmod(pairs, len(lane))
    pairs = np.where(lines[:, 1:] != 0, pairs[:, ::-1], pairs)
    whole_line = (lines[:, 0] | lines[:, 1]) != 0
    a, b = pairs.T
    one_cache = cached[a] & cached[b] & (accesses.actor[a] == accesses.actor[b])
    racy = ~(one_cache | before(a, b, held) | before(b, a, held))
    pairs, whole_line = pairs[racy], whole_line[racy]
    a, b = pairs.T
    by_cache = whole_line | before(a, b, exact) | before(b, a, exact)
    # A poll races with the write that it waits for on purpose.
    keep = by_cache | ~(polls[a] | polls[b])
    return Races(pairs[keep], by_cache[keep], whole_line[keep], ordering)


def _cached_pieces(
    accesses: Accesses, rows: Integers, scalars: Integers, held: _Spans
) -> tuple[Integers, Integers]:
    """The pieces of `rows`, of which `scalars` use the cache. Their spans in `held` are stretched.

    A dirty line also counts as a read of all its bytes, for as long as it stays in the cache. Such
    a piece is owned by the line's first store, numbered after all the rows.
    """
    stay, stores = cache.residence(accesses, scalars), accesses.writes[scalars]
    renewed = accesses.each(lambda step: step.kind == Kind.POLL)[scalars]
    held.begin[scalars] = np.where(renewed, scalars, stay.fill)
    held.finish[scalars[stores]] = stay.flush_time[stores]
    dirty = scalars[stores][np.unique(stay.fill[stores], return_index=True)[1]]
    line = accesses.address[dirty] // CACHE_LINE * CACHE_LINE
    owner, start, end = accesses.runs(rows)
    return segments(
        np.concatenate([rows[owner], dirty + len(accesses.address)]),
        np.concatenate([start, line]),
        np.concatenate([end, line + CACHE_LINE]),
    )


def _candidates(
    accesses: Accesses,
    owner: Integers,
    segment: Integers,
    row: Integers,
    real: Array,
    before: Callable[[Integers, Integers], Array],
) -> Integers:
    """Pairs of owners such that, if all of them are ordered, so is every conflicting pair."""
    writes = accesses.writes[row] & real
    atomic = accesses.each(lambda step: bool(step.atomic))[row]
    found = [overlap.neighbours(owner, segment, writes & ~atomic, np.ones(len(row), bool))]
    found += _around_races(row[writes], segment[writes], ~atomic[writes], before)
    if atomic.any():
        # Atomics are not ordered among themselves, so a read must be set against each pipe's.
        mixed = np.isin(segment, np.intersect1d(segment[atomic], segment[~writes]))
        owner, segment, row = owner[mixed], segment[mixed], row[mixed]
        atomic, reads = atomic[mixed], ~writes[mixed]
        source = (
            accesses.actor[row] % _MAX_SOURCES * 16 + accesses.each(lambda step: step.pipe)[row]
        )
        for each in np.unique(source[atomic]):
            found.append(overlap.neighbours(owner, segment, atomic & (source == each), reads))
    pairs, base = np.concatenate(found), 2 * len(accesses.address)
    return np.stack(np.divmod(np.unique(pairs[:, 0] * base + pairs[:, 1]), base), axis=1)


def _around_races(
    row: Integers, segment: Integers, plain: Array, before: Callable[[Integers, Integers], Array]
) -> list[Integers]:
    """Pair each of a run of unordered stores with the stores just before and after that run.

    The run may prove harmless, and then being ordered with its nearest store is not enough.
    """
    racing = (segment[1:] == segment[:-1]) & plain[1:] & plain[:-1]
    at = np.flatnonzero(racing)
    racing[at] = ~before(row[at], row[at + 1])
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


def _before(
    accesses: Accesses, ordering: Ordering, first: Integers, second: Integers, spans: _Spans
) -> Array:
    """Whether each of `first` is certain to finish before its `second` starts."""
    begin, lane, actor = spans.begin[second], spans.lane[first], accesses.actor[second]
    time, clock = accesses.time[begin], accesses.clocks[accesses.clock[begin]]
    known = ordering.knows(actor, time, clock, accesses.actor[first], lane)
    # Auto-sync makes the scalar unit wait for its own core's copies.
    auto_sync = np.array([log.summary.rules.auto_sync for log in accesses.logs])[actor]
    scalar = accesses.each(lambda step: step.kind != Kind.WORK)[second]
    in_program_order = (lane == PROGRAM) | (auto_sync & scalar)
    own = np.where(in_program_order, time - 1, clock[np.arange(len(lane)), lane])
    known = np.where(accesses.actor[first] == actor, np.maximum(known, own), known)
    result: Array = known >= spans.finish[first]
    return result
