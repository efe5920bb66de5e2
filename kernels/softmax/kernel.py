"""Softmax on the vector cores. Every instruction works on a whole tile of rows.

In UB a row is padded with -inf, which changes neither its maximum nor its sum of exponentials.
"""

from math import inf

import mcore.asc as asc
from kernels.softmax.tiling import BLOCK_LANES, LANES, ShortRows
from mcore.asc import adv

BLOCK = 32
BUFFERS = 2


class RowReducer:
    """Reduces each row of a float32 tile, and repeats the result all along the row."""

    def __init__(self, pipe: asc.TPipe, t: ShortRows) -> None:
        self.t = t
        self.partials = scratch(pipe, t.tile_rows * t.pitch // t.group)
        self.results = scratch(pipe, t.tile_rows)
        self.tile = scratch(pipe, t.tile_rows * t.pitch)

    def __call__(self, how: asc.ReduceType, x: asc.LocalTensor, rows: int) -> asc.LocalTensor:
        t, only_value = self.t, asc.ReduceOrder.ORDER_ONLY_VALUE
        repeats, partials = rows * t.pitch // LANES, t.pitch // t.group
        if t.group == LANES:
            asc.reduce_repeat(self.partials, x, LANES, repeats, 1, 1, 8, how, only_value)
        else:
            asc.reduce_data_block(self.partials, x, LANES, repeats, 1, 1, 8, how)
        # Now a row's partial results fit one repeat.
        stride = partials // BLOCK_LANES
        asc.reduce_repeat(
            self.results, self.partials, partials, rows, 1, 1, stride, how, only_value
        )
        adv.broadcast(self.tile, self.results, [rows, t.pitch], [rows, 1])
        return self.tile


def scratch(pipe: asc.TPipe, count: int) -> asc.LocalTensor:
    buffer = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(buffer, 4 * count)
    return buffer.get(asc.float32)


@asc.jit
def softmax_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, t: ShortRows) -> None:
    x_gm, y_gm, dtype = asc.GlobalTensor(), asc.GlobalTensor(), x.dtype
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe, tile = asc.TPipe(), t.tile_rows * t.pitch
    loaded = asc.TQue(asc.TPosition.VECIN, BUFFERS)
    computed = asc.TQue(asc.TPosition.VECOUT, BUFFERS)
    pipe.init_buffer(loaded, BUFFERS, tile * dtype.size)
    pipe.init_buffer(computed, BUFFERS, tile * dtype.size)
    per_row = RowReducer(pipe, t)
    wide = None if dtype is asc.float32 else scratch(pipe, tile)

    # A load pads a row's last block. The blocks after it are filled here, once.
    row_bytes = t.width * dtype.size
    gap_blocks = (t.pitch * dtype.size - row_bytes) // BLOCK
    padding = asc.DataCopyPadExtParams(dtype, True, 0, -row_bytes % BLOCK // dtype.size, -inf)
    if gap_blocks:
        for buffer in [loaded.alloc_tensor(dtype) for _ in range(BUFFERS)]:
            asc.duplicate(buffer, -inf, tile)
            loaded.free_tensor(buffer)

    for first in range(asc.get_block_idx() * t.tile_rows, t.rows, t.cores * t.tile_rows):
        rows, start = min(t.tile_rows, t.rows - first), int(first) * t.width
        count = rows * t.pitch

        src = loaded.alloc_tensor(dtype)
        asc.data_copy_pad(
            src, x_gm[start:], asc.DataCopyExtParams(rows, row_bytes, 0, gap_blocks), padding
        )
        loaded.enque(src)

        src, dst = loaded.deque(dtype), computed.alloc_tensor(dtype)
        values, work = wide or src, wide or dst
        if wide:
            asc.cast(wide, src, asc.RoundMode.CAST_NONE, count)
        asc.sub(work, values, per_row(asc.ReduceType.MAX, values, rows), count)
        loaded.free_tensor(src)
        asc.exp(work, work, count)
        asc.div(work, work, per_row(asc.ReduceType.SUM, work, rows), count)
        if wide:
            asc.cast(dst, wide, asc.RoundMode.CAST_RINT, count)
        computed.enque(dst)

        dst = computed.deque(dtype)
        asc.data_copy_pad(y_gm[start:], dst, asc.DataCopyExtParams(rows, row_bytes, gap_blocks, 0))
        computed.free_tensor(dst)
