"""The cube's part of the 950's C API. Each function is one instruction of that chip."""

from mcore.arch import Pipe
from mcore.chip import BLOCK, SCALE_BUFFERS
from mcore.core.core import running
from mcore.dispatch.operation import Planned
from mcore.findings import Fault
from mcore.isa.cube.fixpipe import plan_copy, set_fixpipe_nz2nd_flag
from mcore.isa.cube.fixpipe_params import DataCopyCO12DstParams, QuantModes
from mcore.isa.cube.load_2d import (
    LoadData2DParamsV2,
    LoadData2dTransposeParamsV2,
    load_2d_v2,
    transpose_v2,
)
from mcore.isa.cube.mmad import MmadParams, plan_product, plan_scaled
from mcore.isa.cube.mx import LoadData2DMxParams, load_scales
from mcore.isa.dma.data_copy import DataCopyParams, copy_bursts, move
from mcore.isa.dma.nd2nz import Dn2NzParams, Nd2NzParams, copy_dn_to_nz, copy_nd_to_nz
from mcore.isa.dma.partner_copies import copy_to_ub
from mcore.isa.intrinsics.copies import to_bias_table
from mcore.isa.intrinsics.table import (
    L0A,
    L0B,
    L0C,
    L1,
    ONLY_950,
    Anywhere,
    Fb,
    Gm,
    Ub,
    Upper,
    refuse,
    unpacked,
)
from mcore.numerics.formats import float32, uint8
from mcore.operands.addresses import pointed_to
from mcore.operands.enums import TPosition
from mcore.operands.fields import I16, U8, U16, U32, U64, Record, record
from mcore.operands.tensors import LocalTensor

row, intrinsic = ONLY_950.row, ONLY_950.intrinsic
"""On the 910B these names have other parameters, and are built from its intrinsics."""

_BYTES = uint8, uint8
_FB_UNIT = 64


def _bursts_to_l1(
    dst: L1, src: Gm, bursts: U16, blocks: U16, pad: U8, src_stride: U64, dst_stride: U32
) -> Planned:
    if pad or bursts > 1:
        raise refuse("asc_copy_gm2l1 with padding or several bursts")
    return copy_bursts(dst, src, DataCopyParams(bursts, blocks))


@intrinsic
def asc_set_gm2l1_nz_para(config: U64) -> Planned:
    return running.core.registers.set(nz_layout=config)


def _to_fractals(
    dst: L1,
    src: Gm,
    pitch_bytes: U64,
    cache: U8,
    rows: U16,
    columns: U32,
    matrix_pitch_bytes: U64,
    small_blocks: bool,
    *,
    by_columns: bool,
) -> Planned:
    layout, size = running.core.registers.nz_layout, src.dtype.size
    if layout is None:
        fix = "call asc_set_gm2l1_nz_para first"
        raise Fault("parameter", "the copy takes its layout from an unset register", help=fix)
    if small_blocks or pitch_bytes % size or matrix_pitch_bytes % size:
        raise refuse("a copy to fractals with smallc0_en, or with pitches that split an element,")
    count, next_row, next_block, next_matrix = unpacked(layout, 16, 16, 16, 16)
    source = count, rows, columns, matrix_pitch_bytes // size, pitch_bytes // size
    target = next_block, next_row, next_matrix * BLOCK // size
    if by_columns:
        return copy_dn_to_nz(dst, src, Dn2NzParams(*source, *target))
    return copy_nd_to_nz(dst, src, Nd2NzParams(*source, *target))


def _load(
    dst: Anywhere,
    src: L1,
    m_start: U16,
    k_start: U16,
    m_step: U8,
    k_step: U8,
    src_stride: I16,
    dst_stride: U16,
    *,
    transposes: bool,
) -> Planned:
    assert isinstance(dst, LocalTensor)
    pitches = (src_stride & 0x7FFF) - (src_stride & 0x8000), dst_stride
    params = LoadData2DParamsV2(m_start, k_start, m_step, k_step, *pitches, transposes)
    return load_2d_v2(dst, src, params)


@intrinsic
def asc_copy_l12l0b_trans(
    dst: L0B,
    src: L1,
    start: U16,
    repeats: U8,
    src_stride: U16,
    dst_gap: U16,
    dst_fractal_gap: U16,
    src_fractal_gap: U16,
) -> Planned:
    gaps = dst_gap, dst_fractal_gap, src_fractal_gap
    return transpose_v2(dst, src, LoadData2dTransposeParamsV2(start, repeats, src_stride, *gaps))


def _load_scales(dst: U64, src: L1, params: LoadData2DMxParams, *, memory: str) -> Planned:
    return load_scales(memory, dst, src, params)


