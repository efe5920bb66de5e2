"""How a broadcast is cut into tiles, and its loops dealt to cores.

After merging, output axes alternate between *A* axes, which the input has, and *B* axes, along
which it repeats. The *U* axis, of either kind, is the one cut into tiles. That leaves three loops:
over the A axes outside U, over the pieces of U, and over the B axes outside U.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import mcore
import mcore.asc as asc
from kernels.host import Array, core_count
from kernels.movement import host
from kernels.movement.axes import Axis, Cut, cut_index, dense_strides, merged_axes, positions

CACHE_LINE = 128
REUSED_BYTES = 64 * 1024
"""A tile of this size is better stored again than made longer by loading the same data twice."""

BLOCK_AXES = ("A", "U", "B")
"""In order of preference: cores that share a B loop all load the same tiles."""
DOUBLE_MODES = ("none", "B", "U")


@dataclass(frozen=True)
class Tiling:
    cores: int
    shape: tuple[int, ...]
    """The output's shape."""
    a_axes: tuple[Axis, ...]
    b_axes: tuple[Axis, ...]
    u: Cut
    inner: tuple[Axis, ...]
    """The axes inside U, which every tile holds whole."""
    block_axis: str
    """The loop that is dealt to the cores."""
    shares: int
    double_mode: str
    """A second loop that is split, so that `parts` cores work on each share."""
    parts: int

    def __str__(self) -> str:
        a, u, b = positions(self.a_axes), self.u.pieces.length, positions(self.b_axes)
        second = f", and {self.double_mode} in {self.parts} parts" if self.parts > 1 else ""
        return (
            f"loops A {a} x U {u} x B {b} over tiles of {self.u.run * positions(self.inner)} "
            f"elements; {self.block_axis} dealt in {self.shares} shares{second}"
        )


def plan(
    x: Array,
    to: Sequence[int],
    cores: int | None,
    chip: mcore.Chip,
    tile_bytes: int | None = None,
    block_axis: str | None = None,
    double_mode: str | None = None,
) -> Tiling:
    host.require_nddma("broadcast_to", chip)
    cores, size = core_count(cores, chip), host.element_bytes(x)
    shape = host.integers("the new shape", to)
    axes = merged_axes(shape, _repeating_strides(x.shape, shape))

    # Cores should not have to write the same cache line, so a small output keeps some idle.
    busy = max(min(cores, positions(axes) * size // CACHE_LINE), 1)
    fits = host.buffer_bytes(tile_bytes, 1, chip) // size
    reusable = min(fits, REUSED_BYTES // size)
    index = cut_index(axes, min(reusable, asc.ceildiv(positions(axes), busy)))
    inner = tuple(axes[index + 1 :])
    longest = (fits if axes[index].src_stride else reusable) // positions(inner)
    u = Cut.evenly(axes[index], longest, positions(axes[:index]), busy)
    a_axes = tuple(axis for axis in axes[:index] if axis.src_stride)
    b_axes = tuple(axis for axis in axes[:index] if not axis.src_stride)

    trips = {"A": positions(a_axes), "U": max(u.pieces.length, 1), "B": positions(b_axes)}
    split = _split(trips, cores, block_axis, double_mode)
    return Tiling(cores, shape, a_axes, b_axes, u, inner, *split)


def _split(
    trips: dict[str, int], cores: int, block_axis: str | None, double_mode: str | None
) -> tuple[str, int, str, int]:
    """The allowed split that leaves the busiest core the fewest tiles to store."""
    if block_axis not in (None, *BLOCK_AXES):
        raise ValueError(f"block_axis is one of {', '.join(BLOCK_AXES)}, not {block_axis!r}")
    if double_mode not in (None, *DOUBLE_MODES):
        raise ValueError(f"double_mode is one of {', '.join(DOUBLE_MODES)}, not {double_mode!r}")
    if block_axis and block_axis == double_mode:
        raise ValueError(f"block_axis and double_mode cannot both split the {block_axis} loop")

    stores = {}
    for first in [block_axis] if block_axis else BLOCK_AXES:
        for second in [double_mode] if double_mode else DOUBLE_MODES:
            if first != second:
                shares = min(trips[first], cores)
                parts = min(trips.get(second, 1), cores // shares)
                ways = {first: shares, second: parts}
                a, u, b = (asc.ceildiv(trips[loop], ways.get(loop, 1)) for loop in BLOCK_AXES)
                stores[first, shares, second, parts] = a * u * b
    return min(stores, key=stores.__getitem__)


def _repeating_strides(old: tuple[int, ...], new: tuple[int, ...]) -> list[int]:
    """The input's stride along each output axis, which is 0 where it repeats."""
    if len(new) > host.MAX_RANK:
        raise ValueError(f"broadcast_to makes at most {host.MAX_RANK} axes, not {len(new)}")
    padded = (1,) * (len(new) - len(old)) + old
    if len(old) > len(new) or any(m < 0 or n not in (1, m) for n, m in zip(padded, new)):
        raise ValueError(f"shape {old} cannot be broadcast to {new}")
    return [0 if n == 1 else stride for n, stride in zip(padded, dense_strides(padded))]
