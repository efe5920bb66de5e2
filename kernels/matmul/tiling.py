"""How a product is cut into tiles."""

from dataclasses import dataclass

import mcore
from kernels import host
from kernels.fractals import SIDE

BUFFERS = 2


@dataclass(frozen=True)
class Tiling:
    m: int
    n: int
    k: int
    tile_m: int
    tile_n: int
    tile_k: int
    cores: int
    result_buffers: int
    """Two where L0C has room, so that one tile is stored while the next is summed."""
    arch: mcore.Arch

    def __str__(self) -> str:
        return f"tiles of {self.tile_m} x {self.tile_n} x {self.tile_k}"


def plan(
    a: host.Array,
    b: host.Array,
    cores: int | None,
    chip: mcore.Chip,
    tile_m: int = 128,
    tile_n: int = 256,
    tile_k: int = 64,
) -> Tiling:
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(f"a is M x K and b is K x N, but they are {a.shape} and {b.shape}")
    if a.dtype != b.dtype or a.dtype.name not in ("float16", "bfloat16"):
        raise TypeError(f"a and b are both float16 or both bfloat16, not {a.dtype} and {b.dtype}")
    if any(size < 1 or size % SIDE for size in (tile_m, tile_n, tile_k)):
        raise ValueError(f"a tile's sides are multiples of 16, not {tile_m}, {tile_n} and {tile_k}")
    result_bytes = tile_m * tile_n * 4
    for memory, needed in (
        ("L0A", BUFFERS * tile_m * tile_k * a.itemsize),
        ("L0B", BUFFERS * tile_k * tile_n * b.itemsize),
        ("L0C", result_bytes),
    ):
        if needed > chip.capacity(memory):
            raise ValueError(
                f"tiles of {tile_m} x {tile_n} x {tile_k} need {needed} bytes of {memory}, and "
                f"{chip.name} has {chip.capacity(memory)}"
            )
    (m, k), n = a.shape, b.shape[1]
    cores = host.core_count(cores, chip, "cube")
    result_buffers = min(BUFFERS, chip.l0c_bytes // result_bytes)
    return Tiling(m, n, k, tile_m, tile_n, tile_k, cores, result_buffers, chip.arch)
