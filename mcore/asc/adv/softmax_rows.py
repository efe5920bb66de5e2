"""What the softmax family shares: shapes, layouts, passes over the rows, and the order of sums."""

from collections.abc import Iterator
from enum import IntEnum
from math import prod

from mcore.asc.adv.steps.operands import Shaped, Temp, Tile, extent_of, work_in
from mcore.asc.adv.steps.rows import folded, group_sums, tree_sum
from mcore.asc.adv.steps.values import Recording, Value
from mcore.asc.adv.tilers.structs import SoftmaxTiling
from mcore.chip import BLOCK
from mcore.findings import Fault
from mcore.isa.vector.dtypes import FLOATS, Types
from mcore.numerics.formats import float32
from mcore.numerics.rounding import RoundMode
from mcore.operands.fields import U32, Record, record, within

LANES, FRACTAL = 64, 16
_LONG_ROW = 8 * LANES


@record
class SoftMaxShapeInfo(Record):
    """Rows and columns as stored, and before padding."""

    src_m: U32 = 0
    src_k: U32 = 0
    ori_src_m: U32 = 0
    ori_src_k: U32 = 0


class SoftmaxMode(IntEnum):
    SOFTMAX_NORMAL = 0
    SOFTMAX_OUTPUT_WITHOUT_BRC = 1
    """Sums and maxima have one element for each row, instead of a block."""


@record
class SoftmaxConfig(Record):
    """A shape, if given, replaces the one before padding."""

    check_tiling: bool = True
    ori_src_m: U32 = 0
    ori_src_k: U32 = 0
    mode: SoftmaxMode = SoftmaxMode.SOFTMAX_NORMAL


SOFTMAX_DEFAULT_CFG = SoftmaxConfig()


def stored_as(value: Value, tile: Tile | Value) -> Value:
    return value.to(tile.dtype, RoundMode.CAST_ROUND)


