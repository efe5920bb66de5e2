"""The forms of `data_copy` that the library builds from other copies: slices, and NZ to ND."""

from enum import IntEnum
from math import prod
from operator import mul

from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Planned
from mcore.dispatch.plan_cache import guarded
from mcore.findings import Fault
from mcore.isa.dma.data_copy import DataCopyParams, copy_bursts, copy_pipe, looped, move
from mcore.isa.rules import located, written_once
from mcore.operands.fields import U8, U16, U32, U64, Record, record, within
from mcore.operands.shapes import MAX_DIMENSIONS
from mcore.operands.tensors import GlobalTensor, LocalTensor, Tensor
from mcore.region import Array, Region

__all__ = [
    "BlockMode",
    "DataCopyEnhancedParams",
    "DeqScale",
    "Nz2NdParamsFull",
    "SliceInfo",
    "pad_t",
]

MAX_SLICE_ROWS = 1536
_GROUP = 16
"""Columns in a group of an NZ matrix in UB, whatever the element type."""


@record
class SliceInfo(Record):
    """One axis of a slice, from `start_index` to `end_index` inclusive, of `shape_value` in all.

    The innermost axis takes runs of `burst_len` blocks, and the others single positions. `stride`
    is the gap between them. All but `burst_len` count elements.
    """

    start_index: U32 = 0
    end_index: U32 = BLOCK - 1
    stride: U32 = 0
    burst_len: U32 = BLOCK
    shape_value: U32 = 0


def load_slice(
    dst: LocalTensor,
    src: GlobalTensor,
    slice_list1: list[SliceInfo],
    slice_list2: list[SliceInfo],
    dim_value: U32 = 1,
) -> Planned:
    """Load a slice of up to 8 axes and 1536 rows on MTE2. The lists are for `dst` and `src`.

    They begin with the innermost axis. With no `shape_value`, the tensors' `ShapeInfo` applies.
    """
    return _copy_slice(dst, src, slice_list1, slice_list2, dim_value)


def store_slice(
    dst: GlobalTensor,
    src: LocalTensor,
    slice_list1: list[SliceInfo],
    slice_list2: list[SliceInfo],
    dim_value: U32 = 1,
) -> Planned:
    """The same out of UB, on MTE3."""
    return _copy_slice(dst, src, slice_list1, slice_list2, dim_value)


def _copy_slice(
    dst: Tensor, src: Tensor, dst_axes: list[SliceInfo], src_axes: list[SliceInfo], rank: int
) -> Planned:
    pipe = copy_pipe(dst, src)
    located("the local side of a slice", src if dst.memory == "GM" else dst, "UB")
    within("dim_value", rank, 1, min(len(dst_axes), len(src_axes), MAX_DIMENSIONS))
    sized = rank == 1 or bool(src_axes[0].shape_value)
    target = _sliced("dst", dst, dst_axes[:rank], sized).replace(dtype=src.dtype.storage)
    source = _sliced("src", src, src_axes[:rank], sized)
    if target.shape[-2:] != source.shape[-2:] or target.size != source.size:
        raise Fault(
            "parameter",
            f"the slices differ: dst has {_describe(target)}, and src has {_describe(source)}",
        )
    within("the number of rows", prod(source.shape[:-2]), 1, MAX_SLICE_ROWS)
    target, source = looped(target, source)
    if target.shape == source.shape:
        return move(pipe, target, source)
    return Instruction(pipe, [target], [source], _row_by_row, moved)