def _to_scales(dst: Fb, src: L1, bursts: DataCopyParams) -> Planned:
    shape = bursts.block_count, (length := bursts.block_len * _FB_UNIT)
    target = dst.region(shape, [length + bursts.dst_stride * _FB_UNIT, 1])
    return move(Pipe.FIX, target, src.region(shape, [length + bursts.src_stride * BLOCK, 1]))


def _to_l1(dst: L1, src: Ub, bursts: DataCopyParams) -> Planned:
    return copy_bursts(dst, src, bursts)


def _to_ub(dst: Ub, src: L1, second: bool, bursts: DataCopyParams) -> Planned:
    return copy_to_ub(dst, src, bursts, second)


def _multiply(
    c: L0C,
    bias: Upper,
    a: L0A,
    b: L0B,
    m: U16,
    k: U16,
    n: U16,
    unit_flag: U8,
    as_matrix: bool,
    from_bias: bool,
    from_zero: bool,
    *,
    scaled: bool,
) -> Planned:
    params = MmadParams(m, n, k, unit_flag=unit_flag, disable_gemv=as_matrix)
    params.cmatrix_init_val = from_zero
    table = pointed_to(c.dtype, TPosition.C2, bias) if from_bias else None
    return (plan_scaled if scaled else plan_product)(c, a, b, params, table)


@intrinsic
def asc_set_l0c2gm_nz2nd(count: U16, src_stride: U16, dst_stride: U32) -> Planned:
    return set_fixpipe_nz2nd_flag.overloads[0](count, src_stride, dst_stride)


@record
class _Conversion(Record):
    """The fields that end every copy out of L0C."""

    clip_relu_pre: U8
    unit_flag: U8
    quant_pre: U8
    relu_pre: U8
    split_en: bool
    nz2nd_en: bool
    quant_post: U8
    relu_post: U8
    clip_relu_post: bool
    eltwise_op: U8
    eltwise_antq_en: bool
    c0_pad_en: bool
    broadcast_en: bool
    nz2dn_en: bool


_EMULATED = "unit_flag", "quant_pre", "relu_pre", "split_en", "nz2nd_en"


def _to_vector_cores(
    dst: Anywhere,
    src: L0C,
    n: U16,
    m: U16,
    dst_stride: U32,
    src_stride: U16,
    dual: U8,
    second: bool,
    how: _Conversion,
) -> Planned:
    for name in how.__dataclass_fields__:
        if getattr(how, name) and name not in _EMULATED:
            raise refuse(f"a copy out of L0C with {name}")
    if how.relu_pre > 1 or how.quant_pre > max(QuantModes):
        raise refuse("this ReLU or conversion on the way out of L0C")
    # The basic API counts the pitch of NZ results in blocks, and this form in elements.
    pitch, rest = (dst_stride, 0) if how.nz2nd_en else divmod(dst_stride * dst.dtype.size, BLOCK)
    if rest:
        raise Fault("misaligned", f"the pitch of NZ results is {dst_stride}, not whole blocks")
    modes = QuantModes(how.quant_pre), how.relu_pre, how.split_en, how.nz2nd_en, how.unit_flag
    return plan_copy(dst, src, DataCopyCO12DstParams(n, m, pitch, src_stride, *modes), dual, second)


def _store(
    dst: Anywhere,
    src: L0C,
    n: U16,
    m: U16,
    dst_stride: U32,
    src_stride: U16,
    cache: U8,
    how: _Conversion,
) -> Planned:
    return _to_vector_cores(dst, src, n, m, dst_stride, src_stride, 0, False, how)


row("asc_copy_gm2l1", _bursts_to_l1, _BYTES)
row("asc_copy_gm2l1_nd2nz", _to_fractals, by_columns=False)
row("asc_copy_gm2l1_dn2nz", _to_fractals, by_columns=True)
for _side, _position in ("a", TPosition.A2), ("b", TPosition.B2):
    row(f"asc_copy_l12l0{_side}", _load, (), [_position], transposes=False)
    row(f"asc_copy_l12l0{_side}_transpose", _load, (), [_position], transposes=True)
    row(f"asc_copy_l12l0{_side}_mx", _load_scales, memory=SCALE_BUFFERS[f"L0{_side.upper()}"])
row("asc_copy_l12bt", to_bias_table, (float32, float32))
row("asc_copy_l12fb", _to_scales, _BYTES)
row("asc_copy_ub2l1", _to_l1, _BYTES)
row("asc_copy_l12ub", _to_ub, _BYTES)
row("asc_mmad", _multiply, scaled=False)
row("asc_mmad_mx", _multiply, scaled=True)
row("asc_copy_l0c2gm", _store, (), [TPosition.GM])
row("asc_copy_l0c2l1", _store, (), [TPosition.A1])
row("asc_copy_l0c2ub", _to_vector_cores, (), [TPosition.VECCALC])
