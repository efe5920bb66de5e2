"""`Conv3d`: one cube core's part of a convolution, as an object that any kernel can drive."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import TypeVar

import mcore.asc as asc
from kernels.conv3d.buffers import Block, Load, Operands, Stage, staged_ones
from kernels.conv3d.layouts import BIAS_K, Img2col, Pointwise, Tile
from kernels.conv3d.tiling import BIAS_GRAIN, L0C_BUFFERS, SUM_BYTES, Tiling
from kernels.fractals import align_up, needs_barrier
from mcore.asc import PipeID, TPosition

M = TypeVar("M")


class Conv3d:
    """Computes a share of one batch item and one merged group, tile by tile.

    Set the weight, the bias if there is one, and the input; then call `iterate_all`, or `iterate`
    and `get_tensor_c` in turn. That may be repeated with other tensors and shares, and whatever
    has not been set again stays in L1. Finish with `end`.

    The `..._offset` methods of `layout` say where a share's tensors start.
    """

    def __init__(
        self,
        pipe: asc.TPipe,
        tiling: Tiling,
        dtype: asc.DataType,
        bias_dtype: asc.DataType = asc.float32,
    ) -> None:
        self.tiling = t = tiling
        self.layout = layout = Pointwise(t, dtype) if t.pointwise else Img2col(t, dtype)
        self._input = Stage(pipe, TPosition.A1, t.input, dtype, layout.fetch_input)
        self._weight = Stage(pipe, TPosition.B1, t.weight, dtype, layout.fetch_weight)
        self._bias = Stage(pipe, TPosition.C1, t.bias, bias_dtype, layout.fetch_bias)
        self._operands = Operands(pipe, t, dtype)
        self._table, self._sums = asc.TQue(TPosition.C2, 1), asc.TQue(TPosition.CO1, 1)
        pipe.init_buffer(self._sums, L0C_BUFFERS, align_up(t.m_l0) * t.n_l0 * SUM_BYTES)
        if t.problem.bias and not t.pointwise:
            pipe.init_buffer(self._table, 1, align_up(t.n_l0, BIAS_GRAIN) * SUM_BYTES)
        if t.arch.load_3d_pitch:
            asc.set_load_data_repeat(asc.LoadDataRepeatParam())
        if t.stages_ones:
            layout.ones = staged_ones(pipe)
        self._biased = False
        self._shape = t.share.n, t.share.depth, t.share.m
        self._tiles: Iterator[tuple[Tile, range, range]] | None = None
        self._tile = Tile(0, 0, 0, 0, 0)

    def set_input(self, x: asc.GlobalTensor) -> None:
        """The batch item's first plane, at the group's first channel."""
        self._input.release()
        self.layout.x = x

    def set_weight(self, weight: asc.GlobalTensor) -> None:
        """The group's weight, at the share's first output channel."""
        self._weight.release()
        self.layout.weight = weight

    def set_bias(self, bias: asc.GlobalTensor) -> None:
        """The bias of the share's first output channel. The tiling must have been made for one."""
        self._bias.release()
        self.layout.bias, self._biased = bias, True

    def set_input_start_position(self, di_start_pos: int, m_start_pos: int) -> None:
        """The share's first output plane times the depth stride, and its first position in M."""
        self._input.release()
        self.layout.di_start, self.layout.m_start = int(di_start_pos), int(m_start_pos)

    def set_single_output_shape(self, single_co: int, single_do: int, single_m: int) -> None:
        """The channels, planes and positions of a share that is smaller than the tiling's."""
        self._shape = int(single_co), int(single_do), int(single_m)

    def set_group_opt_info(self, cin: int, cout: int) -> None:
        """The channels of the merged group, of which the last may have fewer than the others."""
        self._input.release()
        self._weight.release()
        self.layout.cin, self.layout.cout = int(cin), int(cout)

    def iterate(self) -> bool:
        """Sum the next tile over all of K, into L0C. False when the share has none left."""
        self._tiles = self._tiles or self._walk()
        following = next(self._tiles, None)
        if following is None:
            self._tiles = None
            return False
        self._tile, sums = following[0], self._sums.alloc_tensor(asc.float32)
        self._reduce(sums, *following)
        self._sums.enque(sums)
        return True

    def get_tensor_c(self, y: asc.GlobalTensor) -> None:
        """Store the tile that `iterate` summed. `y` is the share's first output."""
        tile, sums = self._tile, self._sums.deque(asc.float32)
        offset = self.layout.output_offset(0, 0, tile.depth, tile.n, tile.m)
        self.layout.store(y[offset], sums, tile)
        self._sums.free_tensor(sums)

    def iterate_all(self, y: asc.GlobalTensor) -> None:
        while self.iterate():
            self.get_tensor_c(y)

    def end(self) -> None:
        """Give back the blocks in L1 and every event id. The object can be used again."""
        self._tiles = None
        for each in (self._input, self._weight, self._bias, self._operands):
            each.end()
        self._table.free_all_event()
        self._sums.free_all_event()

    def _walk(self) -> Iterator[tuple[Tile, range, range]]:
        """Each tile, with the stretches of M and of N whose blocks in L1 it lies in."""
        t, (channels, planes, positions) = self.tiling, self._shape
        inputs = list(product(range(planes), _pieces(range(positions), t.input.extent)))
        weights = _pieces(range(channels), t.weight.extent)
        for (depth, ms), ns in _pairs(inputs, weights, t.order):
            for m, n in _pairs(_pieces(ms, t.m_l0), _pieces(ns, t.n_l0), t.order):
                yield Tile(depth, m.start, len(m), n.start, len(n)), ms, ns

    def _reduce(self, sums: asc.LocalTensor, tile: Tile, ms: range, ns: range) -> None:
        t, layout = self.tiling, self.layout
        total = t.problem.k_length(layout.cin)
        table = self._start_from_bias(sums, tile) if self._biased else None
        for ks in _pieces(range(total), t.input.k):
            self._input.hold(Block(ms.start, len(ms), ks.start, len(ks), tile.depth), total)
            layout.select_input(self._input.block, tile)
            for k in ks[:: t.k_l0]:
                length = min(t.k_l0, ks.stop - k)
                load_input = partial(layout.load_input, self._input, tile, k, length)
                load_weight = self._weight_load(tile, ns, k, length, total)
                # Lengths are whole blocks, but in NCDHW no zeros follow the last input channel.
                summed = min(length, layout.cin - k) if t.pointwise else length
                fresh = k == 0 and not (self._biased and t.pointwise)
                self._step(sums, tile, load_input, load_weight, summed, fresh, table)
                if table:
                    self._table.free_tensor(table)
                    table = None

    def _weight_load(self, tile: Tile, ns: range, k: int, length: int, total: int) -> Load:
        layout, staging = self.layout, self.tiling.weight
        if not staging.buffers and isinstance(layout, Img2col):
            return partial(layout.bypass_weight, tile, k, length)
        if k % staging.k == 0:
            self._weight.hold(Block(ns.start, len(ns), k, min(staging.k, total - k)), total)
        return partial(layout.load_weight, self._weight, tile, k, length)

    def _start_from_bias(self, sums: asc.LocalTensor, tile: Tile) -> asc.LocalTensor | None:
        """Put the tile's bias in BT, from where the first step takes it."""
        layout, (channels, _, _) = self.layout, self._shape
        whole_share = self.tiling.bias.extent >= channels
        self._bias.hold(Block(0, channels) if whole_share else Block(tile.n, tile.columns))
        if isinstance(layout, Pointwise):
            # BT holds a row, but here the bias is a column. So multiply it by a matrix of ones.
            ones = partial(layout.load_ones, tile)
            column = partial(layout.load_bias, self._bias, tile)
            self._step(sums, tile, ones, column, BIAS_K, True, dtype=asc.float32)
            return None
        # No `enque` is needed: the first step makes the cube wait for all that MTE1 has loaded.
        table = self._table.alloc_tensor(asc.float32)
        layout.load_bias(self._bias, tile, table)
        return table

    def _step(
        self,
        sums: asc.LocalTensor,
        tile: Tile,
        load_input: Load,
        load_weight: Load,
        k: int,
        fresh: bool,
        table: asc.LocalTensor | None = None,
        dtype: asc.DataType | None = None,
    ) -> None:
        """Load two operands and add their product to the sums, or if `fresh` start them with it."""
        left, right = self._operands.load(load_input, load_weight)
        m, n = tile.rows, align_up(tile.columns)
        if self.tiling.pointwise:
            left, right, m, n = right, left, tile.columns, tile.rows
        if dtype:
            left, right = left.reinterpret_cast(dtype), right.reinterpret_cast(dtype)
        if self._operands.overlapping and not fresh and needs_barrier(m, n):
            asc.pipe_barrier(PipeID.PIPE_M)
        # With one row, the cube would read the left operand as a vector and not as fractals.
        params = asc.MmadParams(max(m, 2), n, k, cmatrix_init_val=fresh and not table)
        if table:
            asc.mmad(sums, left, right, table, params)
        else:
            asc.mmad(sums, left, right, params)
        self._operands.release()


def _pieces(span: range, size: int) -> list[range]:
    return [span[start : start + size] for start in range(0, len(span), size)]


def _pairs(along_m: list[M], along_n: list[range], order: str) -> list[tuple[M, range]]:
    if order == "m_first":
        return [(m, n) for n in along_n for m in along_m]
    return [(m, n) for m in along_m for n in along_n]
