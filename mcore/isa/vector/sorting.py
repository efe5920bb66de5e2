"""Sorting. A record is 8 bytes: a score, padded to 4 bytes, and a uint32 index.

The order is descending, equal scores keep their order, and NaN comes last.
"""

from collections.abc import Sequence
from functools import wraps
from itertools import pairwise
from math import ceil, log
from typing import Any

import numpy as np

from mcore.arch import Pipe
from mcore.core.core import running
from mcore.core.dry_run import refuse
from mcore.core.instruction import Instruction
from mcore.core.special_registers import VMS4_SR
from mcore.dispatch.operation import Planned, instruction, operation
from mcore.dispatch.plan_cache import peek
from mcore.findings import Fault
from mcore.isa.library import VECTOR_BARRIER, pass_footprint
from mcore.isa.vector.addressing import in_ub, indices
from mcore.isa.vector.dtypes import FLOATS
from mcore.isa.vector.lanewise import overlapping
from mcore.numerics.formats import DataType, float32, uint32
from mcore.numerics.reduction_trees import exact
from mcore.operands.fields import I32, U8, U16, U32, Record, Template, record, within
from mcore.operands.scalars import typed
from mcore.operands.tensors import LocalTensor
from mcore.region import Array, Region

__all__ = [
    "MrgSort4Info",
    "MrgSortSrcList",
    "get_mrg_sort_result",
    "get_sort_len",
    "get_sort_offset",
    "mrg_sort",
    "mrg_sort4",
    "proposal_concat",
    "proposal_extract",
    "rp_sort16",
    "sort",
    "sort32",
]

RECORD = 8
RUN = 32
_SORTED_PER_CYCLE, _MERGED_PER_CYCLE = 2, 128 / 78
_WORD = np.dtype(np.uint32)


@record
class MrgSortSrcList(Record):
    """Two to four sorted lists of records."""

    dtype: Template[DataType]
    src1: LocalTensor
    src2: LocalTensor
    src3: LocalTensor | None = None
    src4: LocalTensor | None = None


@record
class MrgSort4Info(Record):
    """The records in each list, and a bit for each list that takes part: 3, 7 or 15."""

    element_lengths: list[U16]
    if_exhausted_suspension: bool = False
    valid_bit: U16 = 15
    repeat_times: U8 = 1


def records(tensor: LocalTensor, *shape: int, align: int | None = None) -> Region:
    """Records as pairs of words."""
    return in_ub(tensor).region([*shape, 2], dtype=_WORD, align=align)


def scores_of(words: Array, dtype: DataType) -> Array:
    return words.view(dtype.storage)[..., 0]


def _sort(
    dst: LocalTensor, scores: LocalTensor, index: LocalTensor, runs: int, length: int
) -> Instruction:
    FLOATS.check("sort", dst.dtype, scores.dtype)
    starts, bits = np.arange(runs)[:, None] * length, f"u{dst.dtype.size}"

    def ranked(values: Array) -> Array:
        return (-exact(values)).argsort(kind="stable") + starts

    def arrange(out: Array, index: Array, values: Array) -> None:
        order = ranked(values)
        out[..., 0], out[..., 1] = values.view(bits).take(order), index.take(order)

    def flow(out: Array, index: Array, values: Array, data: list[Array]) -> None:
        # Kernels pad the scores of a run, and leave the indices of the padding unwritten.
        out[...] = values[..., None].any(axis=1, keepdims=True)
        out[..., 1] |= index.take(ranked(data[0]))

    reads = [in_ub(each).region([runs, length]) for each in (indices(index), scores)]
    cycles = runs * length / _SORTED_PER_CYCLE
    writes = [records(dst, runs, length)]
    return Instruction(Pipe.V, writes, reads, arrange, flow, cycles, steered=1)


def _sort_runs(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, repeat_time: I32) -> Planned:
    """Sort each of 0 to 255 runs of 32 scores and indices into records, on V."""
    within("repeat_time", repeat_time, 0, 255)
    return _sort(dst, src0, src1, repeat_time, RUN) if repeat_time else None


sort32 = operation("sort32", _sort_runs)


@instruction
def sort(
    dst: LocalTensor,
    concat: LocalTensor,
    index: LocalTensor,
    tmp: LocalTensor,
    repeat_time: I32,
    is_full_sort: Template[bool] = False,
) -> Planned:
    """`sort32`, and with `is_full_sort` merges into one run. `tmp` then holds as much as `dst`."""
    if not is_full_sort or not repeat_time:
        return _sort_runs(dst, concat, index, repeat_time)
    within("repeat_time", repeat_time, 0, 255)
    planned, merges = _sort(dst, concat, index, 1, repeat_time * RUN), ceil(log(repeat_time, 4))
    work = records(tmp, repeat_time * RUN)
    planned = planned._replace(cycles=planned.cycles * (1 + merges))
    return [planned, VECTOR_BARRIER, pass_footprint(lost=[work]), VECTOR_BARRIER]


def _merge_order(lists: Sequence[Array], dtype: DataType) -> Array:
    keys = -exact(np.concatenate([scores_of(each, dtype) for each in lists], -1))
    start, falls = 0, ~(keys[:, 1:] >= keys[:, :-1])
    for each in lists:
        end = start + each.shape[1]
        if end > start and np.count_nonzero(falls[:, start : end - 1]):
            # A record cannot pass an earlier one of its list, even if the list is not sorted.
            np.maximum.accumulate(keys[:, start:end], 1, out=keys[:, start:end])
        start = end
    return keys.argsort(kind="stable")


