"""Broadcasting by numpy's rules."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

import mcore
from kernels.broadcast_to.kernel import broadcast_kernel
from kernels.broadcast_to.reference import reference
from kernels.broadcast_to.tiling import BLOCK_AXES, DOUBLE_MODES, plan
from kernels.host import Array, named_cases
from kernels.movement import host, strategies

CHIP = "Ascend950PR_9599"


def broadcast_to(
    x: Array,
    shape: Sequence[int],
    *,
    cores: int | None = None,
    device: mcore.Device | None = None,
    tile_bytes: int | None = None,
    block_axis: str | None = None,
    double_mode: str | None = None,
) -> Array:
    """Repeat `x` along new leading axes and its axes of length 1, to a shape of up to 8 axes."""
    x, device = np.asarray(x), device or mcore.current_device(CHIP)
    tiling = plan(x, shape, cores, device.chip, tile_bytes, block_axis, double_mode)
    return host.launch_copy(broadcast_kernel, x, tiling.shape, tiling, device)


def _run(x: Array, to: Sequence[int], cores: int, device: mcore.Device, **tunables: Any) -> Array:
    """A case's `shape` is the input's, so the new shape goes by the name `to`."""
    return broadcast_to(x, to, cores=cores, device=device, **tunables)


def _strategy() -> Any:
    from hypothesis import strategies as st

    shapes = strategies.shapes(host.MAX_RANK)
    forced = [
        {"block_axis": a, "double_mode": b} for a in BLOCK_AXES for b in DOUBLE_MODES if a != b
    ]
    splits = st.just(dict[str, str]()) | st.sampled_from(forced)

    @st.composite
    def cases(draw: Any) -> Any:
        to = draw(shapes)
        kept = to[draw(st.integers(0, len(to) - 1)) :]
        shape = tuple(1 if draw(st.booleans()) else n for n in kept)
        return strategies.copy_case(draw, shape, prod(to)) | {"to": to} | draw(splits)

    return cases()


OPERATOR = mcore.Operator(
    _run,
    reference,
    named_cases(__file__),
    default="mamba2_groups_to_heads",
    inputs=host.any_bits,
    fit=lambda shape: {
        "to": tuple(4 if n == 1 else n for n in (shape if 1 in shape else (1, *shape)))
    },
    tunables={"tile_bytes": int, "block_axis": BLOCK_AXES, "double_mode": DOUBLE_MODES},
    tolerance=(0, 0),
    chips=[CHIP],
    tiling=plan,
    strategy=_strategy,
)
