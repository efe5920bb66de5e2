"""Out of L0C: `fixpipe`, and the `data_copy` that takes the same settings from registers."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Annotated, Any, NamedTuple

import numpy as np

from mcore.arch import A5, Pipe
from mcore.chip import BLOCK, VECTOR_UBS
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Item, Planned, instruction
from mcore.findings import Fault
from mcore.isa.cube.fixpipe_params import (
    CFG_ROW_MAJOR,
    CO2Layout,
    DataCopyCO12DstParams,
    FixpipeConfig,
    FixpipeParamsArch3510,
    FixpipeParamsV220,
    Nz2DnParams,
    QuantModes,
)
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
from mcore.operands.fields import U16, U64, Template, within
from mcore.operands.tensors import GlobalTensor, LocalTensor, Tensor
from mcore.region import Array, Region
from mcore.trace import Kind, Step

__all__ = [
    "fixpipe",
    "set_fix_pipe_config",
    "set_fix_pipe_pre_quant_flag",
    "set_fixpipe_nz2nd_flag",
    "set_fixpipe_pre_quant_flag",
]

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
_WORD = np.dtype(np.uint64)
_STAGED_SCALES = 256
"""How many scales the library stages in FB at a time."""


class _Transfer(NamedTuple):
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


def _check_halves(transfer: _Transfer) -> None:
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


def _check(dst: Tensor, src: Tensor, transfer: _Transfer) -> None:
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


def _targets(dst: Tensor, transfer: _Transfer) -> Iterator[tuple[int, Region]]:
    """Where the results go, with axes (matrix, row, columns...), and each piece's first column."""
    m, n, pitch, size = transfer.m, transfer.n, transfer.dst_pitch, dst.dtype.size
    count, _, next_matrix = transfer.batch
    if transfer.layout == CO2Layout.NZ:
        # Bytes are merged into fractals of 32 columns, but for an odd 16 at the end.
        width = 8 if transfer.split else max(SIDE, BLOCK // size)
        groups, rest = divmod(n, width)
        if groups:
            yield 0, dst.region([1, m, groups, width], [0, width * size, pitch, size])
        if rest:
            yield n - rest, dst.region([1, m, 1, rest], [0, rest, 0, 1], groups * pitch)
        return
    down, along = (pitch, size) if transfer.layout == CO2Layout.ROW_MAJOR else (size, pitch)
    yield 0, dst.region([count, m, n], [next_matrix, down, along])


def _by_rows(values: Array) -> Array:
    """Results as they lie in L0C, copied to the axes (matrix, row, group, column)."""
    return swapper(values.shape)(values, None)


def _cut(rows: Array, like: Array) -> Array:
    """Rows of whole groups of 16 columns, cut and regrouped to the shape of their target."""
    return rows.reshape(*like.shape[:2], -1)[..., : prod(like.shape[2:])].reshape(like.shape)


def _flow(out: Array, values: Array, words: Array | bool = False) -> None:
    out |= _cut(_by_rows(values) | words, out)


def _converter(dtype: DataType, transfer: _Transfer) -> Callable[..., None]:
    arch, scaled = running.core.arch, transfer.mode >= QuantModes.DEQF16
    word = np.array([transfer.scales if isinstance(transfer.scales, int) else 0], _WORD)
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


def _plan_halves(dst: Tensor, src: Tensor, transfer: _Transfer, count: int) -> Instruction:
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


def _plan(dst: Tensor, src: Tensor, transfer: _Transfer) -> list[Instruction]:
    _check(dst, src, transfer)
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
            column // SIDE * transfer.src_pitch,
        )
        reads, op = [source], _converter(dst.dtype, transfer)
        if isinstance(scales := transfer.scales, Region):
            start = scales.offset + column * _WORD.itemsize
            reads.append(scales.replace(offset=start, shape=[groups, SIDE], strides=None))
        flag = unit_flag(transfer.unit_flag)
        pieces.append(Instruction(Pipe.FIX, [target], reads, op, _flow, unit_flag=flag))
    return pieces


def _aligned(dst: Tensor, layout: CO2Layout, items: list[Item]) -> list[Item]:
    """The items, after a check of the address of NZ results in GM, which varies within a plan."""
    core = running.core

    def check(args: Sequence[Any]) -> None:
        address = next(each.address for each in args if isinstance(each, GlobalTensor))
        if address % BLOCK:
            message = f"NZ results start {address % BLOCK} bytes into a {BLOCK}-byte block of GM"
            core.report("misaligned", message, help=f"round the offset to {BLOCK} bytes")

    return [check, *items] if items and dst.memory == "GM" and layout == CO2Layout.NZ else items


