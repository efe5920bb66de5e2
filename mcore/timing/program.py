"""A trace as a graph: the work of each pipe, and what it waits for.

A program holds no GM address and no figure of the chip's speed. It is built once for each distinct
trace, in the worker that has the trace.

The scalar accesses that one site makes between two other steps, its *share*, are one node. So it
makes no difference which of them the trace has folded.
"""

import pickle
from collections import defaultdict
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from mcore.arch import Arch, Pipe
from mcore.check import loop_skipping
from mcore.check.listing import Listing, listing_of
from mcore.check.loop_skipping import Move, Recorder
from mcore.check.pairing import FLIP, PipeFlags, UnitFlags
from mcore.check.summary import Analysis, Summary
from mcore.chip import BLOCK, SPECIAL_REGISTERS
from mcore.findings import NOWHERE, Stack
from mcore.region import Integers, Region
from mcore.timing.banks import conflict_cycles
from mcore.trace import Kind, Reservation, Rules, Step, Trace

RUN, MOVE, WAIT, STREAM, FOLLOW, CROSS_SET, CROSS_WAIT, BEGIN = range(8)
"""A node's role. Code compares roles by their order, too.

RUN         occupies its pipe.
MOVE        occupies its pipe, and transfers to or from GM.
WAIT        waits for the end of its source node.
STREAM      waits for the fractals of L0C that its source passes on, one by one, by unit flags.
FOLLOW      waits for its source on S, which holds back the issue of later instructions.
CROSS_SET   sets a cross-core flag.
CROSS_WAIT  waits for a cross-core flag.
BEGIN       starts a block.
"""

PIPE, ROLE, OPERATION, ISSUED, COUNT, SOURCE = range(6)
"""The columns of a node. OPERATION is an index into `Program.operations`. ISSUED counts the issue
slots up to the node, and COUNT its scalar accesses. SOURCE is the node that it waits for."""

_COLUMNS = 6
_S = int(Pipe.S)
_SPINS = (Kind.DIRECT, Kind.FLUSH)
_CALL_SLOTS = 4
"""The issue slots of an instruction, whose operands go into registers first. A flag takes one."""
_MASK_SLOTS = 4
"""The further slots of a count form on the 910B, which sets and restores the mode and mask."""
_QUEUE_SLOTS = 10
"""The slots of a queue's flag, for which its call finds a buffer and an event id."""


class Operation(NamedTuple):
    """What the timing model keeps of a step."""

    name: str
    stack: Stack = NOWHERE
    kind: Kind = Kind.DRAIN
    pipe: Pipe = Pipe.S
    cycles: float = 0
    conflict_cycles: float = 0
    """What bank conflicts add to `cycles`."""
    nbytes: int = 0
    memory: str = ""
    """The memory of its first write, or else of its first read."""
    in_gm: bool = False
    flag: int = 0
    mode: int = 0
    passes: int = 0
    guards: Reservation | None = None
    writes: bool = False
    switches_mode: bool = False


class Program(NamedTuple):
    """One trace as a table of nodes, in program order."""

    digest: bytes
    """Equal for traces that differ at most in how often they polled GM."""
    operations: list[Operation]
    nodes: Integers
    rows: Integers
    """For each MOVE, its position among the trace's GM accesses."""
    leaders: Integers
    """For each GM access, the position of the first of its share, or else its own."""
    footprint: dict[str, int]
    """The bytes of each private buffer that the program's operands span."""
    reservations: tuple[Reservation, ...] = ()
    pickled_listing: bytes = b""
    """What the program was built from. Only a search for advice needs it again."""


def summarise_and_build(trace: Trace) -> Summary:
    """The checker's summary of a trace, with its `program` filled in."""
    listing = listing_of(trace)
    summary = analyse(listing, trace.rules, trace.complete)
    program = summary.program._replace(
        reservations=tuple(dict.fromkeys(trace.reservations)),
        pickled_listing=pickle.dumps(listing, pickle.HIGHEST_PROTOCOL),
    )
    return summary._replace(program=program)


def analyse(listing: Listing, rules: Rules, complete: bool = True) -> Summary:
    # Only the search for hazards finds the edges that auto-sync adds, so it runs with checks off.
    analysis = Analysis(listing, rules._replace(check=rules.check or rules.auto_sync))
    summary = analysis.summary(complete)
    program = _program(rules, listing, analysis.hazards.auto_syncs.rows())
    return summary._replace(findings=summary.findings if rules.check else [], program=program)


