"""One transfer out of L0C: its rules, its regions and its conversion."""

from collections.abc import Callable, Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.chip import BLOCK, VECTOR_UBS
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.findings import Fault
from mcore.isa.cube.fixpipe_params import CO2Layout, QuantModes
from mcore.isa.rules import located, require, unit_flag, written_once
from mcore.numerics.formats import (
    DataType,
    bfloat16,
    float8_e4m3fn,
    float16,
    float32,
    hifloat8,
    int8,
    int16,
    int32,
    narrow,
    uint8,
)
from mcore.numerics.fractals import RESULT_ROW, SIDE, fractals, swapper
from mcore.numerics.quantisation import quantise
from mcore.operands.fields import within
from mcore.operands.tensors import Tensor
from mcore.region import Array, Region

_CONVERSIONS = {
    "NoQuant": [(float32, float32), (int32, int32)],
    "F322F16": [(float32, float16)],
    "F322BF16": [(float32, bfloat16)],
    "DEQF16": [(int32, float16)],
    "QF322B8_PRE": [(float32, int8), (float32, uint8)],
    "REQ8": [(int32, int8), (int32, uint8)],
    "SHIFTS322S16": [(int32, int16)],
    "QS322BF16_PRE": [(int32, bfloat16)],
    "QF322F16_PRE": [(float32, float16)],
    "QF322BF16_PRE": [(float32, bfloat16)],
    "QF322F32_PRE": [(float32, float32)],
    "QF322FP8_PRE": [(float32, float8_e4m3fn)],
    "QF322HIF8_PRE": [(float32, hifloat8)],
}
SCALE_WORD = np.dtype(np.uint64)


class Transfer(NamedTuple):
    """One transfer out of L0C, whichever record described it. The pitches are in bytes."""

    m: int
    n: int
    src_pitch: int
    dst_pitch: int
    layout: CO2Layout
    mode: QuantModes
    scales: int | Region
    """One scale word, or where the first of those for each column is."""
    relu: bool
    split: bool
    unit_flag: int
    batch: tuple[int, int, int]
    """The number of matrices, and their pitch in the source and in the destination."""
    row_pitch: int = RESULT_ROW
    dual: int = 0
    """Into UB: 1 gives each vector core half of the rows, and 2 half of the columns."""
    sub: int = 0
    """Otherwise the vector core that gets it all."""
    src_offset: int = 0
    dst_offset: int = 0
    """Where in the two tensors the transfer starts, in bytes."""


def _check_halves(transfer: Transfer) -> None:
    within("dual_dst_ctl", transfer.dual, 0, 2)
    if not transfer.dual:
        return
    name, size, unit = (
        ("m_size", transfer.m, 2) if transfer.dual == 1 else ("n_size", transfer.n, 32)
    )
    if size % unit:
        raise Fault("parameter", f"{name} is {size}, and a split needs a multiple of {unit}")
    if transfer.mode or transfer.relu or transfer.layout == CO2Layout.COLUMN_MAJOR:
        message = "a split between the vector cores allows no quant_pre, ReLU or column-major order"
        raise Fault("parameter", message)


def check_transfer(dst: Tensor, src: Tensor, transfer: Transfer) -> None:
    mode, nz, pair = transfer.mode, transfer.layout == CO2Layout.NZ, (src.dtype, dst.dtype)
    located("src", src, "L0C")
    if dst.memory == "UB":
        require(running.core.arch.shared_buffers, "path from L0C to UB")
        _check_halves(transfer)
    else:
        located("dst", dst, "GM", "L1")
    if mode > QuantModes.VREQ8 and "SHIFT" not in mode.name:
        require(running.core.arch.fixpipe_v2, f"conversion {mode.name}")
    if mode.name.endswith("HYBRID"):
        raise Fault("unsupported", f"the conversion {mode.name} is not emulated")
    if pair not in _CONVERSIONS[mode.name.removeprefix("V")]:
        fitting = " or ".join(name for name, pairs in _CONVERSIONS.items() if pair in pairs)
        raise Fault(
            "parameter",
            f"quant_pre is {mode.name}, which does not turn {src.dtype} into {dst.dtype}",
            help=f"set quant_pre to {fitting}" if fitting else "no conversion does",
        )
    if dst.memory == "L1" and not (nz and dst.dtype.size < 4):
        require(
            running.core.arch.fixpipe_v2,
            "transfer from L0C to L1 other than of NZ with 8- or 16-bit elements",
        )
    if transfer.split and not (nz and pair == (float32, float32) and dst.memory != "L1"):
        raise Fault("parameter", "channel split is only for float32 written to GM or UB as NZ")
    within("n_size", transfer.n, 0, 4095)
    if transfer.layout == CO2Layout.ROW_MAJOR and not running.core.arch.fixpipe_v2:
        within("m_size", transfer.m, 0, 8192)
    if nz and transfer.n % (width := 8 if transfer.split else SIDE):
        raise Fault("parameter", f"n_size is {transfer.n}, and NZ needs a multiple of {width}")
    if transfer.unit_flag and transfer.row_pitch != RESULT_ROW:
        raise Fault("parameter", "unit flags need a src_nz_c0_stride of 1")
    if transfer.m and transfer.n and not transfer.dst_pitch:
        raise Fault("parameter", "dst_stride cannot be 0")


