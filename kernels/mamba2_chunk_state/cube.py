"""The cube core: each head's scaled `bt`, transposed, times its `xt`.

There are no queues here. Every buffer is doubled by hand, and six events hand the halves from
pipe to pipe.
"""

from itertools import cycle, product

import mcore.asc as asc
from kernels import fractals
from kernels.fractals import steps
from kernels.mamba2_chunk_state.tiling import DEPTH, RING_FLAG, SLOTS, WIDTH, Tiling


class DoubleEvent:
    """Two ids of one event, used in turn, so that the setting pipe can run two steps ahead."""

    def __init__(self, pipe: asc.TPipe, event: asc.HardEvent) -> None:
        ids = [int(pipe.alloc_event_id(event)) for _ in range(2)]
        self.event, self.to_set, self.to_wait = event, cycle(ids), cycle(ids)

    def set(self) -> None:
        asc.set_flag(self.event, next(self.to_set))

    def wait(self) -> None:
        asc.wait_flag(self.event, next(self.to_wait))


def doubled(
    pipe: asc.TPipe, position: asc.TPosition, dtype: asc.DataType, elements: int
) -> "cycle[asc.LocalTensor]":
    """Two buffers, in turn."""
    halves = [asc.TBuf(position), asc.TBuf(position)]
    for half in halves:
        pipe.init_buffer(half, elements * dtype.sizeof())
    return cycle([half.get(dtype) for half in halves])


def multiply(
    ring: asc.GlobalTensor, xt: asc.GlobalTensor, states: asc.GlobalTensor, t: Tiling
) -> None:
    pipe, at, events = asc.TPipe(), asc.TPosition, asc.HardEvent
    positions = at.A1, at.B1, at.A2, at.B2
    inputs = zip(*[doubled(pipe, position, asc.half, DEPTH * WIDTH) for position in positions])
    results = doubled(pipe, at.CO1, asc.float32, WIDTH * WIDTH)
    l1_empty, l1_ready = DoubleEvent(pipe, events.MTE1_MTE2), DoubleEvent(pipe, events.MTE2_MTE1)
    l0_empty, l0_ready = DoubleEvent(pipe, events.M_MTE1), DoubleEvent(pipe, events.MTE1_M)
    out_empty, out_ready = DoubleEvent(pipe, events.FIX_M), DoubleEvent(pipe, events.M_FIX)

    # At first both halves of every buffer are empty, and so is every slot of the ring.
    for event in (l1_empty, l0_empty, out_empty) * 2:
        event.set()
    for _ in range(SLOTS):
        asc.cross_core_set_flag(RING_FLAG, 2, asc.PipeID.PIPE_FIX)

    token_steps, column_steps, token_pitch = steps(t.L, DEPTH), steps(t.P, WIDTH), t.H * t.P
    for slot in t.slots(int(asc.get_block_idx())):
        m = slot.columns
        asc.cross_core_wait_flag(RING_FLAG)
        for i, (column, n) in product(range(slot.heads), column_steps):
            head, total = slot.head + i, next(results)
            for token, k in token_steps:
                a_l1, b_l1, a_l0, b_l0 = next(inputs)
                l1_empty.wait()
                fractals.stage(a_l1, ring[slot.offset + (i * t.L + token) * WIDTH], k, m, WIDTH)
                x_at = (slot.chunk * t.L + token) * token_pitch + head * t.P + column
                fractals.stage(b_l1, xt[x_at], k, n, token_pitch)
                l1_ready.set()

                l0_empty.wait()
                l1_ready.wait()
                fractals.load_transposed(a_l0, a_l1, k, m, t.arch, left=True)
                fractals.load_transposed(b_l0, b_l1, k, n, t.arch)
                l1_empty.set()
                l0_ready.set()

                if token == 0:
                    out_empty.wait()
                l0_ready.wait()
                fractals.multiply(total, a_l0, b_l0, m, n, k, first=token == 0)
                l0_empty.set()
            out_ready.set()

            out_ready.wait()
            row = (slot.chunk * t.H + head) * t.N + slot.column
            fractals.store(states[row * t.P + column], total, m, n, t.P)
            out_empty.set()
        # FIX comes last in the chain of events, so once it is done the slot has been read.
        asc.cross_core_set_flag(RING_FLAG, 2, asc.PipeID.PIPE_FIX)

    for event in (l1_empty, l0_empty, out_empty) * 2:
        event.wait()
