"""Folded rows of GM accesses, cut into pieces within single cache lines for the search for races.

Lines are *alike* if the same rows touch the same bytes of each. One of them stands for the others,
which the search skips. So a regular loop costs the search a few lines, however long it is.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from mcore.check import cache
from mcore.check.accesses import Accesses
from mcore.check.intervals import Intervals, clip, shared, spread, union
from mcore.check.polling import AT_ONCE
from mcore.chip import CACHE_LINE
from mcore.region import Array, Integers, Scattered

Runs = tuple[Integers, Integers, Integers]
"""Runs of bytes: the row, start and end of each."""

_LEAST_SAVING = 4
"""Widened rows are tried first if they make this many times fewer pieces."""
_LINES_PER_RUN = 16
"""Telling this many lines apart takes about as long as searching one run."""
_MOST_CONTESTED = 256
"""Where cores share more lines than this, but no bytes, a rerun would only count them slowly."""


class _Lines:
    """Some lines of GM, sorted into classes of those that are alike."""

    def __init__(
        self, accesses: Accesses, rows: Integers, lines: Intervals, folded: Iterable[Runs]
    ) -> None:
        """`folded` has the runs of the folded ones among `rows`, as far as they lie on `lines`."""
        self._lines, counts = lines, (lines[1] - lines[0]) // CACHE_LINE
        self._shifts = counts.cumsum() - counts - lines[0] // CACHE_LINE
        # A line's signature is the sum of a hash of each row on it, and of each end of a run in it.
        changes = np.zeros(counts.sum() + 1, np.uint64)
        plain = _runs_on(accesses, rows[~accesses.folded[rows]], lines)
        for row, start, end in chain(folded, plain, _marks(accesses, lines)):
            first, last, key = self._position(start), self._position(end - 1), row * 4 * CACHE_LINE
            whole = _hashed(key + 2 * CACHE_LINE)
            head = _hashed(key + start % CACHE_LINE) * (start % CACHE_LINE != 0)
            tail = _hashed(key + CACHE_LINE + end % CACHE_LINE) * (end % CACHE_LINE != 0)
            terms = whole + head, -head, tail, -whole - tail
            for at, term in zip((first, first + 1, last, last + 1), terms):
                np.add.at(changes, at, term)
        self._address = spread(lines[0] // CACHE_LINE, counts) * CACHE_LINE
        _, firsts, self._classes = np.unique(changes[:-1].cumsum(), True, True)
        chosen = np.zeros(len(self._address), bool)
        chosen[firsts] = True
        self.examined = self._address[chosen], self._address[chosen] + CACHE_LINE
        """One line of each class."""
        self.skipped = self._joined(~chosen)

    def alike(self, start: Integers, end: Integers) -> Intervals:
        """The lines that are like any under these bytes."""
        _, start, end = clip(*union(start, end), self.examined)
        return self._joined(np.isin(self._classes, self._classes[self._position(start)]))

    def _position(self, address: Integers) -> Integers:
        shifts: Integers = self._shifts[self._lines[1].searchsorted(address, "right")]
        return address // CACHE_LINE + shifts

    def _joined(self, chosen: Array) -> Intervals:
        return union(self._address[chosen], self._address[chosen] + CACHE_LINE)


class Unfolded(Accesses):
    """A table of accesses, with pieces in place of its folded rows."""

    def __init__(self, whole: Accesses, lines: _Lines, pieces: Runs) -> None:
        self._whole, self._lines = whole, lines
        plain, (row, start, end) = np.flatnonzero(~whole.folded), pieces
        order = np.argsort(np.append(plain, row), kind="stable")
        self.origin: Integers = np.append(plain, row)[order]
        """For each row, its row in the whole table."""
        self.address = np.append(whole.address[plain], start)[order]
        self.lo = np.append(whole.lo[plain], start)[order]
        self.hi = np.append(whole.hi[plain], end)[order]
        for name in "grid", "logs", "waits", "hands_over", "steps", "clocks", "looks":
            setattr(self, name, getattr(whole, name))
        for name in "writes", "actor", "step", "time", "clock", "stamp":
            setattr(self, name, getattr(whole, name)[self.origin])

    def rows_of(self, ranges: list[Integers]) -> list[Integers]:
        """The rows that come from each of these groups of the whole table's rows, if any do."""
        number = np.full(len(self._whole.address), -1)
        for index, rows in enumerate(ranges):
            number[rows] = index
        number = number[self.origin]
        return [np.flatnonzero(number == index) for index in np.unique(number[number >= 0])]

    def runs(self, rows: Integers) -> Runs:
        pieces, plain = np.flatnonzero(self.folded[rows]), np.flatnonzero(~self.folded[rows])
        starts, ends = self._lines.skipped
        searched = np.append(0, ends), np.append(starts, 1 << cache.ADDRESS_BITS)
        owner, start, end = _clipped(super().runs(rows[plain]), searched)
        return (
            np.append(plain[owner], pieces),
            np.append(start, self.lo[rows[pieces]]),
            np.append(end, self.hi[rows[pieces]]),
        )

    def contested(self, pairs: Integers, whole_line: Array) -> Intervals | None:
        """The lines on which a cached access or two stores race, or a poll meets a folded store."""
        stores = np.flatnonzero(self.folded & self.writes)
        polls = union(self.lo[self.polls], self.hi[self.polls])
        polled = stores[clip(self.lo[stores], self.hi[stores], polls)[0]]
        both_write = self.writes[pairs].all(axis=1, keepdims=True)
        chosen = cache.through_cache(self)[pairs] | (both_write & ~whole_line[:, None])
        if not len(rows := np.append(polled, pairs[chosen])):
            return None
        own = cache.whole_lines(self.lo[rows], self.hi[rows])
        starts, ends = union(*map(np.append, own, self._lines.alike(*own)))
        only_lines = not (len(polled) or chosen[~whole_line].any())
        many = (ends - starts).sum() > _MOST_CONTESTED * CACHE_LINE
        return None if only_lines and many else (starts, ends)


