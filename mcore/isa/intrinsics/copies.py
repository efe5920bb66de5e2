"""The intrinsics that copy between GM, UB and L1, and into the cube's tables."""

from enum import IntEnum

from mcore.core.core import running
from mcore.dispatch.operation import Planned
from mcore.isa.dma.bt_fb import table_copy
from mcore.isa.dma.data_copy import DataCopyParams, copy_bursts
from mcore.isa.dma.data_copy_pad import (
    DataCopyExtParams,
    DataCopyPadParams,
    PaddingMode,
    load_bursts,
    store_bursts,
)
from mcore.isa.dma.nd2nz import Nd2NzParams, copy_nd_to_nz
from mcore.isa.intrinsics.table import L1, Anywhere, Bt, Fb, Gm, Ub, intrinsic, refuse, row
from mcore.numerics.formats import float16, float32, uint8, uint16, uint32, uint64
from mcore.operands.enums import TPosition
from mcore.operands.fields import U8, U16, U32, U64

Pad = IntEnum("Pad", ["PAD_NONE", *(f"PAD_MODE{mode}" for mode in range(1, 9))], start=0)  # type: ignore[misc]

_GM, _UB, _L1 = TPosition.GM, TPosition.VECCALC, TPosition.A1
_BYTES = uint8, uint8


def _bursts(dst: Anywhere, src: Anywhere, sid: U8, bursts: DataCopyParams) -> Planned:
    return copy_bursts(dst, src, bursts)


def _bursts_to_l1(dst: L1, src: Gm, sid: U8, bursts: DataCopyParams, pad: Pad) -> Planned:
    if pad:
        raise refuse(f"copy_gm_to_cbuf with {pad.name}")
    return copy_bursts(dst, src, bursts)


row("copy_gm_to_ubuf", _bursts, _BYTES, (_UB, _GM))
row("copy_ubuf_to_gm", _bursts, _BYTES, (_GM, _UB))
row("copy_ubuf_to_ubuf", _bursts, _BYTES, (_UB, _UB))
row("copy_cbuf_to_gm", _bursts, _BYTES, (_GM, _L1))
row("copy_gm_to_cbuf", _bursts_to_l1, _BYTES)


def _load_bytes(
    dst: Ub,
    src: Gm,
    sid: U8,
    bursts: U16,
    length_bytes: U32,
    left: U8,
    right: U8,
    src_gap_bytes: U32,
    dst_gap_blocks: U32,
) -> Planned:
    params = DataCopyExtParams(bursts, length_bytes, src_gap_bytes, dst_gap_blocks)
    return load_bursts(
        dst, src, params, DataCopyPadParams(False, left, right), 0, PaddingMode.Normal
    )


def _store_bytes(
    dst: Gm,
    src: Ub,
    sid: U8,
    bursts: U16,
    length_bytes: U32,
    left: U8,
    right: U8,
    src_gap_blocks: U32,
    dst_gap_bytes: U32,
) -> Planned:
    if left or right:
        raise refuse("a store to GM with padding")
    params = DataCopyExtParams(bursts, length_bytes, src_gap_blocks, dst_gap_bytes)
    return store_bursts(dst, src, params)


def _to_fractals(dst: L1, src: Gm, sid: U8, matrices: Nd2NzParams) -> Planned:
    return copy_nd_to_nz(dst, src, matrices)


for _dtype in uint8, uint16, uint32:
    _bits, _both = f"b{_dtype.bitwidth}", (_dtype, _dtype)
    row(f"copy_gm_to_ubuf_align_{_bits}", _load_bytes, _both)
    row(f"copy_ubuf_to_gm_align_{_bits}", _store_bytes, _both)
    row(f"copy_gm_to_cbuf_multi_nd2nz_{_bits}" + "s" * (_dtype is uint32), _to_fractals, _both)


@intrinsic
def set_mov_pad_val(bits: U64) -> Planned:
    return running.core.registers.set(pad_value=bits, pad_type=None)


def to_bias_table(dst: Bt, src: L1, widens: U16, bursts: DataCopyParams) -> Planned:
    gaps = bursts.src_stride, bursts.dst_stride
    source = src.reinterpret_cast(float16) if widens else src
    return table_copy(dst, source, bursts.block_count, bursts.block_len, *gaps)


def _to_scales(dst: Fb, src: L1, bursts: DataCopyParams) -> Planned:
    return copy_bursts(dst, src, bursts)


row("copy_cbuf_to_bt", to_bias_table, (float32, float32))
row("copy_cbuf_to_fbuf", _to_scales, (uint64, uint64))
