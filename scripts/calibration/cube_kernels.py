"""The measured matrix products, as one kernel with a plan. Only its timing matters."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import mcore.asc as asc
from calibration.vector_kernels import SIDE, gelu, in_gm, in_ub, order
from mcore.arch import Arch
from mcore.asc import GlobalAddress, GlobalTensor, HardEvent, LocalTensor, TPosition

STEP = 64
"""Elements along K in one multiplication."""
_SCALE_STEPS = 8
_TILE_DONE = 8


@dataclass(frozen=True)
class Plan:
    """C = A x B, with A stored [M, K] and B stored [N, K]."""

    arch: Arch
    block: tuple[int, int]
    """The rows and columns of C that a core takes at a time."""
    tile: tuple[int, int]
    depths: tuple[int, int]
    """The steps along K that one load of A, and one of B, brings into L1."""
    buffers: int = 2
    """In L1, for each operand."""
    unit_flag: bool = True
    k: int = SIDE
    scales: bool = False
    """Whether 64 bytes of scales for each row come with every eighth step."""
    fused: bool = False
    """Whether vector cores apply GELU to each tile of C."""
    result: tuple[int, int] | None = None
    """If given, the shape of C. B is then stored [K, N], and tiles are dealt round-robin."""
    band: int = 1
    """They are dealt column by column, within bands of this many rows of tiles."""

    def tiles(self, core: int, cores: int) -> list[tuple[int, int]]:
        """Where a core's tiles start. Up to four cores lie along M."""
        if self.result:
            rows, columns = (range(0, side, step) for side, step in zip(self.result, self.tile))
            bands = [rows[at : at + self.band] for at in range(0, len(rows), self.band)]
            every = [(row, column) for band in bands for column, row in product(columns, band)]
            return every[core::cores]
        (height, width), down = self.block, min(cores, 4)
        left = core // down * width
        return [
            (row, column)
            for top in range(core % down * height, SIDE, down * height)
            for column, row in product(
                range(left, min(left + width, SIDE), self.tile[1]),
                range(top, top + height, self.tile[0]),
            )
        ]


