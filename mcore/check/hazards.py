"""Conflicting accesses to the private buffers of one core, exact to the byte."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.check.advice import describe_race, order_pipes
from mcore.check.candidates import Access, assign_candidates
from mcore.check.clocks import PipeClocks
from mcore.check.loop_skipping import Move, Recorder
from mcore.chip import SPECIAL_REGISTERS
from mcore.findings import Finding
from mcore.region import Integers
from mcore.trace import Step

_AUTO_SYNCED = {
    (Pipe.V, Pipe.V),
    *((Pipe.S, pipe) for pipe in (Pipe.V, Pipe.MTE2, Pipe.MTE3)),
    *((pipe, Pipe.S) for pipe in (Pipe.V, Pipe.MTE2, Pipe.MTE3)),
}
"""The pairs of pipes, the earlier first, whose conflicts the compiler's auto-sync orders."""
_UNCHECKED = {"GM", *SPECIAL_REGISTERS} - {"CMPMASK"}
"""GM has its own check. The hardware interlocks every register but the mask of `select`."""


class DeferredRace(NamedTuple):
    """Two accesses of one core that only a round trip of flags through other cores could order.

    One trace cannot settle that, so `Ordering` does, once it has the logs of all cores.
    """

    finding: Finding
    pipes: tuple[int, int]
    """The pipes of the earlier and the later access."""
    cases: Integers
    """A row for each occurrence: the earlier access's time, then the later's time and clock."""


class Hazards:
    """Finds the pairs of accesses to the same private bytes that the clocks do not order."""

    def __init__(self, clocks: PipeClocks, steps: list[Step], auto_sync: bool) -> None:
        self._clocks, self._auto_sync = clocks, auto_sync
        self.accesses: list[Access] = []
        self._operands = {step: self._add_operands(step) for step in steps}
        by_memory = defaultdict(list)
        for access in self.accesses:
            by_memory[access.region.memory].append(access)
        for accesses in by_memory.values():
            assign_candidates(accesses)
        self._pairs: dict[tuple[Access, Access], int] = defaultdict(count().__next__)
        """A number for each pair of accesses that was ever unordered, the earlier first."""
        self._races = Recorder(labels=1, times=0)
        self._deferred = Recorder(labels=1, times=2 + len(clocks.issued))
        self.auto_syncs = Recorder(labels=1, times=1)
        """The edges that auto-sync adds: a pipe, and the time of the step that waits for it."""
        self.recorders = self._races, self._deferred, self.auto_syncs
        self.last_cross_wait = 0
        """When the core last waited for another. A race that spans this time is deferred."""

    def _add_operands(self, step: Step) -> list[Access]:
        first = len(self.accesses)
        for regions, writes in (step.reads, False), (step.writes, True):
            for region in regions:
                if region.memory not in _UNCHECKED and region.lo < region.hi:
                    self.accesses.append(Access(len(self.accesses), step, region, writes))
        return self.accesses[first:]

    def check(self, step: Step, time: int) -> None:
        """Check a step against earlier ones, adding the edges that auto-sync would."""
        operands, known = self._operands[step], self._clocks.known
        for access in operands:
            start = known[access.pipe]
            if access.interval_index:
                self._resolve(access, access.interval_index.candidates(access, start), time)
            for earlier in access.candidates:
                if earlier.time > start[earlier.pipe]:
                    self._resolve(access, access.candidates[:], time)
                    break
        for access in operands:
            access.time = time
            if access.site:
                access.site.note(access)

    def _resolve(self, access: Access, candidates: Iterable[Access], time: int) -> None:
        """Record a race for each candidate that overlaps `access` and that nothing orders."""
        clocks, step, pipe = self._clocks, access.step, access.pipe
        for earlier in candidates:
            if earlier.time <= clocks.known[pipe][earlier.pipe]:
                continue
            if not access.overlaps(earlier):
                access.candidates.remove(earlier)
            elif self._auto_sync and (earlier.pipe, pipe) in _AUTO_SYNCED:
                clocks.learn(pipe, clocks.finished(earlier.pipe))
                self.auto_syncs.add((earlier.pipe, time))
            elif access.writes and access.region.memory in SPECIAL_REGISTERS:
                continue  # An instruction reads a register as it starts, so no write overtakes it.
            elif access.region.memory == "FB" and not earlier.writes:
                continue  # The library's fixpipe replaces its scales with no barrier after a use.
            elif step.unit_flag and earlier.step.unit_flag and earlier.pipe != pipe:
                continue  # Unit flags order the pair, or `UnitFlagChecker` reports why not.
            elif _same_copy(earlier.step, step) and access.writes and earlier.writes:
                continue  # Both write the same values, so their order does not matter.
            elif not (step.chained and earlier.pipe == pipe):
                if earlier.time > self.last_cross_wait:
                    self._record(earlier, access)
                else:
                    pair = self._pairs[earlier, access]
                    self._deferred.add((pair, earlier.time, time, *clocks.known[pipe]))

    def _record(self, earlier: Access, later: Access) -> None:
        self._races.add((self._pairs[earlier, later],))

    def retime(self, move: Move) -> None:
        (self.last_cross_wait,) = move([self.last_cross_wait])
        for access, time in zip(self.accesses, move([each.time for each in self.accesses])):
            access.time = time

    def findings(self) -> Iterator[Finding]:
        """One finding for each pair of sites, however many of their operands collide."""
        pairs, seen, counts = list(self._pairs), set(), Counter[object]()
        examples: dict[object, tuple[Access, Access]] = {}
        for number, times in Counter(self._races.items).items():
            first, second = pairs[number]
            if (first.step, second.step) not in seen:
                seen.add((first.step, second.step))
                sites = first.step.stack, second.step.stack
                examples.setdefault(sites, (first, second))
                counts[sites] += times
        return (_race(*pair, counts[sites]) for sites, pair in examples.items())

    def deferred_races(self, times: Integers) -> list[DeferredRace]:
        """The deferred races. `times` turns the times of the listing into those of the trace."""
        if not self._deferred.items:
            return []
        pairs, rows = list(self._pairs), self._deferred.rows()
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        numbers, starts = np.unique(rows[:, 0], return_index=True)
        found: list[tuple[Access, Access]] = [pairs[number] for number in numbers.tolist()]
        return [
            DeferredRace(_race(first, second, 1), (first.pipe, second.pipe), cases)
            for (first, second), cases in zip(found, np.split(times[rows[:, 1:]], starts[1:]))
        ]


