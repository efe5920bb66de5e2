"""Telling polls from loads that race, by running the launch again.

A wait that succeeds at once leaves the same trace as a load that lacks its barrier. So a launch in
which a load races is *probed* (`probe.py`): the stores are withheld, once with the lowest core's
released first and once with the highest's. Each site that still races is then put on trial
(`check/trials.py`). If any is a poll, the findings come from the probes, in which the host's
scheduler has no part and every wait ends at the first store that satisfies it. Where several cores
store to the same bytes, each of them comes last in some probe, unless `check/arrivals.py` shows
that the waits need them all.

A launch whose cores share scalar atomics is probed too, as `check/handovers.py` says.

No answer is kept for the next launch, whose arguments may make the same line no wait at all.
"""

import sys

import numpy as np

from mcore.check import arrivals, polled_values, trials
from mcore.check.intervals import Intervals, union
from mcore.check.trials import Trial, Verdict
from mcore.findings import Finding, KernelError, Stack
from mcore.region import Integers
from mcore.runtime.fabric.probe import Probe, Spans
from mcore.runtime.gm.rewind import Rewind
from mcore.runtime.launch import Launch
from mcore.runtime.run import Run

_MAX_WIDENINGS = 4
"""How often a probe is repeated because loads raced for bytes that it did not take as contested."""
_MAX_ORDERS = 8
"""Up to this many cores that store to the same bytes always get a probe each, to come last in."""
_FEW_TURNS, _MANY_TURNS = 8, 1 << 16
_SPARE_STEPS, _MAX_GROWTH = 4_000_000, 50
_BRIEF_PATIENCE = 1 << 12
"""The accesses after which a spin is hopeless, in the probes of a launch that has deadlocked."""


def _spans(intervals: Intervals) -> Spans:
    return Spans(intervals[0].tolist(), intervals[1].tolist())


