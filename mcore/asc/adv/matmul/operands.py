"""The way of A and of B to the cube: from GM to a tile of L1, and from there to L0."""

from typing import Any

import numpy as np

from mcore.arch import Pipe
from mcore.asc.adv.matmul.requests import Constant, Matrix, Source
from mcore.asc.routines.data_movement import data_copy
from mcore.asc.tpipe.pipe import Allocator, get_tpipe_ptr
from mcore.asc.tpipe.queues import TQue
from mcore.chip import BLOCK, KIB
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault
from mcore.isa.cube.fill import InitConstValueParams, fill
from mcore.isa.cube.load_2d import LoadData2DParams, load_matrix
from mcore.isa.cube.mmad import MX_STEP, scales_of
from mcore.isa.cube.mx import LoadData2DMxParams, load_scales
from mcore.isa.cube.sparse import load_data_with_sparse
from mcore.isa.dma.data_copy import DataCopyParams
from mcore.isa.dma.nd2nz import Dn2NzParams, Nd2NzParams, copy_nd_to_nz
from mcore.numerics.formats import int4, uint8, uint16
from mcore.numerics.fractals import FRACTAL, SIDE, fractals, padded
from mcore.numerics.products import nibbles
from mcore.operands.enums import TPosition
from mcore.operands.spans import memory_of
from mcore.operands.tensors import GlobalAddress, GlobalTensor, LocalTensor
from mcore.region import Array

_LEAST_TILE_BYTES, _MOST_TILE_BYTES = 8 * KIB, 64 * KIB
_INDEX_ROW = 8
"""The bytes of indices that go with a block of a sparse B."""


def tensor_at(address: Source, offset: int = 0) -> GlobalTensor:
    assert isinstance(address, GlobalAddress)
    tensor = GlobalTensor()
    tensor.set_global_buffer(address + offset)
    return tensor


def _staged_rows(rows: int) -> int:
    """The rows in each column of blocks in L1. A single row, such as a bias, stays dense."""
    return padded(rows, BLOCK) if rows > 1 else 1


def nz_offset(matrix: Matrix, row: int, column: int, width: int) -> int:
    """Where an element is, in fractals of `width` columns. It must be the first of its row."""
    if column % width:
        column, width = column * matrix.packing, width * matrix.packing
        raise Fault(
            "parameter",
            f"a base block starts at column {column} of an NZ matrix, inside a fractal of {width}",
            help=f"make base_m or base_n a multiple of {width}",
        )
    return column * matrix.pitch + row * width


@instruction
def matmul_load(
    dst: LocalTensor, src: GlobalTensor, rows: int, columns: int, pitch: int
) -> Planned:
    """ND to NZ with any pitch, which the library achieves by a loop where it must."""
    params = Nd2NzParams(1, rows, columns, 0, pitch, _staged_rows(rows), 1)
    return copy_nd_to_nz(dst, src, params)


