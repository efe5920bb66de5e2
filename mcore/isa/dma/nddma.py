"""NDDMA, the 950's load from GM to UB through up to five nested loops."""

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any, NamedTuple

import numpy as np

from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.core.instruction import Instruction, Issue, moved
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault, Site
from mcore.isa.dma.data_copy import copy_pipe, move
from mcore.isa.rules import require, written_once
from mcore.numerics.formats import DataType
from mcore.numerics.strided_copy import mover
from mcore.operands.fields import U8, U16, U32, U64, Element, Record, Template, record, within
from mcore.operands.tensors import GlobalTensor, LocalTensor
from mcore.region import Array, Region

__all__ = [
    "MultiCopyConfig",
    "MultiCopyLoopInfo",
    "MultiCopyParams",
    "NdDmaConfig",
    "NdDmaLoopInfo",
    "NdDmaParams",
    "nd_dma_dci",
]

MAX_LOOPS = 5
UNSET_PAD = 0xFFFF
_CACHE_BYTES = 32 << 10
_CACHED_LOADS = 32


@record
class MultiCopyLoopInfo(Record):
    """One entry for each loop, innermost first. All count elements, and strides are pitches.

    `loop_lp_size` and `loop_rp_size` pad a loop on the left and right, and may be left empty.
    """

    loop_src_stride: list[U64] = field(default_factory=list)
    loop_dst_stride: list[U32] = field(default_factory=list)
    loop_size: list[U32] = field(default_factory=list)
    loop_lp_size: list[U8] = field(default_factory=list)
    loop_rp_size: list[U8] = field(default_factory=list)


@record
class MultiCopyParams(Record):
    """The loops, which are copied as in C++, and the value to pad with."""

    dtype: Template[DataType]
    loop_info: MultiCopyLoopInfo = field(default_factory=MultiCopyLoopInfo)
    constant_value: Element = 0

    def __post_init__(self) -> None:
        self.loop_info = MultiCopyLoopInfo(*map(list, vars(self.loop_info).values()))


@record
class MultiCopyConfig(Record):
    """Whether to pad with the nearest element, and pad sizes that override those of every loop."""

    is_nearest_value_mode: bool = False
    loop_lp_size: U16 = UNSET_PAD
    loop_rp_size: U16 = UNSET_PAD
    asc_optimize: bool = False


NdDmaConfig = MultiCopyConfig
NdDmaLoopInfo = MultiCopyLoopInfo
NdDmaParams = MultiCopyParams

_DEFAULT = MultiCopyConfig()


def load_loops(
    dst: LocalTensor,
    src: GlobalTensor,
    params: MultiCopyParams,
    config: Template[MultiCopyConfig] = _DEFAULT,
) -> Planned:
    """On the 950, load through 1 to 5 loops on MTE2: a transpose, broadcast, slice or padding.

    Sizes and destination strides are below 2**20, source strides below 2**40.
    """
    require(running.core.arch.nd_dma, "multi-dimensional data_copy")
    pipe, dtype, loops = copy_pipe(dst, src), src.dtype, params.loop_info
    if dst.memory != "UB":
        raise Fault("parameter", f"the multi-dimensional data_copy loads UB, not {dst.memory}")
    if params.dtype.size != dtype.size:
        raise Fault("parameter", f"params is for {params.dtype}, and src is {dtype}")
    rank = len(loops.loop_size)
    within("the number of loops", rank, 1, MAX_LOOPS)
    for name, values in vars(loops).items():
        if len(values) != rank and (values or "stride" in name):
            raise Fault("parameter", f"{name} has {len(values)} entries, and loop_size has {rank}")
    lefts = _pads("loop_lp_size", loops.loop_lp_size or [0] * rank, config.loop_lp_size)
    rights = _pads("loop_rp_size", loops.loop_rp_size or [0] * rank, config.loop_rp_size)
    spans = [left + n + right for left, n, right in zip(lefts, loops.loop_size, rights)]
    for i, (n, span) in enumerate(zip(loops.loop_size, spans)):
        within(f"loop_size[{i}]", n, 0, (1 << 20) - 1)
        # Kernels leave junk in the strides of loops that run once.
        if n > 1:
            within(f"loop_src_stride[{i}]", loops.loop_src_stride[i], 0, (1 << 40) - 1)
        if span > 1:
            within(f"loop_dst_stride[{i}]", loops.loop_dst_stride[i], 0, (1 << 20) - 1)
    _refuse_interleaving(spans, loops.loop_dst_stride)

    # The order of the loops changes nothing, and in the destination's order runs come last.
    order = sorted(range(rank), key=loops.loop_dst_stride.__getitem__, reverse=True)

    def axes(sizes: list[int], strides: list[int]) -> tuple[list[int], list[int]]:
        return [sizes[i] for i in order], [strides[i] * dtype.size for i in order]

    source = src.region(*axes(loops.loop_size, loops.loop_src_stride))
    target = dst.region(*axes(spans, loops.loop_dst_stride), dtype=dtype.storage)
    if not source.size:
        return None
    written_once(target)
    if target.shape == source.shape:
        load = move(pipe, target, source)
        return [_through_cache(source), load] if load else None
    if dtype.size == 8 and (config.is_nearest_value_mode or params.constant_value):
        raise Fault("parameter", f"{dtype} can only be padded with the constant 0")
    inside = tuple(slice(lefts[i], lefts[i] + loops.loop_size[i]) for i in order)
    value = np.array(params.dtype.encode(params.constant_value), params.dtype.storage)
    op = _padder(
        mover(target.replace(shape=source.shape), source),
        inside,
        None if config.is_nearest_value_mode else value.view(dtype.storage),
    )
    return [_through_cache(source), Instruction(pipe, [target], [source], op, moved)]


