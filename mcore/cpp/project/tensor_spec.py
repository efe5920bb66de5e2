"""A tensor as an operator's host code sees it, with or without its contents."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mcore.cpp.bindings.data_types import FORMATS, TYPES_BY_NAME
from mcore.numerics.host_arrays import as_array, numpy_type
from mcore.region import Array

MAX_RANK = 25
NIBBLES = "int4", "float4_e2m1fn"
"""The types of which an array has a byte for each element, and GM half a byte."""


class Refused(ValueError):
    """The operator does not take this case. `log` has what its host code logged."""

    def __init__(self, message: str, log: Sequence[str] = ()) -> None:
        super().__init__(message, list(log))
        self.log = list(log)

    def __str__(self) -> str:
        return str(self.args[0])


class View(NamedTuple):
    """How a tensor that is not contiguous lies in its storage, in elements."""

    strides: tuple[int, ...]
    offset: int


@dataclass(frozen=True, eq=False)
class TensorSpec:
    """A shape and an element type. It takes no memory, however large it is.

    `dtype` is a type of numpy, torch or `mcore.asc`, or its name. `format`, such as "NCHW", is by
    default what the definition asks for. The origin's shape and format differ from the stored ones
    only for formats such as "FRACTAL_NZ". `data` is an array that holds the tensor's bytes.
    """

    shape: tuple[int, ...]
    dtype: Any
    format: str | None = None
    origin_shape: tuple[int, ...] | None = None
    origin_format: str | None = None
    data: Any = field(default=None, repr=False)
    view: View | None = field(default=None, repr=False)
    in_gm: bool = field(default=False, repr=False)
    """Whether a program holds it in GM, where host code cannot read it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", type_name(self.dtype))
        for name in ("shape", "origin_shape"):
            if (given := getattr(self, name)) is not None:
                sizes = tuple(map(operator.index, given if np.iterable(given) else [given]))
                if len(sizes) > MAX_RANK or not all(0 <= size < 2**63 for size in sizes):
                    raise ValueError(f"{sizes} is no shape of up to {MAX_RANK} sizes")
                object.__setattr__(self, name, sizes)
        for form in (self.format, self.origin_format):
            if form is not None and form not in FORMATS:
                raise ValueError(f"{form!r} is not a format, such as 'ND' or 'NCHW'")

    @staticmethod
    def of(array: Any, **fields: Any) -> "TensorSpec":
        """A numpy array or torch tensor, with any other fields."""
        return TensorSpec(
            **{"shape": tuple(array.shape), "dtype": array.dtype} | fields, data=array
        )

    @property
    def nbytes(self) -> int:
        return (prod(self.shape) * TYPES_BY_NAME[self.dtype].bits + 7) // 8


def type_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    if name not in TYPES_BY_NAME:
        if not (found := numpy_type(name) if isinstance(dtype, str) else np.dtype(dtype)):
            raise TypeError(f"{dtype} is not an element type of the toolkit")
        if found.name not in TYPES_BY_NAME or not found.isnative:
            raise TypeError(f"{found} is not an element type of the toolkit")
        name = found.name
    return name


def stored(value: Any) -> Array:
    """An array's elements as GM holds them: in order, and two nibbles to a byte."""
    array = as_array(value)
    if array.dtype.name in NIBBLES:
        nibbles = np.append(array.view(np.uint8).ravel() & 15, np.zeros(array.size % 2, np.uint8))
        packed: Array = nibbles[::2] | nibbles[1::2] << 4
        return packed
    return np.asarray(array, order="C")


def unpacked(data: Array, spec: TensorSpec) -> Array:
    """The first bytes of `data` as an array of the spec, or as they are if numpy lacks its type."""
    data, dtype = data.reshape(-1).view(np.uint8)[: spec.nbytes], numpy_type(spec.dtype)
    if dtype is None:
        return data
    if spec.dtype in NIBBLES:
        data = np.stack([data & 15, data >> 4], axis=-1).ravel()[: prod(spec.shape)]
    elif TYPES_BY_NAME[spec.dtype].bits % 8:
        return data
    return data.view(dtype).reshape(spec.shape)
