"""The search through an `Operator`'s cases, which Hypothesis draws and shrinks."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from launcher.executors import Runner
from launcher.stress.attempts import Example, Target, run
from launcher.stress.search import BATCH, SHRINK_SECONDS, Found, Search
from mcore.testing import Case, Operator

try:
    import hypothesis
    from hypothesis import strategies as st
except ImportError:
    raise ImportError("stress needs Hypothesis: pip install 'mcore-emulator[stress]'") from None


class _Fails(Exception):
    pass


class _Enough(BaseException):
    """Leaves Hypothesis at once. It would take an `Exception` for a failure to shrink."""


class OperatorSearch(Search):
    def __init__(
        self,
        target: Target,
        operator: Operator,
        case: Case | None,
        fixed: Case,
        schedule: int | None,
    ) -> None:
        """`case`, `fixed` and `schedule` are what the user does not want varied."""
        super().__init__(target, operator)
        self.untried = {name for name in operator.tunables if name not in fixed}
        cases = operator.examples(target.chip, case).map(lambda drawn: {**drawn, **fixed})
        schedules = st.none() | st.integers(0, 999) if schedule is None else st.just(schedule)
        self._strategy = st.tuples(cases, st.just({}) | _tunings(operator), schedules)

    def draw(self, batch: int, limit: float) -> list[Example]:
        """The start of a batch. Asking Hypothesis for fewer would change which it draws."""
        examples: list[Example] = []

        def keep(example: Example) -> None:
            examples.append(example)
            if len(examples) >= limit:
                raise _Enough

        with suppress(_Enough):
            self._explore(batch, keep)
        return examples

    def shrink(self, batch: int, runner: Runner) -> None:
        """Draw the batch again up to the failure, so that Hypothesis can take it from there."""
        assert self.failure
        first = self.failure
        known, reached = {repr(first.example): first.verdict}, False
        deadline = time.monotonic() + SHRINK_SECONDS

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
            max_examples=BATCH,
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


def _tunings(operator: Operator) -> st.SearchStrategy[dict[str, Any]]:
    """Values for some of the tunables. Of one that has only a type, no valid value is known."""
    choices = {
        name: st.sampled_from((False, True) if kind is bool else kind)
        for name, kind in operator.tunables.items()
        if kind is bool or not isinstance(kind, type)
    }
    return st.fixed_dictionaries({}, optional=choices)