def _sliced(name: str, tensor: Tensor, axes: list[SliceInfo], sized: bool) -> Region:
    """The slice as outer axes, bursts and the elements of a burst."""
    size, lengths = tensor.dtype.size, [axis.shape_value for axis in axes]
    if not sized:
        guarded(object)  # Never equal again: a plan's key has no ShapeInfo, so each call plans.
        lengths = [int(tensor.shape_info.shape(i)) for i in range(len(axes))]
    pitches = [prod(lengths[:i]) * size for i in range(len(axes))]
    shape, strides = [axes[0].burst_len * BLOCK // size], [size]
    for i, axis in enumerate(axes):
        run = 1 if i else shape[0]
        within(f"burst_len of axis {i} of {name}", axis.burst_len, 1, 1 if i else 65535)
        count, rest = divmod(axis.end_index + 1 - axis.start_index + axis.stride, run + axis.stride)
        if count < 1 or (rest and not i):
            raise Fault(
                "parameter",
                f"indices {axis.start_index} to {axis.end_index} of axis {i} of {name} do not hold "
                f"whole runs of {run} elements, {axis.stride} apart",
            )
        shape.append(count)
        strides.append((run + axis.stride) * pitches[i])
    start = sum(map(mul, pitches, (axis.start_index for axis in axes)))
    region = tensor.region(shape[::-1], strides[::-1], start)
    if any(stride % region.align for stride in region.strides[:-1]):
        raise Fault("misaligned", f"not every burst of {name} starts on a block of UB")
    return region


def _describe(region: Region) -> str:
    *outer, bursts, elements = region.shape
    return f"{prod(outer)} rows of {bursts} bursts of {elements} elements"


def _row_by_row(dst: Array, src: Array) -> None:
    dst[...] = src.reshape(dst.shape)


@record
class Nz2NdParamsFull(Record):
    """`nd_num` matrices of `n_value` rows and `d_value` columns, held in groups of 16 columns.

    Every stride is a pitch. `src_n_stride` (to the next group) counts 16 elements and
    `src_nd_matrix_stride` 256; `dst_d_stride` (to the next row) and its matrix stride count one.
    """

    nd_num: U16 = 1
    n_value: U16 = 0
    d_value: U16 = 0
    src_nd_matrix_stride: U16 = 1
    src_n_stride: U16 = 0
    dst_d_stride: U16 = 0
    dst_nd_matrix_stride: U16 = 1


def store_nz_as_nd(dst: GlobalTensor, src: LocalTensor, intri_params: Nz2NdParamsFull) -> Planned:
    """Store NZ matrices from UB as row-major ones, on MTE3. `d_value` is a multiple of 16."""
    params, size = intri_params, src.dtype.size
    located("src", src, "UB")
    pipe, chip = copy_pipe(dst, src), running.core.chip
    if size == 1 and chip.arch.byte_nz_to_nd:
        raise Fault("unsupported", "NZ to ND copies of 8-bit elements are not emulated")
    if size not in (2, 4):
        raise Fault("parameter", f"{chip.name} has no NZ to ND copy of {src.dtype}")
    within("nd_num", params.nd_num, 0, 4095)
    within("n_value", params.n_value, 0, 8192)
    within("d_value", params.d_value, 0, 8192)
    within("src_nd_matrix_stride", params.src_nd_matrix_stride, 0, 512)
    within("src_n_stride", params.src_n_stride, 0, 4096)
    if params.d_value % _GROUP:
        raise Fault("parameter", f"d_value is {params.d_value}, not a multiple of {_GROUP}")
    shape = params.nd_num, params.n_value, params.d_value // _GROUP, _GROUP
    rows = params.dst_nd_matrix_stride, params.dst_d_stride, _GROUP, 1
    groups = params.src_nd_matrix_stride * _GROUP**2, _GROUP, params.src_n_stride * _GROUP, 1
    target = dst.region(shape, [pitch * size for pitch in rows], dtype=src.dtype.storage)
    written_once(target)
    return move(pipe, *looped(target, src.region(shape, [pitch * size for pitch in groups])))


class BlockMode(IntEnum):
    BLOCK_MODE_NORMAL = 0
    BLOCK_MODE_MATRIX = 1
    BLOCK_MODE_VECTOR = 2
    BLOCK_MODE_SMALL_CHANNEL = 3
    BLOCK_MODE_DEPTHWISE = 4


class DeqScale(IntEnum):
    DEQ_NONE = 0
    DEQ = 1
    VDEQ = 2
    DEQ8 = 3
    VDEQ8 = 4
    DEQ16 = 5
    VDEQ16 = 6


class pad_t(IntEnum):
    PAD_NONE = 0
    PAD_MODE1 = 1
    PAD_MODE2 = 2
    PAD_MODE3 = 3
    PAD_MODE4 = 4
    PAD_MODE5 = 5
    PAD_MODE6 = 6
    PAD_MODE7 = 7
    PAD_MODE8 = 8


@record
class DataCopyEnhancedParams(Record):
    """Conversions for the paths between L0C and UB."""

    block_mode: BlockMode = BlockMode.BLOCK_MODE_NORMAL
    deq_scale: DeqScale = DeqScale.DEQ_NONE
    deq_value_in: U64 = 0
    sid_store_mode_in: U8 = 0
    is_relu_in: bool = False
    pad_mode_in: pad_t = pad_t.PAD_NONE
    pad_value_in: U64 = 0


def copy_enhanced(
    dst: Tensor,
    src: Tensor,
    repeat_params: DataCopyParams,
    enhanced_params: DataCopyEnhancedParams,
) -> Planned:
    """Copy bursts. On every path that is emulated, the library ignores `enhanced_params`."""
    return copy_bursts(dst, src, repeat_params)
