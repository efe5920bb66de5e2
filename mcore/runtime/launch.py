"""One launch, from the host's side: run the cores, then judge what they did."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from mcore.arch import Pipe
from mcore.check import gm
from mcore.check.accesses import Accesses, Log
from mcore.check.causes import without_implied
from mcore.check.summary import Summary, summarise
from mcore.findings import Finding, KernelError, merge
from mcore.region import Array, Integers
from mcore.runtime import failures, messages
from mcore.runtime.arguments import Arguments
from mcore.runtime.exchange import Cut
from mcore.runtime.kernel import Kernel
from mcore.runtime.messages import Outcome
from mcore.runtime.pool import Pool
from mcore.trace import Kind, Trace

T = TypeVar("T")

_KEPT_ROWS = 200_000


class Summaries(dict[bytes, Summary]):
    """Summaries by their trace's digest, so that equal traces are analysed only once."""

    rows = 0
    """A rough measure of the memory that the summaries take."""

    def __init__(self, analyse: Callable[[Trace], Summary] = summarise) -> None:
        self.analyse = analyse

    def trim(self) -> None:
        if self.rows > _KEPT_ROWS:
            self.clear()
            self.rows = 0

    def add(self, summaries: dict[bytes, Summary]) -> None:
        self.update(summaries)
        for summary in summaries.values():
            self.rows += 40 * len(summary.gm_steps) + len(summary.accesses) + len(summary.signals)
            self.rows += 100 + (len(summary.program.nodes) // 2 if summary.program else 0)


class Launch:
    """Runs one request on the pool's workers, and again if a check or the debugger needs that."""

    def __init__(
        self,
        pool: Pool,
        kernel: Kernel,
        arguments: Arguments,
        request: messages.Launch,
        timeout: float | None,
        tick: Callable[[], None] | None,
    ) -> None:
        self.grid, self.workers = request.grid, request.workers
        self._pool, self._arguments, self._timeout, self._tick = pool, arguments, timeout, tick
        packed, code = messages.pack_arguments(arguments.values)
        self._code = [kernel, *code]
        depends_on = tuple(map(id, self._code))
        self._request = request._replace(kernel=id(kernel), depends_on=depends_on, arguments=packed)
        self.outcomes: list[Outcome] = []
        self.pids: list[int] = []
        self.fresh = True
        """Whether the workers are still as they were when forked."""

    def run(self, summaries: Summaries) -> tuple[Accesses, list[Finding]]:
        """Raises `KernelError` if the launch was cut short, leaving nothing to analyse."""
        self.outcomes = outcomes = self._run(self._request)
        grid, findings = self.grid, self._findings_of(self.outcomes)
        if failed := _failed(outcomes):
            # What the other cores did up to then depends on the schedule.
            outcomes, findings = failed, self._findings_of(failed)
        complete = not any(outcome.stopped for outcome in outcomes)
        findings += self._analyse(outcomes, summaries)
        if not complete:
            waits = [summaries[o.digest].signals[-1:] for o in outcomes if o.stopped]
            narrow = any(
                s.kind == Kind.CROSS_WAIT and s.pipe != Pipe.S for w in waits for _, s, _ in w
            )
            findings.append(failures.deadlock(grid, outcomes, self.workers, narrow))
        if failed or len(outcomes) < grid.actors:
            raise KernelError(without_implied(merge(findings)))

        logs = [Log(summaries[o.digest], o.addresses, o.stamps) for o in outcomes]
        accesses = Accesses(grid, logs)
        if self._request.options.check:
            findings += gm.check(
                accesses,
                self._arguments.ranges,
                lambda rows: self._capture(accesses, rows) if complete else {},
                complete,
            )
        for name, row in self._arguments.read_only_writes(accesses):
            message = f"the kernel writes to argument {name}, which is a read-only array"
            findings.append(Finding("parameter", message, (accesses.site(row),), fatal=True))
        return accesses, without_implied(merge(findings)) if findings else []

    def _analyse(self, outcomes: list[Outcome], summaries: Summaries) -> list[Finding]:
        """Summarise the traces not seen before. Returns what is wrong within single cores."""
        summaries.trim()
        unseen = [outcome for outcome in outcomes if outcome.digest not in summaries]
        summaries.add(self.ask(summaries.analyse, unseen))
        alike = defaultdict(list)
        for outcome in outcomes:
            if summaries[outcome.digest].findings:
                alike[outcome.digest].append(self.grid.core(outcome.actor))
        return [f.on(*cores) for digest, cores in alike.items() for f in summaries[digest].findings]

    def ask(self, function: Callable[[Trace], T], outcomes: Iterable[Outcome]) -> dict[bytes, T]:
        """Apply `function` to each distinct trace, in a worker that has it."""
        holder = {outcome.digest: outcome.actor % self.workers for outcome in outcomes}
        if not holder:
            return {}
        digests = defaultdict(list)
        for digest, worker in holder.items():
            digests[worker].append(digest)
        requests = {w: pickle.dumps(messages.Ask(function, each)) for w, each in digests.items()}
        answers = self._exchange(requests, launching=False)
        return {d: a for worker, each in digests.items() for d, a in zip(each, answers[worker])}

    def rerun(self, stop: messages.Stop) -> None:
        self._run(self._request._replace(stop=stop))

    def _run(self, request: messages.Launch) -> list[Outcome]:
        pool = self._pool
        if not self.fresh:
            pool.close()
        pool.prepare(self._code, self.workers)
        pool.fabric.reset(self.workers)
        self.pids = pool.pids[: self.workers]
        requests = dict.fromkeys(range(self.workers), pickle.dumps(request))
        answers = self._exchange(requests, launching=True)
        self.fresh = all(fresh for _, fresh in answers.values())
        return _outcomes(answers)

    def _exchange(self, requests: dict[int, bytes], launching: bool) -> dict[int, Any]:
        try:
            return self._pool.exchange(requests, self._timeout if launching else None, self._tick)
        except Cut as cut:
            grid, outcomes = self.grid, _outcomes(cut.answers) if launching else self.outcomes
            if cut.cause == "interrupt":
                interrupt = KeyboardInterrupt()
                interrupt.add_note(failures.whereabouts(grid, outcomes, self.workers)[1])
                raise interrupt from None
            findings = merge(self._findings_of(_failed(outcomes)))
            findings += [failures.lost(grid.core(w), fate) for w, fate in sorted(cut.fates.items())]
            if not findings:
                why = f"timed out after {self._timeout or 0:g} s"
                if cut.cause == "memory":
                    why = "was stopped because it had used up most of the machine's memory"
                findings.append(failures.cut_short(grid, outcomes, self.workers, why))
            raise KernelError(findings) from None

    def _findings_of(self, outcomes: Iterable[Outcome]) -> list[Finding]:
        return [f.on(self.grid.core(o.actor)) for o in outcomes for f in o.findings]

    def _capture(self, accesses: Accesses, rows: Integers) -> dict[int, Array]:
        """Run the launch again from its inputs, and return the data that these rows store."""
        if not (self._request.options.arithmetic and self._arguments.recoverable(accesses)):
            return {}
        capture = defaultdict(list)
        for row, actor in zip(rows.tolist(), accesses.actor[rows].tolist()):
            capture[actor].append(row - int(accesses.first_row[actor]))
        self._arguments.copy_in()
        options = self._request.options._replace(capture=True)
        first, self.outcomes = (
            self.outcomes,
            self._run(self._request._replace(options=options, capture=capture)),
        )
        if len(first) != len(self.outcomes) or any(o.stopped for o in self.outcomes):
            raise KernelError([failures.deadlock(self.grid, self.outcomes, self.workers)])
        return {
            int(accesses.first_row[again.actor]) + access: data
            for before, again in zip(first, self.outcomes)
            if again.captured and again.addresses == before.addresses
            for access, data in again.captured.items()
            if data is not None
        }


def _failed(outcomes: list[Outcome]) -> list[Outcome]:
    return [o for o in outcomes if o.findings and any(finding.fatal for finding in o.findings)]


def _outcomes(answers: dict[int, Any]) -> list[Outcome]:
    return sorted([Outcome(*fields) for each, _ in answers.values() for fields in each])
