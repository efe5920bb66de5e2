"""How data moves in each layout: from GM to L1, on to L0, through the cube and back to GM.

Nothing here synchronises. Sizes and offsets count elements.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import mcore.asc as asc
from kernels.conv3d.buffers import Block, Stage
from kernels.conv3d.problem import C0
from kernels.conv3d.tiling import BIAS_GRAIN, Tiling
from kernels.fractals import align_up, ceil_div, fractals, load_window, stage

BIAS_K = 8
"""A block of float32: the K of the product that adds a pointwise bias."""

_MAX_GAP = 65535
"""The most blocks that a copy can skip between two bursts."""
_KEEP_REGISTERS = asc.IsResetLoad3dConfig(is_set_f_matrix=False, is_set_padding=False)


class Tile(NamedTuple):
    """What one buffer of L0C holds. Positions count from the start of the core's share."""

    depth: int
    m: int
    rows: int
    n: int
    columns: int


class Layout(ABC):
    """The steps that differ between layouts. The `Conv3d` that owns one points it at its data."""

    x: asc.GlobalTensor
    weight: asc.GlobalTensor
    bias: asc.GlobalTensor
    ones: asc.LocalTensor | None = None
    di_start = m_start = 0

    def __init__(self, tiling: Tiling, dtype: asc.DataType) -> None:
        self.tiling, self.problem = tiling, tiling.problem
        self.cin, self.cout = tiling.channels(0)
        self.quant = asc.QuantModes.F322F16 if dtype is asc.float16 else asc.QuantModes.F322BF16

    @abstractmethod
    def input_offset(self, batch: int, group: int) -> int: ...

    @abstractmethod
    def weight_offset(self, group: int, n: int) -> int: ...

    def bias_offset(self, group: int, n: int) -> int:
        return group * align_up(self.tiling.work.n) + n

    @abstractmethod
    def output_offset(self, batch: int, group: int, depth: int, n: int, m: int) -> int: ...

    @abstractmethod
    def fetch_input(self, l1: asc.LocalTensor, block: Block) -> None: ...

    @abstractmethod
    def fetch_weight(self, l1: asc.LocalTensor, block: Block) -> None: ...

    @abstractmethod
    def fetch_bias(self, l1: asc.LocalTensor, block: Block) -> None: ...

    def select_input(self, block: Block, tile: Tile) -> None:  # noqa: B027
        """Prepare for loading a tile's part of a block."""

    @abstractmethod
    def load_input(
        self, l1: Stage, tile: Tile, k: int, length: int, l0: asc.LocalTensor
    ) -> None: ...

    @abstractmethod
    def load_weight(
        self, l1: Stage, tile: Tile, k: int, length: int, l0: asc.LocalTensor
    ) -> None: ...

    @abstractmethod
    def store(self, y: asc.GlobalTensor, sums: asc.LocalTensor, tile: Tile) -> None: ...


