"""The buffers that an allocator gives to a queue or a `TBuf`."""

from typing import NamedTuple

from mcore.asc.tpipe.events import Channel, Flag
from mcore.core.memory import Allocation, Spot
from mcore.numerics.formats import DataType, void
from mcore.operands.enums import TPosition
from mcore.operands.spans import Span, memory_of, span
from mcore.trace import Reservation


class Buffer(Allocation):
    """One buffer of a queue or a `TBuf`."""

    __slots__ = (
        "emptied",
        "next",
        "own_emptied",
        "own_ready",
        "position",
        "ready",
        "spans",
        "taken_at",
    )

    def __init__(self, position: TPosition, start: int, end: int, label: str) -> None:
        super().__init__(memory_of(position), start, end, label)
        self.position = position
        self.spans: dict[DataType, Span] = {}
        self.next = self
        self.ready: Flag | None = None
        """The flag that `enque` set, while the buffer is in the queue."""
        self.emptied: Flag | None = None
        """The flag that `free_tensor` set, until something waits for it."""
        self.own_ready: Flag | None = None
        self.own_emptied: Flag | None = None
        """In a queue of depth 0, the two flags that are this buffer's alone."""
        self.taken_at: Spot | None = None

    def whole(self, dtype: DataType) -> Span:
        if not isinstance(dtype, DataType) or dtype is void:
            raise TypeError(f"expected an element type such as asc.float32, not {dtype!r}")
        nbytes = self.end - self.start
        return self.spans.setdefault(dtype, span(self, self.start, nbytes, dtype, self.position))


class Share(NamedTuple):
    """What an allocator gives to a queue. A core keeps it for later blocks."""

    reservation: Reservation
    buffers: list[Buffer]
    empty: Channel
