"""The intrinsics that feed the cube, multiply and empty L0C, and the registers that they read."""

from enum import IntEnum

from mcore.arch import Pipe
from mcore.core.core import running
from mcore.dispatch.operation import Item, Planned
from mcore.isa.cube.fill import InitConstValueParams, fill
from mcore.isa.cube.fixpipe import plan_copy, set_fixpipe_nz2nd_flag
from mcore.isa.cube.fixpipe_params import DataCopyCO12DstParams, QuantModes
from mcore.isa.cube.load_2d import (
    LoadData2DParams,
    LoadData2dTransposeParams,
    load_2d,
    load_data_with_transpose,
)
from mcore.isa.cube.load_3d import unfold_window
from mcore.isa.cube.load_3d_params import (
    LoadData3DParamsV2,
    LoadDataRepeatParam,
    feature_map,
    set_load_data_boundary,
    set_load_data_repeat,
)
from mcore.isa.cube.mmad import MmadParams, plan_product
from mcore.isa.cube.sparse import load_data_with_sparse, mmad_with_sparse
from mcore.isa.intrinsics.table import (
    EVERYWHERE,
    L0A,
    L0B,
    L0C,
    L1,
    Anywhere,
    Pattern,
    Upper,
    intrinsic,
    refuse,
    row,
    unpacked,
)
from mcore.numerics.formats import int4, int32, uint8, uint32
from mcore.operands.addresses import pointed_to
from mcore.operands.enums import TPosition
from mcore.operands.fields import U8, U16, U32, U64
from mcore.operands.tensors import LocalTensor
from mcore.trace import Kind, Step

Direction = IntEnum("Direction", ["inc", "dec"], start=0)

_GM, _L1 = TPosition.GM, TPosition.A1
_OPERANDS = {"ca": TPosition.A2, "cb": TPosition.B2}
_NIBBLES = int4, int4
_SCALES_UNIT = 128


def _load(
    dst: Anywhere,
    src: Anywhere,
    start: U16,
    repeats: U8,
    src_stride: U16,
    dst_gap: U16,
    sid: U8,
    transposes: bool,
    direction: Direction,
) -> Planned:
    assert isinstance(dst, LocalTensor)
    stride = -src_stride if direction else src_stride
    return load_2d(dst, src, LoadData2DParams(start, repeats, stride, sid, dst_gap, transposes))


def _load_dense(
    dst: Anywhere, src: L1, start: U16, repeats: U8, src_stride: U16, sid: U8, transposes: bool
) -> Planned:
    return _load(dst, src, start, repeats, src_stride, 0, sid, transposes, Direction.inc)


def _load_from_gm(
    dst: Anywhere,
    src: Anywhere,
    start: U16,
    repeats: U8,
    src_stride: U16,
    dst_gap: U16,
    sid: U8,
    direction: Direction,
) -> Planned:
    return _load(dst, src, start, repeats, src_stride, dst_gap, sid, False, direction)


def _load_squares(
    dst: Anywhere,
    src: L1,
    start: U16,
    repeats: U8,
    src_stride: U16,
    dst_gap: U16,
    direction: Direction,
    dst_fractal_gap: U16,
) -> Planned:
    stride = -src_stride if direction else src_stride
    params = LoadData2dTransposeParams(start, repeats, stride, dst_gap, dst_fractal_gap)
    return load_data_with_transpose.overloads[0](dst, src, params)


def _unfold(
    dst: Anywhere,
    src: L1,
    k_extent: U16,
    m_extent: U16,
    k_start: U16,
    m_start: U16,
    stride_w: U8,
    stride_h: U8,
    filter_w: U8,
    filter_h: U8,
    dilation_w: U8,
    dilation_h: U8,
    wide: bool,
    tall: bool,
    transposes: bool,
    right_map: bool,
    channels: U16,
) -> Planned:
    assert isinstance(dst, LocalTensor)
    window = k_extent, m_extent, k_start, m_start
    taps = stride_w, stride_h, filter_w, filter_h, dilation_w, dilation_h
    params = LoadData3DParamsV2([], 0, 0, channels, *window, *taps, transposes)
    params.filter_size_w, params.filter_size_h, params.f_matrix_ctrl = wide, tall, right_map
    return unfold_window(dst, src, params, running.core.registers)


