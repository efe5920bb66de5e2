"""`TPipe`: the allocator of a kernel's buffers and event ids."""

from collections.abc import Sequence
from operator import index as as_index
from sys import _getframe
from typing import TYPE_CHECKING

from mcore.asc.tpipe import events
from mcore.asc.tpipe.buffers import Buffer, Share
from mcore.asc.tpipe.queues import TBuf, TQueBind
from mcore.chip import BLOCK, EVENT_IDS, format_bytes
from mcore.core.arrays import end_of_arrays
from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.findings import Fault
from mcore.grid import AIC, AIV
from mcore.isa.library import free_event_id
from mcore.isa.scalar.system import init_soc_state
from mcore.isa.sync.mutex import MUTEXES
from mcore.numerics.formats import uint64
from mcore.operands.addresses import handed_out
from mcore.operands.enums import HardEvent, TPosition
from mcore.operands.fields import I8, U8, U32, U64, Template
from mcore.operands.scalars import typed
from mcore.operands.spans import memory_of
from mcore.trace import Kind, Reservation, Step

if TYPE_CHECKING:
    from mcore.asc.tpipe.allocators import TBufPool

__all__ = ["TPipe", "get_tpipe_ptr"]

_BLOCK_GROUP = 4
"""The bit of a queue's mask by which the vector cores of a block have the same buffers."""
MAX_BUFFERS = 64
_PRESET_IDS = 3

current_pipe: "BlockLocal[TPipe | None]" = BlockLocal(lambda: None)


def _sharers(queue: TQueBind) -> int:
    """How many cores make this queue in one memory, each with its own buffers."""
    core = running.core
    if queue.position != TPosition.TSCM or isinstance(queue, TBuf) or queue.mask & _BLOCK_GROUP:
        return 1
    return core.grid.vectors_per_block if core.kind == AIV else 1


class Allocator:
    """Hands out consecutive pieces of local buffers to queues."""

    path: tuple[int, ...] = ()
    """Which pool it is, of which pool. Pools that share memory must not share buffers' states."""
    movable = False
    """See `Reservation.movable`."""

    def __init__(self) -> None:
        self.queues: list[TQueBind] = []
        self.pools: list[Allocator] = []
        self._pooled: list[Reservation] = []

    def holdings(self, memory: str) -> str:
        """A line for each holder of some of a memory, the largest first."""
        held = [*(queue.reservation for queue in self.queues), *self._pooled]
        held = sorted((r for r in held if r.memory == memory), key=lambda r: r.start - r.end)
        width = max((len(str(each)) for each in held), default=0)
        return "\n".join(
            f"{format_bytes(r.end - r.start):>11}  {r!s:{width}}  "
            f"{', from '.join(map(str, r.stack[:2]))}   {r.stack[0].source}"
            for r in held
        )

    def reserve(self, position: TPosition, size: int, buffers: int = 0) -> int:
        """The address of `size` more bytes, which make so many buffers."""
        raise NotImplementedError

    def init_buf_pool(
        self, buf_pool: "TBufPool", len: U32 = 0, share_buf: "TBufPool | None" = None
    ) -> None:
        """Give a pool `len` bytes of its own, or the same bytes as the pool `share_buf`."""
        size = as_index(len) + -as_index(len) % BLOCK
        if size <= 0:
            raise Fault("parameter", f"init_buf_pool cannot make a pool of {len} bytes")
        if share_buf is None:
            buf_pool.adopt(self.reserve(buf_pool.position, size), size)
            memory, core = memory_of(buf_pool.position), running.core
            self._pooled.append(
                Reservation("TBufPool", memory, buf_pool.start, size, 1, core.stack(), 0, False)
            )
            core.reservations.append(self._pooled[-1])
        elif memory_of(share_buf.position) != memory_of(buf_pool.position):
            raise Fault("parameter", "pools that share memory must be in the same buffer")
        elif size > share_buf.size:
            message = f"a pool of {size} bytes cannot share one of {share_buf.size}"
            raise Fault("capacity", message)
        else:
            buf_pool.adopt(share_buf.first_byte(), share_buf.size)
        if buf_pool not in self.pools:
            self.pools.append(buf_pool)
        buf_pool.path = *self.path, self.pools.index(buf_pool)

    def init_buffer(
        self,
        que: TQueBind | None = None,
        num: U8 = 0,
        len: U32 | None = None,
        *,
        buf: TBuf | None = None,
    ) -> None:
        """Give a queue `num` buffers of `len` bytes, or a `TBuf` one of `num` bytes.

        Lengths are rounded up to whole 32-byte blocks.
        """
        queue, core = que or buf, running.core
        if not isinstance(queue, TQueBind):
            raise TypeError("init_buffer takes a TQue, a TQueBind or a TBuf")
        if isinstance(queue, TBuf):
            count, size = 1, as_index(num if len is None else len)
        elif len is None:
            raise TypeError("init_buffer takes a queue, a number of buffers and their length")
        else:
            count, size = as_index(num), as_index(len)
        if not 1 <= count <= MAX_BUFFERS or size < 0:
            raise Fault("parameter", f"init_buffer cannot make {count} buffers of {size} bytes")
        if not size:
            fix = "skip the call: the chip accepts it, but Huawei's CPU mode does not"
            core.report("parameter", "init_buffer is given 0 bytes", help=fix, severity="warning")
        size += -size % BLOCK
        sharers = _sharers(queue)
        start = self.reserve(queue.position, sharers * count * size, count)
        start += core.index % sharers * count * size
        self._give(
            queue, range(start, start + count * size, size) if size else (start,) * count, size
        )

    def _give(self, queue: TQueBind, starts: Sequence[int], *sizes: int) -> None:
        """`sizes` has one length for all the buffers, or one for each."""
        core = running.core
        key = type(queue), queue.stack, queue.position, starts, sizes, self.path, len(self.queues)
        if key not in core.interned:
            core.planned += 1
            core.interned[key] = self._share(queue, starts, sizes)
        if queue in self.queues:
            queue.close()
        else:
            self.queues.append(queue)
        queue.adopt(core.interned[key])
        core.reservations.append(queue.reservation)
        handed_out.get().claim(queue, queue.buffers)

    def _share(self, queue: TQueBind, starts: Sequence[int], sizes: Sequence[int]) -> Share:
        core = running.core
        buffers = [
            Buffer(queue.position, start, start + sizes[i % len(sizes)], queue.describe(i))
            for i, start in enumerate(starts)
        ]
        place = buffers[0].memory, starts[0], sizes[0], len(buffers)
        # A kernel that chooses the addresses gives a tuple of them.
        movable = self.movable and isinstance(starts, range) and queue.position != TPosition.TSCM
        reservation = Reservation(queue.title, *place, core.stack(), len(self.queues), movable)
        empty = events.Channel(core, queue.empty_event, queue.stack, reservation)
        return Share(reservation, buffers, empty)

    def release_queues(self) -> None:
        """Wait for the freed buffers, those of inner pools too, and take them all back."""
        while self.queues:
            handed_out.get().claim(self.queues[0], ())
            self.queues.pop(0).close()
        while self.pools:
            self.pools.pop(0).release_queues()
        self._pooled.clear()


