"""The arithmetic of reductions, in the hardware's order and with its roundings."""

import math
from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise

import numkong
import numpy as np

from mcore.numerics.formats import DataType, float16, narrow, widen
from mcore.region import Array

try:
    from mcore.numerics._trees import reduce_groups as _compiled
except ImportError:  # mcore was installed with no C compiler at hand.
    _compiled = None  # type: ignore[assignment]

_FLOAT32 = np.dtype(np.float32)


class ReduceType(IntEnum):
    SUM = 0
    MAX = 1
    MIN = 2


_COMBINE: dict[ReduceType, np.ufunc] = {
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


Levels = list[tuple[Array, Array, Array]]
"""For each level of a tree, its left operands, its right operands and room for its results."""


@lru_cache(32)
def _tree(size: int, group: int, dtype: np.dtype[np.generic]) -> tuple[Array, Levels, Array]:
    """Room for the first level, the levels after it, and the results.

    The first level combines every element with the next, and half of that is ignored. numpy does
    this several times as fast as it combines every second one.
    """
    neighbours = np.empty(size - 1, dtype)
    rooms = [np.empty(size >> level, dtype) for level in range(2, group.bit_length())]
    rooms.insert(0, neighbours[::2])
    return neighbours, [(each[0::2], each[1::2], out) for each, out in pairwise(rooms)], rooms[-1]


@lru_cache(16)
def _half_tree(count: int, group: int) -> tuple[Array, Levels, Array]:
    """The same for float16 sums, with the lanes as rows, in which numkong is quick."""
    rows = [np.empty((group >> level, count), np.float16) for level in range(group.bit_length())]
    return rows[0], [(each[0::2], each[1::2], out) for each, out in pairwise(rows)], rows[-1][0]


def reduce_groups(kind: ReduceType, values: Array, group: int) -> Array:
    """One result for each `group` neighbours of a flat array, valid until the next call.

    `group` is a power of two. A sum adds neighbours pairwise, and rounds every partial sum to the
    element type.
    """
    if group == 1:
        return values
    if _compiled is not None and values.dtype is _FLOAT32 and values.flags.c_contiguous:
        results: Array = np.empty(len(values) // group, _FLOAT32)
        if _compiled(kind, values, group, results):
            return results
    if values.dtype != np.float16:
        combine = _COMBINE[kind]
        neighbours, levels, results = _tree(len(values), group, values.dtype)
        combine(values[:-1], values[1:], out=neighbours)
        for left, right, out in levels:
            combine(left, right, out=out)
        return results
    if kind != ReduceType.SUM or group == 2:
        return narrow(reduce_groups(kind, widen(values, float16), group), float16)
    lanes, levels, results = _half_tree(len(values) // group, group)
    lanes[...] = values.reshape(-1, group).T
    for left, right, out in levels:
        numkong.add(left, right, out=out)
    return results


def tree_sum(values: Array) -> Array:
    """The pairwise sum of any number of values, as an array of one."""
    padded = np.zeros(1 << (len(values) - 1).bit_length(), values.dtype)
    padded[: len(values)] = values
    return reduce_groups(ReduceType.SUM, padded, len(padded))


def extreme_at(kind: ReduceType) -> Callable[..., Array]:
    """Ties give the lowest index."""
    return np.ndarray.argmax if kind == ReduceType.MAX else np.ndarray.argmin
