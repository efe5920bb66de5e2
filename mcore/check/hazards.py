"""Conflicting accesses to the private buffers of one core, exact to the byte."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from mcore.check.advice import describe_race, order_pipes
from mcore.check.clocks import Clock, PipeClocks
from mcore.findings import Finding
from mcore.region import Integers, Region
from mcore.trace import Pipe, Step, Trace

_PAGE_BITS = 10
_CROWD = 32
_THRONG = 128
"""An access that overlaps more others than this is late: it finds its rivals as it runs."""
_AUTO_SYNCED = {
    (Pipe.V, Pipe.V),
    *((Pipe.S, pipe) for pipe in (Pipe.V, Pipe.MTE2, Pipe.MTE3)),
    *((pipe, Pipe.S) for pipe in (Pipe.V, Pipe.MTE2, Pipe.MTE3)),
}


class Doubt(NamedTuple):
    """A race, unless a round trip of flags through other cores orders each of its cases."""

    finding: Finding
    pipe: int
    """The pipe of the earlier access."""
    cases: Integers
    """A row for each: the earlier access's time, the later one's, and the later one's clock."""


class _Access:
    """One operand of one step. Only its latest execution can race with what comes next."""

    __slots__ = ("apart", "crowd", "late", "pipe", "region", "rivals", "step", "time", "writes")

    def __init__(self, step: Step, region: Region, writes: bool) -> None:
        self.step = step
        self.pipe = int(step.pipe)
        self.region = region
        self.writes = writes
        self.time = 0
        self.crowd = _CROWD
        """How many rivals it may have before they are reviewed; -1 if that is needed every time."""
        self.late = False
        """Whether it is left out of the pages, and so is found only in `Hazards._recent`."""
        self.apart: set[_Access] = set()
        self.rivals: dict[_Access, tuple[int, int] | None] = {}
        """Accesses that may conflict with it, and the shared bytes once they are known."""


