"""How rows are padded and grouped into tiles."""

from dataclasses import dataclass
from math import prod

import mcore
from kernels import host

LANES = 64
"""float32 elements in a repeat."""
BLOCK_LANES = 8
MAX_WIDTH = LANES * LANES
"""Two reductions in a row shrink this many elements to one."""
TILE_ELEMENTS = 8192


@dataclass(frozen=True)
class Tiling:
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


def plan(
    x: host.Array, cores: int | None, chip: mcore.Chip, tile_rows: int | None = None
) -> Tiling:
    if x.dtype.name not in ("float32", "float16"):
        raise TypeError(f"x is float32 or float16, not {x.dtype}")
    if not x.ndim or x.shape[-1] > MAX_WIDTH:
        raise ValueError(f"x has rows of at most {MAX_WIDTH} elements, but its shape is {x.shape}")
    rows, width, cores = prod(x.shape[:-1]), x.shape[-1], host.core_count(cores, chip)
    group = BLOCK_LANES if width <= BLOCK_LANES * LANES else LANES
    unit = group * BLOCK_LANES
    pitch = max(-(-width // unit), 1) * unit
    most = TILE_ELEMENTS // pitch
    if tile_rows is None:
        tile_rows = max(min(most, -(-rows // cores)), 1)
    elif not 1 <= tile_rows <= most:
        raise ValueError(f"tile_rows is {tile_rows}, and a tile holds 1 to {most} rows of {width}")
    return Tiling(rows, width, group, pitch, tile_rows, cores)
