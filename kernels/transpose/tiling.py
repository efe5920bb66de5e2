"""How a transpose is cut into tiles.

A tile is a run along one output axis, the *cut axis*, with all of the at most four axes inside it.
One NDDMA gathers it from the input, and it is contiguous in the output.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import mcore
import mcore.asc as asc
from kernels.movement import host
from kernels.movement.axes import Axis, Cut, cut_index, dense_strides, merged_axes, positions

BUFFERS = 2
TILE_BYTES = 64 * 1024


@dataclass(frozen=True)
class Tiling:
    cores: int
    shape: tuple[int, ...]
    """The output's shape."""
    outer: tuple[Axis, ...]
    """The merged output axes outside the cut axis."""
    cut: Cut
    inner: tuple[Axis, ...]

    def __str__(self) -> str:
        lengths = [axis.length for axis in (*self.outer, self.cut.axis, *self.inner)]
        return (
            f"output merged to {lengths}, axis {len(self.outer)} cut in runs of {self.cut.run} "
            f"(tail {self.cut.tail}); {positions([*self.outer, self.cut.pieces])} tiles of "
            f"{self.cut.run * positions(self.inner)} elements"
        )


def plan(
    x: host.Array,
    perm: Sequence[int],
    cores: int | None,
    chip: mcore.Chip,
    tile_bytes: int | None = None,
) -> Tiling:
    host.require_nddma("transpose", chip)
    cores, order = host.core_count(cores, chip), _permutation(perm, x.ndim)
    shape, strides = tuple(x.shape[axis] for axis in order), dense_strides(x.shape)
    axes = merged_axes(shape, [strides[axis] for axis in order])

    fits = host.buffer_bytes(tile_bytes, TILE_BYTES, BUFFERS, chip) // host.element_bytes(x)
    # A tile larger than one core's share would leave other cores idle.
    index = cut_index(axes, min(fits, asc.ceildiv(x.size, cores)))
    outer, inner = tuple(axes[:index]), tuple(axes[index + 1 :])
    cut = Cut.evenly(axes[index], fits // positions(inner), cores // positions(outer))
    return Tiling(cores, shape, outer, cut, inner)


def _permutation(perm: Sequence[int], rank: int) -> list[int]:
    if not 1 <= rank <= host.MAX_RANK:
        raise ValueError(f"transpose takes 1 to {host.MAX_RANK} axes, and x has {rank}")
    given = host.integers("perm", perm)
    order = [axis + rank if axis < 0 else axis for axis in given]
    if sorted(order) != list(range(rank)):
        raise ValueError(f"perm {given} does not name each of the {rank} axes of x once")
    return order