def _unfold_packed(dst: Anywhere, src: L1, window: U64, taps: U64) -> Planned:
    words = *unpacked(window, 16, 16, 16, 16), *unpacked(taps, 6, 6, 8, 8, 8, 8, 1, 1, 1, 1, 16)
    return _unfold(dst, src, *words)  # type: ignore[arg-type]


def _fill(dst: Anywhere, config: U64, value: Pattern) -> Planned:
    repeats, _, blocks, _, gap = unpacked(config, 15, 1, 15, 1, 15)
    return fill.overloads[0](dst, InitConstValueParams(repeats, blocks, gap, value))


for _name, _position in _OPERANDS.items():
    row(f"load_cbuf_to_{_name}", _load, (), (_position, _L1))
    row(f"load_cbuf_to_{_name}", _load_dense, (), [_position])
    row(f"load_cbuf_to_{_name}_s4", _load, _NIBBLES, (_position, _L1))
    row(f"load_cbuf_to_{_name}_transpose", _load_squares, (), [_position])
    row(f"load_gm_to_{_name}_s4", _load_from_gm, (uint8, uint8), (_position, _GM))
    row(f"img2colv2_cbuf_to_{_name}", _unfold, (), [_position])
    row(f"img2colv2_cbuf_to_{_name}", _unfold_packed, (), [_position])
row("load_cbuf_to_cb_transpose_s4", _load_squares, _NIBBLES, [TPosition.B2])
row("img2colv2_cbuf_to_ca_s4", _unfold, _NIBBLES, [TPosition.A2])
for _name, _position in (_OPERANDS | {"cbuf": _L1}).items():
    row(f"load_gm_to_{_name}", _load_from_gm, (), (_position, _GM))
    for _suffix in "", "_bf16", "_h", "_ui":
        row(f"create_{_name}_matrix{_suffix}", _fill, [uint32], [_position])


@intrinsic
def load_cbuf_to_cb_sp(dst: L0B, src: L1, indices: Upper, start: U16, repeats: U8) -> Planned:
    index = pointed_to(uint8, _L1, indices)
    return load_data_with_sparse.overloads[0](dst, src, index, LoadData2DParams(start, repeats))


def _set_map(config: U64, *, register: str) -> Planned:
    width, height, *pads = unpacked(config, 16, 16, 8, 8, 8, 8)
    return running.core.registers.set(**{register: feature_map(height, width, pads)})


row("set_fmatrix", _set_map, register="left_map")
row("set_fmatrix_b", _set_map, register="right_map")


@intrinsic
def set_padding(bits: U64) -> Planned:
    return running.core.registers.set(map_padding=bits.to_bytes(8, "little")[:4])


@intrinsic
def set_l3d_rpt(config: U64) -> Planned:
    return set_load_data_repeat.overloads[0](LoadDataRepeatParam(*unpacked(config, 16, 8, 1)))


@intrinsic
def set_l1_3d_size(boundary: U64) -> Planned:
    return set_load_data_boundary.overloads[0](boundary)


def _multiply(
    c: L0C,
    bias: Upper,
    a: L0A,
    b: L0B,
    m: U16,
    k: U16,
    n: U16,
    unit_flag: U8,
    k_aligned: bool,
    from_bias: bool,
    from_zero: bool,
) -> Planned:
    params = MmadParams(m, n, k, unit_flag=unit_flag, k_direction_align=k_aligned)
    params.cmatrix_init_val = from_zero
    table = pointed_to(c.dtype, TPosition.C2, bias) if from_bias else None
    return plan_product(c, a, b, params, table)


