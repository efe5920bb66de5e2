"""Asking the checker and the timing model what a launch would do after some changes."""

import pickle
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from mcore.arch import Pipe
from mcore.check import atomic_order, gm, shared_buffers
from mcore.check.accesses import Accesses
from mcore.check.listing import Listing
from mcore.check.race_reports import NamedBytes
from mcore.check.summary import Summary
from mcore.chip import EVENT_IDS, format_bytes
from mcore.findings import Finding, Stack, merge
from mcore.timing.changes import Change, Growth, applied
from mcore.timing.estimate import Estimate
from mcore.timing.program import OPERATION, PIPE, ROLE, SOURCE, WAIT, Program, analyse

_DISTINCT_STEP = 30
"""Analysing a distinct step costs about as much as passing over so many steps."""
_TRACE = 1000
"""Starting on a trace costs about as much as passing over so many steps."""
_UNCHECKED_SPEEDUP = 2
"""The budget counts an analysis that seeks no hazards as so many times cheaper."""


class WhatIf:
    """Tries changes on one launch, and counts the steps that this has taken."""

    def __init__(self, estimate: Estimate, arguments: Sequence[NamedBytes], checked: bool) -> None:
        self.base, self._arguments, self._checked = estimate, arguments, checked
        self._summaries = estimate.accesses.summaries
        self.programs: dict[int, Program] = {k: s.program for k, s in self._summaries.items()}
        self.listings: dict[int, Listing] = {
            key: pickle.loads(program.pickled_listing) for key, program in self.programs.items()
        }
        self.steps_taken = 0
        self.steps_of_a_try = sum(map(_cost, self.listings.values()))
        """What it takes to estimate a change that touches every trace."""
        self._analysed: dict[tuple[frozenset[Change], int], Summary] = {}
        self._edited: dict[int, Listing] = {}
        """The listing behind each changed summary, by the summary's id."""
        self._estimates: dict[frozenset[Change], Estimate] = {}

    def estimate(self, changes: Sequence[Change]) -> Estimate:
        if (key := frozenset(changes)) not in self._estimates:
            timed = {trace: self._timed(changes, trace) for trace in self.listings}
            self._estimates[key] = self._estimate(self._accesses(timed))
        return self._estimates[key]

    def without_scalar_waits(self, stack: Stack) -> Estimate:
        """The estimate if the scalar unit went on at once from one site."""
        freed = {}
        for key, program in self.programs.items():
            nodes = program.nodes.copy()
            here = np.array([each.stack == stack for each in program.operations])
            waits = (nodes[:, PIPE] == Pipe.S) & (nodes[:, ROLE] == WAIT)
            nodes[here[nodes[:, OPERATION]] & waits, SOURCE] = 0
            freed[key] = self._summaries[key]._replace(program=program._replace(nodes=nodes))
        return self._estimate(self._accesses(freed))

    def faults(self, changes: Sequence[Change]) -> list[Finding]:
        """What the checker would find that it does not find now, causes first."""
        # A race within one trace settles the matter, so the others need no analysis.
        found: list[Finding] = []
        within_cores: list[Finding] = []
        for key in self.listings:
            within_cores += self._summary(changes, key).findings
            if found := self._new(within_cores):
                break
        if not found:
            changed = {key: self._summary(changes, key) for key in self.listings}
            found = self._new(self._between_cores(self._accesses(changed)))
        return sorted(found, key=lambda finding: finding.implied)

    def shortage(self, changes: Sequence[Change]) -> str:
        """What the core has too little of for these changes, if anything."""
        growths = [each for each in changes if isinstance(each, Growth)]
        for key, program in self.programs.items() if growths else ():
            held = program.reservations
            own = [growth for growth in growths if growth.own(held)]
            for memory in sorted({growth.reservation.memory for growth in own}):
                wanted = sum(g.extra_bytes(held) for g in own if g.reservation.memory == memory)
                if wanted > (free := self._free_bytes(key, memory)):
                    return f"{memory} has only {format_bytes(free)} free"
            # Each freed buffer holds an id of its queue's event.
            ids = Counter[str]()
            for step in {s.guards: s for s in self.listings[key].steps if s.guards}.values():
                event = f"{step.pipe.name}_{step.target.name}"
                ids[event] += step.guards.buffers if step.guards else 0
                ids[event] += any(growth.covers(step) for growth in own)
            for event, wanted in ids.items() if own else ():
                if wanted > EVENT_IDS and not self.base.chip.arch.queue_mutexes:
                    return f"the {EVENT_IDS} ids of {event} are taken"
        return ""

    def _free_bytes(self, key: int, memory: str) -> int:
        """What lies above the reservations, less any that the kernel uses without one."""
        top = max(each.end for each in self.programs[key].reservations if each.memory == memory)
        regions = (r for step in self.listings[key].steps for r in step.reads + step.writes)
        above = [r.lo for r in regions if r.memory == memory and r.hi > top]
        return max(min([self.base.chip.capacity(memory), *above]) - top, 0)

    def _timed(self, changes: Sequence[Change], key: int) -> Summary:
        """A summary that serves for an estimate. Searching a trace that is full of races is slow,
        so that is left out, unless auto-sync's edges depend on it."""
        summary = self._summaries[key]
        if summary.rules.auto_sync or (frozenset(changes), key) in self._analysed:
            return self._summary(changes, key)
        edited = applied(changes, self.listings[key], self.programs[key].reservations)
        if edited is self.listings[key]:
            return summary
        self.steps_taken += _cost(edited) // _UNCHECKED_SPEEDUP
        return analyse(edited, summary.rules._replace(check=False))

    def _summary(self, changes: Sequence[Change], key: int) -> Summary:
        """The summary of one trace after the changes."""
        if (known := (frozenset(changes), key)) not in self._analysed:
            listing, summary = self.listings[key], self._summaries[key]
            edited = applied(changes, listing, self.programs[key].reservations)
            if edited is not listing:
                self.steps_taken += _cost(edited)
                summary = analyse(edited, summary.rules._replace(check=True))
                self._edited[id(summary)] = edited
            self._analysed[known] = summary
        return self._analysed[known]

    def _accesses(self, changed: Mapping[int, Summary]) -> Accesses:
        old = self.base.accesses
        logs = [log._replace(summary=changed.get(id(log.summary), log.summary)) for log in old.logs]
        return Accesses(old.grid, logs, old.waits)

    def _estimate(self, accesses: Accesses) -> Estimate:
        base = self.base
        self.steps_taken += sum(len(team.nodes) + _TRACE // 4 for team in base.teams)
        return Estimate(accesses, base.address, base.workers, base.chip, base.timing, like=base)

    def _between_cores(self, accesses: Accesses) -> list[Finding]:
        self.steps_taken += len(accesses.address)
        races = gm.find_races(accesses, self._arguments)
        found = gm.check(accesses, races, self._arguments, lambda p: np.zeros(len(p), bool), True)
        found += atomic_order.check(accesses, self._arguments)
        if shared := shared_buffers.written(accesses.logs):
            listings = self.listings | self._edited
            uses = {
                key: shared_buffers.uses_in(shared, listings[key], s.rules)
                for key, s in accesses.summaries.items()
            }
            by_actor = [uses[id(log.summary)] for log in accesses.logs]
            found += shared_buffers.races(accesses.grid, accesses.logs, by_actor, {})
        return found

    def _new(self, findings: list[Finding]) -> list[Finding]:
        """A pair of lines that races already, perhaps harmlessly, must not race more often."""
        return [each for each in merge(findings) if each.count > self._present[each.identity()]]

    @cached_property
    def findings(self) -> list[Finding]:
        """Those of the launch as it is. A device may accept them, only warn, or not look."""
        found = self._between_cores(self.base.accesses)
        for key, summary in self._summaries.items():
            if not self._checked:
                summary = analyse(self.listings[key], summary.rules._replace(check=True))
            found += summary.findings
        return merge(found)

    @cached_property
    def _present(self) -> Counter[object]:
        return Counter({each.identity(): each.count for each in self.findings})


def _cost(listing: Listing) -> int:
    return _TRACE + len(listing.order) + _DISTINCT_STEP * len(listing.steps)
