"""Reductions of each row or each column of a tile."""

from collections.abc import Callable
from operator import add, and_, mul, or_

from mcore.asc.adv.elementwise import check_types
from mcore.asc.adv.steps.forms import routine, routine_of
from mcore.asc.adv.steps.operands import Temp, Tile, barrier, flags
from mcore.asc.adv.steps.rows import extreme, folded, group_sums, lanes, nested_sum, tree_sum
from mcore.asc.adv.steps.values import Value
from mcore.asc.adv.tilers.reductions import ReducePattern, first_half
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.dispatch.operation import Operation
from mcore.findings import Fault
from mcore.isa.vector.dtypes import FLOATS, Types
from mcore.numerics.formats import DataType, float16, float32, int16, uint8
from mcore.numerics.fractals import padded
from mcore.numerics.reduction_trees import ReduceType
from mcore.numerics.rounding import RoundMode
from mcore.operands.enums import HardEvent
from mcore.operands.fields import I32, U32, Record, Template, record, within

Combine = Callable[[Value, Value], Value]
ByRows = Callable[[Value, Callable[[int], None]], Value]
"""Gives a column of results. It first tells its second argument the bytes that it works in."""


def _halved(x: Value, combine: Combine) -> Value:
    """The rows past a power of two, combined onto the first ones."""
    half = first_half(len(x))
    if 2 * half == len(x):
        return combine(x[:half], x[half:])
    kept = x[:half].copy()
    kept[: len(x) - half] = combine(kept[: len(x) - half], x[half:])
    return kept


def _by_halves(x: Value, combine: Combine) -> Value:
    while len(x) > 1:
        x = _halved(x, combine)
    return x


def _row_sums(x: Value, use: Callable[[int], None]) -> Value:
    (rows, length), half = x.shape, first_half(x.shape[1])
    if length <= lanes(x):
        return tree_sum(x)
    use(rows * half * x.dtype.size)
    if 2 * half == length:
        return tree_sum(x[:, :half] + x[:, half:])
    kept = x[:, :half].copy()
    kept[:, : length - half] = kept[:, : length - half] + x[:, half:]
    return tree_sum(kept)


def _row_products(x: Value, use: Callable[[int], None]) -> Value:
    use(256 + 4 * (max(first_half(x.shape[1]), 8) + 8 * (len(x) - 1)))
    return _by_halves(x.transpose(1, 0), mul).transpose(1, 0)


def _row_extremes(kind: ReduceType) -> ByRows:
    def by_rows(x: Value, use: Callable[[int], None]) -> Value:
        rows, nbytes = len(x), x.shape[1] * x.dtype.size
        if x.dtype is uint8:
            use(2 * padded(nbytes, BLOCK) + BLOCK * rows)
            return extreme(x.to(float16), kind).to(uint8)
        use(rows * (0 if nbytes <= BLOCK else BLOCK if nbytes < 256 else 256))
        return extreme(x, kind)

    return by_rows


