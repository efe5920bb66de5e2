"""One pass over a trace: the core's own findings, and what the checks between cores need.

A summary holds no GM address, so every actor with the same trace shares it.
"""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from mcore.check.clocks import PIPES, Clock, PipeClocks, raised, taken_lane
from mcore.check.flags import Flags
from mcore.check.hazards import Doubt, Hazards
from mcore.check.unit_flags import UnitFlags
from mcore.findings import Finding, merge
from mcore.region import Integers
from mcore.trace import Kind, Pipe, Rules, Step, Trace


class Signal(NamedTuple):
    """A cross-core POST or TAKE, with the work that a POST announces as finished."""

    time: int
    step: Step
    clock: Clock


class Summary(NamedTuple):
    rules: Rules
    findings: list[Finding]
    doubts: list[Doubt]
    instructions: int
    signals: list[Signal]
    balance: dict[tuple[int, int], int]
    """How often each (flag, mode) is posted, and under mode -1 how often the flag is taken."""
    lead: int
    """The most by which posts in modes 0 and 1 run ahead of the same core's takes."""
    gm_steps: list[Step]
    """The distinct steps that touch GM."""
    accesses: Integers
    """A row for each GM access: its index in `gm_steps`, its time and its row in `clocks`."""
    extents: Integers
    """A row for each GM access: `lo`, `hi`, whether it writes, and its alignment less one."""
    clocks: Integers
    program: Any = None
    """The trace as the timing model sees it, on a device that profiles."""


def summarise(trace: Trace, auto_syncs: list[tuple[int, int, int]] | None = None) -> Summary:
    """`auto_syncs`, if given, is extended by `Hazards.auto_syncs`."""
    rules, counts = trace.rules, Counter(trace.steps)
    stalls = [step.pipe for step in counts if step.kind == Kind.TAKE and step.pipe != Pipe.S]
    clocks = PipeClocks(taken_lane(max(stalls)) + 1 if stalls else PIPES)
    flags, hazards = Flags(clocks), Hazards(clocks, trace)
    units = UnitFlags(clocks)
    known, issued = clocks.known, clocks.issued
    gm_steps = [step for step in counts if step.gm is not None]
    gm_index = {step: index for index, step in enumerate(gm_steps)}
    accesses: list[int] = []
    starts: dict[Clock, int] = {}
    signals: list[Signal] = []
    offsets = iter(memoryview(trace.offsets).cast("q"))
    scalars: dict[Step, list[int]] = defaultdict(list)
    local = rules.check and not rules.in_order
    ordered_pipe = Pipe.V if rules.arch == 3510 else None
    work, set_flag, wait_flag, scalar, cached = (
        Kind.WORK,
        Kind.SET,
        Kind.WAIT,
        Kind.SCALAR,
        Kind.CACHED,
    )

    def settle_scalars(time: int) -> None:
        for step, run in scalars.items():
            if local:
                hazards.scalars(step, run, time)
        issued[Pipe.S] = time
        scalars.clear()

    for time, step in enumerate(trace.steps, 1):
        kind, pipe = step.kind, step.pipe
        if kind is scalar:
            scalars[step].append(next(offsets))
            continue
        if scalars and kind is not cached:
            settle_scalars(time - 1)
        if kind is set_flag:
            if not rules.in_order:
                flags.set(step)
        elif kind is wait_flag:
            if not rules.in_order:
                flags.wait(step, time)
        elif kind is work or step.gm is not None:
            if step.unit_flag:
                units.work(step, time)
            if local and kind is work:
                hazards.work(step, time)
            if step.gm is not None:
                accesses += gm_index[step], time, starts.setdefault(known[pipe], len(starts))
            if kind is work:
                issued[pipe] = time
                if rules.in_order:
                    clocks.drain()
                elif pipe is ordered_pipe:
                    clocks.barrier(pipe)
        elif kind is Kind.BARRIER:
            if step.unit_flag:
                units.clear()
            clocks.barrier(pipe)
        elif kind is Kind.DRAIN:
            clocks.drain()
        else:
            if kind is Kind.TAKE:
                hazards.last_take = time
            if kind is Kind.TAKE and pipe != Pipe.S:
                issued[taken_lane(pipe)] = time
                known[pipe] = raised(known[pipe], taken_lane(pipe), time)
            signals.append(Signal(time, step, clocks.finished(pipe)))
    settle_scalars(len(trace.steps))
    flags.finish(trace.complete)
    if auto_syncs is not None:
        auto_syncs += hazards.auto_syncs

    rows = np.array(accesses, np.int64).reshape(-1, 3)
    extents = [(s.gm.lo, s.gm.hi, s.stores, s.gm.align - 1) for s in gm_steps if s.gm is not None]
    return Summary(
        rules,
        merge([*flags.findings, *units.findings(trace.complete), *hazards.findings()]),
        hazards.doubts(),
        sum(count for step, count in counts.items() if step.reads or step.writes),
        signals,
        *_balance(signals),
        gm_steps,
        rows,
        np.array(extents, np.int64).reshape(-1, 4)[rows[:, 0]],
        np.array(list(starts), np.int64).reshape(-1, len(issued)),
    )


def _balance(signals: list[Signal]) -> tuple[dict[tuple[int, int], int], int]:
    balance: dict[tuple[int, int], int] = defaultdict(int)
    lead = 0
    for _, step, _ in signals:
        mode = step.mode if step.kind == Kind.POST else -1
        balance[step.flag, mode] += 1
        if mode in (0, 1):
            lead = max(lead, balance[step.flag, mode] - balance.get((step.flag, -1), 0))
    return dict(balance), lead
