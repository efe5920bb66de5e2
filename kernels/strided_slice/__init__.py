"""Strided slicing: `x[begin[0]:end[0]:strides[0], ...]`, by Python's rules."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

import mcore
from kernels.host import Array, named_cases
from kernels.movement import host, strategies
from kernels.strided_slice.kernel import strided_slice_kernel
from kernels.strided_slice.reference import reference
from kernels.strided_slice.tiling import plan


def strided_slice(
    x: Array,
    begin: Sequence[int | None],
    end: Sequence[int | None],
    strides: Sequence[int],
    *,
    cores: int | None = None,
    device: mcore.Device | None = None,
    tile_bytes: int | None = None,
) -> Array:
    """Slice the leading axes of `x`. Bounds may be negative, out of range or None."""
    x, device = np.asarray(x), device or mcore.current_device("Ascend910B1")
    tiling = plan(x, begin, end, strides, cores, device.chip, tile_bytes)
    return host.launch_copy(strided_slice_kernel, x, tiling.shape, tiling, device)


def _strategy() -> Any:
    from hypothesis import strategies as st

    def slices(n: int) -> Any:
        step, bound = st.integers(1, 4), st.integers(-n - 2, n + 2)
        low, high = st.integers(0, n // 3), st.integers(n - n // 3, n)
        return st.one_of(
            st.tuples(low, high, st.just(1)),
            st.tuples(low, high, step),
            st.tuples(high, low.map(lambda i: i - n - 1), step.map(int.__neg__)),
            st.tuples(st.just(0), st.just(n), step),
            st.tuples(bound, bound, st.sampled_from([1, 2, -1, -3])),
        )

    @st.composite
    def cases(draw: Any) -> Any:
        shape = draw(strategies.shapes(5, 3000))
        begin, end, strides = zip(*[draw(slices(n)) for n in shape])
        return draw(strategies.cases(shape, 4 * prod(shape))) | {
            "begin": begin,
            "end": end,
            "strides": strides,
        }

    return cases()


OPERATOR = mcore.Operator(
    strided_slice,
    reference,
    named_cases(__file__),
    default="yolov5_focus",
    inputs=host.any_bits,
    fit=lambda shape: {"begin": (0,) * len(shape), "end": shape, "strides": (2,) * len(shape)},
    tunables={"tile_bytes": int},
    tolerance=(0, 0),
    tiling=plan,
    strategy=_strategy,
)
