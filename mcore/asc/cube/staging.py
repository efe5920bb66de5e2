"""Into L1: copies that turn rows into fractals, and fills."""

from typing import Annotated

import numpy as np

from mcore.asc.copies import copy_pipe, data_copy
from mcore.asc.cube.operands import located, only_on, written_once
from mcore.asc.cube.strips import load_strips
from mcore.asc.fields import U16, U32, U64, Element, Record, record, within
from mcore.asc.operation import Planned, operation
from mcore.asc.tensors import LocalTensor, Tensor
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.fractals import FRACTAL, swapper
from mcore.core.instruction import Instruction, moved
from mcore.findings import Fault
from mcore.region import Array
from mcore.trace import Pipe

__all__ = ["Dn2NzParams", "InitConstValueParams", "Nd2NzParams", "fill", "init_const_value"]

_U16_U32 = Annotated[int, "uint16_t", {3510: "uint32_t"}]
_U16_U64 = Annotated[int, "uint16_t", {3510: "uint64_t"}]


@record
class Nd2NzParams(Record):
    """`nd_num` matrices of `n_value` rows and `d_value` columns. Every stride is a pitch.

    `dst_nz_c0_stride` (to the next block of columns) and `dst_nz_n_stride` (to the next row) count
    blocks. `src_d_value` (to the next row) and the matrix strides count elements.
    """

    nd_num: U16 = 0
    n_value: U16 = 0
    d_value: _U16_U32 = 0
    src_nd_matrix_stride: _U16_U64 = 0
    src_d_value: _U16_U64 = 0
    dst_nz_c0_stride: U16 = 0
    dst_nz_n_stride: U16 = 0
    dst_nz_matrix_stride: _U16_U32 = 0


@record
class Dn2NzParams(Record):
    """As `Nd2NzParams`, for a source stored by columns: `src_d_value` leads to the next column."""

    dn_num: U16 = 0
    n_value: U16 = 0
    d_value: U32 = 0
    src_dn_matrix_stride: U64 = 0
    src_d_value: U64 = 0
    dst_nz_c0_stride: U16 = 0
    dst_nz_n_stride: U16 = 0
    dst_nz_matrix_stride: U32 = 0


def _cut_rows(dst: Array, src: Array) -> None:
    """`src` has the axes (matrix, row, column), and `dst` (matrix, block, row, element)."""
    count, blocks, rows, c0 = dst.shape
    if src.shape[2] % c0:
        short, src = src, np.zeros((count, rows, blocks * c0), src.dtype)
        src[..., : short.shape[2]] = short
    swapper((count, rows, blocks, c0))(src, dst)


def _check(src: Tensor, params: Nd2NzParams | Dn2NzParams, count: int) -> None:
    located("src", src, "GM")
    within("the number of matrices", count, 0, 4095)
    within("n_value", params.n_value, 0, 16384)
    within("dst_nz_c0_stride", params.dst_nz_c0_stride, 0, 16384)
    within("dst_nz_n_stride", params.dst_nz_n_stride, 0, 16384)


def _to_fractals(
    dst: Tensor, src: Tensor, params: Nd2NzParams | Dn2NzParams, count: int, pitches: list[int]
) -> Planned:
    """`pitches` lead to the source's next matrix, row and column, in elements."""
    pipe, size, rows, columns = copy_pipe(dst, src), src.dtype.size, params.n_value, params.d_value
    _check(src, params, count)
    steps = params.dst_nz_c0_stride * BLOCK, params.dst_nz_n_stride * BLOCK
    target = dst.region(
        [count, -(-columns * size // BLOCK), rows, BLOCK // size],
        [params.dst_nz_matrix_stride * size, *steps, size],
        dtype=src.dtype.storage,
    )
    if not target.size:
        return None
    written_once(target)
    source = src.region([count, rows, columns], [pitch * size for pitch in pitches])
    return Instruction(pipe, [target], [source], _cut_rows, moved)


@data_copy.overload
def copy_nd_to_nz(dst: LocalTensor, src: Tensor, intri_params: Nd2NzParams) -> Planned:
    """Load row-major matrices from GM as NZ fractals, on MTE2.

    In L1 the last block of each row is filled up with zeros; rows past `n_value` are left as they
    were. Into UB it is a library routine, which honours only the plainest strides.
    """
    if dst.memory == "UB":
        _check(src, intri_params, intri_params.nd_num)
        return load_strips(dst, src, intri_params)
    pitches = [intri_params.src_nd_matrix_stride, intri_params.src_d_value, 1]
    return _to_fractals(dst, src, intri_params, intri_params.nd_num, pitches)


@data_copy.overload
def copy_dn_to_nz(dst: LocalTensor, src: Tensor, intri_params: Dn2NzParams) -> Planned:
    """Load column-major matrices from GM into L1 as NZ fractals, on MTE2. 950 only."""
    only_on(3510, "DN to NZ copy")
    located("dst", dst, "L1")
    pitches = [intri_params.src_dn_matrix_stride, 1, intri_params.src_d_value]
    return _to_fractals(dst, src, intri_params, intri_params.dn_num, pitches)


@record
class InitConstValueParams(Record):
    """`repeat_times` runs of `block_num` units, `dst_gap` units apart."""

    repeat_times: U16 = 0
    block_num: U16 = 0
    dst_gap: U16 = 0
    init_value: Element = 0


def _fill(dst: LocalTensor, init_const_value_params: InitConstValueParams) -> Planned:
    """Write a 16- or 32-bit constant. Each field is at most 32767.

    In L1 it runs on MTE2 and the unit is a block. In L0A and L0B (910B only) it runs on MTE1 and
    the unit is a fractal.
    """
    params, dtype = init_const_value_params, dst.dtype
    located("dst", dst, "L1", *(("L0A", "L0B") if running.core.chip.arch == 2201 else ()))
    if dtype.bitwidth not in (16, 32):
        raise Fault("parameter", f"a fill takes elements of 16 or 32 bits, not {dtype}")
    for name in ("repeat_times", "block_num", "dst_gap"):
        within(name, getattr(params, name), 0, 32767)
    pipe, unit = (Pipe.MTE2, BLOCK) if dst.memory == "L1" else (Pipe.MTE1, FRACTAL)
    target = dst.region(
        [params.repeat_times, params.block_num * unit // dtype.size],
        [(params.block_num + params.dst_gap) * unit, dtype.size],
    )
    value = dtype.encode(params.init_value)
    return Instruction(pipe, [target], [], lambda out: out.fill(value)) if target.size else None


fill, init_const_value = operation("fill", _fill), operation("init_const_value", _fill)