class _Operand:
    """A or B on its way through L1."""

    def __init__(self, plan: Plan, gm: GlobalTensor, side: int) -> None:
        self.gm, self.k, self.rows, self.depth = gm, plan.k, plan.tile[side], plan.depths[side]
        size, self.first_id = self.rows * self.depth * STEP * 2, 2 * side
        self.l1 = [
            LocalTensor(asc.float16, TPosition.A1, side * 256 * 1024 + i * size)
            for i in range(plan.buffers)
        ]
        position = TPosition.B2 if side else TPosition.A2
        self.l0 = [LocalTensor(asc.float16, position, at) for at in (0, 32 * 1024)]
        self.layout = asc.Nd2NzParams(1, self.rows, self.depth * STEP, 0, plan.k, self.rows, 1, 0)
        self.pitches = plan.k, 1
        """From one row to the next, and along K."""
        if side and plan.result:
            self.pitches, depth = (1, plan.result[1]), self.depth * STEP
            self.layout = asc.Nd2NzParams(1, depth, self.rows, 0, plan.result[1], depth, 1, 0)
        down = self.rows // 16
        self.piece: Any = asc.LoadData2DParams(0, down * STEP // 16, 1)
        if plan.arch.load_2d_v2:
            self.piece = asc.LoadData2DParamsV2(0, 0, down, STEP // 16, down, down)
        elif not side:
            self.piece = asc.LoadData3DParamsV2([0] * 4, 1, self.rows, STEP, STEP, self.rows)

    def fetch(self, row: int, chunk: int) -> None:
        if chunk * self.depth * STEP < self.k:
            id = chunk % len(self.l1)
            asc.wait_flag(HardEvent.MTE1_MTE2, self.first_id + id)
            start = row * self.pitches[0] + chunk * self.depth * STEP * self.pitches[1]
            asc.data_copy(self.l1[id], self.gm[start], self.layout)
            asc.set_flag(HardEvent.MTE2_MTE1, self.first_id + id)

    def refill(self, row: int, step: int) -> None:
        if step == 0 and len(self.l1) > 1:
            self.fetch(row, 1)
        if (step + 1) % self.depth == 0:
            self.fetch(row, step // self.depth + len(self.l1))

    def await_data(self, step: int) -> None:
        if step % self.depth == 0:
            asc.wait_flag(HardEvent.MTE2_MTE1, self.first_id + step // self.depth % len(self.l1))

    def load(self, step: int) -> None:
        source = self.l1[step // self.depth % len(self.l1)]
        asc.load_data(self.l0[step % 2], source[step % self.depth * self.rows * STEP], self.piece)

    def release(self, step: int) -> None:
        if (step + 1) % self.depth == 0:
            asc.set_flag(HardEvent.MTE1_MTE2, self.first_id + step // self.depth % len(self.l1))


def _multiply(a: _Operand, b: _Operand, c: GlobalTensor, scales: GlobalTensor, plan: Plan) -> None:
    (m, n), steps, flag = plan.tile, -(-plan.k // (4 * STEP)) * 4, 2 * plan.unit_flag
    pitch = plan.result[1] if plan.result else SIDE
    total = LocalTensor(asc.float32, TPosition.CO1)
    scale_l1 = LocalTensor(asc.float16, TPosition.A1, 192 * 1024)
    scale_rows = asc.DataCopyParams(m, 2, 6, 0)
    forms = [
        asc.MmadParams(m, n, STEP, unit_flag=flag + last * plan.unit_flag, cmatrix_init_val=first)
        for first, last in ((True, False), (False, False), (False, True))
    ]
    mode = asc.QuantModes.F322F16 if c.dtype is asc.float16 else asc.QuantModes.NoQuant
    result = asc.FixpipeParamsV220(n, m, m, pitch, mode, unit_flag=3 * plan.unit_flag)
    free = [(HardEvent.MTE1_MTE2, id) for id in range(4)] + [
        (HardEvent.M_MTE1, id) for id in (0, 1)
    ]
    for event, id in free:
        asc.set_flag(event, id)
    for row, column in plan.tiles(int(asc.get_block_idx()), int(asc.get_block_num())):
        a.fetch(row, 0)
        b.fetch(column, 0)
        for step in range(steps):
            id = step % 2
            if plan.scales and step % _SCALE_STEPS == 0:
                for start in row, SIDE + column:
                    asc.data_copy(scale_l1, scales[start * 128 + step * 4], scale_rows)
            asc.wait_flag(HardEvent.M_MTE1, id)
            for action in _Operand.await_data, _Operand.load, _Operand.release:
                action(a, step)
                action(b, step)
            order(HardEvent.MTE1_M, id)
            asc.mmad(total, a.l0[id], b.l0[id], forms[(step > 0) + (step == steps - 1)])
            asc.set_flag(HardEvent.M_MTE1, id)
            b.refill(column, step)
            a.refill(row, step)
        if not plan.unit_flag:
            order(HardEvent.M_FIX)
        asc.fixpipe(c[row * pitch + column], total, result)
        if not plan.unit_flag:
            order(HardEvent.FIX_M)
        if plan.fused:
            asc.cross_core_set_flag(_TILE_DONE, 2, asc.PipeID.PIPE_FIX)
    for event, id in free:
        asc.wait_flag(event, id)


def _activate(c: GlobalTensor, plan: Plan) -> None:
    """Each vector core takes half of every tile that its cube core has stored."""
    x, y = in_ub(asc.float32, (0, 65536))
    height, width = plan.tile[0] // 2, plan.tile[1]
    gap, half = (SIDE - width) // 8, int(asc.get_sub_block_idx())
    for row, column in plan.tiles(int(asc.get_block_idx()) // 2, int(asc.get_block_num())):
        place = c[(row + half * height) * SIDE + column]
        asc.cross_core_wait_flag(_TILE_DONE)
        asc.data_copy(x, place, asc.DataCopyParams(height, width // 8, gap, 0))
        order(HardEvent.MTE2_V)
        gelu(y, x, height * width)
        order(HardEvent.V_MTE3)
        asc.data_copy(place, y, asc.DataCopyParams(height, width // 8, 0, gap))


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def matmul(
    a: GlobalAddress, b: GlobalAddress, c: GlobalAddress, scales: GlobalAddress, plan: Plan
) -> None:
    if asc.ascend_is_aiv():
        _activate(in_gm(c), plan)
    else:
        left, right = _Operand(plan, in_gm(a), 0), _Operand(plan, in_gm(b), 1)
        _multiply(left, right, in_gm(c), in_gm(scales), plan)