def _pattern(
    name: str,
    meaning: str,
    types: Types,
    by_rows: ByRows,
    combine: Combine,
    bits: Combine | None = None,
) -> Operation:
    """`bits` combines truth values as pairs of bytes, which the library does down columns."""

    def body(
        dst: Tile,
        src: Tile,
        temp_buffer: Temp,
        src_shape: list[U32],
        src_inner_pad: bool,
        pattern: Template[ReducePattern],
        is_reuse_source: Template[bool] = False,
    ) -> None:
        check_types(types, dst, src)
        within("the number of axes", len(src_shape), 2, 2)
        (rows, length), dtype = src_shape, src.dtype
        within("the shortest side", min(src_shape), 1, 1 << 32)
        pitch = padded(length, BLOCK // dtype.size) if src_inner_pad else length
        if pitch * dtype.size % BLOCK and not running.core.arch.register_vectors:
            raise Fault("parameter", f"{name} needs rows padded to whole blocks, and src_inner_pad")
        x = src.view(rows, length, pitch=pitch)

        def use(nbytes: int) -> None:
            # Bytes are widened in the buffer, whether or not the source may be reused.
            if is_reuse_source and not (dtype is uint8 and pattern == ReducePattern.AR):
                src.destroy((rows * pitch - pitch + length) * bool(nbytes))
            else:
                temp_buffer.use(nbytes)

        if pattern == ReducePattern.AR:
            result, count = by_rows(x, use).reshape(rows), length
        else:
            use(first_half(rows) * pitch * dtype.size if rows > 1 else 0)
            if bits and dtype is uint8 and not pitch % 2:
                pairs = src.view(rows, -(-length // 2), pitch=pitch // 2, dtype=int16)
                result = _by_halves(pairs, bits).reinterpret(uint8)[0]
            else:
                result = _by_halves(x, combine)[0]
            count = rows
        if name == "reduce_mean":
            result = result * (1 / count)
        dst.view(len(result))[...] = result
        if pattern == ReducePattern.RA or name == "reduce_mean":
            barrier()

    body.__doc__ = f"""{meaning} each row (AR) or each column (RA) of a tile, on V.

    Rows are padded to whole blocks. With `is_reuse_source` the routine works in `src`.
    """
    return routine_of(name, body)


_ORDERED, _TRUTHS = Types("f16 f32", "bf16 i8 u8 i16 u16 i32 u32 i64 u64"), Types("f32 u8")
_maxima, _minima = _row_extremes(ReduceType.MAX), _row_extremes(ReduceType.MIN)
reduce_sum = _pattern("reduce_sum", "The sum of", Types("f32", "i32 u32 i64 u64"), _row_sums, add)
reduce_mean = _pattern("reduce_mean", "The mean of", Types("f32"), _row_sums, add)
reduce_prod = _pattern("reduce_prod", "The product of", Types("f32"), _row_products, mul)
reduce_max = _pattern("reduce_max", "The largest of", _ORDERED, _maxima, Value.at_least)
reduce_min = _pattern("reduce_min", "The least of", _ORDERED, _minima, Value.at_most)
reduce_any = _pattern("reduce_any", "Whether 1 is in", _TRUTHS, _maxima, Value.at_least, or_)
reduce_all = _pattern("reduce_all", "Whether 1 fills", _TRUTHS, _minima, Value.at_most, and_)


@record
class SumParams(Record):
    """Rows, their length as stored, which is whole blocks, and their length before padding."""

    outter: U32 = 1
    inner: U32 = 0
    n: U32 = 0


@record
class MeanParams(Record):
    """Rows, their length as stored, which is whole blocks, and their length before padding."""

    outter: U32 = 1
    inner: U32 = 0
    n: U32 = 0


def _sums(
    dst: Tile, src: Tile, temp: Temp, params: SumParams | MeanParams, dtype: DataType
) -> Value:
    check_types(FLOATS, dst, src)
    if params.inner * src.dtype.size % BLOCK and params.outter > 1:
        raise Fault("parameter", f"inner is {params.inner}, which is not whole blocks")
    within("n", params.n, 1, params.inner if params.outter > 1 else 1 << 32)
    x = src.view(params.outter, params.n, pitch=params.inner)
    repeats = -(-params.n * dtype.size // 256)
    widened = 4 * params.inner * (dtype is not src.dtype)
    temp.use(widened + repeats * dtype.size if widened or repeats > 1 else 0)
    return nested_sum(x.to(dtype))


@routine
def sum(
    dst: Tile,
    src: Tile,
    temp_buffer: Temp,
    params: SumParams,
    reduce_dim: Template[I32] = -1,
    is_reuse_source: Template[bool] = False,
    is_basic_block: Template[bool] = False,
) -> None:
    """The pairwise sum of each row, in its own type, on V."""
    total = _sums(dst, src, temp_buffer, params, src.dtype)
    dst.view(params.outter, 1)[...] = total
    if params.n * src.dtype.size > 256:
        barrier()


@routine
def mean(
    dst: Tile,
    src: Tile,
    temp_buffer: Temp,
    params: MeanParams,
    acc_type: Template[DataType] | None = None,
) -> None:
    """The mean of each row, on V. float16 is added as it is, unless `acc_type` is float32."""
    total = _sums(dst, src, temp_buffer, params, float32 if acc_type is float32 else src.dtype)
    dst.view(params.outter, 1)[...] = (total * float32.convert(1 / params.n)).to(dst.dtype)


@routine
def reduce_xor_sum(
    dst: Tile,
    src0: Tile,
    src1: Tile,
    temp_buffer: Temp,
    count: U32,
    is_reuse_source: Template[bool] = False,
) -> None:
    """`dst[0]` is the sum of `src0 ^ src1`, which is added in float32 and saturates, on V."""
    check_types(Types("i16"), dst, src0, src1)
    within("count", count, 1, 1 << 32)
    temp_buffer.need((3 - is_reuse_source) * 2 * padded(count, 32))
    temp_buffer.use(4 * count)
    a, b = src0.view(1, count), src1.view(1, count)
    total = folded(group_sums((~(a & b) & (a | b)).to(float32), 64), 1)
    dst.view(1, 1)[...] = total.to(int16, RoundMode.CAST_ROUND)
    flags(HardEvent.V_S, HardEvent.S_V)
    barrier()
