"""Telling polls from loads that race, by running the launch again.

A wait that succeeds at once leaves the same trace as a load that lacks its barrier. So a launch in
which a load races is *probed* (`probe.py`): the stores are withheld, once with the lowest core's
released first and once with the highest's. Each site that still races is then put on trial
(`check/trials.py`). If any is a poll, the findings come from the probes, in which the host's
scheduler has no part and every wait ends at the first store that satisfies it. Where a few cores
store to the same bytes, each of them comes last in some probe.

No answer is kept for the next launch, whose arguments may make the same line no wait at all.
"""

import numpy as np

from mcore.check import trials
from mcore.check.intervals import union
from mcore.check.trials import Trial
from mcore.findings import Finding, KernelError, Stack
from mcore.region import Integers
from mcore.runtime.fabric.probe import Probe
from mcore.runtime.gm.rewind import Rewind
from mcore.runtime.launch import Launch
from mcore.runtime.run import Run

_MAX_WIDENINGS = 4
"""How often a probe is repeated because loads raced for bytes that it did not take as contested."""
_MAX_ORDERS = 8
"""Up to this many cores that store to the same bytes get a probe each, in which they come last."""
_SPARE_STEPS, _MAX_GROWTH = 4_000_000, 50
_BRIEF_PATIENCE = 1 << 12
"""The accesses after which a spin is hopeless, in the probes of a launch that has deadlocked."""


class PollSearch:
    """The probes and trials for a launch whose `first` run has loads that race."""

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
        self._contest(first, first.racing_loads)
        self._waits: dict[Stack, bool] = {}
        self.probes: list[Run] = []
        self.warnings: list[Finding] = []
        self.failures: list[Finding] = []
        """What ended a probe, and with it the search. The chip could have run that way too."""

    def finds_polls(self) -> bool:
        try:
            self._examine()
            storing, sharing = self._storers(self.probes[0])
            if len(storing) > 1:
                self._examine(reverse=True)
            if self._waits and len(sharing) <= _MAX_ORDERS:
                for actor in sorted(set(sharing) - {*storing[:1], *storing[-1:]}):
                    self._examine(last=actor)
            # A loop's first value must be seen to skip the loop, so its store has to come first.
            late = [trials.before_polls(run.accesses, run.racing_loads) for run in self.probes]
            if any(late):
                self._examine(late=frozenset().union(*late))
        except KernelError as error:
            self.failures = [finding for finding in error.findings if finding.fatal]
        return bool(self._waits)

    def _examine(
        self, reverse: bool = False, last: int | None = None, late: frozenset[Stack] = frozenset()
    ) -> None:
        """Make a probe, and try each site that races in it."""
        for _ in range(_MAX_WIDENINGS):
            starts, ends = self._contested
            probe = Probe(starts.tolist(), ends.tolist(), reverse, last, late)
            self._rewind()
            run = self._launch.record(self._request._replace(probe=probe)).knowing(self._waits)
            unlogged = run.racing_loads[run.accesses.stamp[run.racing_loads[:, 0]] == 0]
            if not len(unlogged):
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
            self.probes = [each.knowing(self._waits) for each in self.probes]
        if doubted := list(trials.unrenewed(run.accesses)):
            self._try(run, probe, doubted)
            self.probes = [each.knowing(self._waits) for each in self.probes]

    def _try(self, run: Run, probe: Probe, chosen: list[Trial]) -> set[Stack]:
        """Repeat a probe with trials, up to the first that gets past. Returns the sites tried."""
        arena = self._launch.arguments.arena
        spare = [arena.array(trial.hi - trial.lo) for trial in chosen]
        places = [array.ctypes.data - arena.origin for array in spare]
        probe = probe._replace(trials=tuple(zip(chosen, places)))
        self._rewind()
        try:
            outcomes = self._launch.execute(self._request._replace(probe=probe))
        except KernelError:
            outcomes = []  # Old data has led the kernel astray, as it would not a wait.
        verdicts = {s: v for outcome in outcomes for s, v in (outcome.verdicts or {}).items()}
        for trial in chosen:
            if (verdict := verdicts.get(trial.stack)) and verdict.acquits(trial):
                self._waits[trial.stack] = verdict.renews
                if not verdict.endless:
                    self.warnings.append(trials.gives_up(run.accesses, trial))
        return set(verdicts) or {trial.stack for trial in chosen}

    def _contest(self, run: Run, pairs: Integers) -> None:
        (starts, ends), loads = self._contested, pairs[:, 0]
        lo, hi = run.accesses.lo[loads], run.accesses.hi[loads]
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
