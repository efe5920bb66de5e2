"""Out of L0C: `fixpipe`, and the `data_copy` that takes the same settings from registers."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from mcore.arch import A5, Pipe
from mcore.chip import BLOCK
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
from mcore.isa.cube.fixpipe_transfer import SCALE_WORD, Transfer, check_transfer, plan_transfer
from mcore.isa.dma.data_copy import move
from mcore.isa.library import departs_from_request
from mcore.isa.rules import located, require
from mcore.numerics.fractals import RESULT_ROW, SIDE, padded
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

_FIX_BARRIER = Step(Kind.BARRIER, Pipe.FIX)


def _aligned(dst: Tensor, layout: CO2Layout, items: list[Item]) -> list[Item]:
    """The items, after a check of the address of NZ results in GM, which varies within a plan."""
    core = running.core

    def check(args: Sequence[Any]) -> None:
        address = next(each.address for each in args if isinstance(each, GlobalTensor))
        if address % BLOCK:
            message = f"NZ results start {address % BLOCK} bytes into a {BLOCK}-byte block of GM"
            core.report("misaligned", message, help=f"round the offset to {BLOCK} bytes")

    stores = any(isinstance(each, Instruction) for each in items)
    return [check, *items] if stores and dst.memory == "GM" and layout == CO2Layout.NZ else items


def _per_column(mode: QuantModes) -> bool:
    return mode.name.startswith("V")


def _check_mode(mode: QuantModes) -> None:
    if "SHIFT" in mode.name:
        fix = "only the intrinsics copy_matrix_cc_to_gm and copy_matrix_cc_to_cbuf have it"
        raise Fault("parameter", f"the library stores nothing for {mode.name}", help=fix)


def _scales_in_fb(address: int) -> Region:
    return Region("FB", address, [0], None, SCALE_WORD)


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


def _parts(transfer: Transfer, size: int) -> Iterator[tuple[int, Transfer]]:
    """The transfers into which the library cuts one with staged scales, and their first columns.

    `size` is the bytes of a result.
    """
    arch, n, pitch = running.core.arch, transfer.n, transfer.dst_pitch
    step = arch.staged_scales // (1 if n <= arch.staged_scales else 2)
    if transfer.layout == CO2Layout.ROW_MAJOR:
        group_pitch = SIDE * size
    elif transfer.layout == CO2Layout.COLUMN_MAJOR:
        group_pitch = SIDE * pitch
    elif arch.fixpipe_v2 and n > step:
        message = f"NZ results of more than {arch.staged_scales} columns with a cbuf_workspace"
        raise Fault("unsupported", f"{message} are not emulated")
    else:
        # The library steps as if every fractal had 16 columns, although those of bytes have 32.
        group_pitch = pitch
        if size == 1 and n > step:
            departs_from_request(
                f"the library stores NZ bytes from column {step} on at twice their distance",
                f"store at most {arch.staged_scales} columns with each fixpipe",
            )
    for column in range(0, n, step):
        groups = column // SIDE
        offsets = {"src_offset": groups * transfer.src_pitch, "dst_offset": groups * group_pitch}
        yield column, transfer._replace(n=min(step, n - column), **offsets)  # type: ignore[arg-type]


def _staged(dst: Tensor, src: Tensor, workspace: LocalTensor, transfer: Transfer) -> list[Item]:
    """For each part, a copy of its scales from L1 to the start of FB, a barrier and a transfer."""
    located("cbuf_workspace", workspace, "L1")
    check_transfer(dst, src, transfer)
    items: list[Item] = []
    for column, part in _parts(transfer, dst.dtype.size):
        shape, align = [padded(part.n)], running.core.arch.scales_alignment
        start = column * SCALE_WORD.itemsize
        words = workspace.region(shape, None, start, dtype=SCALE_WORD, align=align)
        if staging := move(Pipe.FIX, Region("FB", 0, shape, None, SCALE_WORD), words):
            items += staging, _FIX_BARRIER, *plan_transfer(dst, src, part)
    return items


def _fixpipe(
    dst: Tensor,
    src: LocalTensor,
    params: FixpipeParamsV220 | FixpipeParamsArch3510,
    config: FixpipeConfig,
    workspace: LocalTensor | None = None,
) -> Planned:
    layout, mode, size = config.layout, params.quant_pre, dst.dtype.size
    _check_mode(mode)
    batch, unit, row_pitch = _pitches(params, layout, size)
    registers = running.core.registers
    if layout == CO2Layout.ROW_MAJOR:
        registers = registers.set(fixpipe_batch=batch)

    if workspace is not None and not _per_column(mode):
        raise Fault("parameter", f"quant_pre is {mode.name}, which takes no cbuf_workspace")
    scales: int | Region = params.deq_scalar
    if _per_column(mode):
        if workspace is not None:
            registers = registers.set(scales_address=0)
        if registers.scales_address is None:
            needs = "a cbuf_workspace, or scales in FB through set_fix_pipe_config"
            raise Fault("parameter", f"quant_pre is {mode.name}, which needs {needs}")
        scales = _scales_in_fb(registers.scales_address)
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
    items: list[Item]
    if workspace is not None:
        items = _staged(dst, src, workspace, transfer)
    elif dst.memory == "GM" or running.core.arch.fixpipe_v2:
        items = [_FIX_BARRIER, *plan_transfer(dst, src, transfer)]
    else:
        items = [*plan_transfer(dst, src, transfer)]
    if registers is not running.core.registers:
        items.append(registers)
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
    _check_mode(intri_params.quant_pre)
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
        _scales_in_fb(registers.scales_address or 0)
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
