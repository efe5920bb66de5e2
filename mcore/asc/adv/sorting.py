"""The largest elements of each row, and the conversions before and after a sort."""

import numpy as np

from mcore.arch import Pipe
from mcore.asc.adv.elementwise import check_types
from mcore.asc.adv.steps.forms import routine
from mcore.asc.adv.steps.operands import Temp, Tile, barrier, flags, required
from mcore.asc.adv.steps.values import new, step, where
from mcore.asc.adv.tilers.movement import TopKMode, get_top_k_max_min_tmp_size
from mcore.asc.adv.tilers.structs import TopkTiling
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault
from mcore.isa.library import VECTOR_BARRIER, departs_from_request, destroying
from mcore.isa.vector.addressing import in_ub, indices
from mcore.isa.vector.dtypes import FLOATS, Types
from mcore.isa.vector.gather_mask import GatherMaskParams, pack_lanes
from mcore.isa.vector.sorting import RUN, records, scores_of
from mcore.numerics.formats import int32, uint8, uint32
from mcore.numerics.fractals import padded
from mcore.numerics.reduction_trees import exact
from mcore.operands.enums import HardEvent
from mcore.operands.fields import I32, Record, Template, record, within
from mcore.operands.tensors import LocalTensor
from mcore.region import Array


def concat(dst: LocalTensor, src: LocalTensor, tmp: LocalTensor, repeat_time: I32) -> None:
    """Prepare scores for `sort`. Neither chip needs that, so `dst` just becomes `src`."""
    FLOATS.check("concat", src.dtype)
    dst.key = src.key


@instruction
def extract(
    dst_value: LocalTensor, dst_index: LocalTensor, src: LocalTensor, repeat_time: I32
) -> Planned:
    """Split 32 sorted records for each repeat into their scores and indices, on V.

    The 910B leaves no lane enabled. For float16 it also overwrites as many bytes again as the
    indices take, after them.
    """
    FLOATS.check("extract", dst_value.dtype, src.dtype)
    within("repeat_time", repeat_time, 0, 255)
    count, dtype = repeat_time * RUN, src.dtype

    def split(values: Array, index: Array, words: Array) -> None:
        values[...], index[...] = scores_of(words, dtype).copy(), words[:, 1].copy()

    if not running.core.arch.register_vectors:
        return _extract_by_gathers(dst_value, indices(dst_index), src, repeat_time)
    outs = [in_ub(dst_value).region([count]), indices(dst_index).region([count])]
    work = Instruction(Pipe.V, outs, [records(src, count)], split, moved, 4 * repeat_time)
    return work if count else None


def _extract_by_gathers(
    dst_value: LocalTensor, dst_index: LocalTensor, src: LocalTensor, repeats: int
) -> Planned:
    """The 910B's library makes two calls of `gather_mask`, the second too long for float16."""
    params, is_half = GatherMaskParams(1, repeats, 8, 0), src.dtype.size == 2
    scores = pack_lanes(dst_value, src, 3 if is_half else 1, False, 0, params)
    index = pack_lanes(dst_index, src.reinterpret_cast(uint32), 2, False, 0, params)
    if is_half and repeats:
        nbytes = repeats * RUN * uint32.size
        spill = dst_index.region([repeats * RUN], None, nbytes)
        if spill.hi > dst_index.key.allocation.end:
            departs_from_request(
                f"extract of float16 overwrites the {nbytes} bytes after its indices",
                "give dst_index room for twice as many",
            )
        index = destroying(index, spill.replace(owner=None))
    return [scores, VECTOR_BARRIER, index]


@record
class TopKInfo(Record):
    """Rows, their length as stored, which is a multiple of 32, and their length before padding."""

    outter: I32 = 1
    inner: I32 = 0
    n: I32 = 0


def _any_in_row(out: Array, *sources: Array) -> None:
    for source in sources:
        out |= source.any(-1, keepdims=True)


@routine
def top_k(
    dst_value: Tile,
    dst_index: Tile,
    src: Tile,
    src_index: Tile | None,
    finish: Tile | None,
    temp_buffer: Temp,
    k: I32,
    tiling: TopkTiling,
    top_k_info: TopKInfo,
    is_largest: bool = True,
    is_init_index: Template[bool] = False,
    is_has_finish: Template[bool] = False,
    is_reuse_source: Template[bool] = False,
    mode: Template[TopKMode] = TopKMode.TOPK_NORMAL,
) -> None:
    """The `k` largest or least of each row in order, and their indices, on V.

    The padding of a row is sorted too, so it must hold values that come last. In the normal mode
    each row of results starts a block, and a row that is `finish`ed gets `n` for every index.
    """
    check_types(FLOATS, dst_value, src)
    check_types(Types("i32"), dst_index)
    rows, length, small = top_k_info.outter, top_k_info.inner, mode == TopKMode.TOPK_NSMALL
    within("inner", length, RUN, RUN if small else 4096)
    within("k", k, 1, length)
    if length % RUN:
        raise Fault("parameter", f"inner is {length}, which is not a multiple of {RUN}")
    if not tiling.inner_data_size and not running.core.arch.register_vectors:
        raise Fault(
            "parameter", "the tiling of top_k is empty", help="fill it with top_k_tiling_func"
        )
    options = False, is_init_index, mode, is_largest, src.dtype.size
    temp_buffer.use(get_top_k_max_min_tmp_size(length, rows, *options).least)

    def rank(out: Array, values: Array) -> None:
        out[...] = (-exact(values)).argsort(kind="stable")[:, :k]

    def pick(out: Array, values: Array, places: Array) -> None:
        out[...] = np.take_along_axis(values, places, 1)

    scores = src.view(rows, length) if is_largest else -src.view(rows, length)
    merges = ((length // RUN - 1).bit_length() + 1) // 2
    cycles, passes = rows * length / 2 * (1 + merges), (2 + merges) * (small or rows)
    places = step(rank, new(int32, rows, k), [scores], _any_in_row, cycles=cycles, passes=passes)
    values = step(pick, new(src.dtype, rows, k), [scores, places], _any_in_row, cycles=rows)
    pitch = k if small else padded(k, BLOCK // src.dtype.size)
    dst_value.view(rows, k, pitch=pitch)[...] = values if is_largest else -values
    if is_init_index:
        given = required(src_index, "src_index").view(rows if small else 1, length, dtype=int32)
        sources = [given.expand(rows, length), places]
        places = step(pick, new(int32, rows, k), sources, _any_in_row, cycles=rows)
    if is_has_finish and not small:
        done = required(finish, "finish").view(rows, 1, dtype=uint8) > 0
        places = where(done.expand(rows, k), top_k_info.n, places)
    dst_index.view(rows, k, pitch=k if small else padded(k, 8))[...] = places
    if small or is_has_finish or not is_init_index:
        flags(HardEvent.S_V)
    if is_largest:
        barrier()
