"""The patch matrix of a feature map, and where the bytes of a window of that matrix come from.

Row `ho * Wo + wo` of the matrix is a position of the filter. Its columns run over the slices of C0
channels, then the filter's rows and columns, then the channels of a slice. A last slice of fewer
channels is packed, in the map and in the matrix alike.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mcore.chip import BLOCK
from mcore.numerics.fractals import SIDE, padded
from mcore.region import Array, Integers

PADDING, UNDEFINED, UNWRITTEN = -1, -2, -3
"""What stands for the source of a unit that has none."""


class Axis(NamedTuple):
    """How the filter slides along the height or the width of a feature map."""

    size: int
    before: int
    after: int
    taps: int
    stride: int
    dilation: int

    @property
    def outputs(self) -> int:
        reach = (self.taps - 1) * self.dilation + 1
        return max((self.before + self.size + self.after - reach) // self.stride + 1, 0)


class Runs(NamedTuple):
    """`repeats` runs of `length` rows, or bytes of a row. Each is filled up to whole fractals."""

    start: int
    length: int
    repeats: int = 1
    pitch: int = 0

    def filled(self, fractal: int) -> int:
        return self.repeats * padded(self.length, fractal)

    def positions(self, fractal: int, unit: int, limit: int) -> Integers:
        """Every `unit`-th position. Those that only fill up a fractal are given as `limit`."""
        within = np.arange(0, self.filled(fractal) // self.repeats, unit)
        at = within + (self.start + self.pitch * np.arange(self.repeats))[:, None]
        if self.length % fractal:
            at[:, within >= self.length] = limit
        return at.ravel()


class Window(NamedTuple):
    """A window of a patch matrix. Widths are in bytes, so that one description fits every type."""

    height: Axis
    width: Axis
    pixel_bytes: int
    rows: Runs
    columns: Runs

    @property
    def matrix(self) -> tuple[int, int]:
        """The rows of the whole matrix, and the bytes in each."""
        height, width = self.height, self.width
        return height.outputs * width.outputs, height.taps * width.taps * self.pixel_bytes

    @property
    def plain(self) -> bool:
        """Whether the patch matrix is the map itself, and the window whole fractals inside it."""
        for axis in self.height, self.width:
            if (axis.taps, axis.stride, axis.before, axis.after) != (1, 1, 0, 0):
                return False
        limits = self.height.size * self.width.size, self.pixel_bytes - self.pixel_bytes % BLOCK
        return all(
            runs.repeats == 1 and runs.length % fractal == 0 and runs.start + runs.length <= limit
            for runs, fractal, limit in zip((self.rows, self.columns), (SIDE, BLOCK), limits)
        )

    def trimmed(self) -> tuple["Window", int]:
        """The same window of only the slices that it reaches, and the bytes before those.

        The steps of a sum along k then come down to a few windows, whose sources can be cached.
        """
        columns, per_slice = self.columns, self.height.taps * self.width.taps * BLOCK
        skipped, start = divmod(columns.start, per_slice)
        end = start + (columns.repeats - 1) * columns.pitch + columns.length
        pixel_bytes = min(self.pixel_bytes - skipped * BLOCK, -(-end // per_slice) * BLOCK)
        window = self._replace(pixel_bytes=pixel_bytes, columns=columns._replace(start=start))
        return window, skipped * self.height.size * self.width.size * BLOCK


def sources(window: Window, unit: int) -> Integers:
    """The window as a matrix of units of that many bytes: which unit of the map each one is.

    Past the matrix's last row and column come a fractal of padding, and then undefined values.
    """
    height, width = window.height, window.width
    row, inside_h, inside_w, pixel = _rows(height, width, window.rows)
    column, tap_h, tap_w, pitch, start = _columns(
        *(axis._replace(before=0, after=0) for axis in (height, width)),
        *(window.pixel_bytes, window.columns, unit),
    )
    rows, row_bytes = window.matrix
    inside = inside_h.take(tap_h, 1) & inside_w.take(tap_w, 1) & (column < row_bytes)
    result = np.where(inside, pixel * pitch + start, PADDING)
    result[row >= rows + SIDE] = result[:, column >= row_bytes + BLOCK] = UNDEFINED
    return result


@lru_cache(maxsize=64)
def _rows(height: Axis, width: Axis, rows: Runs) -> tuple[Integers, Array, Array, Integers]:
    """The rows; for each, which of the filter's rows and columns are in the map; and its corner."""
    limit = height.outputs * width.outputs
    row = rows.positions(SIDE, 1, limit)[:, None]
    top = row // width.outputs * height.stride - height.before
    left = row % width.outputs * width.stride - width.before
    h = top + np.arange(height.taps) * height.dilation
    w = left + np.arange(width.taps) * width.dilation
    inside_h = (h >= 0) & (h < height.size) & (row < limit)
    return row[:, 0], inside_h, (w >= 0) & (w < width.size), top * width.size + left


@lru_cache(maxsize=1024)
def _columns(
    height: Axis, width: Axis, pixel_bytes: int, columns: Runs, unit: int
) -> tuple[Integers, ...]:
    """The columns; each one's tap; and in units, its pitch between pixels and its first source."""
    taps = height.taps * width.taps
    column = columns.positions(BLOCK, unit, taps * pixel_bytes)
    slices, within = np.divmod(column, taps * BLOCK)
    pitch = np.where(slices < pixel_bytes // BLOCK, BLOCK, pixel_bytes % BLOCK or BLOCK)
    tap, channel = np.divmod(within, pitch)
    tap_h, tap_w = np.divmod(tap % taps, width.taps)
    shift = tap_h * (height.dilation * width.size) + tap_w * width.dilation
    start = slices * (height.size * width.size * BLOCK) + shift * pitch + channel
    return column, tap_h, tap_w, pitch // unit, start // unit


def in_fractals(matrix: Integers, per_block: int, rows_first: bool) -> Integers:
    """A matrix of units in whole fractals, as one row for each 16 rows or else for each block."""
    rows, units = matrix.shape
    if units % per_block:
        matrix = np.pad(matrix, [(0, 0), (0, -units % per_block)], constant_values=PADDING)
    if rows % SIDE:
        matrix = np.pad(matrix, [(0, -rows % SIDE), (0, 0)], constant_values=UNWRITTEN)
    cut = matrix.reshape(len(matrix) // SIDE, SIDE, -1, per_block)
    ordered = cut.swapaxes(1, 2) if rows_first else cut.transpose(2, 0, 1, 3)
    return ordered.reshape(len(ordered), -1)


class Gather(NamedTuple):
    """How to fill a destination from the units of a feature map that start at `first`, a block."""

    first: int
    touched: Array
    """Whether each unit from `first` on is read."""
    picks: Integers
    """The source of each unit of the destination, counted from `first`."""
    holes: Integers
    """The flat positions in the destination that have no source."""

    @staticmethod
    def of(sources: Integers, per_block: int) -> "Gather":
        real = sources >= 0
        read = sources[real]
        first = int(read.min()) // per_block * per_block if len(read) else 0
        picks, holes = np.maximum(sources - first, 0), np.flatnonzero(~real)
        return Gather(first, np.bincount(read - first).astype(bool), picks, holes)

    def fill(self, padding: Array | bool, dst: Array, src: Array) -> None:
        if len(src):
            src.take(self.picks, None, dst, "wrap")
        if len(self.holes):
            dst.put(self.holes, padding)
