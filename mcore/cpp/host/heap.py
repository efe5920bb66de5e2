"""The GM that a program allocates and frees."""

import ctypes
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from mcore.chip import MIB
from mcore.core.memory import Argument
from mcore.core.unwritten import WORD
from mcore.cpp.bridge.windows import Window, address_space
from mcore.findings import Fault, Finding, Stack, own_frame
from mcore.region import Array
from mcore.runtime.device import Device
from mcore.runtime.gm.arena import arena
from mcore.runtime.gm.unwritten import poisoned

_KEPT_BLOCKS, _KEPT_BYTES = 64, 256 * MIB
"""Freed blocks are not given out again at once, so that a dangling pointer still leads to one."""

IN_PADDING = "these bytes are padding that aclrtMalloc adds; memory from elsewhere may have none"


class Block(NamedTuple):
    window: Window
    array: Array
    """Its bytes, with their padding."""
    shared: bool
    """Whether the host may touch it too, as in Huawei's CPU mode."""

    @property
    def size(self) -> int:
        return self.array.size - self.window.padding

    def __str__(self) -> str:
        return self.window.name


class Heap:
    """Blocks by the number of their window. The program knows only their windows' addresses."""

    def __init__(self, device: Device, warn: Callable[[Finding], None]) -> None:
        self._device, self._warn, self._space = device, warn, address_space()
        self.zeroes = False
        """Whether new blocks hold zeros, and so count as written."""
        self._blocks: dict[int, Block] = {}
        self._freed: deque[Block] = deque()
        self._numbers: dict[int, int] = {}
        """The window of each granule that has one."""

    def blocks(self) -> list[Block]:
        """The blocks in use, and those freed lately."""
        return list(self._blocks.values())

    def block_at(self, address: int) -> Block | None:
        """The block in whose window the address lies."""
        return self._blocks.get(self._numbers.get(self._space.granule(address), 0))

    def allocate(self, size: int, padding: int, stack: Stack, shared: bool = False) -> int:
        origin = arena().origin
        try:
            array = self._device.empty(size + padding, "uint8")
            if self.zeroes:
                array.fill(0)
            start = array.ctypes.data - origin
            whole = Argument(f"(allocated at {own_frame(stack)})", start, start + array.size)
            window = self._space.take(origin, whole)._replace(padding=padding)
            if shared:
                self._space.map(origin, window)
        except MemoryError as error:
            if not self._freed:
                raise Fault("capacity", str(error)) from None
            while self._freed:
                self._release(self._freed.pop())
            return self.allocate(size, padding, stack, shared)
        self._blocks[window.granules.start] = Block(window, array, shared)
        self._numbers.update(dict.fromkeys(window.granules, window.granules.start))
        return window.address

    def free(self, address: int, stack: Stack) -> Block:
        block = self.block_at(address)
        if block is None or block.window.address != address or block.window.freed_at:
            raise Fault("crash", "the program frees GM that is not allocated")
        self._space.unmap(block.window)
        block = block._replace(window=block.window._replace(freed_at=stack))
        self._blocks[block.window.granules.start] = block
        self._freed.append(block)
        while len(self._freed) > _KEPT_BLOCKS or (
            len(self._freed) > 1 and sum(each.array.size for each in self._freed) > _KEPT_BYTES
        ):
            self._release(self._freed.popleft())
        return block

    def close(self) -> None:
        for block in self.blocks():
            self._release(block)

    def _release(self, block: Block) -> None:
        self._space.unmap(block.window)
        self._space.give_back(block.window)
        del self._blocks[block.window.granules.start]
        for granule in block.window.granules:
            del self._numbers[granule]

    def copy(self, to: int, source: int, size: int) -> None:
        ctypes.memmove(self.located(to, size), self.located(source, size), size)
        if to in self._space and (block := self.block_at(to)) and self._device.arithmetic:
            poisoned(arena()).watch_again(block.array, to - block.window.address, size)

    def fill(self, to: int, value: int, size: int) -> None:
        ctypes.memset(self.located(to, size), value, size)

    def unwritten(self, address: int, size: int) -> str:
        """Describe the part of these bytes of GM that holds poison. It is "" if none does."""
        if address not in self._space or not (block := self.block_at(address)):
            return ""
        start, bias = block.window.start, block.window.bias
        lo, hi = poisoned(arena()).bounds(address - bias, address - bias + size)
        # A last byte or two may have been stored, and equal the poison by chance.
        return f"bytes {lo - start}..{hi - 1 - start} of the GM {block}" if hi - lo >= WORD else ""

    def located(self, address: int, size: int) -> int:
        """Where this process has the bytes. If in GM, they must lie in one block that is in use."""
        if address not in self._space:
            return address
        if (block := self.block_at(address)) is None:
            raise Fault("out-of-bounds", "a copy reaches GM that is not allocated")
        if freed_at := block.window.freed_at:
            raise Fault("out-of-bounds", f"a copy reaches GM that was freed at {freed_at[0]}")
        if (offset := address - block.window.address) < 0:
            raise Fault("out-of-bounds", f"a copy starts {-offset} bytes before the GM {block}")
        if (excess := offset + size - block.size) > 0:
            message = f"a copy runs {excess} bytes past the GM {block}"
            if excess > block.window.padding:
                raise Fault("out-of-bounds", message)
            self._warn(Finding("out-of-bounds", message, detail=IN_PADDING, severity="warning"))
        return block.array.ctypes.data + offset
