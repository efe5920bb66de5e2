"""The copies that turn rows or columns into NZ fractals."""

from typing import Annotated

import numpy as np

from mcore.arch import A5
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Planned
from mcore.findings import Fault
from mcore.isa.dma.data_copy import copy_pipe
from mcore.isa.dma.nd2nz_ub import load_strips
from mcore.isa.rules import located, require, written_once
from mcore.numerics.fractals import swapper
from mcore.operands.fields import U16, U32, U64, Record, Template, record, within
from mcore.operands.tensors import LocalTensor, Tensor
from mcore.region import Array

__all__ = ["Dn2NzParams", "Nd2NzParams"]

_U16_U32 = Annotated[int, "uint16_t", {A5: "uint32_t"}]
_U16_U64 = Annotated[int, "uint16_t", {A5: "uint64_t"}]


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


def _refuse_small_c0(enabled: bool) -> None:
    if enabled:
        raise Fault("unsupported", "fractals of four columns (enableSmallC0) are not emulated")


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


def copy_nd_to_nz(
    dst: LocalTensor,
    src: Tensor,
    intri_params: Nd2NzParams,
    enable_small_c0: Template[bool] = False,
) -> Planned:
    """Load row-major matrices from GM as NZ fractals, on MTE2.

    In L1 the last block of each row is filled up with zeros; rows past `n_value` are left as they
    were. Into UB it is a library routine, which honours only the plainest strides.
    """
    _refuse_small_c0(enable_small_c0)
    if dst.memory == "UB":
        _check(src, intri_params, intri_params.nd_num)
        return load_strips(dst, src, intri_params)
    pitches = [intri_params.src_nd_matrix_stride, intri_params.src_d_value, 1]
    return _to_fractals(dst, src, intri_params, intri_params.nd_num, pitches)


def copy_dn_to_nz(
    dst: LocalTensor,
    src: Tensor,
    intri_params: Dn2NzParams,
    enable_small_c0: Template[bool] = False,
) -> Planned:
    """Load column-major matrices from GM into L1 as NZ fractals, on MTE2. 950 only."""
    require(running.core.arch.dn_to_nz, "DN to NZ copy")
    _refuse_small_c0(enable_small_c0)
    located("dst", dst, "L1")
    pitches = [intri_params.src_dn_matrix_stride, 1, intri_params.src_d_value]
    return _to_fractals(dst, src, intri_params, intri_params.dn_num, pitches)
