"""Happens-before between cores, and the cross-core flags that it lets overflow.

Cores exchange no clocks while they run. The k-th wait on a flag always pairs with the k-th set of
each sender, so the order is worked out afterwards and does not depend on the schedule.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from math import inf
from typing import NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.check.accesses import Log
from mcore.check.causes import implied
from mcore.check.clocks import Clock, wait_component
from mcore.check.pairing import CrossCoreFlags
from mcore.check.summary import Signal
from mcore.findings import Finding, KernelError
from mcore.grid import PAIR_FLAGS, Grid, is_library_flag, name_flag
from mcore.region import Array, Integers
from mcore.trace import Kind

MAX_COUNT = 15
"""The most that the counter of a cross-core flag holds."""
PROGRAM = -1
"""The component that counts a core's issued steps. Scalar accesses to GM finish in it."""

_TIME_BITS = 42
_MAX_ROWS = 1 << 24
"""The limit on actors times polls. Each poll leaves a vector, and this many rows take 1 GB."""


class Release(NamedTuple):
    """A write to GM that another core's poll saw."""

    time: int
    row: int
    clock: Clock


class Acquire(NamedTuple):
    """A poll, and the rows of the writes that it saw."""

    time: int
    rows: list[int]


Event = Signal | Release | Acquire


_Message = tuple[list[int], int, Clock]
"""What a sender knows: the numbers of the vectors that it has learnt, its actor, its own row."""


class Ordering:
    """What each core knows of all the others, after each of its waits.

    That knowledge is a *vector*, with a row for each actor: that actor's clock, and last its
    PROGRAM component. Vectors are referred to by their number in `_vectors`.
    """

    def __init__(self, grid: Grid, logs: Sequence[Log], polls: dict[int, list[Event]]) -> None:
        self.findings: list[Finding] = []
        self._grid, self._logs = grid, logs
        waits = sum(isinstance(e, Acquire) for events in polls.values() for e in events)
        if waits * grid.actors > _MAX_ROWS:
            message = f"{waits} waits by polling, among {grid.actors} cores, are too many to check"
            fix = 'launch fewer blocks, or use check="off"'
            raise KernelError([Finding("unsupported", message, help=fix, fatal=True)])
        width = max(log.summary.clocks.shape[1] for log in logs)
        self._vectors: list[Array] = [np.zeros((grid.actors, width + 1), np.int32)]
        self._parents: list[set[int]] = [set()]
        """For each vector, some of the vectors that it is known to include."""
        self._padding = (0,) * width
        self._waits: list[dict[int, tuple[list[int], list[int]]]] = [
            defaultdict(lambda: ([], [])) for _ in logs
        ]
        """By actor and component: the times of the waits, and the vector known after each."""
        self._resumed: list[int] = []
        """The actor and time of each wait, in the order in which the waits ended."""
        self._released: dict[int, _Message] = {}
        """By row: what the writer knew at a write that a poll saw."""
        self._flags = CrossCoreFlags(grid.route, self._join)
        self._flag_waits: dict[int, dict[int, list[tuple[int, int]]]]
        self._flag_waits = defaultdict(lambda: defaultdict(list))
        """By flag and actor: the component and the time of each wait that has ended."""
        self._begun = 0
        """How many events were reached. Once this stops growing, no actor can go on."""
        self._run_all(polls)
        self._table, self._learnt = np.array(self._vectors), self._histories()
        del self._vectors, self._flags

    def _run_all(self, polls: dict[int, list[Event]]) -> None:
        """Go through the events of all actors in turns, each until it has to wait."""
        running = []
        for actor, log in enumerate(self._logs):
            events: Sequence[Event] = log.summary.signals
            if actor in polls:
                events = sorted([*events, *polls[actor]], key=lambda event: event.time)
            if events:
                running.append(self._run(actor, events))
        before = -1
        while running and self._begun != before:
            before = self._begun
            running = [run for run in running if next(run, False)]

    def _histories(self) -> dict[int, "_History"]:
        """For each component in which there are waits, the vector known at each time."""
        components: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for actor, waits in enumerate(self._waits):
            for component, (times, learnt) in waits.items():
                components[component][0].extend([actor << _TIME_BITS | time for time in times])
                components[component][1].extend(learnt)
        return {component: _History(*columns) for component, columns in components.items()}

    def rank(self, actor: Integers, time: Integers) -> Integers:
        """Ranks that, with `time` to break ties, sort accesses in line with happens-before."""
        return _History(self._resumed, range(1, len(self._resumed) + 1)).at(actor, time)

    def knows(
        self, actor: Integers, time: Integers, clock: Integers, other: Integers, component: Integers
    ) -> Integers:
        """How far `other`'s `component` is known to have got when `actor`'s access starts."""
        known = np.zeros(len(actor), np.int64)
        for own, history in self._learnt.items():
            vector = history.at(actor, time if own == PROGRAM else clock[:, own])
            known = np.maximum(known, self._table[vector, other, component])
        return known

    def settle_deferred_races(self) -> Iterator[Finding]:
        """The races within a core that no round trip through other cores prevents."""
        cases = [
            (actor, deferred)
            for actor, log in enumerate(self._logs)
            for deferred in log.summary.deferred_races
        ]
        if not cases:
            return
        sizes = [len(deferred.cases) for _, deferred in cases]
        table = np.zeros((sum(sizes), 1 + self._table.shape[2]), np.int64)
        for (_, deferred), end in zip(cases, accumulate(sizes)):
            table[end - len(deferred.cases) : end, : deferred.cases.shape[1]] = deferred.cases
        places = [(actor, *deferred.pipes) for actor, deferred in cases]
        actors, first, second = np.repeat(places, sizes, 0).T
        racy = self.knows(actors, table[:, 1], table[:, 2:], actors, first) < table[:, 0]
        pipes, causes = (actors * len(Pipe) + first) * len(Pipe) + second, racy.copy()
        causes[racy] = ~implied(pipes[racy], table[racy, 0], table[racy, 1])
        for (actor, deferred), start, size in zip(cases, accumulate(sizes, initial=0), sizes):
            if count := int(racy[start : start + size].sum()):
                follows = not causes[start : start + size].any()
                finding = replace(deferred.finding, count=count, implied=follows)
                yield finding.on(self._grid.core(actor))

    def _run(self, actor: int, events: Sequence[Event]) -> Iterator[bool]:
        """Go through one actor's events, yielding whenever it has to wait for another."""
        waits, cross_set, scalar = self._waits[actor], Kind.CROSS_SET, Pipe.S
        wait_flag = self._flags.wait
        for event in events:
            self._begun += 1
            component = PROGRAM
            if isinstance(event, Signal):
                step = event.step
                if step.kind is cross_set:
                    self._set_flag(actor, event)
                    continue
                while (arrived := wait_flag(actor, step.flag)) is None:
                    yield True
                vector = arrived
                if step.pipe is not scalar:
                    component = wait_component(step.pipe)
                self._flag_waits[step.flag][actor].append((component, event.time))
            elif isinstance(event, Release):
                self._released[event.row] = self._message(actor, event.time, event.clock)
                continue
            else:
                while not all(row in self._released for row in event.rows):
                    yield True
                vector = self._join([self._released[row] for row in event.rows])
            times, learnt = waits[component]
            if learnt and learnt[-1] not in self._parents[vector]:
                vector = self._add(np.maximum(self._vectors[vector], self._vectors[learnt[-1]]))
            times.append(event.time)
            learnt.append(vector)
            self._resumed.append(actor << _TIME_BITS | event.time)

    def _message(self, actor: int, time: int, clock: Clock) -> _Message:
        vectors = []
        for component, (times, learnt) in self._waits[actor].items():
            if count := bisect_right(times, time if component == PROGRAM else clock[component]):
                vectors.append(learnt[count - 1])
        return vectors, actor, (*clock, *self._padding[len(clock) :], time)

    def _join(self, messages: list[_Message]) -> int:
        known, actors, rows = zip(*messages)
        parents = set().union(*known)
        joined = self._vectors[0].copy()
        for parent in parents:
            np.maximum(joined, self._vectors[parent], out=joined)
        np.maximum.at(joined, list(actors), np.array(rows, np.int32))
        return self._add(joined, parents)

    def _add(self, vector: Array, parents: set[int] | None = None) -> int:
        self._vectors.append(vector)
        self._parents.append(parents or set())
        return len(self._vectors) - 1

    def _set_flag(self, actor: int, signal: Signal) -> None:
        """Pass on a cross-core set, and report each counter that it may overflow."""
        time, step, clock = signal
        flag = step.flag
        receivers = self._flags.set(actor, flag, step.mode, self._message(actor, time, clock))
        if not receivers or is_library_flag(flag):
            return
        counters, all_waits = self._flags.pending[flag], self._flag_waits[flag]
        known = self._vectors[counters[receivers[0]][-1]].item
        for receiver in receivers:
            waits = all_waits[receiver]
            # The newest set must be ordered after the wait that makes room for it.
            if (needed := len(waits) + len(counters[receiver]) - MAX_COUNT) > 0:
                component, waited = waits[needed - 1] if needed <= len(waits) else (PROGRAM, inf)
                if known(receiver, component) < waited:
                    self.findings.append(_overflow(self._grid, actor, signal, receiver))


