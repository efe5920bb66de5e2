"""The cube core: each head's scaled `bt`, transposed, times its `xt`.

There are no queues here. Every buffer is doubled by hand, and six events hand the halves from
pipe to pipe.
"""

from itertools import cycle, product

import mcore.asc as asc
from kernels import fractals
from kernels.fractals import steps
from kernels.mamba2_chunk_state.tiling import DEPTH, RING_FLAG, SLOTS, WIDTH, Tiling
from mcore.asc import HardEvent, TPosition

L1_EMPTY, L1_READY = HardEvent.MTE1_MTE2, HardEvent.MTE2_MTE1
L0_EMPTY, L0_READY = HardEvent.M_MTE1, HardEvent.MTE1_M
SUMS_EMPTY, SUMS_READY = HardEvent.FIX_M, HardEvent.M_FIX


class Half:
    """One half of each buffer, and an id of each event. The other half fills while it drains."""

    def __init__(self, pipe: asc.TPipe) -> None:
        def buffer(position: TPosition, dtype: asc.DataType, rows: int) -> asc.LocalTensor:
            memory = asc.TBuf(position)
            pipe.init_buffer(memory, rows * WIDTH * dtype.sizeof())
            return memory.get(dtype)

        positions = TPosition.A1, TPosition.B1, TPosition.A2, TPosition.B2
        self.inputs = [buffer(position, asc.half, DEPTH) for position in positions]
        self.sums = buffer(TPosition.CO1, asc.float32, WIDTH)
        events = L1_EMPTY, L1_READY, L0_EMPTY, L0_READY, SUMS_EMPTY, SUMS_READY
        self.ids = {event: int(pipe.alloc_event_id(event)) for event in events}


def multiply(
    ring: asc.GlobalTensor, xt: asc.GlobalTensor, states: asc.GlobalTensor, t: Tiling
) -> None:
    pipe = asc.TPipe()
    halves = Half(pipe), Half(pipe)
    for_inputs, for_sums = cycle(halves), cycle(halves)

    # At first both halves of every buffer are empty, and so is every slot of the ring.
    for half, event in product(halves, (L1_EMPTY, L0_EMPTY, SUMS_EMPTY)):
        asc.set_flag(event, half.ids[event])
    for _ in range(SLOTS):
        asc.cross_core_set_flag(RING_FLAG, 2, asc.PipeID.PIPE_FIX)

    token_steps, column_steps, token_pitch = steps(t.L, DEPTH), steps(t.P, WIDTH), t.H * t.P
    for slot in t.slots(int(asc.get_block_idx())):
        m = slot.columns
        asc.cross_core_wait_flag(RING_FLAG)
        for i, (column, n) in product(range(slot.heads), column_steps):
            head, out = slot.head + i, next(for_sums)
            for token, k in token_steps:
                half = next(for_inputs)
                (a_l1, b_l1, a_l0, b_l0), ids = half.inputs, half.ids
                asc.wait_flag(L1_EMPTY, ids[L1_EMPTY])
                fractals.stage(a_l1, ring[slot.offset + (i * t.L + token) * WIDTH], k, m, WIDTH)
                x_at = (slot.chunk * t.L + token) * token_pitch + head * t.P + column
                fractals.stage(b_l1, xt[x_at], k, n, token_pitch)
                asc.set_flag(L1_READY, ids[L1_READY])

                asc.wait_flag(L0_EMPTY, ids[L0_EMPTY])
                asc.wait_flag(L1_READY, ids[L1_READY])
                fractals.load_transposed(a_l0, a_l1, k, m, t.arch, left=True)
                fractals.load_transposed(b_l0, b_l1, k, n, t.arch)
                asc.set_flag(L1_EMPTY, ids[L1_EMPTY])
                asc.set_flag(L0_READY, ids[L0_READY])

                if token == 0:
                    asc.wait_flag(SUMS_EMPTY, out.ids[SUMS_EMPTY])
                asc.wait_flag(L0_READY, ids[L0_READY])
                fractals.multiply(out.sums, a_l0, b_l0, m, n, k, first=token == 0)
                asc.set_flag(L0_EMPTY, ids[L0_EMPTY])
            asc.set_flag(SUMS_READY, out.ids[SUMS_READY])

            asc.wait_flag(SUMS_READY, out.ids[SUMS_READY])
            row = (slot.chunk * t.H + head) * t.N + slot.column
            fractals.store(states[row * t.P + column], out.sums, m, n, t.P)
            asc.set_flag(SUMS_EMPTY, out.ids[SUMS_EMPTY])
        # FIX comes last in the chain of events, so once it is done the slot has been read.
        asc.cross_core_set_flag(RING_FLAG, 2, asc.PipeID.PIPE_FIX)

    for half, event in product(halves, (L1_EMPTY, L0_EMPTY, SUMS_EMPTY)):
        asc.wait_flag(event, half.ids[event])
