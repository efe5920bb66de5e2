"""A vector core: weigh each token of `bt` by its decay, and put it in the ring as float16.

The two vector cores of a block each fill half of the tokens of every slot.
"""

import mcore.asc as asc
from kernels.fractals import steps
from kernels.mamba2_chunk_state.tiling import HEADS, RING_FLAG, ROWS, SLOTS, WIDTH, Slot, Tiling

BLOCK = 32
LANES = BLOCK // 4
"""float32 elements in a block."""
ONE_WEIGHT = asc.BinaryRepeatParams(1, 1, 0, 8, 8, HEADS)
"""A repeat is one token, and its eight blocks all read the one block of its weight."""


def load_rows(
    ub: asc.LocalTensor, gm: asc.GlobalTensor, rows: int, columns: int, pitch: int, ub_pitch: int
) -> None:
    """Copy a tile between matrices whose rows are `pitch` and `ub_pitch` elements apart."""
    size = gm.dtype.sizeof()
    gaps = (pitch - columns) * size, (ub_pitch - columns) * size // BLOCK
    params = asc.DataCopyExtParams(rows, columns * size, *gaps)
    asc.data_copy_pad(ub, gm, params, asc.DataCopyPadExtParams(gm.dtype))


class Scaler:
    def __init__(
        self,
        dtout: asc.GlobalTensor,
        dacs: asc.GlobalTensor,
        bt: asc.GlobalTensor,
        ring: asc.GlobalTensor,
        t: Tiling,
    ) -> None:
        self.dtout, self.dacs, self.bt, self.ring, self.t = dtout, dacs, bt, ring, t
        pipe = asc.TPipe()
        self.decays = asc.TQue(asc.TPosition.VECIN, 1)
        self.tiles = asc.TQue(asc.TPosition.VECIN, 1)
        self.scaled = asc.TQue(asc.TPosition.VECOUT, 1)
        pipe.init_buffer(self.decays, 2, (2 * ROWS + 1) * BLOCK)
        pipe.init_buffer(self.tiles, 2, ROWS * WIDTH * 2)
        pipe.init_buffer(self.scaled, 2, ROWS * WIDTH * 2)
        scratch = [asc.TBuf(asc.TPosition.VECCALC) for _ in range(3)]
        for buffer in scratch:
            pipe.init_buffer(buffer, ROWS * WIDTH * 4)
        self.weights, self.tile, self.product = (buffer.get(asc.float32) for buffer in scratch)

    def run(self) -> None:
        t, half = self.t, (self.t.L + 1) // 2
        block, second = divmod(int(asc.get_block_idx()), 2)
        passes = steps(t.L - half if second else half, ROWS)
        for slot in t.slots(block):
            asc.cross_core_wait_flag(RING_FLAG)
            for start, rows in passes:
                token = second * half + start
                # After a single pass, the weights are still there for the unit's other slots.
                if slot.column == 0 or len(passes) > 1:
                    self.weigh(slot, token, rows)
                for i in range(slot.heads):
                    group, place = divmod(slot.head + i, t.H // t.G)
                    if i == 0 or place == 0:
                        self.load_group(slot, group, token, rows)
                    self.scale(slot, i, token, rows)
            asc.cross_core_set_flag(RING_FLAG, 2, asc.PipeID.PIPE_MTE3)
        # Every slot ends up free, and no flag may be left set.
        for _ in range(SLOTS):
            asc.cross_core_wait_flag(RING_FLAG)

    def weigh(self, slot: Slot, token: int, rows: int) -> None:
        """Set `weights` to exp(last dacs - dacs) * dtout, a block for each token and head."""
        t, count = self.t, rows * HEADS
        at = (slot.chunk * t.L + token) * t.H + slot.head
        last_at = at + (t.L - 1 - token) * t.H
        w = self.decays.alloc_tensor(asc.float32)
        dtout, last = w[ROWS * HEADS], w[2 * ROWS * HEADS]
        load_rows(w, self.dacs[at], rows, slot.heads, t.H, HEADS)
        load_rows(dtout, self.dtout[at], rows, slot.heads, t.H, HEADS)
        load_rows(last, self.dacs[last_at], 1, slot.heads, t.H, HEADS)
        self.decays.enque(w)

        w = self.decays.deque(asc.float32)
        repeats = -(-rows // 8)
        # Strides of 0 make every token read the chunk's last one.
        asc.sub(w, last, w, 8 * LANES, repeats, asc.BinaryRepeatParams(1, 0, 1, 8, 0, 8))
        asc.exp(w, w, count)
        asc.mul(w, w, dtout, count)
        asc.brcb(self.weights, w, rows, asc.BrcbRepeatParams(1, 8))
        self.decays.free_tensor(w)

    def load_group(self, slot: Slot, group: int, token: int, rows: int) -> None:
        """Set `tile` to a group's part of `bt`, as float32."""
        t, narrow = self.t, self.tiles.alloc_tensor(asc.half)
        at = ((slot.chunk * t.L + token) * t.G + group) * t.N + slot.column
        load_rows(narrow, self.bt[at], rows, slot.columns, t.G * t.N, WIDTH)
        self.tiles.enque(narrow)

        narrow = self.tiles.deque(asc.half)
        asc.cast(self.tile, narrow, asc.RoundMode.CAST_NONE, rows * WIDTH)
        self.tiles.free_tensor(narrow)

    def scale(self, slot: Slot, i: int, token: int, rows: int) -> None:
        """Put `tile`, weighted for the slot's head `i`, in the ring."""
        asc.mul(self.product, self.tile, self.weights[i * LANES], WIDTH, rows, ONE_WEIGHT)
        narrow = self.scaled.alloc_tensor(asc.half)
        asc.cast(narrow, self.product, asc.RoundMode.CAST_RINT, rows * WIDTH)
        self.scaled.enque(narrow)

        narrow, spare = self.scaled.deque(asc.half), (WIDTH - slot.columns) * 2
        store = asc.DataCopyExtParams(rows, slot.columns * 2, spare // BLOCK, spare)
        asc.data_copy_pad(self.ring[slot.offset + (i * self.t.L + token) * WIDTH], narrow, store)
        self.scaled.free_tensor(narrow)
