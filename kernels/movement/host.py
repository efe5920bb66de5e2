"""The host's side of a copy: checking its arguments, and launching it."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import mcore
from kernels.host import Array
from mcore.testing import Draw

BLOCK = 32
MAX_RANK = 8
MAX_TILE_BYTES = (1 << 20) - BLOCK
"""NDDMA counts elements in 20 bits."""


def integers(name: str, values: Iterable[Any], or_none: bool = False) -> tuple[Any, ...]:
    try:
        return tuple(None if or_none and n is None else operator.index(n) for n in values)
    except TypeError:
        raise TypeError(f"{name} is a sequence of integers, not {values!r}") from None


def element_bytes(x: Array) -> int:
    if x.itemsize not in (1, 2, 4, 8) or x.dtype.hasobject:
        raise TypeError(f"elements are plain values of 1, 2, 4 or 8 bytes, and {x.dtype} is not")
    return x.itemsize


def buffer_bytes(tile_bytes: int | None, buffers: int, chip: mcore.Chip) -> int:
    """The size of each of a kernel's buffers in whole blocks: `tile_bytes`, or its part of UB."""
    most = min(chip.ub_bytes // buffers, MAX_TILE_BYTES)
    if tile_bytes is not None and not BLOCK <= tile_bytes <= most:
        raise ValueError(f"tile_bytes is {tile_bytes}, and {chip.name} allows {BLOCK} to {most}")
    return (tile_bytes or most) // BLOCK * BLOCK


def require_nddma(name: str, chip: mcore.Chip) -> None:
    if not chip.arch.nd_dma:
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
