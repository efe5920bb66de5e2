"""The circular and hyperbolic functions, and their inverses."""

from collections.abc import Iterable
from math import log, pi, sqrt

import numpy as np

from mcore.asc.adv.elementwise import Formula, Use, unary, widened
from mcore.asc.adv.steps.values import Part, Recording, Value, polynomial
from mcore.core.core import running
from mcore.numerics.formats import float16, float32, int8
from mcore.numerics.rounding import RoundMode
from mcore.region import Array

_LARGEST_ANGLE = 65504
_INVERSE_PI = 0.3183098733425140380859375
_PI = 3.140625, 0.0009670257568359375, 6.2771141529083251953125e-7, 1.2164491636212915e-10
"""Pi as a sum of numbers so short that their products with a small whole number are exact."""
_PI_REST_FOR_COS, _PI_REST_FOR_TAN = -1.0290623200529979e-13, -1.0291767438275201e-13
_HALF_PI, _HALF_PI_REST = 1.57079637050628662109375, -4.371139000189375e-8
_SINE = 2.604926501e-6, -0.0001980894471, 0.008333049340, -0.1666665792, 1
_ARCSINE = 143 / 10240, 231 / 13312, 63 / 2816, 35 / 1152, 5 / 112, 3 / 40, 1 / 6, 1
_ARCTANGENT = 1 / 13, -1 / 11, 1 / 9, -1 / 7, 1 / 5, -1 / 3, 1


def _bounded(formula: Formula) -> Formula:
    """`formula`, with a warning for angles that its reduction by multiples of pi cannot take."""

    def checked(x: Value) -> Value:
        core, name = running.core, Recording.current.name

        def check(angles: Array) -> None:
            if np.fmax.reduce(np.abs(angles)) <= _LARGEST_ANGLE:
                return
            ub = np.frombuffer(core.buffers.reach("UB", 0), np.uint8)
            at = angles.ctypes.data - ub.ctypes.data
            undefined = core.shadow.arrays["UB"][at : at + angles.nbytes : angles.itemsize]
            if (np.isfinite(angles) & (np.abs(angles) > _LARGEST_ANGLE) & (undefined == 0)).any():
                message = f"{name} is given an angle outside its range of ±{_LARGEST_ANGLE}"
                core.report("parameter", message, help="reduce it first", severity="warning")

        if core.options.check:
            Recording.current.parts.append(Part(check, None, [x], passes=0))
        return formula(x)

    return checked


def _less(x: Value, turns: Value, pieces: Iterable[float]) -> Value:
    for piece in pieces:
        x = x - turns * piece
    return x


def _sine_near_0(x: Value, turns: Value) -> Value:
    """The sine of `x + turns * pi`."""
    sign = (turns * 0.5).floor() * 4 + turns * -2 + 1
    return polynomial(x * x, *_SINE) * x * sign


def sine(x: Value) -> Value:
    turns = (x * _INVERSE_PI).whole(RoundMode.CAST_ROUND)
    return _sine_near_0(_less(x, turns, _PI), turns)


def cosine(x: Value) -> Value:
    turns = (x * _INVERSE_PI + 0.5).whole(RoundMode.CAST_RINT)
    x = _less(x, turns, _PI[:2]) + _HALF_PI
    x = _less(x, turns, (*_PI[2:], _PI_REST_FOR_COS)) + _HALF_PI_REST
    return _sine_near_0(x, turns).clip(1)


def tangent(x: Value) -> Value:
    """A ratio whose divisor has a factor for the distance to each of the two nearest poles."""
    turns = (x * _INVERSE_PI).whole(RoundMode.CAST_RINT)
    x = _less(x, turns, _PI[:2])
    below, above = x + _HALF_PI, x - _HALF_PI
    for piece in (*_PI[2:], _PI_REST_FOR_TAN):
        part = turns * piece
        x, below, above = x - part, below - part, above - part
        if piece == _PI[2]:
            below, above = below + _HALF_PI_REST, above - _HALF_PI_REST
    square = x * x
    dividend = polynomial(square, 0.0698520831551998762793, -6.87115736516342, 61.2036257281109) * x
    return dividend / ((square - 24.8048928861126769) * below * above)


