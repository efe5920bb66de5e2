"""The tilers of the norms. Shapes are (b, s, h), and for layer norms also h before padding."""

from math import prod
from typing import Any, TypeVar

import numpy as np

from mcore.asc.adv.tilers.sizes import MaxMin, Shape, down
from mcore.asc.adv.tilers.structs import (
    BatchNormTiling,
    DeepNormTiling,
    GroupNormTiling,
    LayerNormGradBetaTiling,
    LayerNormGradTiling,
    LayerNormSeparateTiling,
    LayerNormTiling,
    RmsNormTiling,
    Tiling,
)
from mcore.chip import BLOCK
from mcore.numerics.fractals import padded

T = TypeVar("T", bound=Tiling)


def _require(condition: object, rule: str) -> None:
    if not condition:
        raise ValueError(rule)


def _fitting(rows: int, most: int) -> int:
    _require(
        most > 0 and rows > 0, "the buffer is below the routine's least size, or the shape is empty"
    )
    return min(rows, most)


def _check(shape: Shape, original: Shape, type_size: int, basic: bool) -> None:
    _require(list(shape[:2]) == list(original[:2]), "the shapes may differ only in h")
    _require(0 < original[2] <= shape[2], "h is at least its length before padding")
    _require(not shape[2] * type_size % BLOCK, "a row is whole blocks")
    _check_basic(shape, basic)


def _check_basic(shape: Shape, basic: bool) -> None:
    blocks = not (shape[2] % 64 or shape[0] * shape[1] % 8)
    _require(blocks or not basic, "basic blocks have a multiple of 8 rows of a multiple of 64")


def _slots(type_size: int, is_reuse_source: bool) -> int:
    return 3 - (is_reuse_source and type_size == 4)


def _sizes(rows: int, length: int, slots: int) -> MaxMin:
    """The slots, after room for the means and the variances."""
    most, least = (slots * padded(4 * n * length, BLOCK) + 8 * padded(rows, 8) for n in (rows, 1))
    return MaxMin(most, least)


