"""The softmax of rows that arrive in parts, as attention computes it."""

import numpy as np

from mcore.asc.adv.softmax_rows import FRACTAL, Rows, SoftmaxConfig, SoftMaxShapeInfo
from mcore.asc.adv.softmaxes import softmax_passes
from mcore.asc.adv.steps.forms import routine, routine_of
from mcore.asc.adv.steps.operands import Shaped, Temp, Tile, barrier, required
from mcore.asc.adv.steps.rows import extreme, group_sums, tree_sum, with_blocks
from mcore.asc.adv.steps.values import Value
from mcore.asc.adv.tilers.softmaxes import flash_floats, flash_v2_floats, flash_v3_floats
from mcore.asc.adv.tilers.structs import SoftmaxTiling
from mcore.findings import Fault
from mcore.isa.vector.dtypes import Types
from mcore.numerics.formats import float32
from mcore.operands.fields import U32, Record, Template, record, within


@routine
def softmax_flash(
    dst: Tile,
    sum: Tile,
    max: Tile,
    src: Shaped,
    exp_max: Tile,
    in_sum: Tile,
    in_max: Tile,
    temp_buffer: Temp,
    tiling: SoftmaxTiling,
    is_update: bool = False,
    softmax_shape_info: SoftMaxShapeInfo | None = None,
    is_reuse_source: Template[bool] = False,
    is_basic_block: Template[bool] = False,
) -> None:
    """`softmax`. With `is_update`, it is divided by the sum over all parts so far, on V.

    `exp_max` then gets the earlier parts' share of that sum.
    """
    rows = Rows(src, softmax_shape_info, basic=is_basic_block)
    if not is_update:
        return softmax_passes(rows, dst, sum, max, src, temp_buffer, tiling)
    for part in rows.passes(temp_buffer, flash_floats(rows.columns, sum.dtype.size, True), tiling):
        x = rows.load(src, part)
        own = extreme(x[:, : rows.used])
        powers = (x - own).exp()
        old = rows.kept(in_max, part).to(float32)
        largest = old.at_least(own)
        weight = (own - largest).exp()
        earlier = (old - largest).exp() * rows.kept(in_sum, part).to(float32)
        total = earlier + weight * rows.sum_by_blocks(powers)
        rows.keep(max, part, largest)
        rows.keep(exp_max, part, earlier / total)
        rows.keep(sum, part, total)
        rows.store(dst, part, powers * (weight / total)[:, :1])


def _flash_v2_with_row_maxima(
    dst_tensor: Tile,
    out_reduce_max: Tile | None,
    exp_sum_tensor: Tile,
    max_tensor: Tile,
    src_tensor: Shaped,
    exp_max_tensor: Tile | None,
    in_exp_sum_tensor: Tile | None,
    in_max_tensor: Tile | None,
    shared_tmp_buffer: Temp,
    tiling: SoftmaxTiling,
    softmax_shape_info: SoftMaxShapeInfo | None = None,
    is_update: Template[bool] = False,
    is_reuse_source: Template[bool] = False,
    is_basic_block: Template[bool] = False,
    is_data_format_nz: Template[bool] = False,
    config: Template[SoftmaxConfig] | None = None,
) -> None:
    """Without blocks, an update can also store the maxima of this part alone."""
    src, temp, nz = src_tensor, shared_tmp_buffer, is_data_format_nz
    rows = Rows(src, softmax_shape_info, fractals=nz, basic=is_basic_block, config=config)
    blocks = nz or not (config and config.mode)
    if out_reduce_max and blocks:
        raise Fault("parameter", "out_reduce_max needs the mode SOFTMAX_OUTPUT_WITHOUT_BRC, and ND")
    floats = flash_v2_floats(rows.columns, src.dtype.size, max_tensor.dtype.size, rows.basic)
    if nz:
        floats = 3 * FRACTAL + rows.columns
        temp = temp.or_stack(4 * floats)
    trusted = bool(out_reduce_max or (config and not config.check_tiling))
    barrier()
    given, spare = None if nz else tiling, 0 if is_update or nz else 8
    for part in rows.passes(temp, floats, given, trusted=trusted, dst=dst_tensor, spare=spare):
        x = rows.load(src, part)
        largest = extreme(x[:, : rows.used])
        if is_update:
            rows.keep(out_reduce_max, part, largest, blocks)
            old = rows.kept(required(in_max_tensor, "in_max_tensor"), part, blocks).to(float32)
            largest = old.at_least(largest)
            factor = (old - largest).exp()
            rows.keep(required(exp_max_tensor, "exp_max_tensor"), part, factor, blocks)
        powers = with_blocks(np.subtract, x, largest).exp()
        rows.keep(max_tensor, part, largest, blocks)
        total = rows.sum(rows.store(dst_tensor, part, powers))
        if is_update:
            old = rows.kept(required(in_exp_sum_tensor, "in_exp_sum_tensor"), part, blocks)
            total = factor * old.to(float32) + total
        rows.keep(exp_sum_tensor, part, total, blocks)
    if rows.basic or not blocks:
        barrier()


