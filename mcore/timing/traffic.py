"""What each GM transfer asks of the memory system, from its addresses."""

from collections import defaultdict
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from mcore.check import cache
from mcore.check.accesses import Accesses
from mcore.check.intervals import first_owners, spread
from mcore.chip import CACHE_LINE, Chip
from mcore.region import Array, Integers, Region
from mcore.timing import l2
from mcore.timing.parameters import Timing
from mcore.timing.teams import Team
from mcore.trace import Step

SECTOR = 128
"""The fewest bytes that move between L2 and a core."""
_PAGE = 4096
"""The neighbouring bytes that one opening of HBM's pages is assumed to serve."""

_Count = TypeVar("_Count", int, Integers)
_Patterns = dict[object, tuple[int, Integers]]
"""For each distinct region, its number and the lines that it covers."""


class Traffic(NamedTuple):
    """Columns with an entry for each MOVE of each team in turn: the mean over the team's cores.

    A MOVE of the scalar cache makes one trip after another, a line at a time. All but the last
    three columns then describe one trip.
    """

    trips: Array
    """At least 1. If some cores find their line in the cache, `requests` is below 1 instead."""
    nbytes: Array
    stores: Array
    bypasses: Array
    requests: Array
    straddles: Array
    """The bursts that touch one line more than they would if they were aligned."""
    fragments: Array
    """The extra pieces of bursts that start inside a sector: those move a sector at a time."""
    sharers: Array
    """The other cores that start at the same address at the same point of their programs."""
    misses: Array
    """The share of a load that comes from HBM."""
    hbm_pages: Array
    """The pages that HBM opens for a load."""
    hbm_read: Array
    hbm_written: Array

    @property
    def colliding(self) -> Array:
        """The sharers that hold up the pipe. Cores that read one cached line only drift apart."""
        return np.asarray(self.sharers * np.maximum(self.stores, self.bypasses))


class _Shape(NamedTuple, Generic[_Count]):
    """The figures of a GM step that no address changes, or columns of them."""

    nbytes: _Count
    stores: _Count
    bypasses: _Count
    requests: _Count
    bursts: _Count
    lines: _Count
    pages: _Count
    sectors: _Count
    """Of one line, in the longest burst."""
    pattern: _Count
    """The number of its pattern of lines. Steps with equal regions share one."""
    grain: _Count
    """Its bursts start at multiples of so many bytes from the first, within a line."""
    tail: _Count
    """Where the longest burst's last byte lies in its line, if the burst starts a line."""


