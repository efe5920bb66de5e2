"""The element-wise instructions that numkong computes on float16 as it is stored.

They give the same bits as widening, computing and rounding, in a fifth of the time. They need
adjacent lanes, since numkong is quick only along a dense last axis.
"""

import numpy as np
from numkong import add, multiply

from mcore.asc.vector.lanewise import Op
from mcore.region import Array

_SIGN = np.array(1 << 15, np.uint16)


def _negated(values: Array) -> Array:
    return (values.view(np.uint16) ^ _SIGN).view(np.float16)


def _product(a: Array, b: Array | float) -> Array:
    return np.asarray(multiply(a, b))


_BOTH: dict[str, Op] = {
    "add": lambda out, a, b: add(a, b, out=out),
    "sub": lambda out, a, b: add(a, _negated(b), out=out),
    "mul": lambda out, a, b: multiply(a, b, out=out),
    "adds": lambda out, a, scalar: add(a, float(scalar), out=out),
    "subs": lambda out, a, scalar: add(a, -float(scalar), out=out),
    "muls": lambda out, a, scalar: multiply(a, float(scalar), out=out),
}
_ROUNDED_PRODUCTS: dict[str, Op] = {
    "axpy": lambda out, a, old, scalar: add(_product(a, float(scalar)), old, out=out),
    "mul_add_dst": lambda out, a, b, old: add(_product(a, b), old, out=out),
    "fused_mul_add": lambda out, a, b, old: add(_product(a, old), b, out=out),
}

ON_HALVES = {2201: _BOTH | _ROUNDED_PRODUCTS, 3510: _BOTH}
"""By architecture, then by the instruction's name."""
