"""The tilers of the routines that move, convert, filter and sort elements."""

from enum import IntEnum
from math import prod

from mcore.asc.adv.tilers.sizes import Factor, MaxMin, Shape, down, exactly
from mcore.asc.adv.tilers.structs import (
    ConfusionTransposeTiling,
    PadTiling,
    TopkTiling,
    UnPadTiling,
)
from mcore.chip import BLOCK
from mcore.isa.vector.transposes import TransposeType
from mcore.numerics.formats import DataType, float16
from mcore.numerics.fractals import padded
from mcore.operands.shapes import DataFormat

Formats = tuple[DataFormat, DataFormat]
"""Those of the source and the destination, which C++ gives as a `TransDataConfig`."""

_SIDE = 16
_FRACTAL = _SIDE * _SIDE


def get_arange_max_min_tmp_size() -> MaxMin:
    return exactly(0)


get_arith_progression_max_min_tmp_size = get_arange_max_min_tmp_size


def get_broadcast_max_min_tmp_size(
    src_shape: Shape, dst_shape: Shape, type_size: int, is_reuse_source: bool
) -> MaxMin:
    """Bytes are broadcast as float16, for which both tensors need room."""
    counts, size = (prod(src_shape), prod(dst_shape)), max(type_size, 2)
    widened, lanes = sum(2 * padded(n, 16) for n in counts) * (type_size == 1), BLOCK // size
    if counts[0] in (1, counts[1]):
        return exactly(widened)
    if src_shape[-1] != 1:
        return exactly(widened + BLOCK)
    # Each element first fills a block. Rows that are not whole blocks are built apart, and packed.
    row_bytes = BLOCK + padded(dst_shape[1], lanes) * size * bool(dst_shape[1] % lanes)
    return MaxMin(widened + padded(dst_shape[0], lanes) * row_bytes, widened + lanes * row_bytes)


def get_pad_max_min_tmp_size(shape: Shape, type_size: int) -> MaxMin:
    return MaxMin(2 * BLOCK * padded(shape[0] * shape[1], _SIDE), 2 * BLOCK * _SIDE)


def get_un_pad_max_min_tmp_size(shape: Shape, type_size: int) -> MaxMin:
    return exactly(0)


def _transposed_tiles(buffer_bytes: int, type_size: int) -> tuple[int, int, int]:
    """The tiles of 16 blocks in each half of the buffer, their rows, and where that half ends."""
    tiles = buffer_bytes // (2 * _SIDE * BLOCK)
    return tiles, tiles * _SIDE, tiles * _SIDE * BLOCK // type_size


