"""Bare addresses in a core's buffers, as the compiler's intrinsics take them."""

from collections.abc import Callable, Sequence
from itertools import chain

from mcore.core.arrays import declared_arrays
from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.core.memory import Allocation
from mcore.numerics.formats import DataType
from mcore.operands.enums import MEMORY_OF, TPosition
from mcore.operands.spans import span
from mcore.operands.tensors import LocalTensor


class HandedOut:
    """The allocations that hold the bare addresses in them to their bounds."""

    def __init__(self) -> None:
        self._claims: dict[object, Sequence[Allocation]] = {}
        self.on_change: Callable[[], None] | None = None

    def claim(self, holder: object, allocations: Sequence[Allocation]) -> None:
        """Give `holder`, such as a queue, these allocations in place of any that it had."""
        self._claims[holder] = allocations
        if self.on_change:
            self.on_change()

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


def pointed_to(
    dtype: DataType, position: TPosition, address: int, owner: Allocation | None = None
) -> LocalTensor:
    """The tensor that starts at an address. With no `owner` it may reach all of its buffer."""
    if owner is None:
        core, memory = running.core, MEMORY_OF[position]
        whole = Allocation(memory, 0, core.chip.capacity(memory), memory)
        owner = core.interned.setdefault((pointed_to, memory), whole)
    return LocalTensor.at(span(owner, address, 0, dtype, position))


class AddressedTensors(dict[tuple[DataType, int, int], LocalTensor]):
    """Tensors by type, position and address. It must be emptied before each block."""

    def __missing__(self, key: tuple[DataType, int, int]) -> LocalTensor:
        dtype, position, address = key[0], TPosition(key[1]), key[2]
        allocations = handed_out.get()
        allocations.on_change = self.clear
        owner = allocations.around(MEMORY_OF[position], address)
        return self.setdefault(key, pointed_to(dtype, position, address, owner))
