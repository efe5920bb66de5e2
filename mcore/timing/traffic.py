"""What each GM transfer asks of the memory system, from its addresses."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from mcore.check.accesses import Accesses
from mcore.check.intervals import spread
from mcore.chip import CACHE_LINE, Chip
from mcore.region import Array, Integers
from mcore.timing import l2
from mcore.timing.parameters import Timing
from mcore.timing.teams import Team
from mcore.trace import Kind, Step

SECTOR = 128
"""The fewest bytes that move between L2 and a core."""


class Traffic(NamedTuple):
    """Columns with an entry for each MOVE of each team in turn: the mean over the team's cores."""

    nbytes: Array
    stores: Array
    bypasses: Array
    requests: Array
    straddles: Array
    """The bursts that touch one line more than they would if they were aligned."""
    sharers: Array
    """The other cores that start at the same address at the same point of their programs."""
    misses: Array
    """The share of a load that comes from HBM."""
    hbm_read: Array
    hbm_written: Array

    @property
    def colliding(self) -> Array:
        """The sharers that hold up the pipe. Cores that read one cached line only drift apart."""
        return np.asarray(self.sharers * np.maximum(self.stores, self.bypasses))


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

    patterns: dict[object, tuple[int, Integers]] = {}
    table = np.array([_shape(step, timing, patterns) for step in accesses.steps], np.int64)
    step, address = accesses.step[rows], addresses[rows]
    step_of_move = np.empty(moves, np.int64)
    step_of_move[move] = step
    nbytes, stores, bypasses, requests, bursts, lines = table[step_of_move, :6].T
    pattern, scalar, grain, tail = table[step, 6:].T

    def mean(values: Array) -> Array:
        return np.asarray(np.bincount(move, values, moves) / weight)

    # Bursts start at every `grain` bytes of a line. From some of those places they need one more.
    start = address + (accesses.lo - accesses.address)[rows]
    straddles = bursts * mean((start % grain + tail) // grain * grain) / timing.line_bytes
    moment = np.searchsorted(np.sort(turn), turn)[move]
    sharers = mean(_repeats(start // timing.request_bytes * moves + moment) - 1)
    reaches = np.ones(moves)
    if scalar.any():
        # The scalar cache goes out only for the first access of a core to a line.
        own = np.flatnonzero(scalar)
        lines_of_cores = start[own] // CACHE_LINE * len(accesses.logs) + accesses.actor[rows[own]]
        scalar[own[np.unique(lines_of_cores, return_index=True)[1]]] = 0
        reaches = mean(1 - scalar)

    cached = np.flatnonzero((bypasses[move] == 0) & (scalar == 0))
    touches = l2.replay(
        [each for _, each in patterns.values()],
        pattern[cached],
        address[cached] // timing.line_bytes,
        accesses.writes[rows[cached]],
        chip.l2_bytes // timing.line_bytes,
        timing.warm_l2,
    )
    sampled = move[cached[touches.access]]
    missed, evicted = (_share(e, sampled, step_of_move) * reaches for e in touches[1:])
    fetched = np.where(bypasses, np.maximum(nbytes, requests * SECTOR), lines * timing.line_bytes)
    misses = (1 - stores) * np.where(bypasses, 1, missed)
    fresh = np.minimum(misses * fetched / np.maximum(nbytes, 1), 1)
    return Traffic(
        nbytes,
        stores,
        bypasses,
        (requests + straddles) * reaches,
        straddles,
        sharers * reaches,
        misses,
        misses * fetched + fresh * straddles * timing.line_bytes * timing.refetch,
        fetched * np.where(bypasses, stores, evicted),
    )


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


def _shape(
    step: Step, timing: Timing, patterns: dict[object, tuple[int, Integers]]
) -> tuple[int, ...]:
    """A GM step's figures that no address changes. Steps with equal regions share a pattern."""
    region = step.gm
    assert region is not None
    key, line = region.identity(), timing.line_bytes
    if key not in patterns:
        patterns[key] = len(patterns), l2.lines_of(region, line)
    pattern, lines = patterns[key]
    starts, lengths = region.runs()
    return (
        region.nbytes,
        step.stores,
        step.bypass_l2,
        int((-(-lengths // timing.request_bytes)).sum()),
        len(starts),
        len(lines),
        pattern,
        step.kind is Kind.CACHED,
        int(np.gcd.reduce(starts - region.lo, initial=line)),
        (int(lengths.max(initial=1)) - 1) % line,
    )


def _repeats(keys: Integers) -> Integers:
    """How often each key occurs."""
    ordered = np.sort(keys)
    if not np.count_nonzero(ordered[1:] == ordered[:-1]):
        return np.ones(len(keys), np.int64)
    return np.searchsorted(ordered, keys, "right") - np.searchsorted(ordered, keys)


def _share(events: Array, move: Integers, step_of_move: Integers) -> Array:
    """The share of each move's sampled lines that had the event.

    A move with no sample takes the share of its step, or else that of the launch.
    """
    if not np.count_nonzero(events):
        return np.zeros(len(step_of_move))
    samples, hits = (np.bincount(move, each, len(step_of_move)) for each in (None, events))
    pooled, pooled_hits = (np.bincount(step_of_move, each) for each in (samples, hits))
    usual = np.where(pooled > 0, pooled_hits / np.maximum(pooled, 1), hits.sum() / len(events))
    return np.where(samples > 0, hits / np.maximum(samples, 1), usual[step_of_move])
