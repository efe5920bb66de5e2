"""The softmax of each row of a tile, and its online form for attention. Both compute in float32."""

from enum import IntEnum
from math import prod
from typing import NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.asc.adv.routine import check_row, pass_cycles, routine
from mcore.asc.frontend.structs import Field, Struct
from mcore.chip import BLOCK
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Planned, operation
from mcore.findings import Fault
from mcore.isa.vector.addressing import in_ub
from mcore.isa.vector.dtypes import FLOATS, Types
from mcore.numerics.formats import DataType, int32, narrow, widen
from mcore.operands.fields import U32, Record, record
from mcore.operands.tensors import LocalTensor
from mcore.region import Array, Region

__all__ = [
    "SoftMaxShapeInfo",
    "SoftmaxConfig",
    "SoftmaxMode",
    "SoftmaxTiling",
    "softmax",
    "softmax_flash_v2",
]

_SOFTMAX_PASSES, _FLASH_PASSES = 9, 8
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


@record
class SoftMaxShapeInfo(Record):
    """Rows and columns as stored, and before padding."""

    src_m: U32 = 0
    src_k: U32 = 0
    ori_src_m: U32 = 0
    ori_src_k: U32 = 0


class SoftmaxMode(IntEnum):
    SOFTMAX_NORMAL = 0
    SOFTMAX_OUTPUT_WITHOUT_BRC = 1


class SoftmaxConfig(NamedTuple):
    """A shape, if given, replaces the one before padding."""

    check_tiling: bool = True
    ori_src_m: int = 0
    ori_src_k: int = 0
    mode: SoftmaxMode = SoftmaxMode.SOFTMAX_NORMAL


def _shape_of(src: LocalTensor, given: SoftMaxShapeInfo | None) -> SoftMaxShapeInfo:
    """The shape that is given, or else the one set on `src`."""
    if given is not None and given.src_m * given.src_k:
        return given
    stored, original = src.shape_info.sizes, src.shape_info.original_sizes
    if not stored or not original:
        raise Fault("parameter", "softmax needs a shape", help="call src.set_shape_info first")
    return SoftMaxShapeInfo(prod(stored[:-1]), stored[-1], prod(original[:-1]), original[-1])