class PollSearch:
    """The probes and trials for a launch whose `first` run has races that it may order itself."""

    def __init__(self, launch: Launch, rewind: Rewind, first: Run) -> None:
        self._launch, self._rewind = launch, rewind
        options = first.request.options._replace(scheduled=False, probed=True)
        patience = first.request.patience if first.complete else _BRIEF_PATIENCE
        # A loop that `Prober` does not take for a spin would wait for a withheld store for ever.
        work = sum(log.summary.instructions for log in first.accesses.logs)
        steps = min(first.request.max_steps, _SPARE_STEPS + _MAX_GROWTH * work)
        self._request = first.request.again(
            options=options, schedule=None, patience=patience, max_steps=steps
        )
        self._contested = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._contest(first, first.racing_loads[:, 0])
        self._contest(first, first.shared_atomics)
        self._first, self._hands_over = first, bool(len(first.shared_atomics))
        self._waits: dict[Stack, bool] = {}
        self.probes: list[Run] = []
        self.warnings: list[Finding] = []
        """Of waits that give up."""
        self.findings: list[Finding] = []
        """Of waits whose values matter."""
        self.failures: list[Finding] = []
        """What ended a probe, and with it the search. The chip could have run that way too."""

    def finds_order(self) -> bool:
        """Make the probes. Returns whether the findings should come from them."""
        try:
            plain = Probe(at_stake=self._at_stake()) if self._hands_over else Probe()
            if not (plain.at_stake.starts or len(self._first.racing_loads)):
                return False
            self._examine(plain)
            if self._hands_over:
                self._try_atomic_waits(plain)
            storing, sharing = self._storers(self.probes[0])
            if len(storing) > 1:
                self._examine(plain._replace(reverse=True))
            middle = sorted(set(sharing) - {*storing[:1], *storing[-1:]})
            few = len(sharing) <= _MAX_ORDERS
            waits = self._waits or self._hands_over
            if waits and middle and (few or not (self._race_shown() or self._need_all())):
                for actor in middle:
                    self._examine(plain._replace(last=actor))
                    if not few and self._race_shown():
                        break
            if self._hands_over:
                self._examine(plain._replace(turns=_MANY_TURNS))
            # A loop's first value must be seen to skip the loop, so its store has to come first.
            late = [trials.before_polls(run.accesses, run.racing_loads) for run in self.probes]
            if any(late):
                self._examine(plain._replace(late=frozenset().union(*late)))
            if self._rewind.exact and self.probes[0].complete and not self._race_shown():
                self._make_polls_late()
        except KernelError as error:
            self.failures = [finding for finding in error.findings if finding.fatal]
            return bool(self._waits)
        return bool(self._waits) or self._hands_over

    def _try_atomic_waits(self, probe: Probe) -> None:
        """Warn of those waits by scalar atomics, in the latest probe, that give up."""
        accesses = self.probes[-1].accesses
        if chosen := [t for t in trials.atomic_waits(accesses) if t.stack not in self._waits]:
            verdicts = self._verdicts(probe._replace(contested=_spans(self._contested)), chosen)
            ending = [t for t in chosen if t.stack in verdicts and not verdicts[t.stack].endless]
            self.warnings += [trials.gives_up(accesses, trial) for trial in ending]

    def _make_polls_late(self) -> None:
        """Find the waits on whose timing the results depend. See `check/polled_values.py`."""
        accesses, probe = self.probes[0].accesses, Probe(_spans(self._contested))
        # Results may also count a wait's turns, so only the values on which waits end are compared.
        # With locks or counters, cores take their turns in another order in each run.
        compared = {} if self._hands_over else polled_values.later_stores(accesses, last=True)
        gm, places = self._launch.arguments.arena.bytes, []
        if compared:
            places = np.transpose(polled_values.results(accesses, self._contested)).tolist()
            self._record(probe)
        early = [gm[lo:hi] for lo, hi in places]
        for site in polled_values.later_stores(accesses, last=False):
            run = self._record(probe._replace(late=frozenset([site])))
            if not run.complete:
                raise KernelError(run.findings)
            if site in compared and early != [gm[lo:hi] for lo, hi in places]:
                self.findings.append(polled_values.depends_on_timing(accesses, *compared[site]))

    def _at_stake(self) -> Spans:
        """The bytes at stake in the first run, or in one that gives every core its turns."""
        everything = Spans([0], [sys.maxsize])
        run = self._record(Probe(_spans(self._contested), everything, _FEW_TURNS))
        return _spans(union(*map(np.append, self._first.at_stake, run.at_stake)))

    def _record(self, probe: Probe) -> Run:
        self._rewind()
        return self._launch.record(self._request._replace(probe=probe))

    def _race_shown(self) -> bool:
        """Whether a load races in some probe, so that the launch fails in any case."""
        return any(
            run.races and not run.accesses.writes[run.races.pairs].all() for run in self.probes
        )

    def _need_all(self) -> bool:
        """Whether the first two probes' waits need every core that stores to their bytes."""
        forward, reverse = (arrivals.seen_at_exits(run.accesses) for run in self.probes)
        if not np.array_equal(forward, reverse):
            return False
        for trial in arrivals.roll_calls(self.probes[0].accesses):
            probe = Probe(_spans(self._contested), late=frozenset([trial.stack]))
            verdict = self._verdicts(probe, [trial]).get(trial.stack)
            if not (verdict and verdict.needs_all):
                return False
        return True

    def _examine(self, probe: Probe) -> None:
        """Make a probe, and try each site that races in it."""
        for _ in range(_MAX_WIDENINGS):
            probe = probe._replace(contested=_spans(self._contested))
            run = self._record(probe).knowing(self._waits, self._hands_over)
            loads = run.racing_loads[:, 0]
            if not len(unlogged := loads[run.accesses.stamp[loads] == 0]):
                break
            self._contest(run, unlogged)
        self.probes.append(run)
        tried: set[Stack] = set()
        while True:
            run = self.probes[-1]
            untried = [
                t for t in trials.choose(run.accesses, run.racing_loads) if t.stack not in tried
            ]
            if not untried:
                break
            # The loads that a wait protects need no trial once the wait is known.
            tried |= self._try(run, probe, [t for t in untried if t.slept] or untried)
        if doubted := list(trials.unrenewed(run.accesses)):
            self._try(run, probe, doubted)

    def _verdicts(self, probe: Probe, chosen: list[Trial]) -> dict[Stack, Verdict]:
        """Repeat a probe with trials, up to the first that gets past."""
        arena = self._launch.arguments.arena
        spare = [arena.array(trial.span[1] - trial.span[0]) for trial in chosen]
        places = [array.ctypes.data - arena.origin for array in spare]
        probe = probe._replace(trials=tuple(zip(chosen, places)))
        self._rewind()
        try:
            outcomes = self._launch.execute(self._request._replace(probe=probe))
        except KernelError:
            outcomes = []  # Old data has led the kernel astray, as it would not a wait.
        return {s: v for outcome in outcomes for s, v in (outcome.verdicts or {}).items()}

    def _try(self, run: Run, probe: Probe, chosen: list[Trial]) -> set[Stack]:
        """Learn which of the sites are polls. Returns those that were tried."""
        verdicts = self._verdicts(probe, chosen)
        for trial in chosen:
            if (verdict := verdicts.get(trial.stack)) and verdict.acquits(trial):
                self._waits[trial.stack] = verdict.renews
                if not verdict.endless:
                    self.warnings.append(trials.gives_up(run.accesses, trial))
        self.probes = [each.knowing(self._waits, self._hands_over) for each in self.probes]
        return set(verdicts) or {trial.stack for trial in chosen}

    def _contest(self, run: Run, rows: Integers) -> None:
        (starts, ends), lo, hi = self._contested, run.accesses.lo[rows], run.accesses.hi[rows]
        self._contested = union(np.append(starts, lo), np.append(ends, hi))

    def _storers(self, run: Run) -> tuple[list[int], list[int]]:
        """The actors that store to contested bytes, and those that share a run of them with two."""
        accesses, (starts, ends) = run.accesses, self._contested
        stores = np.flatnonzero(accesses.writes)
        interval = ends.searchsorted(accesses.lo[stores], "right")
        contested = starts.searchsorted(accesses.hi[stores]) > interval
        pairs = np.stack([interval, accesses.actor[stores]])[:, contested]
        interval, actors = np.unique(pairs, axis=1)
        sharing = actors[np.bincount(interval)[interval] > 2]
        return np.unique(actors).tolist(), np.unique(sharing).tolist()
