"""Transpose: output axis i is input axis `perm[i]`."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

import mcore
from kernels.host import Array, named_cases
from kernels.movement import host, strategies
from kernels.transpose.kernel import transpose_kernel
from kernels.transpose.reference import reference
from kernels.transpose.tiling import plan

CHIP = "Ascend950PR_9599"


def transpose(
    x: Array,
    perm: Sequence[int],
    *,
    cores: int | None = None,
    device: mcore.Device | None = None,
    tile_bytes: int | None = None,
) -> Array:
    """Permute the 1 to 8 axes of `x`. Negative entries of `perm` count from the end."""
    x, device = np.asarray(x), device or mcore.current_device(CHIP)
    tiling = plan(x, perm, cores, device.chip, tile_bytes)
    return host.launch_copy(transpose_kernel, x, tiling.shape, tiling, device)


def _strategy() -> Any:
    from hypothesis import strategies as st

    shapes = strategies.shapes(host.MAX_RANK)

    @st.composite
    def cases(draw: Any) -> Any:
        shape = draw(shapes)
        perm = tuple(draw(st.permutations(range(len(shape)))))
        return strategies.copy_case(draw, shape, prod(shape)) | {"perm": perm}

    return cases()


OPERATOR = mcore.Operator(
    transpose,
    reference,
    named_cases(__file__),
    default="videomae_patchify",
    inputs=host.any_bits,
    fit=lambda shape: {"perm": tuple(reversed(range(len(shape))))},
    tunables={"tile_bytes": int},
    tolerance=(0, 0),
    chips=[CHIP],
    tiling=plan,
    strategy=_strategy,
)
