"""The 950's quantisation of a matrix, with one scale or one for each column, row or group.

All three routines compute in float32.
"""

from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any

from mcore.asc.adv.elementwise import check_types
from mcore.asc.adv.quantisation import scales_as_float32
from mcore.asc.adv.steps.forms import Varying, routine_of
from mcore.asc.adv.steps.operands import Temp, Tile
from mcore.asc.adv.steps.values import Number, Value, new, step
from mcore.chip import BLOCK
from mcore.findings import Fault
from mcore.isa.vector.dtypes import Types
from mcore.numerics.formats import DataType, bfloat16, float32, hifloat8, int8, uint8
from mcore.numerics.rounding import RoundMode, conversion
from mcore.operands.fields import I32, U32, Element, Record, Template, record, within
from mcore.region import Array


class QuantizePolicy(IntEnum):
    """What shares a scale: all elements, a column, a row, or a group of rows or of columns."""

    PER_TENSOR = 0
    PER_CHANNEL = 1
    PER_TOKEN = 2
    PER_GROUP = 3


@record
class QuantizeConfig(Record):
    """Groups run down the columns if `k_dim` is 0, and along the rows if it is 1."""

    policy: QuantizePolicy = QuantizePolicy.PER_TENSOR
    has_offset: bool = False
    round_mode: RoundMode = RoundMode.CAST_RINT
    k_dim: I32 = 1


@record
class DequantizeConfig(Record):
    """As `QuantizeConfig`. Results are rounded to even."""

    policy: QuantizePolicy = QuantizePolicy.PER_TENSOR
    has_offset: bool = False
    k_dim: I32 = 1


@record
class QuantizeParams(Record):
    """`m` dense rows of `n` elements, which are whole blocks. `group_size` is a multiple of 32."""

    m: U32 = 0
    n: U32 = 0
    group_size: U32 = 0


AntiQuantizePolicy = DequantizePolicy = QuantizePolicy
AntiQuantizeParams = DequantizeParams = QuantizeParams
AntiQuantizeConfig = DequantizeConfig

Config = QuantizeConfig | DequantizeConfig
_Cut = Callable[[Value], Value]
_Weight = Value | Number


def _pairs(sources: str, results: str) -> Types:
    return Types("", " ".join(f"{a}>{b}" for a in sources.split() for b in results.split()))


_WIDE, _BYTES, _NIBBLES = "f16 bf16 f32", "i8 hif8 e4m3 e5m2", "e2m1 e1m2"
_QUANTIZED = _pairs(_WIDE, f"{_BYTES} {_NIBBLES}")
_DEQUANTIZED = _pairs("i32 f32", _WIDE)
_ANTI_QUANTIZED = _pairs(f"{_BYTES} {_NIBBLES}", _WIDE)


def _parts(config: Config, params: QuantizeParams) -> Iterator[tuple[_Cut, _Cut]]:
    """How to cut a matrix and its scales into parts that broadcast against each other."""
    m, n, size = params.m, params.n, params.group_size
    if config.policy != QuantizePolicy.PER_GROUP:
        yield (lambda matrix: matrix), (lambda scales: scales)
        return
    count, tail = divmod(n if config.k_dim else m, size)
    end = count * size
    if count and config.k_dim:
        yield (lambda x: x[:, :end].reshape(m, count, size)), (lambda s: s[:, :count, None])
    elif count:
        yield (lambda x: x[:end].reshape(count, size, n)), (lambda s: s[:count, None])
    if tail and config.k_dim:
        yield (lambda x: x[:, end:]), (lambda s: s[:, count:])
    elif tail:
        yield (lambda x: x[end:]), (lambda s: s[count:])


