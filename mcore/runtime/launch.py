"""One launch, from the host's side: running the cores, and analysing each one's trace."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from mcore.check.accesses import Accesses, Log
from mcore.check.causes import without_implied
from mcore.check.summary import Summary, summarise
from mcore.core.spins import REGISTERING
from mcore.core.undo import UndoLog
from mcore.findings import Finding, KernelError, merge
from mcore.grid import AIC, AIV, Grid
from mcore.region import Scattered
from mcore.runtime.fabric.endless import Watchdog
from mcore.runtime.gm.arguments import Arguments
from mcore.runtime.gm.rewind import UNDO_BUDGET
from mcore.runtime.kernel import Kernel
from mcore.runtime.run import Run
from mcore.runtime.workers import failures, messages
from mcore.runtime.workers.exchange import TICK, Cut
from mcore.runtime.workers.messages import Outcome
from mcore.runtime.workers.pool import Pool
from mcore.trace import Trace

T = TypeVar("T")

_KEPT_ROWS = 200_000
_RERUN_SLOWDOWN = 10
"""A rerun gets this many times the launch's time-out, since its cores mostly take turns."""


class Summaries(dict[bytes, Summary]):
    """Summaries by their trace's digest, so that equal traces are analysed only once."""

    rows = 0
    """A rough measure of the memory that the summaries take."""

    def __init__(self, analyse: Callable[[Trace], Summary] = summarise) -> None:
        self.analyse = analyse
        self.race_free: set[tuple[object, ...]] = set()
        """The grids and digests of launches that had no race on the buffers within a block."""

    def trim(self) -> None:
        if self.rows > _KEPT_ROWS:
            self.clear()
            self.race_free.clear()
            self.rows = 0

    def add(self, summaries: dict[bytes, Summary]) -> None:
        self.update(summaries)
        for summary in summaries.values():
            self.rows += 40 * len(summary.gm_steps) + len(summary.accesses) + len(summary.signals)
            regions = (step.gm for step in summary.gm_steps)
            self.rows += sum(r.table_bytes for r in regions if isinstance(r, Scattered)) // 64
            self.rows += 100 + (len(summary.program.nodes) // 2 if summary.program else 0)


class Launch:
    """Runs one request on the pool's workers, and again if a check or the debugger needs that."""

    def __init__(
        self,
        pool: Pool,
        kernel: Kernel,
        arguments: Arguments,
        request: messages.Request,
        summaries: Summaries,
        timeout: float | None,
        tick: Callable[[], None] | None,
    ) -> None:
        self.grid, self.workers, self.arguments = request.grid, request.workers, arguments
        self._pool, self._summaries, self._timeout, self._tick = pool, summaries, timeout, tick
        packed, code = messages.pack_arguments(arguments.values)
        self._code = [kernel, *code]
        undoes = request.options.check and request.options.arithmetic and arguments.in_place
        self.request = self.latest = request._replace(
            kernel=id(kernel),
            depends_on=tuple(map(id, self._code)),
            arguments=packed,
            undo_budget=UNDO_BUDGET // self.grid.actors if undoes else 0,
        )
        self.outcomes: list[Outcome] = []
        """The outcomes of the `latest` request, whose traces the workers still have."""
        self.pids: list[int] = []
        self.reached: set[tuple[str, int]] = set()
        self.fresh = True
        """Whether the workers are still as they were when forked."""

    def record(self, request: messages.Request) -> Run:
        """Run the cores and analyse their traces. Raises `KernelError` if the run is cut short."""
        outcomes, summaries = self.execute(request), self._summaries
        grid, findings = self.grid, _findings_of(self.grid, outcomes)
        if failed := _failed(outcomes):
            # What the other cores did up to then depends on the schedule.
            outcomes, findings = failed, _findings_of(grid, failed)
        complete = not any(outcome.stopped for outcome in outcomes)
        findings += self._analyse(outcomes)
        if not complete:
            findings.append(failures.deadlock(grid, outcomes, self.workers))
        if failed or len(outcomes) < grid.actors:
            raise KernelError(without_implied(merge(findings)))
        logs = [Log(summaries[o.digest], o.addresses, o.stamps, o.looks) for o in outcomes]
        if complete and request.options.check and grid.mixed:
            findings += self._races_in_blocks(outcomes, logs)
        return Run(request, Accesses(grid, logs), self.arguments.ranges, findings, complete)

    def _races_in_blocks(self, outcomes: list[Outcome], logs: list[Log]) -> list[Finding]:
        """The races on buffers that cores write for one another. Only the traces decide them."""
        if not any(log.summary.posted for log in logs):
            return []
        if (traces := (self.grid, *(o.digest for o in outcomes))) in self._summaries.race_free:
            return []
        from mcore.check import shared_buffers

        written = shared_buffers.written(logs)
        uses = self.ask(partial(shared_buffers.uses_in_trace, written), outcomes)
        by_actor, data = [uses[o.digest] for o in outcomes], {o.actor: o.posted for o in outcomes}
        if not (found := [*shared_buffers.races(self.grid, logs, by_actor, data)]):
            self._summaries.race_free.add(traces)
            self._summaries.rows += len(traces)
        return found

    def _analyse(self, outcomes: list[Outcome]) -> list[Finding]:
        """Summarise the traces not seen before. Returns what is wrong within single cores."""
        summaries = self._summaries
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
        answers = self._exchange(requests)
        return {d: a for worker, each in digests.items() for d, a in zip(each, answers[worker])}

    def undo_logs(self) -> dict[int, UndoLog]:
        """Each actor's undo log from the latest run."""
        if not self.latest.undo_budget:
            return {}
        requests = dict.fromkeys(range(self.workers), pickle.dumps(messages.AskUndo()))
        return {a: log for logs in self._exchange(requests).values() for a, log in logs.items()}

    def execute(self, request: messages.Request) -> list[Outcome]:
        """Run the cores on GM as it is now."""
        pool, workers = self._pool, self.workers
        if not self.fresh:
            pool.close()
        pool.prepare(self._code, workers)
        pool.fabric.reset(workers)
        self.pids, self.latest = pool.pids[:workers], request
        requests = dict.fromkeys(range(workers), pickle.dumps(request._replace(capture=None)))
        for worker in range(workers) if request.capture else ():
            own = {a: each for a, each in (request.capture or {}).items() if a % workers == worker}
            requests[worker] = pickle.dumps(request._replace(capture=own))
        answers = self._exchange(requests, request)
        self.fresh = all(fresh for _, fresh in answers.values())
        outcomes = _outcomes(answers)
        # The compiler orders the whole kernel, also on the cores that made no such tensor.
        if request.options.in_order is None and any(outcome.made_auto for outcome in outcomes):
            outcomes = [o._replace(digest=o.digest + messages.IN_ORDER) for o in outcomes]
        self.outcomes = outcomes
        if request.coverage:
            self.reached.update(*(outcome.reached or () for outcome in outcomes))
        return outcomes

    def registers_matmul(self) -> bool:
        """Rehearse the kernel on a vector core, and then on a cube core.

        If the vector core cannot finish, the answer is yes, and the launch will show what is wrong.
        """

        def rehearse(kind: str) -> Outcome:
            options = self.request.options._replace(rehearsal=kind)
            return self.execute(self.request.again(options=options))[0]

        if (vector := rehearse(AIV)).stopped or _failed([vector]):
            return True
        cube = rehearse(AIC)
        return cube.stopped is not None and cube.stopped[0] == REGISTERING

    def _exchange(
        self, requests: dict[int, bytes], launching: messages.Request | None = None
    ) -> dict[int, Any]:
        timeout, watchdog = None, None
        if launching:
            timeout = self._timeout and self._timeout * (_RERUN_SLOWDOWN if launching.muted else 1)
            gm_bytes = sum(end - start for _, start, end in self.arguments.ranges)
            fabric, pids = self._pool.fabric, self._pool.pids
            watchdog = Watchdog(fabric, pids, launching.max_steps, gm_bytes, bool(timeout))

        def tick() -> bool:
            if self._tick:
                self._tick()
            return bool(watchdog and watchdog.check(TICK))

        try:
            return self._pool.exchange(requests, timeout, tick)
        except Cut as cut:
            outcomes = _outcomes(cut.answers) if launching else self.outcomes
            raise error_of(cut, self.grid, outcomes, self.workers, timeout, watchdog) from None


def error_of(
    cut: Cut,
    grid: Grid,
    outcomes: list[Outcome],
    workers: int,
    timeout: float | None,
    watchdog: Watchdog | None = None,
) -> BaseException:
    """What a launch raises if an exchange with its workers ended early."""
    if cut.cause == "interrupt":
        interrupt = KeyboardInterrupt()
        interrupt.add_note(failures.whereabouts(grid, outcomes, workers)[1])
        return interrupt
    findings = merge(_findings_of(grid, _failed(outcomes)))
    findings += [failures.lost(grid.core(w), fate) for w, fate in sorted(cut.fates.items())]
    if not findings:
        why, fix = f"timed out after {timeout or 0:g} s", ""
        if cut.cause == "memory":
            why = "was stopped because it had used up most of the machine's memory"
        elif watchdog and watchdog.exceeded:
            why, fix = watchdog.exceeded
        findings.append(failures.cut_short(grid, outcomes, workers, why, fix))
    return KernelError(findings)


def _findings_of(grid: Grid, outcomes: Iterable[Outcome]) -> list[Finding]:
    return [f.on(grid.core(o.actor)) for o in outcomes for f in o.findings]


def _failed(outcomes: list[Outcome]) -> list[Outcome]:
    return [o for o in outcomes if o.findings and any(finding.fatal for finding in o.findings)]


def _outcomes(answers: dict[int, Any]) -> list[Outcome]:
    return sorted([Outcome(*fields) for each, _ in answers.values() for fields in each])