class TPipe(Allocator):
    """A kernel has one at a time. It ends with the kernel, or with `destroy`."""

    movable = True
    implicit = False
    """Whether a `LocalTensorAuto` made it, so that the kernel's own pipe carries on from it."""

    def __init__(self) -> None:
        super().__init__()
        core = self._core = running.core
        self._stack = core.stack_at(_getframe(1))
        self._cursors: dict[str, list[int]] = {}
        self._buffers = 0
        self._live = False
        self.init()

    def __repr__(self) -> str:
        """How full each memory is, and who holds it."""
        lines = [f"<TPipe made at {self._stack[0]}>"]
        for memory, (lo, hi) in self._cursors.items():
            capacity = self._core.chip.capacity(memory)
            taken = f"{format_bytes(capacity - hi + lo)} of {format_bytes(capacity)} taken"
            lines += f"{memory}: {taken}", self.holdings(memory)
        return "\n".join(filter(None, lines))

    def init(self) -> None:
        core = self._core
        if self._live:
            return
        if previous := current_pipe.get():
            previous.destroy()
        current_pipe.set(self)
        free_event_id.set(self._free_id)
        self._live = True
        core.at_end.append(self.destroy)
        self.reset()
        if previous and previous.implicit:
            self._cursors = previous._cursors
        if core.kind == AIC:
            # Cube kernels count on these flags being set, to free L0A and L0B for their first use.
            events.event_ids(core, HardEvent.M_MTE1).taken = (1 << _PRESET_IDS) - 1
            for flag in self._preset_flags():
                core.emit(flag.set)

    def reset(self) -> None:
        """Take back every buffer and event id, and reset the mask and the atomic mode."""
        core = self._core
        self.release_queues()
        self._cursors.clear()
        self._buffers = 0
        events.release_all(core)
        init_soc_state()

    def destroy(self) -> None:
        core = self._core
        # Some kernels make all their pipes at once, and then give buffers to one after another.
        if not (self._live or self.queues or self.pools):
            return
        self.release_queues()
        if self._live:
            self._live = False
            current_pipe.set(None)
            for flag in self._preset_flags() if core.kind == AIC else ():
                core.emit(flag.wait)
        key = Kind.DRAIN, self._stack
        if key not in core.interned:
            core.interned[key] = Step(Kind.DRAIN).at("TPipe", self._stack)
        core.emit(core.interned[key])

    def _preset_flags(self) -> list[events.Flag]:
        channel = events.channel(self._core, HardEvent.M_MTE1, self._stack)
        return [channel.flag((1 << id) - 1) for id in range(_PRESET_IDS)]

    def free_bytes(self, memory: str) -> list[int]:
        """The start and the end of what is left of a buffer. Whoever takes some moves them."""
        if memory not in self._cursors:
            self._cursors[memory] = [end_of_arrays(memory), self._core.chip.capacity(memory)]
        return self._cursors[memory]

    def reserve(self, position: TPosition, size: int, buffers: int = 0) -> int:
        core, memory = self._core, memory_of(position)
        capacity, free = core.chip.capacity(memory), self.free_bytes(memory)
        if 0 <= free[1] - free[0] < size:
            taken = capacity - (free[1] - free[0])
            core.report(
                "capacity",
                f"buffers need {taken + size} bytes of {memory}, which has {capacity}",
                detail=f"this call asks for {size} bytes, after {taken} were taken:\n"
                + self.holdings(memory),
                help="use smaller tiles or fewer buffers",
                fatal=not core.options.check,
            )
        if position == TPosition.TSCM:
            free[1] -= size
            return free[1]
        free[0] += size
        return free[0] - size

    def init_buffer(
        self,
        que: TQueBind | None = None,
        num: U8 = 0,
        len: U32 | None = None,
        *,
        buf: TBuf | None = None,
    ) -> None:
        super().init_buffer(que, num, len, buf=buf)
        self._buffers += 1 if isinstance(que or buf, TBuf) else as_index(num)
        if self._buffers > MAX_BUFFERS:
            self._core.report("capacity", f"a TPipe holds at most {MAX_BUFFERS} buffers")
        elif self._buffers > MUTEXES and self._core.arch.queue_mutexes:
            queued = [b for q in self.queues if not isinstance(q, TBuf) for b in q.buffers]
            if sum(buffer.memory == "UB" for buffer in queued) > MUTEXES:
                message = f"queues in UB hold at most {MUTEXES} buffers, one for each mutex"
                self._core.report("flag", message)

    def place_buffers(self, que: TQueBind, starts: Sequence[int], sizes: Sequence[int]) -> None:
        """Give a queue buffers where the kernel wants them, as C++'s `InitBuffer` can."""
        memory = memory_of(que.position)
        for start, size in zip(starts, sizes):
            if start < 0 or start + size > self._core.chip.capacity(memory):
                raise Fault("capacity", f"a buffer of {size} bytes at {start} leaves {memory}")
        self._give(que, tuple(starts), *sizes)
        self._buffers += len(starts)

    def get_base_addr(self, logic_pos: TPosition) -> U64:
        """Where the buffer of a position starts. Each buffer has its own addresses, from 0."""
        memory_of(logic_pos)
        address: int = typed(0, uint64)
        return address

    def _free_id(self, event: HardEvent) -> int:
        return events.lowest_free(events.event_ids(self._core, event).taken)

    def fetch_event_id(self, event: Template[HardEvent] = HardEvent.V_S) -> I8:
        """The lowest free id of the event, without taking it."""
        id = self._free_id(event)
        if id >= EVENT_IDS:
            events.exhausted(event)
        result: int = typed(min(id, EVENT_IDS - 1))
        return result

    def alloc_event_id(self, event: Template[HardEvent] = HardEvent.V_S) -> I8:
        """Take the lowest free id of the event."""
        id = self.fetch_event_id(event)
        events.event_ids(self._core, event).taken |= 1 << as_index(id)
        return id

    def release_event_id(self, id: I8, event: Template[HardEvent] = HardEvent.V_S) -> None:
        ids, number = events.event_ids(self._core, event), as_index(id)
        if number < 0 or not ids.taken >> number & 1:
            # The library only clears a bit, which does no harm unless another holder has the id.
            message = f"id {number} of HardEvent.{event.name} is not allocated"
            self._core.report("flag", message, severity="warning")
        else:
            ids.taken ^= 1 << number


def get_tpipe_ptr() -> TPipe:
    """The kernel's `TPipe`."""
    pipe = current_pipe.get()
    if pipe is None:
        raise Fault("queue", "the kernel has no TPipe", help="make one with asc.TPipe() first")
    return pipe
