"""A core's private buffers, the allocations in them, and its view of GM."""

import mmap
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from mcore.check.shadow import Shadow
from mcore.chip import CUBE_L1, SCALE_BUFFERS, SPECIAL_REGISTERS, VECTOR_UBS, Chip
from mcore.findings import Stack
from mcore.grid import AIC, AIV
from mcore.numerics.formats import DataType
from mcore.region import Array

POISON = b"\xff"
"""What unwritten bytes hold: NaN in every float format, and -1 in the integers."""

MEMORIES = {
    AIV: ("GM", "UB", *SPECIAL_REGISTERS),
    AIC: ("GM", "L1", "L0A", "L0B", "L0C", "BT", "FB", "INDEX", *SCALE_BUFFERS.values()),
}

PARTNERS = {AIV: (CUBE_L1,), AIC: VECTOR_UBS}
"""The further memories of a core in a mixed kernel. See `partners.py`."""

Spot = tuple[CodeType, int] | Stack
"""A source position: a code object and an offset into it, which are cheap to get, or a stack."""

_GROWTH = 4096


class Argument(NamedTuple):
    """The bytes of GM that one kernel argument occupies."""

    name: str
    start: int
    end: int

    @property
    def padding(self) -> int:
        """How many of the bytes an allocator added to those that were asked for."""
        return 0


class Pointer(NamedTuple):
    """An array argument as it reaches a core."""

    argument: Argument
    dtype: DataType


WHOLE_BUFFER = "reached through a raw pointer"
"""The label of an allocation that stands for all of a buffer."""


class Allocation:
    """Bytes of a private buffer that were handed out as one piece. Operands must stay inside."""

    __slots__ = ("end", "free", "freed_at", "label", "memory", "queue", "start")

    def __init__(self, memory: str, start: int, end: int, label: str) -> None:
        self.memory = memory
        self.start = start
        self.end = end
        self.label = label
        self.free = False
        """Whether the buffer is back in its queue, so that using it is a fault."""
        self.freed_at: Spot | None = None
        self.queue: object = None

    def __str__(self) -> str:
        return self.label

    def __reduce__(self) -> tuple[object, ...]:
        return str, (self.label,)


class Buffers:
    """The private buffers of one core. Only the part that kernels have reached is ever touched."""

    def __init__(self, chip: Chip, shadow: Shadow | None) -> None:
        self._chip = chip
        self._shadow = shadow
        self._reached: dict[str, int] = {}
        self._arrays: dict[str, Array] = {}
        self.bytes: dict[str, mmap.mmap] = {}

    def reach(self, memory: str, end: int) -> mmap.mmap:
        """The buffer, with its bytes below `end` poisoned unless this kernel has written them."""
        if memory not in self.bytes:
            size = self._chip.capacity(memory)
            self.bytes[memory] = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
            self._arrays[memory] = np.frombuffer(self.bytes[memory], np.uint8)
            self._reached[memory] = 0
            if self._shadow:
                self._shadow.add(memory, size)
        buffer, reached = self.bytes[memory], self._reached[memory]
        if end > reached:
            self._reached[memory] = end = min(len(buffer), end + -end % _GROWTH)
            self._poison(memory, reached, end)
        return buffer

    def reset(self) -> None:
        for memory, reached in self._reached.items():
            self._poison(memory, 0, reached)

    def _poison(self, memory: str, lo: int, hi: int) -> None:
        self._arrays[memory][lo:hi].fill(initial_byte(memory))
        if self._shadow:
            self._shadow.forget(memory, lo, hi)


class Memories(NamedTuple):
    gm: Any
    buffers: Buffers


def initial_byte(memory: str) -> int:
    """What a private memory holds when a block starts."""
    # A count of all ones in a register would send the kernel's loops round for ever.
    return 0 if memory in SPECIAL_REGISTERS else POISON[0]
