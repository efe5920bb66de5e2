"""Transpose on the 950. NDDMA reorders each tile on its way into UB; no vector work is needed."""

import mcore.asc as asc
from kernels.movement.axes import locate, nddma_tile, positions, share
from kernels.transpose.tiling import BUFFERS, Tiling


@asc.jit
def transpose_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, tiling: Tiling) -> None:
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    dtype, cut, pieces = x.dtype, tiling.cut, tiling.cut.pieces
    position_bytes = positions(tiling.inner) * dtype.sizeof()

    # A queue bound from VECIN to VECOUT orders MTE2 and MTE3 directly, in both directions.
    pipe = asc.TPipe()
    queue = asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 1)
    pipe.init_buffer(queue, BUFFERS, cut.run * position_bytes)

    # The last tile along the cut axis may be shorter than the others.
    main, tail = (
        (nddma_tile(dtype, cut, run, tiling.inner), asc.DataCopyExtParams(1, run * position_bytes))
        for run in (cut.run, cut.tail)
    )

    loops = (*tiling.outer, pieces)
    for index in share(positions(loops), tiling.cores, asc.get_block_idx()):
        src_offset, dst_offset = locate(index, loops)
        load, store = tail if index % pieces.length == pieces.length - 1 else main

        tile = queue.alloc_tensor(dtype)
        asc.data_copy(tile, x_gm[src_offset:], load)
        queue.enque(tile)

        tile = queue.deque(dtype)
        asc.data_copy_pad(y_gm[dst_offset:], tile, store)
        queue.free_tensor(tile)
