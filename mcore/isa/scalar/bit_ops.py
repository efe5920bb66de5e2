"""The scalar unit's bit counts and conversions."""

from operator import index as as_index
from typing import Any

import numpy as np

from mcore.findings import Fault
from mcore.numerics.formats import DataType, float16, float32, int32, int64, uint64
from mcore.numerics.rounding import RoundMode, conversion
from mcore.operands.fields import I32, I64, U64, Template, within
from mcore.operands.scalars import typed

__all__ = [
    "count_bits_cnt_same_as_sign_bit",
    "scalar_cast",
    "scalar_count_leading_zero",
    "scalar_get_count_of_value",
    "scalar_get_sff_value",
]

_CASTS = {float16: ["CAST_ODD"], int32: ["CAST_RINT", "CAST_FLOOR", "CAST_CEIL", "CAST_ROUND"]}


def scalar_cast(value_in: float, dtype: DataType, round_mode: Template[RoundMode]) -> Any:
    """A float32 as float16, rounded to odd, or as int32, which saturates."""
    mode = RoundMode(round_mode)
    if mode.name not in _CASTS.get(dtype, ()):
        known = "; ".join(f"{to} by {' or '.join(modes)}" for to, modes in _CASTS.items())
        raise Fault("parameter", f"scalar_cast cannot make {dtype} by {mode.name}", help=known)
    result = np.empty(1, dtype.storage)
    conversion(float32, dtype, mode)(result, np.array([float(value_in)], np.float32))
    return typed(result.item(), dtype)


def _matching(value: int, bit: int) -> int:
    """A 64-bit word with ones where `value` has `bit`."""
    within("count_value", bit, 0, 1)
    word: int = uint64.convert(as_index(value) if bit else ~as_index(value))
    return word


def _count(value: int) -> int:
    count: int = typed(value, int64)
    return count


def scalar_get_count_of_value(value_in: U64, count_value: Template[I32]) -> I64:
    """How many of the 64 bits equal `count_value`."""
    return _count(_matching(value_in, count_value).bit_count())


def scalar_get_sff_value(value_in: U64, count_value: Template[I32]) -> I64:
    """The position of the lowest bit that equals `count_value`, or -1."""
    word = _matching(value_in, count_value)
    return _count((word & -word).bit_length() - 1)


def scalar_count_leading_zero(value_in: U64) -> I64:
    """How many of the 64 bits lie above the highest one that is set."""
    return _count(64 - _matching(value_in, 1).bit_length())


def count_bits_cnt_same_as_sign_bit(value_in: I64) -> I64:
    """How many bits after the sign bit repeat it, or -1 if all do."""
    different = _matching(value_in, int64.convert(as_index(value_in)) >= 0)
    return _count(63 - different.bit_length() if different else -1)
