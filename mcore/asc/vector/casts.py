"""Conversions between element types."""

from functools import cache

from mcore.asc.fields import U8, U32, Template
from mcore.asc.operation import Planned, instruction
from mcore.asc.tensors import LocalTensor
from mcore.asc.vector.addressing import Mask, Walk, counted, lanes_in, masked
from mcore.asc.vector.dequant import scale_to_half
from mcore.asc.vector.lanewise import Work, lanewise
from mcore.asc.vector.strides import UnaryRepeatParams, walks
from mcore.asc.vector.support import pairs
from mcore.core.core import running
from mcore.core.formats import DataType, float16, int32
from mcore.core.rounding import RoundMode, conversion
from mcore.findings import Fault

__all__ = ["RoundMode", "cast"]

_ROUNDED = "RINT FLOOR CEIL ROUND TRUNC"
_CASTS = {
    2201: {
        "NONE": "i8>f16 u8>f16 i16>f32 f16>f32 bf16>f32 i32>i16 i32>i64 i64>i32",
        _ROUNDED: "f16>i16 f16>i32 bf16>i32 f32>i16 f32>i32 f32>i64 f32>bf16 f32>f32 i64>f32",
        f"NONE {_ROUNDED}": "i16>f16 f16>i8 f16>u8 i32>f32",
        f"NONE {_ROUNDED} ODD": "f32>f16 i32>f16",
    },
    3510: {
        "NONE": "i8>f16 i8>i16 i8>i32 u8>f16 u8>u16 u8>u32 i16>u8 i16>i32 i16>u32 i16>f32 u16>u8 "
        "u16>u32 f16>f32 bf16>f32 i32>u8 i32>i16 i32>u16 i32>i64 u32>u8 u32>i16 u32>u16 i64>i32",
        _ROUNDED: "f16>i16 f16>i32 f16>bf16 bf16>f16 bf16>i32 f32>i16 f32>i32 f32>i64 f32>bf16 "
        "f32>f32 i64>f32 i64>f64 f64>bf16 f64>f32",
        f"NONE {_ROUNDED}": "i16>f16 f16>i8 f16>u8 i32>f32",
        f"NONE {_ROUNDED} ODD": "f32>f16 i32>f16",
        "TRUNC": "f64>i32 f64>i64",
    },
}


@cache
def cast_modes(arch: int) -> dict[tuple[DataType, DataType], list[RoundMode]]:
    """The rounding modes of each (source, destination) that an architecture can cast."""
    return {
        pair: [RoundMode[f"CAST_{mode}"] for mode in modes.split()]
        for modes, types in _CASTS[arch].items()
        for pair in pairs(types)
    }


def _casting(dst: DataType, src: DataType, mode: RoundMode) -> Work:
    chip = running.core.chip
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
    return Work(scale_to_half if (src, dst) == (int32, float16) else conversion(src, dst, mode))


@instruction
def cast(dst: LocalTensor, src: LocalTensor, round_mode: RoundMode, count: U32) -> Planned:
    """Convert the first `count` elements on V. Integer results saturate, and NaN gives 0.

    float32 to float32 rounds to a whole number. int32 to float16 is scaled by `set_deq_scale`.
    """
    lanes = counted(count, lanes_in(dst.dtype, src.dtype))
    return lanewise(_casting(dst.dtype, src.dtype, round_mode), lanes, Walk(dst), Walk(src))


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
    work = _casting(dst.dtype, src.dtype, round_mode)
    return lanewise(work, lanes, *walks(repeat_params, dst, src))
