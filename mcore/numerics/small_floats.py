"""The floats of 8 and 4 bits. Each is stored as its code, and is a table of values."""

from functools import cache

import numpy as np

from mcore.region import Array

SMALL_FLOATS = {
    **dict.fromkeys(["float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "hifloat8"], 8),
    **dict.fromkeys(["float4_e2m1fn", "float4_e1m2"], 4),
}
"""The bits of each. The names are those of ml_dtypes, which lacks hifloat8 and float4_e1m2."""

_LAYOUTS: dict[str, tuple[int, int, int, list[float]]] = {
    "float8_e4m3fn": (4, 3, 7, [np.nan]),
    "float8_e5m2": (5, 2, 15, [np.inf, np.nan, np.nan, np.nan]),
    "float4_e2m1fn": (2, 1, 1, []),
    "float4_e1m2": (1, 2, 1, []),
}
"""The bits of the exponent and of the mantissa, the bias, and the values of the highest codes."""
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


def _magnitudes(exponent_bits: int, mantissa_bits: int, bias: int) -> Array:
    """Those of a format with subnormals, before any code is set aside for infinity or NaN."""
    exponent, mantissa = np.divmod(
        np.arange(1 << exponent_bits + mantissa_bits), 1 << mantissa_bits
    )
    significand = (exponent > 0) + mantissa / (1 << mantissa_bits)
    return np.asarray(significand * 2.0 ** (np.maximum(exponent, 1) - bias), np.float32)


@cache
def values_of(name: str) -> Array:
    """The float32 that each code stands for.

    ml_dtypes could give most of them, but each core's process would take 0.7 s to import it.
    """
    if name == "float8_e8m0fnu":
        return np.append(2.0 ** np.arange(-127, 128), np.nan).astype(np.float32)
    if name == "hifloat8":
        positive = np.array([_hifloat8(code) for code in range(128)], np.float32)
        positive[0x6F] = np.inf
        return np.concatenate([positive, [np.nan], -positive[1:]], dtype=np.float32)
    exponent_bits, mantissa_bits, bias, specials = _LAYOUTS[name]
    positive = _magnitudes(exponent_bits, mantissa_bits, bias)
    positive[len(positive) - len(specials) :] = specials
    return np.concatenate([positive, -positive])


@cache
def _ladder(name: str) -> tuple[Array, Array]:
    """The finite magnitudes in order, and their codes. A last rung stands for an overflow."""
    values = values_of(name)[: 1 << SMALL_FLOATS[name] - 1].astype(np.float64)
    codes = np.argsort(values)[: np.isfinite(values).sum()]
    sizes, beyond = values[codes], np.flatnonzero(~np.isfinite(values))
    step = sizes[-1] / 2 if name == "hifloat8" else sizes[-1] - sizes[-2]
    return np.append(sizes, sizes[-1] + step), np.append(codes, [*beyond, codes[-1]][0])


def codes_of(values: Array, name: str, rounding: str = "RINT") -> Array:
    """The codes of float32 values. An overflow gives infinity, else NaN, else the largest number.

    `rounding` is the end of a `RoundMode`'s name. float8_e8m0fnu keeps only the exponent.
    """
    if name == "float8_e8m0fnu":
        return np.asarray(values.view(np.uint32) >> 23, np.uint8)
    sizes, codes = _ladder(name)
    size, negative = np.abs(values), np.signbit(values)
    below = np.minimum(np.searchsorted(sizes, size, "right"), len(sizes) - 1) - 1
    middle, inexact = (sizes[below] + sizes[below + 1]) / 2, size > sizes[below]
    up = {
        "ROUND": size >= middle,
        "FLOOR": inexact & negative,
        "CEIL": inexact & ~negative,
        "TRUNC": False,
    }.get(rounding, (size > middle) | (size == middle) & (codes[below] & 1 == 1))
    chosen, sign = codes[below + up], 1 << SMALL_FLOATS[name] - 1
    if name == "hifloat8":  # What would be -0 is its NaN.
        negative &= chosen != 0
    nan = {"hifloat8": sign, "float8_e4m3fn": 0x7F, "float8_e5m2": 0x7F}.get(name, 0)
    return np.where(np.isnan(values), nan, chosen + sign * negative).astype(np.uint8)
