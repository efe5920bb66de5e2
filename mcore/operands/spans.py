"""Where a local tensor points."""

from types import FrameType

from mcore.core.core import running
from mcore.core.memory import Allocation
from mcore.findings import Fault
from mcore.numerics.formats import DataType
from mcore.operands.enums import MEMORY_OF, TPosition


class Span:
    """Equal spans are one object, which plans use as a key."""

    __slots__ = (
        "address",
        "allocation",
        "dtype",
        "kind",
        "memory",
        "nbytes",
        "origin",
        "position",
        "shifted",
    )
    mark = 0

    def __init__(
        self,
        allocation: Allocation,
        address: int,
        nbytes: int,
        dtype: DataType,
        position: TPosition,
    ) -> None:
        self.allocation, self.address, self.nbytes = allocation, address, nbytes
        self.dtype, self.position, self.memory = dtype, position, allocation.memory
        self.origin = address, allocation
        """Where its regions start, and their owner."""
        self.kind = dtype, position, allocation.memory
        self.shifted: dict[int, Span] = {}


def span(
    allocation: Allocation, address: int, nbytes: int, dtype: DataType, position: TPosition
) -> Span:
    key, interned = (allocation, address, nbytes, dtype, position), running.core.interned
    found: Span = interned.get(key) or interned.setdefault(key, Span(*key))
    return found


def memory_of(position: TPosition) -> str:
    if MEMORY_OF.get(position, "GM") == "GM":
        raise Fault("parameter", f"{TPosition(position).name} is not a position in a local buffer")
    return MEMORY_OF[position]


def placed(dtype: DataType, position: TPosition, start: int, nbytes: int, frame: FrameType) -> Span:
    """Bytes that the kernel, at `frame`, takes without a `TPipe`."""
    core, memory = running.core, memory_of(position)
    end = start + nbytes if nbytes else core.chip.capacity(memory)
    key = memory, start, end, core.stack_at(frame)[0]
    if key not in core.interned:
        core.interned[key] = Allocation(*key[:3], f"the tensor placed at {key[3]}")
    return span(core.interned[key], start, nbytes, dtype, position)
