"""The contents of a case's inputs: given values, or random ones within a range."""

from dataclasses import replace
from importlib import import_module
from math import inf, isfinite, prod
from typing import Any

import numpy as np

from mcore.cpp.bindings.data_types import TYPES_BY_NAME
from mcore.cpp.project.tensor_spec import NIBBLES
from mcore.numerics.host_arrays import numpy_type
from mcore.numerics.small_floats import codes_of
from mcore.region import Array
from mcore.testing.draw import Blank, Draw, require_memory
from mcore.testing.projects.coded_types import CODED_TYPES
from mcore.testing.projects.setups import BITS, USUAL_RANGE, Shape, Skipped, Tensor, is_integer

_SCALE_RANGE = 2**-3, 2**7
"""For float8_e8m0fnu, which has only positive values, in place of ends that are not positive."""
_WHOLE_RANGE = 0.99
"""A range is the type's whole range if it has both signs, and reaches this part of the largest."""


def element_type(name: str) -> np.dtype[Any]:
    if name in (*CODED_TYPES, BITS):
        return np.dtype(np.uint8)
    dtype = numpy_type(name)
    if dtype is None or (TYPES_BY_NAME[name].bits % 8 and name not in NIBBLES):
        raise Skipped(f"mcore cannot make or compare arrays of {name}")
    return dtype


def contents(name: str, tensor: Tensor, draw: Draw) -> Array:
    """An input's data."""
    assert tensor.shape is not None and tensor.dtype
    if tensor.dtype == BITS:
        return contents(name, Tensor((-(-tensor.elements // 8),), "uint8", limits=(0, 255)), draw)
    if tensor.dtype in CODED_TYPES:
        numbers = contents(name, replace(tensor, dtype="float32"), draw)
        return codes_of(numbers, tensor.dtype)
    shape, dtype = tensor.shape, element_type(tensor.dtype)
    if tensor.values is not None:
        try:
            given = np.array(tensor.values).astype(dtype)
            if given.size == tensor.elements:
                return given.reshape(shape)
            return np.array(np.broadcast_to(given, shape))
        except (ValueError, TypeError):
            raise Skipped(f"the values given for {name} do not fit {tensor}") from None
    if isinstance(draw, Blank):
        return draw(shape, dtype)
    limits = tensor.limits or ((-8, 7) if tensor.dtype == "int4" else ())
    if tensor.dtype == "float8_e8m0fnu":
        limits = _positive(*limits or _SCALE_RANGE)
    if dtype.kind == "c":
        limits = limits or USUAL_RANGE
        pairs = _between(draw, (*shape, 2), np.finfo(dtype).dtype, *limits)
        return pairs.view(dtype).reshape(shape)
    return np.asarray(_between(draw, shape, dtype, *limits) if limits else draw(shape, dtype))


def _positive(low: float, high: float, *occurring: float) -> tuple[float, ...]:
    low = low if 0 < low < inf else _SCALE_RANGE[0]
    return low, high if low <= high < inf else max(low, _SCALE_RANGE[1]), *occurring


def _between(draw: Draw, shape: Shape, dtype: np.dtype[Any], *limits: float) -> Array:
    """Random values between the first two limits. The other limits each occur once."""
    require_memory(prod(shape) * (8 + 3 * dtype.itemsize), f"an input of shape {shape}")
    ends, occurring = limits[:2], list(limits[2:])
    with np.errstate(all="ignore"):
        if is_integer(dtype.name):
            held = None if dtype.kind == "b" else _library(dtype).iinfo(dtype)
            least, most = (int(held.min), int(held.max)) if held else (0, 1)
            low, high = sorted(int(min(most, max(least, end))) for end in ends)
            wide = np.uint64 if low >= 0 else np.int64
            values = draw.rng.integers(low, high, prod(shape), wide, endpoint=True).astype(dtype)
            occurring = [int(value) for value in occurring if least <= value <= most]
        else:
            values = _floats(draw, prod(shape), dtype, *ends).astype(dtype)
            occurring += [end for end in ends if not isfinite(end)]
        places = draw.rng.choice(values.size, min(values.size, len(occurring)), replace=False)
        values[places] = occurring[: len(places)]
    return values.reshape(shape)


def _floats(draw: Draw, count: int, dtype: np.dtype[Any], low: float, high: float) -> Array:
    """Uniform values. Over a type's whole range it is the exponents that are uniform, as in the
    test kit, since nearly every value would otherwise be one step from overflowing.
    """
    held, share = _library(dtype).finfo(dtype), draw.rng.random(count)
    if low == high:
        return np.full(count, low, np.float64)
    largest = float(held.max)
    low, high = np.clip([low, high], -largest, largest)
    values: Array = low * (1 - share) + high * share
    if dtype.itemsize > 1 and low < 0 < high and max(-low, high) >= _WHOLE_RANGE * largest:
        values = np.ldexp(values, draw.rng.integers(held.minexp - held.maxexp, 1, count))
    return values


def _library(dtype: np.dtype[Any]) -> Any:
    """numpy, or ml_dtypes for one of its types."""
    return import_module(dtype.type.__module__.partition(".")[0])