class Rows:
    """The rows of one call. Each tile is ND, or with `fractals` NZ."""

    def __init__(
        self,
        src: Shaped,
        given: SoftMaxShapeInfo | None,
        *,
        fractals: bool = False,
        basic: bool = False,
        config: SoftmaxConfig | None = None,
    ) -> None:
        self.name, self.dtype, self.fractals = Recording.current.name, src.dtype, fractals
        shape = given if given and given.src_m * given.src_k else self._shape_of(src)
        self.count, self.columns = shape.src_m, shape.src_k
        self.original, self.used = shape.ori_src_m, shape.ori_src_k
        if config and config.ori_src_m and config.ori_src_k:
            self.used = config.ori_src_k
            basic = not (self.used % LANES or config.ori_src_m % 8) and self.used < 2048
        self.basic = basic and not fractals
        whole = LANES if self.basic else FRACTAL if fractals else BLOCK // src.dtype.size
        if self.columns % whole:
            kind = "basic blocks" if self.basic else "fractals" if fractals else "whole blocks"
            message = f"a row of {self.columns} elements of {src.dtype} is not {kind}"
            raise Fault("parameter", message, help=f"pad it to a multiple of {whole}")
        # The code for basic blocks knows of no padding.
        self.used = self.columns if self.basic else self.used
        within("the length of a row before padding", self.used, 1, self.columns)

    def _shape_of(self, src: Shaped) -> SoftMaxShapeInfo:
        stored, original = src.shapes()
        if not stored or not original:
            message = f"{self.name} needs a shape"
            raise Fault("parameter", message, help="pass one, or call src.set_shape_info first")
        return SoftMaxShapeInfo(prod(stored[:-1]), stored[-1], prod(original[:-1]), original[-1])

    def passes(
        self,
        temp: Temp,
        floats: int,
        tiling: SoftmaxTiling | None,
        count: int | None = None,
        *,
        trusted: bool = False,
        dst: Tile | None = None,
        spare: int = 0,
        fixed: int = 0,
    ) -> Iterator[slice]:
        """The rows of each pass, for each of which the library takes so many floats of its buffer.

        A tiling for this shape says what they are. Otherwise they are the first `count`, as many
        at a time as fit. Rows of float32 are worked on in `dst`. The library never touches `spare`
        of each row's floats, and takes `fixed` more for a whole pass.
        """
        if tiling and (trusted or (tiling.src_m, tiling.src_k) == (self.count, self.columns)):
            most, count = tiling.split_m, tiling.range_m * tiling.split_m + tiling.tail_m
            if not most:
                raise Fault(
                    "parameter",
                    f"the tiling of {self.name} has a split_m of 0",
                    help="give the tiler at least the least size of the temporary buffer",
                )
            if self.basic and tiling.tail_m:
                message = f"{self.name} on basic blocks leaves out the tiling's tail_m rows"
                raise Fault("parameter", message, help="ask is_basic_block_in_softmax first")
        else:
            most, count = temp.holds(4 * floats), self.count if count is None else count

        def area(rows: slice) -> None:
            extents = temp.extents((0, 4 * ((floats - spare) * (rows.stop - rows.start) + fixed)))
            if dst and dst.dtype is float32 and not self.fractals:
                extents.append(extent_of(dst.view(count, self.columns)[rows]))
            work_in(extents)

        return temp.split(count, most, area)

    def _view(self, tile: Tile, rows: slice) -> Value:
        FLOATS.check(self.name, tile.dtype, self.dtype)
        if not self.fractals:
            return tile.view(rows.stop, self.columns)[rows]
        return tile.view(self.columns // FRACTAL, self.count, FRACTAL).transpose(1, 0, 2)[rows]

    def load(self, tile: Tile, rows: slice) -> Value:
        """Rows as float32."""
        x = self._view(tile, rows)
        return (x.copy().reshape(len(x), -1) if self.fractals else x).to(float32)

    def store(self, tile: Tile, rows: slice, value: Value) -> Value:
        """Returns `value`, wherever it now lies."""
        target, result = self._view(tile, rows), stored_as(value, tile)
        target[...] = result.reshape(*target.shape) if self.fractals else result
        return value

    def kept(self, tile: Tile, rows: slice, blocks: bool = True) -> Value:
        """Where the sums or maxima of rows are: a block for each, or else one element."""
        Types("f16 f32 f16>f32").check(self.name, tile.dtype, self.dtype)
        return tile.view(rows.stop, BLOCK // tile.dtype.size if blocks else 1)[rows]

    def keep(self, tile: Tile | None, rows: slice, value: Value, blocks: bool = True) -> None:
        if tile:
            target, result = self.kept(tile, rows, blocks), stored_as(value, tile)
            if 1 < result.shape[1] < target.shape[1]:
                target = target.reshape(len(target), -1, result.shape[1])
                result = result[:, None]
            target[...] = result.expand(*target.shape)

    def sum(self, x: Value) -> Value:
        """The sum of each row without its padding, as a column."""
        x = x[:, : self.used]
        if self.fractals:
            return tree_sum(folded(x, FRACTAL))
        if self.basic or self.used < _LONG_ROW:
            return tree_sum(folded(x, LANES))
        return tree_sum(self.long_sums(x))

    def long_sums(self, x: Value) -> Value:
        """64 partial sums of each row, which start as those of its first 64 blocks."""
        return folded(x[:, _LONG_ROW : self.used], LANES, group_sums(x[:, :_LONG_ROW], 8))

    def sum_by_blocks(self, x: Value) -> Value:
        """The same in the order of the gradients and of `softmax_flash`: each block first."""
        whole = self.used - self.used % LANES
        if self.fractals or self.basic or not whole:
            return self.sum(x)
        total = tree_sum(folded(group_sums(x[:, :whole], 8), 8))
        return total + tree_sum(x[:, whole : self.used]) if whole < self.used else total
