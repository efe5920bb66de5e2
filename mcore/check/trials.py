"""Which racing loads may be polls, and at which look each is best put on trial.

A *trial* takes the last look that a core makes at some bytes from one site. In the probe, the core
went on from there. If it keeps looking when that look gets the bytes from before the last store,
then the store is what let it go on, and the site is a poll. A load that merely races gets past.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mcore.check import cache
from mcore.check.accesses import ROW, SLEPT, VALUE, Accesses
from mcore.check.races import Races
from mcore.findings import Finding, Site, Stack
from mcore.region import Integers


class Trial(NamedTuple):
    actor: int
    stack: Stack
    lo: int
    hi: int
    look: int
    """Which of the actor's looks from this site at these bytes it is, counted from 1."""
    slept: bool
    """Whether the actor had spun there until a store came."""
    later: frozenset[Stack]
    """The other sites from which the actor looked at these bytes afterwards."""
    flags: tuple[tuple[int, int], ...] = ()
    """In a *roll call*, the bytes of each core's flag. They get their old values one at a time."""

    @property
    def span(self) -> tuple[int, int]:
        """The bounds of all the bytes that get old values."""
        starts, ends = zip((self.lo, self.hi), *self.flags)
        return min(starts), max(ends)


class Verdict(NamedTuple):
    """What a core did on trial."""

    sites: frozenset[Stack]
    """Where it looked at the bytes again, having done nothing new since its last look."""
    renews: bool
    """Whether those looks would reach GM on the chip, rather than a line of the scalar cache."""
    endless: bool
    """Whether it showed no sign of giving up."""
    needs_all: bool = False
    """After a roll call: whether each old flag held it up, and nothing else did."""

    def acquits(self, trial: Trial) -> bool:
        """Whether the site is a poll.

        A load that gives a loop's test its first value is one too, if the loop is otherwise
        skipped. If the loop runs in any case, it does not wait for the sake of that load.
        """
        return trial.stack in self.sites or bool(self.sites and not self.sites & trial.later)


def racing_loads(accesses: Accesses, races: Races | None) -> Integers:
    """The rows of a load and a store, for each race whose load could steer its core."""
    if races is None:
        return np.zeros((0, 2), np.int64)
    pairs = races.pairs[~races.whole_line]
    # Two stores that race hide the race of a load just before one, as in a wait that resets a flag.
    stores = pairs[accesses.writes[pairs].all(axis=1)]
    stores = np.concatenate([stores, stores[:, ::-1]])
    store, before = stores[:, 0], np.maximum(stores[:, 0] - 1, 0)
    hidden = ~accesses.writes[before] & (accesses.actor[before] == accesses.actor[store])
    hidden &= accesses.lo[before] == accesses.lo[store]
    pairs = np.concatenate([pairs, np.stack([before, stores[:, 1]], axis=1)[hidden]])
    pairs = np.where(accesses.writes[pairs[:, :1]], pairs[:, ::-1], pairs)
    informed = np.array([log.summary.informed for log in accesses.logs])[accesses.actor]
    may_poll = accesses.each(lambda step: step.may_poll) & informed & ~accesses.polls
    loads: Integers = pairs[may_poll[pairs[:, 0]]]
    return loads


class _Series:
    """A probe's looks in *series*: those of one actor from one site at one address."""

    def __init__(self, accesses: Accesses) -> None:
        numbers: dict[Stack, int] = {}
        self._accesses, self._rows = accesses, (rows := accesses.looks[:, ROW])
        self.site = accesses.each(lambda step: numbers.setdefault(step.stack, len(numbers)))
        keys = np.stack([accesses.actor[rows], self.site[rows], accesses.lo[rows]], axis=1)
        self.of = np.full(len(self.site), -1)
        """Each row's series, or -1 if it is no look."""
        self.of[rows] = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        self.last = np.zeros(len(rows), np.int64)
        """Each series' last row."""
        np.maximum.at(self.last, self.of[rows], rows)

    def trial(self, row: int, slept: bool) -> Trial:
        accesses, rows = self._accesses, self._rows
        actor, lo, hi = int(accesses.actor[row]), int(accesses.lo[row]), int(accesses.hi[row])
        after = rows[(rows > row) & (accesses.actor[rows] == actor)]
        after = after[(accesses.lo[after] < hi) & (lo < accesses.hi[after])]
        later = frozenset(accesses.steps[step].stack for step in np.unique(accesses.step[after]))
        look = int(np.count_nonzero(self.of[: row + 1] == self.of[row]))
        return Trial(actor, accesses.step_of(row).stack, lo, hi, look, slept, later)