def widened(accesses: Accesses, rows: Integers) -> Unfolded | None:
    """A table in which each folded row among `rows` fills all the lines from its first to its last.

    If that has no race, neither has the true one. None if it would not be much quicker to search.
    """
    hulls = folded, start, end = cache.lines(accesses, rows[accesses.folded[rows]], roughly=True)
    counts = accesses.each(lambda step: step.gm.run_count if isinstance(step.gm, Scattered) else 0)
    reached, runs = union(start, end), counts[folded].sum()
    if not 0 < (reached[1] - reached[0]).sum() <= runs * _LINES_PER_RUN * CACHE_LINE:
        return None
    if len(_on(accesses, rows[accesses.polls[rows]], reached)):
        return None
    lines = _Lines(accesses, rows, reached, [hulls])
    pieces = lines.examined[0].searchsorted(end) - lines.examined[0].searchsorted(start)
    if pieces.sum() * _LEAST_SAVING > runs:
        return None
    return Unfolded(accesses, lines, _clipped(hulls, lines.examined))


def exact(accesses: Accesses, rows: Integers) -> Unfolded:
    """A table with the bytes of the folded `rows` on lines that are not one core's alone."""
    cached, folded = cache.through_cache(accesses)[rows], rows[accesses.folded[rows]]
    others = union(*cache.whole_lines(accesses.lo[rows[~cached]], accesses.hi[rows[~cached]]))
    common = shared(*map(np.append, cache.lines_held(accesses, rows[cached]), others))
    lines = _Lines(accesses, rows, common, _runs_on(accesses, folded, common))
    parts = [(np.zeros(0, np.int64),) * 3, *_runs_on(accesses, folded, lines.examined)]
    row, start, end = map(np.concatenate, zip(*parts))
    return Unfolded(accesses, lines, (row, start, end))


def _marks(accesses: Accesses, lines: Intervals) -> Iterator[Runs]:
    """What sets lines apart without touching them: a flush, a preload, or a poll nearby."""
    lo, hi = accesses.lo, accesses.hi
    empty, polls = np.flatnonzero(lo == hi), np.flatnonzero(accesses.polls)
    yield _clipped((empty, lo[empty], lo[empty] + 1), lines)
    yield _clipped((polls, lo[polls] - AT_ONCE, hi[polls] + AT_ONCE), lines)


def _on(accesses: Accesses, rows: Integers, lines: Intervals) -> Integers:
    """Those of `rows` that may touch `lines`."""
    begun = lines[0].searchsorted(accesses.hi[rows])
    return rows[begun > lines[1].searchsorted(accesses.lo[rows], "right")]


def _runs_on(accesses: Accesses, rows: Integers, lines: Intervals) -> Iterator[Runs]:
    """The runs of `rows` that lie on `lines`, a step at a time, since all would fill the memory."""
    rows = _on(accesses, rows, lines)
    for _, group in accesses.by_region(rows):
        owner, start, end = accesses.runs(rows[group])
        yield _clipped((rows[group][owner], start, end), lines)


def _clipped(runs: Runs, kept: Intervals) -> Runs:
    part, start, end = clip(*runs[1:], kept)
    return runs[0][part], start, end


def _hashed(keys: Integers) -> Array:
    """Each of the 64 bits depends on all of the key's, so that sums of hashes do not collide."""
    mixed = keys.astype(np.uint64) + np.uint64(1)
    for _ in range(3):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return mixed