def _program(rules: Rules, listing: Listing, auto_syncs: Integers) -> Program:
    order, leader = _shares(listing)
    symbols = order << len(Pipe)
    np.bitwise_or.at(symbols, auto_syncs[:, 1] - 1, 1 << auto_syncs[:, 0])
    if rules.auto_sync and not rules.arch.register_vectors:
        symbols[_after_same_buffer(listing)] |= 1 << Pipe.V
    # How often a core polls depends on the host, so a run of polls counts as its first.
    spins = listing.each(lambda step: step.kind in _SPINS and not step.writes)
    kept = leader == np.arange(len(leader))
    kept[1:] &= ~(spins[1:] & spins[:-1])
    nodes = _Builder(listing.steps, symbols[kept], rules).finish()

    in_gm, moves = listing.each(lambda step: step.gm is not None), nodes[:, ROLE] == MOVE
    accesses = np.array([step.accesses for step in listing.steps], np.int64)[listing.order]
    nodes[moves, COUNT] = np.bincount(leader, accesses, len(leader))[kept & in_gm]
    nodes[:, ISSUED] += ((nodes[:, COUNT] - 1) * moves).cumsum()

    is_used = np.bincount(nodes[:, OPERATION]) > 0
    nodes[:, OPERATION] = (is_used.cumsum() - 1)[nodes[:, OPERATION]]
    steps = [step for step, used in zip(listing.steps, is_used[1:]) if used]
    tags = b"".join([step.site_tag for step in steps])
    return Program(
        blake2b(tags + nodes.tobytes(), digest_size=16).digest(),
        [Operation("launch"), *(_describe(step, rules.arch) for step in steps)],
        nodes,
        np.flatnonzero(kept[in_gm]),
        (in_gm.cumsum() - 1)[leader[in_gm]],
        _footprint(listing.steps),
    )


def _after_same_buffer(listing: Listing) -> Integers:
    """The positions of V's instructions that use a buffer which the one before them wrote.

    The compiler does not know a run's offsets, so auto-sync puts a barrier there even if the two
    touch different bytes.
    """
    steps = listing.steps
    at = np.flatnonzero(listing.each(lambda step: step.kind is Kind.WORK and step.pipe is Pipe.V))
    order = listing.order[at]
    pairs, pair = np.unique(order[:-1] * len(steps) + order[1:], return_inverse=True)
    shared = [
        not {r.owner for r in steps[first].writes if r.owner}.isdisjoint(
            r.owner for r in steps[second].reads + steps[second].writes
        )
        for first, second in zip(*np.divmod(pairs, len(steps)))
    ]
    return np.compress(np.array(shared, bool)[pair], at[1:])


def _shares(listing: Listing) -> tuple[Integers, Integers]:
    """For each step in turn, its index in the listing's steps and the position of its node.

    Cached accesses of one share have the same index and position. The listing has folded the rest.
    """
    cached = listing.each(lambda s: s.kind is Kind.CACHED and s.gm is not None and s.gm.size > 0)
    leader, at = np.arange(len(cached)), np.flatnonzero(cached)
    if not len(at):
        return listing.order, leader
    order = np.where(cached, listing.sites(), listing.order)
    keys = np.cumsum(~cached)[at] * len(listing.steps) + order[at]
    _, first, share = np.unique(keys, return_index=True, return_inverse=True)
    leader[at] = at[first][share]
    return order, leader


def _issue_slots(step: Step) -> int:
    """The scalar unit's work for a step, as a multiple of that for a bare flag."""
    if step.kind is Kind.WORK and step.pipe is not Pipe.S:
        return _CALL_SLOTS + _MASK_SLOTS * step.switches_mode
    return _QUEUE_SLOTS if step.name == "queue" else step.kind is not Kind.SCALAR


