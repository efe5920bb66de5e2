"""A trace as a graph: the work of each pipe, and what it waits for.

A program holds no GM address and no figure of the chip's speed. It is built once for each distinct
trace, in the worker that has the trace.
"""

from collections import defaultdict, deque
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from mcore.check.summary import Summary, summarise
from mcore.findings import NOWHERE, Stack
from mcore.region import Integers, Region
from mcore.timing.banks import bank_cycles
from mcore.trace import Kind, Pipe, Step, Trace

RUN, MOVE, WAIT, STREAM, FOLLOW, POST, TAKE, BEGIN = range(8)
"""What a node does. It occupies its pipe (RUN) or also GM (MOVE). It waits for the end of its
source (WAIT), for the pieces of L0C that its source passes on one by one (STREAM), or for its
source on S to let later instructions be issued (FOLLOW). It sets or takes a cross-core flag. Or it
starts a block."""

PIPE, ROLE, OPERATION, SOURCE, ISSUED, COUNT = range(6)
"""The columns of a node. ISSUED counts the steps issued up to it, and COUNT its scalar accesses."""

_S = int(Pipe.S)
_SPINS = (Kind.POLL, Kind.DIRECT, Kind.FLUSH)


class Operation(NamedTuple):
    """What the model keeps of a step."""

    name: str
    stack: Stack = NOWHERE
    kind: Kind = Kind.DRAIN
    pipe: Pipe = Pipe.S
    cycles: float = 0
    conflict_cycles: float = 0
    """What bank conflicts add to `cycles`."""
    nbytes: int = 0
    memory: str = ""
    """The buffer that it writes, or else GM."""
    in_gm: bool = False
    flag: int = 0
    mode: int = 0


class Program(NamedTuple):
    key: bytes
    """Equal for traces that differ at most in how often they polled GM."""
    operations: list[Operation]
    nodes: Integers
    rows: Integers
    """For each MOVE, its position among the trace's GM accesses."""
    footprint: dict[str, int]
    """The bytes of each private buffer that its operands span."""


def summarise_and_build(trace: Trace) -> Summary:
    """A summary with its `program`."""
    # The edges that auto-sync adds come from the search for hazards, wanted or not.
    rules = trace.rules._replace(check=trace.rules.check or trace.rules.auto_sync)
    auto_syncs: list[tuple[int, int, int]] = []
    summary = summarise(trace._replace(rules=rules), auto_syncs)
    findings = summary.findings if trace.rules.check else []
    return summary._replace(findings=findings, program=_Builder(trace).build(auto_syncs))


