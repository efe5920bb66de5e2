"""What an instruction is to a core: a pipe, the regions it touches, and its arithmetic."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.check.shadow import Flow, elementwise, moved
from mcore.core.registers import Registers
from mcore.numerics.formats import DataType
from mcore.region import Array, Region

__all__ = ["Flow", "Instruction", "Issue", "Ufunc", "bind", "elementwise", "moved"]

Issue = Callable[[Sequence[Any]], None]
"""Issues a planned instruction, given its call's arguments for the GM address and the scalar."""


class Ufunc:
    """An `op` that is one call of a ufunc which takes its output last."""

    def __init__(self, function: np.ufunc) -> None:
        self.function = function

    def __call__(self, out: Array, *sources: Array) -> None:
        self.function(*sources, out)


def bind(op: Callable[..., object], *arrays: Array) -> Callable[[], object]:
    """`op` on these arrays, with no Python in between if it needs none."""
    if type(op) is Ufunc:
        return partial(op.function, *arrays[1:], arrays[0])
    return partial(op, *arrays)


class Instruction(NamedTuple):
    """The work that a planner asks a core to issue."""

    pipe: Pipe
    writes: Sequence[Region]
    reads: Sequence[Region]
    """At most one region is in GM. A region that is read and written is in both lists."""
    op: Callable[..., object]
    """The arithmetic, called as `op(*writes, *reads)` on arrays of the regions' shapes.

    It fills every element of its writes. Masks, indices, atomics and accesses out of range are
    dealt with around it, so masked-off elements of its reads hold arbitrary values.
    """
    flow: Flow = elementwise
    """How undefined values pass from reads to writes: `elementwise`, `moved` or any `Flow`."""
    cycles: float = 0.0
    """Cycles on a compute pipe at full rate. Copies are priced from their regions."""
    scalar: DataType | None = None
    """The type of the call's `Operand`, which `op` gets last, as a stored array with no axes."""
    clobbers: Sequence[Region] = ()
    """Private bytes that are also written, with undefined values."""
    registers: Registers | None = None
    """The registers afterwards, if the instruction changes them."""
    chained: bool = False
    """See `Step.chained`."""
    unit_flag: int = 0
    """See `Step.unit_flag`."""
    opens_sum: bool = False
    """Whether `op` keeps its result in L0C as an open sum. If not, L0C is settled first."""
    poisons: bool = False
    """Whether the clobbers also lose their data, as the chip's library is known to destroy it."""
    steered: int = 0
    """So many of the last reads decide what reaches a write. `flow` gets them as `data`."""
    copies: bool = False
    """See `Step.copies`."""
    passes: int = 0
    """See `Step.passes`. A routine's `op` reaches its operands in UB itself, not by their views."""
    pointwise: object = None
    """`op` again, if it makes each element from the same one of each read, on arrays of any shape.

    A planner that puts another `op` in its place therefore does not inherit the promise.
    """
    switches_mode: bool = False
    """See `Step.switches_mode`."""

    def map(self, change: Callable[[Region], Region]) -> "Instruction":
        """The same instruction on other regions."""
        pipe, writes, reads, op, flow, cycles, scalar, clobbers, *rest = self
        writes, reads = [*map(change, writes)], [*map(change, reads)]
        clobbers = [*map(change, clobbers)]
        return tuple.__new__(
            Instruction, (pipe, writes, reads, op, flow, cycles, scalar, clobbers, *rest)
        )
