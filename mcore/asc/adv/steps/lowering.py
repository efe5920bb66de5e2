"""From a routine's steps to its plan.

The steps become one instruction, whose regions are all that they touch. Its arithmetic is a list of
numpy calls that are bound once, and its flow passes undefined values through the same steps. The
checker therefore sees one step for each call, however long the routine is.
"""

import mmap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mcore.arch import Pipe
from mcore.asc.adv.steps import aliasing
from mcore.asc.adv.steps.aliasing import Placed
from mcore.asc.adv.steps.footprint import Access, access_of, merged, regions, without
from mcore.asc.adv.steps.moving import RoutinePlan, Shifts
from mcore.asc.adv.steps.placement import place, values_read
from mcore.asc.adv.steps.storage import SPACE_BYTES, spill
from mcore.asc.adv.steps.values import Recording, Value
from mcore.core.core import running
from mcore.core.instruction import Instruction, bind
from mcore.dispatch.operation import Item
from mcore.findings import Fault
from mcore.isa.library import VECTOR_BARRIER
from mcore.isa.vector.addressing import all_lanes
from mcore.numerics.formats import float64
from mcore.region import Array, Region
from mcore.trace import Kind, Step

_FLAG = np.dtype(bool)
_flags = mmap.mmap(-1, SPACE_BYTES, mmap.MAP_PRIVATE)
"""While a flow runs: whether the element that starts at each address is undefined."""


def lower(recording: Recording) -> list[Item] | None:
    """The plan, or None if operands overlap so that pieces must not be merged."""
    core, name = running.core, recording.name
    if not recording.parts:
        return []
    place(recording.parts)
    steps = [
        Placed(p, None if p.out is None else access_of(p.out), [*map(access_of, values_read(p))])
        for p in recording.parts
    ]
    bounds = aliasing.hulls(steps, recording.destroyed)
    for home, (lo, hi) in bounds.items():
        if lo < 0 or hi > core.chip.ub_bytes:
            raise Fault("out-of-bounds", f"{home.name} of {name} runs past the end of UB")
    if pairs := aliasing.overlaps(bounds):
        if recording.merged and any(bounds[a] != bounds[b] for a, b in pairs):
            return None
        aliasing.check(name, steps, pairs, core.chip.ub_bytes)

    writes = regions(s.out for s in steps if s.out and s.out.home and not s.out.home.is_temp)
    reads, phases = regions(_inputs(steps)), _phases(steps)
    if recording.steered_by is not None:
        reads += regions([access_of(recording.steered_by)])
    arithmetic = _arithmetic(steps, recording.loaders)
    whole = Instruction(
        Pipe.V,
        writes,
        reads,
        arithmetic({}),
        _flow(steps, writes, reads),
        sum(part.cycles for part in recording.parts),
        float64 if recording.loaders else None,
        without(recording.destroyed, writes),
        None if core.arch.register_vectors else all_lanes(),
        steered=int(recording.steered_by is not None),
        passes=sum(max(step.part.passes for step in phase) for phase in phases),
    )
    before, after = recording.before, recording.after
    if core.arch.register_vectors:
        before = after = []
    elif len(phases) > 1 and not core.rules.auto_sync:
        # Only the steps outside the outermost barriers can race with the kernel's own work on V.
        if VECTOR_BARRIER not in before:
            before = [*before, _exposed(phases[0]), VECTOR_BARRIER]
        if VECTOR_BARRIER not in after:
            after = [VECTOR_BARRIER, _exposed(phases[-1]), *after]
    return RoutinePlan([*before, whole, *after], bounds, recording.sizes, arithmetic)


def _inputs(steps: Sequence[Placed]) -> list[Access]:
    """What the steps read that they have not written themselves."""
    inputs, written = [], dict[object, list[Access]]()
    for _, out, reads in steps:
        for each in reads:
            if each.home and not each.home.is_temp:
                own = written.get(each.home, ())
                if each not in own and not any(
                    lo <= each.lo and each.hi <= hi for lo, hi in merged(a for a in own if a.dense)
                ):
                    inputs.append(each)
        if out and out.home and out not in written.setdefault(out.home, []):
            written[out.home].append(out)
    return inputs