def _scale_shape(config: Config, params: QuantizeParams) -> tuple[int, int]:
    m, n, size = params.m, params.n, params.group_size
    if config.policy != QuantizePolicy.PER_GROUP:
        return (m, 1) if config.policy == QuantizePolicy.PER_TOKEN else (1, n)
    within("k_dim", config.k_dim, 0, 1)
    if not size or size % 32:
        raise Fault("parameter", f"group_size is {size}, and must be a positive multiple of 32")
    return (m, -(-n // size)) if config.k_dim else (-(-m // size), n)


def _check(dst: Tile, src: Tile, scale: object, config: Config, params: QuantizeParams) -> None:
    policy = QuantizePolicy(config.policy)
    if isinstance(scale, Tile) == (policy == QuantizePolicy.PER_TENSOR):
        kind = "a number" if isinstance(scale, Tile) else "a tensor"
        raise Fault("parameter", f"the scale of the policy {policy.name} is {kind}")
    bits = min(dst.dtype.bitwidth, src.dtype.bitwidth)
    if params.n * max(bits, 8) % (8 * BLOCK):
        raise Fault("parameter", f"rows of {params.n} elements are not whole blocks")
    if bits == 4 and (config.has_offset or policy != QuantizePolicy.PER_GROUP):
        raise Fault("parameter", "floats of 4 bits take only PER_GROUP, and no offset")


def _map(
    formula: Callable[[Value, Any, Any], Value],
    out: Value,
    matrix: Value,
    scale: Any,
    offset: Any,
    config: Config,
    params: QuantizeParams,
) -> None:
    """`out = formula(matrix, scale, offset)`, where the last two are numbers or tensors."""
    if config.has_offset and offset is None:
        raise Fault("parameter", "the config has an offset, and the call gives none")
    shape = _scale_shape(config, params)
    weights = [
        scales_as_float32(each, *shape) if isinstance(each, Tile) else each
        for each in (scale, offset if config.has_offset else None)
    ]
    for cut, cut_scales in _parts(config, params):
        own = (cut_scales(each) if isinstance(each, Value) else each for each in weights)
        cut(out)[...] = formula(cut(matrix).to(float32), *own)


def _rounding(dtype: DataType, asked: RoundMode) -> RoundMode:
    """The library replaces a mode that the cast to `dtype` lacks."""
    if dtype is hifloat8:
        if asked == RoundMode.CAST_HYBRID:
            raise Fault("unsupported", "quantize with CAST_HYBRID is not emulated")
        return RoundMode.CAST_ROUND
    has_modes = dtype is int8 or dtype.bitwidth == 4
    usual = asked in (RoundMode.CAST_NONE, RoundMode.CAST_ODD, RoundMode.CAST_HYBRID)
    return asked if has_modes and not usual else RoundMode.CAST_RINT


def _quantize(
    dst: Tile,
    src: Tile,
    temp_buffer: Temp,
    scale: Tile,
    offset: Tile | Element | None,
    params: QuantizeParams,
    config: Template[QuantizeConfig],
) -> None:
    """`dst = src * scale + offset` in 8 or 4 bits, on V of the 950."""
    check_types(_QUANTIZED, dst, src)
    _check(dst, src, scale, config, params)
    m, n, mode = params.m, params.n, _rounding(dst.dtype, config.round_mode)
    packed = dst.dtype.bitwidth == 4

    def formula(x: Value, scale: _Weight, offset: _Weight | None) -> Value:
        x = x * scale if offset is None else x * scale + offset
        return x.to(bfloat16, RoundMode.CAST_RINT) if packed else x.to(dst.dtype, mode)

    out = new(bfloat16, m, n) if packed else dst.view(m, n)
    _map(formula, out, src.view(m, n), scale, offset, config, params)
    if packed:
        _pack(dst, out, mode)


def _quantize_by_number(
    dst: Tile,
    src: Tile,
    temp_buffer: Temp,
    scale: Varying,
    offset: Element | None,
    params: QuantizeParams,
    config: Template[QuantizeConfig],
) -> None:
    """The same with one scale."""
    _quantize(**locals())


quantize = routine_of("quantize", _quantize, _quantize_by_number)


def _pack(dst: Tile, values: Value, mode: RoundMode) -> None:
    """Two floats of 4 bits to a byte, the first in its low bits."""
    convert = conversion(values.dtype, dst.dtype, mode)

    def pack(out: Array, wide: Array) -> None:
        convert(codes := out.repeat(2, axis=1), wide)
        out[...] = codes[:, ::2] | codes[:, 1::2] << 4

    def flow(out: Array, wide: Array) -> None:
        out[...] = wide[:, ::2] | wide[:, 1::2]

    m, n = values.shape
    step(pack, dst.view(m, n // 2, dtype=uint8), [values], flow, cycles=m * n / 128)


def _unpacked(src: Tile, m: int, n: int) -> Value:
    convert = conversion(src.dtype, float32)

    def unpack(out: Array, packed: Array) -> None:
        convert(out[:, ::2], packed & 15)
        convert(out[:, 1::2], packed >> 4)

    def flow(out: Array, packed: Array) -> None:
        out[...] = packed.repeat(2, axis=1)

    packed = src.view(m, n // 2, dtype=uint8)
    return step(unpack, new(float32, m, n), [packed], flow, cycles=m * n / 128)


def _widening(name: str, types: Types, takes_offset: bool, doc: str) -> Any:
    def by_tensor(
        dst: Tile,
        src: Tile,
        scale: Tile,
        offset: Tile | Element | None,
        temp_buffer: Temp,
        params: QuantizeParams,
        config: Template[DequantizeConfig],
    ) -> None:
        check_types(types, dst, src)
        _check(dst, src, scale, config, params)
        if config.has_offset and not takes_offset:
            raise Fault("parameter", f"{name} takes no offset")

        def formula(x: Value, scale: _Weight, offset: _Weight | None) -> Value:
            return ((x if offset is None else x + offset) * scale).to(
                dst.dtype, RoundMode.CAST_RINT
            )

        m, n = params.m, params.n
        matrix = _unpacked(src, m, n) if src.dtype.bitwidth == 4 else src.view(m, n)
        _map(formula, dst.view(m, n), matrix, scale, offset, config, params)

    def by_number(
        dst: Tile,
        src: Tile,
        scale: Varying,
        offset: Element | None,
        temp_buffer: Temp,
        params: QuantizeParams,
        config: Template[DequantizeConfig],
    ) -> None:
        """The same with one scale."""
        by_tensor(dst, src, scale, offset, temp_buffer, params, config)  # type: ignore[arg-type]

    by_tensor.__doc__ = f"{doc}, on V of the 950."
    return routine_of(name, by_tensor, by_number)


dequantize = _widening(
    "dequantize", _DEQUANTIZED, False, "`dst = src * scale` from int32 or float32"
)
anti_quantize = _widening(
    "anti_quantize", _ANTI_QUANTIZED, True, "`dst = (src + offset) * scale` from 8 or 4 bits"
)
