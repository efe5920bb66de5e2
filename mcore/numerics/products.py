"""The arithmetic of `mmad`, on operands that lie in fractals.

A has the axes (group of rows, block, row, element), which is its order in memory, and B the same
for its columns. C has the axes (group of columns, row, column).
"""

import mmap
from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from typing import NamedTuple

import numkong
import numpy as np
from numpy.typing import DTypeLike

from mcore.numerics.formats import DataType, int4, widen
from mcore.numerics.fractals import SIDE, swapper
from mcore.region import Array, Region

_Product = Callable[[Array, Array], Array]
"""From A and B as they are stored, their product as an m by n matrix."""


class Hf32(NamedTuple):
    """How float32 inputs are rounded before they are multiplied."""

    mantissa_bits: int
    ties_to_zero: bool

    def round(self, values: Array) -> Array:
        bits, dropped = values.view(np.uint32), 23 - self.mantissa_bits
        nudge = (1 << dropped - 1) - 1 + (0 if self.ties_to_zero else bits >> dropped & 1)
        rounded = ((bits + nudge) >> dropped << dropped).view(np.float32)
        return np.where(np.isnan(values), values, rounded)


def by_rows(operand: Array) -> Array:
    """An operand with one row for each m or n."""
    return swapper(operand.shape)(operand, None).reshape(len(operand) * operand.shape[2], -1)


def nibbles(pairs: Array) -> Array:
    """The int4 values in an array of int8, along its last axis."""
    return np.stack([pairs << 4 >> 4, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1)


@cache
def _pages(purpose: str, size_bits: int) -> mmap.mmap:
    return mmap.mmap(-1, 1 << size_bits, mmap.MAP_PRIVATE)


def _scratch(purpose: str, shape: Sequence[int], dtype: DTypeLike) -> Array:
    """Memory that all plans share. Unlike numpy's own, it is aligned for the widest vectors."""
    pages = _pages(purpose, (prod(shape) * np.dtype(dtype).itemsize).bit_length())
    return np.ndarray(shape, dtype, pages)


def _widener(
    operand: Region, dtype: DataType, k: int, hf32: Hf32 | None
) -> Callable[[Array], Array]:
    """What turns an operand into a float32 matrix of `k` columns."""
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


def _floats(
    regions: Sequence[Region], dtypes: Sequence[DataType], k: int, hf32: Hf32 | None
) -> _Product:
    read_a, read_b = (_widener(*each, k, hf32) for each in zip(regions[1:3], dtypes))
    m, n = regions[0].shape[1], regions[0].shape[0] * SIDE
    # OpenBLAS is slow to pack the operand that runs along the product's contiguous axis.
    out = _scratch("C", (n, m), np.float32).T if n > m else _scratch("C", (m, n), np.float32)
    return lambda a, b: np.matmul(read_a(a), read_b(b).T, out)


def _integers(dtype: DataType, k: int, n: int) -> _Product:
    def read(operand: Array) -> Array:
        values = by_rows(operand)
        return (nibbles(values) if dtype is int4 else values)[:, :k]

    def multiply(a: Array, b: Array) -> Array:
        product = np.asarray(numkong.dots_packed(read(a), numkong.dots_pack(read(b))))
        # A sparse B comes as two matrices, whose sum might not fit int8.
        return product if product.shape[1] == n else product[:, :n] + product[:, n:]

    return multiply


def matrix_product(
    regions: Sequence[Region], dtypes: Sequence[DataType], k: int, hf32: Hf32 | None
) -> Callable[[Array, Array], Array]:
    """A function from the views of A and B to their product. `regions` are those of C, A and B."""
    if dtypes[0].is_int():
        return _integers(dtypes[0], k, regions[0].shape[0] * SIDE)
    return _floats(regions, dtypes, k, hf32)


def spread(k: int) -> Callable[..., None]:
    """The `flow`: a result depends on the first `k` stored elements of its row and column."""

    def flow(c: Array, a: Array, b: Array, start: Array | None = None) -> None:
        c |= by_rows(a)[:, :k].any(axis=1, keepdims=True)
        c |= by_rows(b)[:, :k].any(axis=1).reshape(-1, 1, SIDE)
        if start is not None:
            c |= start

    return flow


def densified(multiply: Callable[..., object]) -> Callable[..., None]:
    """An `op` that takes 2-bit indices after B, and puts B's pairs back among their four.

    The first of each pair go in one matrix, and the second in another.
    """

    def multiply_sparse(c: Array, a: Array, b: Array, indices: Array, *start: Array) -> None:
        places = (by_rows(indices)[..., None] >> np.arange(0, 8, 2) & 3).reshape(-1, 2, 1)
        fours = by_rows(b).reshape(-1, 2, 1) * (places == np.arange(4) - [[0], [1]])
        multiply(c, a, fours.swapaxes(0, 1).reshape(2, 1, len(c) * SIDE, -1), *start)

    return multiply_sparse


def densified_flow(flow: Callable[..., object]) -> Callable[..., None]:
    def flow_sparse(c: Array, a: Array, b: Array, indices: Array, *start: Array) -> None:
        flow(c, a, (b | indices.repeat(4, -1)).repeat(2, -1), *start)

    return flow_sparse
