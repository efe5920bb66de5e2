"""A core's part in a *probe*: a rerun that shows which of a launch's racing loads are polls.

The *contested* bytes of GM are those that a racing load reads, or that several cores change by
scalar atomics. A probe withholds every store to them, and logs every *look*, which is a load of
them. `reruns/polls.py` says how probes are used.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from time import monotonic_ns
from typing import NamedTuple

from mcore.check.accesses import VALUE
from mcore.check.trials import Trial, Verdict
from mcore.core.core import Core
from mcore.core.spins import Spin, Stuck
from mcore.findings import Stack
from mcore.runtime.fabric.running_trials import RollCall, RunningTrial
from mcore.runtime.fabric.withholding import FIRST, LAST, Withholding
from mcore.trace import Kind, Step

_COLUMNS = VALUE + 1
_LONGEST_TURN = 4096
"""The most GM accesses between two looks of one loop."""


class Spans(NamedTuple):
    """Bytes of GM, as sorted and separate intervals."""

    starts: Sequence[int] = ()
    ends: Sequence[int] = ()

    def meet(self, lo: int, hi: int) -> bool:
        following = bisect_right(self.ends, lo)
        return lo < hi and following < len(self.starts) and self.starts[following] < hi


class Probe(NamedTuple):
    contested: Spans = Spans()
    at_stake: Spans = Spans()
    """Bytes that atomics may protect. A core that has touched them is held longer at its next."""
    turns: int = 0
    """How often such a core then stays behind the others, so that they all move in step."""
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
        self._values: dict[tuple[Step, int], int] = {}
        """For the same keys: what the last look saw."""
        self._releases = 0
        self._turns, self._exposed = probe.turns, False
        """Whether the core has touched bytes at stake since it could last release them."""
        self._awake_until: Counter[Step] = Counter()
        """For loads that have slept in vain: how long `looks` gets before they sleep again."""
        self._mine = {(t.stack, t.lo): (t, old) for t, old in probe.trials if t.actor == core.actor}
        self._counts: Counter[tuple[Stack, int]] = Counter()
        self._trial: RunningTrial | RollCall | None = None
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
        contested = probe.contested.meet(lo, hi)
        if step.stores:
            if contested:
                self._withhold(step, lo, hi)
            self._fabric.stored(lo, hi)
        elif contested and step.may_poll and not step.polls:
            if step.stack in probe.late:
                self._fabric.hold(LAST)
            # A core that changes the bytes itself, as under a lock, is not waiting for them.
            if probe.at_stake.starts and self._values.get((step, lo)) != self._value(lo, hi):
                self._recent.pop((step, lo), None)
            slept = self._sleep_if_spinning(step, lo)
            value = self._values[step, lo] = self._value(lo, hi)
            self.looks.extend((len(self._core.addresses) - 1, monotonic_ns(), slept, value))
            if self._mine:
                self._try(step, lo)
        self._exposed |= probe.at_stake.meet(lo, hi) and not step.scalar_atomic

    def _value(self, lo: int, hi: int) -> int:
        return int.from_bytes(self._core.gm[lo : min(hi, lo + 8)], signed=True)

    def finish(self) -> None:
        """The core leaves whatever loop it was in."""
        if self._trial:
            self._conclude()

    def log(self) -> bytes:
        """The looks, at the block's end. A spin that proved hopeless has left the core's logs."""
        self.finish()
        kept = bisect_left(self.looks[::_COLUMNS], len(self._core.addresses))
        return self.looks[: kept * _COLUMNS].tobytes()

    def _withhold(self, step: Step, lo: int, hi: int) -> None:
        fabric, gm = self._fabric, self._core.gm
        before = fabric.releases
        # A plain store past the cache can release a lock too.
        delayed = self._exposed and step.kind is Kind.DIRECT
        rank = self._rank + delayed * (self._core.grid.actors + 2)
        fabric.hold(rank)
        self._exposed &= not delayed
        if delayed and self._turns:
            self._rank, self._turns = rank, self._turns - 1
        if fabric.releases == before + 1 and self._releases == before:
            self._releases += 1  # Only the stores of others make what the core has seen old.
        for trial, old in self._probe.trials:
            start, end = trial.span
            if start < hi and lo < end:
                # A roll call needs each flag as it was before its own store.
                first, last = (max(start, lo), min(end, hi)) if trial.flags else (start, end)
                gm[old + first - start : old + last - start] = gm[first:last]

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
                self._trial = (RollCall if trial.flags else RunningTrial)(
                    self._core, trial, old, step
                )

    def _conclude(self) -> bool:
        """End the trial. Returns whether the probe can go on as if there had been none."""
        running, self._trial = self._trial, None
        assert running
        verdict = self.verdicts[running.trial.stack] = running.conclude()
        if not verdict.endless:
            self._fabric.end()  # The core has acted on old data, so what follows shows nothing.
        return verdict.endless