class Hazards:
    def __init__(self, clocks: PipeClocks, trace: Trace) -> None:
        self._clocks = clocks
        self._rules = trace.rules
        self._last_times = cache(lambda: {step: time for time, step in enumerate(trace.steps, 1)})
        self._operands: dict[object, list[_Access]] = {}
        self._pages: dict[tuple[str, int, bool], list[_Access]] = defaultdict(list)
        self._recent: dict[str, dict[tuple[int, bool, bool], dict[_Access, None]]] = {}
        """By memory, then by pipe, writing and lateness, in order of time: the late accesses, and
        those that a late one may not have among its rivals."""
        self._races: dict[tuple[_Access, _Access], int] = defaultdict(int)
        self._doubts: dict[tuple[_Access, _Access], list[Clock]] = defaultdict(list)
        self.auto_syncs: list[tuple[int, int, int]] = []
        """The edges that auto-sync adds: a time, a pipe, and the pipe that waits for it."""
        self.last_take = 0
        """When the core last waited for another."""

    def work(self, step: Step, time: int) -> None:
        """Check an instruction against earlier ones, adding the edges that auto-sync would."""
        operands = self._operands.get(step)
        if operands is None:
            operands = self._operands[step] = [
                self._register(step, region, writes)
                for regions, writes in ((step.reads, False), (step.writes, True))
                for region in regions
                if region.memory != "GM"
            ]
        self._check(operands, time)

    def scalars(self, step: Step, offsets: list[int], time: int) -> None:
        """Check one site's share of an unbroken run of scalar accesses, as one access."""
        key = step, *offsets
        operands = self._operands.get(key)
        if operands is None:
            (element,) = step.reads + step.writes
            if len(offsets) == 1:
                region = element.replace(offset=offsets[0])
            else:
                region = element.replace(
                    shape=[len(offsets)], strides=None, index=np.array(offsets)
                )
            operands = self._operands[key] = [self._register(step, region, bool(step.writes))]
        self._check(operands, time)

    def _register(self, step: Step, region: Region, writes: bool) -> _Access:
        access = _Access(step, region, writes)
        scalar = step.pipe == Pipe.S
        memory, lo, hi = region.memory, region.lo, region.hi
        pages = range(lo >> _PAGE_BITS, ((hi - 1) >> _PAGE_BITS) + 1)
        # The hardware orders the scalar unit's accesses among themselves.
        sides = (False,) if scalar else (False, True)
        near = chain.from_iterable([self._pages[memory, p, side] for p in pages for side in sides])
        others = [o for o in dict.fromkeys(near) if o.region.lo < hi and lo < o.region.hi]
        homes = [self._pages[memory, page, scalar] for page in pages]
        access.late = max(map(len, homes if scalar else [others]), default=0) > _THRONG
        for other in others:
            if writes or other.writes:
                if other.writes or other.pipe != Pipe.S:
                    access.rivals[other] = None
                # A scalar read is over before the next instruction is issued.
                if (writes or not scalar) and access.late:
                    other.crowd = -1
                elif writes or not scalar:
                    other.rivals[access] = None
        if access.late:
            self._recent.setdefault(memory, {})
        else:
            for home in homes:
                home.append(access)
        if memory in self._recent:
            access.crowd = -1
        if writes and not scalar:
            access.rivals[access] = None
        return access

    def _check(self, operands: list[_Access], time: int) -> None:
        known, reviewed = self._clocks.known, False
        for access in operands:
            start = known[access.pipe]
            if len(access.rivals) > access.crowd:
                self._review(access)
                reviewed = True
            for earlier in access.rivals:
                if earlier.time > start[earlier.pipe]:
                    self._resolve(access, time)
                    break
        for access in operands:
            access.time = time
        if reviewed:
            for access in operands:
                if access.crowd < 0 and (access.writes or access.pipe != Pipe.S):
                    lists = self._recent[access.region.memory]
                    recent = lists.setdefault((access.pipe, access.writes, access.late), {})
                    recent[access] = recent.pop(access, None)

    def _review(self, access: _Access) -> None:
        """Forget the rivals that cannot matter again, and add the late ones that have run since."""
        start, last = self._clocks.known[access.pipe], self._last_times()
        access.rivals = rivals = {
            earlier: shared
            for earlier, shared in access.rivals.items()
            if earlier.time > start[earlier.pipe]
            or not (earlier.late or last[earlier.step] <= earlier.time)
        }
        if access.crowd >= 0:
            access.crowd = 2 * len(rivals) + _CROWD
            return
        lo, hi = access.region.lo, access.region.hi
        for (pipe, writes, late), recent in self._recent[access.region.memory].items():
            if (
                (late or access.late)
                and (writes or access.writes)
                and not pipe == access.pipe == Pipe.S
            ):
                since = max(start[pipe], access.time - 1)
                for earlier in reversed(recent):
                    if earlier.time <= since:
                        break
                    theirs = earlier.region
                    if theirs.lo < hi and lo < theirs.hi and earlier not in access.apart:
                        rivals.setdefault(earlier)

    def _resolve(self, access: _Access, time: int) -> None:
        """Look closely at the earlier accesses that `access` is not ordered after."""
        clocks, step = self._clocks, access.step
        for earlier, shared in list(access.rivals.items()):
            if earlier.time <= clocks.known[access.pipe][earlier.pipe]:
                continue
            if shared is None:
                shared = access.rivals[earlier] = access.region.overlap(earlier.region)
            if shared is None:
                del access.rivals[earlier]
                if earlier.late or access.late:
                    access.apart.add(earlier)
            elif self._rules.auto_sync and (earlier.pipe, access.pipe) in _AUTO_SYNCED:
                clocks.learn(access.pipe, clocks.finished(earlier.pipe))
                self.auto_syncs.append((time, earlier.pipe, access.pipe))
            elif step.unit_flag and earlier.step.unit_flag and earlier.pipe != access.pipe:
                continue  # Their fractals of L0C order them, or `UnitFlags` reports why not.
            elif not (step.chained and earlier.pipe == access.pipe):
                if earlier.time > self.last_take:
                    self._races[earlier, access] += 1
                else:
                    case = earlier.time, time, *clocks.known[access.pipe]
                    self._doubts[earlier, access].append(case)

    def findings(self) -> Iterator[Finding]:
        """One finding for each pair of sites, however many of their operands collide."""
        seen, counts = set(), Counter[object]()
        examples: dict[object, tuple[_Access, _Access]] = {}
        for (first, second), count in self._races.items():
            if (first.step, second.step) not in seen:
                seen.add((first.step, second.step))
                sites = first.step.stack, second.step.stack
                examples.setdefault(sites, (first, second))
                counts[sites] += count
        return (_race(*pair, counts[sites]) for sites, pair in examples.items())

    def doubts(self) -> list[Doubt]:
        return [
            Doubt(_race(first, second, 1), first.pipe, np.array(cases))
            for (first, second), cases in self._doubts.items()
        ]


def _race(first: _Access, second: _Access, count: int) -> Finding:
    memory, shared = second.region.memory, first.region.overlap(second.region)
    assert shared is not None
    owner = second.region.owner or first.region.owner
    return Finding(
        "pipe-race",
        describe_race(first.step, first.writes, second.step, second.writes, memory),
        tuple(a.step.site("write" if a.writes else "read") for a in (first, second)),
        f"bytes {shared[0]}..{shared[1]} of {memory}" + (f", {owner}" if owner else ""),
        order_pipes(first.step.pipe, second.step.pipe),
        count=count,
    )
