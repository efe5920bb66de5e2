"""Softmax along the last axis."""

from typing import Any

import numpy as np

import mcore
from kernels import host
from kernels.softmax.kernel import softmax_kernel
from kernels.softmax.long_rows import long_rows_kernel
from kernels.softmax.reference import reference, tolerance
from kernels.softmax.tiling import LONG_TILE_ELEMENTS, SHORT_WIDTH, LongRows, plan


def softmax(
    x: host.Array,
    *,
    cores: int | None = None,
    device: mcore.Device | None = None,
    tile_rows: int | None = None,
) -> host.Array:
    """The softmax of each row of float32 or float16 values, computed in float32."""
    x, device = np.asarray(x, order="C"), device or mcore.current_device()
    tiling = plan(x, cores, device.chip, tile_rows)
    y = device.empty(x.shape, x.dtype)
    if x.size:
        kernel = long_rows_kernel if isinstance(tiling, LongRows) else softmax_kernel
        device.launch(kernel, tiling.cores, x, y, tiling)
    return y


def _strategy() -> Any:
    from hypothesis import strategies as st

    widths = st.integers(1, 80) | st.integers(500, 530) | st.integers(1, SHORT_WIDTH)
    dtypes = st.sampled_from(["float32", "float16"])
    short = st.fixed_dictionaries(
        {"shape": st.tuples(st.integers(1, 40), widths), "dtype": dtypes},
        optional={"tile_rows": st.integers(1, 2)},
    )
    long_widths = st.integers(SHORT_WIDTH + 1, 3 * LONG_TILE_ELEMENTS)
    return short | st.fixed_dictionaries(
        {"shape": st.tuples(st.integers(1, 4), long_widths), "dtype": dtypes}
    )


OPERATOR = mcore.Operator(
    softmax,
    reference,
    {
        "attention": {"shape": (4096, 1024), "dtype": "float32"},
        "classes": {"shape": (255, 1000), "dtype": "float16"},
        "vocabulary": {"shape": (4, 128256), "dtype": "float16"},
        "narrow": {"shape": (3, 1001, 7), "dtype": "float32"},
    },
    inputs=lambda draw, shape, dtype: {"x": draw(shape, dtype, scale=3)},
    tunables={"tile_rows": int},
    tolerance=tolerance,
    tiling=plan,
    strategy=_strategy,
)