class _Builder:
    """Makes a program's nodes. It is a `loop_skipping.Pass` whose times are node numbers.

    A symbol is a step's index, followed by a bit for each pipe that auto-sync makes it wait for.
    """

    size = 0

    def __init__(self, steps: list[Step], symbols: Integers, rules: Rules) -> None:
        self._steps, self._symbols, self._in_order = steps, symbols, rules.in_order
        self._slots = [_issue_slots(step) for step in steps]
        self._nodes = Recorder(labels=SOURCE, times=1)
        self._nodes.add((_S, BEGIN, 0, 0, 0, 0))
        self.recorders = [self._nodes]
        self._count = 1
        self._issued = 0
        """The issue slots since the latest node."""
        self._last = [0] * len(Pipe)
        """Each pipe's latest node."""
        self._awaited = [[0] * len(Pipe) for _ in Pipe]
        """For each pipe, the latest node of every other that it has waited for."""
        for awaited in self._awaited[1:]:
            awaited[_S] = -1
        self._flags: PipeFlags[int] = PipeFlags(steps)
        """A set's payload is the latest node of its pipe."""
        self._units: UnitFlags[int] = UnitFlags(steps)
        """A flip's payload is its own node."""

    def finish(self) -> Integers:
        loop_skipping.run(self, self._symbols)
        self._issued += 1
        self._drain(0)
        self._add(_S, RUN, 0)
        nodes = self._nodes.rows()
        nodes[:, ISSUED] = nodes[:, ISSUED].cumsum()
        return nodes

    def run(self, start: int, stop: int) -> None:
        steps, flags, last, pipes = self._steps, self._flags, self._last, len(Pipe)
        set_flag, wait_flag, work, scalar = Kind.SET, Kind.WAIT, Kind.WORK, Kind.SCALAR
        for symbol in self._symbols[start:stop].tolist():
            index, synced = divmod(symbol, 1 << pipes)
            step, operation = steps[index], index + 1
            kind, pipe = step.kind, step.pipe
            self._issued += self._slots[index]
            for source in range(synced.bit_length()):
                if synced >> source & 1:
                    self._wait(pipe, last[source], operation)
            if kind is set_flag:
                flags.set(step, last[pipe])
            elif kind is wait_flag:
                if (node := flags.wait(step)) is not None:
                    self._wait(step.target, node, operation)
            elif kind is work or step.gm is not None:
                self._work(step, operation)
            elif kind is scalar:
                self._add(_S, RUN, operation, count=step.accesses)
            elif kind is Kind.BARRIER:
                if step.unit_flag:
                    self._units.clear()
                self._wait(pipe, last[pipe], operation)
            elif kind is Kind.DRAIN:
                self._drain(operation)
            else:
                self._add(pipe, CROSS_SET if kind is Kind.CROSS_SET else CROSS_WAIT, operation)

    def retime(self, move: Move) -> object:
        (self._count,) = move([self._count])
        for nodes in self._last, *self._awaited:
            nodes[:] = move(nodes)

        def move_node(node: int) -> int:
            return move([node])[0]

        return self._issued, self._flags.retime(move_node), self._units.retime(move_node)

    def _work(self, step: Step, operation: int) -> None:
        """Add an instruction's node, after a STREAM for each flip of unit flags that it awaits."""
        pipe = int(step.pipe)
        if step.unit_flag:
            for flip in self._units.wait(step):
                self._add(pipe, STREAM, operation, flip.payload)
        self._add(pipe, RUN if step.gm is None else MOVE, operation)
        if step.unit_flag == FLIP:
            self._units.flip(step, self._last[pipe])
        if self._in_order:
            self._drain(operation)

    def _add(self, pipe: int, role: int, operation: int, source: int = 0, count: int = 0) -> None:
        last, awaited = self._last, self._awaited[pipe]
        if pipe and awaited[_S] < last[_S]:
            awaited[_S] = last[_S]
            self._add(pipe, FOLLOW, 0, last[_S])
        self._nodes.add((pipe, role, operation, self._issued, count, source))
        last[pipe], self._issued = self._count, 0
        self._count += 1

    def _wait(self, pipe: int, source: int, operation: int) -> None:
        """Stall `pipe` until `source` ends, unless it already waits for that."""
        other, awaited = self._nodes.items[_COLUMNS * source + PIPE], self._awaited[pipe]
        if other != _S and awaited[other] < source:
            self._add(pipe, WAIT, operation, source)
            awaited[other] = self._last[pipe] if other == pipe else source

    def _drain(self, operation: int) -> None:
        for source in self._last[1:]:
            self._wait(_S, source, operation)


def _describe(step: Step, arch: Arch) -> Operation:
    regions: tuple[Region, ...] = step.writes[:1] + step.reads[:1]
    moved = (step.gm,) if step.gm is not None and step.stores else regions
    return Operation(
        step.name,
        step.stack,
        step.kind,
        step.pipe,
        step.cycles,
        conflict_cycles(step, arch),
        max([region.nbytes for region in moved], default=0) // step.accesses,
        regions[0].memory if regions else "",
        step.gm is not None,
        step.flag,
        step.mode,
        step.passes,
        step.guards,
        bool(step.writes),
        step.switches_mode,
    )


def _footprint(steps: list[Step]) -> dict[str, int]:
    spans = defaultdict(set)
    for step in steps:
        for region in step.reads + step.writes:
            if region.memory not in ("GM", *SPECIAL_REGISTERS) and step.kind is Kind.WORK:
                spans[region.memory].add((region.lo, region.hi))
            elif step.kind is Kind.SCALAR:
                starts, lengths = region.runs()
                blocks = starts & -BLOCK, starts + lengths + BLOCK - 1 & -BLOCK
                spans["UB"].update(zip(*(edges.tolist() for edges in blocks)))
    footprint = {}
    for memory, each in spans.items():
        total = reached = 0
        for lo, hi in sorted(each):
            total, reached = total + max(hi - max(lo, reached), 0), max(reached, hi)
        footprint[memory] = total
    return footprint
