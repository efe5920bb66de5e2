"""The scalar unit's bit counts."""

from operator import index as as_index

from mcore.asc.fields import I32, I64, U64, Template, within
from mcore.asc.scalars import typed
from mcore.core.formats import int64, uint64

__all__ = [
    "count_bits_cnt_same_as_sign_bit",
    "scalar_count_leading_zero",
    "scalar_get_count_of_value",
    "scalar_get_sff_value",
]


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
