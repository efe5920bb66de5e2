"""The functions of the maths library that numpy lacks."""

import numpy as np

from mcore.region import Array


def integer_power(out: Array, base: Array, exponent: Array) -> None:
    """Products wrap. A negative power is truncated, so it is 0 unless the base is 1 or -1."""
    negative = exponent < 0
    result = np.power(base, np.where(negative, exponent & 1, exponent))
    out[...] = np.where(negative & (abs(base) != 1), 0, result)
