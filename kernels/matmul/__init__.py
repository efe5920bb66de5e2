"""Matmul: an M-by-K matrix times a K-by-N one, summed in float32."""

from typing import Any

import numpy as np

import mcore
from kernels import host
from kernels.matmul.kernel import matmul_kernel
from kernels.matmul.reference import reference, tolerance
from kernels.matmul.tiling import plan


def matmul(
    a: host.Array,
    b: host.Array,
    *,
    cores: int | None = None,
    device: mcore.Device | None = None,
    **tile: int,
) -> host.Array:
    """`a @ b` as float32, for float16 or bfloat16. `tile_m`, `tile_n` and `tile_k` set the tile."""
    a, b = np.asarray(a, order="C"), np.asarray(b, order="C")
    device = device or mcore.current_device()
    tiling = plan(a, b, cores, device.chip, **tile)
    c = device.empty((tiling.m, tiling.n), np.float32)
    if tiling.k:
        device.launch(matmul_kernel, tiling.cores, a, b, c, tiling)
    else:
        c.fill(0)
    return c


def _inputs(draw: mcore.testing.Draw, shape: tuple[int, ...], dtype: str) -> dict[str, host.Array]:
    if len(shape) != 3:
        raise ValueError(f"the shape of a matmul is M, N and K, not {shape}")
    m, n, k = shape
    return {"a": draw((m, k), dtype), "b": draw((k, n), dtype)}


def _strategy() -> Any:
    from hypothesis import strategies as st

    side, tile = st.integers(1, 150), st.sampled_from([16, 48, 64])
    return st.fixed_dictionaries(
        {"shape": st.tuples(side, side, side), "dtype": st.sampled_from(["float16", "bfloat16"])},
        optional={"tile_m": tile, "tile_n": tile, "tile_k": tile},
    )


OPERATOR = mcore.Operator(
    matmul,
    reference,
    {
        "square": {"shape": (1024, 1024, 1024), "dtype": "float16"},
        "ragged": {"shape": (129, 300, 70), "dtype": "float16"},
        "one_row": {"shape": (1, 1000, 512), "dtype": "bfloat16"},
    },
    inputs=_inputs,
    outputs=("c",),
    tunables={"tile_m": int, "tile_n": int, "tile_k": int},
    tolerance=tolerance,
    core_kind="cube",
    tiling=plan,
    strategy=_strategy,
)