def _rows_that_fit(rows: int, length: int, nbytes: int, type_size: int, slots: int) -> int:
    return _fitting(rows, (nbytes // 4 - 2 * padded(rows, 8) * (type_size != 4)) // slots // length)


def _tiling(
    kind: type[T], rows: int, length: int, each: int, nbytes: int, first: int, **more: Any
) -> T:
    """What the norms' structs share: passes of `each` rows, in slots from the float `first` on."""
    slot, (passes, tail), kept = each * length, divmod(rows, each), padded(rows, 8)
    fields = {
        **dict.fromkeys(
            ["one_tmp_size", "input_round_size", "bsh_cur_length", "ar_cur_length"], slot
        ),
        **dict.fromkeys(
            ["mean_var_round_size", "bs_cur_length", "a_cur_length", "sh_cur_length"], each
        ),
        **dict.fromkeys(["mean_tmp_tensor_size", "variance_tmp_tensor_size"], kept),
        "variance_tmp_tensor_pos": kept,
        "input_x_size": rows * length,
        "mean_var_size": rows,
        "tmp_buf_size": nbytes // 4,
        "first_tmp_start_pos": first,
        "second_tmp_start_pos": first + slot,
        "third_tmp_start_pos": first + 2 * slot,
        "loop_round": passes,
        "input_tail_size": tail * length,
        "input_tail_pos": (rows - tail) * length,
        "mean_var_tail_size": tail,
        "mean_var_tail_pos": rows - tail,
    }
    return kind(**{name: fields[name] for name in kind.struct_fields if name in fields} | more)


def _row_tiling(
    kind: type[T],
    shape: Shape,
    used: int,
    nbytes: int,
    type_size: int,
    reuses: bool,
    group: int = 1,
) -> T:
    (b, s, h), slots = shape[:3], _slots(type_size, reuses)
    each = _rows_that_fit(b * s, h, nbytes, type_size, slots)
    first = 2 * padded(b * s, 8) * (type_size != 4)
    sides = {"b_length": b, "s_length": s, "h_length": h, "original_h_length": used}
    more = {"number_of_tmp_buf": slots, "last_dim_value_back": 1 / used}
    return _tiling(kind, b * s, h, down(each, group) or each, nbytes, first, **sides, **more)


def get_layer_norm_max_min_tmp_size(shape: Shape, type_size: int, is_reuse_source: bool) -> MaxMin:
    return _sizes(shape[0] * shape[1], shape[2], _slots(type_size, is_reuse_source))


def get_layer_norm_nd_tiling_info(
    shape: Shape, buffer_bytes: int, type_size: int, is_reuse_source: bool
) -> LayerNormTiling:
    return _row_tiling(LayerNormTiling, shape, shape[-1], buffer_bytes, type_size, is_reuse_source)


def get_normalize_max_min_tmp_size(
    shape: Shape,
    weight_size: int,
    type_size: int,
    is_reuse_source: bool,
    is_compute_rstd: bool,
    is_only_output: bool,
) -> MaxMin:
    rows, length = shape[0], padded(shape[1], BLOCK // type_size)
    least = max(4 * padded(rows, 8), (8 if weight_size == 4 else 16) * length)
    return MaxMin(8 * length * (1 + padded(rows, 8)), least)


def get_layer_norm_separate_max_min_tmp_size(
    shape: Shape, type_size: int, is_reuse_source: bool, is_compute_rstd: bool, is_only_output: bool
) -> MaxMin:
    """For the form of `layer_norm` with `output_rstd`, whose shape is (a, r)."""
    most, least = get_normalize_max_min_tmp_size(shape, type_size, type_size, False, True, False)
    return MaxMin(most + 4 * padded(shape[0], 8), least + 4 * padded(shape[0], 8))


def get_layer_norm_separate_nd_tiling_info(
    shape: Shape, buffer_bytes: int, type_size: int, is_reuse_source: bool, is_compute_rstd: bool
) -> LayerNormSeparateTiling:
    (rows, used), first = shape[:2], padded(shape[0], 8)
    length = padded(used, BLOCK // type_size)
    each = _fitting(rows, (buffer_bytes // 4 - first) // 2 // length)
    more = {"a_length": rows, "r_length": used, "r_value_back": 1 / used, "number_of_tmp_buf": 2}
    more |= {"variance_tmp_tensor_pos": 0, "third_tmp_start_pos": 0}
    return _tiling(LayerNormSeparateTiling, rows, length, each, buffer_bytes, first, **more)


def get_deep_norm_max_min_tmp_size(
    shape: Shape, type_size: int, is_reuse_source: bool, is_basic_block: bool
) -> MaxMin:
    _check_basic(shape, is_basic_block)
    return get_layer_norm_max_min_tmp_size(shape, type_size, is_reuse_source)


def get_deep_norm_tiling_info(
    shape: Shape,
    original_shape: Shape,
    buffer_bytes: int,
    type_size: int,
    is_reuse_source: bool,
    is_basic_block: bool,
) -> DeepNormTiling:
    _check(shape, original_shape, type_size, is_basic_block)
    _require(shape[2] <= 2040, "a row has at most 2040 elements")
    options = buffer_bytes, type_size, is_reuse_source, 8 if is_basic_block else 1
    return _row_tiling(DeepNormTiling, shape, original_shape[2], *options)


def get_group_norm_max_min_tmp_size(
    shape: Shape, type_size: int, is_reuse_source: bool, groups: int
) -> MaxMin:
    """The shape is (n, c, h, w)."""
    length = shape[1] // groups * padded(prod(shape[2:]), BLOCK // type_size)
    return _sizes(shape[0] * groups, length, _slots(type_size, is_reuse_source))


def get_group_norm_nd_tiling_info(
    shape: Shape, buffer_bytes: int, type_size: int, is_reuse_source: bool, groups: int
) -> GroupNormTiling:
    (n, c), used, slots = shape[:2], prod(shape[2:]), _slots(type_size, is_reuse_source)
    rows, d, plane_pitch = n * groups, c // groups, padded(used, BLOCK // type_size)
    length, nbytes = d * plane_pitch, down(buffer_bytes, BLOCK)
    each = _rows_that_fit(rows, length, nbytes, type_size, slots)
    piece = next(n for n in range(64, 0, -8) if not length % n)
    if small := plane_pitch <= 64 and length <= 8 * piece:
        each = min(each, down(255 // (length // piece), 8))
    _require(type_size == 4 or each * length >= c, "the buffer has no room for gamma")
    more = {"n": n, "c": c, "hw": used, "g": groups, "d": d, "hw_align_size": plane_pitch}
    more |= {"dhw_align_size": length, "number_of_tmp_buf": slots, "small_shape": small}
    first = 2 * padded(rows, 8) * (type_size != 4)
    return _tiling(
        GroupNormTiling, rows, length, each, nbytes, first, factor=1 / (d * used), **more
    )


def get_batch_norm_max_min_tmp_size(
    shape: Shape,
    original_shape: Shape,
    type_size: int,
    is_reuse_source: bool,
    *,
    is_basic_block: bool = False,
) -> MaxMin:
    rows, columns = original_shape[0], shape[1] * shape[2]
    _require(not is_basic_block or not (rows % 8 or columns % 64), "the shape is not basic blocks")
    fewest = 64 if is_basic_block else BLOCK // type_size
    return MaxMin(_sizes(columns, rows, 3).most, 12 * rows * fewest + 8 * padded(columns, 8))


def get_batch_norm_nd_tiling_info(
    shape: Shape,
    original_shape: Shape,
    buffer_bytes: int,
    type_size: int,
    is_reuse_source: bool,
    *,
    is_basic_block: bool = False,
) -> BatchNormTiling:
    rows, columns = original_shape[0], shape[1] * shape[2]
    _require(not columns * type_size % BLOCK, "s * h is whole blocks")
    each = _rows_that_fit(columns, rows, buffer_bytes, type_size, 3)
    each = _fitting(columns, down(each, 64 if is_basic_block else BLOCK // type_size))
    more = {"original_b_length": rows, "first_dim_value_back": 1 / rows, "cast_half_rep_stride": 4}
    more |= {"sh_cur_length_block_num": each // 8, "cast_half_out_rep_stride": columns // 16}
    more |= {"input_tail_pos": down(columns, each)}
    first = 2 * padded(columns, 8) * (type_size != 4)
    return _tiling(BatchNormTiling, columns, rows, each, buffer_bytes, first, **more)


def get_rms_norm_max_min_tmp_size(
    shape: Shape, type_size: int, *, is_basic_block: bool = False
) -> MaxMin:
    _check_basic(shape, is_basic_block)
    rows, row_bytes = shape[0] * shape[1], 16 // type_size * shape[2]
    return MaxMin(rows * row_bytes + 4 * padded(rows, BLOCK // type_size), row_bytes + BLOCK)


def get_rms_norm_tiling_info(
    shape: Shape,
    original_shape: Shape,
    buffer_bytes: int,
    type_size: int,
    *,
    is_basic_block: bool = False,
) -> RmsNormTiling:
    _check(shape, original_shape, type_size, is_basic_block)
    (b, s, h), row_bytes = shape, 16 // type_size * shape[2]
    each = min(b * s, buffer_bytes // row_bytes)
    while each and each * row_bytes + 4 * padded(each, 8) > buffer_bytes:
        each -= 1
    each = _fitting(b * s, down(each, 8) or each if is_basic_block else min(each, 255))
    passes, tail = divmod(b * s, each)
    values = (
        b,
        s,
        h,
        original_shape[2],
        1 / original_shape[2],
        each * h,
        each,
        padded(each, 8),
        passes,
    )
    return RmsNormTiling.of(*values, passes * each * h, tail * h, tail)


def grad_slots(type_size: int, is_reuse_source: bool) -> int:
    return 9 if type_size == 2 else 4 if is_reuse_source else 6


def get_layer_norm_grad_max_min_tmp_size(
    shape: Shape, type_size: int, is_reuse_source: bool
) -> MaxMin:
    """A pass has whole blocks of rows. Unlike Huawei's tiler, this one leaves room for them all."""
    group, row_bytes = BLOCK // type_size, 4 * shape[2] * grad_slots(type_size, is_reuse_source)
    fewer, more = sorted([shape[0] * shape[1], shape[2]])
    return MaxMin(
        padded(more, group) * row_bytes, padded(fewer * type_size // 4 or 1, group) * row_bytes
    )


def get_layer_norm_grad_nd_tiling_info(
    shape: Shape, buffer_bytes: int, type_size: int, is_reuse_source: bool
) -> LayerNormGradTiling:
    (b, s, h, used), slots = shape, grad_slots(type_size, is_reuse_source)
    group = BLOCK // type_size
    each = max(down(buffer_bytes // 4 // slots // h, group), group)
    passes, tail = divmod(b * s, each)
    # The slots that a type or a reused source does without come last.
    order = 0, 1, 2, 4, 5, 3, 6, 7, 8
    places = [value for at in order for value in (at * each * h * (at < slots), each * h)]
    shares = np.array([1 / used, 2 / used], np.float32).view(np.uint32).tolist()
    values = buffer_bytes, b, s, h, used, each * h, each, passes, tail * h, tail
    return LayerNormGradTiling.of(*values, *places, *shares)


def get_layer_norm_grad_beta_max_min_tmp_size(
    shape: Shape, type_size: int, is_reuse_source: bool
) -> MaxMin:
    row_bytes = 32 // type_size * shape[2]
    return MaxMin(shape[0] * shape[1] * row_bytes, row_bytes)


def get_layer_norm_grad_beta_nd_tiling_info(
    shape: Shape, buffer_bytes: int, type_size: int, is_reuse_source: bool
) -> LayerNormGradBetaTiling:
    (b, s, h, used), half, floats = shape, type_size == 2, buffer_bytes // 4
    each = _fitting(b * s, (floats - 2 * h * half) // (1 + half) // h)
    passes, tail = divmod(b * s, each)
    values = floats, b, s, h, used, b * s * h, b * s, each * h, 1 + half, passes, tail * h
    places = [half * h * at for at in (0, 1, 2, 2 + each)]
    return LayerNormGradBetaTiling.of(*values, passes * each * h, tail, each * h, each, *places)


def get_welford_update_max_min_tmp_size(
    shape: Shape, type_size: int, mean_size: int, is_reuse_source: bool, is_inplace: bool
) -> MaxMin:
    least = 256 * (3 if type_size == 2 else 2 - is_reuse_source)
    return MaxMin(-(-prod(shape) // 64) * least, least)


def get_welford_finalize_max_min_tmp_size(
    shape: Shape, type_size: int, is_reuse_source: bool
) -> MaxMin:
    return MaxMin(512 + 8 * max(shape[0], 64), 1024)
