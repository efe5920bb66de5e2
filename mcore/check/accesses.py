"""The GM accesses of a whole launch, as parallel arrays with a row for each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcore.check.summary import Summary
from mcore.findings import Site, Stack
from mcore.grid import Grid
from mcore.region import Array, Integers, Region
from mcore.trace import Step


class Log(NamedTuple):
    """One actor's part in a launch: its trace's summary, and what the trace leaves out."""

    summary: Summary
    addresses: bytes
    """The address of each GM access, as int64."""
    stamps: bytes
    """The host's clock at each GM write and library wait, as int64."""
    looks: bytes = b""
    """From a probe: a row of int64 for each load of contested bytes, with the columns below."""


ROW, STAMP, SLEPT, VALUE = range(4)
"""A look's position among the accesses, the host's clock, whether the core had spun until a store
came, and the first eight bytes that it loaded."""


class Accesses:
    """A table of GM accesses, in order of actor and then of time.

    Each column is an array, and most are built only when first needed.
    """

    def __init__(
        self,
        grid: Grid,
        logs: Sequence[Log],
        waits: dict[Stack, bool] | None = None,
        hands_over: bool = False,
    ) -> None:
        self.grid, self.logs = grid, logs
        self.waits = waits or {}
        """The sites whose looks are polls, and whether each one's loop renews its cache line."""
        self.hands_over = hands_over
        """Whether scalar atomics order the cores, as `handovers.py` says."""
        self.summaries = {id(log.summary): log.summary for log in logs}
        self.address = np.frombuffer(b"".join([log.addresses for log in logs]), np.int64)
        extents = np.concatenate([log.summary.extents for log in logs])
        self.lo, self.hi = self.address + extents[:, 0], self.address + extents[:, 1]
        self.writes = extents[:, 2] != 0
        self.misaligned = self.address & extents[:, 3]

    @cached_property
    def steps(self) -> list[Step]:
        return [step for summary in self.summaries.values() for step in summary.gm_steps]

    @cached_property
    def first_row(self) -> Integers:
        """Each actor's first row, and then the number of rows."""
        return np.cumsum([0, *(len(log.summary.extents) for log in self.logs)])

    @cached_property
    def actor(self) -> Integers:
        return np.repeat(np.arange(len(self.logs)), np.diff(self.first_row))

    @cached_property
    def step(self) -> Integers:
        """Each row's step, as an index into `steps`."""
        return self._column(0, lambda summary: len(summary.gm_steps))

    @cached_property
    def time(self) -> Integers:
        """Each row's position in its trace, counted from 1."""
        return self._column(1, lambda summary: 0)

    @cached_property
    def clock(self) -> Integers:
        """The vector clock at which each row started, as an index into `clocks`."""
        return self._column(2, lambda summary: len(summary.clocks))

    @cached_property
    def clocks(self) -> Integers:
        tables = [summary.clocks for summary in self.summaries.values()]
        width = max(table.shape[1] for table in tables)
        return np.concatenate(
            [
                t if t.shape[1] == width else np.pad(t, ((0, 0), (0, width - t.shape[1])))
                for t in tables
            ]
        )

    @cached_property
    def stamp(self) -> Integers:
        """The host's clock at each write, library wait and look."""
        stamps = np.zeros(len(self.address), np.int64)
        stamped = self.each(lambda step: step.stores or step.polls)
        stamps[stamped] = np.frombuffer(b"".join([log.stamps for log in self.logs]), np.int64)
        stamps[self.looks[:, ROW]] = self.looks[:, STAMP]
        return stamps

    @cached_property
    def looks(self) -> Integers:
        """Every log's `looks`, with rows of this table for positions."""
        tables = [np.frombuffer(log.looks, np.int64).reshape(-1, VALUE + 1) for log in self.logs]
        looks = np.concatenate(tables)
        looks[:, ROW] += np.repeat(self.first_row[:-1], [len(table) for table in tables])
        return looks

    @cached_property
    def polls(self) -> Array:
        """Whether each row is a load by which its core waits for another."""
        polls = self.each(lambda step: step.polls)
        if self.waits:
            rows = self.looks[:, ROW]
            polls[rows] = self.each(lambda step: step.stack in self.waits)[rows]
        return polls

    @cached_property
    def folded(self) -> Array:
        """Whether each row stands for many scalar accesses."""
        return self.each(lambda step: bool(step.folds))

    @property
    def any_folded(self) -> bool:
        return any(step.folds for step in self.steps)

    def each(self, attribute: Callable[[Step], object]) -> Array:
        """A column computed from each row's step."""
        return np.array([attribute(step) for step in self.steps] or [False])[self.step]

    def by_region(self, rows: Integers) -> Iterator[tuple[Region, Integers]]:
        """Split `rows` by step: its GM region, and the positions in `rows` that have it."""
        steps = self.step[rows]
        order = np.argsort(steps, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(steps[order])) + 1):
            if len(group):
                yield self.region(rows[group[0]]), group

    def runs(self, rows: Integers) -> tuple[Integers, Integers, Integers]:
        """The byte runs of `rows`: each one's position in `rows`, start and end."""
        parts = [(np.zeros(0, np.int64),) * 3]
        for region, group in self.by_region(rows):
            starts, lengths = region.runs()
            at = self.address[rows[group], None] + starts
            parts.append((np.repeat(group, len(starts)), at.ravel(), (at + lengths).ravel()))
        owner, start, end = map(np.concatenate, zip(*parts))
        return owner, start, end

    def step_of(self, row: int) -> Step:
        return self.steps[int(self.step[row])]

    def region(self, row: int) -> Region:
        region = self.step_of(row).gm
        assert region is not None
        return region

    def site(self, row: int) -> Site:
        step = self.step_of(row)
        action = "atomic" if step.atomic else "write" if step.stores else "read"
        site = replace(step.site(action), time=int(self.time[row]))
        return site.on(self.grid.core(int(self.actor[row])))

    def _column(self, column: int, size: Callable[[Summary], int]) -> Integers:
        """A column of every log's `Summary.accesses`, joined into one.

        Its values index a table of each summary's own, which has `size` rows. They are renumbered
        for those tables laid end to end.
        """
        columns, base = {}, 0
        for key, summary in self.summaries.items():
            columns[key] = summary.accesses[:, column] + base
            base += size(summary)
        return np.concatenate([columns[id(log.summary)] for log in self.logs])
