"""Broadcasting on the 950, with one buffer and explicit flags in place of a queue.

NDDMA builds a tile in UB, repeating data along its loops of source stride 0. The tile is then
stored wherever the output has it.
"""

import mcore.asc as asc
from kernels.broadcast_to.tiling import Tiling
from kernels.movement.axes import locate, nddma_tile, positions, share


@asc.jit
def broadcast_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, tiling: Tiling) -> None:
    if asc.get_block_idx() >= tiling.shares * tiling.parts:
        return
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    dtype, u, pieces = x.dtype, tiling.u, tiling.u.pieces
    position_bytes = u.axis.dst_stride * dtype.sizeof()

    pipe = asc.TPipe()
    buffer = asc.TBuf(asc.TPosition.VECIN)
    pipe.init_buffer(buffer, u.run * position_bytes)
    tile = buffer.get(dtype)

    a_steps = own_steps(tiling, "A", positions(tiling.a_axes))
    u_steps = own_steps(tiling, "U", pieces.length)
    b_steps = own_steps(tiling, "B", positions(tiling.b_axes))
    described = built = None
    for a in a_steps:
        for piece in u_steps:
            src_offset, dst_offset = locate(a * pieces.length + piece, (*tiling.a_axes, pieces))
            # The last tile along U may be shorter than the others.
            if (run := u.piece(piece)) != described:
                load = nddma_tile(dtype, [run, *tiling.inner])
                store = asc.DataCopyExtParams(1, run.length * position_bytes)
                described = run

            # Where U itself repeats, its tiles are all alike and the first serves for the rest.
            if built != src_offset:
                fence(pipe, asc.HardEvent.MTE3_MTE2)
                asc.data_copy(tile, x_gm[src_offset:], load)
                fence(pipe, asc.HardEvent.MTE2_MTE3)
                built = src_offset

            for b in b_steps:
                _, repeat_offset = locate(b, tiling.b_axes)
                asc.data_copy_pad(y_gm[dst_offset + repeat_offset :], tile, store)


def own_steps(tiling: Tiling, loop: str, trips: int) -> range:
    """The steps of the A, U or B loop that this core takes."""
    part, which = divmod(asc.get_block_idx(), tiling.shares)
    if loop == tiling.block_axis:
        return share(trips, tiling.shares, which)
    if loop == tiling.double_mode:
        return share(trips, tiling.parts, part)
    return range(trips)


def fence(pipe: asc.TPipe, event: asc.HardEvent) -> None:
    """Hold the event's second pipe until the first has finished all that it has been given."""
    event_id = pipe.fetch_event_id(event)
    asc.set_flag(event, event_id)
    asc.wait_flag(event, event_id)
