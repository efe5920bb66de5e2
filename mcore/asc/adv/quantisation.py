"""From floats to int8, and from integers back to floats."""

from enum import IntEnum

import numpy as np

from mcore.asc.adv.elementwise import check_types
from mcore.asc.adv.steps.forms import Varying, routine_of
from mcore.asc.adv.steps.operands import Shaped, Temp, Tile, barrier
from mcore.asc.adv.steps.values import Number, Value, new, step
from mcore.chip import BLOCK
from mcore.findings import Fault
from mcore.isa.vector.dtypes import Types
from mcore.numerics.formats import DataType, float16, float32, hifloat8, int4, int8, uint8, uint64
from mcore.numerics.fractals import padded
from mcore.numerics.rounding import RoundMode
from mcore.operands.fields import U32, Element, Record, Template, record, within
from mcore.region import Array


@record
class QuantConfig(Record):
    """Sizes known when compiling. Each, unless 0, replaces the call's."""

    calc_count: U32 = 0
    offset_count: U32 = 0
    scale_count: U32 = 0
    work_local_size: U32 = 0


ASCEND_QUANT_DEFAULT_CFG = QuantConfig()
_QUANTISED = Types(
    "f16>i8 f32>i8",
    "bf16>i8 "
    + " ".join(f"{a}>{b}" for a in ("f16", "bf16", "f32") for b in ("hif8", "e4m3", "e5m2")),
)


def _quantise(
    dst: Tile, src: Tile, temp: Temp, scale: Value | Number, offset: Value | Number, *shape: int
) -> None:
    check_types(_QUANTISED, dst, src)
    temp.use(2 * min(temp.holds(2, 32), shape[-1]))
    x = src.view(*shape).to(_working_type(dst)) * scale + offset
    mode = RoundMode.CAST_ROUND if dst.dtype is hifloat8 else RoundMode.CAST_RINT
    dst.view(*shape)[...] = x.to(dst.dtype, mode)
    barrier()


def _working_type(dst: Tile) -> DataType:
    return float16 if dst.dtype in (int8, hifloat8) else float32


def _quant(
    dst: Tile,
    src: Tile,
    temp_buffer: Temp,
    scale: Varying,
    offset: Element,
    count: U32 | None = None,
    reuse_source: Template[bool] = False,
    config: Template[QuantConfig] | None = None,
) -> None:
    """`dst = src * scale + offset` as int8, on V. Every operand and step is rounded to float16.

    The 950 also makes hifloat8 in that way, and fp8 in float32.
    """
    count = (config and config.calc_count) or (src.size if count is None else count)
    _quantise(dst, src, temp_buffer, scale, offset, count)


def _quant_by_channel(
    dst: Tile,
    src: Tile,
    temp_buffer: Temp,
    scale: Tile,
    offset: Element,
    scale_count: U32 | None = None,
    count: U32 | None = None,
    reuse_source: Template[bool] = False,
    config: Template[QuantConfig] | None = None,
) -> None:
    """The same in rows of `scale_count`, with a scale for each column."""
    _by_channel(dst, src, temp_buffer, scale, offset, scale_count, count, config)


def _quant_with_offsets(
    dst: Tile,
    src: Tile,
    temp_buffer: Temp,
    scale: Tile,
    offset: Tile,
    scale_count: U32 | None = None,
    offset_count: U32 | None = None,
    count: U32 | None = None,
    reuse_source: Template[bool] = False,
    config: Template[QuantConfig] | None = None,
) -> None:
    """The same with an offset for each column too."""
    if offset_count not in (None, scale_count):
        raise Fault(
            "parameter", f"offset_count is {offset_count}, but scale_count is {scale_count}"
        )
    _by_channel(dst, src, temp_buffer, scale, offset, scale_count, count, config)


