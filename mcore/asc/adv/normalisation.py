"""RMS normalisation of each row of a tile, computed in float32."""

import numpy as np

from mcore.arch import Pipe
from mcore.asc.adv.routine import check_row, pass_cycles, routine
from mcore.asc.frontend.structs import Field, Struct
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Planned, operation
from mcore.findings import Fault
from mcore.isa.vector.addressing import in_ub
from mcore.isa.vector.dtypes import FLOATS
from mcore.numerics.formats import float32, int32, narrow, widen
from mcore.operands.fields import U32, Element
from mcore.operands.tensors import LocalTensor
from mcore.region import Array

__all__ = ["RmsNormTiling", "rmsnorm"]

_PASSES = 5


class RmsNormTiling(Struct):
    """The shape (b, s, h), h before padding, and its reciprocal. The other fields are unused."""

    b_length = Field(int32, 0)
    s_length = Field(int32, 0)
    h_length = Field(int32, 0)
    original_h_length = Field(int32, 0)
    reciprocal_of_h_length = Field(float32, 0.0)
    main_bsh_length = Field(int32, 0)
    main_bs_length = Field(int32, 0)
    main_bs_length_align = Field(int32, 0)
    loop_round = Field(int32, 0)
    input_tail_pos = Field(int32, 0)
    tail_bsh_length = Field(int32, 0)
    tail_bs_length = Field(int32, 0)


def _rmsnorm_plan(
    dst: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    epsilon: Element,
    rows: U32,
    columns: U32,
    used: U32,
    reciprocal: float,
    temp_buffer: LocalTensor | None,
) -> Planned:
    dtype = src.dtype
    FLOATS.check("rmsnorm", dst.dtype, dtype, gamma.dtype)
    if not (rows and columns and reciprocal):
        raise Fault("parameter", "rmsnorm needs its tiling's lengths and reciprocal_of_h_length")
    check_row(columns, used, dtype)
    epsilon = dtype.convert(epsilon)

    def compute(out: Array, values: Array, weights: Array) -> None:
        x = widen(values, dtype)
        mean = np.einsum("ij,ij->i", x[:, :used], x[:, :used]) * reciprocal
        narrow(x * (1 / np.sqrt(mean + epsilon))[:, None] * widen(weights, dtype), dtype, out)

    def flow(out: Array, values: Array, weights: Array) -> None:
        out[...] = values | weights | values[:, :used].any(axis=1, keepdims=True)

    out, values = (in_ub(each).region([rows, columns]) for each in (dst, src))
    cycles = _PASSES * pass_cycles(rows, columns)
    work = Instruction(
        Pipe.V, [out], [values, in_ub(gamma).region([columns])], compute, flow, cycles
    )
    return routine([work], temp_buffer, 4 * out.size)


_rmsnorm = operation("rmsnorm", _rmsnorm_plan)


def rmsnorm(
    dst: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    epsilon: float,
    tiling: RmsNormTiling,
    temp_buffer: LocalTensor | None = None,
    basic_block: bool = False,
) -> None:
    """`dst = src * gamma / sqrt(mean(src ** 2) + epsilon)` along each row, on V."""
    shape = tiling.b_length * tiling.s_length, tiling.h_length, tiling.original_h_length
    _rmsnorm(dst, src, gamma, epsilon, *shape, tiling.reciprocal_of_h_length, temp_buffer)
