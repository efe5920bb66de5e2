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

    shapes, steps = strategies.shapes(5, 3000), st.integers(1, 4)

    def any_slice(draw: Any, n: int) -> tuple[int, int, int]:
        """Mostly the greater part of an axis, since free bounds often leave nothing."""
        form = draw(st.sampled_from(("run", "forwards", "backwards", "whole", "free")))
        if form == "whole":
            return 0, n, draw(steps)
        if form == "free":
            bounds = st.integers(-n - 2, n + 2)
            return draw(bounds), draw(bounds), draw(st.sampled_from((1, 2, -1, -3)))
        margins = st.integers(0, n // 3)
        low, high = draw(margins), n - draw(margins)
        if form == "backwards":
            return high, low - n - 1, -draw(steps)
        return low, high, 1 if form == "run" else draw(steps)

    @st.composite
    def cases(draw: Any) -> Any:
        shape = draw(shapes)
        begin, end, strides = zip(*[any_slice(draw, n) for n in shape])
        case = strategies.copy_case(draw, shape, 4 * prod(shape))
        return case | {"begin": begin, "end": end, "strides": strides}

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
