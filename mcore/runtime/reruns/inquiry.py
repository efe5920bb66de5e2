"""From a launch to its findings. Some races are told from harmless ones only by running again."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from mcore.check import gm
from mcore.check.causes import without_implied
from mcore.check.intervals import covers
from mcore.findings import Finding, KernelError, merge
from mcore.region import Array, Integers
from mcore.runtime.gm.rewind import Rewind
from mcore.runtime.launch import Launch
from mcore.runtime.reruns.polls import PollSearch
from mcore.runtime.run import Run
from mcore.runtime.workers import failures, messages

_OVERWRITTEN = "large stores overwrote bytes that the kernel reads, so it cannot be repeated"


class Inquiry:
    """Runs a launch, and again only if a load or a folded access races, or two stores do."""

    _first: Run
    results: Run
    """The run whose results are in GM."""
    typical: Run
    """A run in which the host's scheduler did not decide how often cores poll."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._shown_by: dict[object, messages.Request] = {}

    def findings(self) -> list[Finding]:
        """Run the launch, and return all its findings. Raises `KernelError` if it is cut short."""
        launch, options = self._launch, self._launch.request.options
        self._first = self.results = self.typical = first = launch.record(launch.request)
        if not options.check:
            findings = first.findings
        elif (run := self._unfolded(first)).needs_probes and options.arithmetic:
            findings = self._with_polls(run)
        else:
            findings = run.findings + self._between_cores(run)
        accesses = self.results.accesses
        for name, row in launch.arguments.read_only_writes(accesses):
            message = f"the kernel writes to argument {name}, which is a read-only array"
            findings.append(Finding("parameter", message, (accesses.site(row),), fatal=True))
        return without_implied(merge(findings)) if findings else []

    def request_behind(self, finding: Finding) -> messages.Request:
        """The request that leads to a finding."""
        return self._shown_by.get(finding.identity(), self._launch.request)

    @cached_property
    def _rewind(self) -> Rewind:
        """First asked for before any rerun, while the workers have the first run's undo logs."""
        return Rewind(self._launch.arguments, self._first.accesses, self._launch.undo_logs())

    def _unfolded(self, first: Run) -> Run:
        """A run that has a row for each access to the lines on which folded accesses race.

        Folded rows show whether and where there is a race. They do not tell which access came
        first, how many there were or what they stored. They serve only if no rerun can be had.
        """
        lines = first.races and first.races.contested
        if not (lines and first.complete and self._rewind.exact):
            return first
        starts, ends = lines
        request = first.request.again(contested=(starts.tolist(), ends.tolist()))
        with self._rewind.keeping_results(), suppress(KernelError):
            self._rewind()
            run = self._launch.record(request)
            # Racing loads may lead a kernel to other addresses each time.
            if run.races and run.races.contested and not covers(lines, run.races.contested):
                self._rewind()
                options = request.options._replace(grants=False)
                run = self._launch.record(request._replace(options=options))
            if run.complete and run.races and (len(run.races.pairs) or run.accesses.polls.any()):
                return replace(run, findings=first.findings)
        return first

    def _between_cores(self, run: Run) -> list[Finding]:
        compare = partial(self._equal_stores, run)
        findings = gm.check(run.accesses, run.races, run.arguments, compare, run.complete)
        return [*map(self._uncompared, findings)]

    def _uncompared(self, finding: Finding) -> Finding:
        """Say so if a race of two stores is an error only for want of a rerun."""
        stores = [site.action for site in finding.sites] == ["write", "write"]
        if not (stores and finding.kind.endswith("race")) or self._rewind.exact:
            return finding
        remark = f"mcore could not tell whether both write the same values: {_OVERWRITTEN}"
        return replace(finding, detail=f"{finding.detail}\n{remark}")

    def _with_polls(self, first: Run) -> list[Finding]:
        rewind = self._rewind
        search = PollSearch(self._launch, rewind, first)
        with rewind.keeping_results():
            probes = search.probes if search.finds_order() else []
            if probes:
                findings, self.typical = self._of_probes(probes), probes[0]
            else:
                findings = first.findings + self._between_cores(first)
        if probes and rewind.exact:
            findings += search.failures + search.findings
            if search.warnings and first.complete and probes[0].complete:
                rewind()  # A wait may have given up in the first run, but did not in this one.
                self.results = self._launch.record(probes[0].request)
        loads = first.racing_loads[:, 0]
        if search.failures and not probes:
            failure = search.failures[0]
            place = f" at {failure.sites[0].frame}" if failure.sites else ""
            why = f"when the write was withheld, {failure.message}{place}"
        else:
            loads = loads[:0] if rewind.exact else loads[rewind.lost[loads]]
            why = "large stores overwrote these bytes in place, so the launch cannot be repeated"
        return _with_remark(findings, first, loads, why) + search.warnings

    def _of_probes(self, probes: list[Run]) -> list[Finding]:
        """What any probe found, and what else single cores did wrong in the first run."""
        found: dict[object, Finding] = {}
        for run in probes:
            # From other data than the launch had, only the order of accesses can be trusted.
            own = run.findings if self._rewind.exact else []
            for finding in merge(own + self._between_cores(run)):
                found.setdefault(finding.identity(), finding)
                self._shown_by.setdefault(finding.identity(), run.request)
        return [*found.values(), *(f for f in self._first.findings if f.identity() not in found)]

    def _equal_stores(self, run: Run, pairs: Integers) -> Array:
        """Repeat a run, and say which of these pairs of its stores write equal bytes."""
        launch, accesses, options = self._launch, run.accesses, run.request.options
        if not (run.complete and options.arithmetic and self._rewind.exact):
            return np.zeros(len(pairs), bool)
        rows, others = pairs.ravel(), pairs[:, ::-1].ravel()
        actors = accesses.actor[rows]
        stores = list(zip(actors.tolist(), (rows - accesses.first_row[actors]).tolist()))
        capture: messages.Capture = defaultdict(dict)
        for (actor, access), other in zip(stores, others.tolist()):
            placed = accesses.region(other), int(accesses.address[other])
            capture[actor].setdefault(access, []).append(placed)
        self._rewind()
        # Stores are chosen by their position in the log, which must come out the same again.
        options = options._replace(capture=True, grants=accesses.any_folded)
        request = run.request.again(options=options, capture=capture)
        outcomes = launch.execute(request)
        if len(outcomes) < launch.grid.actors or any(outcome.stopped for outcome in outcomes):
            raise KernelError([failures.deadlock(launch.grid, outcomes, launch.workers)])
        made = {
            (outcome.actor, access): iter(digests)
            for outcome, log in zip(outcomes, accesses.logs)
            if outcome.captured and outcome.addresses == log.addresses
            for access, digests in outcome.captured.items()
        }
        digests = [next(made[store], None) if store in made else None for store in stores]
        return np.array([a is not None and a == b for a, b in zip(digests[::2], digests[1::2])])


def _with_remark(findings: list[Finding], run: Run, loads: Integers, why: str) -> list[Finding]:
    """The findings, with a remark on each race of these loads."""
    sites = {run.accesses.steps[step].stack for step in np.unique(run.accesses.step[loads])}
    remark = f"\nif this load is part of a wait, mcore could not tell: {why}"
    return [
        replace(each, detail=each.detail + remark)
        if each.kind.endswith(("race", "line")) and any(s.stack in sites for s in each.sites)
        else each
        for each in findings
    ]