@instruction
def nd_dma_dci() -> Planned:
    """Invalidate NDDMA's cache, so that later loads see what has been stored to GM since."""
    require(running.core.arch.nd_dma, "nd_dma_dci")
    return lambda args: _cache.get().clear()


class _Cached(NamedTuple):
    """What an earlier load read."""

    source: Region
    data: Array
    """In the order of the source's bytes, since a transposing copy is many times slower."""
    site: Site


_cache = BlockLocal(list[_Cached])
"""The latest loads, oldest first, as far as the cache can hold them."""


def _through_cache(source: Region) -> Issue:
    """Reports a load of bytes that have changed since an earlier load cached them."""
    core, site = running.core, Site(running.core.stack(), "MTE2", "read", "data_copy")
    layout = source.moved(0, None)

    def check(args: Sequence[Any]) -> None:
        if not (core.options.check and core.options.arithmetic):
            return
        tensor = next(each for each in args if isinstance(each, GlobalTensor))
        loaded, (_, start, end) = layout.moved(tensor.address, None), tensor.argument
        core.consult(tensor.argument, steers=False)
        core.unwritten.touch(start, max(loaded.lo, start), min(loaded.hi, end))
        cached = _cache.get()
        for old in cached:
            if old.source.lo < loaded.hi and loaded.lo < old.source.hi and _stale(old, loaded):
                core.report(
                    "cache-line",
                    "NDDMA may load old values from its cache, since GM has changed meanwhile",
                    sites=(site, old.site),
                    help="call nd_dma_dci before the load",
                )
        if loaded.nbytes <= _CACHE_BYTES and loaded.fits(core.taped.gm):
            cached.append(_Cached(loaded, loaded.view(core.taped.gm).copy("K"), site))
        while (
            sum(each.data.nbytes for each in cached) > _CACHE_BYTES or len(cached) > _CACHED_LOADS
        ):
            del cached[0]

    return check


def _stale(old: _Cached, loaded: Region) -> bool:
    bits = f"u{old.data.itemsize}"
    changed = old.source.view(running.core.taped.gm).view(bits) != old.data.view(bits)
    return bool(changed.any() and old.source.replace(mask=changed).overlap(loaded))


def _pads(name: str, sizes: list[int], override: int) -> list[int]:
    if override == UNSET_PAD:
        return sizes
    within(f"config.{name}", override, 0, 255)
    return [override] * len(sizes)


def _refuse_interleaving(spans: list[int], strides: list[int]) -> None:
    loops = [(i, n, stride) for i, (n, stride) in enumerate(zip(spans, strides)) if n > 1]
    if sorted(loops, key=lambda loop: loop[2]) != loops:
        return
    reach = 1
    for i, n, stride in loops:
        if stride < reach:
            raise Fault(
                "parameter",
                f"loop_dst_stride[{i}] is {stride}, but the loops inside it span {reach} elements",
                help="with ascending destination strides, loops may not overlap or interleave",
            )
        reach += (n - 1) * stride


def _padder(
    copy: Callable[[Array, Array], None], inside: tuple[slice, ...], value: Array | None
) -> Callable[[Array, Array], None]:
    def pad(dst: Array, src: Array) -> None:
        if value is not None:
            dst.fill(value)
        copy(dst[inside], src)
        if value is None:
            for axis, kept in enumerate(inside):
                lines = dst.swapaxes(0, axis)
                lines[: kept.start] = lines[kept.start]
                lines[kept.stop :] = lines[kept.stop - 1]

    return pad
