"""What stalls a launch, and which changes the checker allows and the timing model confirms."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.check.race_reports import NamedBytes
from mcore.findings import NOWHERE, Finding, Site, Stack
from mcore.timing import changes
from mcore.timing.banks import conflict_cycles
from mcore.timing.changes import Change, Growth, Removal
from mcore.timing.estimate import Estimate
from mcore.timing.program import OPERATION, ROLE, RUN
from mcore.timing.what_if import WhatIf
from mcore.trace import Kind

WORTHWHILE = 0.01
"""The least share of the time that advice saves."""
_BUDGET = 300_000
"""The search ends after so many steps, which take about a second."""
_FIRST_TRIES, _GRACE = 3, 4
"""The longest stalls may take this many times the budget."""
_SIDE_BUDGET = 150_000
"""What cannot become advice ends sooner: the shares of needed stalls, and stalls off the path."""
_PADDING = 256
"""Half a round of UB's bank groups, which parts two operands that share them."""
_SAMPLED_STEPS = 8


class Stall(NamedTuple):
    """A barrier, a flag, a queue with one buffer, or a call at which the scalar unit waits."""

    subject: str
    sites: tuple[Site, ...]
    saving_us: float | None
    """How much sooner the launch would end without it. None if it was not tried."""
    needed: bool | None
    """False if it can go, together with all others that can. None if it was not tried."""
    reason: str = ""
    """Why it is needed."""


class Edit(NamedTuple):
    action: str
    sites: tuple[Site, ...]


class Advice(NamedTuple):
    """Edits of the kernel that together save time, and after which it has no new finding."""

    edits: tuple[Edit, ...]
    saving_us: float