def _block_per_row(name: str, tensor: LocalTensor, rows: int, dtype: DataType) -> Region:
    """Where a sum or a maximum of rows of `dtype` goes."""
    Types("f16 f32 f16>f32").check(name, tensor.dtype, dtype)
    return in_ub(tensor).region([rows, BLOCK // tensor.dtype.size])


def _maxima(x: Array) -> Array:
    """The maximum of each row, as a column. `max` takes twice as long on short rows."""
    maxima: Array = x[np.arange(len(x)), x.argmax(1)]
    return maxima[:, None]


def _powers(x: Array, largest: Array, used: int) -> tuple[Array, Array]:
    """`exp(x - largest)`, and the sum of the first `used` in each row."""
    powers = x - largest
    np.exp(powers, out=powers)
    return powers, powers[:, :used].sum(axis=1, keepdims=True)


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

    def compute(out: Array, *operands: Array) -> None:
        x = widen(operands[-1], dtype).reshape(rows, columns)
        largest = _maxima(x[:, :used])
        powers, total = _powers(x, largest, used)
        powers /= total
        narrow(powers.reshape(out.shape), dtype, out)
        for (i, tensor), block in zip(kept, operands):
            block[...] = narrow((total, largest)[i], tensor.dtype)

    def flow(out: Array, *operands: Array) -> None:
        undefined = operands[-1].reshape(rows, columns)[:, :used].max(axis=1)
        out[...] = operands[-1] | undefined[:, None, None]
        for block in operands[:-1]:
            block[...] = undefined[:, None]

    blocks = [_block_per_row("softmax", tensor, rows, dtype) for _, tensor in kept]
    cycles = _SOFTMAX_PASSES * pass_cycles(rows, columns)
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
    shape = _shape_of(src, softmax_shape_info)
    _softmax(dst, sum, max, src, shape, temp_buffer, data_format_nz)


def _flash_plan(
    dst: LocalTensor,
    src: LocalTensor,
    state: list[LocalTensor],
    shape: SoftMaxShapeInfo,
    temp_buffer: LocalTensor | None,
) -> Planned:
    """`state` is the new sum and max; for an update, also the factor and the old sum and max."""
    dtype, rows, columns, used = src.dtype, shape.src_m, shape.src_k, shape.ori_src_k
    FLOATS.check("softmax_flash_v2", dst.dtype, dtype)
    check_row(columns, used, dtype)
    outputs = min(len(state), 3)

    def compute(out: Array, *operands: Array) -> None:
        x = widen(operands[-1], dtype)
        old = [widen(v[:, :1], t.dtype) for v, t in zip(operands[outputs:], state[outputs:])]
        largest = _maxima(x[:, :used])
        if old:
            largest = np.maximum(largest, old[1])
        powers, total = _powers(x, largest, used)
        results = [total, largest]
        if old:
            results.append(np.exp(old[1] - largest))
            total += results[2] * old[0]
        narrow(powers, dtype, out)
        for block, tensor, result in zip(operands, state, results):
            block[...] = narrow(result, tensor.dtype)

    def flow(out: Array, *operands: Array) -> None:
        read = [operands[-1][:, :used], *(each[:, :1] for each in operands[outputs:-1])]
        undefined = np.hstack(read).max(axis=1, keepdims=True)
        out[...] = operands[-1] | undefined
        for block in operands[:outputs]:
            block[...] = undefined

    out, values = (in_ub(each).region([rows, columns]) for each in (dst, src))
    blocks = [_block_per_row("softmax_flash_v2", tensor, rows, dtype) for tensor in state]
    cycles = _FLASH_PASSES * pass_cycles(rows, columns)
    writes, reads = [out, *blocks[:outputs]], [*blocks[outputs:], values]
    work = Instruction(Pipe.V, writes, reads, compute, flow, cycles)
    return routine([work], temp_buffer, 4 * out.size)


_flash = operation("softmax_flash_v2", _flash_plan)


def softmax_flash_v2(
    dst_tensor: LocalTensor,
    exp_sum_tensor: LocalTensor,
    max_tensor: LocalTensor,
    src_tensor: LocalTensor,
    exp_max_tensor: LocalTensor,
    in_exp_sum_tensor: LocalTensor,
    in_max_tensor: LocalTensor,
    tiling: SoftmaxTiling,
    softmax_shape_info: SoftMaxShapeInfo | None = None,
    shared_tmp_buffer: LocalTensor | None = None,
    out_reduce_max: LocalTensor | None = None,
    is_update: bool = False,
    is_reuse_source: bool = False,
    is_basic_block: bool = False,
    is_data_format_nz: bool = False,
    config: SoftmaxConfig | None = None,
) -> None:
    """`dst = exp(src - max)` for each row, not yet divided by its sum, on V.

    With `is_update` the max and the sum go on from those given, and `exp_max_tensor` gets the
    factor that rescales what was accumulated before. Each row has a block of equal values in these.
    """
    if out_reduce_max is not None or is_data_format_nz or (config and config.mode):
        raise Fault("unsupported", "softmax_flash_v2 is emulated only for ND, in the normal mode")
    shape = _shape_of(src_tensor, softmax_shape_info)
    if config and config.ori_src_m and config.ori_src_k:
        shape = SoftMaxShapeInfo(shape.src_m, shape.src_k, config.ori_src_m, config.ori_src_k)
    state = [exp_sum_tensor, max_tensor]
    if is_update:
        state += exp_max_tensor, in_exp_sum_tensor, in_max_tensor
    _flash(dst_tensor, src_tensor, state, shape, shared_tmp_buffer)