class FirstHazards(Hazards):
    """Adds the missing flag at each race, and so finds only the races that no other implies."""

    def check(self, step: Step, time: int) -> None:
        self._found: list[tuple[int, Access, Access]] = []
        super().check(step, time)
        clocks = self._clocks
        for started, earlier, later in sorted(self._found, key=lambda race: -race[0]):
            if started > clocks.known[later.pipe][earlier.pipe]:
                super()._record(earlier, later)
                clocks.learn(later.pipe, clocks.finished(earlier.pipe))

    def _record(self, earlier: Access, later: Access) -> None:
        self._found.append((earlier.time, earlier, later))


def _same_copy(first: Step, second: Step) -> bool:
    """Whether two steps copy the same private bytes to the same place."""
    if not (first.copies and second.copies) or second.gm is not None:
        return False
    operands = zip(first.reads + first.writes, second.reads + second.writes)
    return all(a.identity() == b.identity() for a, b in operands)


def _race(first: Access, second: Access, count: int) -> Finding:
    memory, shared = second.region.memory, first.region.overlap(second.region)
    assert shared is not None
    owner = second.region.owner or first.region.owner
    return Finding(
        "pipe-race",
        describe_race(first.step, first.writes, second.step, second.writes, memory),
        tuple(a.step.site("write" if a.writes else "read") for a in (first, second)),
        f"bytes {shared[0]}..{shared[1]} of {memory}" + (f", {owner}" if owner else ""),
        order_pipes(first.step.pipe, second.step.pipe),
        count=count,
    )