class Search:
    """Tries the changes on the critical path first, and the others while the budget lasts."""

    def __init__(self, estimate: Estimate, arguments: Sequence[NamedBytes], checked: bool) -> None:
        self._base, self._what_if = estimate, WhatIf(estimate, arguments, checked)
        self._least_us = WORTHWHILE * estimate.time / 1000
        self._reservations = [r for p in self._what_if.programs.values() for r in p.reservations]
        self._changes: list[Change] = []
        if not estimate.accesses.logs[0].summary.rules.in_order:
            self._changes += changes.removals(list(self._what_if.listings.values()))
            self._changes += changes.doublings(self._reservations)
        self._stalls: dict[Change | Stack, Stall] = {}
        self._allowed: dict[Change, Change | None] = {}
        """For each change that was tried, itself or a milder one, if the checker allows that."""
        self.is_blind = not checked and any(f.kind == "core-race" for f in self._what_if.findings)
        """Whether stalls get no judgement. Only a checked launch tells its polls from races, and a
        race that seems to be there already would hide the one that a change makes."""
        self.advice = self._search()
        self.stalls = sorted(self._stalls.values(), key=lambda stall: -(stall.saving_us or 0))
        del self._what_if  # It holds an estimate for each try.

    def _search(self) -> list[Advice]:
        for change in self._changes:
            self._stalls[change] = Stall(change.subject, change.sites, 0.0, None)
        for tries, (culprit, site) in enumerate(self._on_path(self._base).items()):
            goes_on = self._what_if.steps_taken < _BUDGET * (_GRACE if tries < _FIRST_TRIES else 1)
            if isinstance(culprit, tuple):
                freed = self._what_if.without_scalar_waits(culprit) if goes_on else None
                reason = "it takes a result from another pipe"
                saving = self._saving(freed) if freed else None
                self._stalls[culprit] = Stall(
                    "wait of the scalar unit", (site,), saving, True, reason
                )
            else:
                may_help = goes_on and self._judge(culprit)
                is_cheap = self._what_if.steps_taken + self._what_if.steps_of_a_try < _SIDE_BUDGET
                saving = self._gain([culprit]) if may_help or is_cheap or not tries else None
                self._stalls[culprit] = self._stalls[culprit]._replace(saving_us=saving)
        singles = [[change] for change in [*self._allowed.values(), self._padding()] if change]
        proposals = [each for each in singles if self._gain(each) >= self._least_us]
        best = max(map(self._gain, proposals), default=0)
        together = self._together()
        if len(together) > 1 and self._gain(together) >= best + self._least_us:
            proposals.append(together)
        for change in self._changes:
            if self._what_if.steps_taken < _SIDE_BUDGET:
                self._judge(change)
        proposals.sort(key=self._gain, reverse=True)
        return [*map(self._advice, self._compatible(proposals))]

    def _compatible(self, proposals: list[list[Change]]) -> list[list[Change]]:
        """Those that can all be followed, even by a reader who also removes all that is not needed.

        Of two barriers that do one job, either can go but not both. The better proposal wins.
        """
        allowed = (change for change, milder in self._allowed.items() if milder is change)
        needless: list[list[Change]] = [[each] for each in allowed if isinstance(each, Removal)]
        groups = proposals + needless
        everything = [*dict.fromkeys(chain(*groups))]
        if len(everything) < 2 or not self._objection(everything):
            return proposals
        kept = list(groups[0])
        for group in groups[1:]:
            if not (new := [each for each in group if each not in kept]):
                continue
            goes_on = self._what_if.steps_taken < _BUDGET * _GRACE
            objection = self._objection(kept + new) if goes_on else ""
            if goes_on and not objection:
                kept += new
            elif len(group) == 1 and (stall := self._stalls.get(group[0])):
                reason = objection and f"after the other changes, {objection}"
                self._stalls[group[0]] = stall._replace(needed=goes_on or None, reason=reason)
        return [each for each in proposals if set(each) <= set(kept)]

    def _objection(self, chosen: Sequence[Change]) -> str:
        """What rules out some changes, if anything."""
        if shortage := self._what_if.shortage(chosen):
            return shortage
        faults = self._what_if.faults(chosen)
        return _describe(faults[0]) if faults else ""

    @property
    def _has_time(self) -> bool:
        return self._what_if.steps_taken < _BUDGET

    def _saving(self, estimate: Estimate) -> float:
        return max(self._base.time - estimate.time, 0) / 1000

    def _gain(self, chosen: Sequence[Change]) -> float:
        return self._saving(self._what_if.estimate(chosen))

    def _advice(self, chosen: Sequence[Change]) -> Advice:
        edits = tuple(Edit(change.action, change.sites) for change in chosen)
        return Advice(edits, self._gain(chosen))

    def _on_path(self, estimate: Estimate) -> dict[Change | Stack, Site]:
        """What holds up the critical path, the longest first: a change, or a scalar wait's site."""
        held: dict[Change | Stack, float] = {}
        sites: dict[Change | Stack, Site] = {}
        for operation, pipe, time in estimate.path_stalls:
            culprit: Change | Stack | None
            culprit = next((each for each in self._changes if each.covers(operation)), None)
            ends_kernel = operation.stack is NOWHERE or operation.name in ("launch", "TPipe")
            if not (culprit or ends_kernel or operation.kind is Kind.CROSS_WAIT) and pipe is Pipe.S:
                culprit = operation.stack
            if culprit:
                held[culprit] = held.get(culprit, 0) + time
                sites[culprit] = Site(operation.stack, pipe.name, instruction=operation.name)
        return {culprit: sites[culprit] for culprit in sorted(held, key=lambda c: -held[c])}

    def _judge(self, change: Change) -> Change | None:
        """Note whether the kernel can do without something, and return what it could do."""
        if self.is_blind:
            return None
        if change not in self._allowed:
            shortage = self._what_if.shortage([change])
            faults = [] if shortage else self._what_if.faults([change])
            reason = shortage or (_describe(faults[0]) if faults else "")
            self._stalls[change] = self._stalls[change]._replace(needed=bool(reason), reason=reason)
            self._allowed[change] = self._milder(change, faults) if reason else change
        return self._allowed[change]

    def _milder(self, change: Change, faults: list[Finding]) -> Change | None:
        """A barrier on all pipes may be needed between only some of them."""
        while faults and isinstance(change, Removal):
            causes = [each for each in faults if not each.implied] or faults
            if any(each.kind != "pipe-race" for each in causes):
                break
            pipes = {(Pipe[each.sites[0].pipe], Pipe[each.sites[-1].pipe]) for each in causes}
            narrowed = changes.narrowed(change, pipes)
            if narrowed is None or narrowed == change:
                break
            change, faults = narrowed, self._what_if.faults([narrowed])
            if not faults:
                return change
        return None

    def _together(self) -> list[Change]:
        """Changes that follow the critical path as it moves, since one stall can hide another."""
        what_if, chosen, seen = self._what_if, list[Change](), set[Change]()
        estimate = self._base
        while self._has_time:
            size = len(chosen)
            for culprit in self._on_path(estimate):
                if isinstance(culprit, tuple) or culprit in seen or not self._has_time:
                    continue
                seen.add(culprit)
                if (change := self._judge(culprit)) and not self._objection([*chosen, change]):
                    chosen.append(change)
            if len(chosen) == size:
                break
            estimate = what_if.estimate(chosen)
        if self._saving(estimate) < self._least_us:
            return []
        for change in chosen[::-1] if len(chosen) > 1 else ():
            rest = [each for each in chosen if each is not change]
            if rest and self._has_time:
                loss = self._saving(estimate) - self._gain(rest)
                if loss < self._least_us / 2 and not what_if.faults(rest):
                    chosen = rest
        return chosen

    def _padding(self) -> Growth | None:
        """The buffer whose padding most relieves the worst bank conflicts of the slowest core."""
        base, what_if = self._base, self._what_if
        team = base.teams[int(np.argmax([spent.sum() for spent in base.critical_path]))]
        conflicts = np.array([each.conflict_cycles for each in team.operations])
        cycles = conflicts[team.nodes[team.nodes[:, ROLE] == RUN, OPERATION]].sum()
        if cycles / base.chip.clock_mhz < self._least_us:
            return None
        key, arch = id(base.accesses.logs[team.actors[0]].summary), base.chip.arch
        listing, held = what_if.listings[key], what_if.programs[key].reservations
        counts = dict(zip(listing.steps, np.bincount(listing.order).tolist()))
        worst = Counter({step: n * conflict_cycles(step, arch) for step, n in counts.items()})
        sample = [step for step, _ in worst.most_common(_SAMPLED_STEPS)]

        def left(growth: Growth) -> float:
            shift = changes.layout_after([growth], held)
            return sum(counts[s] * conflict_cycles(changes.shifted(s, shift), arch) for s in sample)

        growths = [Growth(r, _PADDING) for r in held if r.movable and r.memory == "UB"]
        best = min(growths, key=left, default=None)
        if not best or left(best) >= sum(worst[step] for step in sample):
            return None
        return None if self._objection([best]) else best


def _describe(fault: Finding) -> str:
    lines = dict.fromkeys(str(site.stack[0]) for site in fault.sites)
    return f"without it, {fault.message} ({', '.join(lines)})"
