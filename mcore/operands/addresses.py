"""Bare addresses in a core's buffers, as the compiler's intrinsics take them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from mcore.core.arrays import declared_arrays
from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.core.memory import WHOLE_BUFFER, Allocation
from mcore.numerics.formats import DataType
from mcore.operands.enums import MEMORY_OF, TPosition
from mcore.operands.spans import span
from mcore.operands.tensors import LocalTensor


class HandedOut:
    """The allocations that hold the bare addresses in them to their bounds."""

    def __init__(self) -> None:
        self._claims: dict[object, Sequence[Allocation]] = {}
        self._windows: dict[Allocation, int] = {}
        """Numbers from 1, in the order of claims. A C++ pointer carries its allocation's."""
        self.on_change: Callable[[], None] | None = None

    def claim(self, holder: object, allocations: Sequence[Allocation]) -> None:
        """Give `holder`, such as a queue, these allocations in place of any that it had."""
        self._claims[holder] = allocations
        for each in allocations:
            self._windows.setdefault(each, len(self._windows) + 1)
        if self.on_change:
            self.on_change()

    def window_of(self, allocation: Allocation | None) -> int:
        """0 for memory that was not handed out."""
        return self._windows.get(allocation, 0) if allocation else 0

    def in_window(self, window: int, memory: str) -> Allocation | None:
        found = next(islice(self._windows, window - 1, None), None) if window else None
        return found if found and found.memory == memory else None

    def around(self, memory: str, address: int) -> Allocation | None:
        """None also where several overlap, since an address does not say which one is meant."""
        found = {
            each
            for each in chain.from_iterable(self._claims.values())
            if each.start <= address < each.end and each.memory == memory
        }
        if not found:  # A loop that takes one turn too many starts where its array ends.
            found = {each for each in declared_arrays.get()[memory] if each.end == address}
        return found.pop() if len(found) == 1 else None


handed_out = BlockLocal(HandedOut)


def window_at(memory: str, address: int) -> int:
    """The window of the array that has just been placed there."""
    allocations = handed_out.get()
    return allocations.window_of(allocations.around(memory, address))


def pointed_to(
    dtype: DataType, position: TPosition, address: int, owner: Allocation | None = None
) -> LocalTensor:
    """The tensor that starts at an address. With no `owner` it may reach all of its buffer."""
    if owner is None:
        core, memory = running.core, MEMORY_OF[position]
        whole = Allocation(memory, 0, core.chip.capacity(memory), WHOLE_BUFFER)
        owner = core.interned.setdefault((pointed_to, memory), whole)
    return LocalTensor.at(span(owner, address, 0, dtype, position))


def rest_of_buffer(tensor: LocalTensor) -> LocalTensor:
    """The tensor that starts with this one, and ends with its allocation."""
    start = tensor.key
    nbytes = max(start.allocation.end - start.address, 0)
    return LocalTensor.at(
        span(start.allocation, start.address, nbytes, start.dtype, start.position)
    )


@dataclass(eq=False)
class LocalPointer:
    """A pointer argument of one message. It is hashed by identity, which every call pays for."""

    dtype: DataType
    position: int
    address: int
    window: int


class AddressedTensors(dict[LocalPointer, LocalTensor]):
    """The tensor that each pointer starts. It must be emptied before each block."""

    def __missing__(self, pointer: LocalPointer) -> LocalTensor:
        position, address = TPosition(pointer.position), pointer.address
        allocations, memory = handed_out.get(), MEMORY_OF[position]
        allocations.on_change = self.clear
        owner = allocations.in_window(pointer.window, memory) or allocations.around(memory, address)
        return self.setdefault(pointer, pointed_to(pointer.dtype, position, address, owner))
