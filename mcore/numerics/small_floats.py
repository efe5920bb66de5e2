"""The floats of 8 and 4 bits. Each is stored as its code, and is a table of values."""

from functools import cache

import numpy as np

from mcore.region import Array

SMALL_FLOATS = {
    **dict.fromkeys(["float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "hifloat8"], 8),
    **dict.fromkeys(["float4_e2m1fn", "float4_e1m2"], 4),
}
"""The bits of each. The names are those of ml_dtypes, which lacks hifloat8 and float4_e1m2."""

_HIFLOAT8_PREFIXES = {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}
"""How many exponent bits follow each prefix."""


def _hifloat8(code: int) -> float:
    """The exponent has a sign and a hidden leading 1. With no prefix, it is a bare power of two."""
    bits = f"{code:07b}"
    for prefix, width in _HIFLOAT8_PREFIXES.items():
        if bits.startswith(prefix):
            exponent, fraction = bits[len(prefix) :][:width], bits[len(prefix) + width :]
            power = int(f"{'+-'[int(exponent[0])]}1{exponent[1:]}", 2) if width else 0
            return int(f"1{fraction}", 2) * 2.0 ** (power - len(fraction))
    return 2.0 ** (code - 23) if code else 0.0


@cache
def values_of(name: str) -> Array:
    """The float32 that each code stands for."""
    if name == "hifloat8":
        positive = np.array([_hifloat8(code) for code in range(128)], np.float32)
        positive[0x6F] = np.inf
        return np.concatenate([positive, [np.nan], -positive[1:]], dtype=np.float32)
    if name == "float4_e1m2":
        quarters = np.arange(8) / 4
        return np.concatenate([quarters, -quarters], dtype=np.float32)
    import ml_dtypes

    codes = np.arange(1 << SMALL_FLOATS[name], dtype=np.uint8)
    return np.asarray(codes.view(getattr(ml_dtypes, name)), np.float32)
