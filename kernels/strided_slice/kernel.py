"""Strided slicing by padded copies: the load spreads bursts over blocks, the store packs them."""

import mcore.asc as asc
from kernels.movement.axes import locate, positions, share
from kernels.strided_slice.tiling import BUFFERS, Segment, Tiling


@asc.jit
def strided_slice_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, tiling: Tiling) -> None:
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + tiling.origin)
    y_gm.set_global_buffer(y)
    dtype, loops, pieces = x.dtype, tiling.loops, tiling.loops[-1].length
    slot_elements = tiling.main.ub_bytes // dtype.sizeof()

    pipe = asc.TPipe()
    queue = asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 1)
    pipe.init_buffer(queue, BUFFERS, tiling.tile_segments * tiling.main.ub_bytes)

    main, tail = copies(tiling.main, dtype), copies(tiling.tail, dtype)
    own = share(positions(loops), tiling.cores, asc.get_block_idx())

    # The barrier needs every core, so one that has run out of segments goes on with empty tiles.
    for turn in asc.static_range(tiling.rounds):
        segments = [
            (*locate(index, loops), *(tail if index % pieces == pieces - 1 else main))
            for index in own[turn * tiling.tile_segments : (turn + 1) * tiling.tile_segments]
        ]

        tile = queue.alloc_tensor(dtype)
        for slot, (src_offset, _, load, padding, _) in enumerate(segments):
            asc.data_copy_pad(tile[slot * slot_elements :], x_gm[src_offset:], load, padding)
        queue.enque(tile)

        asc.sync_all()

        tile = queue.deque(dtype)
        for slot, (_, dst_offset, _, _, store) in enumerate(segments):
            asc.data_copy_pad(y_gm[dst_offset:], tile[slot * slot_elements :], store)
        queue.free_tensor(tile)


def copies(
    segment: Segment, dtype: asc.DataType
) -> tuple[asc.DataCopyExtParams, asc.DataCopyPadExtParams, asc.DataCopyExtParams]:
    """A segment's load, the zeros that fill up each burst's last block, and its store."""
    bursts, length_bytes, src_gap_bytes, dst_gap_bytes = segment
    return (
        asc.DataCopyExtParams(bursts, length_bytes, src_gap_bytes, 0),
        asc.DataCopyPadExtParams(dtype, True, 0, -length_bytes % 32 // dtype.sizeof(), 0),
        asc.DataCopyExtParams(bursts, length_bytes, 0, dst_gap_bytes),
    )
