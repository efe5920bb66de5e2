"""The element-wise instructions that numkong computes on float16 as it is stored.

They give the same bits as widening, computing and rounding, in a fifth of the time. They need
adjacent lanes, since numkong is quick only along a dense last axis.
"""

import numpy as np
from numkong import add, multiply

from mcore.arch import Arch
from mcore.isa.vector.lanewise import Op
from mcore.region import Array

_SIGN = np.array(1 << 15, np.uint16)


def _negated(values: Array) -> Array:
    return (values.view(np.uint16) ^ _SIGN).view(np.float16)


def _product(a: Array, b: Array | float) -> Array:
    return np.asarray(multiply(a, b))


_PLAIN: dict[str, Op] = {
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


def float16_ops(arch: Arch) -> dict[str, Op]:
    """By the instruction's name."""
    return _PLAIN if arch.fused_multiply_add else _PLAIN | _ROUNDED_PRODUCTS