class _History:
    """A value that each actor changes at some times. A key holds the actor and then the time."""

    def __init__(self, keys: list[int], values: Sequence[int]) -> None:
        unsorted = np.array([-1, *keys])
        order = np.argsort(unsorted)
        self._keys, self._values = unsorted[order], np.array([0, *values])[order]

    def at(self, actor: Integers, time: Integers) -> Integers:
        """The value at each actor's last key not after `time`, or 0."""
        at = self._keys.searchsorted(actor << _TIME_BITS | time, "right") - 1
        return np.where(self._keys[at] >> _TIME_BITS == actor, self._values[at], 0)


def _overflow(grid: Grid, actor: int, signal: Signal, receiver: int) -> Finding:
    return Finding(
        "flag",
        f"{name_flag(signal.step.flag)} can be set more than {MAX_COUNT} times ahead of its waits",
        (signal.step.site("set"),),
        f"the counter on {grid.core(receiver)} holds {MAX_COUNT}, and nothing slows the sender",
        "wait for a flag from the consumer before running further ahead, or use more flag ids",
    ).on(grid.core(actor))


def needed(logs: Sequence[Log]) -> bool:
    """Whether `Ordering` has anything to settle: a deferred race, or a possible overflow."""
    summaries = {id(log.summary): log.summary for log in logs}.values()
    return any(
        summary.deferred_races
        or summary.lead > MAX_COUNT
        or any(
            (mode == 2 or flag >= PAIR_FLAGS) and count > MAX_COUNT
            for (flag, mode), count in summary.cross_sets.items()
        )
        for summary in summaries
    )