def _by_channel(
    dst: Tile,
    src: Tile,
    temp: Temp,
    scale: Tile,
    offset: Tile | float,
    length: int | None,
    count: int | None,
    config: QuantConfig | None,
) -> None:
    length = (config and config.scale_count) or (scale.size if length is None else length)
    count = (config and config.calc_count) or (src.size if count is None else count)
    if not length or length % BLOCK or count % length:
        message = f"{count} elements are not whole rows of {length}, or that is no multiple of 32"
        raise Fault("parameter", message)
    check_types(Types("f16 f32", "bf16"), src, scale, *[offset] if isinstance(offset, Tile) else [])
    factors = scale.view(1, length).to(_working_type(dst))
    shift = offset.view(1, length).to(factors.dtype) if isinstance(offset, Tile) else offset
    _quantise(dst, src, temp, factors, shift, count // length, length)


quant = routine_of("quant", _quant, _quant_by_channel, _quant_with_offsets)


class DeQuantMode(IntEnum):
    DEQUANT_WITH_SINGLE_ROW = 0
    """One row that is a multiple of `cal_count` long counts as several rows of that length."""
    DEQUANT_WITH_MULTI_ROW = 1


@record
class DequantParams(Record):
    """`m` rows of `n` elements, which are whole blocks, and how many of each row count."""

    m: U32 = 0
    n: U32 = 0
    cal_count: U32 = 0


def _stored(value: Value, dtype: DataType) -> Value:
    return value.to(dtype, RoundMode.CAST_RINT)


def scales_as_float32(scales: Tile, *shape: int) -> Value:
    """A scale of uint64 holds a float32 in its low half."""
    if scales.dtype is uint64:
        return scales.view(*shape, 2, dtype=float32)[..., 0].copy()
    check_types(Types("bf16 f32", "f16 e8m0"), scales)
    return scales.view(*shape).to(float32)


def _dequantise(
    dst: Tile, src: Tile, scale: Tile | Number, temp: Temp, rows: int, length: int, used: int
) -> None:
    check_types(Types("i32>f16 i32>bf16 i32>f32"), dst, src)
    within("the elements of a row that count", used, 1, length)
    if length % 8:
        raise Fault("parameter", f"a row of {length} elements of int32 is not whole blocks")
    if isinstance(scale, Tile) and scale.dtype is not uint64:
        check_types(Types("bf16 f32"), scale)
    factors = scales_as_float32(scale, 1, used) if isinstance(scale, Tile) else scale
    out = dst.view(rows, used, pitch=padded(length, BLOCK // dst.dtype.size))
    most = temp.holds(4 * length, 1, 4 * padded(used, 8))
    for part in temp.rows(rows, most, 4 * length, 4 * padded(used, 8)):
        x = src.view(rows, used, pitch=length)[part].to(float32)
        out[part] = _stored(x * factors, dst.dtype)
    barrier()


def _sides(dst: Tile, params: DequantParams, mode: DeQuantMode) -> tuple[int, int, int]:
    """The rows, their length, and how much of that counts. A single row may be cut into several."""
    rows, length, used = params.m, params.n, params.cal_count
    whole = used and not (used * dst.dtype.size % BLOCK or length % used)
    if mode == DeQuantMode.DEQUANT_WITH_SINGLE_ROW and rows == 1 and whole:
        return length // used, used, used
    return rows, length, used


def _dequant(
    dst: Tile,
    src: Tile,
    deq_scale: Tile,
    temp_buffer: Temp,
    params: DequantParams,
    mode: Template[DeQuantMode] = DeQuantMode.DEQUANT_WITH_SINGLE_ROW,
) -> None:
    """`dst = src * deq_scale` from int32 on V, with a scale for each column.

    A scale of uint64 holds a float32 in its low half. The rows of `dst` are whole blocks.
    """
    _dequantise(dst, src, deq_scale, temp_buffer, *_sides(dst, params, mode))


def _dequant_by_number(
    dst: Tile,
    src: Tile,
    deq_scale: Varying,
    temp_buffer: Temp,
    params: DequantParams,
    mode: Template[DeQuantMode] = DeQuantMode.DEQUANT_WITH_SINGLE_ROW,
) -> None:
    """The same with one scale."""
    _dequantise(dst, src, deq_scale, temp_buffer, *_sides(dst, params, mode))


def _dequant_by_count(
    dst: Tile,
    src: Tile,
    deq_scale: Tile,
    temp_buffer: Temp,
    count: U32 | None = None,
    mode: Template[DeQuantMode] = DeQuantMode.DEQUANT_WITH_SINGLE_ROW,
) -> None:
    """The same in rows as long as `deq_scale`, for `count` elements or the whole source."""
    count, length = src.size if count is None else count, deq_scale.size
    within("the length of deq_scale", length, 1, 1 << 32)
    rows, tail = divmod(count, length)
    _dequantise(dst, src, deq_scale, temp_buffer, rows, length, length)
    if tail:
        pitch = padded(length, BLOCK // dst.dtype.size)
        rest = dst.after(rows * pitch), src.after(rows * length)
        _dequantise(*rest, deq_scale, temp_buffer, 1, length, tail)


dequant = routine_of("dequant", _dequant, _dequant_by_number, _dequant_by_count)


@record
class AntiQuantShapeInfo(Record):
    """The shapes of the offsets and the scales. One that is 0 is taken from its tensor."""

    offset_height: U32 = 0
    offset_width: U32 = 0
    scale_height: U32 = 0
    scale_width: U32 = 0


def _halves_of(src: Tile, count: int) -> Value:
    """int8 or int4 as float16."""
    if src.dtype is not int4:
        return src.view(count).to(float16)

    def unpack(out: Array, packed: Array) -> None:
        signed = packed.view(np.int8)
        out[0::2], out[1::2] = signed << 4 >> 4, signed >> 4

    def flow(out: Array, packed: Array) -> None:
        out[...] = packed.repeat(2)

    within("the remainder of the count of int4 by 2", count % 2, 0, 0)
    packed = src.view(count // 2, dtype=uint8)
    return step(unpack, new(float16, count), [packed], flow, cycles=count / 128)


def _anti_quant(
    dst: Tile,
    src: Tile,
    offset: Tile | Element | None,
    scale: Shaped | Element,
    temp_buffer: Temp,
    k: U32,
    shape_info: AntiQuantShapeInfo | None = None,
    is_transpose: Template[bool] = False,
) -> None:
    """`dst = (src + offset) * scale` from int8 or int4 on V. bfloat16 is computed in float32.

    `src` is (k, n), or with `is_transpose` (n, k). Tensors of offsets and scales are likewise
    (groups, n) or (n, groups), where each group has an equal share of k.
    """
    check_types(Types("i8>f16 i8>bf16 i4>f16 i4>bf16"), dst, src)
    dtype = float16 if dst.dtype is float16 else float32
    shape, weights = [src.size], [1]
    if isinstance(scale, Shaped):
        within("k", k, 1, 1 << 32)
        sides = shape_info and [shape_info.scale_height, shape_info.scale_width]
        sides = sides if sides and all(sides) else [*scale.shapes()[0]]
        if len(sides) != 2:
            sides = [src.size // k, 1] if is_transpose else [1, src.size // k]
        groups, n = sides[::-1] if is_transpose else sides
        if k % groups:
            raise Fault("parameter", f"k is {k}, which {groups} groups do not share equally")
        shape = [n, groups, k // groups] if is_transpose else [groups, k // groups, n]
        weights = [n, groups, 1] if is_transpose else [groups, 1, n]

    def weight(given: Tile | float) -> Value | float:
        if not isinstance(given, Tile):
            return float(dst.dtype.convert(given))
        check_types(Types("f16 bf16"), dst, given)
        return given.view(*weights).to(dtype)

    count = int(np.prod(shape))
    if dtype is float32:
        temp_buffer.use(4 * min(temp_buffer.holds(4, 32), count))
    x = _halves_of(src, count).to(dtype).reshape(*shape)
    x = x if offset is None else x + weight(offset)
    dst.view(*shape)[...] = _stored(x * weight(scale), dst.dtype)
    barrier()


def _anti_quant_without_offset(
    dst: Tile,
    src: Tile,
    scale: Shaped | Element,
    temp_buffer: Temp,
    k: U32,
    shape_info: AntiQuantShapeInfo | None = None,
    is_transpose: Template[bool] = False,
) -> None:
    """The same without offsets."""
    _anti_quant(offset=None, **locals())


anti_quant = routine_of("anti_quant", _anti_quant, _anti_quant_without_offset)
