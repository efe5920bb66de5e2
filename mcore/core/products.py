"""The arithmetic of `mmad`, on operands that lie in fractals.

A has the axes (row fractal, row, block, element), B the same for its columns, and C the axes
(column fractal, row, column).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcore.core.formats import DataType, widen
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


def _matrix(operand: Array, k: int) -> Array:
    return operand.reshape(operand.shape[0] * operand.shape[1], -1)[:, :k]


def multiplier(dtype: DataType, k: int, hf32: Hf32 | None) -> Callable[..., None]:
    """The `op` that sets C to A times B, plus a start value if it is given one."""

    def numbers(operand: Array) -> Array:
        if dtype.is_int():
            return _matrix(operand, k).astype(np.float64)
        values = widen(_matrix(operand, k), dtype)
        return hf32.round(values) if hf32 else values

    def multiply(c: Array, a: Array, b: Array, start: Array | None = None) -> None:
        product = (numbers(a) @ numbers(b).T).reshape(c.shape[1], -1, SIDE).swapaxes(0, 1)
        if start is not None:
            product += start
        c[...] = product.clip(_INT32.min, _INT32.max) if dtype.is_int() else product

    return multiply


def spread(k: int) -> Callable[..., None]:
    """The `flow`: a result depends on the first `k` elements of its row and of its column."""

    def flow(c: Array, a: Array, b: Array, start: Array | None = None) -> None:
        c |= _matrix(a, k).any(axis=1, keepdims=True)
        c |= _matrix(b, k).any(axis=1).reshape(-1, 1, SIDE)
        if start is not None:
            c |= start

    return flow
