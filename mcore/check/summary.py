"""One pass over a trace: the core's own findings, and what the checks between cores need.

A summary holds no GM address, so every actor with the same trace shares it.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.check import loop_skipping
from mcore.check.clocks import PIPES, Clock, PipeClocks, raised, wait_component
from mcore.check.flags import FlagChecker
from mcore.check.hazards import DeferredRace, FirstHazards, Hazards
from mcore.check.listing import Listing, listing_of
from mcore.check.loop_skipping import Move, Recorder
from mcore.check.unit_flags import UnitFlagChecker
from mcore.chip import PARTNER_BUFFERS
from mcore.findings import Finding, merge
from mcore.region import Integers, Region
from mcore.trace import Kind, Rules, Step, Trace

_ACCESSES_PER_STEP = 4
"""Retiming this many accesses takes about as long as running one step."""


class Signal(NamedTuple):
    """A cross-core set or wait. A set's `clock` is the work that it announces as finished."""

    time: int
    step: Step
    clock: Clock


class Summary(NamedTuple):
    """All that the host keeps of one trace."""

    rules: Rules
    findings: list[Finding]
    deferred_races: list[DeferredRace]
    instructions: int
    """How many steps touch memory."""
    informed: bool
    """Whether any step brings data to the scalar unit."""
    signals: list[Signal]
    cross_sets: dict[tuple[int, int], int]
    """By flag and mode, how often the core sets a cross-core flag."""
    cross_waits: dict[int, int]
    """By flag, how often the core waits for one."""
    lead: int
    """The most by which the core's sets of a flag in mode 0 or 1 run ahead of its own waits."""
    gm_steps: list[Step]
    """The distinct steps that touch GM."""
    accesses: Integers
    """A row for each GM access: its index in `gm_steps`, its time and its row in `clocks`."""
    extents: Integers
    """A row for each GM access: `lo`, `hi`, whether it writes, and its alignment less one."""
    clocks: Integers
    """The vector clocks at which GM accesses start, one to a row."""
    posted: list[Region]
    """The distinct writes to the buffers of other cores."""
    program: Any = None
    """The trace as the timing model sees it, on a device that profiles."""


def summarise(trace: Trace) -> Summary:
    return Analysis(listing_of(trace), trace.rules).summary(trace.complete)


