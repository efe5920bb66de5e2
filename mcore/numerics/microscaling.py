"""MX products, in which each 32 elements along k share a power of two.

The scales of an operand have the axes (group of rows, 64 of k, row, half of those 64).
"""

from collections.abc import Callable

import numpy as np

from mcore.numerics.formats import DataType, float8_e8m0fnu
from mcore.numerics.products import by_rows, spread
from mcore.numerics.small_floats import values_of
from mcore.region import Array

GROUP = 32
"""The elements that share a scale."""
_TAME = 80, 174
"""Between these codes of a scale, no scaled element and no product of two overflows float32."""


def _reader(dtype: DataType, k: int) -> Callable[[Array, Array], Array]:
    values, powers = values_of(dtype.name), values_of(float8_e8m0fnu.name)
    if dtype.bitwidth == 4:
        codes = np.arange(256)
        values = np.stack([values[codes & 15], values[codes >> 4]], -1)

    def read(operand: Array, scales: Array) -> Array:
        elements, codes = values.take(by_rows(operand), 0), by_rows(scales)
        groups = elements.reshape(len(codes), -1, GROUP)
        factors = powers[codes[:, : groups.shape[1], None]]
        if codes.min() < _TAME[0] or codes.max() > _TAME[1]:
            factors = factors.astype(np.float64)
        scaled: Array = (groups * factors).reshape(len(codes), -1)
        return scaled[:, :k]

    return read


def scaled_product(dtypes: tuple[DataType, DataType], k: int) -> Callable[..., Array]:
    """A function from the views of A, of B and of their scales to the product."""
    read_a, read_b = (_reader(dtype, k) for dtype in dtypes)

    def multiply(a: Array, b: Array, a_scales: Array, b_scales: Array) -> Array:
        return np.asarray(read_a(a, a_scales) @ read_b(b, b_scales).T, np.float32)

    return multiply


def scaled_spread(stored: int, k: int) -> Callable[..., None]:
    """`spread`, where a result depends on the scales of its row and column too."""
    of_elements, of_scales = spread(stored), spread(-(-k // GROUP))

    def flow(c: Array, a: Array, b: Array, a_scales: Array, b_scales: Array, *start: Array) -> None:
        of_elements(c, a, b, *start)
        of_scales(c, a_scales, b_scales)

    return flow