def choose(accesses: Accesses, pairs: Integers) -> Iterator[Trial]:
    """For each site among a probe's `racing_loads`, a trial, unless it plainly gets past."""
    series, stamp = _Series(accesses), accesses.stamp
    site, slept = series.site, accesses.looks[accesses.looks[:, SLEPT] != 0, ROW]
    is_atomic = accesses.each(lambda step: step.scalar_atomic)
    pairs = pairs[series.of[pairs[:, 0]] >= 0]
    for number in np.unique(site[pairs[:, 0]]):
        loads, stores = pairs[site[pairs[:, 0]] == number].T
        spun = slept[site[slept] == number]
        # A wait for a lock says nothing of a load of other bytes on its line, as in a macro.
        spun = spun[~is_atomic[spun] | np.isin(accesses.lo[spun], accesses.lo[loads])]
        if not len(spun) and (stamp[series.last[series.of[loads]]] < stamp[stores]).any():
            continue  # The store was withheld, and the core never looked again.
        foreign = accesses.actor[loads] != accesses.actor[stores]
        chosen = series.of[spun[0] if len(spun) else loads[foreign.argmax()]]
        yield series.trial(int(series.last[chosen]), bool(len(spun)))


def unrenewed(accesses: Accesses) -> Iterator[Trial]:
    """A second trial for each poll that renewed its cache line in the first, but not in every wait.

    A loop over many flags may invalidate only the first one's line, for example.
    """
    looks = accesses.looks[cache.through_cache(accesses)[accesses.looks[:, ROW]]]
    looks = looks[accesses.each(lambda step: accesses.waits.get(step.stack, False))[looks[:, ROW]]]
    if not looks[:, SLEPT].any():
        return
    series = _Series(accesses)
    looks = looks[np.argsort(series.of[looks[:, ROW]], kind="stable")]
    rows = looks[:, ROW]
    hit = (np.diff(series.of[rows]) == 0) & (np.diff(cache.residence(accesses, rows).fill) == 0)
    rows = rows[1:][hit & (looks[1:, SLEPT] != 0)]
    for row in rows[np.unique(series.site[rows], return_index=True)[1]].tolist():
        yield series.trial(row, slept=True)


def atomic_waits(accesses: Accesses) -> Iterator[Trial]:
    """A trial for each site at which a scalar atomic has spun until its element changed.

    Equal atomics do not race, so `choose` passes them over. Yet such a wait may give up.
    """
    looks = accesses.looks[accesses.each(lambda step: step.scalar_atomic)[accesses.looks[:, ROW]]]
    if not looks[:, SLEPT].any():
        return
    series = _Series(accesses)
    looks = looks[np.argsort(series.of[looks[:, ROW]], kind="stable")]
    changed = (np.diff(series.of[looks[:, ROW]]) == 0) & (np.diff(looks[:, VALUE]) != 0)
    rows = looks[1:, ROW][changed & (looks[1:, SLEPT] != 0)]
    for row in rows[np.unique(series.site[rows], return_index=True)[1]].tolist():
        yield series.trial(row, slept=True)


def before_polls(accesses: Accesses, pairs: Integers) -> frozenset[Stack]:
    """The sites of those `racing_loads` whose bytes are also polled, from another site."""
    loads = pairs[np.isin(accesses.lo[pairs[:, 0]], accesses.lo[accesses.polls]), 0]
    return frozenset(accesses.steps[step].stack for step in np.unique(accesses.step[loads]))


def gives_up(accesses: Accesses, trial: Trial) -> Finding:
    """The warning for a poll that stopped looking on trial."""
    name = next(s.name for s in accesses.steps if s.stack == trial.stack and s.may_poll)
    return Finding(
        "core-race",
        "a wait for another core's write gives up if the write is late",
        (Site(trial.stack, action="poll", instruction=name),),
        "the rest of the launch is checked as if the write comes in time",
        "wait without a limit, or order the cores with sync_all or a cross-core flag",
        severity="warning",
    ).on(accesses.grid.core(trial.actor))
