"""The tilers of the softmax family. Each routine takes so many float32 for every row of a pass."""

from math import prod

from mcore.asc.adv.tilers.sizes import MaxMin, Shape, down
from mcore.asc.adv.tilers.structs import LogSoftMaxTiling, SoftmaxTiling
from mcore.chip import BLOCK

_LANES, _ROWS = 64, 8
_BASIC_ELEMENTS = 256 * _LANES
"""A pass over basic blocks has fewer elements, so that one instruction covers it."""


def _sides(shape: Shape) -> tuple[int, int]:
    return prod(shape[:-1]), shape[-1]


def _tiling(shape: Shape, kept_size: int, split: int) -> SoftmaxTiling:
    (rows, columns), lanes = _sides(shape), BLOCK // kept_size
    passes, tail = divmod(rows, split) if split else (0, 0)
    sides = [(rows, columns), (rows, lanes), (split, columns), (split, lanes)]
    values = [*(each for m, k in sides for each in (m, k, m * k)), passes, tail]
    values += tail * columns, tail * lanes
    return SoftmaxTiling.of(*values)


def _split(shape: Shape, nbytes: int, floats: int, basic: bool = True, group: int = _ROWS) -> int:
    """The rows of a pass. Where the shape is basic blocks, they divide it evenly."""
    rows, columns = _sides(shape)
    split = min(nbytes // 4 // floats, rows)
    if basic and split > _ROWS and _is_basic(shape):
        split = next(n for n in range(down(split, _ROWS), 0, -_ROWS) if not rows % n)
        while split * columns >= _BASIC_ELEMENTS and split > 1:
            split //= 2
        return split
    return down(split, group) if group < split < rows else split


def _is_basic(shape: Shape) -> bool:
    rows, columns = _sides(shape)
    return not (rows % _ROWS or columns % _LANES)


def is_basic_block_in_softmax(tiling: SoftmaxTiling, type_size: int = 2) -> bool:
    columns = tiling.src_k
    return not (tiling.tail_m or columns % _LANES) and 256 // type_size <= columns < 2048


def _floats(shape: Shape, type_size: int) -> int:
    return BLOCK // type_size + shape[-1] + _LANES


def get_softmax_min_tmp_size(shape: Shape, type_size: int, is_reuse_source: bool) -> int:
    return 4 * _floats(shape, type_size)


def get_softmax_max_tmp_size(shape: Shape, type_size: int, is_reuse_source: bool) -> int:
    return 4 * _floats(shape, type_size) * prod(shape[:-1])


def softmax_tiling_func(shape: Shape, type_size: int, buffer_bytes: int) -> SoftmaxTiling:
    return _tiling(shape, type_size, _split(shape, buffer_bytes, _floats(shape, type_size)))


get_log_softmax_min_tmp_size = get_softmax_min_tmp_size
get_log_softmax_max_tmp_size = get_softmax_max_tmp_size


def log_softmax_tiling_func(shape: Shape, type_size: int, buffer_bytes: int) -> LogSoftMaxTiling:
    return LogSoftMaxTiling(**vars(softmax_tiling_func(shape, type_size, buffer_bytes)))


def flash_floats(columns: int, type_size: int, is_update: bool) -> int:
    return 4 * BLOCK // type_size + 2 * columns if is_update else _floats([columns], type_size)


def get_softmax_flash_min_tmp_size(
    shape: Shape, type_size: int, is_update: bool, is_reuse_source: bool
) -> int:
    return 4 * flash_floats(shape[-1], type_size, is_update)


def get_softmax_flash_max_tmp_size(
    shape: Shape, type_size: int, is_update: bool, is_reuse_source: bool
) -> int:
    return 4 * flash_floats(shape[-1], type_size, is_update) * prod(shape[:-1])


def softmax_flash_tiling_func(
    shape: Shape, type_size: int, buffer_bytes: int, *, is_update: bool = False
) -> SoftmaxTiling:
    floats = flash_floats(shape[-1], type_size, is_update)
    return _tiling(shape, type_size, _split(shape, buffer_bytes, floats))


def grad_floats(columns: int, type_size: int, is_front: bool) -> int:
    if type_size == 2:
        return 32 + 3 * columns + _LANES
    return (8 if is_front else 16) + columns + _LANES


def get_softmax_grad_min_tmp_size(
    shape: Shape, type_size: int, is_front: bool, is_reuse_source: bool
) -> int:
    return 4 * grad_floats(shape[-1], type_size, is_front)


def get_softmax_grad_max_tmp_size(
    shape: Shape, type_size: int, is_front: bool, is_reuse_source: bool
) -> int:
    return 4 * grad_floats(shape[-1], type_size, is_front) * prod(shape[:-1])


def softmax_grad_tiling_func(
    shape: Shape, type_size: int, buffer_bytes: int, *, is_front: bool = False
) -> SoftmaxTiling:
    floats = grad_floats(shape[-1], type_size, is_front)
    return _tiling(shape, type_size, _split(shape, buffer_bytes, floats))


def flash_v2_floats(columns: int, type_size: int, kept_size: int, basic: bool) -> int:
    blocks = 2 if type_size == 2 and not basic else 1
    return blocks * BLOCK // kept_size + columns * (type_size == 2) + _LANES


def _tiled_v2_floats(columns: int, type_size: int, kept_size: int, basic: bool) -> int:
    """The tiler allows a further repeat for basic blocks of 1024 columns."""
    further = _LANES * (basic and columns == 1024)
    return flash_v2_floats(columns, type_size, kept_size, basic) + further


def get_softmax_flash_v2_min_tmp_size(
    shape: Shape,
    type_size: int,
    kept_size: int,
    is_update: bool,
    is_basic_block: bool = False,
    is_flash_output_brc: bool = False,
) -> int:
    (rows, columns), basic = _sides(shape), is_basic_block and not shape[-1] % _LANES
    least = min(BLOCK // type_size, rows) if is_flash_output_brc else _ROWS if basic else 1
    return 4 * least * _tiled_v2_floats(columns, type_size, kept_size, basic)


def get_softmax_flash_v2_max_tmp_size(
    shape: Shape,
    type_size: int,
    kept_size: int,
    is_update: bool,
    is_basic_block: bool = False,
    is_flash_output_brc: bool = False,
) -> int:
    (rows, columns), basic = _sides(shape), is_basic_block and _is_basic(shape)
    while basic and rows * columns >= _BASIC_ELEMENTS:
        rows //= 2
    return 4 * rows * _tiled_v2_floats(columns, type_size, kept_size, basic)


def softmax_flash_v2_tiling_func(
    shape: Shape,
    type_size: int,
    kept_size: int,
    buffer_bytes: int,
    *,
    is_update: bool,
    is_basic_block: bool = False,
    is_flash_output_brc: bool = False,
) -> SoftmaxTiling:
    basic = is_basic_block and _is_basic(shape)
    floats = _tiled_v2_floats(shape[-1], type_size, kept_size, basic)
    group = BLOCK // type_size if is_flash_output_brc else _ROWS
    return _tiling(shape, kept_size, _split(shape, buffer_bytes, floats, basic, group))


def flash_v3_floats(columns: int, kept_size: int) -> int:
    return 5 * BLOCK // kept_size + 2 * columns + _LANES


def get_softmax_flash_v3_max_min_tmp_size(
    shape: Shape, type_size: int, kept_size: int, *, is_update: bool, is_basic_block: bool = False
) -> MaxMin:
    row_bytes = 4 * flash_v3_floats(shape[-1], kept_size)
    return MaxMin(row_bytes * prod(shape[:-1]), row_bytes)


def softmax_flash_v3_tiling_func(
    shape: Shape,
    type_size: int,
    kept_size: int,
    buffer_bytes: int,
    *,
    is_update: bool,
    is_basic_block: bool = False,
) -> SoftmaxTiling:
    floats = flash_v3_floats(shape[-1], kept_size)
    return _tiling(shape, kept_size, _split(shape, buffer_bytes, floats, basic=False))
