"""SwiGLU and the online softmax of attention, which pyasc added after commit cecba26."""

from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from mcore.asc.adv.normalisation import SoftMaxShapeInfo, SoftmaxTiling, check_row, shape_of
from mcore.asc.adv.routine import routine, size_of
from mcore.asc.fields import U32, Element
from mcore.asc.operation import Planned, instruction, operation
from mcore.asc.tensors import LocalTensor
from mcore.asc.vector.addressing import REPEAT, in_ub
from mcore.asc.vector.arithmetic import Row, by_count
from mcore.asc.vector.support import FLOATS, Types
from mcore.chip import BLOCK
from mcore.core.formats import narrow, widen
from mcore.core.instruction import Instruction
from mcore.findings import Fault
from mcore.region import Array
from mcore.trace import Pipe

__all__ = ["SoftmaxConfig", "SoftmaxMode", "softmax_flash_v2", "swiglu"]

_SWIGLU_PASSES, _FLASH_PASSES = 7, 8


class SoftmaxMode(IntEnum):
    SOFTMAX_NORMAL = 0
    SOFTMAX_OUTPUT_WITHOUT_BRC = 1


class SoftmaxConfig(NamedTuple):
    """A shape, if given, replaces the one before padding."""

    check_tiling: bool = True
    ori_src_m: int = 0
    ori_src_k: int = 0
    mode: SoftmaxMode = SoftmaxMode.SOFTMAX_NORMAL


def _gated(beta: float, values: Array, gates: Array, out: Array) -> None:
    np.multiply(values, gates / (1 + np.exp(-beta * gates)), out=out)


@instruction
def swiglu(
    dst_tensor: LocalTensor,
    src_tensor0: LocalTensor,
    src_tensor1: LocalTensor,
    scalar_value: Element = 1.0,
    shared_tmp_buffer: LocalTensor | None = None,
    cal_count: U32 | None = None,
) -> Planned:
    """`dst = src0 * src1 * sigmoid(scalar_value * src1)` on V."""
    row = Row("swiglu", "", partial(_gated, scalar_value), FLOATS, cycles=_SWIGLU_PASSES)
    count = size_of(src_tensor0, cal_count)
    work = by_count(row, False, count, True, dst_tensor, src_tensor0, src_tensor1)
    return routine(work, shared_tmp_buffer, 4 * count)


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
    for tensor in state:
        Types("f16 f32 f16>f32").check("softmax_flash_v2", tensor.dtype, dtype)
    check_row(columns, used, dtype)
    outputs = min(len(state), 3)

    def compute(out: Array, *operands: Array) -> None:
        x = widen(operands[-1], dtype)
        old = [widen(v[:, :1], t.dtype) for v, t in zip(operands[outputs:], state[outputs:])]
        largest = np.max([x[:, :used].max(axis=1, keepdims=True), *old[1:]], axis=0)
        powers = np.exp(x - largest)
        results = [powers[:, :used].sum(axis=1, keepdims=True), largest]
        if old:
            results.append(np.exp(old[1] - largest))
            results[0] += results[2] * old[0]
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
    blocks = [in_ub(tensor).region([rows, BLOCK // tensor.dtype.size]) for tensor in state]
    cycles = _FLASH_PASSES * rows * -(-columns * 4 // REPEAT)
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
    shape = shape_of(src_tensor, softmax_shape_info)
    if config and config.ori_src_m and config.ori_src_k:
        shape = SoftMaxShapeInfo(shape.src_m, shape.src_k, config.ori_src_m, config.ori_src_k)
    state = [exp_sum_tensor, max_tensor]
    if is_update:
        state += exp_max_tensor, in_exp_sum_tensor, in_max_tensor
    _flash(dst_tensor, src_tensor, state, shape, shared_tmp_buffer)
