"""The arithmetic of reductions, in the hardware's order and with its roundings."""

import math
from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise

import numkong
import numpy as np

from mcore.core.formats import DataType, float16, narrow, widen
from mcore.region import Array


class ReduceType(IntEnum):
    SUM = 0
    MAX = 1
    MIN = 2


COMBINE: dict[ReduceType, np.ufunc] = {
    ReduceType.SUM: np.add,
    ReduceType.MAX: np.maximum,
    ReduceType.MIN: np.minimum,
}


def neutral(kind: ReduceType, dtype: DataType) -> float:
    """The value that a masked-off lane counts as."""
    if kind == ReduceType.SUM:
        return 0
    if dtype.is_float():
        return -math.inf if kind == ReduceType.MAX else math.inf
    limits = np.iinfo(dtype.storage)
    return limits.min if kind == ReduceType.MAX else limits.max


def exact(values: Array) -> Array:
    """The same numbers in a type that numpy is quick with."""
    return widen(values, float16) if values.dtype == np.float16 else values


@lru_cache(16)
def _half_tree(count: int, group: int) -> tuple[Array, list[tuple[Array, Array, Array]]]:
    """Room for float16 sums with the lanes as rows, in which numkong adds a level in one call."""
    rows = [np.empty((group >> level, count), np.float16) for level in range(group.bit_length())]
    return rows[0], [(each[0::2], each[1::2], out) for each, out in pairwise(rows)]


def reduce_groups(kind: ReduceType, values: Array, group: int) -> Array:
    """One result for each `group` neighbours of a flat array, where `group` is a power of two.

    A sum adds neighbours pairwise, and rounds every partial sum to the element type.
    """
    combine, half = COMBINE[kind], values.dtype == np.float16
    if half and kind == ReduceType.SUM and group > 2:
        lanes, levels = _half_tree(len(values) // group, group)
        lanes[...] = values.reshape(-1, group).T
        for left, right, out in levels:
            numkong.add(left, right, out=out)
        return levels[-1][-1].flatten()
    wide = exact(values)
    if kind != ReduceType.SUM and group > 16:
        wide = combine.reduceat(wide, np.arange(0, len(wide), group))
    else:
        while group > 1:
            wide, group = combine(wide[0::2], wide[1::2]), group // 2
    return narrow(wide, float16) if half else wide


def tree_sum(values: Array) -> Array:
    """The pairwise sum of any number of values, as an array of one."""
    padded = np.zeros(1 << (len(values) - 1).bit_length(), values.dtype)
    padded[: len(values)] = values
    return reduce_groups(ReduceType.SUM, padded, len(padded))


def extreme_at(kind: ReduceType) -> Callable[..., Array]:
    """Ties give the lowest index."""
    return np.ndarray.argmax if kind == ReduceType.MAX else np.ndarray.argmin