def _multiply_biased(
    c: L0C,
    a: L0A,
    b: L0B,
    bias: U64,
    m: U16,
    k: U16,
    n: U16,
    unit_flag: U8,
    k_aligned: bool,
    from_bias: bool,
    from_zero: bool,
) -> Planned:
    return _multiply(c, bias, a, b, m, k, n, unit_flag, k_aligned, from_bias, from_zero)


def _multiply_with_offsets(
    c: L0C,
    bias: Upper,
    a: L0A,
    b: L0B,
    m: U16,
    k: U16,
    n: U16,
    feature_offset: U8,
    mask_offset: U8,
    unit_flag: U8,
    k_aligned: bool,
    offsets_weights: bool,
    from_bias: bool,
    from_zero: bool,
) -> Planned:
    if feature_offset or offsets_weights:
        raise refuse("mad with an offset for its features or weights")
    return _multiply(c, bias, a, b, m, k, n, unit_flag, k_aligned, from_bias, from_zero)


for _form in _multiply, _multiply_biased, _multiply_with_offsets:
    row("mad", _form)
    row("mad_s4", _form, (int32, *_NIBBLES))


@intrinsic
def mad_sp(
    c: L0C, a: L0A, b: L0B, m: U16, k: U16, n: U16, unit_flag: U8, from_bias: bool, from_zero: bool
) -> Planned:
    params = MmadParams(m, n, k, unit_flag=unit_flag)
    params.cmatrix_source, params.cmatrix_init_val = from_bias, from_zero
    return mmad_with_sparse.overloads[0](c, a, b, params)


def _store(
    dst: Anywhere,
    src: L0C,
    sid: U8,
    n: U16,
    m: U16,
    dst_stride: U32,
    src_stride: U16,
    unit_flag: U8,
    conversion: U8,
    relu: U8,
    splits_channels: bool,
    to_rows: bool,
) -> Planned:
    if relu > 1:
        raise refuse("a leaky or parametric ReLU on the way out of L0C")
    if conversion > max(QuantModes):
        raise refuse(f"conversion {conversion} on the way out of L0C")
    params = DataCopyCO12DstParams(
        n,
        m,
        dst_stride,
        src_stride,
        QuantModes(conversion),
        relu,
        splits_channels,
        to_rows,
        unit_flag,
    )
    return plan_copy(dst, src, params)


def _store_packed(dst: Anywhere, src: L0C, shape: U64, modes: U64) -> Planned:
    sid, n, m, dst_stride = unpacked(shape, 4, 12, 16, 32)
    src_stride, _, unit_flag, conversion, relu, split, rows = unpacked(modes, 16, 16, 2, 5, 3, 1, 1)
    sizes = n, m, dst_stride, src_stride
    return _store(dst, src, sid, *sizes, unit_flag, conversion, relu, bool(split), bool(rows))


for _name, _position in ("gm", _GM), ("cbuf", _L1):
    row(f"copy_matrix_cc_to_{_name}", _store, (), [_position])
    row(f"copy_matrix_cc_to_{_name}", _store_packed, (), [_position])


@intrinsic
def set_nd_para(config: U64) -> Planned:
    return set_fixpipe_nz2nd_flag.overloads[0](*unpacked(config, 16, 16, 16))


@EVERYWHERE.intrinsic
def set_quant_pre(word: U64) -> Planned:
    return running.core.registers.set(scale_word=word)


@EVERYWHERE.intrinsic
def set_fpc(config: U64) -> Planned:
    """Where the scales are in FB. The top bit marks all of L0C as empty."""
    _, scales, _, empties = unpacked(config, 8, 8, 47, 1)
    items: list[Item] = [Step(Kind.BARRIER, Pipe.FIX, unit_flag=1)] if empties else []
    return [*items, running.core.registers.set(scales_address=scales * _SCALES_UNIT)]
