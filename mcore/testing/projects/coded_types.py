"""The small floats that ml_dtypes lacks. An array of them has a uint8 code for each element."""

from math import prod

import numpy as np

from mcore.cpp.project.tensor_spec import TensorSpec, unpacked
from mcore.numerics.host_arrays import numpy_type
from mcore.numerics.small_floats import SMALL_FLOATS, values_of
from mcore.region import Array

CODED_TYPES = "hifloat8", "float4_e1m2"
_PACKED_ALIKE = {"float4_e1m2": "float4_e2m1fn"}
"""A type of ml_dtypes that GM holds in the same way, two elements to a byte."""


def for_launch(array: Array, dtype: str | None) -> Array:
    """An input in the form that an operator packs as its type requires."""
    alike = numpy_type(_PACKED_ALIKE[dtype]) if dtype in _PACKED_ALIKE else None
    return array if alike is None else array.view(alike)


def from_launch(output: Array, dtype: str | None, shape: tuple[int, ...]) -> Array:
    """An operator returns such a tensor as flat bytes. This has a code for each element."""
    if dtype not in CODED_TYPES or output.size != -(-prod(shape) * SMALL_FLOATS[dtype] // 8):
        return output
    return unpacked(output, TensorSpec(shape, _PACKED_ALIKE.get(dtype, "uint8"))).view(np.uint8)


def decoded(array: Array, dtype: str) -> Array:
    """The numbers that an array stands for, if it has the codes of a small float."""
    if dtype in SMALL_FLOATS and array.dtype == np.uint8:
        return np.asarray(values_of(dtype).take(array, mode="wrap"))
    return array
