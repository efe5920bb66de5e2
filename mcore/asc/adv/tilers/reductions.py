"""The sizes of the reductions' temporary buffers."""

from enum import IntEnum
from math import prod

from mcore.asc.adv.tilers.sizes import Factor, MaxMin, Shape, exactly
from mcore.chip import BLOCK
from mcore.numerics.formats import DataType, uint8
from mcore.numerics.fractals import padded


class ReducePattern(IntEnum):
    """R is the axis that is reduced, and A the one that stays."""

    AR = 0
    RA = 1


def first_half(count: int) -> int:
    """The largest power of two below `count`, onto which a reduction folds the rest."""
    return 1 << max(count - 1, 1).bit_length() - 1


def _by_columns(shape: Shape, dtype: DataType) -> MaxMin:
    return exactly(first_half(shape[0]) * padded(shape[1] * dtype.size, BLOCK))


def _folded_length(shape: Shape) -> int:
    """The tilers allow a single row twice the room, if its length is a power of two."""
    return first_half(shape[1] + (shape[0] == 1))


def get_reduce_sum_max_min_tmp_size(
    shape: Shape,
    dtype: DataType,
    pattern: ReducePattern,
    src_inner_pad: bool,
    is_reuse_source: bool,
) -> MaxMin:
    if is_reuse_source or (pattern == ReducePattern.AR and shape[1] <= 64):
        return exactly(0)
    if pattern == ReducePattern.RA:
        return _by_columns(shape, dtype)
    return exactly(4 * shape[0] * _folded_length(shape))


def get_reduce_prod_max_min_tmp_size(
    shape: Shape,
    dtype: DataType,
    pattern: ReducePattern,
    src_inner_pad: bool,
    is_reuse_source: bool,
) -> MaxMin:
    if pattern == ReducePattern.RA:
        return exactly(0) if is_reuse_source else _by_columns(shape, dtype)
    return exactly(256 + 4 * (max(_folded_length(shape), 8) + 8 * shape[0]) * (not is_reuse_source))


def get_reduce_max_max_min_tmp_size(
    shape: Shape,
    dtype: DataType,
    pattern: ReducePattern,
    src_inner_pad: bool,
    is_reuse_source: bool,
) -> MaxMin:
    if is_reuse_source:
        return exactly(0)
    if pattern == ReducePattern.RA:
        return _by_columns(shape, dtype)
    nbytes = shape[1] * dtype.size
    return exactly(shape[0] * (0 if nbytes <= BLOCK else BLOCK if nbytes < 256 else 256))


def get_reduce_any_max_min_tmp_size(
    shape: Shape,
    dtype: DataType,
    pattern: ReducePattern,
    src_inner_pad: bool,
    is_reuse_source: bool,
) -> MaxMin:
    if dtype is uint8 and pattern == ReducePattern.AR:
        return exactly(2 * padded(shape[1], BLOCK) + BLOCK * shape[0])
    return get_reduce_max_max_min_tmp_size(shape, dtype, pattern, src_inner_pad, is_reuse_source)


get_reduce_mean_max_min_tmp_size = get_reduce_sum_max_min_tmp_size
get_reduce_min_max_min_tmp_size = get_reduce_max_max_min_tmp_size
get_reduce_all_max_min_tmp_size = get_reduce_any_max_min_tmp_size


def get_sum_max_min_tmp_size(n: int, type_size: int, is_reuse_source: bool) -> MaxMin:
    return exactly(padded(-(-n * type_size // 256) * type_size, BLOCK))


def get_mean_max_min_tmp_size(
    n: int, type_size: int, acc_size: int, is_reuse_source: bool
) -> MaxMin:
    """Huawei's tiler allows a byte for each repeat's sum. This one allows the sum's own size."""
    widened = 4 * padded(n, 16) * (type_size < acc_size)
    return exactly(widened + get_sum_max_min_tmp_size(n, max(type_size, acc_size), False).most)


def get_mean_tmp_buffer_factor_size(type_size: int) -> Factor:
    return Factor(1, 0)


def get_reduce_xor_sum_max_min_tmp_size(
    shape: Shape, type_size: int, is_reuse_source: bool
) -> MaxMin:
    return exactly((3 - is_reuse_source) * max(padded(prod(shape), 32) * type_size, 256))
