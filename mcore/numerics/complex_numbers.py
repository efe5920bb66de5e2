"""Complex numbers, which are stored as the bits of a real part and then an imaginary one."""

import numpy as np

from mcore.numerics.formats import DataType
from mcore.region import Array


def parts(stored: Array, part: DataType) -> Array:
    """A view with one more axis, which holds each number's two parts."""
    return stored[..., None].view(part.storage)


def widened(stored: Array, part: DataType) -> Array:
    """Stored numbers as complex128."""
    return parts(stored, part).astype(np.float64).view(np.complex128)[..., 0]


def store(out: Array, values: Array, part: DataType) -> None:
    """Round each part of `values` to the nearest of its type."""
    both = parts(out, part)
    both[..., 0], both[..., 1] = values.real, values.imag