class _Builder:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._steps = {step: index for index, step in enumerate(dict.fromkeys(trace.steps), 1)}
        self._nodes: list[int] = [_S, BEGIN, 0, 0, 0, 0]
        self._count = 1
        self._issued = 0
        self._last = [0] * len(Pipe)
        """Each pipe's latest node."""
        self._awaited = [[0] * len(Pipe) for _ in Pipe]
        """For each pipe, the latest node of every other that it has waited for."""
        for awaited in self._awaited[1:]:
            awaited[_S] = -1
        self._streamed: dict[tuple[int, int, int], int] = {}

    def build(self, auto_syncs: list[tuple[int, int, int]]) -> Program:
        trace, index, add, wait, last = self._trace, self._steps, self._add, self._wait, self._last
        in_order, work, scalar = trace.rules.in_order, Kind.WORK, Kind.SCALAR
        set_flag, wait_flag = Kind.SET, Kind.WAIT
        flags: dict[tuple[Pipe, Pipe, int], deque[int]] = defaultdict(deque)
        synced = defaultdict(list)
        for time, source, target in auto_syncs:
            synced[time].append((source, target))
        rows: list[int] = []
        row = scalars = first_scalar = 0
        spinning = False

        for time, step in enumerate([*trace.steps, Step(Kind.DRAIN)], 1):
            kind, operation = step.kind, index.get(step, 0)
            if scalars and kind is not scalar and kind is not Kind.CACHED:
                for source, target in synced.pop(time - 1, ()):
                    wait(target, last[source], first_scalar)
                add(_S, RUN, first_scalar, 0, scalars)
                scalars = 0
            if kind is scalar:
                first_scalar = first_scalar if scalars else operation
                scalars += 1
                spinning = False
                continue
            # How often a core polls depends on the host, so a run of polls counts as its first.
            was_spinning, spinning = spinning, kind in _SPINS and not step.writes
            if spinning and was_spinning:
                row += 1
                continue
            self._issued += 1
            if kind is set_flag:
                flags[step.pipe, step.target, step.flag].append(last[step.pipe])
            elif kind is wait_flag:
                if pending := flags[step.pipe, step.target, step.flag]:
                    wait(step.target, pending.popleft(), operation)
            elif kind is work or step.gm is not None:
                if kind is work and time in synced:
                    for source, target in synced[time]:
                        wait(target, last[source], operation)
                if step.unit_flag:
                    self._stream(step, operation)
                add(step.pipe, RUN if step.gm is None else MOVE, operation, 0, 0)
                if step.gm is not None:
                    rows.append(row)
                    row += 1
                if in_order:
                    self._drain(operation)
            elif kind is Kind.BARRIER:
                wait(step.pipe, last[step.pipe], operation)
            elif kind is Kind.DRAIN:
                self._drain(operation)
            else:
                add(step.pipe, POST if kind is Kind.POST else TAKE, operation, 0, 0)
        add(_S, RUN, 0, 0, 0)
        return self._finish(rows)

    def _add(self, pipe: int, role: int, operation: int, source: int, count: int) -> None:
        last, awaited = self._last, self._awaited[pipe]
        if pipe and awaited[_S] < last[_S]:
            awaited[_S] = last[_S]
            self._nodes += pipe, FOLLOW, 0, last[_S], self._issued, 0
            self._count += 1
        self._nodes += pipe, role, operation, source, self._issued, count
        last[pipe] = self._count
        self._count += 1

    def _wait(self, pipe: int, source: int, operation: int) -> None:
        """Stall `pipe` until `source` ends, unless it already waits for that."""
        other, awaited = self._nodes[6 * source], self._awaited[pipe]
        if other != _S and awaited[other] < source:
            self._add(pipe, WAIT, operation, source, 0)
            awaited[other] = self._last[pipe] if other == pipe else source

    def _drain(self, operation: int) -> None:
        for source in self._last[1:]:
            self._wait(_S, source, operation)

    def _stream(self, step: Step, operation: int) -> None:
        """With unit flags, M and FIX wait for each other's work on the same part of L0C."""
        pipe = int(step.pipe)
        region = next(r for r in step.writes + step.reads if r.memory == "L0C")
        for key, source in list(self._streamed.items()):
            other, lo, hi = key
            if other != pipe and lo < region.hi and region.lo < hi:
                self._add(pipe, STREAM, operation, source, 0)
                del self._streamed[key]
        follows = self._awaited[pipe][_S] < self._last[_S]
        self._streamed[pipe, region.lo, region.hi] = self._count + follows

    def _finish(self, rows: list[int]) -> Program:
        nodes = np.array(self._nodes, np.int64).reshape(-1, 6)
        used, nodes[:, OPERATION] = np.unique(nodes[:, OPERATION], return_inverse=True)
        every, arch = list(self._steps), self._trace.rules.arch
        steps = [every[index - 1] for index in used[1:].tolist()]
        tags = b"".join([step.tag for step in steps])
        return Program(
            blake2b(tags + nodes.tobytes(), digest_size=16).digest(),
            [Operation("launch"), *(_describe(step, arch) for step in steps)],
            nodes,
            np.array(rows, np.int64),
            _footprint(every, self._trace.offsets),
        )


def _describe(step: Step, arch: int) -> Operation:
    regions: tuple[Region, ...] = step.writes[:1] + step.reads[:1]
    conflicts = 0.0
    if step.kind is Kind.WORK and step.pipe is Pipe.V:
        conflicts = max(bank_cycles(step.reads, step.writes, arch) - step.cycles, 0)
    moved = (step.gm,) if step.gm is not None and step.stores else regions
    return Operation(
        step.name,
        step.stack,
        step.kind,
        step.pipe,
        step.cycles,
        conflicts,
        max([region.nbytes for region in moved], default=0),
        regions[0].memory if regions else "",
        step.gm is not None,
        step.flag,
        step.mode,
    )


def _footprint(steps: list[Step], offsets: bytes) -> dict[str, int]:
    spans = defaultdict(set)
    for step in steps:
        for region in step.reads + step.writes:
            if region.memory != "GM" and step.kind is Kind.WORK:
                spans[region.memory].add((region.lo, region.hi))
    for block in np.unique(np.frombuffer(offsets, np.int64) // 32).tolist() if offsets else ():
        spans["UB"].add((32 * block, 32 * block + 32))
    footprint = {}
    for memory, each in spans.items():
        total = reached = 0
        for lo, hi in sorted(each):
            total, reached = total + max(hi - max(lo, reached), 0), max(reached, hi)
        footprint[memory] = total
    return footprint
