"""Stopping at the first instruction that turns finite values into NaN or infinity."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mcore.core.instruction import Instruction, Issue, moved
from mcore.findings import Fault
from mcore.numerics.formats import bfloat16, widen
from mcore.region import Array, Region

HELP = "look for an overflow, a division by zero, or an argument outside the domain"


def trapping(instruction: Instruction, name: str, plan: Callable[[Instruction], Issue]) -> Issue:
    """What `plan` makes of the instruction, with a test of its results after the arithmetic.

    The instruction's flow says which results depend on a value that was already not finite.
    """
    writes, reads = instruction.writes, instruction.reads
    if instruction.flow is moved or not reads:
        return plan(instruction)
    has_bfloat16 = False

    def numbers(values: Array) -> Array:
        is_bfloat16 = has_bfloat16 and values.dtype == bfloat16.storage
        return widen(values, bfloat16) if is_bfloat16 else values

    def not_finite(values: Array, region: Region | None = None) -> Array:
        values = numbers(values)
        found = ~np.isfinite(values) if values.dtype.kind == "f" else np.zeros(values.shape, bool)
        return found if region is None or region.mask is None else found & region.mask

    def op(*arrays: Array) -> None:
        results, sources = arrays[: len(writes)], arrays[len(writes) :]
        tainted = list(map(not_finite, sources, reads))
        flow = instruction.flow
        if instruction.steered:
            steering = sources[len(reads) - instruction.steered : len(reads)]
            flow = partial(flow, data=[each.copy() for each in steering])
        instruction.op(*arrays)
        non_finite = list(map(not_finite, results, writes))
        scalar = [numbers(each) for each in sources[len(reads) :] if not_finite(each)]
        if scalar:  # It passes itself on, but an infinity times zero is a new NaN.
            is_nan = [np.isnan(numbers(values)) & ~np.isnan(scalar[0]) for values in results]
            non_finite = [*map(np.logical_and, non_finite, is_nan)]
        if not any(map(np.any, non_finite)):
            return
        excused = [np.zeros(region.shape, bool) for region in writes]
        flow(*excused, *tainted)
        for values, region, bad, known in zip(results, writes, non_finite, excused):
            if (new := bad & ~known).any():
                raise _trapped(name, region, numbers(values), new, scalar)

    issue = plan(instruction._replace(op=op))

    def issue_trapping(args: Sequence[Any]) -> None:
        # A region does not tell bfloat16 from the uint16 that stores it, but the tensors do.
        nonlocal has_bfloat16
        has_bfloat16 = any(getattr(arg, "dtype", None) is bfloat16 for arg in args)
        issue(args)

    return issue_trapping


def _trapped(name: str, region: Region, values: Array, new: Array, scalar: list[Array]) -> Fault:
    addresses = region.addresses()[new]
    first = addresses.argmin()
    index = (addresses[first] - region.offset) // region.dtype.itemsize
    return Fault(
        "crash",
        f"{name} turns finite values into {values[new][first]}"
        + "".join(f", since its scalar operand is {each}" for each in scalar),
        detail=f"{len(addresses)} of its results are not finite; the first is element {index}",
        help=HELP,
    )
