"""How a transpose is cut into tiles.

A *row* is a run along one output axis, the *cut axis*, with all the axes inside it, and so is
contiguous in the output. A tile is one row, or several along an outer axis, the *row axis*, where
that makes the reads of the input longer. One NDDMA gathers a tile, and one copy stores its rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt

import mcore
import mcore.asc as asc
from kernels.host import Array, core_count
from kernels.movement import host
from kernels.movement.axes import (
    NDDMA_LOOPS,
    Axis,
    Cut,
    cut_index,
    dense_strides,
    merged_axes,
    positions,
)

BUFFERS = 2
READ_BYTES = 512
"""GM serves shorter reads at a fraction of its bandwidth."""


@dataclass(frozen=True)
class Tiling:
    cores: int
    shape: tuple[int, ...]
    """The output's shape."""
    loops: tuple[Axis, ...]
    """The loops over tiles. The last two run over the pieces of `rows` and of `cut`."""
    rows: Cut
    cut: Cut
    inner: tuple[Axis, ...]
    """The axes inside the cut axis, which every row holds whole."""

    def __str__(self) -> str:
        cut = self.cut
        return (
            f"an axis of {cut.axis.length} cut in runs of {cut.run} (tail {cut.tail}); "
            f"{positions(self.loops)} tiles of {self.rows.run} x {cut.run * cut.axis.dst_stride} "
            "elements"
        )


def plan(
    x: Array,
    perm: Sequence[int],
    cores: int | None,
    chip: mcore.Chip,
    tile_bytes: int | None = None,
) -> Tiling:
    host.require_nddma("transpose", chip)
    cores, order = core_count(cores, chip), _permutation(perm, x.ndim)
    shape, strides = tuple(x.shape[axis] for axis in order), dense_strides(x.shape)
    axes = merged_axes(shape, [strides[axis] for axis in order])

    size = host.element_bytes(x)
    fits = host.buffer_bytes(tile_bytes, BUFFERS, chip) // size
    # A tile larger than one core's share would leave other cores idle.
    budget = min(fits, asc.ceildiv(x.size, cores))
    index, row_axis, rows = _tile(axes, budget, READ_BYTES // size)
    outer = [axis for axis in axes[:index] if axis is not row_axis]
    inner = tuple(axes[index + 1 :])
    row_cut = Cut.evenly(row_axis, rows, 1, 1)
    longest = fits // (row_cut.run * positions(inner))
    cut = Cut.evenly(axes[index], longest, positions([*outer, row_cut.pieces]), cores)
    return Tiling(cores, shape, (*outer, row_cut.pieces, cut.pieces), row_cut, cut, inner)


def _tile(axes: Sequence[Axis], budget: int, long_read: int) -> tuple[int, Axis, int]:
    """The index of the cut axis, the row axis, and the most rows in a tile of `budget` elements."""
    index = cut_index(axes, budget)
    # Reads end at the input's innermost axis that a row does not hold whole.
    at = min(range(index + 1), key=lambda at: axes[at].src_stride)
    length, read, _ = axes[at]
    held = budget // axes[index].dst_stride if at == index else 1
    # More rows make each shorter, so reads never grow longer than writes.
    rows = min(length, asc.ceildiv(long_read, read), isqrt(budget // read))
    if rows > held and (inside := axes[at + 1 :]):
        narrower = at + 1 + cut_index(inside, budget // rows, NDDMA_LOOPS - 1)
        if all(axis.src_stride > read for axis in axes[at + 1 : narrower + 1]):
            return narrower, axes[at], rows
    return index, Axis(1, 0, 0), 1


def _permutation(perm: Sequence[int], rank: int) -> list[int]:
    if not 1 <= rank <= host.MAX_RANK:
        raise ValueError(f"transpose takes 1 to {host.MAX_RANK} axes, and x has {rank}")
    given = host.integers("perm", perm)
    order = [axis + rank if axis < 0 else axis for axis in given]
    if sorted(order) != list(range(rank)):
        raise ValueError(f"perm {given} does not name each of the {rank} axes of x once")
    return order
