"""Normalisation over groups of channels, and over the batch."""

import numpy as np

from mcore.asc.adv.elementwise import check_types
from mcore.asc.adv.normalisation import check_row, inverse_root, put, rows_of, three_slots
from mcore.asc.adv.steps.forms import routine
from mcore.asc.adv.steps.operands import Temp, Tile, barrier, flags
from mcore.asc.adv.steps.rows import column_sums, folded, group_sums, tree_sum
from mcore.asc.adv.steps.values import Value, filled, new, step
from mcore.asc.adv.tilers.structs import BatchNormTiling, GroupNormTiling
from mcore.isa.vector.dtypes import FLOATS
from mcore.numerics.formats import float32
from mcore.operands.enums import HardEvent
from mcore.operands.fields import Element, Template, within
from mcore.region import Array


def _group_sum(x: Value, small: bool) -> Value:
    """Small groups are cut into equal pieces of at most a repeat. Others take `reduce_sum`."""
    if not small:
        return folded(group_sums(x, 64), 1)
    piece = next(n for n in range(64, 0, -8) if not x.shape[1] % n)
    return tree_sum(tree_sum(x.reshape(len(x), -1, piece)).reshape(len(x), -1))


def _per_channel(weights: Tile, part: slice, tiling: GroupNormTiling) -> Value:
    """The weight of each channel of these groups, which the scalar unit reads one by one."""
    channels = np.arange(part.start * tiling.d, part.stop * tiling.d) % tiling.c

    def take(out: Array, values: Array) -> None:
        out[...] = values[channels].reshape(out.shape)

    out = new(float32, part.stop - part.start, tiling.d, 1)
    return step(take, out, [weights.view(tiling.c).to(float32)], take, passes=len(channels))


@routine
def group_norm(
    output: Tile,
    output_mean: Tile,
    output_variance: Tile,
    input_x: Tile,
    gamma: Tile,
    beta: Tile,
    temp_buffer: Temp,
    epsilon: Element,
    tiling: GroupNormTiling,
    is_reuse_source: Template[bool] = False,
) -> None:
    """`layer_norm` over each group of channels, with a gamma and a beta for each channel, on V.

    Each channel is padded to whole blocks, with zeros.
    """
    check_types(FLOATS, output, input_x, output_mean, output_variance, gamma, beta)
    length, used, each = tiling.dhw_align_size, tiling.hw, tiling.bs_cur_length
    for part in three_slots(temp_buffer, tiling, each, length, input_x, is_reuse_source):
        check_row(tiling.hw_align_size, used, input_x.dtype)
        within("dhw_align_size", length, *[tiling.d * tiling.hw_align_size] * 2)
        x = rows_of(input_x, part, length).to(float32)
        mean = _group_sum(x, tiling.small_shape) * tiling.factor
        put(output_mean, part, mean)
        y = filled(0, float32, len(x), tiling.d, tiling.hw_align_size)
        y[..., :used] = x.reshape(*y.shape)[..., :used] - mean[:, :, None]
        variance = _group_sum((y * y).reshape(*x.shape), tiling.small_shape) * tiling.factor
        put(output_variance, part, variance)
        factor = 1 / (variance + input_x.dtype.convert(epsilon)).sqrt()
        scaled = y[..., :used] * factor[:, :, None] * _per_channel(gamma, part, tiling)
        y[..., :used] = scaled + _per_channel(beta, part, tiling)
        put(output, part, y.reshape(*x.shape))
    flags(HardEvent.V_S)
    barrier()


@routine
def batch_norm(
    output: Tile,
    output_mean: Tile,
    output_variance: Tile,
    input_x: Tile,
    gamma: Tile,
    beta: Tile,
    temp_buffer: Temp,
    epsilon: Element,
    tiling: BatchNormTiling,
    is_reuse_source: Template[bool] = False,
    is_basic_block: Template[bool] = False,
) -> None:
    """`layer_norm` down each column of a (b, s * h) tile, with a gamma and a beta for each row."""
    check_types(FLOATS, output, input_x, output_mean, output_variance, gamma, beta)
    rows, length, dtype = tiling.original_b_length, tiling.mean_var_size, input_x.dtype
    for part in three_slots(temp_buffer, tiling, tiling.sh_cur_length, rows, input_x, False):
        check_row(length, part.stop, dtype)
        x = input_x.view(rows, length)[:, part].to(float32)
        mean = column_sums(x * tiling.first_dim_value_back)
        output_mean.view(1, length)[:, part] = mean.to(dtype)
        centred = x - mean
        variance = column_sums(centred * centred * tiling.first_dim_value_back)
        output_variance.view(1, length)[:, part] = variance.to(dtype)
        y = centred * inverse_root(variance + dtype.convert(epsilon))
        y = y * gamma.view(rows, 1).to(float32) + beta.view(rows, 1).to(float32)
        output.view(rows, length)[:, part] = y.to(dtype)
    barrier()