def _per_column(mode: QuantModes) -> bool:
    return mode.name.startswith("V")


def _batch(count: int, src_pitch: int, dst_pitch: int) -> tuple[int, int, int]:
    """The batch register. The 910B's `src_pitch` counts fractals, and the 950's rows."""
    rows = src_pitch * (1 if running.core.arch.fixpipe_v2 else SIDE)
    # The pitches of a single matrix mean nothing.
    return (1, 0, 0) if count == 1 else (count, rows, dst_pitch)


def _pitches(
    params: FixpipeParamsV220 | FixpipeParamsArch3510, layout: CO2Layout, size: int
) -> tuple[tuple[int, int, int], int, int]:
    """The batch register, then the bytes that `dst_stride` counts, and those to the next row."""
    if isinstance(params, FixpipeParamsV220):
        if layout == CO2Layout.COLUMN_MAJOR:
            raise Fault("parameter", "column-major results need FixpipeParamsArch3510")
        if not running.core.arch.fixpipe_v2:
            within("src_nd_stride", params.src_nd_stride, 0, 512)
        batch = _batch(params.nd_num, params.src_nd_stride, params.dst_nd_stride)
        return batch, BLOCK if layout == CO2Layout.NZ else size, RESULT_ROW
    require(running.core.arch.fixpipe_v2, "fixpipe with FixpipeParamsArch3510")
    each, rows = params.params, 0
    if isinstance(each, Nz2DnParams):
        batch = _batch(each.dn_num, each.src_nz_matrix_stride, each.dst_dn_matrix_stride)
        rows = each.src_nz_c0_stride
    else:
        batch = _batch(each.nd_num, each.src_nd_stride, each.dst_nd_stride)
    if layout != CO2Layout.COLUMN_MAJOR:
        return batch, size, RESULT_ROW
    if not rows:
        raise Fault("parameter", "column-major results need a src_nz_c0_stride above 0")
    return batch, size, rows * RESULT_ROW


def _fixpipe(
    dst: Tensor,
    src: LocalTensor,
    params: FixpipeParamsV220 | FixpipeParamsArch3510,
    config: FixpipeConfig,
    workspace: LocalTensor | None = None,
) -> Planned:
    layout, mode, size = config.layout, params.quant_pre, dst.dtype.size
    batch, unit, row_pitch = _pitches(params, layout, size)
    registers = running.core.registers
    if layout == CO2Layout.ROW_MAJOR:
        registers = registers.set(fixpipe_batch=batch)

    if workspace is not None and not _per_column(mode):
        raise Fault("parameter", f"quant_pre is {mode.name}, which takes no cbuf_workspace")
    scales: int | Region = params.deq_scalar
    clobbers = []
    if workspace is not None:
        located("cbuf_workspace", workspace, "L1")
        scales = workspace.region([0], dtype=_WORD, align=running.core.arch.scales_alignment)
        clobbers = [Region("FB", 0, [min(params.n_size, _STAGED_SCALES)], None, _WORD)]
        registers = registers.set(scales_address=0)
    elif _per_column(mode):
        if registers.scales_address is None:
            needs = "a cbuf_workspace, or scales in FB through set_fix_pipe_config"
            raise Fault("parameter", f"quant_pre is {mode.name}, which needs {needs}")
        scales = Region("FB", registers.scales_address, [0], None, _WORD)
    elif mode >= QuantModes.DEQF16:
        registers = registers.set(scale_word=params.deq_scalar)

    transfer = _Transfer(
        params.m_size,
        params.n_size,
        params.src_stride * RESULT_ROW,
        params.dst_stride * unit,
        layout,
        mode,
        scales,
        params.relu_en,
        params.is_channel_split,
        params.unit_flag,
        (batch[0], batch[1] * RESULT_ROW, batch[2] * size),
        row_pitch,
    )
    if isinstance(params, FixpipeParamsArch3510):
        transfer = transfer._replace(dual=params.dual_dst_ctl, sub=int(params.sub_block_id))
    items: list[Item] = []
    for piece in _plan(dst, src, transfer):
        # The library puts a barrier first, on every path but one.
        if dst.memory == "GM" or clobbers or running.core.arch.fixpipe_v2:
            items.append(Step(Kind.BARRIER, Pipe.FIX))
        items.append(piece._replace(clobbers=clobbers, registers=registers))
    return _aligned(dst, layout, items)


