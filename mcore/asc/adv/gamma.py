"""The logarithm of the gamma function, and its derivative. float16 has shorter formulas."""

from math import inf, nan, pi

from mcore.asc.adv.elementwise import Use, unary
from mcore.asc.adv.steps.values import Value, polynomial, where
from mcore.asc.adv.trigonometry import cosine, sine, tangent
from mcore.numerics.rounding import RoundMode

# fmt: off
_NEAR_0 = (0.00358751555905, -0.00547128543258, -0.0446271263063, 0.167317703366,
           -0.0421359799802, -0.655867278576, 0.577215373516, 0)
_NEAR_1 = (0.0458826646209, 0.103739671409, 0.122803635895, 0.127524212003, 0.143216684461,
           0.169343575835, 0.207407936454, 0.27058750391, 0.400685429573, 0.82246696949,
           0.577215671539, 0)
_NEAR_2 = (4.95984932058e-05, -0.000220894842641, 0.000541314249858, -0.00120451697148,
           0.00288425176404, -0.00738275796175, 0.0205813199282, -0.067352488637, 0.322467029095,
           0.422784328461, 0)
_PAST_3_NUMERATOR = -748.890319824, -12349.7421875, -41061.375, -48310.6640625, -143033.40625
_PAST_3_DENOMINATOR = -259.250976562, -10777.1796875, -92685.046875, -206353.578125
"""The library leaves out the fit's first coefficient, 1, which costs it three digits."""
_STIRLING = 0.000777830660809, -0.00277765537612, 0.0833332762122
_SINE = -0.000195746586541645, 0.0083327032625675, -0.166666626930237, 0
_COSINE = 2.42795795202255e-05, -0.00138878601137549, 0.0416667275130749, -0.499999970197678, 1
_TANGENT = (0.0093383789065, 0.00326538085938, 0.0242919921875, 0.053466796875, 0.133377909660,
            0.333332300186, 0)
_BERNOULLI = 1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12, 0
# fmt: on


def _stirling(x: Value) -> Value:
    half = (x - 0.5) * (x.ln() * 0.5)
    inverse = x.reciprocal()
    return polynomial(inverse * inverse, *_STIRLING) * inverse + 0.91893851757 + half + half - x


def _positive_lgamma(x: Value) -> Value:
    result = where(x >= inf, x, _stirling(x))
    past = x - 3
    ratio = polynomial(past, *_PAST_3_NUMERATOR) / polynomial(past, *_PAST_3_DENOMINATOR)
    result = where(x < 5.8, ratio + past, result)
    result = where(x < 3, polynomial(x - 2, *_NEAR_2), result)
    result = where(x < 1.5, polynomial(1 - x, *_NEAR_1), result)
    return where(x < 0.7, -(polynomial(x, *_NEAR_0) * x + x).ln(), result)


def _lgamma(x: Value) -> Value:
    """A negative argument is reflected, with a sine that is reduced to the nearest half turn."""
    negative, size = x < 0, abs(x)
    positive = _positive_lgamma(size)
    halves = (size + size + 0.5).floor()
    odd = halves - (halves * 0.5).floor() * 2 >= 0.5
    angle = (halves * -0.5 + size) * pi
    square = angle * angle
    wave = where(odd, polynomial(square, *_COSINE), polynomial(square, *_SINE) * angle + angle)
    product = abs(wave) * size
    regular = ~size.floor().equals(size) & (product < inf)
    reflected = where(regular, 1.1447298526763916 - product.ln() - positive, inf)
    return where(negative, where(size < 1e-19, -size.ln(), reflected), positive)


def _shifted_stirling(x: Value) -> Value:
    """Nemes's approximation at `x + 4`, less the logarithms of the four factors between."""
    far = x + 4
    inverse = 1 / far
    front = (inverse * pi * 2).ln() * 0.5
    result = ((1 / (far * 12 + inverse * -0.1) + far).ln() - 1) * far + front
    return result - (x.ln() + (x + 1).ln() + (x + 2).ln() + (x + 3).ln())


def _half_lgamma(x: Value) -> Value:
    reflected = -_shifted_stirling(1 - x) + (pi / abs(sine((x - x.floor()) * pi))).ln()
    return where(abs(x) >= 65504, inf, where(x < 0, reflected, _shifted_stirling(x)))


def _harmonic(x: Value, terms: int) -> Value:
    total = 1 / x
    for n in range(1, terms):
        total = total + 1 / (x + n)
    return total


def _positive_digamma(x: Value) -> Value:
    far = x + 10
    inverse = 1 / far
    series = far.ln() - inverse * 0.5 - polynomial(inverse * inverse, *_BERNOULLI)
    return series - _harmonic(x, 10)


def _with_poles(x: Value, result: Value) -> Value:
    return where((x < 0) & x.equals(x.floor()), nan, result)


def _digamma(x: Value) -> Value:
    """A negative argument is reflected, with a tangent that is reduced to the nearest half turn."""
    positive = _positive_digamma(x)
    halves = (x + x).whole(RoundMode.CAST_ROUND)
    angle = (x + x - halves) * (pi / 2)
    odd = halves - (halves * 0.5).floor() * 2 >= 0.5
    slope = polynomial(angle * angle, *_TANGENT) * angle + angle
    reflected = _positive_digamma(1 - x) + where(odd, slope, -1 / slope) * pi
    return _with_poles(x, where(x < 0, reflected, positive))


def _short_digamma(x: Value) -> Value:
    """The library subtracts all three terms of the series, although the second should be added."""
    far = x + 3
    inverse = 1 / far
    square = inverse * inverse
    fourth = square * square
    series = far.ln() - inverse * 0.5 - square * (1 / 12) - fourth * (1 / 120)
    return series - fourth * square * (1 / 252) - _harmonic(x, 3)


def _half_digamma(x: Value) -> Value:
    angle, mirrored = (x - x.floor()) * pi, _short_digamma(1 - x)
    near_0 = cosine(angle) * pi / sine(x * -pi)
    reflected = mirrored - where(x < -0.0001, pi / tangent(angle), near_0)
    return _with_poles(x, where(x < 0, reflected, _short_digamma(x)))


lgamma = unary(
    "lgamma",
    _lgamma,
    Use(8),
    Use(13, True, ends_with_barrier=False),
    half_formula=_half_lgamma,
    reused=Use(7),
)
digamma = unary(
    "digamma",
    _digamma,
    Use(7, in_dst=True, count_unit=8),
    Use(8, widens=True, count_unit=8),
    half_formula=_half_digamma,
    reused=Use(6, in_dst=True, count_unit=8),
)
