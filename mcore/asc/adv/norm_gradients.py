"""The gradients of layer normalisation."""

import numpy as np

from mcore.asc.adv.elementwise import check_types
from mcore.asc.adv.normalisation import check_row, put, rows_of, tiled
from mcore.asc.adv.steps.forms import routine
from mcore.asc.adv.steps.operands import Temp, Tile, barrier
from mcore.asc.adv.steps.rows import column_sums, nested_sum
from mcore.asc.adv.tilers.norms import grad_slots
from mcore.asc.adv.tilers.structs import LayerNormGradBetaTiling, LayerNormGradTiling
from mcore.findings import Fault
from mcore.isa.vector.dtypes import FLOATS
from mcore.numerics.formats import float16, float32
from mcore.operands.fields import Element, Record, Template, record
from mcore.operands.shapes import DataFormat


@record
class LayerNormGradShapeInfo(Record):
    data_format: DataFormat = DataFormat.ND


def _from_bits(word: int) -> float:
    return float(np.uint32(word).view(np.float32))


@routine
def layer_norm_grad(
    output_pd_x: Tile,
    res_for_gamma: Tile,
    input_dy: Tile,
    input_x: Tile,
    input_variance: Tile,
    input_mean: Tile,
    input_gamma: Tile,
    temp_buffer: Temp,
    epsilon: Element,
    tiling: LayerNormGradTiling,
    shape_info: LayerNormGradShapeInfo | None = None,
    is_reuse_source: Template[bool] = False,
) -> None:
    """The gradient of `layer_norm` by its input, on V. `res_for_gamma` gets that normalised."""
    tiles = input_dy, input_x, input_variance, input_mean, input_gamma, res_for_gamma
    check_types(FLOATS, output_pd_x, *tiles)
    if shape_info and shape_info.data_format != DataFormat.ND:
        raise Fault("parameter", "layer_norm_grad takes only the format ND")
    length, dtype = tiling.h_length, input_x.dtype
    total, most = tiled(tiling.loop_num, tiling.noh_cal_size, tiling.noh_tail_size)
    check_row(length, length or 1, dtype)
    share = _from_bits(tiling.last_dim_value_back)
    double_share = _from_bits(tiling.last_dim_value_back_mul_two)
    for part in temp_buffer.rows(total, most, 4 * length * grad_slots(dtype.size, is_reuse_source)):
        gamma = input_gamma.view(1, length)
        slope = rows_of(input_dy, part, length).to(float32) * gamma.to(float32)
        centred = rows_of(input_x, part, length).to(float32) - rows_of(input_mean, part).to(float32)
        spread = rows_of(input_variance, part).to(float32) + dtype.convert(epsilon)
        by_variance = nested_sum(slope * (centred * (1 / (spread * spread * spread).sqrt())) * -0.5)
        factor = 1 / spread.sqrt()
        put(res_for_gamma, part, centred * factor)
        direct = slope * factor
        by_mean = nested_sum(-direct) + by_variance * (nested_sum(centred * -2) * share)
        put(output_pd_x, part, by_variance * double_share * centred + by_mean * share + direct)
    if is_reuse_source and dtype is float32:
        input_dy.destroy(total * length)
        input_x.destroy(total * length)
    barrier()


@routine
def layer_norm_grad_beta(
    output_pd_gamma: Tile,
    output_pd_beta: Tile,
    res_for_gamma: Tile,
    input_dy: Tile,
    temp_buffer: Temp,
    tiling: LayerNormGradBetaTiling,
    is_reuse_source: Template[bool] = False,
) -> None:
    """The sums of `input_dy * res_for_gamma` and of `input_dy` down each column, on V."""
    check_types(FLOATS, output_pd_gamma, output_pd_beta, res_for_gamma, input_dy)
    length, dtype = tiling.h_length, input_dy.dtype
    rows, most = tiled(tiling.loop_round, tiling.bs_cur_length, tiling.bs_tail_size)
    check_row(length, length or 1, dtype)
    temp_buffer.use(4 * length * (2 * most + 2 if dtype is float16 else most))
    slope = input_dy.view(rows, length).to(float32)
    products = slope * res_for_gamma.view(rows, length).to(float32)
    output_pd_gamma.view(1, length)[...] = column_sums(products).to(dtype)
    output_pd_beta.view(1, length)[...] = column_sums(slope).to(dtype)
    barrier()
