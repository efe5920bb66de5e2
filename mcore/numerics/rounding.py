"""Conversions between element types under each rounding mode. Integer results saturate."""

from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import Any

import numkong
import numpy as np

from mcore.numerics.complex_numbers import parts
from mcore.numerics.formats import DataType, dense_rows, float32, float64, has_nan, narrow, widen
from mcore.numerics.small_floats import SMALL_FLOATS, codes_of
from mcore.region import Array

Conversion = Callable[[Array, Array], object]
"""Called as `(out, values)` on stored arrays that do not overlap."""


class RoundMode(IntEnum):
    CAST_NONE = 0
    """For exact conversions; otherwise the same as CAST_RINT."""
    CAST_RINT = 1
    """To nearest, ties to even."""
    CAST_FLOOR = 2
    CAST_CEIL = 3
    CAST_ROUND = 4
    """To nearest, ties away from zero."""
    CAST_TRUNC = 5
    CAST_ODD = 6
    """Towards zero, then the last bit is set if anything was lost."""
    CAST_HYBRID = 7
    """For hifloat8 in registers: large exponents round by the source's lowest bits."""
    CAST_EVEN = CAST_RINT
    CAST_ZERO = CAST_TRUNC
    """With CAST_EVEN, the names that SIMT code gives those modes."""
    UNKNOWN = -1
    """For a cast of registers that loses nothing."""


_NEAREST = (RoundMode.CAST_NONE, RoundMode.CAST_RINT)
_UNDER_HALF = np.array(0.5 - 2.0**-25, np.float32)
_SIGN = np.array(1 << 31, np.uint32)


def round_away(values: Array, out: Array | None = None) -> Array:
    """C's `roundf`. Adding exactly a half would carry the float just under it up to 1."""
    half = values.view(np.uint32) & _SIGN
    half |= _UNDER_HALF.view(np.uint32)
    result: Array = np.trunc(values + half.view(np.float32), out=out)
    return result


_INTEGRAL: dict[RoundMode, Callable[..., Array]] = {
    RoundMode.CAST_FLOOR: np.floor,
    RoundMode.CAST_CEIL: np.ceil,
    RoundMode.CAST_ROUND: round_away,
    RoundMode.CAST_TRUNC: np.trunc,
}


@cache
def conversion(src: DataType, dst: DataType, mode: RoundMode = RoundMode.CAST_RINT) -> Conversion:
    """From float32 to float32, it rounds to a whole number."""
    if (old := src.part) and (new := dst.part):
        of_parts = conversion(old, new, mode)
        return lambda out, values: of_parts(parts(out, new), parts(values, old))
    if dst.name in SMALL_FLOATS:
        rounding = mode.name.removeprefix("CAST_")
        return lambda out, values: np.copyto(out, codes_of(widen(values, src), dst.name, rounding))
    if src.name in SMALL_FLOATS:
        return lambda out, values: np.copyto(out, narrow(widen(values, src), dst))
    if dst.is_int():
        return _between_integers(src, dst) if src.is_int() else _to_integer(src, dst, mode)
    if src is dst:
        integral = _INTEGRAL.get(mode, np.rint)
        # Adding 0 turns -0 into +0, as the chip does.
        return lambda out, values: integral(values + np.float32(0), out=out)
    if dst.size > 2:
        return _to_wide_float(src, dst, mode)
    rounded = _to_short_float(dst, mode)
    if src is float32:
        return rounded
    if src.size <= 2:
        return lambda out, values: rounded(out, widen(values, src))
    # Rounding to odd first makes two roundings act as one.
    to_odd = conversion(src, float32, RoundMode.CAST_ODD)

    def convert(out: Array, values: Array) -> None:
        single = np.empty(values.shape, np.float32)
        to_odd(single, values)
        rounded(out, single)

    return convert


def wrapping_conversion(src: DataType, dst: DataType, mode: RoundMode) -> Conversion:
    """To an integer type, of which a result that does not fit keeps the low bits."""
    to_wide = conversion(src, DataType("int64"), mode)

    def convert(out: Array, values: Array) -> None:
        wide = np.empty(values.shape, np.int64)
        to_wide(wide, values)
        np.copyto(out, wide, "unsafe")

    return convert


