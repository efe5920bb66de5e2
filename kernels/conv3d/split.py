"""Dealing a convolution to cores. K is never split, so no two cores write the same output."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from kernels.conv3d.problem import C0
from kernels.fractals import ceil_div, fractals

_FRACTAL_LOAD_CYCLES = 16
"""From GM, while every core is loading. The cube multiplies two fractals in one cycle."""
_TILE_FRACTALS = 8
"""The side of a typical tile."""


class Extents(NamedTuple):
    """Lengths of the five axes of the work, slowest first. `group` counts merged groups."""

    batch: int
    group: int
    depth: int
    n: int
    m: int


_GRAINS = Extents(1, 1, 1, C0, C0)


def split(work: Extents, cores: int, taps: int) -> Extents:
    """One core's share: the one that takes least time. `taps` is kH * kW."""

    def cycles(share: Extents) -> tuple[float, int]:
        """For each 16 of K. A tile loads its rows of input, which all taps share, and weights."""
        m, n = fractals(share.m), fractals(share.n)
        loads = m * ceil_div(n, _TILE_FRACTALS) / taps + n * ceil_div(m, _TILE_FRACTALS)
        matrices = share.batch * share.group * share.depth
        # Among equals, the cores that see the fewest kinds of tile along M do the simplest work.
        return matrices * (m * n + _FRACTAL_LOAD_CYCLES * loads), share.m

    return min((Extents(*share) for share in _shares(work, _GRAINS, cores)), key=cycles)


def _shares(
    lengths: tuple[int, ...], grains: tuple[int, ...], cores: int
) -> Iterator[tuple[int, ...]]:
    """Every way to deal the axes in equal shares of whole grains, the last of each shorter."""
    if not lengths:
        yield ()
        return
    units = ceil_div(lengths[0], grains[0])
    for share in sorted({ceil_div(units, parts) for parts in range(1, min(cores, units) + 1)}):
        for rest in _shares(lengths[1:], grains[1:], cores // ceil_div(units, share)):
            yield min(share * grains[0], lengths[0]), *rest


def used_cores(work: Extents, share: Extents) -> int:
    return prod(map(ceil_div, work, share))


def part(work: Extents, share: Extents, core: int) -> list[range]:
    """The indices along each axis that one of the used cores takes."""
    ranges: list[range] = []
    for length, size in zip(reversed(work), reversed(share)):
        core, index = divmod(core, ceil_div(length, size))
        ranges.insert(0, range(length)[index * size : (index + 1) * size])
    return ranges
