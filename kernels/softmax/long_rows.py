"""Softmax of long rows, a part at a time, in two passes over GM.

The first pass keeps a row's maximum so far, and its sum of exponentials relative to that. When the
maximum grows, the sum is scaled down to match. The second pass computes the results.
"""

import mcore.asc as asc
from kernels.softmax.kernel import BUFFERS, scratch
from kernels.softmax.tiling import BLOCK_LANES, LANES, LongRows
from mcore.asc import adv

LOWEST = -3.4028234663852886e38
"""The maximum of no elements. With -inf, a tile that is all masked off would give -inf - -inf."""


class Tiles:
    """Moves parts of rows between GM and one float32 tile."""

    def __init__(
        self, pipe: asc.TPipe, x: asc.GlobalAddress, y: asc.GlobalAddress, size: int
    ) -> None:
        self.x, self.y, self.dtype = asc.GlobalTensor(), asc.GlobalTensor(), x.dtype
        self.x.set_global_buffer(x)
        self.y.set_global_buffer(y)
        self.loaded = asc.TQue(asc.TPosition.VECIN, BUFFERS)
        self.computed = asc.TQue(asc.TPosition.VECOUT, BUFFERS)
        pipe.init_buffer(self.loaded, BUFFERS, size * x.dtype.size)
        pipe.init_buffer(self.computed, BUFFERS, size * x.dtype.size)
        self.values = scratch(pipe, size)

    def load(self, start: int, count: int) -> asc.LocalTensor:
        src = self.loaded.alloc_tensor(self.dtype)
        burst = asc.DataCopyExtParams(1, count * self.dtype.size)
        asc.data_copy_pad(src, self.x[start:], burst, asc.DataCopyPadExtParams(self.dtype))
        self.loaded.enque(src)

        src = self.loaded.deque(self.dtype)
        convert(self.values, src, asc.RoundMode.CAST_NONE, count)
        self.loaded.free_tensor(src)
        return self.values

    def store(self, start: int, count: int) -> None:
        dst = self.computed.alloc_tensor(self.dtype)
        convert(dst, self.values, asc.RoundMode.CAST_RINT, count)
        self.computed.enque(dst)

        dst = self.computed.deque(self.dtype)
        asc.data_copy_pad(self.y[start:], dst, asc.DataCopyExtParams(1, count * self.dtype.size))
        self.computed.free_tensor(dst)


def convert(dst: asc.LocalTensor, src: asc.LocalTensor, mode: asc.RoundMode, count: int) -> None:
    if dst.dtype is src.dtype:
        # A cast from float32 to float32 would round to whole numbers.
        asc.adds(dst, src, 0.0, count)
    else:
        asc.cast(dst, src, mode, count)


@asc.jit
def long_rows_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, t: LongRows) -> None:
    pipe = asc.TPipe()
    tiles = Tiles(pipe, x, y, t.tile)
    spread, partials = scratch(pipe, t.tile), scratch(pipe, 2 * t.tile // LANES)
    largest, total, result, factor = (scratch(pipe, BLOCK_LANES) for _ in range(4))

    for row in range(asc.get_block_idx(), t.rows, t.cores):
        first = int(row) * t.width
        asc.duplicate(largest, LOWEST, 1)
        asc.duplicate(total, 0.0, 1)
        for column in range(0, t.width, t.tile):
            count = min(t.tile, t.width - column)
            values = tiles.load(first + int(column), count)

            asc.reduce_max(result, values, partials, count)
            asc.max(result, result, largest, 1)
            asc.sub(factor, largest, result, 1)
            asc.exp(factor, factor, 1)
            asc.max(largest, largest, result, 1)

            adv.broadcast(spread, largest, [1, count], [1, 1])
            asc.sub(values, values, spread, count)
            asc.exp(values, values, count)
            asc.reduce_sum(result, values, partials, count)
            asc.fused_mul_add(total, factor, result, 1)

        for column in range(0, t.width, t.tile):
            count = min(t.tile, t.width - column)
            values = tiles.load(first + int(column), count)

            adv.broadcast(spread, largest, [1, count], [1, 1])
            asc.sub(values, values, spread, count)
            asc.exp(values, values, count)
            adv.broadcast(spread, total, [1, count], [1, 1])
            asc.div(values, values, spread, count)

            tiles.store(first + int(column), count)
