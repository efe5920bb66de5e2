"""A core's part in a *probe*: a rerun that shows which of a launch's racing loads are polls.

The *contested* bytes of GM are those that a racing load reads. A probe withholds every store to
them, and logs every *look*, which is a load of them. `reruns/polls.py` says how probes are used.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from math import inf
from time import monotonic_ns
from typing import NamedTuple

from mcore.check.accesses import VALUE
from mcore.check.trials import Trial, Verdict
from mcore.chip import CACHE_LINE
from mcore.core.core import Core
from mcore.core.spins import Spin, Stuck
from mcore.findings import Stack
from mcore.runtime.fabric.withholding import FIRST, LAST, Withholding
from mcore.trace import Kind, Step

_COLUMNS = VALUE + 1
ENDLESS_LOOKS = 12_000
_ENDLESS_STEPS = 200_000
"""A loop that is still looking after this many looks, or steps, is taken never to give up."""
_LONGEST_TURN = 4096
"""The most GM accesses between two looks of one loop."""
_LONGEST_GAP = 20_000
"""A core on trial has got past its load once it takes this many steps without looking again."""


class Probe(NamedTuple):
    starts: list[int]
    ends: list[int]
    """The contested bytes, as sorted and separate intervals."""
    reverse: bool = False
    """Whether the highest core's stores are released first, rather than the lowest's."""
    last: int | None = None
    """An actor whose stores are released after those of all others."""
    late: frozenset[Stack] = frozenset()
    """Loads at these sites wait until all stores that can be made have been."""
    trials: tuple[tuple[Trial, int], ...] = ()
    """Each with the address of spare GM, in which other cores leave it the bytes they overwrite."""


class Prober:
    """Observes one block of a probe."""

    def __init__(self, core: Core, fabric: Withholding, probe: Probe) -> None:
        self._core, self._fabric, self._probe = core, fabric, probe
        self._rank = core.grid.actors - core.actor if probe.reverse else core.actor
        if core.actor == probe.last:
            self._rank = core.grid.actors + 1
        self.looks = array("q")
        """A row for each look, as `Log.looks` describes it."""
        self.verdicts: dict[Stack, Verdict] = {}
        self._recent: dict[tuple[Step, int], tuple[int, int]] = {}
        """For each load and address: the positions of its last two looks among the GM accesses."""
        self._releases = 0
        self._awake_until: Counter[Step] = Counter()
        """For loads that have slept in vain: how long `looks` gets before they sleep again."""
        self._mine = {(t.stack, t.lo): (t, old) for t, old in probe.trials if t.actor == core.actor}
        self._counts: Counter[tuple[Stack, int]] = Counter()
        self._trial: _RunningTrial | None = None
        fabric.begin(self.finish)

    def on_step(self, step: Step) -> None:
        region, lo, hi = step.gm, 0, 0
        if region is not None:
            address = self._core.addresses[-1]
            lo, hi = address + region.lo, address + region.hi
        if self._trial and (self._trial.goes_on(step, lo, hi) or self._conclude()):
            return
        if region is None:
            return
        if self._fabric.ended:
            raise Stuck("ended")
        probe = self._probe
        following = bisect_right(probe.ends, lo)
        contested = lo < hi and following < len(probe.starts) and probe.starts[following] < hi
        if step.stores:
            if contested:
                self._withhold(lo, hi)
            self._fabric.stored(lo, hi)
        elif contested and step.may_poll and not step.polls:
            if step.stack in probe.late:
                self._fabric.hold(LAST)
            slept = self._sleep_if_spinning(step, lo)
            value = int.from_bytes(self._core.gm[lo : min(hi, lo + 8)], signed=True)
            self.looks.extend((len(self._core.addresses) - 1, monotonic_ns(), slept, value))
            if self._mine:
                self._try(step, lo)

    def finish(self) -> None:
        """The core leaves whatever loop it was in."""
        if self._trial:
            self._conclude()

    def log(self) -> bytes:
        """The looks, at the block's end. A spin that proved hopeless has left the core's logs."""
        self.finish()
        kept = bisect_left(self.looks[::_COLUMNS], len(self._core.addresses))
        return self.looks[: kept * _COLUMNS].tobytes()

    def _withhold(self, lo: int, hi: int) -> None:
        fabric, gm = self._fabric, self._core.gm
        before = fabric.releases
        fabric.hold(self._rank)
        if fabric.releases == before + 1 and self._releases == before:
            self._releases += 1  # Only the stores of others make what the core has seen old.
        for trial, old in self._probe.trials:
            if trial.lo < hi and lo < trial.hi:
                gm[old : old + trial.hi - trial.lo] = gm[trial.lo : trial.hi]

    def _sleep_if_spinning(self, step: Step, lo: int) -> bool:
        """Sleep before a third look that ends a second equal turn. Returns whether a store came.

        Any sooner, and a wait that an old value wrongly satisfies would be saved by the delay.
        """
        core, fabric, recent = self._core, self._fabric, self._recent
        if self._releases != fabric.releases or len(recent) > _LONGEST_TURN:
            self._releases = fabric.releases
            recent.clear()
        log, now = core.addresses, len(core.addresses) - 1
        first, second = recent.get((step, lo), (-1, -1))
        recent[step, lo] = second, now
        if first < 0 or not now - second == second - first <= _LONGEST_TURN:
            return False
        if len(self.looks) < self._awake_until[step] or log[first:second] != log[second:now]:
            return False
        turn = [(at, s.gm) for (s, at), (_, last) in recent.items() if last > second and s.gm]
        spans = [(at, at + region.hi - region.lo) for at, region in turn]
        seen = [core.gm[start:end] for start, end in spans]

        def changed() -> bool:
            return seen != [core.gm[start:end] for start, end in spans]

        if not core.sleep(Spin(min(spans)[0], max(end for _, end in spans), changed, 0, 0)):
            self._awake_until[step] = 2 * len(self.looks)
            return False
        # The core sleeps here next time too, so a loop's last turn sees GM in one state.
        self._recent, self._releases = {(step, lo): (-1, now)}, fabric.releases
        return True

    def _try(self, step: Step, lo: int) -> None:
        key = step.stack, lo
        if key in self._mine:
            self._counts[key] += 1
            trial, old = self._mine[key]
            if self._counts[key] == trial.look:
                self._fabric.hold(FIRST)
                self._trial = _RunningTrial(self._core, trial, old, step)

    def _conclude(self) -> bool:
        """End the trial. Returns whether the probe can go on as if there had been none."""
        running, self._trial = self._trial, None
        assert running
        verdict = self.verdicts[running.trial.stack] = running.conclude()
        if not verdict.endless:
            self._fabric.end()  # The core has acted on old data, so what follows shows nothing.
        return verdict.endless


class _RunningTrial:
    """While all other cores stand still, one look gets the bytes from before the last store."""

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