class Analysis:
    """The checker's pass over a listing, a `loop_skipping.Pass`. The constructor runs it."""

    def __init__(self, listing: Listing, rules: Rules, search: type[Hazards] = Hazards) -> None:
        self._listing, self._rules = listing, rules
        stalls = [
            s.pipe for s in listing.steps if s.kind is Kind.CROSS_WAIT and s.pipe is not Pipe.S
        ]
        width = wait_component(max(stalls)) + 1 if stalls else PIPES
        self._clocks = clocks = PipeClocks(width)
        self._flags = FlagChecker(clocks, listing.steps)
        self._units = UnitFlagChecker(clocks, listing.steps)
        self._local = rules.check and not rules.in_order
        self.hazards = search(clocks, listing.steps if self._local else [], rules.auto_sync)
        self._now = 0
        self._start = clocks.known[Pipe.S]
        """The clock at which the latest GM access started."""
        self._starts = Recorder(labels=0, times=1 + width)
        """Each change of `_start`: its time, and the new clock."""
        self._starts.add((0, *self._start))
        self._signals = Recorder(labels=0, times=1 + width)
        self.recorders = [self._starts, self._signals, *self.hazards.recorders]
        self.size = len(self.hazards.accesses) // _ACCESSES_PER_STEP
        loop_skipping.run(self, listing.order)

    def run(self, start: int, stop: int) -> None:
        steps, order = self._listing.steps, self._listing.order[start:stop].tolist()
        flags, in_order = self._flags, self._rules.in_order
        set_flag, wait_flag, work = Kind.SET, Kind.WAIT, Kind.WORK
        for time, step in enumerate(map(steps.__getitem__, order), start + 1):
            kind = step.kind
            if kind is set_flag:
                if not in_order:
                    flags.set(step, time)
            elif kind is wait_flag:
                if not in_order:
                    flags.wait(step, time)
            elif kind is work or step.reads or step.writes:
                self._work(step, time)
            else:
                self._synchronise(step, time)
        self._now = stop

    def _work(self, step: Step, time: int) -> None:
        clocks, pipe, rules = self._clocks, step.pipe, self._rules
        if step.unit_flag:
            self._units.work(step, time)
        if self._local:
            self.hazards.check(step, time)
        if step.gm is not None and clocks.known[pipe] != self._start:
            self._start = clocks.known[pipe]
            self._starts.add((time, *self._start))
        clocks.issued[pipe] = time
        if rules.in_order:
            clocks.drain()
        elif rules.arch.register_vectors and pipe is Pipe.V:
            clocks.barrier(pipe)

    def _synchronise(self, step: Step, time: int) -> None:
        clocks, kind, pipe = self._clocks, step.kind, step.pipe
        if kind is Kind.BARRIER:
            if step.unit_flag:
                self._units.clear()
            clocks.barrier(pipe)
        elif kind is Kind.DRAIN:
            clocks.drain()
        else:
            if kind is Kind.CROSS_WAIT:
                self.hazards.last_cross_wait = time
            if kind is Kind.CROSS_WAIT and pipe is not Pipe.S:
                clocks.issued[wait_component(pipe)] = time
                clocks.known[pipe] = raised(clocks.known[pipe], wait_component(pipe), time)
            self._signals.add((time, *clocks.finished(pipe)))

    def retime(self, move: Move) -> object:
        (self._now,), self._start = move([self._now]), tuple(move(self._start))
        self._clocks.retime(move)
        self.hazards.retime(move)
        return self._flags.retime(move), self._units.retime(move)

    def _races(self) -> list[Finding]:
        """The races in private buffers. If there are several, a second pass finds the causes."""
        races = list(self.hazards.findings())
        if len(races) < 2:
            return races
        first = Analysis(self._listing, self._rules, FirstHazards).hazards.findings()
        causes = {race.identity() for race in first}
        return [replace(race, implied=race.identity() not in causes) for race in races]

    def summary(self, complete: bool) -> Summary:
        steps, order, times, instructions = self._listing
        self._flags.finish(complete)
        findings = [*self._flags.findings, *self._units.findings(complete)]
        rows = self._signals.rows()
        signals = [
            Signal(time, steps[index], tuple(clock))
            for index, (time, *clock) in zip(order[rows[:, 0] - 1].tolist(), times[rows].tolist())
        ]
        gm_steps = [step for step in steps if step.gm is not None]
        in_gm = np.array([step.gm is not None for step in steps], bool)
        at, starts = np.flatnonzero(in_gm[order]), self._starts.rows()
        accesses = np.empty((len(at), 3), np.int64)
        accesses[:, 0], accesses[:, 1] = (in_gm.cumsum() - 1)[order[at]], times[at + 1]
        accesses[:, 2] = starts[:, 0].searchsorted(at + 1, "right") - 1
        extents = [(s.gm.lo, s.gm.hi, s.stores, s.gm.align - 1) for s in steps if s.gm is not None]
        return Summary(
            self._rules,
            merge([*findings, *self._races()]),
            self.hazards.deferred_races(times),
            instructions,
            any(step.informs for step in steps),
            signals,
            *_count(signals),
            gm_steps,
            accesses,
            np.array(extents, np.int64).reshape(-1, 4).take(accesses[:, 0], axis=0),
            times[starts[:, 1:]],
            [r for step in steps for r in step.writes if r.memory in PARTNER_BUFFERS],
        )


def _count(signals: list[Signal]) -> tuple[dict[tuple[int, int], int], dict[int, int], int]:
    """A summary's `cross_sets`, `cross_waits` and `lead`."""
    sets: dict[tuple[int, int], int] = defaultdict(int)
    waits: dict[int, int] = defaultdict(int)
    lead = 0
    for _, step, _ in signals:
        if step.kind is Kind.CROSS_WAIT:
            waits[step.flag] += 1
            continue
        sets[step.flag, step.mode] += 1
        if step.mode in (0, 1):
            lead = max(lead, sets[step.flag, step.mode] - waits[step.flag])
    return dict(sets), dict(waits), lead
