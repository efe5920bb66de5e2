"""How rows are padded and grouped into tiles, or cut into them."""

from dataclasses import dataclass
from math import prod

import mcore
from kernels import host

LANES = 64
"""float32 elements in a repeat."""
BLOCK_LANES = 8
SHORT_WIDTH = LANES * LANES
"""Two reductions, one after the other, shrink this many elements to one."""
TILE_ELEMENTS = 8192
LONG_TILE_ELEMENTS = 7168
"""The kernel for long rows has six float32 buffers of this size, and UB may be 192 KiB."""


@dataclass(frozen=True)
class ShortRows:
    """A tile holds one or more whole rows."""

    rows: int
    width: int
    group: int
    """The neighbours that the first reduction combines: a block of them, or a repeat."""
    pitch: int
    """A padded row's length, such that its partial results fill whole blocks."""
    tile_rows: int
    cores: int

    def __str__(self) -> str:
        return f"tiles of {self.tile_rows} rows padded to {self.pitch}, on {self.cores} cores"


@dataclass(frozen=True)
class LongRows:
    """A tile holds a part of one row."""

    rows: int
    width: int
    tile: int
    cores: int

    def __str__(self) -> str:
        return f"rows in tiles of {self.tile} elements, on {self.cores} cores"


def plan(
    x: host.Array, cores: int | None, chip: mcore.Chip, tile_rows: int | None = None
) -> ShortRows | LongRows:
    if x.dtype.name not in ("float32", "float16"):
        raise TypeError(f"x is float32 or float16, not {x.dtype}")
    if not x.ndim:
        raise ValueError("x is a scalar, and has no last axis")
    rows, width, cores = prod(x.shape[:-1]), x.shape[-1], host.core_count(cores, chip)
    group = BLOCK_LANES if width <= BLOCK_LANES * LANES else LANES
    unit = group * BLOCK_LANES
    pitch = max(-(-width // unit), 1) * unit
    most = max(TILE_ELEMENTS // pitch, 1)
    if tile_rows is None:
        tile_rows = max(min(most, -(-rows // cores)), 1)
    elif not 1 <= tile_rows <= most:
        raise ValueError(f"tile_rows is {tile_rows}, and a tile holds 1 to {most} rows of {width}")
    if width > SHORT_WIDTH:
        return LongRows(rows, width, LONG_TILE_ELEMENTS, cores)
    return ShortRows(rows, width, group, pitch, tile_rows, cores)
