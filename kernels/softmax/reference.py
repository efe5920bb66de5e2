"""Softmax in float64, and how far the kernel's float32 arithmetic may be from it."""

import numpy as np

from kernels.host import Array
from kernels.softmax.tiling import LONG_TILE_ELEMENTS, SHORT_WIDTH


def reference(x: Array) -> Array:
    wide = x.astype(np.float64)
    powers = np.exp(wide - wide.max(axis=-1, keepdims=True, initial=-np.inf))
    result: Array = powers / powers.sum(axis=-1, keepdims=True)
    return result


def tolerance(x: Array) -> tuple[float, float]:
    """`x - max` rounds by 2**-24 of up to 104, beyond which its exponential is 0. Together with
    `exp`, 12 levels of additions and the division, that stays under 2**-17. Then the result is
    rounded to its own type. The 950 flushes float32 subnormals to 0.

    In a long row, the 910B adds a tile's 112 repeats in order, and each tile rescales the sum.
    """
    limits, width = np.finfo(x.dtype), x.shape[-1]
    rtol = 2.0**-17 + float(limits.eps) / 2
    if width > SHORT_WIDTH:
        rtol += 2.0**-16 + 2.0**-21 * width / LONG_TILE_ELEMENTS
    return rtol, max(float(limits.smallest_subnormal), 2.0**-126)
