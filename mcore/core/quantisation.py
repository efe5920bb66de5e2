"""Scaling and narrowing by a scale word, in the fixpipe and in `cast_deq`."""

import numpy as np

from mcore.core.formats import DataType, float32, int16, narrow
from mcore.core.rounding import conversion
from mcore.region import Array

_SCALE_BITS = 0xFFFFE000


def quantise(values: Array, words: Array, dtype: DataType, arch: int) -> Array:
    """Results as stored elements of `dtype`, under scale words that broadcast against them.

    A word holds a float with 10 mantissa bits in bits 13..31, an offset in 37..45 and "signed" in
    46. On the 910B, bit 36 first shifts an integer right by one more than bits 32..35.
    """
    words = words.view(np.int64)
    if arch == 2201 and values.dtype.kind == "i" and (shifts := words >> 36 & 1).any():
        shifted = (values >> (words >> 32 & 15) + 1).clip(-(1 << 15), (1 << 15) - 1)
        values = np.where(shifts, shifted, values)
    scaled = values.astype(np.float32) * (words & _SCALE_BITS).astype(np.uint32).view(np.float32)
    if dtype.is_float():
        return narrow(scaled, dtype)
    offset = (((words >> 37 & 511) ^ 256) - 256).astype(np.int16)
    least = ((words >> 46 & 1) * -128).astype(np.int16)
    whole = np.empty(scaled.shape, np.int16)
    conversion(float32, int16)(whole, scaled)
    whole = np.minimum(np.maximum(whole, -256), 255) + offset
    result: Array = np.minimum(np.maximum(whole, least), least + 255).astype(dtype.storage)
    return result
