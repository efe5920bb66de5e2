"""The contents of a case's inputs: given values, or random ones within a range."""

from importlib import import_module
from math import isfinite, prod
from typing import Any

import numpy as np

from mcore.cpp.bindings.data_types import TYPES_BY_NAME
from mcore.cpp.project.tensor_spec import NIBBLES, numpy_type
from mcore.region import Array
from mcore.testing.draw import Blank, Draw, require_memory
from mcore.testing.projects.setups import BITS, USUAL_RANGE, Shape, Skipped, Tensor, is_integer


def element_type(name: str) -> np.dtype[Any]:
    dtype = numpy_type("uint8" if name == BITS else name)
    if dtype is None or (TYPES_BY_NAME[name].bits % 8 and name not in (*NIBBLES, BITS)):
        raise Skipped(f"mcore cannot make or compare arrays of {name}")
    return dtype


def contents(name: str, tensor: Tensor, draw: Draw) -> Array:
    """An input's data."""
    assert tensor.shape is not None and tensor.dtype
    if tensor.dtype == BITS:
        return contents(name, Tensor((-(-tensor.elements // 8),), "uint8", limits=(0, 255)), draw)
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
    if dtype.kind == "c":
        limits = limits or USUAL_RANGE
        pairs = _between(draw, (*shape, 2), np.finfo(dtype).dtype, *limits)
        return pairs.view(dtype).reshape(shape)
    return np.asarray(_between(draw, shape, dtype, *limits) if limits else draw(shape, dtype))


def _between(draw: Draw, shape: Shape, dtype: np.dtype[Any], *limits: float) -> Array:
    home = import_module(dtype.type.__module__.partition(".")[0])  # numpy, or ml_dtypes.
    require_memory(prod(shape) * (8 + 3 * dtype.itemsize), f"an input of shape {shape}")
    ends, occurring = limits[:2], list(limits[2:])
    if is_integer(dtype.name):
        held = None if dtype.kind == "b" else home.iinfo(dtype)
        least, most = (int(held.min), int(held.max)) if held else (0, 1)
        low, high = sorted(int(min(most, max(least, end))) for end in ends)
        wide = np.uint64 if low >= 0 else np.int64
        values = draw.rng.integers(low, high, prod(shape), wide, endpoint=True).astype(dtype)
        occurring = [int(value) for value in occurring if least <= value <= most]
    else:
        largest = float(home.finfo(dtype).max)
        occurring += [end for end in ends if not isfinite(end)]
        share = draw.rng.random(prod(shape))
        first, last = np.clip(ends, -largest, largest) if ends[0] != ends[1] else ends
        values = np.full_like(share, first) if first == last else first * (1 - share) + last * share
        with np.errstate(all="ignore"):
            values = values.astype(dtype)
    places = draw.rng.choice(values.size, min(values.size, len(occurring)), replace=False)
    with np.errstate(all="ignore"):
        values[places] = occurring[: len(places)]
    return values.reshape(shape)
