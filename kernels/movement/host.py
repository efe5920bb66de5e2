"""The host's side of a copy: checking its arguments, and launching it."""

import operator
from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

import numpy as np

import mcore
from kernels.host import Array as Array
from kernels.host import core_count as core_count
from kernels.host import named_cases as named_cases
from mcore.testing import Draw

BLOCK = 32
MAX_RANK = 8
DTYPES = ("float32", "float16", "int8", "int64")
"""A type of each size, for random cases."""


def integers(name: str, values: Iterable[Any], or_none: bool = False) -> tuple[Any, ...]:
    try:
        return tuple(None if or_none and n is None else operator.index(n) for n in values)
    except TypeError:
        raise TypeError(f"{name} is a sequence of integers, not {values!r}") from None


def element_bytes(x: Array) -> int:
    if x.itemsize not in (1, 2, 4, 8) or x.dtype.hasobject:
        raise TypeError(f"elements are plain values of 1, 2, 4 or 8 bytes, and {x.dtype} is not")
    return x.itemsize


def buffer_bytes(tile_bytes: int | None, usual: int, buffers: int, chip: mcore.Chip) -> int:
    """The size of each of a kernel's buffers: `tile_bytes` in whole blocks, if it is given."""
    most = chip.ub_bytes // buffers
    if tile_bytes is not None and not BLOCK <= tile_bytes <= most:
        raise ValueError(f"tile_bytes is {tile_bytes}, and {chip.name} allows {BLOCK} to {most}")
    return (tile_bytes or min(usual, most)) // BLOCK * BLOCK


def require_nddma(name: str, chip: mcore.Chip) -> None:
    if chip.arch != 3510:
        raise ValueError(f"{name} needs NDDMA, which {chip.name} lacks; use Ascend950PR_9599")


def launch_copy(
    kernel: Any, x: Array, shape: Sequence[int], tiling: Any, device: mcore.Device
) -> Array:
    """Run `kernel(x, y, tiling)` and return `y`, which lives in GM.

    A copy cares only for the size of its elements, so the kernel sees them as unsigned integers.
    """
    bits = np.dtype(f"uint{8 * x.itemsize}")
    y = device.empty(shape, bits)
    device.launch(kernel, tiling.cores, np.ascontiguousarray(x).view(bits), y, tiling)
    return y.view(x.dtype)


def any_bits(draw: Draw, shape: Sequence[int], dtype: str) -> dict[str, Array]:
    return {"x": draw.bits(shape, dtype)}


def shapes(max_rank: int, max_elements: int = 10_000) -> Any:
    """A Hypothesis strategy of shapes: mostly short axes, with now and then a long one."""
    from hypothesis import strategies as st

    def limit(lengths: list[int]) -> tuple[int, ...]:
        shape: list[int] = []
        for length in lengths:
            shape.append(min(length, max_elements // prod(shape)))
        return tuple(shape)

    lengths = st.one_of(st.integers(1, 4), st.integers(2, 9), st.integers(1, 300))
    return st.lists(lengths, min_size=1, max_size=max_rank).map(limit)


def cases(shape: Sequence[int], elements: int, **attributes: Any) -> Any:
    """A Hypothesis strategy of cases of one shape, some with tiles far smaller than `elements`."""
    from hypothesis import strategies as st

    sizes = st.sampled_from([1, 8]).map(lambda n: (elements // (BLOCK * n) + 1) * BLOCK)
    return st.fixed_dictionaries(
        {"shape": st.just(shape), "dtype": st.sampled_from(DTYPES), **attributes},
        optional={"tile_bytes": sizes},
    )
