"""The functions of the maths library that numpy lacks, called like ufuncs."""

import math
from collections.abc import Callable

import numpy as np

from mcore.region import Array

_SHIFTS = np.arange(8.0)[:, None]


def _each(function: Callable[[float], float]) -> Callable[..., None]:
    def apply(x: Array, out: Array) -> None:
        out[...] = np.fromiter(map(function, x.tolist()), np.float64, len(x))

    return apply


erf, erfc, _lgamma = _each(math.erf), _each(math.erfc), _each(math.lgamma)


def lgamma(x: Array, out: Array) -> None:
    poles = (x <= 0) & (x == np.floor(x))
    _lgamma(np.where(poles, np.inf, x), out)


def digamma(x: Array, out: Array) -> None:
    """Reflects to the right of a half, steps 8 further, and there sums the asymptotic series."""
    x = x.astype(np.float64)
    left = x < 0.5
    near = np.where(left, 1 - x, x)
    far = near + len(_SHIFTS)
    square = 1 / (far * far)
    series = square * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square / 240)))
    result = np.log(far) - 0.5 / far - series - (1 / (near + _SHIFTS)).sum(axis=0)
    fraction = x - np.rint(x)
    reflected = np.where(fraction == 0, np.nan, result - np.pi / np.tan(np.pi * fraction))
    out[...] = np.where(x == 0, -1 / x, np.where(left, reflected, result))


def frac(x: Array, out: Array) -> None:
    np.subtract(x, np.trunc(x), out=out)


def sigmoid(x: Array, out: Array) -> None:
    np.divide(1, 1 + np.exp(-x), out=out)


def silu(x: Array, out: Array) -> None:
    np.divide(x, 1 + np.exp(-x), out=out)


def power(base: Array, exponent: Array, out: Array) -> None:
    """A negative power of an integer is truncated, so it is 0 unless the base is 1 or -1."""
    if out.dtype.kind != "i":
        np.power(base, exponent, out=out)
        return
    negative = exponent < 0
    result = np.power(base, np.where(negative, exponent & 1, exponent))
    out[...] = np.where(negative & (abs(base) != 1), 0, result)
