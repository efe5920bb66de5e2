"""Queues, which hand buffers from one pipe to the next and imply the flags between them."""

from sys import _getframe
from typing import Any

from mcore.asc.tpipe.buffers import Buffer, Share
from mcore.asc.tpipe.events import Flag, channel
from mcore.asc.tpipe.routes import ENDS, events_between
from mcore.chip import format_bytes
from mcore.core.core import running
from mcore.core.memory import Allocation
from mcore.core.stack import resolve
from mcore.findings import Fault, Site, own_frame
from mcore.numerics.formats import DataType, uint8, void
from mcore.operands.enums import MEMORY_OF, TPosition
from mcore.operands.fields import I32, U32, Template
from mcore.operands.scalars import typed
from mcore.operands.spans import memory_of
from mcore.operands.tensors import LocalTensor, View

__all__ = ["TBuf", "TQue", "TQueBind"]


class _NoBuffer:
    free = False


class TQueBind:
    """A queue whose buffers are filled at position `src` and used at `dst`.

    `enque` and `deque` order the filling pipe before the draining one. `free_tensor` and the
    buffer's next `alloc_tensor` order the reverse. `depth` limits the tensors enqueued at once.
    With a depth of 0 there is no limit and no order: `deque` waits for the tensor that it is given,
    and each buffer keeps an id of both events.

    In TSCM each vector core of a block gets buffers of its own, unless `mask` has the bit 4.
    """

    mask = 0

    def __init__(
        self,
        src: Template[TPosition] = TPosition.VECIN,
        dst: Template[TPosition] = TPosition.VECIN,
        depth: Template[I32] = 0,
        mask: Template[I32] = 0,
    ) -> None:
        self._setup(TPosition(src), TPosition(dst), depth, _getframe(1))
        self.mask = mask

    def _setup(self, src: TPosition, dst: TPosition, depth: int, frame: Any) -> None:
        core = self._core = running.core
        self.stack = core.stack_at(frame)
        self.position = src if MEMORY_OF.get(dst) == "GM" else dst
        self.buffers: list[Buffer] = []
        self._depth, self._in_place = int(depth) or 64, not depth
        self._next: Any = _NoBuffer
        self._fifo: list[Buffer] = []
        ready, self.empty_event = events_between(src, dst)
        self._ready = channel(core, ready, self.stack)

    def __repr__(self) -> str:
        """Each buffer's place, and what the kernel last did with it."""
        states = [
            f"\n  {b.memory} + {b.start}, {format_bytes(b.end - b.start)}: {self._state(b)}"
            for b in self.buffers
        ]
        return (
            f"<{self.title} made at {own_frame(self.stack)}>{''.join(states) or ' with no buffers'}"
        )

    @property
    def title(self) -> str:
        return f"{self.position.name} queue"

    def _state(self, buffer: Buffer) -> str:
        if buffer.free:
            return f"freed at {resolve(buffer.freed_at)[0]}" if buffer.freed_at else "free"
        taken = f"allocated at {resolve(buffer.taken_at)[0]}"
        if buffer in self._fifo:
            return f"{taken}, number {self._fifo.index(buffer) + 1} to be dequeued"
        return taken

    def describe(self, index: int) -> str:
        return f"buffer {index} of the {self.title} made at {own_frame(self.stack)}"

    def adopt(self, share: Share) -> None:
        self.reservation, buffers, self._empty = share
        self.buffers, self._next, self._fifo = buffers, buffers[0], []
        for buffer, following in zip(buffers, [*buffers[1:], buffers[0]]):
            buffer.queue, buffer.next, buffer.free = self, following, True
            buffer.ready = buffer.emptied = buffer.freed_at = None
            buffer.own_ready = buffer.own_emptied = None
            if self._in_place:
                buffer.own_ready = self._ready.reserve()
                buffer.own_emptied = buffer.emptied = self._empty.reserve()
                self._core.emit(buffer.emptied.set)

    def alloc_tensor(self, dtype: DataType = void, tensor: Any = None) -> LocalTensor:
        """Take the next free buffer. Given a tensor instead of a type, point that at it."""
        buffer = self._next
        if not buffer.free:
            buffer = self._find_free()
        self._next = buffer.next
        buffer.free = False
        flag = buffer.emptied
        if flag is not None:
            buffer.emptied = None
            flag.ids.taken &= flag.others
            self._core.emit(flag.wait)
        frame = _getframe(1)
        buffer.taken_at = self._core.foreign_stack or (frame.f_code, frame.f_lasti)
        result = View()
        try:
            result.key = buffer.spans[dtype]
        except (KeyError, TypeError):
            return _tensor(buffer, tensor or dtype)
        return result

    def enque(
        self,
        tensor: LocalTensor,
        src_user_pos: Template[TPosition] | None = None,
        dst_user_pos: Template[TPosition] | None = None,
    ) -> None:
        """Announce that the tensor is filled. Positions, if given, choose the pipes instead."""
        buffer: Any = tensor.key.allocation
        fifo, ready = self._fifo, self._ready
        if buffer.queue is not self or buffer.free or buffer.ready or len(fifo) >= self._depth:
            if not self._held(buffer, "enque"):
                return
            self._misuse(
                f"enque puts more than {self._depth} tensors in a queue of that depth",
                "deque first, or make the queue deeper",
            )
        flag = buffer.own_ready
        if src_user_pos is not None and dst_user_pos is not None:
            ready = channel(self._core, events_between(src_user_pos, dst_user_pos)[0], self.stack)
            flag = None
        ids = ready.ids
        buffer.ready = flag = flag or ready.known.get(ids.taken) or ready.flag(ids.taken)
        ids.taken |= flag.bit
        self._core.emit(flag.set)
        fifo.append(buffer)

    def deque(
        self,
        dtype: DataType = void,
        src_user_pos: Template[TPosition] | None = None,
        dst_user_pos: Template[TPosition] | None = None,
        tensor: Any = None,
    ) -> LocalTensor:
        """Wait for the oldest enqueued tensor. Positions, if given, must be those of its `enque`.

        Given a tensor instead of a type, a queue of depth 0 waits for that; any other fills it in.
        """
        if self._in_place and isinstance(tensor or dtype, LocalTensor):
            self._bring_forward(tensor or dtype)
        try:
            buffer: Any = self._fifo.pop(0)
        except IndexError:
            raise Fault("queue", "deque finds the queue empty", help="enque first") from None
        flag = buffer.ready
        buffer.ready = None
        if flag.ids is not self._ready.ids or src_user_pos is not None:
            self._check_event(flag, src_user_pos, dst_user_pos)
        flag.ids.taken &= flag.others
        self._core.emit(flag.wait)
        result = View()
        try:
            result.key = buffer.spans[dtype]
        except (KeyError, TypeError):
            return _tensor(buffer, tensor or dtype)
        return result

    def free_tensor(self, tensor: LocalTensor) -> None:
        """Give the tensor's buffer back, once the draining pipe has finished with it."""
        buffer: Any = tensor.key.allocation
        if buffer.queue is not self or buffer.free or buffer.ready:
            self._held(buffer, "free_tensor")
            return
        buffer.free = True
        frame = _getframe(1)
        buffer.freed_at = self._core.foreign_stack or (frame.f_code, frame.f_lasti)
        empty = self._empty
        ids = empty.ids
        flag = buffer.own_emptied or empty.known.get(ids.taken) or empty.flag(ids.taken)
        buffer.emptied = flag
        ids.taken |= flag.bit
        self._core.emit(flag.set)

    def free_all_event(self) -> None:
        """Wait for every freed buffer now, which releases the event ids that they hold."""
        for buffer in self.buffers:
            if flag := buffer.emptied:
                buffer.emptied = None
                flag.ids.taken &= flag.others
                self._core.emit(flag.last_wait)

    def get_tensor_count_in_que(self) -> I32:
        count: int = typed(len(self._fifo))
        return count

    def has_tensor_in_que(self) -> bool:
        return bool(self._fifo)

    def vacant_in_que(self) -> bool:
        return len(self._fifo) < self._depth

    def has_idle_buffer(self) -> bool:
        return any(buffer.free for buffer in self.buffers)

    def init_buf_handle(self, *args: Any, **kwargs: Any) -> None:
        raise Fault("unsupported", "a custom pool's handles are not emulated", help="use TBufPool")

    init_start_buf_handle = init_buf_handle

    def close(self) -> None:
        """End the life of the buffers, reporting those that were never given back."""
        for buffer in self.buffers:
            if not buffer.free:
                state = "enqueued but never dequeued" if buffer.ready else "never freed"
                self._core.report(
                    "queue",
                    f"a tensor is {state}",
                    sites=(_taken(buffer),),
                    detail=buffer.label,
                    help="every path must deque and free what it allocates",
                    # A buffer that is only kept leaves no flag set, and no result behind.
                    severity="error" if buffer.ready else "warning",
                )
        while self._fifo:
            flag = self._fifo.pop(0).ready
            assert flag is not None
            flag.ids.taken &= flag.others
            self._core.emit(flag.wait)
        self.free_all_event()
        for buffer in self.buffers:
            for own in filter(None, (buffer.own_ready, buffer.own_emptied)):
                own.ids.taken &= ~own.reserved
        self.buffers, self._next = [], _NoBuffer

    def _bring_forward(self, tensor: Any) -> None:
        """Make the tensor's buffer the next to be dequeued."""
        buffer = tensor.key.allocation
        if buffer in self._fifo:
            self._fifo.remove(buffer)
            self._fifo.insert(0, buffer)
        elif buffer.queue is self:
            message = "deque waits for a tensor that is not enqueued, so the chip hangs"
            raise Fault("queue", message, detail=buffer.label, help="enque it first")

    def _check_event(self, flag: Flag, src: TPosition | None, dst: TPosition | None) -> None:
        event = self._ready.event if src is None or dst is None else events_between(src, dst)[0]
        if event != flag.event:
            self._misuse(
                f"deque waits for {event.name}, but enque set {flag.event.name}",
                "give both calls the same positions",
            )

    def _find_free(self) -> Buffer:
        if not self.buffers:
            raise Fault("queue", "the queue has no buffers", help="call init_buffer first")
        buffer: Buffer = self._next
        for _ in self.buffers:
            buffer = buffer.next
            if buffer.free:
                return buffer
        raise Fault(
            "queue",
            "alloc_tensor finds no free buffer, and on the chip would search for ever",
            detail=f"{buffer.label} has not been freed",
            help="free each tensor on every path, or give the queue more buffers",
            sites=(_taken(buffer),),
        )

    def _held(self, buffer: Any, action: str) -> bool:
        """Whether the kernel holds `buffer`, as `action` requires. Reports it if not."""
        if buffer.queue is not self:
            self._misuse(f"{action} is given a tensor from elsewhere", "use its own queue", buffer)
        elif buffer.free:
            self._misuse(f"{action} is given a tensor that is already freed", "", buffer)
        elif buffer.ready:
            self._misuse(f"{action} is given a tensor that is still enqueued", "deque it", buffer)
        else:
            return True
        return False

    def _misuse(self, message: str, fix: str, buffer: Allocation | None = None) -> None:
        sites = [Site(self._core.stack())]
        if buffer and buffer.free:
            sites.append(Site(resolve(buffer.freed_at), action="free", instruction="free_tensor"))
        self._core.report("queue", message, sites=tuple(sites), detail=str(buffer or ""), help=fix)


