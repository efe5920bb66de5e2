"""A vector function as one step. It runs natively, and says what it touched when it ends."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcore.arch import Pipe
from mcore.core import bounds
from mcore.core.core import Core
from mcore.findings import Stack
from mcore.region import Region, Scattered
from mcore.trace import Kind, Step

NAME = "vector function"
_BYTE = np.dtype(np.uint8)
_BARRIER_CYCLES = 12
"""What a `LocalMemBar` costs is not published. This is a guess at a store's way to UB and back."""


def region_of(memory: str, owner: Any, start: int, rows: Sequence[int]) -> Region:
    """Runs of bytes. Each three numbers give a length, the distance to the next run and a count."""
    first = Region(memory, start, (rows[0],), None, _BYTE, owner=owner)
    if len(rows) == 3 and rows[2] == 1:
        return first
    table = np.array(rows, np.int64).reshape(-1, 3).T
    return Scattered(first, int(table[0] @ table[2]), start, list(table))


def register_cycles(computing: int, loading: int, storing: int, barriers: int) -> float:
    """A function's time, from the cycles of its three kinds of instruction, which overlap.

    In one cycle UB serves two loads, or a load and a store.
    """
    return max(computing, storing, (loading + storing) / 2) + barriers * _BARRIER_CYCLES


def function_step(
    core: Core,
    name: str,
    stack: Stack,
    reads: Sequence[Region],
    writes: Sequence[Region],
    cycles: float,
) -> Step:
    """A function has finished its work when it returns, so the next needs no barrier."""
    step = Step(Kind.WORK, Pipe.V, name, tuple(reads), tuple(writes))
    step.cycles, step.chained, step.passes = cycles, True, 1
    step.place(name, stack)
    interned: Step = core.interned.setdefault(step.tag, step)
    return interned


def announce(core: Core, step: Step, undefines: bool = False) -> None:
    """The function has kept UB's shadow itself. `undefines` says that it stored undefined bytes."""
    for region in step.reads + step.writes:
        if region.owner and region.owner.free:
            core.record(bounds.use_after_free(region.owner, step.site("use")))
    core.emit(step)
    core.shadow.changes += 1
    core.shadow.epoch += undefines