@instruction
def fixpipe(
    dst: Tensor,
    src: LocalTensor,
    params: FixpipeParamsV220 | FixpipeParamsArch3510,
    config: Template[FixpipeConfig] = CFG_ROW_MAJOR,
) -> Planned:
    """Store results from L0C to GM or L1 on FIX, row-major unless `config` says otherwise.

    `n_size` is at most 4095. `quant_pre` must name the conversion between the two types. On the
    950 `dst` may also be in the UB of one vector core, or be split between both.
    """
    return _fixpipe(dst, src, params, config)


@fixpipe.overload
def fixpipe_per_column(
    dst: Tensor,
    src: LocalTensor,
    cbuf_workspace: LocalTensor,
    params: FixpipeParamsV220 | FixpipeParamsArch3510,
    config: Template[FixpipeConfig] = CFG_ROW_MAJOR,
) -> Planned:
    """Take a scale word for each column from L1. They pass through FB and overwrite its start."""
    return _fixpipe(dst, src, params, config, cbuf_workspace)


def copy_results(dst: Tensor, src: LocalTensor, intri_params: DataCopyCO12DstParams) -> Planned:
    """Store results from L0C on FIX, as `fixpipe` does, under the `set_fix...` registers."""
    return plan_copy(dst, src, intri_params)


def plan_copy(
    dst: Tensor, src: LocalTensor, params: DataCopyCO12DstParams, dual: int = 0, sub: int = 0
) -> Planned:
    registers, size = running.core.registers, dst.dtype.size
    within("relu_pre", params.relu_pre, 0, 1)
    if params.nz2nd_en and registers.fixpipe_batch is None:
        fix = "call set_fixpipe_nz2nd_flag(1, 0, 0) first"
        raise Fault("parameter", "nz2nd_en takes its batch from an unset register", help=fix)
    count, src_pitch, dst_pitch = registers.fixpipe_batch or (1, 0, 0)
    transfer = _Transfer(
        params.m_size,
        params.n_size,
        params.src_stride * RESULT_ROW,
        params.dst_stride * (size if params.nz2nd_en else BLOCK),
        CO2Layout.ROW_MAJOR if params.nz2nd_en else CO2Layout.NZ,
        params.quant_pre,
        Region("FB", registers.scales_address or 0, [0], None, _WORD)
        if _per_column(params.quant_pre)
        else registers.scale_word,
        bool(params.relu_pre),
        params.channel_split,
        params.unit_flag,
        (count, src_pitch * RESULT_ROW, dst_pitch * size),
        dual=dual,
        sub=sub,
    )
    return _aligned(dst, transfer.layout, [*_plan(dst, src, transfer)])


@instruction
def set_fixpipe_nz2nd_flag(
    nd_num: U16, src_nd_stride: U16, dst_nd_stride: Annotated[int, "uint16_t", {A5: "uint32_t"}]
) -> Planned:
    """Set the batch of a row-major `data_copy` out of L0C.

    The source's pitch counts fractals on the 910B and rows on the 950, the destination's elements.
    """
    return running.core.registers.set(fixpipe_batch=_batch(nd_num, src_nd_stride, dst_nd_stride))


@instruction
def set_fix_pipe_pre_quant_flag(config: U64) -> Planned:
    """Set the one scale word of a `data_copy` out of L0C."""
    return running.core.registers.set(scale_word=config)


set_fixpipe_pre_quant_flag = set_fix_pipe_pre_quant_flag


def _configure(scales: LocalTensor, is_unit_flag: bool) -> Planned:
    items: list[Item] = [Step(Kind.BARRIER, Pipe.FIX, unit_flag=1)] if is_unit_flag else []
    if not (is_unit_flag and scales.memory == "L0C"):
        located("the tensor of scales", scales, "FB")
        items.append(running.core.registers.set(scales_address=scales.key.address))
    return items


@instruction
def set_fix_pipe_config(
    pre_data: LocalTensor, is_unit_flag: bool = False, set_relu: Template[bool] = False
) -> Planned:
    """Point a `data_copy` out of L0C at its scale words in FB.

    `is_unit_flag` marks all of L0C as empty; for that alone, the tensor may be in L0C.
    """
    if set_relu:
        raise Fault("unsupported", "a tensor of ReLU factors is not emulated")
    return _configure(pre_data, is_unit_flag)


@set_fix_pipe_config.overload
def configure_with_relu(
    relu_pre: LocalTensor, quant_pre: LocalTensor, is_unit_flag: bool = False
) -> Planned:
    """The same. `relu_pre` is reserved."""
    return _configure(quant_pre, is_unit_flag)
