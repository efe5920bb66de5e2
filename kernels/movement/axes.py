"""A copy as nested loops: merging them, cutting them into tiles, and dealing tiles to cores."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

import mcore.asc as asc

NDDMA_LOOPS = 5


class Axis(NamedTuple):
    """One loop of a copy, and how many elements each step moves on in the input and the output."""

    length: int
    src_stride: int
    dst_stride: int


def dense_strides(shape: Sequence[int]) -> list[int]:
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]


def positions(axes: Iterable[Axis]) -> int:
    return prod(axis.length for axis in axes)


def merged_axes(shape: Sequence[int], src_strides: Sequence[int]) -> list[Axis]:
    """The fewest loops, outermost first, that fill a dense output of `shape`. There is always one.

    Axes of length 1 go, and neighbours join where the input runs on from one into the other.
    """
    if prod(shape) <= 1:
        return [Axis(prod(shape), 1, 1)]
    axes: list[Axis] = []
    for axis in map(Axis, shape, src_strides, dense_strides(shape)):
        if axis.length == 1:
            continue
        if axes and axes[-1].src_stride == axis.length * axis.src_stride:
            axis = axis._replace(length=axes.pop().length * axis.length)
        axes.append(axis)
    return axes


class Cut(NamedTuple):
    """An axis in pieces of `run` positions, except that the last piece has `tail`."""

    axis: Axis
    run: int

    @classmethod
    def evenly(cls, axis: Axis, longest: int, repeats: int, cores: int) -> "Cut":
        """Pieces of at most `longest`, for an axis that outer loops go through `repeats` times.

        The busiest core gets as few as it can, and they are then as short as that allows.
        """
        fewest = max(asc.ceildiv(axis.length, longest), 1)
        turns = asc.ceildiv(fewest * repeats, cores)
        pieces = turns * cores // repeats if repeats else fewest
        return cls(axis, max(asc.ceildiv(axis.length, pieces), 1))

    @property
    def pieces(self) -> Axis:
        """The loop over the pieces."""
        length, src_stride, dst_stride = self.axis
        return Axis(asc.ceildiv(length, self.run), self.run * src_stride, self.run * dst_stride)

    @property
    def tail(self) -> int:
        return self.axis.length % self.run or self.run

    def piece(self, index: int) -> Axis:
        """The loop within one piece."""
        length, src_stride, dst_stride = self.axis
        return Axis(min(self.run, length - index * self.run), src_stride, dst_stride)


def cut_index(axes: Sequence[Axis], budget: int, loops: int = NDDMA_LOOPS) -> int:
    """Which axis to cut, so that one NDDMA can load a run of it with all the axes inside it.

    That is the innermost whose whole length exceeds `budget` elements, or that uses the last loop.
    """
    index = len(axes) - 1
    while index > max(len(axes) - loops, 0) and positions(axes[index:]) <= budget:
        index -= 1
    return index


def locate(position: int, loops: Sequence[Axis]) -> tuple[int, int]:
    """The input and output offsets of a position in nested loops, the last fastest."""
    src_offset = dst_offset = 0
    for length, src_stride, dst_stride in reversed(loops):
        position, step = divmod(position, length)
        src_offset += step * src_stride
        dst_offset += step * dst_stride
    return src_offset, dst_offset


def share(count: int, parts: int, part: int) -> range:
    """One of `parts` consecutive ranges that cover `count`, the longer ones first.

    It yields Python integers. A kernel's own `range` yields int32, which offsets in GM outgrow.
    """
    part, (each, extra) = int(part), divmod(count, parts)
    first = part * each + min(part, extra)
    return range(first, first + each + (part < extra))


def nddma_tile(dtype: asc.DataType, axes: Sequence[Axis]) -> asc.NdDmaParams:
    """The load of a tile with these axes, whose destination strides are those in UB."""
    # Loop 0 is the innermost. Giving it the shortest stride in GM makes the reads sequential.
    sizes, src_strides, dst_strides = zip(*sorted(axes, key=lambda axis: axis.src_stride))
    loops = asc.NdDmaLoopInfo(list(src_strides), list(dst_strides), list(sizes))
    return asc.NdDmaParams(dtype, loops)
