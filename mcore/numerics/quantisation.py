"""Scaling and narrowing by a scale word, in the fixpipe and in `cast_deq`."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mcore.arch import Arch
from mcore.numerics.formats import DataType, float32, hifloat8, int16, narrow
from mcore.numerics.rounding import conversion
from mcore.numerics.small_floats import SMALL_FLOATS, codes_of
from mcore.region import Array

_SCALE_BITS = 0xFFFFE000


class _Fields(NamedTuple):
    shifts: Array | None
    """How far to shift integers right, if any word asks for that. 0 where one does not."""
    scale: Array
    offset: Array
    lo: Array
    hi: Array
    """The limits of an 8-bit result before its offset is added."""


@lru_cache(64)
def _fields(data: bytes, shape: tuple[int, ...]) -> _Fields:
    """A word holds a float with 10 mantissa bits in bits 13..31, an offset in 37..45 and "signed"
    in 46. Bit 36 asks for a shift by one more than bits 32..35."""
    words = np.frombuffer(data, np.int64).reshape(shape)
    shifts = (words >> 36 & 1) * ((words >> 32 & 15) + 1)
    scale = (words & _SCALE_BITS).astype(np.uint32).view(np.float32)
    offset, least = ((words >> 37 & 511) ^ 256) - 256, (words >> 46 & 1) * -128
    # A scaled value saturates to 9 bits, and again to 8 once it has its offset.
    lo, hi = (np.clip(limit + offset, least, least + 255) - offset for limit in (-256, 255))
    narrowed = (np.asarray(each, np.int16) for each in (offset, lo, hi))
    return _Fields(shifts if shifts.any() else None, scale, *narrowed)


def quantise(values: Array, words: Array, dtype: DataType, arch: Arch) -> Array:
    """Results as stored elements of `dtype`, under scale words that broadcast against them.

    Only the 910B shifts before it scales. int16 results are only shifted, whatever bit 36 says.
    """
    if dtype is int16:
        shifted: Array = values >> (words >> 32 & 15).astype(np.int32) + 1
        return shifted.clip(-(1 << 15), (1 << 15) - 1).astype(np.int16)
    shifts, scale, offset, lo, hi = _fields(words.tobytes(), words.shape)
    if shifts is not None and arch.dequant_shift and values.dtype.kind == "i":
        values = np.where(shifts, (values >> shifts).clip(-(1 << 15), (1 << 15) - 1), values)
    scaled = values.astype(np.float32) * scale
    if dtype.name in SMALL_FLOATS:
        return codes_of(scaled, dtype.name, "ROUND" if dtype is hifloat8 else "RINT")
    if dtype.is_float():
        return narrow(scaled, dtype)
    whole = np.empty(scaled.shape, np.int16)
    conversion(float32, int16)(whole, scaled)
    result: Array = (whole.clip(lo, hi) + offset).astype(dtype.storage)
    return result
