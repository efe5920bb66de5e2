"""What an instruction is to a core: a pipe, the regions it touches, and its arithmetic."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mcore.check.shadow import Flow, lanes, moved
from mcore.core.formats import DataType
from mcore.core.registers import Registers
from mcore.region import Region
from mcore.trace import Pipe

__all__ = ["Flow", "Instruction", "lanes", "moved"]


class Instruction(NamedTuple):
    pipe: Pipe
    writes: Sequence[Region]
    reads: Sequence[Region]
    """At most one region of an instruction is in GM. One that is read and written is in both."""
    op: Callable[..., object]
    """The arithmetic, called as `op(*writes, *reads)` on arrays of the regions' shapes.

    It fills every element of its writes. Masks, indices, atomics and accesses out of range are
    dealt with around it, so masked-off elements of its reads hold junk.
    """
    flow: Flow = lanes
    """How undefined values pass from reads to writes: `lanes`, `moved` or a function of its own."""
    cycles: float = 0.0
    """Cycles on a compute pipe at full rate. Copies are priced from their regions."""
    scalar: DataType | None = None
    """The type of the call's `Operand`, which `op` gets last, as a stored array with no axes."""
    junk: Sequence[Region] = ()
    """Private bytes that are also written, with undefined values."""
    registers: Registers | None = None
    """The registers afterwards, if it changes them."""
    chained: bool = False
    """See `Step.chained`."""
    unit_flag: int = 0
