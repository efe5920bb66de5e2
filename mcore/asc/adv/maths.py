"""Roundings, logarithms, powers, error functions and other element-wise routines."""

from functools import partial
from math import inf, nan
from math import log as _log
from operator import and_, or_

from mcore.asc.adv.elementwise import Formula, Use, check_types, mapped, unary, widened
from mcore.asc.adv.steps.forms import Varying, routine, routine_of
from mcore.asc.adv.steps.operands import STACK, Temp, Tile, flags
from mcore.asc.adv.steps.values import Value, filled, new, polynomial, step, where
from mcore.asc.adv.steps.values import scalar as _scalar
from mcore.dispatch.operation import Operation
from mcore.findings import Fault
from mcore.isa.vector.dtypes import FLOATS, Types
from mcore.numerics import special
from mcore.numerics.formats import float16, float32, int32
from mcore.numerics.rounding import RoundMode
from mcore.operands.enums import HardEvent
from mcore.operands.fields import U8, U32, Element, Template

_NO_END_BARRIER = Use(ends_with_barrier=False)
_INTEGERS = "i8 u8 i16 u16 i32 u32 i64 u64"


def _rounding(mode: RoundMode) -> Formula:
    return lambda x: x.whole(mode)


_trunc = _rounding(RoundMode.CAST_TRUNC)
_rint = _rounding(RoundMode.CAST_RINT)

ceil = unary("ceil", _rounding(RoundMode.CAST_CEIL), Use(spare=1), widened(1))
floor = unary("floor", Value.floor, _NO_END_BARRIER, widened(1))
round = unary("round", _rint, _NO_END_BARRIER, widened(1))
trunc = unary("trunc", _trunc, Use(spare=1), widened(1))
frac = unary("frac", lambda x: x - _trunc(x), Use(in_dst=True), widened(2))

log = unary("log", Value.ln, _NO_END_BARRIER)
log2 = unary(
    "log2", lambda x: x.ln() * (1 / _log(2)), _NO_END_BARRIER._replace(in_dst=True), widened(1)
)
log10 = unary("log10", lambda x: x.ln() * (1 / _log(10)), _NO_END_BARRIER._replace(in_dst=True))


def _sign(x: Value) -> Value:
    """NaN is neither below nor above 0, and gives 0."""
    zero = filled(0, x.dtype, len(x))
    return where(x < zero, zero, 1) + where(x > zero, zero, -1)


sign = unary("sign", _sign, Use(3, in_dst=True), types=Types("f16 f32", "i64"))

# fmt: off
_ERF_NUMERATOR = (0.053443748819, 7.5517016694, 101.62808918, 1393.8061484, 5063.7915060,
                  29639.384698)
_ERF_DENOMINATOR = 1, 31.212858877, 398.56963806, 3023.1248150, 13243.365831, 26267.224157
_ERFC_NUMERATOR = (0.1735313680e-7, -0.9856738394e-6, 0.2517003236e-4, -0.3848015171e-3,
                   0.5681528564, 5.245623129, 21.07740710, 42.12761755, 43.80524149)
_ERFC_DENOMINATOR = 1, 9.349684299, 37.56930664, 80.58268949, 91.55653738, 43.80524152
# fmt: on


def _erf(x: Value) -> Value:
    x = x.clip(3.92)
    square = x * x
    return x * polynomial(square, *_ERF_NUMERATOR) / polynomial(square, *_ERF_DENOMINATOR)


def _erfc(x: Value) -> Value:
    x = x.clip(10)
    size = abs(x) + 2.0**-62
    sign = x / size
    ratio = polynomial(size, *_ERFC_NUMERATOR) / polynomial(size, *_ERFC_DENOMINATOR)
    return (-(size * size)).exp() * ratio * sign + (1 - sign)


erf = unary("erf", _erf, Use(3), widened(4, RoundMode.CAST_ROUND))
erfc = unary("erfc", _erfc, Use(5, in_dst=True), widened(6, RoundMode.CAST_ROUND))


def _exp_series(terms: int, x: Value) -> Value:
    whole = x.floor()
    fraction = x - whole
    factor, term, total = whole.exp(), fraction, fraction + 1
    for n in range(2, terms + 1):
        term = fraction * term * (1 / n)
        total = total + term
    return total * factor


@routine
def exp(
    dst: Tile,
    src: Tile,
    temp_buffer: Temp,
    count: U32,
    taylor_expand_level: Template[U8],
    is_reuse_source: Template[bool] = False,
) -> None:
    """`dst = exp(src)` on V. With a level, so many Taylor terms give the fraction's exponential."""
    check_types(FLOATS, dst, src)
    if not taylor_expand_level:
        return mapped(Value.exp, _NO_END_BARRIER, count, temp_buffer, dst, src)
    reuses = is_reuse_source and src.dtype is float32
    use = Use(3 - reuses, granule=8) if src.dtype is float32 else Use(4, True, granule=16)
    mapped(partial(_exp_series, taylor_expand_level), use, count, temp_buffer, dst, src)
    src.destroy(count * reuses)


@routine
def fmod(
    dst: Tile,
    src0: Tile,
    src1: Tile,
    temp_buffer: Temp,
    count: U32 | None = None,
    is_reuse_source: Template[bool] = False,
) -> None:
    """`dst = src0 - trunc(src0 / src1) * src1` on V."""
    check_types(FLOATS, dst, src0, src1)
    use = Use(spare=1, in_dst=True) if dst.dtype is float32 else Use(3, True, spare=1)
    use = use._replace(starts_with_barrier=True)
    mapped(lambda a, b: a - _trunc(a / b) * b, use, count, temp_buffer, dst, src0, src1)