def measure(
    accesses: Accesses,
    addresses: Integers,
    teams: list[Team],
    chip: Chip,
    timing: Timing,
    times: Array | None = None,
) -> Traffic:
    """The traffic of a launch. L2 sees the moves in order of `times`, or else in program order."""
    moves = sum(team.rows.shape[1] for team in teams)
    if not moves:
        return Traffic(*np.zeros((len(Traffic._fields), 0)))
    weight, turn = _turns(teams)
    in_turn = np.argsort(turn if times is None else times, kind="stable")
    # `rows` lists every core's accesses in L2's order, and `move` gives the move of each.
    move, first = np.repeat(in_turn, weight[in_turn]), np.cumsum(weight) - weight
    rows = np.concatenate([team.rows.T.ravel() for team in teams])
    rows = rows[spread(first[in_turn], weight[in_turn])]

    patterns: _Patterns = {}
    table = np.array([_shape(step, timing, patterns) for step in accesses.steps], np.int64)
    step_of_move = np.empty(moves, np.int64)
    step_of_move[move] = accesses.step[rows]
    shape, by_step = _Shape(*table[step_of_move].T), _Shape(*table.T)
    nbytes, stores, bypasses, requests, bursts, lines, *_ = shape
    address, start = addresses[rows], (addresses + accesses.lo - accesses.address)[rows]
    scalar = cache.through_cache(accesses)
    if scalar.any():
        # From here on, a cached access has an entry for each line that its share brings in.
        fetcher, line = _fetches(accesses, np.flatnonzero(scalar))
        fetches = np.bincount(fetcher, minlength=len(scalar))
        counts = np.where(scalar[rows], fetches[rows], 1)
        line = line[spread((fetches.cumsum() - fetches)[rows], fetches[rows])]
        rows, move, address, start = (np.repeat(c, counts) for c in (rows, move, address, start))
        line += (addresses - accesses.address)[rows[scalar[rows]]]
        address[scalar[rows]] = start[scalar[rows]] = line
    steps = accesses.step[rows]
    pattern, grain, tail = by_step.pattern[steps], by_step.grain[steps], by_step.tail[steps]

    def mean(values: Array | None) -> Array:
        return np.asarray(np.bincount(move, values, moves) / weight)

    trips, reaches = np.maximum(mean(None), 1), np.minimum(mean(None), 1)
    # Bursts start at every `grain` bytes of a line. From some of those places they need one more.
    straddles = bursts * mean((start % grain + tail) // grain * grain) / timing.line_bytes
    spacing = np.minimum(grain, SECTOR)
    fragments = bursts * (shape.sectors - 1) * mean(1 - (start % spacing == 0) * spacing / SECTOR)
    moment = np.searchsorted(np.sort(turn), turn)[move]
    places = start // timing.request_bytes * moves + moment
    sharers = mean(_cores_at(places, accesses.actor[rows] if scalar.any() else None) - 1) / trips

    cached = np.flatnonzero(bypasses[move] == 0)
    touches = l2.replay(
        [each for _, each in patterns.values()],
        pattern[cached],
        address[cached] // timing.line_bytes,
        accesses.writes[rows[cached]],
        chip.l2_bytes // timing.line_bytes,
        timing.warm_l2,
    )
    sampled = move[cached[touches.access]]
    site_of_move = _sites(accesses)[step_of_move]
    missed, evicted = (_share(e, sampled, site_of_move) * reaches for e in touches[1:])
    fetched = np.where(bypasses, np.maximum(nbytes, requests * SECTOR), lines * timing.line_bytes)
    misses = (1 - stores) * np.where(bypasses, 1, missed)
    fresh = np.minimum(misses * fetched / np.maximum(nbytes, 1), 1)
    return Traffic(
        trips,
        nbytes,
        stores,
        bypasses,
        (requests + straddles) * reaches,
        straddles,
        fragments,
        sharers,
        misses,
        misses * shape.pages * trips,
        (misses * fetched + fresh * straddles * timing.line_bytes * timing.refetch) * trips,
        fetched * np.where(bypasses, stores, evicted) * trips,
    )


def _fetches(accesses: Accesses, rows: Integers) -> tuple[Integers, Integers]:
    """Each core's first touch of each line, by cached `rows`: the share's first row, and the line.

    They are in order of row. The scalar cache goes out for no other access.
    """
    leaders = [log.summary.program.leaders for log in accesses.logs]
    leader = np.concatenate(leaders) + accesses.first_row[accesses.actor]
    row, start, end = cache.lines(accesses, rows)
    apart = accesses.actor[row] << cache.ADDRESS_BITS
    owner, start, end = first_owners(leader[row], start + apart, end + apart)
    order = np.argsort(owner, kind="stable")
    counts = (end - start)[order] // CACHE_LINE
    first = start[order] % (1 << cache.ADDRESS_BITS) // CACHE_LINE
    return np.repeat(owner[order], counts), spread(first, counts) * CACHE_LINE


def _sites(accesses: Accesses) -> Integers:
    """A number for each of `accesses.steps`, which the same site has in equal programs."""
    numbers: dict[object, int] = {}
    keys = (
        (summary.program.digest, step.site_tag)
        for summary in accesses.summaries.values()
        for step in summary.gm_steps
    )
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _turns(teams: list[Team]) -> tuple[Integers, Array]:
    """For each move, how many cores make it, and how far through their programs they are.

    Cores of a kind advance together, and the two kinds in proportion.
    """
    widths = [team.rows.shape[1] for team in teams]
    longest: dict[str, int] = defaultdict(int)
    for team, width in zip(teams, widths):
        longest[team.kind] = max(longest[team.kind], width)
    turns = [np.arange(width) / longest[team.kind] for team, width in zip(teams, widths)]
    return np.repeat([len(team.cores) for team in teams], widths), np.concatenate(turns)


def _shape(step: Step, timing: Timing, patterns: _Patterns) -> _Shape[int]:
    region = step.gm
    assert region is not None
    if step.folds:
        region = Region("GM", 0, (1,), None, region.dtype)
    key, line = region.identity(), timing.line_bytes
    if key not in patterns:
        patterns[key] = len(patterns), l2.lines_of(region, line)
    pattern, lines = patterns[key]
    starts, lengths = region.runs()
    longest = int(lengths.max(initial=1))
    return _Shape(
        nbytes=region.nbytes,
        stores=step.stores,
        bypasses=step.bypass_l2,
        requests=int((-(-lengths // timing.request_bytes)).sum()),
        bursts=len(starts),
        lines=len(lines),
        pages=int(np.count_nonzero(np.diff(lines * line // _PAGE, prepend=-1))),
        sectors=-(-min(longest, line) // SECTOR),
        pattern=pattern,
        grain=int(np.gcd.reduce(starts - region.lo, initial=line)),
        tail=(longest - 1) % line,
    )


def _cores_at(places: Integers, actors: Integers | None) -> Array:
    """How many cores are at each entry's place. Given `actors`, a core may have several there."""
    if actors is None:
        return _repeats(places)
    # A core's entries for one move are together, and in order of address.
    first = np.ones(len(places), bool)
    first[1:] = (places[1:] != places[:-1]) | (actors[1:] != actors[:-1])
    return np.asarray(_repeats(places[first])[first.cumsum() - 1])


def _repeats(keys: Integers) -> Integers:
    """How often each key occurs."""
    ordered = np.sort(keys)
    if not np.count_nonzero(ordered[1:] == ordered[:-1]):
        return np.ones(len(keys), np.int64)
    return np.searchsorted(ordered, keys, "right") - np.searchsorted(ordered, keys)


def _share(events: Array, move: Integers, site_of_move: Integers) -> Array:
    """The share of each move's sampled lines that had the event.

    A move with no sample takes the share of its site, or else that of the launch.
    """
    if not np.count_nonzero(events):
        return np.zeros(len(site_of_move))
    samples, hits = (np.bincount(move, each, len(site_of_move)) for each in (None, events))
    pooled, pooled_hits = (np.bincount(site_of_move, each) for each in (samples, hits))
    usual = np.where(pooled > 0, pooled_hits / np.maximum(pooled, 1), hits.sum() / len(events))
    return np.where(samples > 0, hits / np.maximum(samples, 1), usual[site_of_move])
