"""Means and variances by Welford's method, for rows that arrive in parts."""

from collections.abc import Callable

import numpy as np

from mcore.asc.adv.elementwise import check_types
from mcore.asc.adv.steps.forms import routine, routine_of
from mcore.asc.adv.steps.operands import Temp, Tile, barrier, work_in
from mcore.asc.adv.steps.rows import folded_sum, nested_sum
from mcore.asc.adv.steps.values import Value, new
from mcore.isa.vector.dtypes import Types
from mcore.numerics.formats import float32, int32
from mcore.operands.fields import U32, Record, Template, record, within

_SINGLE = Types("f32")
_LANES = 64


@record
class WelfordUpdateParam(Record):
    """`ab_compute_length` of `ab_length` columns take part. `n_rec` is 1 over the parts so far."""

    rn_length: U32 = 1
    ab_length: U32 = 0
    ab_compute_length: U32 = 0
    n_rec: float = 0.0


@record
class WelfordUpdateConfig(Record):
    """With `is_inplace`, the columns that take no part are copied to the outputs."""

    is_inplace: bool = False


WFUPDATE_DEFAULT_CFG = WelfordUpdateConfig()


@routine
def welford_update(
    output_mean: Tile,
    output_variance: Tile,
    input_mean: Tile,
    input_variance: Tile,
    input_x: Tile,
    temp_buffer: Temp,
    para: WelfordUpdateParam,
    is_reuse_source: Template[bool] = False,
    config: Template[WelfordUpdateConfig] = WFUPDATE_DEFAULT_CFG,
) -> None:
    """Add one value to the mean and the sum of squared deviations of each column, on V."""
    check_types(Types("f32 f16>f32", "bf16>f32"), output_mean, input_x)
    check_types(_SINGLE, output_mean, output_variance, input_mean, input_variance)
    count, length = para.ab_compute_length, para.ab_length
    within("ab_compute_length", count, 0, length)
    barrier()
    if config.is_inplace and count < length:
        rest = slice(max(length + (count - length) // 8 * 8, 0), length)
        output_mean.view(length)[rest] = input_mean.view(length)[rest]
        output_variance.view(length)[rest] = input_variance.view(length)[rest]
    reuses = is_reuse_source and input_x.dtype is float32
    slots = 3 if input_x.dtype is not float32 else 2 - reuses
    most = temp_buffer.holds(4 * slots, _LANES)

    def area(part: slice) -> None:
        nbytes = 4 * (part.stop - part.start)
        work_in(temp_buffer.extents(*[(4 * most * slot, nbytes) for slot in range(slots)]))

    for part in temp_buffer.split(count, most, area):
        x, old = input_x.view(count)[part].to(float32), input_mean.view(count)[part]
        step, mean = x - old, output_mean.view(count)[part]
        mean[...] = step * para.n_rec + old
        output_variance.view(count)[part] = step * (x - mean) + input_variance.view(count)[part]
    input_x.destroy(count * reuses)
    barrier()


@record
class WelfordFinalizePara(Record):
    """Each of `ab_length` columns has `rn_length` values, or if there is a tail, each of the first
    `head_count_length` has `head_count` and each other `tail_count`. `ab_rec` is 1 over the
    columns, and `r_rec` 1 over all values."""

    rn_length: U32 = 0
    ab_length: U32 = 0
    head_count: U32 = 0
    head_count_length: U32 = 0
    tail_count: U32 = 0
    tail_count_length: U32 = 0
    ab_rec: float = 0.0
    r_rec: float = 0.0


def _finalize_by_counts(
    output_mean: Tile,
    output_variance: Tile,
    input_mean: Tile,
    input_variance: Tile,
    counts: Tile | None,
    temp_buffer: Temp,
    para: WelfordFinalizePara,
    is_reuse_source: Template[bool] = False,
) -> None:
    """The same, where `counts` has the number of values in each column."""
    check_types(_SINGLE, output_mean, output_variance, input_mean, input_variance)
    length, uneven = para.ab_length, para.tail_count and para.tail_count_length
    within("ab_length", length, 1, 1 << 32)
    most = min(temp_buffer.holds(8, _LANES, 8 * _LANES), length)
    temp_buffer.use(8 * _LANES + 8 * most)

    def total(terms: Value) -> Value:
        """Each piece that fits the buffer is summed by itself."""
        sums = new(float32, 1, -(-length // most))
        whole = length // most
        sums[:, :whole] = folded_sum(terms[0, : whole * most].reshape(whole, most)).reshape(
            1, whole
        )
        if length % most:
            sums[:, whole:] = folded_sum(terms[:, whole * most :])
        return nested_sum(sums)

    def weighted(x: Value, between: Callable[[Value], Value] = lambda x: x) -> Value:
        if counts:
            check_types(Types("i32"), counts)
            return between(x * counts.view(1, length, dtype=int32).to(float32))
        x = between(x * (para.tail_count if uneven else para.rn_length))
        if uneven:
            head = x[:, : para.head_count_length]
            head[...] = head * float(np.float32(para.head_count) / np.float32(para.tail_count))
        return x

    means = input_mean.view(1, length)
    even = not (counts or uneven)
    mean = total(means * para.ab_rec if even else weighted(means, lambda x: x * para.r_rec))
    apart = means - mean
    variance = total((weighted(apart * apart) + input_variance.view(1, length)) * para.r_rec)
    for tile, result in ((output_mean, mean), (output_variance, variance)):
        block = tile.view(1, 8)
        block[:, :1], block[:, 1:] = result, 0
    barrier()


def _finalize(
    output_mean: Tile,
    output_variance: Tile,
    input_mean: Tile,
    input_variance: Tile,
    temp_buffer: Temp,
    para: WelfordFinalizePara,
    is_reuse_source: Template[bool] = False,
) -> None:
    """The mean and variance of all columns of `welford_update` together, each before 7 zeros."""
    _finalize_by_counts(counts=None, **locals())


welford_finalize = routine_of("welford_finalize", _finalize, _finalize_by_counts)
