"""Softmax and RMS normalisation of each row of a tile. Both compute in float32."""

from math import prod

import numpy as np

from mcore.asc.adv.routine import routine
from mcore.asc.fields import U32, Element, Record, record, within
from mcore.asc.operation import Planned, operation
from mcore.asc.structs import Field, Struct
from mcore.asc.tensors import LocalTensor
from mcore.asc.vector.addressing import REPEAT, in_ub
from mcore.asc.vector.support import FLOATS, Types
from mcore.chip import BLOCK
from mcore.core.formats import DataType, float32, int32, narrow, widen
from mcore.core.instruction import Instruction
from mcore.findings import Fault
from mcore.region import Array
from mcore.trace import Pipe

__all__ = ["RmsNormTiling", "SoftMaxShapeInfo", "SoftmaxTiling", "rmsnorm", "softmax"]

_SOFTMAX_PASSES, _RMSNORM_PASSES = 9, 5
_FRACTAL = 16


class SoftmaxTiling(Struct):
    """How the chip's routine would split its work. Nothing here depends on it."""

    src_m = Field(int32, 0)
    src_k = Field(int32, 0)
    src_size = Field(int32, 0)
    out_max_m = Field(int32, 0)
    out_max_k = Field(int32, 0)
    out_max_size = Field(int32, 0)
    split_m = Field(int32, 0)
    split_k = Field(int32, 0)
    split_size = Field(int32, 0)
    reduce_m = Field(int32, 0)
    reduce_k = Field(int32, 0)
    reduce_size = Field(int32, 0)
    range_m = Field(int32, 0)
    tail_m = Field(int32, 0)
    tail_split_size = Field(int32, 0)
    tail_reduce_size = Field(int32, 0)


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


@record
class SoftMaxShapeInfo(Record):
    """Rows and columns as stored, and before padding."""

    src_m: U32 = 0
    src_k: U32 = 0
    ori_src_m: U32 = 0
    ori_src_k: U32 = 0


def check_row(stored: int, used: int, dtype: DataType) -> None:
    if stored * dtype.size % BLOCK:
        raise Fault("parameter", f"a row of {stored} elements of {dtype} is not whole blocks")
    within("the length of a row before padding", used, 1, stored)


def shape_of(src: LocalTensor, given: SoftMaxShapeInfo | None) -> SoftMaxShapeInfo:
    """The shape that is given, or else the one set on `src`."""
    if given is not None and given.src_m * given.src_k:
        return given
    stored, original = src.shape_info.sizes, src.shape_info.original_sizes
    if not stored or not original:
        raise Fault("parameter", "softmax needs a shape", help="call src.set_shape_info first")
    return SoftMaxShapeInfo(prod(stored[:-1]), stored[-1], prod(original[:-1]), original[-1])


def _softmax_plan(
    dst: LocalTensor,
    sums: LocalTensor | None,
    maxima: LocalTensor | None,
    src: LocalTensor,
    shape: SoftMaxShapeInfo,
    temp_buffer: LocalTensor | None,
    fractals: bool,
) -> Planned:
    dtype, rows, columns, used = src.dtype, shape.src_m, shape.src_k, shape.ori_src_k
    FLOATS.check("softmax", dst.dtype, dtype)
    check_row(columns, used, dtype)
    inner = _FRACTAL if fractals else columns
    if columns % inner:
        raise Fault("parameter", f"a row in the NZ format is a multiple of 16 long, not {columns}")
    strides = [inner * dtype.size, rows * inner * dtype.size, dtype.size]
    out, values = (in_ub(t).region([rows, columns // inner, inner], strides) for t in (dst, src))
    kept = [(i, tensor) for i, tensor in enumerate((sums, maxima)) if tensor is not None]
    for _, tensor in kept:
        Types("f16 f32 f16>f32").check("softmax", tensor.dtype, dtype)

    def compute(out: Array, *operands: Array) -> None:
        x = widen(operands[-1], dtype).reshape(rows, columns)
        largest = x[:, :used].max(axis=1, keepdims=True)
        powers = np.exp(x - largest)
        results = powers[:, :used].sum(axis=1, keepdims=True), largest
        powers /= results[0]
        narrow(powers.reshape(out.shape), dtype, out)
        for (i, tensor), block in zip(kept, operands):
            block[...] = narrow(results[i], tensor.dtype)

    def flow(out: Array, *operands: Array) -> None:
        undefined = operands[-1].reshape(rows, columns)[:, :used].max(axis=1)
        out[...] = operands[-1] | undefined[:, None, None]
        for block in operands[:-1]:
            block[...] = undefined[:, None]

    blocks = [in_ub(tensor).region([rows, BLOCK // tensor.dtype.size]) for _, tensor in kept]
    cycles = _SOFTMAX_PASSES * rows * -(-columns * 4 // REPEAT)
    work = Instruction(Pipe.V, [out, *blocks], [values], compute, flow, cycles)
    return routine([work], temp_buffer, 4 * out.size)


_softmax = operation("softmax", _softmax_plan)


def softmax(
    dst: LocalTensor,
    sum: LocalTensor | None,
    max: LocalTensor | None,
    src: LocalTensor,
    tiling: SoftmaxTiling,
    temp_buffer: LocalTensor | None = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
    softmax_shape_info: SoftMaxShapeInfo | None = None,
) -> None:
    """The softmax of each row, on V. `sum` and `max` get a block of equal values for each row.

    The shape is `softmax_shape_info`, or else the one set on `src`. Rows are whole blocks, and the
    padding past the original length does not count.
    """
    shape = shape_of(src, softmax_shape_info)
    _softmax(dst, sum, max, src, shape, temp_buffer, data_format_nz)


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
    cycles = _RMSNORM_PASSES * rows * -(-columns * 4 // REPEAT)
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
