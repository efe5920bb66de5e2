"""Reciprocals and reciprocal square roots to 8 bits of mantissa, as the 910B looks them up.

The leading bits of the mantissa choose an interval, and the result is that of its middle,
rounded. These are the estimates of Arm's FRECPE and FRSQRTE, which give every result that Huawei's
manual prints for the two instructions.
"""

from collections.abc import Callable

import numpy as np

from mcore.region import Array

_MANTISSA_BITS = 23
_RESULT_BITS = 8
_SMALLEST, _LARGEST = np.finfo(np.float32).smallest_normal, np.finfo(np.float32).max


def _estimate(exact: Callable[[Array], Array], interval_bits: int, x: Array, out: Array) -> None:
    sizes = np.abs(x)
    regular = sizes.min() >= _SMALLEST and sizes.max() <= _LARGEST
    half = 1 << _MANTISSA_BITS - interval_bits - 1
    middles = x.view(np.int32) & -2 * half
    middles |= half
    bits = exact(middles.view(np.float32)).view(np.int32)
    half = 1 << _MANTISSA_BITS - _RESULT_BITS - 1
    bits += half
    bits &= -2 * half
    if regular:
        out[...] = bits.view(np.float32)
    else:
        normal = (sizes >= _SMALLEST) & (sizes <= _LARGEST)
        out[...] = np.where(normal, bits.view(np.float32), exact(x))


def reciprocal_estimate(x: Array, out: Array) -> None:
    """Of float32. The relative error is below 2 ** -8."""
    _estimate(np.reciprocal, 8, x, out)


def rsqrt_estimate(x: Array, out: Array) -> None:
    """Of float32. The relative error is below 2 ** -8."""
    _estimate(lambda values: np.reciprocal(np.sqrt(values)), 7, x, out)
