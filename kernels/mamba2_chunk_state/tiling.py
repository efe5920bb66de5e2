"""How the work is cut into units and slots, and shared among the blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import mcore
from kernels import host
from kernels.fractals import ceil_div, steps

HEADS = 8
"""Heads in a unit: their float32 weights for one token fill one block."""
WIDTH = 64
"""Columns of N in a slot, and of P in a tile of results."""
DEPTH = 256
"""Tokens that the cube sums in one step."""
ROWS = 128
"""Tokens that a vector core scales in one pass."""
SLOTS = 3
RING_FLAG = 0
"""The cross-core flag. It counts free slots on the vector cores, and full ones on the cube core."""


class Slot(NamedTuple):
    """What one slot of the ring holds: the scaled `bt` of a few heads and a few columns of N."""

    offset: int
    """Where it is in the ring, which is float16 of shape [SLOTS, blocks, HEADS, L, WIDTH]."""
    chunk: int
    head: int
    heads: int
    column: int
    columns: int


@dataclass(frozen=True)
class Tiling:
    chunks: int
    """Of all sequences together."""
    L: int
    H: int
    G: int
    N: int
    P: int
    blocks: int
    arch: mcore.Arch

    @property
    def ring_shape(self) -> tuple[int, ...]:
        return SLOTS, self.blocks, HEADS, self.L, WIDTH

    @property
    def units(self) -> int:
        return self.chunks * ceil_div(self.H, HEADS)

    def slots(self, block: int) -> Iterator[Slot]:
        """The slots of a block, in the order in which all three of its cores go through them."""
        head_steps, count = steps(self.H, HEADS), 0
        first, last = (ceil_div(self.units * each, self.blocks) for each in (block, block + 1))
        for unit in range(first, last):
            chunk, heads = divmod(unit, len(head_steps))
            for columns in steps(self.N, WIDTH):
                offset = (count % SLOTS * self.blocks + block) * HEADS * self.L * WIDTH
                yield Slot(offset, chunk, *head_steps[heads], *columns)
                count += 1

    def __str__(self) -> str:
        return f"units of one chunk and up to {HEADS} heads, {self.units} in all"


def plan(
    dtout: host.Array,
    dacs: host.Array,
    bt: host.Array,
    xt: host.Array,
    cores: int | None,
    chip: mcore.Chip,
) -> Tiling:
    for name, array, dtype, axes in (
        ("dtout", dtout, "float32", "BCLH"),
        ("dacs", dacs, "float32", "BCLH"),
        ("bt", bt, "float16", "BCLGN"),
        ("xt", xt, "float16", "BCLHP"),
    ):
        if array.dtype != dtype:
            raise TypeError(f"{name} must be {dtype}, not {array.dtype}")
        shared = 3 if name == "bt" else 4
        if array.ndim != len(axes) or array.shape[:shared] != dtout.shape[:shared]:
            raise ValueError(
                f"{name} has the axes [{', '.join(axes)}], but its shape is {array.shape}"
                + ("" if array is dtout else f" where dtout's is {dtout.shape}")
            )
        if 0 in array.shape:
            raise ValueError(f"{name} has shape {array.shape}, and no axis may be empty")
    B, C, L, H, P = xt.shape
    G, N = bt.shape[3:]
    if H % G:
        raise ValueError(f"the {G} groups of bt must divide the {H} heads")
    return Tiling(B * C, L, H, G, N, P, host.core_count(cores, chip, "cube"), chip.arch)