def _between_integers(src: DataType, dst: DataType) -> Conversion:
    ours, theirs = np.iinfo(src.storage), np.iinfo(dst.storage)
    if theirs.min <= ours.min and ours.max <= theirs.max:
        return lambda out, values: np.copyto(out, values, "unsafe")
    lo, hi = (
        np.array(n, src.storage) for n in (max(ours.min, theirs.min), min(ours.max, theirs.max))
    )
    return lambda out, values: np.copyto(out, values.clip(lo, hi), "unsafe")


def _to_integer(src: DataType, dst: DataType, mode: RoundMode) -> Conversion:
    integral, limits = _INTEGRAL.get(mode, np.rint), np.iinfo(dst.storage)
    name: Any = dst.name
    bound = -float(limits.min)

    def to_short(out: Array, values: Array) -> None:
        values = widen(values, src)
        # numkong rounds to nearest and saturates, but does not always turn NaN into 0.
        if has_nan(values):
            values = np.where(np.isnan(values), 0, values)
        values = dense_rows(values) if mode in _NEAREST else integral(values)
        if out.flags.c_contiguous:
            numkong.astype(values, name, out=out)
        else:
            out[...] = np.asarray(numkong.astype(values, name))

    def to_wide(out: Array, values: Array) -> None:
        out[...] = values = integral(values if src is float64 else widen(values, src))
        if not np.vdot(values, values) < bound * bound / 2:
            out[values >= bound], out[values < -bound] = limits.max, limits.min
            out[np.isnan(values)] = 0

    return to_short if dst.size <= 2 else to_wide


def _to_short_float(dst: DataType, mode: RoundMode) -> Conversion:
    """From float32."""
    if mode in _NEAREST:
        return lambda out, values: narrow(values, dst, out)
    if mode == RoundMode.CAST_ROUND:
        # The lowest bit moves every tie away from zero, and takes nothing else past one.
        return lambda out, values: narrow(
            (values.view(np.uint32) | np.isfinite(values)).view(np.float32), dst, out
        )
    return lambda out, values: _direct(narrow(values, dst, out), widen(out, dst), values, mode)


def _to_wide_float(src: DataType, dst: DataType, mode: RoundMode) -> Conversion:
    if src.is_float() and src.size == 2:
        return lambda out, values: (
            widen(values, src, out)
            if out.flags.c_contiguous
            else np.copyto(out, widen(values, src))
        )
    if mode in _NEAREST or src.size < dst.size:
        return lambda out, values: np.copyto(out, values, "unsafe")
    exact_type: Any = np.longdouble if src.name == "int64" else np.float64
    always_exact = 4.0 ** (np.finfo(dst.storage).nmant + 1) / 2 if src.is_int() else 0

    def convert(out: Array, values: Array) -> None:
        out[...] = values
        if np.vdot(out, out) < always_exact:
            return
        exact, nearest = values.astype(exact_type), out.astype(exact_type)
        if mode == RoundMode.CAST_ROUND:
            # At a tie, the mirror image of the nearest number is the other candidate.
            other = exact + (exact - nearest)
            tie = (other.astype(out.dtype) == other) & (abs(other) > abs(nearest))
            np.copyto(out, other, "unsafe", tie)
        else:
            _direct(out, nearest, exact, mode)

    return convert


def _direct(out: Array, nearest: Array, exact: Array, mode: RoundMode) -> None:
    """Move `out`, which holds `nearest`, by one step wherever a directed mode differs from it."""
    bits = out.view(f"i{out.itemsize}")
    if mode in (RoundMode.CAST_FLOOR, RoundMode.CAST_CEIL):
        upwards = (bits >> 8 * out.itemsize - 1) | 1
        if mode == RoundMode.CAST_FLOOR:
            bits -= upwards * (nearest > exact)
        else:
            bits += upwards * (nearest < exact)
        return
    bits -= abs(nearest) > abs(exact)
    if mode == RoundMode.CAST_ODD:
        bits |= nearest != exact
