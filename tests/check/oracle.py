"""Races by brute force: a graph of every start and end, written from the hardware's rules.

It shares nothing with the checker, which uses clocks and looks only at neighbouring accesses.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import combinations


@dataclass(eq=False)
class Op:
    """One step of a core. Each byte in `reads` and `writes` is (memory, address)."""

    kind: str
    """One of work, set, wait, barrier, drain, cross_set and cross_wait."""
    pipe: str = "S"
    flag: object = None
    reads: frozenset = frozenset()
    writes: frozenset = frozenset()
    atomic: str = ""
    line: int = 0
    senders: tuple = ()
    """For a cross_wait: the cores whose sets it waits for."""


@dataclass(eq=False)
class Node:
    after: list = field(default_factory=list)


@dataclass(eq=False)
class Run:
    core: int
    op: Op
    start: Node
    end: Node


def ancestors(node):
    seen, pending = {node}, [node]
    while pending:
        for earlier in pending.pop().after:
            if earlier not in seen:
                seen.add(earlier)
                pending.append(earlier)
    return seen


def conflict(a, b):
    if a.op.atomic and a.op.atomic == b.op.atomic:
        return set()
    shared = a.op.writes & (b.op.reads | b.op.writes) | b.op.writes & a.op.reads
    return {byte for byte in shared if a.core == b.core or byte[0] == "GM"}


def races(programs, *, vector_in_order=False, auto_sync=False):
    """Each unordered, conflicting pair of runs in `programs`, with the bytes that they share."""
    runs, cross_sets, cross_waits = [], defaultdict(list), []
    for core, program in enumerate(programs):
        issue, sets, waited = Node(), defaultdict(list), defaultdict(int)
        ends, gates, mine = defaultdict(list), defaultdict(list), []
        for op in program:
            issue = Node([issue])
            start = Node([issue, *gates[op.pipe]])
            end = Node([start])
            if op.kind == "work":
                run = Run(core, op, start, end)
                if op.pipe == "S" or (op.pipe == "V" and vector_in_order):
                    start.after += ends[op.pipe]
                if auto_sync and op.pipe == "V":
                    before = ancestors(start)
                    if any(
                        r.op.pipe == "V" and conflict(r, run) and r.end not in before for r in mine
                    ):
                        start.after += ends["V"]
                ends[op.pipe].append(end)
                if op.pipe != "S":
                    gates[op.pipe].append(start)
                elif not op.writes:
                    # A scalar read is over before the next issue. Earlier scalar stores are not.
                    end.after = []
                    issue = Node([issue, end])
                mine.append(run)
            elif op.kind in ("set", "cross_set"):
                start.after += ends[op.pipe]
                earlier = sets[op.flag] if op.kind == "set" else cross_sets[core, op.flag]
                earlier.append(start)
            elif op.kind == "drain":
                issue = Node(
                    [issue, *(n for each in (*ends.values(), *gates.values()) for n in each)]
                )
            else:
                if op.kind == "barrier":
                    start.after += ends[op.pipe]
                elif op.kind == "wait":
                    start.after.append(sets[op.flag].pop(0))
                else:
                    cross_waits.append((start, op, waited[op.flag]))
                    waited[op.flag] += 1
                gates[op.pipe].append(start)
                if op.pipe == "S":
                    issue = Node([start])
        runs += mine
    for node, op, count in cross_waits:
        node.after += [cross_sets[sender, op.flag][count] for sender in op.senders]

    before = {run: ancestors(run.start) for run in runs}
    return [
        (a, b, shared)
        for a, b in combinations(runs, 2)
        if (shared := conflict(a, b)) and a.end not in before[b] and b.end not in before[a]
    ]