class Img2col(Layout):
    """Input and output are NDC1HWC0 and the weight FRACTAL_Z_3D. Patches go left, weights right."""

    def __init__(self, tiling: Tiling, dtype: asc.DataType) -> None:
        super().__init__(tiling, dtype)
        height, width = self.problem.height, self.problem.width
        last, (last_cin, last_cout) = tiling.work.group - 1, tiling.channels(tiling.work.group - 1)
        self._slice_in, self._slice_out = height.size * width.size * C0, tiling.work.m * C0
        self._plane_in = (last * fractals(self.cin) + fractals(last_cin)) * self._slice_in
        self._plane_out = (last * fractals(self.cout) + fractals(last_cout)) * self._slice_out
        self._window = asc.LoadData3DParamsV2(
            stride_w=width.stride,
            stride_h=height.stride,
            filter_w=width.taps % 256,
            filter_h=height.taps % 256,
            filter_size_w=width.taps >= 256,
            filter_size_h=height.taps >= 256,
            dilation_filter_w=width.dilation,
            dilation_filter_h=height.dilation,
        )

    def input_offset(self, batch: int, group: int) -> int:
        slice_ = group * fractals(self.tiling.channels(0)[0])
        return batch * self.problem.depth.size * self._plane_in + slice_ * self._slice_in

    def weight_offset(self, group: int, n: int) -> int:
        cin, cout = self.tiling.channels(0)
        return group * self.problem.k_length(cin) * align_up(cout) + n * C0

    def output_offset(self, batch: int, group: int, depth: int, n: int, m: int) -> int:
        plane, slice_ = batch * self.tiling.work.depth + depth, group * fractals(self.tiling.work.n)
        return plane * self._plane_out + (slice_ + n // C0) * self._slice_out + m * C0

    def _rows(self, block: Block) -> tuple[range, int, int]:
        """The input rows that a block's outputs read, and the padding above and below them."""
        height, across = self.problem.height, self.problem.width.outputs
        first = self.m_start + block.start
        top = first // across * height.stride - height.before
        reach = height.reach((first + block.extent - 1) // across - first // across + 1)
        rows = range(max(top, 0), min(top + reach, height.size))
        # A feature map has at least one row, so a row of zeros stands in where all is padding.
        above = rows.start - top if rows else 0
        return rows, above, reach - above - (len(rows) or 1)

    def fetch_input(self, l1: asc.LocalTensor, block: Block) -> None:
        """Whole input rows, for each slice of channels in each plane that the block's K covers."""
        depth, width, slice_k = self.problem.depth, self.problem.width.size, self.problem.slice_k
        rows, c1 = self._rows(block)[0], fractals(self.cin)
        pixels = (len(rows) or 1) * width
        slices = range(block.k // slice_k, (block.k + block.length) // slice_k)
        for tap in range(slices.start // c1, ceil_div(slices.stop, c1)):
            first, stop = max(slices.start, tap * c1), min(slices.stop, (tap + 1) * c1)
            target = l1[(first - slices.start) * pixels * C0]
            plane = self.di_start + block.depth * depth.stride + tap * depth.dilation - depth.before
            if rows and 0 <= plane < depth.size:
                start = plane * self._plane_in + first % c1 * self._slice_in
                source = self.x[start + rows.start * width * C0]
                _copy_bursts(target, source, stop - first, pixels, self._slice_in // C0)
            else:
                asc.fill(target, asc.InitConstValueParams(1, (stop - first) * pixels))

    def fetch_weight(self, l1: asc.LocalTensor, block: Block) -> None:
        """One tile of N after another, each laid out as L0B wants it."""
        pitch, n_l0 = align_up(self.cout), self.tiling.n_l0
        for n in range(0, block.extent, n_l0):
            source = self.weight[block.k * pitch + (block.start + n) * C0]
            columns = align_up(min(n_l0, block.extent - n))
            _copy_bursts(l1[n * block.length], source, block.length // C0, columns, pitch)

    def fetch_bias(self, l1: asc.LocalTensor, block: Block) -> None:
        asc.data_copy(l1, self.bias[block.start], align_up(block.extent))

    def select_input(self, block: Block, tile: Tile) -> None:
        """Describe the block as a feature map, and the tile as rows of its patch matrix."""
        width, window, (rows, above, below) = self.problem.width, self._window, self._rows(block)
        pads = width.before, width.after, above, below
        asc.set_fmatrix(len(rows) or 1, width.size, pads, asc.FmatrixMode.FMATRIX_LEFT)
        asc.set_load_data_padding_value(0.0)
        window.channel_size = block.length // self.problem.slice_k * C0
        window.m_start_pt = (self.m_start + block.start) % width.outputs + tile.m - block.start
        window.m_extension = align_up(tile.rows)

    def load_input(self, l1: Stage, tile: Tile, k: int, length: int, l0: asc.LocalTensor) -> None:
        self._window.k_start_pt, self._window.k_extension = k - l1.block.k, length
        asc.load_data(l0, l1.tensor, self._window, _KEEP_REGISTERS)

    def load_weight(self, l1: Stage, tile: Tile, k: int, length: int, l0: asc.LocalTensor) -> None:
        block, columns = l1.block, align_up(tile.columns)
        start = ((tile.n - block.start) * block.length + (k - block.k) * columns) // (C0 * C0)
        asc.load_data(l0, l1.tensor, asc.LoadData2DParams(start, length * columns // (C0 * C0), 1))

    def bypass_weight(self, tile: Tile, k: int, length: int, l0: asc.LocalTensor) -> None:
        """From GM, one row of fractals at a time."""
        columns = align_up(tile.columns)
        row = asc.LoadData2DParams(0, columns // C0, 1)
        for i in range(0, length, C0):
            asc.load_data(
                l0[i * columns], self.weight[(k + i) * align_up(self.cout) + tile.n * C0], row
            )

    def load_bias(self, l1: Stage, tile: Tile, table: asc.LocalTensor) -> None:
        """The copy counts 64 bytes of its source, or 32 on the 950, and widens float16."""
        unit = self.tiling.arch.bias_unit_bytes
        length = align_up(tile.columns, BIAS_GRAIN) * l1.tensor.dtype.size // unit
        asc.data_copy(table, l1.tensor[tile.n - l1.block.start], asc.DataCopyParams(1, length))

    def store(self, y: asc.GlobalTensor, sums: asc.LocalTensor, tile: Tile) -> None:
        """NZ, with a whole plane between blocks of channels, is NDC1HWC0."""
        shape = align_up(tile.columns), tile.rows, align_up(tile.rows), self.tiling.work.m
        asc.fixpipe(y, sums, asc.FixpipeParamsV220(*shape, self.quant), asc.CFG_NZ)


class Pointwise(Layout):
    """All is NCDHW, so the operands trade places: [Cout, Cin] goes left and [Cin, M] right."""

    def input_offset(self, batch: int, group: int) -> int:
        return batch * self.cin * self.tiling.work.m

    def weight_offset(self, group: int, n: int) -> int:
        return n * self.cin

    def output_offset(self, batch: int, group: int, depth: int, n: int, m: int) -> int:
        return (batch * self.cout + n) * self.tiling.work.m + m

    def _channels(self, k: int, length: int) -> int:
        """How many of `length` input channels from `k` exist."""
        return min(length, self.cin - k)

    def fetch_input(self, l1: asc.LocalTensor, block: Block) -> None:
        pitch = self.tiling.work.m
        source = self.x[block.k * pitch + self.m_start + block.start]
        stage(l1, source, self._channels(block.k, block.length), block.extent, pitch, packed=True)

    def fetch_weight(self, l1: asc.LocalTensor, block: Block) -> None:
        source = self.weight[block.start * self.cin + block.k]
        stage(
            l1, source, block.extent, self._channels(block.k, block.length), self.cin, packed=True
        )

    def fetch_bias(self, l1: asc.LocalTensor, block: Block) -> None:
        """As a column: the copy fills up each value's block with zeros."""
        stage(l1, self.bias[block.start], block.extent, 1, 1, packed=True)

    def load_input(self, l1: Stage, tile: Tile, k: int, length: int, l0: asc.LocalTensor) -> None:
        block = l1.block
        matrix = self._channels(block.k, block.length), align_up(block.extent)
        positions = tile.m - block.start, align_up(tile.rows)
        load_window(l0, l1.tensor, matrix, (k - block.k, length), positions, right=True)

    def load_weight(self, l1: Stage, tile: Tile, k: int, length: int, l0: asc.LocalTensor) -> None:
        block = l1.block
        rows = tile.n - block.start, align_up(tile.columns)
        load_window(l0, l1.tensor, (block.extent, block.length), rows, (k - block.k, length))

    def load_bias(self, l1: Stage, tile: Tile, l0: asc.LocalTensor) -> None:
        matrix, rows = (l1.block.extent, BIAS_K), (tile.n - l1.block.start, align_up(tile.columns))
        load_window(l0.reinterpret_cast(asc.float32), l1.tensor, matrix, rows, (0, BIAS_K))

    def load_ones(self, tile: Tile, l0: asc.LocalTensor) -> None:
        target, count = l0.reinterpret_cast(asc.float32), fractals(tile.rows)
        if self.ones:
            asc.load_data(target, self.ones, asc.LoadData2DParams(0, count, src_stride=0))
        else:
            asc.fill(target, asc.InitConstValueParams(1, count, 0, 1.0))

    def store(self, y: asc.GlobalTensor, sums: asc.LocalTensor, tile: Tile) -> None:
        shape = tile.rows, tile.columns, align_up(tile.columns), self.tiling.work.m
        asc.fixpipe(y, sums, asc.FixpipeParamsV220(*shape, self.quant), asc.CFG_ROW_MAJOR)


def _copy_bursts(
    l1: asc.LocalTensor, gm: asc.GlobalTensor, count: int, length_blocks: int, pitch_blocks: int
) -> None:
    """Bursts that lie apart in GM, back to back in L1."""
    gap = pitch_blocks - length_blocks
    if gap <= _MAX_GAP:
        asc.data_copy(l1, gm, asc.DataCopyParams(count, length_blocks, gap, 0))
    else:
        for i in range(count):
            asc.data_copy(l1[i * length_blocks * C0], gm[i * pitch_blocks * C0], length_blocks * C0)
