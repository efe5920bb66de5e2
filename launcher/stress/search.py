"""Drawing cases, collecting their verdicts in order, and shrinking a failure.

Cases are drawn only here, and verdicts are taken in the order of drawing. So a seed gives the same
results however many jobs or machines run the cases.
"""

import math
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from launcher.executors import TASKS_PER_JOB, Runner
from launcher.stress.attempts import Example, Target, Verdict, run
from mcore.testing import Case

try:
    import hypothesis
    from hypothesis import strategies as st
except ImportError:
    raise ImportError("stress needs Hypothesis: pip install 'mcore-emulator[stress]'") from None

if TYPE_CHECKING:
    from launcher.operators import AnyOperator

_BATCH = 200
"""Cases from one run of Hypothesis, which starts with simple ones and grows bolder."""
_CHUNK = 8
"""Cases in one task."""
_SHRINK_SECONDS = 60.0


class Found(NamedTuple):
    example: Example
    verdict: Verdict


class _Fails(Exception):
    pass


class _Enough(BaseException):
    """Leaves Hypothesis at once. It would take an `Exception` for a failure to shrink."""


class Search:
    """The search through one operator's cases. It ends at the first failure."""

    def __init__(
        self,
        target: Target,
        operator: "AnyOperator",
        cases: st.SearchStrategy[Case],
        fixed: Case,
        schedule: int | None,
        extremes: Sequence[Case] = (),
    ) -> None:
        """`fixed` and `schedule` are what the user does not want varied."""
        self.target, self.operator, self._extremes = target, operator, extremes
        self.cases = self.refused = self.compared = self.extremes = 0
        self.refusal = ""
        """Why the first refused case was refused."""
        self.untried = {name for name in operator.tunables if name not in fixed}
        """The tunables that no case so far has set."""
        self.first_failure: Found | None = None
        self.failure: Found | None = None
        self.warnings: dict[object, Found] = {}
        cases = cases.map(lambda drawn: {**drawn, **fixed})
        schedules = st.none() | st.integers(0, 999) if schedule is None else st.just(schedule)
        self._strategy = st.tuples(cases, st.just({}) | _tunings(operator), schedules)

    def chunks(self, seed: int, limit: float) -> Iterator[tuple[int, list[Example]]]:
        """Up to `limit` examples, a few at a time, each lot with the seed of its batch."""
        for number in count() if limit else ():
            batch = zlib.crc32(f"{seed} {number}".encode())
            examples = self._draw(batch, limit)
            for at in range(0, len(examples), _CHUNK):
                yield batch, examples[at : at + _CHUNK]
            if (limit := limit - len(examples)) <= 0:
                return

    def _draw(self, batch: int, limit: float) -> list[Example]:
        """The start of a batch. Asking Hypothesis for fewer would change which it draws."""
        examples: list[Example] = []

        def keep(example: Example) -> None:
            examples.append(example)
            if len(examples) >= limit:
                raise _Enough

        with suppress(_Enough):
            self._explore(batch, keep)
        return examples

    def note(self, example: Example, verdict: Verdict) -> None:
        self.cases += 1
        if verdict.kind == "refusal" and not verdict.failed:
            self.refused += 1
            self.refusal = self.refusal or verdict.report
            return
        self.compared += verdict.compared
        self.untried -= example.case.keys()
        if verdict.failed:
            self.first_failure = self.failure = Found(example, verdict)
        elif verdict.findings:
            key = tuple(finding.identity() for finding in verdict.findings)
            self.warnings.setdefault(key, Found(example, verdict))

    def try_extremes(self, runner: Runner) -> None:
        """Run the cases that are for the tiling alone, up to the first failure."""
        examples = [Example(dict(case), 0, None) for case in self._extremes]
        verdicts = runner.submit(run, self.target, examples).result() if examples else []
        self.extremes = sum(verdict.kind != "refusal" for verdict in verdicts)
        if verdicts and verdicts[-1].failed:
            self.first_failure = self.failure = Found(examples[len(verdicts) - 1], verdicts[-1])

    def shrink(self, batch: int, runner: Runner) -> None:
        """Draw the batch again up to the failure, so that Hypothesis can take it from there."""
        assert self.failure
        first = self.failure
        known, reached = {repr(first.example): first.verdict}, False
        deadline = time.monotonic() + _SHRINK_SECONDS

        def attempt(example: Example) -> None:
            nonlocal reached
            key = repr(example)
            reached |= key in known
            if reached and key not in known and time.monotonic() < deadline:
                (known[key],) = runner.submit(run, self.target, [example]).result()
            if key in known and known[key].failed and known[key].kind == first.verdict.kind:
                self.failure = Found(example, known[key])
                raise _Fails

        with suppress(_Fails):
            self._explore(batch, attempt)

    def _explore(self, batch: int, visit: Callable[[Example], None]) -> None:
        @hypothesis.seed(batch)
        @hypothesis.settings(
            max_examples=_BATCH,
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
            database=None,
            deadline=None,
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
        )
        @hypothesis.given(self._strategy)
        def explore(drawn: tuple[dict[str, Any], dict[str, Any], int | None]) -> None:
            case, tuning, schedule = drawn
            added = {name: value for name, value in tuning.items() if name not in case}
            visit(Example(case | added, batch % 1000, schedule, bool(added)))

        try:
            explore()
        except hypothesis.errors.HypothesisException as error:
            raise ValueError(f"the strategy of {self.target.op} failed: {error}") from None


def _tunings(operator: "AnyOperator") -> st.SearchStrategy[dict[str, Any]]:
    """Values for some of the tunables. Of one that has only a type, no valid value is known."""
    choices = {
        name: st.sampled_from((False, True) if kind is bool else kind)
        for name, kind in operator.tunables.items()
        if kind is bool or not isinstance(kind, type)
    }
    return st.fixed_dictionaries({}, optional=choices)


def campaign(
    searches: Sequence[Search],
    runner: Runner,
    seed: int,
    total: int | None,
    seconds: float | None,
    show: Callable[[int, int | None], None],
) -> None:
    """Run `total` cases, shared equally between the searches, or stop after `seconds`."""
    deadline = time.monotonic() + (seconds or math.inf)
    turns = deque(
        (search, search.chunks(seed, len(range(at, total, len(searches))) if total else math.inf))
        for at, search in enumerate(searches)
    )
    pending: deque[tuple[Search, int, list[Example], Future[list[Verdict]]]] = deque()
    while True:
        if time.monotonic() >= deadline:
            # Wait for the tasks that are running, since one of them may be the hang.
            while len(pending) > math.ceil(runner.window / TASKS_PER_JOB):
                pending.pop()[-1].cancel()
        while turns and len(pending) < runner.window and time.monotonic() < deadline:
            search, chunks = turns.popleft()
            if not search.failure and (chunk := next(chunks, None)):
                pending.append((search, *chunk, runner.submit(run, search.target, chunk[1])))
                turns.append((search, chunks))
        if not pending:
            return
        search, batch, examples, future = pending.popleft()
        if not search.failure:
            for example, verdict in zip(examples, future.result()):
                search.note(example, verdict)
            show(sum(each.cases for each in searches), total)
            if search.failure:
                for other, _, _, later in pending:
                    if other is search:
                        later.cancel()
                search.shrink(batch, runner)