sin = unary("sin", _bounded(sine), Use(3), widened(4), half_formula=sine, reused=Use(2))
cos = unary("cos", _bounded(cosine), Use(3), widened(4), half_formula=cosine, reused=Use(2))
tan = unary("tan", _bounded(tangent), Use(4), widened(5), half_formula=tangent)


def _sign(x: Value) -> Value:
    """Nearly 1, 0 or -1, by a division."""
    scale = 2.0 ** (15 if x.dtype is float16 else 62)
    large = x * scale
    return large / (abs(large) + 1 / scale)


def _arcsine_series(x: Value, square: Value) -> Value:
    return polynomial(square, *_ARCSINE) * x


def _asin(x: Value) -> Value:
    """Past the square root of a half, the series is that of the complementary angle."""
    other = (1 - x * x).sqrt()
    far = pi / 2 - _arcsine_series(other, other * other)
    square = x * x
    size = square.sqrt()
    near = _arcsine_series(size, square)
    step = (size.at_most(sqrt(0.5)) - sqrt(0.5)).floor()
    return (near * -step + far * (step + 1)) * _sign(x)


def _half_asin(x: Value) -> Value:
    """Only the complementary angle's series is summed in float32."""
    wide = x.to(float32)
    square = 1 - wide * wide
    far = pi / 2 - _arcsine_series(square.sqrt(), square)
    size = abs(x)
    near = _arcsine_series(size, size * size)
    step = (size.at_most(sqrt(0.5)) - sqrt(0.5)).to(int8, RoundMode.CAST_FLOOR).to(float16)
    total = (near * -step).to(float32) + far * (step + 1).to(float32)
    return total * _sign(x).to(float32)


def _complement(formula: Formula) -> Formula:
    return lambda x: -(formula(x) - pi / 2)


_ASIN, _HALF_ASIN = Use(2, in_dst=True, spare=2), Use(6, in_dst=True)
asin = unary("asin", _asin, _ASIN, _HALF_ASIN, half_formula=_half_asin)
acos = unary(
    "acos",
    _complement(_asin),
    _ASIN._replace(ends_with_barrier=False),
    _HALF_ASIN._replace(ends_with_barrier=False),
    half_formula=_complement(_half_asin),
)


def _atan(x: Value) -> Value:
    """The least of four series, which are about 0, pi / 8, pi / 4 and 3 * pi / 8."""

    def series(y: Value, terms: int = 5) -> Value:
        return polynomial(y * y, *_ARCTANGENT[-terms:]) * y

    def turned(y: Value) -> Value:
        slope = 0.4142135623730950
        return abs((y - slope) / (y * slope + 1))

    x = x.clip(10000)
    size = abs(x)
    least = series(size).at_most(series(turned(size)) + pi / 8)
    size = abs((size - 1) / (size + 1))
    least = least.at_most(series(size) + pi / 4)
    return least.at_most(series(turned(size), 7) + pi / 8 + pi / 4) * _sign(x)


atan = unary("atan", _atan, Use(5), widened(6))


def _sinh(x: Value) -> Value:
    falling = (-x - log(2)).exp()
    return (x - log(2)).exp() - falling


def _cosh(x: Value) -> Value:
    half = (x - log(2)).exp()
    return half + 0.25 / half


def _tanh(x: Value) -> Value:
    power = (x.clip(8.8) * 2).exp()
    return (power - 1) / (power + 1)


def _asinh(x: Value) -> Value:
    size = abs(x)
    return ((size * size + 1).sqrt() + size).ln() * _sign(x)


def _acosh(x: Value) -> Value:
    """The factor of 1 turns an infinite or zero sum into NaN."""
    total = x + (x * x - 1).sqrt()
    return (total * (total / total)).ln()


def _atanh(x: Value) -> Value:
    return ((x + 1) / (1 - x)).ln() * 0.5


sinh = unary("sinh", _sinh, Use(1), widened(2))
cosh = unary("cosh", _cosh, Use(2), widened(3, RoundMode.CAST_ROUND))
tanh = unary("tanh", _tanh, Use(1), widened(2))
asinh = unary("asinh", _asinh, Use(3), widened(3))
acosh = unary("acosh", _acosh, Use(1), widened(2))
atanh = unary("atanh", _atanh, Use(1), Use(2, True, ends_with_barrier=False))
