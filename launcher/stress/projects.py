"""The search through an operator project's shapes, types and core counts."""

import time
from collections.abc import Sequence
from contextlib import suppress
from random import Random
from typing import NamedTuple

from launcher.executors import Runner
from launcher.stress.attempts import Example, Target, run
from launcher.stress.search import BATCH, SHRINK_SECONDS, Found, Search
from mcore.cpp.project.definition import Column
from mcore.testing.projects import columns, extremes
from mcore.testing.projects.project import Project
from mcore.testing.projects.setups import Setup

_SMALL_VALUES = 4
"""Shrinking tries this many values from 1 up before it bisects, since failures come in stripes."""


class _Choice(NamedTuple):
    base: Setup
    column: Column | None
    """None for the base's own types."""
    numbers: dict[int, int]
    """The new value of each size, and under 0 the count of cores."""
    schedule: int | None


class ProjectSearch(Search):
    def __init__(
        self,
        target: Target,
        project: Project,
        bases: Sequence[Setup],
        fixed_types: bool,
        cores: int | None,
        schedule: int | None,
    ) -> None:
        """The bases are varied. `cores` and `schedule` are not, unless they are None."""
        super().__init__(target, project)
        self._project, self._bases, self._fixed_types = project, bases, fixed_types
        self._cores, self._schedule = cores, schedule
        self._types = [
            [] if fixed_types else columns.alternatives(project.definition, base) for base in bases
        ]

    def draw(self, batch: int, limit: float) -> list[Example]:
        return [self._example(batch, each) for each in self._choices(batch, int(min(limit, BATCH)))]

    def _choices(self, batch: int, count: int) -> list[_Choice]:
        """The first case is the first base as it is."""
        choose, most = Random(batch), self.target.chip.vector_cores
        choices = [_Choice(self._bases[0], None, {0: self._cores or most}, self._schedule)]
        while len(choices) < count:
            base, types = choose.choice(list(zip(self._bases, self._types)))
            cores = choose.choice(
                [choose.randint(1, most), *choose.choices(range(1, 9), k=3), most]
            )
            numbers = self._project.varied(base, choose) | {0: self._cores or min(cores, most)}
            schedule = choose.choice([None, None, choose.randrange(1000)])
            schedule = schedule if self._schedule is None else self._schedule
            choices.append(_Choice(base, choose.choice([None, *types]), numbers, schedule))
        return choices

    def _example(self, batch: int, choice: _Choice) -> Example:
        project, setup, sizes = self._project, choice.base, dict(choice.numbers)
        cores = sizes.pop(0)
        if choice.column:
            setup = columns.in_column(project.definition, setup, choice.column)
        with suppress(ValueError):  # A task may not take these sizes.
            setup = project.resized(setup, sizes)
        return Example({"setup": setup, "cores": cores}, batch % 1000, choice.schedule)

    def shrink(self, batch: int, runner: Runner) -> None:
        assert self.failure
        first, deadline = self.failure, time.monotonic() + SHRINK_SECONDS
        choices = self._choices(batch, BATCH)
        best = next(c for c in choices if repr(self._example(batch, c)) == repr(first.example))
        best = best._replace(numbers={n: n for n in self._project.sizes(best.base)} | best.numbers)
        known = {repr(first.example)}

        def fails(choice: _Choice) -> bool:
            nonlocal best
            if (key := repr(example := self._example(batch, choice))) in known:
                return False
            if time.monotonic() > deadline:
                return False
            known.add(key)
            (verdict,) = runner.submit(run, self.target, [example]).result()
            if found := verdict.failed and verdict.kind == first.verdict.kind:
                best, self.failure = choice, Found(example, verdict)
            return bool(found)

        def fails_at(number: int, value: int) -> bool:
            return fails(best._replace(numbers=best.numbers | {number: value}))

        fails(best._replace(schedule=self._schedule))
        fails(best._replace(column=None))
        before = None
        while best.numbers != before:
            before = best.numbers
            for number in [n for n in before if n or not self._cores]:
                small = range(1, min(_SMALL_VALUES + 1, best.numbers[number]))
                if not any(fails_at(number, value) for value in small):
                    passes = _SMALL_VALUES
                    while (middle := (passes + best.numbers[number]) // 2) > passes:
                        if not fails_at(number, middle):
                            near = middle + 1 < best.numbers[number] and fails_at(
                                number, middle + 1
                            )
                            passes = passes if near else middle

    def try_extremes(self, runner: Runner) -> None:
        """Run the tiling alone on empty and huge shapes, up to the first failure."""
        chip = self.target.chip
        cores = self._cores or chip.vector_cores
        examples = [
            Example({"setup": setup, "cores": cores, "tiling_only": True}, 0, None)
            for setup in extremes.setups(self._project, self._bases, chip, self._fixed_types)
        ]
        verdicts = runner.submit(run, self.target, examples).result()
        self.extremes = sum(verdict.kind != "refusal" for verdict in verdicts)
        if verdicts and verdicts[-1].failed:
            self.first_failure = self.failure = Found(examples[len(verdicts) - 1], verdicts[-1])
