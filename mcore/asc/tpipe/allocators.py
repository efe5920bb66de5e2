"""Ways to get local memory besides a queue or `TBuf` of the `TPipe`."""

from collections.abc import Iterable
from enum import IntEnum
from math import prod
from operator import index as as_index
from sys import _getframe

from mcore.asc.tpipe.buffers import Buffer
from mcore.asc.tpipe.pipe import Allocator, TPipe, current_pipe, get_tpipe_ptr
from mcore.asc.tpipe.queues import TBuf, TQueBind
from mcore.chip import format_bytes
from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.findings import Fault
from mcore.isa.library import departs_from_request
from mcore.numerics.formats import DataType, uint32
from mcore.operands.addresses import handed_out
from mcore.operands.enums import TPosition
from mcore.operands.fields import U32, Template
from mcore.operands.scalars import typed, unrolled_passes
from mcore.operands.spans import memory_of, placed
from mcore.operands.tensors import LocalTensor

__all__ = ["Hardware", "LocalMemAllocator", "LocalTensorAuto", "TBufPool", "pop_stack_buffer"]

_MAX_POOL_BUFFERS = 16


class Hardware(IntEnum):
    GM = 0
    UB = 1
    L1 = 2
    L0A = 3
    L0B = 4
    L0C = 5
    BIAS = 6
    FIXBUF = 7
    MAX = 8


_USUAL_POSITION = {
    Hardware.UB: TPosition.VECCALC,
    Hardware.L1: TPosition.A1,
    Hardware.L0A: TPosition.A2,
    Hardware.L0B: TPosition.B2,
    Hardware.L0C: TPosition.CO1,
    Hardware.BIAS: TPosition.C2,
    Hardware.FIXBUF: TPosition.C2PIPE2GM,
}


class LocalMemAllocator:
    """Places tensors one after another from the start of a buffer, without aligning them."""

    def __init__(self, hard: Template[Hardware] = Hardware.UB) -> None:
        if hard not in _USUAL_POSITION:
            raise Fault("parameter", f"Hardware.{Hardware(hard).name} is not a local buffer")
        self._position, self._head = _USUAL_POSITION[hard], 0

    def get_cur_addr(self) -> U32:
        """The byte address of the next tensor."""
        address: int = typed(self._head, uint32)
        return address

    def alloc(
        self, pos: Template[TPosition] | None, data_type: DataType, tile_size: U32
    ) -> LocalTensor:
        """A tensor of `tile_size` elements, by default at the buffer's usual position."""
        core, memory = running.core, memory_of(self._position)
        position = self._position if pos is None else TPosition(pos)
        if memory_of(position) != memory:
            raise Fault("parameter", f"{position.name} is not a position in {memory}")
        start, nbytes = self._head, as_index(tile_size) * data_type.size
        self._head += nbytes
        if start <= (capacity := core.chip.capacity(memory)) < self._head:
            message = f"tensors need {self._head} bytes of {memory}, which has {capacity}"
            fix = "use smaller tiles or fewer tensors"
            core.report("capacity", message, help=fix, fatal=not core.options.check)
        where = placed(data_type, position, start, nbytes, _getframe(1))
        handed_out.get().claim(where.allocation, [where.allocation])
        return LocalTensor.at(where)