def _phases(steps: Sequence[Placed]) -> list[list[Placed]]:
    """The steps between barriers. One stands before each step that depends on an earlier one."""
    phases: list[list[Placed]] = [[]]
    for step in steps:
        if step.out and any(_depends(step, earlier) for earlier in phases[-1]):
            phases.append([])
        phases[-1].append(step)
    return phases


def _depends(step: Placed, earlier: Placed) -> bool:
    if not (step.out and earlier.out):
        return False
    return any(map(earlier.out.meets, (step.out, *step.reads))) or any(
        map(step.out.meets, earlier.reads)
    )


def _exposed(phase: Sequence[Placed]) -> Step:
    reads = regions(each for step in phase for each in step.reads)
    writes = regions(step.out for step in phase if step.out)
    return Step(Kind.WORK, Pipe.V, reads=tuple(reads), writes=tuple(writes), passes=1)


def _arithmetic(
    steps: Sequence[Placed], loaders: Sequence[Callable[[float], None]]
) -> Callable[[Shifts], Callable[..., None]]:
    """What binds the steps to their bytes, wherever the tensors have moved."""
    ub = running.core.taped.buffers.reach("UB", 0)
    operands: list[Any] = []
    places, program = dict[Access, int](), []

    def index(operand: Access | Array) -> int:
        at = places.setdefault(operand, len(operands)) if type(operand) is Access else len(operands)
        operands[at : at + 1] = [operand]
        return at

    for part, out, reads in steps:
        placed, op = iter(reads), part.op
        sources = [next(placed) if isinstance(each, Value) else each for each in part.sources]
        if out and any(out.meets(each) and out[1:] != each[1:] for each in reads):
            op = _from_copies(op)
        program.append((op, [*map(index, [out, *sources] if out else sources)]))
    for access, at in places.items():
        if not access.home:
            operands[at] = access.view(spill)
    in_ub = [(at, access, access.home.mark) for access, at in places.items() if access.home]

    def bound(shifts: Shifts) -> Callable[..., None]:
        arrays = operands.copy()
        for at, access, mark in in_ub:
            arrays[at] = access.view(ub, None, shifts.get(mark, 0))
        calls = [bind(op, *map(arrays.__getitem__, indices)) for op, indices in program]

        def run(*given: Array) -> None:
            for load in loaders:
                load(given[-1].item())
            for call in calls:
                call()

        return run

    return bound


def _from_copies(op: Callable[..., object]) -> Callable[..., object]:
    return lambda out, *sources: op(out, *[source.copy() for source in sources])


def _flow(
    steps: Sequence[Placed], writes: Sequence[Region], reads: Sequence[Region]
) -> Callable[..., None]:
    seen: list[bytes] | None = None
    results: list[Array] = []

    def flags(region: Region) -> Array:
        return np.ndarray(region.shape, _FLAG, _flags, region.offset, region.strides)

    def flow(*operands: Array, data: Sequence[Array] = ()) -> None:
        # A loop over padded tiles brings the same flags every time.
        nonlocal seen, results
        outs, sources = operands[: len(writes)], operands[len(writes) :]
        if (given := [each.tobytes() for each in (*sources, *data)]) != seen:
            for region, source in zip(reads, sources):
                flags(region)[...] = source
            for part, out, accesses in steps:
                if out:
                    result = np.zeros(out.shape, bool)
                    part.flow(result, *[each.view(_flags, _FLAG) for each in accesses])
                    out.view(_flags, _FLAG)[...] = result
            seen, results = given, [flags(region).copy() for region in writes]
        for each, result in zip(outs, results):
            each[...] = result

    return flow
