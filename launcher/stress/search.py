"""Drawing cases, collecting their verdicts in order, and shrinking a failure.

Cases are drawn only here, and verdicts are taken in the order of drawing. So a seed gives the same
results however many jobs or machines run the cases.
"""

import math
import time
import zlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from launcher.executors import TASKS_PER_JOB, Runner
from launcher.stress.attempts import Example, Target, Verdict, run
from mcore.runtime.coverage import Coverage

if TYPE_CHECKING:
    from launcher.operators import AnyOperator

BATCH = 200
"""Cases from one seed. A batch starts with simple ones and grows bolder."""
SHRINK_SECONDS = 60.0
_CHUNK = 8
"""Cases in one task."""


class Found(NamedTuple):
    example: Example
    verdict: Verdict


class Search(ABC):
    """The search through one operator's cases. It ends at the first failure."""

    def __init__(self, target: Target, operator: "AnyOperator") -> None:
        self.target, self.operator = target, operator
        self.cases = self.refused = self.compared = 0
        self.extremes = 0
        """The cases that a project's tiling took alone."""
        self.refusal = ""
        """Why the first refused case was refused."""
        self.untried: set[str] = set()
        """The tunables that no case so far has set."""
        self.coverage = Coverage()
        self.first_failure: Found | None = None
        self.failure: Found | None = None
        self.warnings: dict[object, Found] = {}

    @abstractmethod
    def draw(self, batch: int, limit: float) -> list[Example]:
        """The start of the batch that has this seed."""

    @abstractmethod
    def shrink(self, batch: int, runner: Runner) -> None:
        """Replace `failure`, which came from that batch, by a simpler one of its kind."""

    def chunks(self, seed: int, limit: float) -> Iterator[tuple[int, list[Example]]]:
        """Up to `limit` examples, a few at a time, each lot with the seed of its batch."""
        for number in count() if limit else ():
            batch = zlib.crc32(f"{seed} {number}".encode())
            examples = self.draw(batch, limit)
            for at in range(0, len(examples), _CHUNK):
                yield batch, examples[at : at + _CHUNK]
            if (limit := limit - len(examples)) <= 0:
                return

    def note(self, example: Example, verdict: Verdict) -> None:
        self.cases += 1
        self.coverage.update(verdict.coverage or Coverage())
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