def _real_power(base: Value, exponent: Value) -> Value:
    result = (exponent * abs(base).ln()).exp()
    size = abs(exponent)
    nearest = _rint(size)
    is_whole = abs(size - nearest) < 1e-8
    parity = (nearest - (nearest * 0.5).floor() * 2) * -2 + 1
    result = where(_has_sign_bit(base) & is_whole, parity, 1) * result
    endless = size.equals(inf)
    result = where(size.equals(0) | base.equals(1) | base.equals(-1) & endless, 1, result)
    return where(endless | is_whole | (base >= 0) | base.equals(-inf), result, nan)


def _has_sign_bit(x: Value) -> Value:
    return x.reinterpret(int32) < 0


def _integer_power(base: Value, exponent: Value) -> Value:
    """The library squares and multiplies until the scalar unit sees that all exponents are done."""
    out = new(base.dtype, len(base))
    return step(special.integer_power, out, [base, exponent], rate=100, passes=60)


def _with_numbers(formula: Formula, *sources: Tile | float) -> tuple[Formula, list[Tile]]:
    """A formula of the tensors among `sources`. It fills a value with each of the numbers."""
    tiles = [each for each in sources if isinstance(each, Tile)]
    if not tiles:
        raise Fault("parameter", "at least one source must be a tensor")

    def of_tensors(*values: Value) -> Value:
        given, like, own = iter(values), values[0], tiles[0].dtype
        return formula(
            *[
                next(given)
                if isinstance(x, Tile)
                else filled(own.convert(x), like.dtype, len(like))
                for x in sources
            ]
        )

    return of_tensors, tiles


@routine
def power(
    dst: Tile,
    src0: Tile | Element,
    src1: Tile | Element,
    temp_buffer: Temp,
    count: U32 | None = None,
    is_reuse_source: Template[bool] = False,
) -> None:
    """`dst = src0 ** src1` on V, for floats as `exp(src1 * ln(src0))`. One may be a number."""
    whole = dst.dtype.is_int()
    formula, tiles = _with_numbers(_integer_power if whole else _real_power, src0, src1)
    check_types(Types("f16 f32 i32", "bf16 i8 u8 i16 u16 u32"), dst, *tiles)
    numbers = 2 - len(tiles)
    if whole:
        use = Use(6 + numbers)
        flags(HardEvent.V_S, HardEvent.S_V)
    elif dst.dtype is float32:
        use = Use(4 + numbers, in_dst=len(tiles) == 2, header=256)
        # After the first steps, only the sources' signs and special values still matter.
        for tile in tiles:
            tile.home.at_risk = True
    else:
        use = Use(7, True, header=256, rounding=RoundMode.CAST_RINT)
    mapped(formula, use._replace(starts_with_barrier=True), count, temp_buffer, dst, *tiles)


def _bitwise(name: str, formula: Formula, types: Types, use: Use) -> Operation:
    def body(
        dst: Tile,
        src0: Tile | Element,
        src1: Tile | Element,
        temp_buffer: Temp,
        count: U32 | None = None,
        is_reuse_source: Template[bool] = False,
    ) -> None:
        of_tensors, tiles = _with_numbers(formula, src0, src1)
        check_types(types, dst, *tiles)
        mapped(of_tensors, use, count, temp_buffer, dst, *tiles)

    body.__doc__ = f"`dst = {name}(src0, src1)` on V, for `count` elements or the whole source."
    return routine_of(name, body)


def _xor(a: Value, b: Value) -> Value:
    both, either = a & b, a | b
    return ~both & either


xor = _bitwise("xor", _xor, Types("i16 u16"), Use(1, in_dst=True))
bitwise_and = _bitwise("bitwise_and", and_, Types("", _INTEGERS), Use())
bitwise_or = _bitwise("bitwise_or", or_, Types("", _INTEGERS), Use())
bitwise_xor = _bitwise("bitwise_xor", _xor, Types("", _INTEGERS), Use())


@routine
def axpy(
    dst: Tile,
    src: Tile,
    scalar: Varying,
    temp_buffer: Temp,
    count: U32 | None = None,
    is_reuse_source: Template[bool] = False,
) -> None:
    """`dst += src * scalar` on V, computed in float32."""
    check_types(Types("f16 f32 f16>f32"), dst, src)
    factor = _scalar(scalar, float32, src.dtype.convert)
    use = _NO_END_BARRIER if src.dtype is float32 else widened(2 if dst.dtype is float16 else 1)
    mapped(lambda x, old: x * factor + old, use, count, temp_buffer, dst, src, dst)


def _one_sided(name: str, function: str, limit: Formula) -> Operation:
    def body(
        dst: Tile,
        src: Tile,
        temp_buffer: Temp,
        scalar: Varying,
        count: U32 | None = None,
        is_reuse_source: Template[bool] = False,
    ) -> None:
        check_types(FLOATS, dst, src)
        mapped(lambda x: limit(x, scalar), _NO_END_BARRIER, count, temp_buffer, dst, src)

    body.__doc__ = (
        f"`dst = {function}(src, scalar)` on V, for `count` elements or the whole source."
    )
    return routine_of(name, body)


clamp_max = _one_sided("clamp_max", "min", Value.at_most)
clamp_min = _one_sided("clamp_min", "max", Value.at_least)


@routine
def clamp(dst: Tile, src: Tile, min: Tile | Element, max: Tile | Element, count: U32) -> None:
    """`dst = min(max(src, min), max)` on V of the 950."""
    formula, tiles = _with_numbers(lambda x, lo, hi: x.at_least(lo).at_most(hi), src, min, max)
    check_types(Types("", f"f16 bf16 f32 {_INTEGERS}"), dst, *tiles)
    mapped(formula, Use(), count, STACK, dst, *tiles)
