"""Transpose on the 950. NDDMA reorders each tile on its way into UB; no vector work is needed."""

import mcore.asc as asc
from kernels.movement.axes import Axis, locate, nddma_tile, positions, share
from kernels.transpose.tiling import BUFFERS, Tiling


@asc.jit
def transpose_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, tiling: Tiling) -> None:
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    dtype, rows, cut, loops = x.dtype, tiling.rows, tiling.cut, tiling.loops

    # A queue bound from VECIN to VECOUT orders MTE2 and MTE3 directly, in both directions.
    pipe = asc.TPipe()
    queue = asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 1)
    pipe.init_buffer(queue, BUFFERS, rows.run * cut.run * cut.axis.dst_stride * dtype.sizeof())

    bands, pieces, described = loops[-2].length, loops[-1].length, None
    for index in share(positions(loops), tiling.cores, asc.get_block_idx()):
        src_offset, dst_offset = locate(index, loops)
        # The last tile along either axis may be shorter than the others.
        band, piece = index // pieces % bands, index % pieces
        if (ends := (band == bands - 1, piece == pieces - 1)) != described:
            load, store = copies(dtype, rows.piece(band), cut.piece(piece), tiling.inner)
            described = ends

        tile = queue.alloc_tensor(dtype)
        asc.data_copy(tile, x_gm[src_offset:], load)
        queue.enque(tile)

        tile = queue.deque(dtype)
        asc.data_copy_pad(y_gm[dst_offset:], tile, store, asc.PaddingMode.Compact)
        queue.free_tensor(tile)


def copies(
    dtype: asc.DataType, rows: Axis, run: Axis, inner: tuple[Axis, ...]
) -> tuple[asc.NdDmaParams, asc.DataCopyExtParams]:
    """A tile's load and its store. In UB its rows lie end to end."""
    row_elements, size = run.length * run.dst_stride, dtype.sizeof()
    axes, gap_bytes = [run, *inner], 0
    if rows.length > 1:
        axes.append(Axis(rows.length, rows.src_stride, row_elements))
        gap_bytes = (rows.dst_stride - row_elements) * size
    store = asc.DataCopyExtParams(rows.length, row_elements * size, 0, gap_bytes)
    return nddma_tile(dtype, axes), store
