"""The functions of the maths library that numpy lacks, called like ufuncs."""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from mcore.region import Array

_NODES_PER_UNIT = 512
_ERF_LO, _ERF_HI = -4, 11
"""Beyond these, erf and erfc are constant in float32."""
_DIGAMMA_STEPS = 8


@cache
def _at_nodes(function: Callable[[float], float]) -> Array:
    nodes = np.arange(_ERF_LO * _NODES_PER_UNIT, _ERF_HI * _NODES_PER_UNIT + 1) / _NODES_PER_UNIT
    return np.fromiter(map(function, nodes.tolist()), np.float32)


def _integral(function: Callable[[float], float], height: float, x: Array, out: Array) -> None:
    """`function`, whose slope is `height * exp(-x * x)`, from its value at the nearest node."""
    x = x.clip(_ERF_LO, _ERF_HI)
    node = np.rint(x * _NODES_PER_UNIT)
    known = _at_nodes(function).take(node.astype(np.intp) - _ERF_LO * _NODES_PER_UNIT, mode="clip")
    step = x - node / _NODES_PER_UNIT
    middle = x - step / 2
    np.add(known, height * step * np.exp(-middle * middle), out=out)


erf = partial(_integral, math.erf, 2 / math.sqrt(math.pi))
erfc = partial(_integral, math.erfc, -2 / math.sqrt(math.pi))


def lgamma(x: Array, out: Array) -> None:
    poles = (x <= 0) & (x == np.floor(x))
    out[...] = np.fromiter(map(math.lgamma, np.where(poles, np.inf, x).tolist()), np.float64)


def digamma(x: Array, out: Array) -> None:
    """Reflects to the right of a half, steps 8 further, and there sums the asymptotic series."""
    x = x.astype(np.float64)
    left = x < 0.5
    near = np.where(left, 1 - x, x)
    far = near + _DIGAMMA_STEPS
    square = 1 / (far * far)
    series = square * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square / 240)))
    result = np.log(far) - 0.5 / far - series - sum(1 / (near + i) for i in range(_DIGAMMA_STEPS))
    fraction = x - np.rint(x)
    reflected = np.where(fraction == 0, np.nan, result - np.pi / np.tan(np.pi * fraction))
    out[...] = np.where(x == 0, -1 / x, np.where(left, reflected, result))


def frac(x: Array, out: Array) -> None:
    np.subtract(x, np.trunc(x), out=out)


def sigmoid(x: Array, out: Array) -> None:
    np.divide(1, 1 + np.exp(-x), out=out)


def sign(x: Array, out: Array) -> None:
    """The library compares with 0, so NaN gives 0."""
    np.subtract(x > 0, x < 0, out=out, dtype=out.dtype)


def silu(x: Array, out: Array) -> None:
    np.divide(x, 1 + np.exp(-x), out=out)


def swiglu(beta: float, values: Array, gates: Array, out: Array) -> None:
    np.multiply(values, gates / (1 + np.exp(-beta * gates)), out=out)


def power(base: Array, exponent: Array, out: Array) -> None:
    if out.dtype.kind == "i":
        out[...] = _integer_power(base, exponent)
    elif out.dtype.kind == "f" and not np.array_equal(exponent, 2) and np.signbit(base).any():
        out[...] = _signed_power(base, exponent)
    else:
        np.power(base, exponent, out=out)


def _integer_power(base: Array, exponent: Array) -> Array:
    """A negative power is truncated, so it is 0 unless the base is 1 or -1."""
    negative = exponent < 0
    result = np.power(base, np.where(negative, exponent & 1, exponent))
    return np.where(negative & (abs(base) != 1), 0, result)


def _signed_power(base: Array, exponent: Array) -> Array:
    """The same as `np.power`, which is fifty times as slow on a negative base, squares aside."""
    whole = np.rint(exponent) == exponent
    odd = whole & (np.rint(exponent / 2) * 2 != exponent)
    result: Array = np.power(abs(base), exponent)
    result.view(np.uint32)[...] |= base.view(np.uint32) & odd * np.uint32(1 << 31)
    if not whole.all():
        result[(base < 0) & np.isfinite(base) & ~whole] = np.nan
    return result
