"""The GM that a program allocates and frees."""

from collections import deque
from typing import NamedTuple

from mcore.chip import MIB
from mcore.findings import Fault, Stack
from mcore.region import Array
from mcore.runtime.arena import arena
from mcore.runtime.device import Device

_KEPT_BLOCKS, _KEPT_BYTES = 64, 256 * MIB
"""Freed blocks are not given out again at once, so that a dangling pointer still leads to one."""


class Block(NamedTuple):
    address: int
    array: Array
    allocated_at: Stack
    freed_at: Stack | None = None

    def __str__(self) -> str:
        return f"(allocated at {self.allocated_at[0]})"


class Heap:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._live: dict[int, Block] = {}
        self._freed: deque[Block] = deque(maxlen=_KEPT_BLOCKS)

    def blocks(self) -> list[Block]:
        """The blocks in use, and those freed lately."""
        return [*self._live.values(), *self._freed]

    def allocate(self, size: int, stack: Stack) -> int:
        try:
            array = self._device.empty(size, "uint8")
        except MemoryError as error:
            if not self._freed:
                raise Fault("capacity", str(error)) from None
            self._freed.clear()
            return self.allocate(size, stack)
        array.fill(0)
        block = Block(array.ctypes.data, array, stack)
        self._live[block.address] = block
        return block.address

    def free(self, address: int, stack: Stack) -> None:
        if address not in self._live:
            raise Fault("crash", "the program frees GM that is not allocated")
        self._freed.append(self._live.pop(address)._replace(freed_at=stack))
        while len(self._freed) > 1 and sum(b.array.size for b in self._freed) > _KEPT_BYTES:
            self._freed.popleft()

    def check_copy(self, address: int, size: int) -> None:
        """Bytes in GM must lie in one block that is in use."""
        gm = arena()
        if not size or not 0 <= address - gm.origin < len(gm.bytes):
            return
        block = next((b for b in self.blocks() if 0 <= address - b.address < b.array.size), None)
        if block is None:
            raise Fault("out-of-bounds", "a copy reaches GM that is not allocated")
        if block.freed_at:
            raise Fault("out-of-bounds", f"a copy reaches GM that was freed at {block.freed_at[0]}")
        if (excess := address + size - block.address - block.array.size) > 0:
            raise Fault("out-of-bounds", f"a copy runs {excess} bytes past the GM {block}")
