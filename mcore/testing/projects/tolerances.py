"""How close an output must be to its reference, in the terms of case tables and golden.py."""

from math import ceil
from typing import NamedTuple

import numpy as np

from mcore.region import Array
from mcore.testing.compare import TOLERANCES, Mismatch, assert_close

_SPACING = {"bfloat16": 2**-7, "float16": 2**-10, "float32": 2**-23}
"""The largest relative distance between neighbouring values."""
_ROUNDINGS = 2
_NEAR_MISS = 10
"""An element of the share that may miss is still within this many times the tolerance."""
_SMALL = 1e-2
"""Where all values are below the absolute tolerance, this part of the largest takes its place."""
_MANY = 16
"""Rounding noise would not give this many values the same sign."""


class Tolerance(NamedTuple):
    """What is None is left to the next source: the table, the reference's kind, the type."""

    rtol: float | None = None
    atol: float | None = None
    share: float | None = None
    """The part of the elements that may miss narrowly."""

    def over(self, other: "Tolerance") -> "Tolerance":
        return Tolerance(*(b if a is None else a for a, b in zip(self, other)))

    def attainable(self, dtype: str) -> "Tolerance":
        """Tables give one rtol to all types, but two right answers may differ by two roundings."""
        return self._replace(rtol=self.rtol and max(self.rtol, 2 * _SPACING.get(dtype, 0)))


class Inconclusive(Exception):
    """An output is within the tolerance, but that proves nothing."""


def judge(
    name: str, actual: Array, expected: Array, tolerance: Tolerance, written: Array | None
) -> int:
    """Raise `Mismatch` or `Inconclusive`, or else return how many elements missed narrowly."""
    dtype = actual.dtype.name
    usual = TOLERANCES.get(dtype, (0.0, 0.0))
    rtol, atol = tolerance.rtol, tolerance.atol
    rtol = usual[0] if rtol is None else rtol
    atol = usual[1] if atol is None else atol
    atol = max(atol, _step(actual) * bool(rtol))
    if "float" in dtype and not (rtol or atol):
        expected = expected.astype(np.float64)  # Equal values will do, whatever their bits.

    def within(rtol: float, atol: float) -> None:
        assert_close(actual, expected, rtol=rtol, atol=atol, name=name, written=written)

    missed = 0
    try:
        within(rtol, atol)
    except Mismatch as mismatch:
        missed, allowed = mismatch.count, (tolerance.share or 0) * actual.size
        if missed > (allowed if "float" in dtype else ceil(allowed)) or not missed:
            raise
        if "float" in dtype:
            wider = _NEAR_MISS * max(rtol, usual[0])
            within(wider, max(atol, wider * _typical(expected)))
        else:
            within(0, atol + 1)
    if "float" in dtype and actual.size:
        _check_small_values(name, actual, expected, rtol, atol)
    return missed


def beyond_rounding(actual: Array, expected: Array) -> Array:
    """The floats that differ by more than a few roundings at the output's typical size."""
    if not (spacing := _SPACING.get(actual.dtype.name)) or expected.dtype.kind == "c":
        return np.zeros(actual.shape, bool)
    with np.errstate(all="ignore"):
        wanted = expected.astype(np.float64)
        allowed = _ROUNDINGS * spacing * np.maximum(np.abs(wanted), _typical(expected))
        return np.asarray(np.abs(actual.astype(np.float64) - wanted) > allowed + _step(actual))


def _typical(expected: Array) -> float:
    """The size of the values, against which a sum that cancels has its error."""
    sizes = np.abs(expected[np.isfinite(expected) & (expected != 0)].astype(np.float64))
    return float(np.median(sizes)) if sizes.size else 0.0


def _check_small_values(
    name: str, actual: Array, expected: Array, rtol: float, atol: float
) -> None:
    """An absolute tolerance that exceeds the values would let zeros pass for a wide softmax."""
    finite = expected[np.isfinite(expected)]
    if not finite.size:
        if np.isnan(expected).all():
            raise Inconclusive(f"the reference gives only NaN for {name}")
        return
    low, high = float(finite.min()), float(finite.max())
    if not 0 < (largest := max(-low, high)) < atol:
        return
    try:
        assert_close(actual, expected, rtol=rtol, atol=_SMALL * largest + _step(actual), name=name)
    except Mismatch as mismatch:
        remark = f"every value of {name} is below the absolute tolerance of {atol:.3g}"
        if finite.size < _MANY or low < 0 < high:
            raise Inconclusive(remark) from None
        raise Mismatch(f"{mismatch}\n  {remark}, so that was narrowed", mismatch.first) from None


def _step(actual: Array) -> float:
    """The distance between the smallest values of the type, where a tolerance may be finer."""
    return 2**-24 if actual.dtype.name == "float16" else 0.0