def _taken(buffer: Buffer) -> Site:
    return Site(resolve(buffer.taken_at), action="alloc", instruction="alloc_tensor")


def _tensor(buffer: Buffer, dtype: DataType | LocalTensor) -> LocalTensor:
    if isinstance(dtype, LocalTensor):
        dtype.key = buffer.whole(dtype.dtype)
        return dtype
    return LocalTensor.at(buffer.whole(dtype))


class TQue(TQueBind):
    """A queue at one position, such as VECIN (loads before vector work) or VECOUT."""

    def __init__(
        self,
        pos: Template[TPosition] = TPosition.VECIN,
        depth: Template[I32] = 1,
        mask: Template[I32] = 0,
    ) -> None:
        memory_of(pos)
        self._setup(*ENDS[pos], depth, _getframe(1))
        self.mask = mask


class TBuf(TQueBind):
    """Scratch memory. It implies no synchronisation."""

    def __init__(self, pos: Template[TPosition] = TPosition.VECCALC) -> None:
        memory_of(pos)
        self._setup(*ENDS[pos], 1, _getframe(1))

    @property
    def title(self) -> str:
        return f"{self.position.name} TBuf"

    def _state(self, buffer: Buffer) -> str:
        return "scratch memory"

    def describe(self, index: int) -> str:
        return f"the {self.title} made at {own_frame(self.stack)}"

    def adopt(self, share: Share) -> None:
        super().adopt(share)
        self.buffers[0].free = False

    def get(self, dtype: DataType, len: U32 | None = None, shape: Any = None) -> LocalTensor:
        """The whole buffer, or its first `len` elements."""
        if not self.buffers:
            raise Fault("queue", "the TBuf has no memory", help="call init_buffer first")
        buffer = self.buffers[0]
        tensor = LocalTensor.at(buffer.spans.get(dtype) or buffer.whole(dtype))
        if len is not None:
            tensor.set_size(len)
        return tensor

    def get_with_offset(self, size: U32, buf_offset: U32, dtype: DataType) -> LocalTensor:
        """`size` elements, from `buf_offset` bytes into the buffer."""
        tensor = self.get(uint8)[buf_offset].reinterpret_cast(dtype)
        tensor.set_size(size)
        return tensor

    def alloc_tensor(self, dtype: DataType = void, tensor: Any = None) -> LocalTensor:
        self.get(uint8)
        return _tensor(self.buffers[0], tensor or dtype)

    def enque(
        self,
        tensor: LocalTensor,
        src_user_pos: Template[TPosition] | None = None,
        dst_user_pos: Template[TPosition] | None = None,
    ) -> None:
        """As on the chip, it does nothing, and so orders nothing."""

    def deque(
        self,
        dtype: DataType = void,
        src_user_pos: Template[TPosition] | None = None,
        dst_user_pos: Template[TPosition] | None = None,
        tensor: Any = None,
    ) -> LocalTensor:
        return self.alloc_tensor(dtype, tensor)

    def free_tensor(self, tensor: LocalTensor) -> None:
        pass

    def close(self) -> None:
        pass