def pad_tiling_func(
    shape: Shape, original_shape: Shape, buffer_bytes: int, type_size: int
) -> PadTiling:
    (rows, length), lanes = shape[:2], BLOCK // type_size
    values = [rows, length, original_shape[1], length - lanes, length // lanes, 255]
    values += *divmod(rows, 255), 255 * length, down(rows, 255) * length + length - lanes
    tiles, each, second = _transposed_tiles(buffer_bytes, type_size)
    if tiles:
        values += (
            tiles,
            each,
            second,
            each,
            *divmod(length, each),
            padded(length % each, lanes),
            each,
        )
        values += *divmod(rows * length, each), 254, *divmod(each // 8, 254)
        values += divmod(rows * length % each // 8, 254)
    return PadTiling.of(*values)


def un_pad_tiling_func(shape: Shape, buffer_bytes: int, type_size: int) -> UnPadTiling:
    tiles, each, second = _transposed_tiles(buffer_bytes, type_size)
    more = [each, second, each, -(-shape[1] // each), shape[1] % each or each] if tiles else []
    return UnPadTiling.of(shape[0], shape[1], tiles, *more)


def get_transpose_max_min_tmp_size(shape: Shape, type_size: int, transpose_type: int) -> MaxMin:
    """The shape is (b, n, s, h / n), or for a plain transpose (height, width)."""
    name = TransposeType(transpose_type).name
    if name.endswith("0213"):
        return MaxMin(padded(shape[2], _SIDE) * _SIDE * type_size, _FRACTAL * type_size)
    return exactly(2 * _FRACTAL * type_size * ("012" in name))


def get_transpose_tiling_info(
    shape: Shape, buffer_bytes: int, type_size: int, transpose_type: int
) -> ConfusionTransposeTiling:
    name, lanes = TransposeType(transpose_type).name, BLOCK // type_size
    if name.endswith("ONLY"):
        rows, length = shape[:2]
        return ConfusionTransposeTiling.of(
            lanes, rows, length, rows // _SIDE, rows, length // lanes
        )
    b, n, s, head = shape
    rows, pitch, whole = (padded(each) for each in (s, head, n * head))
    blocks = _SIDE // lanes
    split, merged = n * pitch * rows, whole * rows
    fractals = [whole // _SIDE, rows // _SIDE, pitch // _SIDE]
    if name.endswith("0213"):
        room = down(buffer_bytes // type_size, _FRACTAL)
        passes, tail = divmod(rows * _SIDE, room)
        values = [pitch, rows, fractals[2], room, room // _SIDE, rows * _SIDE, passes, tail]
        values += rows * pitch, split, n * pitch, n * _SIDE, room // _SIDE * passes * n * pitch
    elif name == "TRANSPOSE_NZ2NZ_012_WITH_N":
        values = [head, blocks, n * head, *fractals[:2], whole, rows, fractals[2], pitch]
        values += pitch - head, rows * _SIDE, n * fractals[2], split, merged
    elif name == "TRANSPOSE_NZ2ND_012_WITH_N":
        values = [head, n * head, *fractals, pitch, pitch - head, rows * _SIDE, n * fractals[2]]
        values += rows * pitch, pitch * _SIDE, pitch * lanes, split, merged, blocks
    else:
        values = [head, n * head, *fractals, whole, rows * _SIDE, whole * _SIDE, lanes * whole]
        values += split, merged, blocks
    return ConfusionTransposeTiling.of(lanes, b, n, *values)


get_confusion_transpose_max_min_tmp_size = get_transpose_max_min_tmp_size
get_confusion_transpose_tiling_info = get_transpose_tiling_info


def get_confusion_transpose_only_tiling_info(
    shape: Shape, buffer_bytes: int, type_size: int
) -> ConfusionTransposeTiling:
    return get_transpose_tiling_info(shape, 0, type_size, TransposeType.TRANSPOSE_ND2ND_ONLY)


def get_trans_data_max_min_tmp_size(
    src_shape: Shape, dst_shape: Shape, dtype: DataType, formats: Formats
) -> MaxMin:
    n, c, d, h, w = src_shape if formats[0] == DataFormat.NCDHW else dst_shape
    plane, channels = padded(h * w, _SIDE), padded(c, _SIDE)
    if DataFormat.NDC1HWC0 in formats:
        return exactly(dtype.size * d * plane * channels)
    return exactly(dtype.size * d * plane * channels * padded(n, _SIDE))


def get_ascend_quant_max_min_tmp_size(shape: Shape, type_size: int) -> MaxMin:
    return MaxMin(padded(max(2 * prod(shape), 512), BLOCK), 512)


def get_ascend_quant_tmp_buffer_factor_size() -> Factor:
    return Factor(2, 0)


def get_ascend_dequant_max_min_tmp_size(shape: Shape, type_size: int) -> MaxMin:
    return MaxMin(4 * (72 + shape[-1] + prod(shape)), 4 * (72 + 2 * shape[-1]))


def get_ascend_dequant_tmp_buffer_factor_size(shape: Shape) -> Factor:
    return Factor(1, 72 + shape[1]) if len(shape) == 2 else Factor(2, 72)


def get_ascend_anti_quant_tmp_buffer_factor_size(
    shape: Shape, scale_shape: Shape, is_transpose: bool, src_dtype: DataType, dst_dtype: DataType
) -> Factor:
    scales = prod(scale_shape)
    if dst_dtype is float16 or scales == 1:
        return Factor(int(dst_dtype is not float16), 0)
    return Factor(0, 4 * (80 * scales if is_transpose else 2 * scales + 64 * shape[0]))


def get_ascend_anti_quant_max_min_tmp_size(
    shape: Shape, scale_shape: Shape, is_transpose: bool, src_dtype: DataType, dst_dtype: DataType
) -> MaxMin:
    copies, extra = get_ascend_anti_quant_tmp_buffer_factor_size(**locals())
    return MaxMin(4 * prod(shape), 1024) if copies else exactly(extra)


get_quantize_max_min_tmp_size = get_ascend_quant_max_min_tmp_size
get_quantize_tmp_buffer_factor_size = get_ascend_quant_tmp_buffer_factor_size
get_dequantize_max_min_tmp_size = get_ascend_dequant_max_min_tmp_size
get_dequantize_tmp_buffer_factor_size = get_ascend_dequant_tmp_buffer_factor_size


def get_anti_quantize_tmp_buffer_factor_size(
    shape: Shape, scale_shape: Shape, src_dtype: DataType, dst_dtype: DataType
) -> Factor:
    return Factor(0, 0)


def get_anti_quantize_max_min_tmp_size(
    shape: Shape, scale_shape: Shape, is_transpose: bool, src_dtype: DataType, dst_dtype: DataType
) -> MaxMin:
    return exactly(0)


def get_drop_out_max_min_tmp_size(shape: Shape, type_size: int, is_reuse_source: bool) -> MaxMin:
    return MaxMin(max(8 * prod(shape), 512), 512)


def get_select_max_min_tmp_size(
    shape0: Shape,
    shape1: Shape,
    type_size: int,
    mask_shape: Shape,
    mask_size: int,
    is_reuse_mask: bool,
) -> MaxMin:
    """A number has the shape `[1]`."""
    shape = shape1 if prod(shape0) == 1 else shape0
    packs = mask_shape[-1] not in (1, shape[-1]) and not is_reuse_mask
    extra = padded(prod(shape) * mask_size, BLOCK) * packs
    counts = prod(shape), min(prod(shape), 4096)
    return MaxMin(*[max(2 * padded(count, 32) + 512, 1024) + extra for count in counts])


get_select_with_bytes_mask_max_min_tmp_size = get_select_max_min_tmp_size


def get_concat_tmp_size(count: int, type_size: int) -> int:
    return 0


def get_sort_tmp_size(count: int, type_size: int) -> int:
    return 8 * count


class TopKMode(IntEnum):
    TOPK_NORMAL = 0
    TOPK_NSMALL = 1
    """For rows of 32 elements."""


def get_top_k_max_min_tmp_size(
    inner: int,
    outter: int,
    is_reuse_source: bool,
    is_init_index: bool,
    mode: TopKMode,
    is_largest: bool,
    type_size: int,
) -> MaxMin:
    if mode == TopKMode.TOPK_NORMAL:
        return exactly(inner * (16 if is_init_index else 20))
    return exactly(
        64 + inner * outter * (8 + type_size * (not is_largest) + 4 * (not is_init_index))
    )


def top_k_tiling_func(
    inner: int,
    outter: int,
    k: int,
    type_size: int,
    is_init_index: bool,
    mode: TopKMode,
    is_largest: bool,
) -> TopkTiling:
    sizes = get_top_k_max_min_tmp_size(
        inner, outter, False, is_init_index, mode, is_largest, type_size
    )
    room, record = sizes.least // type_size, 8 // type_size
    tiling = TopkTiling.of(room, inner * outter)
    if mode == TopKMode.TOPK_NSMALL:
        tiling.inner_data_size, tiling.mask_offset = inner * outter * record, outter * k
        masks = inner * outter * (record + (not is_largest))
        tiling.topk_mrg_src1_mask_size_offset = masks
        tiling.topk_n_small_src_index_offset = (masks + 64 // type_size) * (not is_init_index)
        # A bit for each value or index of the first k records.
        pairs, quads = (sum(1 << step * i for i in range(k)) for step in (2, 4))
        words = [bits >> 32 * i & 0xFFFFFFFF for bits in (pairs, pairs << 1) for i in range(2)]
        halves = [quads >> 16 * i & 0xFFFF for i in range(8)]
        for name, value in zip(list(tiling.struct_fields)[-12:], words + halves):
            setattr(tiling, name, value)
        return tiling
    values = [inner * record, inner // 32, inner // 4, padded(k, 8), padded(k, 16)]
    values += outter * padded(k, BLOCK // type_size), 2 * k, 4 * k, record, 2 * record, 3 * record
    values += (
        record,
        2 * inner,
        4 // type_size,
        2 * inner * record * (not is_init_index),
        inner // 4,
    )
    return TopkTiling.of(room, inner * outter, *values)
