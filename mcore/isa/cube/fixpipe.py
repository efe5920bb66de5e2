"""Out of L0C: `fixpipe`, and the `data_copy` that takes the same settings from registers."""

from collections.abc import Sequence
from typing import Annotated, Any

from mcore.arch import A5, Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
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
from mcore.isa.cube.fixpipe_transfer import SCALE_WORD, Transfer, plan_transfer
from mcore.isa.rules import located, require
from mcore.numerics.fractals import RESULT_ROW, SIDE
from mcore.operands.fields import U16, U64, Template, within
from mcore.operands.tensors import GlobalTensor, LocalTensor, Tensor
from mcore.region import Region
from mcore.trace import Kind, Step

__all__ = [
    "fixpipe",
    "set_fix_pipe_config",
    "set_fix_pipe_pre_quant_flag",
    "set_fixpipe_nz2nd_flag",
    "set_fixpipe_pre_quant_flag",
]

_STAGED_SCALES = 256
"""How many scales the library stages in FB at a time."""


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
        scales = workspace.region([0], dtype=SCALE_WORD, align=running.core.arch.scales_alignment)
        clobbers = [Region("FB", 0, [min(params.n_size, _STAGED_SCALES)], None, SCALE_WORD)]
        registers = registers.set(scales_address=0)
    elif _per_column(mode):
        if registers.scales_address is None:
            needs = "a cbuf_workspace, or scales in FB through set_fix_pipe_config"
            raise Fault("parameter", f"quant_pre is {mode.name}, which needs {needs}")
        scales = Region("FB", registers.scales_address, [0], None, SCALE_WORD)
    elif mode >= QuantModes.DEQF16:
        registers = registers.set(scale_word=params.deq_scalar)

    transfer = Transfer(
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
    for piece in plan_transfer(dst, src, transfer):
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
    transfer = Transfer(
        params.m_size,
        params.n_size,
        params.src_stride * RESULT_ROW,
        params.dst_stride * (size if params.nz2nd_en else BLOCK),
        CO2Layout.ROW_MAJOR if params.nz2nd_en else CO2Layout.NZ,
        params.quant_pre,
        Region("FB", registers.scales_address or 0, [0], None, SCALE_WORD)
        if _per_column(params.quant_pre)
        else registers.scale_word,
        bool(params.relu_pre),
        params.channel_split,
        params.unit_flag,
        (count, src_pitch * RESULT_ROW, dst_pitch * size),
        dual=dual,
        sub=sub,
    )
    return _aligned(dst, transfer.layout, [*plan_transfer(dst, src, transfer)])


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
