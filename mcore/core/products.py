"""The arithmetic of `mmad`, on operands that lie in fractals.

A has the axes (group of rows, block, row, element), which is its order in memory, and B the same
for its columns. C has the axes (group of columns, row, column).
"""

import mmap
from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mcore.core.formats import DataType, int4, widen
from mcore.core.fractals import SIDE, swapper
from mcore.core.sums import Sum, open_sums, settle
from mcore.region import Array, Region

_INT32 = np.iinfo(np.int32)
_Order = Literal["C", "F"]
_Reader = Callable[[Array], Array]
"""What turns an operand into a matrix of k columns that BLAS can multiply."""


class Hf32(NamedTuple):
    """How float32 inputs are rounded before they are multiplied."""

    mantissa_bits: int
    ties_to_zero: bool

    def round(self, values: Array) -> Array:
        bits, dropped = values.view(np.uint32), 23 - self.mantissa_bits
        nudge = (1 << dropped - 1) - 1 + (0 if self.ties_to_zero else bits >> dropped & 1)
        rounded = ((bits + nudge) >> dropped << dropped).view(np.float32)
        return np.where(np.isnan(values), values, rounded)


def _matrix(operand: Array) -> Array:
    """An operand with one row for each m or n."""
    return swapper(operand.shape)(operand, None).reshape(len(operand) * operand.shape[2], -1)


def nibbles(pairs: Array) -> Array:
    """The int4 values in an array of int8, along its last axis."""
    return np.stack([pairs << 4 >> 4, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1)


@cache
def _pages(purpose: str, size_bits: int) -> mmap.mmap:
    return mmap.mmap(-1, 1 << size_bits, mmap.MAP_PRIVATE)


def _scratch(purpose: str, shape: Sequence[int], dtype: DTypeLike, order: _Order = "C") -> Array:
    """Memory that all plans share. Unlike numpy's own, it is aligned for the widest vectors."""
    pages = _pages(purpose, (prod(shape) * np.dtype(dtype).itemsize).bit_length())
    return np.ndarray(shape, dtype, pages, order=order)


def _floats(operand: Region, dtype: DataType, k: int, hf32: Hf32 | None) -> _Reader:
    groups, blocks, rows, width = operand.shape
    stored = _scratch("stored", (groups, rows, blocks, width), operand.dtype)
    swap, flat = swapper(operand.shape), stored.reshape(groups * rows, -1)
    wide = _scratch(operand.memory, flat.shape, np.float32)
    matrix = wide[:, :k]

    def read(operand: Array) -> Array:
        swap(operand, stored)
        widen(flat, dtype, wide)
        return hf32.round(matrix) if hf32 else matrix

    return read


def _integers(dtype: DataType, k: int, exact: DTypeLike) -> _Reader:
    def read(operand: Array) -> Array:
        values = _matrix(operand)
        return (nibbles(values) if dtype is int4 else values)[:, :k].astype(exact)

    return read


def multiplier(
    regions: Sequence[Region], dtype: DataType, k: int, hf32: Hf32 | None
) -> Callable[..., None]:
    """The `op` that opens a sum of A times B and any start value, or adds to an open one.

    `regions` are those of C, A, B and the start value, which may be C again.
    """
    target, saturates = regions[0], dtype.is_int()
    # Every partial sum of integers is one, so floats are exact for as long as they can hold it.
    exact = np.float64 if saturates and k << 14 > 1 << 24 else np.float32
    read_a, read_b = (
        _integers(dtype, k, exact) if saturates else _floats(operand, dtype, k, hf32)
        for operand in regions[1:3]
    )
    m, n = target.shape[1], target.shape[0] * SIDE
    # OpenBLAS is slow to pack the operand that runs along the product's contiguous axis.
    product = _scratch("product", (m, n), exact, "F" if n > m else "C")
    key, accumulates = (target.offset, m, n, saturates), regions[-1] is target

    def multiply(c: Array, a: Array, b: Array, start: Array | None = None) -> None:
        np.matmul(read_a(a), read_b(b).T, product)
        sums = open_sums()
        if accumulates and (total := sums.get(key)):
            np.add(total.matrix, product, total.matrix)
        else:
            settle(target.lo, target.hi)
            total = sums[key] = Sum(product.astype(float if saturates else exact), target, c)
            if start is not None:
                np.add(view := total.in_fractals, start, view)
        if saturates and start is not None:
            total.matrix.clip(_INT32.min, _INT32.max, total.matrix)

    return multiply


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
