"""The arithmetic of `mmad`, on operands that lie in fractals.

A has the axes (group of rows, block, row, element), which is its order in memory, and B the same
for its columns. C has the axes (group of columns, row, column).
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from mcore.core.formats import DataType, int4, widen
from mcore.core.fractals import SIDE
from mcore.region import Array

_INT32 = np.iinfo(np.int32)


class Hf32(NamedTuple):
    """How float32 inputs are rounded before they are multiplied."""

    mantissa_bits: int
    ties_to_zero: bool

    def round(self, values: Array) -> Array:
        bits, dropped = values.view(np.uint32), 23 - self.mantissa_bits
        nudge = (1 << dropped - 1) - 1 + (0 if self.ties_to_zero else bits >> dropped & 1)
        rounded = ((bits + nudge) >> dropped << dropped).view(np.float32)
        return np.where(np.isnan(values), values, rounded)


@cache
def _order(outer: int, middle: int, inner: int) -> Array:
    """The indices that swap the last two axes of an array of this shape."""
    return np.arange(outer * middle * inner).reshape(outer, middle, inner).swapaxes(1, 2).copy()


def _matrix(operand: Array) -> Array:
    """An operand with one row for each m or n. `take` moves blocks quicker than a strided copy."""
    groups, blocks, rows, width = operand.shape
    order = _order(groups, blocks, rows)
    return operand.reshape(-1, width).take(order, 0, mode="wrap").reshape(groups * rows, -1)


def nibbles(pairs: Array) -> Array:
    """The int4 values in an array of int8, along its last axis."""
    return np.stack([pairs << 4 >> 4, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1)


def multiplier(dtype: DataType, k: int, hf32: Hf32 | None) -> Callable[..., None]:
    """The `op` that sets C to A times B, plus a start value if it is given one."""

    def floats(operand: Array) -> Array:
        values = widen(_matrix(operand), dtype)
        return (hf32.round(values) if hf32 else values)[:, :k]

    def multiply_floats(c: Array, a: Array, b: Array, start: Array | None = None) -> None:
        product = floats(a) @ floats(b).T
        if start is None:
            _fractals(product, c)
        else:
            np.add(_fractals(product), start, c)

    # Every partial sum is an integer, so floats are exact for as long as they can hold it.
    exact: type = np.float32 if k << 14 <= 1 << 24 else np.float64

    def integers(operand: Array) -> Array:
        values = _matrix(operand)
        return (nibbles(values) if dtype is int4 else values)[:, :k].astype(exact)

    def multiply_integers(c: Array, a: Array, b: Array, start: Array | None = None) -> None:
        product = _fractals(integers(a) @ integers(b).T)
        if start is not None:
            product = np.add(product, start, dtype=np.float64).clip(_INT32.min, _INT32.max)
        c[...] = product

    return multiply_integers if dtype.is_int() else multiply_floats


def _fractals(matrix: Array, out: Array | None = None) -> Array:
    order = _order(1, len(matrix), matrix.shape[1] // SIDE)[0]
    return matrix.reshape(-1, SIDE).take(order, 0, out, "wrap")


def spread(k: int) -> Callable[..., None]:
    """The `flow`: a result depends on the first `k` stored elements of its row and column."""

    def flow(c: Array, a: Array, b: Array, start: Array | None = None) -> None:
        c |= _matrix(a)[:, :k].any(axis=1, keepdims=True)
        c |= _matrix(b)[:, :k].any(axis=1).reshape(-1, 1, SIDE)
        if start is not None:
            c |= start

    return flow


def densified(multiply: Callable[..., object]) -> Callable[..., None]:
    """An `op` that takes 2-bit indices after B, and puts B's pairs back among their four."""

    def multiply_sparse(c: Array, a: Array, b: Array, indices: Array, *start: Array) -> None:
        pairs = _matrix(b).reshape(-1, 2, 1).astype(np.int16)
        places = (_matrix(indices)[..., None] >> np.arange(0, 8, 2) & 3).reshape(-1, 2, 1)
        fours = (pairs * (places == np.arange(4) - [[0], [1]])).sum(axis=1)
        multiply(c, a, fours.reshape(1, 1, c.shape[0] * SIDE, -1), *start)

    return multiply_sparse


def densified_flow(flow: Callable[..., object]) -> Callable[..., None]:
    def flow_sparse(c: Array, a: Array, b: Array, indices: Array, *start: Array) -> None:
        flow(c, a, (b | indices.repeat(4, -1)).repeat(2, -1), *start)

    return flow_sparse
