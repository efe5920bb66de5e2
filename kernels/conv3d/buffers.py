"""The buffers between GM and the cube, with all the synchronisation that guards them."""

from collections.abc import Callable
from typing import NamedTuple

import mcore.asc as asc
from kernels.conv3d.tiling import ELEMENT_BYTES, FRACTAL_BYTES, Staging, Tiling
from kernels.fractals import align_up
from mcore.asc import HardEvent, TPosition


class Block(NamedTuple):
    """Part of an operand: `extent` rows of M or columns of N from `start`, by `length` of K."""

    start: int
    extent: int
    k: int = 0
    length: int = 0
    depth: int = 0
    """The output plane, for a block of the input."""


class Stage:
    """An operand's queue in L1. It holds one block at a time, until another is wanted."""

    block: Block
    tensor: asc.LocalTensor

    def __init__(
        self,
        pipe: asc.TPipe,
        position: TPosition,
        staging: Staging,
        dtype: asc.DataType,
        fetch: Callable[[asc.LocalTensor, Block], None],
    ) -> None:
        self._staging, self._dtype, self._fetch = staging, dtype, fetch
        self._queue = asc.TQue(position, 1)
        self._held = self._preloaded = False
        if staging.buffers:
            pipe.init_buffer(self._queue, staging.buffers, staging.buffer_bytes)

    def hold(self, block: Block, total_k: int = 0) -> None:
        """Make `block` the one held. With preloading, start on the next one below `total_k`."""
        if self._held and block == self.block:
            return
        self.release()
        if not self._preloaded:
            self._start(block)
        self.block, self.tensor, self._held = block, self._queue.deque(self._dtype), True
        k = block.k + block.length
        self._preloaded = self._staging.preload and k < total_k
        if self._preloaded:
            self._start(block._replace(k=k, length=min(block.length, total_k - k)))

    def release(self) -> None:
        if self._held:
            self._queue.free_tensor(self.tensor)
            self._held = False

    def end(self) -> None:
        self.release()
        self._queue.free_all_event()

    def _start(self, block: Block) -> None:
        tensor = self._queue.alloc_tensor(self._dtype)
        self._fetch(tensor, block)
        self._queue.enque(tensor)


def staged_ones(pipe: asc.TPipe) -> asc.LocalTensor:
    """A fractal of ones in L1, which MTE1 may read from now on."""
    buffer, event = asc.TBuf(TPosition.B1), pipe.fetch_event_id(HardEvent.MTE2_MTE1)
    pipe.init_buffer(buffer, FRACTAL_BYTES)
    ones = buffer.get(asc.float32)
    asc.fill(ones, asc.InitConstValueParams(1, FRACTAL_BYTES // 32, 0, 1.0))
    asc.set_flag(HardEvent.MTE2_MTE1, event)
    asc.wait_flag(HardEvent.MTE2_MTE1, event)
    return ones


Load = Callable[[asc.LocalTensor], None]


class Operands:
    """L0A and L0B, through which each step along K passes: `load`, an `mmad`, then `release`.

    The flags M_MTE1 0 and 1 say that the cube has finished a step. The `TPipe` sets them at the
    start and waits for them at the end.
    """

    def __init__(self, pipe: asc.TPipe, tiling: Tiling, dtype: asc.DataType) -> None:
        self._dtype, self._step = dtype, 0
        inputs, weights = tiling.l0_buffers
        input_size, weight_size = align_up(tiling.m_l0) * tiling.k_l0, tiling.n_l0 * tiling.k_l0
        left, right = TPosition.A2, TPosition.B2
        input_side, weight_side = (right, left) if tiling.pointwise else (left, right)
        self._inputs = self._buffers(pipe, input_side, inputs, input_size)
        self._direct = None
        if tiling.bypass:
            self._direct = asc.TQueBind(TPosition.GM, weight_side, 1)
            pipe.init_buffer(self._direct, weights, weight_size * ELEMENT_BYTES)
        else:
            self._weights = self._buffers(pipe, weight_side, weights, weight_size)
        self._flags = inputs if tiling.bypass else min(inputs, weights)
        # Beside a single buffer, a doubled one is free already: the last step waited for that.
        self._early_input = not tiling.bypass and inputs > weights
        self._early_weight = not tiling.bypass and weights > inputs
        self.overlapping = inputs == weights == 2
        """Whether an `mmad` can start before the previous one has finished."""

    def _buffers(
        self, pipe: asc.TPipe, position: TPosition, count: int, size: int
    ) -> list[asc.LocalTensor]:
        buffers = [asc.TBuf(position) for _ in range(count)]
        for buffer in buffers:
            pipe.init_buffer(buffer, size * ELEMENT_BYTES)
        return [buffer.get(self._dtype) for buffer in buffers]

    def load(self, load_input: Load, load_weight: Load) -> tuple[asc.LocalTensor, asc.LocalTensor]:
        """Fill the step's buffers once they are free, and make the cube wait for them."""
        step, direct = self._step, self._direct
        input = self._inputs[step % len(self._inputs)]
        if direct:
            weight = direct.alloc_tensor(self._dtype)
            load_weight(weight)
            direct.enque(weight)
            weight = self._weight = direct.deque(self._dtype)
        else:
            weight = self._weights[step % len(self._weights)]
        if self._early_input:
            load_input(input)
        if self._early_weight:
            load_weight(weight)
        asc.wait_flag(HardEvent.M_MTE1, step % self._flags)
        if not self._early_input:
            load_input(input)
        if not (self._early_weight or direct):
            load_weight(weight)
        asc.set_flag(HardEvent.MTE1_M, 0)
        asc.wait_flag(HardEvent.MTE1_M, 0)
        return input, weight

    def release(self) -> None:
        asc.set_flag(HardEvent.M_MTE1, self._step % self._flags)
        if self._direct:
            self._direct.free_tensor(self._weight)
        self._step += 1

    def end(self) -> None:
        if self._direct:
            self._direct.free_all_event()