def _targets(dst: Tensor, transfer: Transfer) -> Iterator[tuple[int, Region]]:
    """Where the results go, with axes (matrix, row, columns...), and each piece's first column."""
    m, n, pitch, size = transfer.m, transfer.n, transfer.dst_pitch, dst.dtype.size
    (count, _, next_matrix), start = transfer.batch, transfer.dst_offset
    if transfer.layout == CO2Layout.NZ:
        # Bytes are merged into fractals of 32 columns, but for an odd 16 at the end.
        width = 8 if transfer.split else max(SIDE, BLOCK // size)
        groups, rest = divmod(n, width)
        if groups:
            yield 0, dst.region([1, m, groups, width], [0, width * size, pitch, size], start)
        if rest:
            yield n - rest, dst.region([1, m, 1, rest], [0, rest, 0, 1], start + groups * pitch)
        return
    down, along = (pitch, size) if transfer.layout == CO2Layout.ROW_MAJOR else (size, pitch)
    yield 0, dst.region([count, m, n], [next_matrix, down, along], start)


def _by_rows(values: Array) -> Array:
    """Results as they lie in L0C, copied to the axes (matrix, row, group, column)."""
    return swapper(values.shape)(values, None)


def _cut(rows: Array, like: Array) -> Array:
    """Rows of whole groups of 16 columns, cut and regrouped to the shape of their target."""
    return rows.reshape(*like.shape[:2], -1)[..., : prod(like.shape[2:])].reshape(like.shape)


def _flow(out: Array, values: Array, words: Array | bool = False) -> None:
    out |= _cut(_by_rows(values) | words, out)


def _converter(dtype: DataType, transfer: Transfer) -> Callable[..., None]:
    arch, scaled = running.core.arch, transfer.mode >= QuantModes.DEQF16
    word = np.array([transfer.scales if isinstance(transfer.scales, int) else 0], SCALE_WORD)
    relu, casts = transfer.relu, transfer.mode != QuantModes.NoQuant

    def convert(out: Array, values: Array, words: Array = word) -> None:
        values = _by_rows(values)
        if relu:
            values = np.maximum(values, 0)
        if scaled:
            values = quantise(values, words, dtype, arch)
        elif casts:
            values = narrow(values, dtype)
        out[...] = _cut(values, out)

    return convert


def _halved(op: Callable[..., None], axis: int) -> Callable[..., None]:
    """`op` on each half of the results, along an axis of their source."""

    def both(first: Array, second: Array, values: Array) -> None:
        for out, half in zip((first, second), np.split(values, 2, axis)):
            op(out, half)

    return both


def _plan_halves(dst: Tensor, src: Tensor, transfer: Transfer, count: int) -> Instruction:
    """One instruction, since the two halves may share the unit flag of a fractal."""
    m, n, by_rows = transfer.m, transfer.n, transfer.dual == 1
    ((_, half),) = _targets(
        dst, transfer._replace(m=m // 2) if by_rows else transfer._replace(n=n // 2)
    )
    written_once(half)
    strides = transfer.batch[1], transfer.src_pitch, transfer.row_pitch, 4
    return Instruction(
        Pipe.FIX,
        [half.replace(memory=memory) for memory in VECTOR_UBS],
        [src.region([count, fractals(n), m, SIDE], strides)],
        _halved(_converter(dst.dtype, transfer), 1 + by_rows),
        _halved(_flow, 1 + by_rows),
        unit_flag=unit_flag(transfer.unit_flag),
    )


def plan_transfer(dst: Tensor, src: Tensor, transfer: Transfer) -> list[Instruction]:
    check_transfer(dst, src, transfer)
    count, next_matrix, _ = (1, 0, 0) if transfer.layout == CO2Layout.NZ else transfer.batch
    if not count * transfer.m * transfer.n:
        return []
    if dst.memory == "UB" and transfer.dual:
        return [_plan_halves(dst, src, transfer, count)]
    pieces = []
    for column, target in _targets(dst, transfer):
        written_once(target)
        if dst.memory == "UB":
            target = target.replace(memory=VECTOR_UBS[transfer.sub])
        groups = fractals(target.size // (count * transfer.m))
        source = src.region(
            [count, groups, transfer.m, SIDE],
            [next_matrix, transfer.src_pitch, transfer.row_pitch, 4],
            transfer.src_offset + column // SIDE * transfer.src_pitch,
        )
        reads, op = [source], _converter(dst.dtype, transfer)
        if isinstance(scales := transfer.scales, Region):
            start = scales.offset + column * SCALE_WORD.itemsize
            reads.append(scales.replace(offset=start, shape=[groups, SIDE], strides=None))
        flag = unit_flag(transfer.unit_flag)
        pieces.append(Instruction(Pipe.FIX, [target], reads, op, _flow, unit_flag=flag))
    return pieces