def _flash_v2(
    dst_tensor: Tile,
    exp_sum_tensor: Tile,
    max_tensor: Tile,
    src_tensor: Shaped,
    exp_max_tensor: Tile | None,
    in_exp_sum_tensor: Tile | None,
    in_max_tensor: Tile | None,
    shared_tmp_buffer: Temp,
    tiling: SoftmaxTiling,
    softmax_shape_info: SoftMaxShapeInfo | None = None,
    is_update: Template[bool] = False,
    is_reuse_source: Template[bool] = False,
    is_basic_block: Template[bool] = False,
    is_data_format_nz: Template[bool] = False,
    config: Template[SoftmaxConfig] | None = None,
) -> None:
    """`dst = exp(src - max)` for each row, not yet divided by its sum, on V.

    With `is_update` the max and the sum go on from those given, and `exp_max_tensor` gets the
    factor that rescales what was accumulated before. Each row has a block of equal values in these.
    """
    _flash_v2_with_row_maxima(out_reduce_max=None, **locals())


softmax_flash_v2 = routine_of("softmax_flash_v2", _flash_v2, _flash_v2_with_row_maxima)


@record
class SoftMaxParams(Record):
    """A `SoftMaxShapeInfo`, this part's number from 1, the means of a row, and their weight."""

    src_m: U32 = 0
    src_k: U32 = 0
    ori_src_m: U32 = 0
    ori_src_k: U32 = 0
    loop_cnt: U32 = 1
    split_mean_cnt: U32 = 8
    alpha: float = 0.9375


@routine
def softmax_flash_v3(
    dst: Tile,
    mean: Tile,
    exp_sum: Tile,
    max: Tile,
    src: Shaped,
    exp_max: Tile,
    in_mean: Tile,
    in_exp_sum: Tile,
    in_max: Tile,
    temp_buffer: Temp,
    tiling: SoftmaxTiling,
    params: SoftMaxParams,
    is_update: Template[bool] = False,
    is_reuse_source: Template[bool] = False,
    is_basic_block: Template[bool] = False,
    is_data_format_nz: Template[bool] = False,
    config: Template[SoftmaxConfig] | None = None,
) -> None:
    """`softmax_flash_v2` of float16 scores from which `alpha` times their mean was taken, on V."""
    Types("f16>f32").check("softmax_flash_v3", max.dtype, src.dtype)
    shape = params.src_m, params.src_k, params.ori_src_m, params.ori_src_k
    rows = Rows(src, SoftMaxShapeInfo(*shape))
    within("the length of a row before padding", rows.used, 512, rows.columns)
    within("split_mean_cnt", params.split_mean_cnt, 8, 8)
    within("loop_cnt", params.loop_cnt, 1, 1 << 32)
    if rows.used != rows.columns or rows.columns % 64 or params.alpha == 1:
        raise Fault(
            "parameter", "softmax_flash_v3 takes unpadded rows of whole repeats, and alpha < 1"
        )
    alpha = np.float32(params.alpha)
    gain = float(alpha / (1 - alpha))

    # The manual lets the means share memory, but the library then takes the new for the old.
    in_mean.home.at_risk = True

    def kept(tile: Tile) -> Value:
        return rows.kept(tile, part)

    barrier()
    floats, once = flash_v3_floats(rows.columns, 4), rows.columns
    for part in rows.passes(temp_buffer, floats, tiling, trusted=True, spare=once + 8, fixed=once):
        x = rows.load(src, part)
        means = group_sums(rows.long_sums(x), 8) * (8 / rows.used)
        own = overall = tree_sum(means) * (1 / 8)
        x = (x.reshape(len(x), 8, -1) - ((own - means) * gain)[:, :, None]).reshape(*x.shape)
        if is_update:
            overall = (kept(in_mean) * (params.loop_cnt - 1) + own) * (1 / params.loop_cnt)
        rows.keep(mean, part, overall)
        shift = (own - overall) * gain
        largest = extreme(x) + shift
        if is_update:
            earlier = (kept(in_mean) - overall) * gain
            largest = largest.at_least(kept(in_max) + earlier)
            factor = (earlier + (kept(in_max) - largest)).exp()
            rows.keep(exp_max, part, factor)
        rows.keep(max, part, largest)
        total = rows.sum(rows.store(dst, part, with_blocks(np.subtract, x, largest - shift).exp()))
        rows.keep(exp_sum, part, factor * kept(in_exp_sum) + total if is_update else total)
