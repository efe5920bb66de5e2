"""A core on trial: while all others stand still, its looks get bytes from before a store."""

from math import inf

from mcore.check.trials import Trial, Verdict
from mcore.chip import CACHE_LINE
from mcore.core.core import Core
from mcore.findings import Stack
from mcore.trace import Kind, Step

ENDLESS_LOOKS = 12_000
_ENDLESS_STEPS = 200_000
"""A loop that is still looking after this many looks, or steps, is taken never to give up."""
_LONGEST_GAP = 20_000
"""A core on trial has got past its load once it takes this many steps without looking again."""


class RunningTrial:
    """One look gets the bytes from before the last store, and so do those that follow it."""

    def __init__(self, core: Core, trial: Trial, old: int, step: Step) -> None:
        self._core, self.trial = core, trial
        self._real = core.gm[trial.lo : trial.hi]
        core.gm[trial.lo : trial.hi] = core.gm[old : old + trial.hi - trial.lo]
        self._began, self._due, core.spins.due = core.mark(), core.spins.due, inf
        self._done = {(step, trial.lo)}
        """The steps that the core has taken, each with its address in GM or UB."""
        self._looks = self._gap = 0
        self._progressed = self._flushed = self._renews = self._endless = False
        self._sites: set[Stack] = set()
        self._latest = step, False
        """The latest look, and whether it would reach GM on the chip."""

    def goes_on(self, step: Step, lo: int, hi: int) -> bool:
        core, trial = self._core, self.trial
        action = step, core.offsets[-1] if step.kind is Kind.SCALAR else lo
        self._progressed |= action not in self._done
        self._done.add(action)
        self._gap += 1
        if step.kind is Kind.FLUSH:
            self._flushed |= step.entire or lo // CACHE_LINE == trial.lo // CACHE_LINE
        if not (lo < trial.hi and trial.lo < hi):
            return self._gap < _LONGEST_GAP
        if not step.may_poll:
            return not step.stores
        self._looks += 1
        self._latest = step, self._flushed or step.kind is not Kind.CACHED
        if not self._progressed:
            self._count_latest()
        self._gap, self._progressed, self._flushed = 0, False, False
        long = self._looks >= ENDLESS_LOOKS or len(core.steps) - self._began.steps >= _ENDLESS_STEPS
        # The look that ends the trial stands in for the one that began it.
        if long and (step.stack == trial.stack or trial.stack not in self._sites):
            self._endless = bool(self._sites)
            return False
        return True

    def _count_latest(self) -> None:
        step, renewed = self._latest
        self._sites.add(step.stack)
        self._renews |= renewed

    def conclude(self) -> Verdict:
        core, trial = self._core, self.trial
        core.gm[trial.lo : trial.hi] = self._real
        core.spins.due = self._due
        if trial.slept and self._looks == 1 and self._latest[0].stack == trial.stack:
            self._count_latest()  # A first turn always looks new, but the probe saw it repeat.
        if self._endless:
            core.forget_since(self._began)
        return Verdict(frozenset(self._sites), self._renews, self._endless)


class RollCall:
    """All flags have been set, but each in turn has its old value until it is looked at twice."""

    def __init__(self, core: Core, trial: Trial, old: int, step: Step) -> None:
        self._core, self.trial, self._old = core, trial, old - trial.span[0]
        self._flags = [(lo, hi, core.gm[lo:hi]) for lo, hi in reversed(trial.flags)]
        """Those that are yet to be tried, with their real bytes. The last is on trial."""
        self._gap, self._stuck, core.spins.due = 0, False, inf
        self._next_flag()
        self.goes_on(step, trial.lo, trial.hi)

    def _next_flag(self) -> None:
        self._looks = self._all_looks = 0
        if self._flags:
            lo, hi, _ = self._flags[-1]
            self._core.gm[lo:hi] = self._core.gm[self._old + lo : self._old + hi]

    def goes_on(self, step: Step, lo: int, hi: int) -> bool:
        self._gap += 1
        if step.stack != self.trial.stack or not step.may_poll:
            return self._gap < _LONGEST_GAP and (bool(self._flags) or lo == hi)
        self._gap = 0
        self._all_looks += 1
        # So many looks at flags that are set show that the core waits for something else.
        self._stuck = self._all_looks > 4 * len(self.trial.flags)
        if self._stuck or not self._flags:
            return not self._stuck
        start, end, real = self._flags[-1]
        self._looks += lo < end and start < hi
        if self._looks == 2:
            self._core.gm[start:end] = real
            self._flags.pop()
            self._next_flag()
            return self.goes_on(step, lo, hi)
        return True

    def conclude(self) -> Verdict:
        return Verdict(frozenset(), False, False, needs_all=not (self._flags or self._stuck))
