"""The layouts of the cube's matrices.

A fractal is 16 rows of one block each. In L0A a row is one m, in L0B one n, and in both a block
runs along k. In L0C a row is one m and holds 16 four-byte results.
"""

from collections.abc import Callable
from functools import lru_cache
from math import prod

import numpy as np

from mcore.arch import Arch
from mcore.chip import BLOCK
from mcore.region import Array

SIDE = 16
"""Rows in a fractal."""

FRACTAL = SIDE * BLOCK
"""Bytes in a fractal of L1, L0A or L0B."""

RESULT_ROW = SIDE * 4
RESULT_FRACTAL = SIDE * RESULT_ROW
"""Bytes in a fractal of L0C."""


def fractals(rows: int) -> int:
    """How many fractals hold that many rows."""
    return -(-rows // SIDE)


def padded(count: int, unit: int = SIDE) -> int:
    """`count` rounded up to a multiple of `unit`."""
    return count + -count % unit


def operand_pitches(memory: str, arch: Arch, rows: int, blocks: int) -> tuple[int, int]:
    """Bytes to the next 16 rows, and to the next block along k, of a matrix in L0A or L0B.

    The 910B's L0A is ZZ, with fractals in order along k. L0B (ZN) and the 950's L0A (NZ) have them
    in order along the rows.
    """
    if memory == "L0A" and arch.zz_l0a:
        return blocks * FRACTAL, FRACTAL
    return FRACTAL, fractals(rows) * FRACTAL


@lru_cache(maxsize=256)
def swapper(shape: tuple[int, ...]) -> Callable[[Array, Array | None], Array]:
    """What copies an array of this shape with its two middle axes swapped, to `out` if given.

    That turns rows of blocks into fractals and back. numpy's own copy would call `memmove` for
    each block, and take four times as long.
    """
    *blocks, width = shape
    order = np.arange(prod(blocks)).reshape(blocks).swapaxes(1, 2).copy()
    return lambda values, out: values.reshape(-1, width).take(order, 0, out, "wrap")
