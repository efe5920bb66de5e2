"""Hypothesis strategies for random copies. Hypothesis loads only when one is built.

Building a strategy costs more than drawing from it, so a case is put together from simple draws.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

from kernels.movement.host import BLOCK

DTYPES = ("float32", "float16", "int8", "int64")
"""A type of each size."""


def shapes(max_rank: int, max_elements: int = 10_000) -> Any:
    """Mostly short axes, with now and then a long one."""
    from hypothesis import strategies as st

    def limit(lengths: list[int]) -> tuple[int, ...]:
        shape: list[int] = []
        for length in lengths:
            shape.append(min(length, max_elements // prod(shape)))
        return tuple(shape)

    lengths = st.one_of(st.integers(1, 4), st.integers(2, 9), st.integers(1, 300))
    return st.lists(lengths, min_size=1, max_size=max_rank).map(limit)


def copy_case(draw: Any, shape: Sequence[int], elements: int) -> dict[str, Any]:
    """A case of one shape with any type, and at times with tiles far smaller than `elements`."""
    from hypothesis import strategies as st

    case = {"shape": shape, "dtype": draw(st.sampled_from(DTYPES))}
    if parts := draw(st.sampled_from((0, 1, 8))):
        case["tile_bytes"] = (elements // (BLOCK * parts) + 1) * BLOCK
    return case
