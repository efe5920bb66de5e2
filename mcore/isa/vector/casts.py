"""Conversions between element types."""

from functools import cache

import numpy as np

from mcore.arch import A2, A5, Arch
from mcore.core.core import running
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault
from mcore.isa.vector.addressing import Lanes, Mask, Walk, counted, lanes_in, masked
from mcore.isa.vector.dequant import scaling_to_half
from mcore.isa.vector.dtypes import pairs
from mcore.isa.vector.lanewise import Work, any_count, lanewise
from mcore.isa.vector.repeat_params import UnaryRepeatParams, walks
from mcore.numerics.formats import DataType, float16, int4, int8, int32, uint8, uint32
from mcore.numerics.rounding import RoundMode, conversion, wrapping_conversion
from mcore.operands.fields import U8, U32, Template
from mcore.operands.tensors import LocalTensor
from mcore.region import Array

__all__ = ["RoundMode", "cast"]

_ROUNDED = "RINT FLOOR CEIL ROUND TRUNC"
_CASTS = {
    A2: {
        "NONE": "i4>f16 i8>f16 u8>f16 i16>f32 f16>f32 bf16>f32 i32>i16 i32>i64 i64>i32",
        _ROUNDED: "f16>i16 f16>i32 bf16>i32 f32>i16 f32>i32 f32>i64 f32>bf16 f32>f32 i64>f32",
        f"NONE {_ROUNDED}": "i16>f16 f16>i4 f16>i8 f16>u8 i32>f32",
        f"NONE {_ROUNDED} ODD": "f32>f16 i32>f16",
    },
    A5: {
        "NONE": "i8>f16 i8>i16 i8>i32 u8>f16 u8>u16 u8>u32 i16>u8 i16>i32 i16>u32 i16>f32 u16>u8 "
        "u16>u32 f16>f32 bf16>f32 i32>u8 i32>i16 i32>u16 i32>i64 u32>u8 u32>i16 u32>u16 i64>i32 "
        "i4>f16 i4>bf16 i4>i16 i16>i4 e4m3>f32 e5m2>f32 hif8>f16 hif8>f32 e2m1>bf16 e1m2>bf16 "
        "c32>c64",
        _ROUNDED: "f16>i16 f16>i32 f16>bf16 bf16>f16 bf16>i32 f32>i16 f32>i32 f32>i64 f32>bf16 "
        "f32>f32 i64>f32 i64>f64 f64>bf16 f64>f32 bf16>e2m1 bf16>e1m2 c64>c64",
        "RINT": "f32>e4m3 f32>e5m2",
        "ROUND HYBRID": "f16>hif8 f32>hif8",
        f"NONE {_ROUNDED}": "i16>f16 f16>i4 f16>i8 f16>u8 i32>f32",
        f"NONE {_ROUNDED} ODD": "f32>f16 i32>f16 c64>c32",
        "TRUNC": "f64>i32 f64>i64",
    },
}


@cache
def cast_modes(arch: Arch) -> dict[tuple[DataType, DataType], list[RoundMode]]:
    """The rounding modes of each (source, destination) that an architecture can cast."""
    return {
        pair: [RoundMode[f"CAST_{mode}"] for mode in modes.split()]
        for modes, types in _CASTS[arch].items()
        for pair in pairs(types)
    }


def cast_lanes(mode: RoundMode, lanes: Lanes, target: Walk, source: Walk) -> Planned:
    dst, src, chip = target.tensor.dtype, source.tensor.dtype, running.core.chip
    known = cast_modes(chip.arch)
    if (src, dst) not in known:
        through = [middle for start, middle in known if start is src and (middle, dst) in known]
        raise Fault(
            "parameter",
            f"{chip.name} has no cast from {src} to {dst}",
            help=f"cast to {through[0]} first" if through else "",
        )
    if mode not in known[src, dst]:
        raise Fault(
            "parameter",
            f"a cast from {src} to {dst} cannot use {mode.name}",
            help=f"it takes {', '.join(each.name for each in known[src, dst])}",
        )
    if mode is RoundMode.CAST_HYBRID:
        raise Fault("unsupported", "CAST_HYBRID is emulated only for registers")
    if 4 in (src.stored_bits, dst.stored_bits):
        return _cast_pairs(mode, lanes, target, source)
    scaled = (src, dst) == (int32, float16)
    wraps = dst.is_int() and running.core.registers.casts_wrap
    convert = (wrapping_conversion if wraps else conversion)(src, dst, mode)
    work = scaling_to_half() if scaled else Work(convert)
    return lanewise(work, lanes, target, source)


def _cast_pairs(mode: RoundMode, lanes: Lanes, target: Walk, source: Walk) -> Planned:
    """Two nibbles share a byte, so the unit is a pair: a byte on one side, a word on the other."""
    dst, src, twos = target.tensor.dtype, source.tensor.dtype, lanes.grouped(2)
    if 2 * twos.size != lanes.size:
        raise Fault("parameter", "a cast works on whole bytes, so lanes of 4 bits come in pairs")
    wraps = dst is int4 and running.core.registers.casts_wrap
    pair = int8 if src is int4 else src, int8 if dst is int4 else dst
    convert = (wrapping_conversion if wraps else conversion)(*pair, mode)

    def pack(out: Array, words: Array) -> None:
        values = np.empty((*out.shape, 2), dst.storage)
        convert(values, words.copy().view(src.storage).reshape(values.shape))
        both = (values if wraps or dst.coded else values.clip(-8, 7)).view(np.int16)[
            ..., 0
        ] & 0x0F0F
        out[...] = both | both >> 4

    def unpack(out: Array, packed: Array) -> None:
        # Each number goes to the top of a byte of its own, from where a shift extends its sign.
        both: Array = packed.astype(np.uint16)
        both = (both & 0x0F) << 4 | both << 8
        values = np.empty(2 * out.size, dst.storage)
        convert(values, both.reshape(-1).view(src.storage) >> 4)
        out[...] = values.view(np.uint32).reshape(out.shape)

    operands = [
        each._replace(tensor=each.tensor.reinterpret_cast(uint8 if dtype.size == 1 else uint32))
        for each, dtype in ((target, dst), (source, src))
    ]
    work = Work(pack if dst.size == 1 else unpack)
    return lanewise(work, twos._replace(registers=lanes.registers), *operands)


@instruction
@any_count
def cast(dst: LocalTensor, src: LocalTensor, round_mode: RoundMode, count: U32) -> Planned:
    """Convert the first `count` elements on V. Integer results saturate, and NaN gives 0.

    float32 to float32 rounds to a whole number. int32 to float16 is scaled by `set_deq_scale`.
    """
    lanes = counted(count, lanes_in(dst.dtype, src.dtype))
    return cast_lanes(round_mode, lanes, Walk(dst), Walk(src))


@cast.overload
def cast_by_mask(
    dst: LocalTensor,
    src: LocalTensor,
    round_mode: RoundMode,
    mask: Mask,
    repeat_times: U8,
    repeat_params: UnaryRepeatParams,
    is_set_mask: Template[bool] = True,
) -> Planned:
    """Lanes follow the wider type, so the narrow side's dense repeat stride is 4 or 2, not 8."""
    lanes = masked(mask, repeat_times, lanes_in(dst.dtype, src.dtype), is_set_mask)
    return cast_lanes(round_mode, lanes, *walks(repeat_params, dst, src))