class TBufPool(Allocator):
    """A piece of UB or L1 that serves `buf_id_size` buffers. Pools may share their memory."""

    def __init__(
        self, pos: Template[TPosition] = TPosition.VECCALC, buf_id_size: Template[U32] = 4
    ) -> None:
        super().__init__()
        if memory_of(pos) not in ("UB", "L1") or not 1 <= buf_id_size <= _MAX_POOL_BUFFERS:
            raise Fault(
                "parameter", f"a TBufPool holds 1 to {_MAX_POOL_BUFFERS} buffers in UB or L1"
            )
        self.position, self._limit = TPosition(pos), as_index(buf_id_size)
        self.start = self.size = self._taken = self._buffers = 0
        self._was_reset = False
        self._retired: list[tuple[TQueBind, list[Buffer]]] = []
        """The queues that the pool served before its `reset`, with the buffers that it gave."""

    def __repr__(self) -> str:
        memory, size = memory_of(self.position), format_bytes(self.size)
        return f"<TBufPool of {size} at {memory} + {self.start}>\n{self.holdings(memory)}".rstrip()

    def adopt(self, start: int, size: int) -> None:
        self.release_queues()
        self.start, self.size = start, size
        self._taken, self._buffers, self._was_reset = 0, 0, False

    def first_byte(self) -> int:
        """Where new buffers start. On the 910B, the library's `reset` sets that to 0."""
        if self._was_reset and self.start and not running.core.arch.pool_reset_keeps_start:
            departs_from_request(
                f"after its reset, the TBufPool at byte {self.start} gives out memory from byte 0",
                "keep using the buffers that it gave before the reset, or call init_buf_pool again",
            )
            self.start = 0
        return self.start

    def reserve(self, position: TPosition, size: int, buffers: int = 0) -> int:
        if memory_of(position) != memory_of(self.position):
            message = f"a pool in {memory_of(self.position)} has no room at {position.name}"
            raise Fault("parameter", message)
        self._close_retired()
        self._taken += size
        self._buffers += buffers
        if self._taken - size <= self.size < self._taken:
            running.core.report(
                "capacity",
                f"buffers need {self._taken} bytes of a TBufPool that has {self.size}",
                detail=self.holdings(memory_of(position)),
                help="give the pool more memory with init_buf_pool",
                fatal=not running.core.options.check,
            )
        if self._buffers > self._limit:
            message = f"a TBufPool made for {self._limit} buffers is given {self._buffers}"
            running.core.report("capacity", message, help="raise its buf_id_size")
        return self.first_byte() + self._taken - size

    def get_cur_addr(self) -> U32:
        """The byte address of the next buffer."""
        address: int = typed(self.first_byte() + self._taken, uint32)
        return address

    def set_cur_addr(self, cur_addr: U32) -> None:
        """Choose where the next buffer starts, as a pool of one's own design does."""
        if as_index(cur_addr) < self.first_byte():
            raise Fault("out-of-bounds", f"the pool starts at byte {self.start}, not {cur_addr}")
        self._taken = as_index(cur_addr) - self.start

    def reset(self) -> None:
        """Wait for the freed buffers, so that a pool which shares their memory can be used.

        The queues keep their buffers until this pool gives out new ones. The buffers of inner pools
        are only waited for where mutexes guard them, since the pools share those.
        """
        for pool in self.pools:
            if isinstance(pool, TBufPool) and running.core.arch.queue_mutexes:
                pool.reset()
        for queue in self.queues:
            queue.free_all_event()
            handed_out.get().claim(queue, ())
            self._retired.append((queue, queue.buffers))
        self.queues.clear()
        self._taken, self._buffers, self._was_reset = 0, 0, True

    def release_queues(self) -> None:
        self._close_retired()
        super().release_queues()

    def _close_retired(self) -> None:
        for queue, buffers in self._retired:
            if queue.buffers is buffers:  # Otherwise another allocator has served it since.
                queue.close()
        self._retired.clear()


class _Automatic(TBuf):
    title = "LocalTensorAuto"


_automatic = BlockLocal(dict[object, _Automatic])
"""The buffer of each place that makes a `LocalTensorAuto`."""


class LocalTensorAuto(LocalTensor):
    """A tensor in UB that needs no queue. A loop gets the same memory on every pass.

    Unless the kernel says `insert_sync=False`, a launch that makes one runs each core in order.
    """

    def __init__(self, dtype: DataType, shape: int | Iterable[int]) -> None:
        core, frame = running.core, _getframe(1)
        count = prod(map(as_index, shape)) if isinstance(shape, Iterable) else as_index(shape)
        core.enter(frame)
        core.made_auto = True
        site = id(core.plans), frame.f_lasti, count * dtype.size, *unrolled_passes.get()
        buffers = _automatic.get()
        if site not in buffers:
            if not current_pipe.get():
                TPipe().implicit = True
            buffers[site] = _Automatic()
            get_tpipe_ptr().init_buffer(buffers[site], count * dtype.size)
        self.key = buffers[site].get(dtype, count).key


def pop_stack_buffer(
    dtype: DataType, position: Template[TPosition] = TPosition.VECCALC
) -> LocalTensor:
    """All of UB that the `TPipe` has not handed out. Nothing reserves it."""
    if memory_of(position) != "UB":
        raise Fault("parameter", "the stack buffer is in UB")
    start, end = stack_bounds(get_tpipe_ptr())
    if end <= start:
        raise Fault("capacity", "no UB is left for a stack buffer", help="use smaller tiles")
    return LocalTensor.at(placed(dtype, position, start, end - start, _getframe(1)))


def stack_bounds(pipe: TPipe) -> tuple[int, int]:
    """Where the stack buffer starts and ends."""
    core = running.core
    return pipe.free_bytes("UB")[0], core.chip.ub_bytes - core.arch.ub_message_bytes
