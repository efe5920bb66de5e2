"""The product in float64, and how far float32 sums may be from it."""

import numpy as np

from kernels.host import Array


def reference(a: Array, b: Array) -> Array:
    return a.astype(np.float64) @ b.astype(np.float64)


def tolerance(a: Array, b: Array) -> tuple[float, Array]:
    """Products of 16-bit floats are exact in float32. Each of the K additions, in whatever order,
    rounds by at most 2**-24 of a sum that the sum of the magnitudes bounds."""
    return 0.0, a.shape[1] * 2.0**-24 * reference(np.abs(a), np.abs(b))