@matmul_load.overload
def to_l0(
    dst: LocalTensor, src: LocalTensor, rows: int, k: int, pitch: int, k_down: bool
) -> Planned:
    """An NZ tile of L1 as an operand of `mmad`, which the library does by one 3D load."""
    if dst.dtype is not int4:
        return [*load_matrix(dst, src, 0, pitch * BLOCK, rows, k, k_down)]
    source = src.region([-(-rows // (2 * BLOCK)), k, BLOCK], [pitch * BLOCK, BLOCK, 1])
    target = dst.region([-(-k // (2 * BLOCK)), padded(rows), BLOCK], dtype=source.dtype)
    return Instruction(Pipe.MTE1, [target], [source], _transpose_nibbles, _nibble_flow)


@matmul_load.overload
def scales_to_l0(operand: LocalTensor, src: LocalTensor, params: LoadData2DMxParams) -> Planned:
    return load_scales(*scales_of(operand), src, params)


def _transposed(values: Array, like: Array) -> Array:
    """From (blocks of n, k, 64 of n) to (blocks of k, n, 32 of k, 2), filled up with zeros."""
    blocks, rows, _ = like.shape
    whole = np.zeros((rows, blocks * 2 * BLOCK), values.dtype)
    whole[:, : values.shape[1]] = values.swapaxes(1, 2).reshape(-1, values.shape[1])[:rows]
    return whole.reshape(rows, blocks, BLOCK, 2).swapaxes(0, 1)


def _transpose_nibbles(dst: Array, src: Array) -> None:
    pairs = _transposed(nibbles(src), dst)
    dst[...] = pairs[..., 0] & 15 | pairs[..., 1] << 4


def _nibble_flow(dst: Array, src: Array) -> None:
    dst |= _transposed(src.repeat(2, axis=2), dst).any(axis=3)


class Operand:
    """The path of A or B. The tile in L1 stays there for as long as blocks go on using it."""

    def __init__(self, engine: Allocator, l1: TPosition, l0: TPosition) -> None:
        self._engine, self._l1, self._l0 = engine, TQue(l1, 1), TQue(l0, 1)
        self._indices, self._scales = TQue(l1, 1), TQue(l1, 1)
        self._l0_bytes = running.core.chip.capacity(memory_of(l0)) // 2
        engine.init_buffer(self._l0, 2, self._l0_bytes)
        self._tile_bytes = 0
        self._held: tuple[object, LocalTensor, int] | None = None

    def release(self) -> None:
        if self._held:
            self._l1.free_tensor(self._held[1])
        self._held = None

    def longest_step(self, matrix: Matrix, rows: int, sharers: int) -> int:
        """The most of k that can be loaded at once.

        The first matrix from GM gets its tiles: a part of the L1 that the kernel has left, which
        `sharers` operands have yet to share.
        """
        size = matrix.start.dtype.size
        most = self._l0_bytes // (padded(rows) * size)
        if isinstance(matrix.start, LocalTensor):
            return most
        if not self._tile_bytes:
            pipe = get_tpipe_ptr()
            free = pipe.reserve(TPosition.TSCM, 0) - pipe.reserve(TPosition.A1, 0)
            fair = free // (2 * sharers + 1) // KIB * KIB
            self._tile_bytes = min(max(fair, _LEAST_TILE_BYTES), _MOST_TILE_BYTES)
            self._engine.init_buffer(self._l1, 2, self._tile_bytes)
        return min(most, self._tile_bytes // (padded(rows, BLOCK) * size) // BLOCK * BLOCK or most)

    def _tile(self, matrix: Matrix, *window: int) -> tuple[LocalTensor, int]:
        """A window of the stored matrix in L1, and the rows in each column of its blocks."""
        row, column, rows, columns = window
        start, dtype = matrix.start, matrix.start.dtype
        c0 = BLOCK // dtype.size
        offset = nz_offset(matrix, row, column, c0) if matrix.nz else row * matrix.pitch + column
        if isinstance(start, LocalTensor):
            return start[offset], matrix.pitch
        key = matrix.identity, window
        if not (self._held and self._held[0] == key):
            self.release()
            tile, pitch = self._l1.alloc_tensor(dtype), _staged_rows(rows)
            if isinstance(start, Constant):
                fill(tile, InitConstValueParams(-(-columns // c0), pitch, 0, start.value))
            elif matrix.nz:
                bursts = DataCopyParams(-(-columns // c0), rows, matrix.pitch - rows, pitch - rows)
                data_copy(tile, tensor_at(start, offset), bursts)
            else:
                matmul_load(tile, tensor_at(start, offset), rows, columns, matrix.pitch)
            self._l1.enque(tile)
            self._held = key, self._l1.deque(dtype), pitch
        return self._held[1:]

    def load(
        self,
        matrix: Matrix,
        first: int,
        rows: int,
        at: int,
        step: int,
        end: int,
        indices: Any,
        scales: Matrix | None = None,
    ) -> LocalTensor:
        """Rows from `first` on, and the `step` of k that starts `at`, in L0. k stops at `end`."""
        dtype, packing = matrix.start.dtype, matrix.packing
        one_step = padded(rows, BLOCK) * dtype.size * padded(step, BLOCK)
        span = max(self._tile_bytes // one_step, 1) * step
        inside = at % span if at % step == 0 else 0
        start, k = at - inside, min(step, end - at)
        depth = min(span, end - start)
        operand = self._l0.alloc_tensor(dtype)
        if matrix.k_down:
            tile, pitch = self._tile(matrix, start, first // packing, depth, -(-rows // packing))
            target = operand.reinterpret_cast(int4) if packing > 1 else operand
            matmul_load(target, tile[inside * BLOCK // dtype.size], rows, k, pitch, True)
        else:
            tile, pitch = self._tile(matrix, first, start // packing, rows, -(-depth // packing))
            source, k = tile[inside // packing * pitch], -(-k // packing)
            if indices:
                self._load_sparse(operand, source, pitch, rows, k, indices, first, at // packing)
            else:
                matmul_load(operand, source, rows, k, pitch, False)
        if scales:
            self._load_scales(operand, scales, first, rows, at, min(step, end - at))
        self._l0.enque(operand)
        return self._l0.deque(dtype)

    def _load_scales(
        self, operand: LocalTensor, scales: Matrix, first: int, rows: int, at: int, k: int
    ) -> None:
        pairs, pitch, count = -(-k // MX_STEP), scales.pitch, fractals(rows)
        nz_start = first * pitch + at // MX_STEP * SIDE
        if isinstance(scales.start, LocalTensor):
            params = LoadData2DMxParams(0, 0, count, pairs, pitch, pairs)
            matmul_load(operand, scales.start[nz_start], params)
            return
        if not self._scales.buffers:
            self._engine.init_buffer(self._scales, 2, self._l0_bytes // 16)
        tile = self._scales.alloc_tensor(uint16)
        if scales.nz:
            bursts = DataCopyParams(count, pairs, pitch - pairs, 0)
            data_copy(tile, tensor_at(scales.start, nz_start), bursts)
        elif scales.k_down:
            source = tensor_at(scales.start, at // MX_STEP * pitch + first)
            data_copy(tile, source, Nd2NzParams(1, pairs, rows, 0, pitch, pairs, 1))
        else:
            source = tensor_at(scales.start, first * pitch + at // MX_STEP)
            data_copy(tile, source, Dn2NzParams(1, pairs, rows, 0, pitch, pairs, 1))
        self._scales.enque(tile)
        tile = self._scales.deque(uint16)
        matmul_load(operand, tile, LoadData2DMxParams(0, 0, count, pairs, pairs, pairs))
        self._scales.free_tensor(tile)

    def _load_sparse(
        self,
        dst: LocalTensor,
        src: LocalTensor,
        pitch: int,
        rows: int,
        k: int,
        indices: Matrix,
        first: int,
        at: int,
    ) -> None:
        """`k` stored columns of B, from column `at` on, each block of them with its indices."""
        if not self._indices.buffers:
            self._engine.init_buffer(self._indices, 2, self._l0_bytes * _INDEX_ROW // BLOCK)
        blocks, count = -(-k // BLOCK), fractals(rows)
        burst, gap = (each * _INDEX_ROW // BLOCK for each in (padded(rows), indices.pitch))
        table = self._indices.alloc_tensor(uint8)
        source = tensor_at(indices.start, (at // BLOCK * indices.pitch + first) * _INDEX_ROW)
        data_copy(table, source, DataCopyParams(blocks, burst, gap - burst, 0))
        self._indices.enque(table)
        table, params = self._indices.deque(uint8), LoadData2DParams(repeat_times=count)
        for block in range(blocks):
            weights, own = src[block * pitch * BLOCK], table[block * burst * BLOCK]
            load_data_with_sparse(dst[block * count * FRACTAL], weights, own, params)
        self._indices.free_tensor(table)

    def free(self, operand: LocalTensor) -> None:
        self._l0.free_tensor(operand)
