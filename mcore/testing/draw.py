"""Seeded random inputs."""

import re
import sys
from collections.abc import Collection, Sequence
from functools import cached_property
from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from mcore.chip import MIB
from mcore.numerics.host_arrays import numpy_type
from mcore.region import Array
from mcore.runtime.gm.arguments import SMALL_BYTES
from mcore.runtime.system.limits import available_memory

_GAMMA = 0x9E3779B97F4A7C15
_PIECE = 1 << 13
_DTYPES = {
    "bool": "bool",
    **{f"{kind}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"{kind}{bits}": f"float{bits}" for kind in ("float", "fp", "f") for bits in (16, 32, 64)},
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "int": "int32",
    "long": "int64",
    "bfloat16": "bfloat16",
    "bf16": "bfloat16",
}


def type_named(text: str, others: Collection[str] = ()) -> str:
    """numpy's name for a type, as numpy, torch, C++ or CANN spell it, or else one of `others`."""
    name = re.sub(r"^(np\.|numpy\.|torch\.|asc\.|dt_|acl_)|_t$", "", text.strip().lower())
    known = {re.sub("fnu?$", "", each): each for each in others} | {each: each for each in others}
    if name not in (known := known | _DTYPES):
        usual = ", ".join(dict.fromkeys(_DTYPES.values()))
        raise ValueError(f"unknown dtype {text!r}; choose from {usual}")
    return known[name]


def _element_type(dtype: Any) -> np.dtype[Any]:
    """Like `numpy.dtype`, but it also knows "bfloat16" and the kernel language's types."""
    named = numpy_type("bfloat16") if str(dtype) == "bfloat16" else None
    return np.dtype(getattr(dtype, "storage", dtype)) if named is None else named


def _sizes(shape: Sequence[int]) -> list[int]:
    sizes = list(shape) if np.iterable(shape) else [shape]
    if not all(isinstance(n, Integral) and 0 <= int(n) <= sys.maxsize for n in sizes):
        raise ValueError(f"an input would have shape {shape}, and no array has such a size")
    return list(map(int, sizes))


def _reserve(shape: Sequence[int], element: np.dtype[Any]) -> int:
    """The array's bytes, if there is room for it, for its copy in GM and for a result as large."""
    size = prod(_sizes(shape)) * element.itemsize
    require_memory(3 * size, f"an input of shape {shape}")
    return size


def require_memory(size: int, purpose: str) -> None:
    """Refuse now what would otherwise end in the out-of-memory killer."""
    if size > 64 * MIB and size > (available := available_memory()):
        raise MemoryError(
            f"{purpose} needs {size // MIB:,} MiB, but this machine has only "
            f"{available // MIB:,} MiB available"
        )


class Draw:
    """Makes the arrays of one case. The same seed gives the same arrays."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        self._state = seed

    @cached_property
    def rng(self) -> "np.random.Generator":
        """For any distribution that the methods lack."""
        return np.random.default_rng([self.seed, 1])

    @cached_property
    def _arrays(self) -> "np.random.Generator":
        """A stream apart from `rng`, so that `Blank` gets the same lengths from that."""
        return np.random.default_rng(self.seed)

    def __call__(self, shape: Sequence[int], dtype: Any, scale: float = 1.0) -> Array:
        """Standard normal floats times `scale`, integers within 100 of zero, or booleans."""
        element = _element_type(dtype)
        _reserve(shape, element)
        if element.kind in "biu":
            low, high = {"b": (0, 1), "i": (-100, 100), "u": (0, 100)}[element.kind]
            return self._arrays.integers(low, high, shape, element, endpoint=True)
        values = self._arrays.standard_normal(shape, np.float32)
        values *= scale
        return values.astype(element, copy=False)

    def bits(self, shape: Sequence[int], dtype: Any) -> Array:
        """Any bit patterns, NaNs included: for an operator that only moves its elements."""
        element = _element_type(dtype)
        size = _reserve(shape, element)
        values = self._words(-(-size // 8)).view(np.uint8)[:size]
        if element.kind == "b":
            values &= 1
        return values.view(element).reshape(shape)

    def _words(self, count: int) -> Array:
        """SplitMix64, in pieces that stay in cache. Importing numpy.random takes longer."""
        words = np.empty(count, np.uint64)
        steps = np.arange(1, min(count, _PIECE) + 1, dtype=np.uint64) * _GAMMA
        for at in range(0, count, _PIECE):
            piece = words[at : at + _PIECE]
            np.add(steps[: len(piece)], self._state % 2**64, out=piece)
            self._state += len(piece) * _GAMMA
            for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
                piece ^= piece >> shift
                piece *= factor
            piece ^= piece >> 31
        return words


class Blank(Draw):
    """For a run without arithmetic: large arrays are zeros, which take no memory until written."""

    def __call__(self, shape: Sequence[int], dtype: Any, scale: float = 1.0) -> Array:
        zeros = np.zeros(_sizes(shape), _element_type(dtype))
        return zeros if zeros.nbytes > SMALL_BYTES else super().__call__(shape, dtype, scale)

    def bits(self, shape: Sequence[int], dtype: Any) -> Array:
        zeros = np.zeros(_sizes(shape), _element_type(dtype))
        return zeros if zeros.nbytes > SMALL_BYTES else super().bits(shape, dtype)
