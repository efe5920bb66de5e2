"""The arithmetic of a copy, which is only a matter of speed.

numpy copies with the destination's innermost axis as its inner loop. That is slow when the loop is
short, since each pass costs as much as ten elements, or when it leaps through the source.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from mcore.chip import CACHE_LINE
from mcore.region import Array, Region

Move = Callable[[Array, Array], None]
Op = Callable[..., object]

_FEW_PASSES = 256
"""Below this, making the views for a better copy takes longer than it saves."""
_SHORT_RUN_BYTES = 256
_SHORT_LOOP = 8


def assign(dst: Array, src: Array) -> None:
    dst[...] = src


def mover(dst: Region, src: Region) -> Move:
    """The quickest equivalent of `assign` for views of these regions, or dense arrays like them."""
    if not (dst.strided and src.strided) or dst.dtype != src.dtype or dst.shape != src.shape:
        return assign
    # The trailing axes that are contiguous on both sides make one run.
    outer, run_bytes = len(dst.shape), dst.dtype.itemsize
    while outer and (
        dst.shape[outer - 1] == 1 or dst.strides[outer - 1] == src.strides[outer - 1] == run_bytes
    ):
        outer -= 1
        run_bytes *= dst.shape[outer]
    shape = dst.shape[:outer]
    if prod(shape) < _FEW_PASSES or not 0 < run_bytes <= _SHORT_RUN_BYTES:
        return assign

    move = _reordered(shape, dst.strides, src.strides, run_bytes)
    run = np.dtype(f"u{run_bytes}" if run_bytes in (1, 2, 4, 8) else f"V{run_bytes}")
    if move is assign and run_bytes == dst.dtype.itemsize:
        return assign
    rows = (*shape, run_bytes // dst.dtype.itemsize)

    def move_runs(dst: Array, src: Array) -> None:
        move(dst.reshape(rows).view(run)[..., 0], src.reshape(rows).view(run)[..., 0])

    return move_runs


def is_mover(op: object) -> bool:
    """Whether `op` is one that `mover` gives."""
    return op is assign or getattr(op, "__qualname__", "") == "mover.<locals>.move_runs"


def load_at(op: Op, views: list[Array], region: Region, gm: Any) -> Callable[[int], object]:
    """`op` on `views` and last on `region`, as a function of that region's address in GM."""
    lo, hi = region.lo, region.hi
    if _is_one_run(op, views, region):
        local, source = _bytes(views[0]), memoryview(gm)

        def load_run(address: int) -> None:
            local[:] = source[address + lo : address + hi]

        return load_run
    rows = windows(region, gm)
    return lambda address: op(*views, rows[address + lo])


def store_at(op: Op, views: list[Array], region: Region, gm: Any) -> Callable[[int], object]:
    """The same as `load_at`, for a region that comes first."""
    lo, hi = region.lo, region.hi
    if _is_one_run(op, views, region):
        local = _bytes(views[0])

        def store_run(address: int) -> None:
            gm[address + lo : address + hi] = local

        return store_run
    rows = windows(region, gm)
    return lambda address: op(rows[address + lo], *views)


def _is_one_run(op: Op, views: list[Array], region: Region) -> bool:
    """Whether a plain copy of bytes will do, which takes a third of the time of numpy's call."""
    if op is not assign or not region.size:
        return False
    view = views[0]
    alike = (view.shape, view.dtype, view.strides) == (region.shape, region.dtype, region.strides)
    return alike and view.flags.c_contiguous


def _bytes(view: Array) -> memoryview:
    return np.frombuffer(view, np.uint8).data


def windows(region: Region, gm: Any) -> Array:
    """Row `address + region.lo` of the result is the region at that address."""
    rows = len(gm) - (region.hi - region.lo) + 1
    shape, strides = (rows, *region.shape), (1, *region.strides)
    return np.ndarray(shape, region.dtype, gm, region.offset - region.lo, strides)


def _reordered(
    shape: Sequence[int], dst_strides: Sequence[int], src_strides: Sequence[int], size: int
) -> Move:
    """A copy of elements of `size` bytes, in a better order than numpy's if there is one."""
    axes = sorted((a for a, n in enumerate(shape) if n > 1), key=lambda a: -abs(dst_strides[a]))
    inner, longest = axes[-1], max(reversed(axes), key=shape.__getitem__)
    if shape[inner] < _SHORT_LOOP and shape[longest] >= 4 * shape[inner] and size in (1, 2, 4, 8):
        order = [*(axis for axis in range(len(shape)) if axis != longest), longest]

        def along_longest(dst: Array, src: Array) -> None:
            # Unlike an assignment, a ufunc can be held to the order of its operands' axes.
            np.positive(src.transpose(order), out=dst.transpose(order), order="C")

        return along_longest
    leaps = abs(src_strides[inner]) > CACHE_LINE and shape[inner] >= _SHORT_LOOP
    gathers = any(src_strides[a] == size and shape[a] >= _SHORT_LOOP for a in axes)
    return _through_cache if leaps and gathers and size < CACHE_LINE // 2 else assign


def _through_cache(dst: Array, src: Array) -> None:
    """Read in the source's order first, so that each of its cache lines is fetched once."""
    dst[...] = src.copy("K")