def merge_lists(dst: LocalTensor, sort_list: MrgSortSrcList, params: MrgSort4Info) -> Planned:
    """Merge sorted lists of up to 4095 records each, on V. They need only 8-byte alignment.

    Several repeats need four equal lists that follow each other, and no suspension.
    """
    dtype, repeats = dst.dtype, params.repeat_times
    if params.valid_bit not in (3, 7, 15):
        raise Fault("parameter", f"valid_bit is 3, 7 or 15, not {params.valid_bit}")
    count = params.valid_bit.bit_count()
    given = sort_list.src1, sort_list.src2, sort_list.src3, sort_list.src4
    tensors = [each for each in given[:count] if each is not None]
    lengths = params.element_lengths[:count]
    if not len(tensors) == len(lengths) == count:
        raise Fault("parameter", f"valid_bit asks for {count} lists and their lengths")
    FLOATS.check("mrg_sort", dtype, *(each.dtype for each in tensors))
    within("the longest list", max(lengths), 0, 4095)
    if not repeats:
        return None
    total = sum(lengths)
    lists = [
        records(each, repeats, n, align=RECORD).replace(strides=[total * RECORD, RECORD, 4])
        for each, n in zip(tensors, lengths)
    ]
    gaps = {b.offset - a.offset for a, b in pairwise(lists)}
    regular = lengths == lengths[:1] * 4 and gaps == {lengths[0] * RECORD}
    if repeats > 1 and (params.if_exhausted_suspension or not regular):
        raise Fault("parameter", "repeats need four equal, adjacent lists and no suspension")
    if params.if_exhausted_suspension:
        order = _merge_order([peek(each) for each in lists], dtype)[0]
        ends = np.cumsum(lengths)
        last = np.flatnonzero(np.isin(order, ends - 1))[0] + 1 if all(lengths) else 0
        lengths = np.bincount(ends.searchsorted(order[:last], "right"), minlength=count).tolist()
        lists = [each.replace(shape=[1, n, 2]) for each, n in zip(lists, lengths)]
    out = records(dst, repeats, sum(lengths))
    if overlapping([out], lists):
        raise Fault("parameter", "the destination of mrg_sort overlaps a list")
    taken, starts = (*lengths, 0, 0)[:4], np.arange(repeats)[:, None] * total

    def merge(out: Array, counts: Array, *sources: Array) -> None:
        counts[...] = taken
        whole = np.concatenate(sources, 1).view(np.uint64)
        out.view(np.uint64)[..., 0] = whole.take(_merge_order(sources, dtype) + starts)

    def flow(out: Array, counts: Array, *sources: Array, data: list[Array]) -> None:
        scores, index = np.concatenate(sources, 1).transpose(2, 0, 1)
        out[...] = scores[..., None].any(axis=1, keepdims=True)
        out[..., 1] |= index.take(_merge_order(data, dtype) + starts)

    writes = out, VMS4_SR.region(np.uint16)
    cycles = out.size / 2 / _MERGED_PER_CYCLE
    return Instruction(Pipe.V, writes, lists, merge, flow, cycles, steered=len(lists))


_mrg_sort = operation("mrg_sort", merge_lists)


@_mrg_sort.overload
def merge_and_count(
    dst: LocalTensor,
    sort_list: MrgSortSrcList,
    element_count_list: list[U16],
    sorted_num: list[U32],
    valid_bit: U16,
    repeat_time: I32,
    is_exhausted_suspension: Template[bool] = False,
) -> Planned:
    """The same. With suspension, `sorted_num` receives `get_mrg_sort_result()`."""
    within("repeat_time", repeat_time, 0, 255)
    params = MrgSort4Info(element_count_list, is_exhausted_suspension, valid_bit, repeat_time)
    return merge_lists(dst, sort_list, params)


@wraps(_mrg_sort)
def mrg_sort(*args: Any, **kwargs: Any) -> None:
    _mrg_sort(*args, **kwargs)
    if args[6] if len(args) > 6 else kwargs.get("is_exhausted_suspension"):
        (args[3] if len(args) > 3 else kwargs["sorted_num"])[:] = get_mrg_sort_result()


def get_mrg_sort_result() -> tuple[U16, U16, U16, U16]:
    """How many records the last `mrg_sort` took from each list."""
    if not running.core.options.arithmetic:
        refuse()
    a, b, c, d = map(typed, VMS4_SR.read(np.uint16).tolist())
    return a, b, c, d


def get_sort_len(elem_count: U32, dtype: Template[DataType] = float32) -> U32:
    """The elements of `dtype` that as many records occupy."""
    length: int = typed(int(elem_count) * RECORD // dtype.size, uint32)
    return length


def get_sort_offset(elem_offset: U32, dtype: Template[DataType] = float32) -> U32:
    """The element of `dtype` at which a record starts."""
    return get_sort_len(elem_offset, dtype)


def _proposal_instruction(name: str, instead: str) -> Any:
    def refuse(*args: Any, **kwargs: Any) -> None:
        message = f"{running.core.chip.name} has no {name}; only older chips sort region proposals"
        raise Fault("parameter", message, help=f"use {instead}")

    refuse.__name__ = refuse.__qualname__ = name
    refuse.__doc__ = f"Neither the 910B nor the 950 has this instruction. Use `{instead}`."
    return refuse


mrg_sort4 = _proposal_instruction("mrg_sort4", "mrg_sort")
rp_sort16 = _proposal_instruction("rp_sort16", "sort32")
proposal_concat = _proposal_instruction("proposal_concat", "sort32")
proposal_extract = _proposal_instruction("proposal_extract", "adv.extract")
