"""The sizes of the element-wise routines' temporary buffers."""

from collections.abc import Callable
from math import prod
from typing import Any

from mcore.asc.adv.tilers.sizes import Factor, MaxMin, Shape
from mcore.numerics.fractals import padded

_REPEAT = 256

# fmt: off
_COPIES = {
    "acos": (6, 2), "acosh": (2, 1), "asin": (6, 2), "asinh": (3, 3), "atan": (12, 5),
    "atanh": (4, 1), "axpy": (4, 0), "ceil": (2, 1), "cos": (8, 3, 2), "cosh": (6, 2),
    "digamma": (16, 7, 6), "erf": (8, 3), "erfc": (16, 7), "exp": (8, 3, 2), "floor": (2, 0),
    "fmod": (8, 1), "frac": (4, 0), "geglu": (4, 0), "hypot": (0, 0), "lgamma": (26, 8, 7),
    "log": (0, 0), "log2": (2, 0), "log10": (0, 0), "reglu": (6, 0), "round": (1, 0),
    "sigmoid": (1, 1), "sign": (3, 3), "silu": (0, 0), "sin": (8, 3, 2), "sinh": (4, 1),
    "swiglu": (6, 0), "swish": (0, 0), "tan": (10, 4), "tanh": (4, 1), "trunc": (2, 1),
    "xor": (1, 1),
}
"""The copies of its source that a routine asks for: of 16-bit elements, of 32-bit elements, and
of those if it may overwrite the source."""
# fmt: on


def _sizes(copies: int, nbytes: int) -> MaxMin:
    return MaxMin(copies * max(nbytes, _REPEAT), copies * _REPEAT)


def _tilers(name: str, counts: tuple[int, ...]) -> dict[str, Callable[..., Any]]:
    def max_min(shape: Shape, type_size: int, is_reuse_source: bool) -> MaxMin:
        copies = counts[0] if type_size != 4 else counts[-1] if is_reuse_source else counts[1]
        return _sizes(copies, prod(shape) * type_size)

    def factor(type_size: int) -> Factor:
        return Factor(counts[type_size == 4], 0)

    return {f"get_{name}_max_min_tmp_size": max_min, f"get_{name}_tmp_buffer_factor_size": factor}


for _name, _counts in _COPIES.items():
    globals().update(_tilers(_name, _counts))


def get_silu_tmp_size(shape: Shape, type_size: int, is_reuse_source: bool) -> MaxMin:
    return MaxMin(0, 0)


get_swish_tmp_size = get_silu_tmp_size
get_fma_max_min_tmp_size = get_rint_max_min_tmp_size = get_silu_tmp_size
get_is_inf_max_min_tmp_size = get_is_nan_max_min_tmp_size = get_silu_tmp_size


def get_sin_cos_max_min_tmp_size(shape: Shape, type_size: int, is_reuse_source: bool) -> MaxMin:
    nbytes = 8 * padded(prod(shape), 32) + 32
    return MaxMin(nbytes, nbytes)


def get_sin_cos_tmp_buffer_factor_size(type_size: int) -> Factor:
    return Factor(2, 32) if type_size == 4 else Factor(4, 0)


def get_swiglu_max_min_tmp_size(
    shape: Shape, type_size: int, *, is_reuse_source: bool = False
) -> MaxMin:
    return _sizes(_COPIES["swiglu"][type_size == 4], prod(shape) * type_size)


def get_reglu_max_min_tmp_size(shape: Shape, type_size: int, is_reuse_source: bool) -> MaxMin:
    return MaxMin(_REPEAT, _REPEAT) if type_size == 4 else _sizes(6, prod(shape) * type_size)


def get_gelu_max_min_tmp_size(shape: Shape, type_size: int) -> MaxMin:
    return _sizes(3, 4 * prod(shape))


def get_clamp_max_min_tmp_size(shape: Shape, type_size: int, is_reuse_source: bool) -> MaxMin:
    return MaxMin(max(prod(shape), _REPEAT // type_size), _REPEAT // type_size)


def get_clamp_tmp_buffer_factor_size(type_size: int) -> Factor:
    return Factor(1, 0)


def get_power_tmp_buffer_factor_size(
    base_is_tensor: bool, exponent_is_tensor: bool, type_is_int: bool, type_size: int
) -> Factor:
    numbers = not (base_is_tensor and exponent_is_tensor)
    if type_is_int:
        return Factor(6 + numbers, 0)
    return Factor(4 + numbers if type_size == 4 else 14, _REPEAT)


def get_power_max_min_tmp_size(
    base: Shape, exponent: Shape, type_is_int: bool, type_size: int, is_reuse_source: bool
) -> MaxMin:
    """A number has the shape `[1]`."""
    tensors = [list(shape) != [1] for shape in (base, exponent)]
    copies, extra = get_power_tmp_buffer_factor_size(tensors[0], tensors[1], type_is_int, type_size)
    count = prod(base if tensors[0] else exponent)
    return MaxMin(copies * max(count, 64) * type_size + extra, copies * 64 * type_size + extra)


def get_cum_sum_max_min_tmp_size(
    shape: Shape, type_size: int, is_last_axis: bool, is_reuse_source: bool
) -> MaxMin:
    rows, columns = shape
    if not is_last_axis:
        nbytes = 4 * rows * columns * (type_size == 2)
        return MaxMin(nbytes, nbytes)
    row_bytes = columns * (6 if type_size == 2 else 8)
    return MaxMin(padded(rows, 16) * row_bytes, 16 * row_bytes)
