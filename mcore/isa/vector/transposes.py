"""Transposes within UB."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Planned, operation
from mcore.dispatch.plan_cache import guarded, peek
from mcore.findings import Fault
from mcore.isa.library import VECTOR_BARRIER, destroying, handoff, in_passes, no_data
from mcore.isa.vector.addressing import REPEAT, at_address, in_ub
from mcore.isa.vector.dtypes import Types
from mcore.numerics.formats import DataType, uint64
from mcore.operands.enums import HardEvent
from mcore.operands.fields import U8, U16, U64, Record, Template, record, within
from mcore.operands.tensors import LocalTensor, last_addressed
from mcore.region import Array, Region

__all__ = [
    "NCHW_CONV_ADDR_LIST_SIZE",
    "TransDataTo5HDParams",
    "TransposeParamsExt",
    "TransposeType",
    "trans_data_to_5hd",
    "transpose",
]

NCHW_CONV_ADDR_LIST_SIZE = SIDE = 16

_POISONED = (1 << 64) - 1
_ANY_WIDTH = Types("f16 f32 i8 u8 i16 u16 i32 u32", "bf16")


class TransposeType(IntEnum):
    TRANSPOSE_TYPE_NONE = 0
    TRANSPOSE_NZ2ND_0213 = 1
    TRANSPOSE_NZ2NZ_0213 = 2
    TRANSPOSE_NZ2NZ_012_WITH_N = 3
    TRANSPOSE_NZ2ND_012_WITH_N = 4
    TRANSPOSE_NZ2ND_012_WITHOUT_N = 5
    TRANSPOSE_NZ2NZ_012_WITHOUT_N = 6
    TRANSPOSE_ND2ND_ONLY = 7
    TRANSPOSE_ND_UB_GM = 8
    TRANSPOSE_GRAD_ND_UB_GM = 9
    TRANSPOSE_ND2ND_B16 = 10
    TRANSPOSE_NCHW2NHWC = 11
    TRANSPOSE_NHWC2NCHW = 12


@record
class TransposeParamsExt(Record):
    n_size: U16 = 0
    c_size: U16 = 0
    h_size: U16 = 0
    w_size: U16 = 0
    transpose_type: TransposeType = TransposeType.TRANSPOSE_ND2ND_B16


@record
class TransDataTo5HDParams(Record):
    """Which half of each block holds 8-bit elements, and the pitches of repeats in blocks."""

    dst_high_half: bool = False
    src_high_half: bool = False
    repeat_times: U8 = 1
    dst_rep_stride: U16 = 0
    src_rep_stride: U16 = 0


def _swap_last_axes(out: Array, values: Array) -> None:
    out[...] = values.swapaxes(-1, -2)


def _matrices(
    dst: LocalTensor, src: LocalTensor, count: int, rows: int, columns: int
) -> Instruction:
    out, values = (
        in_ub(dst).region([count, columns, rows]),
        in_ub(src).region([count, rows, columns]),
    )
    return Instruction(Pipe.V, [out], [values], _swap_last_axes, moved, -(-out.nbytes // REPEAT))


def _transpose_fractal(dst: LocalTensor, src: LocalTensor) -> Planned:
    """Transpose one 16 x 16 tile of a 16-bit type, on V. It may be in place."""
    Types("f16 i16 u16").check("transpose", dst.dtype, src.dtype)
    return _matrices(dst, src, 1, SIDE, SIDE)


transpose = operation("transpose", _transpose_fractal)


@transpose.overload
def transpose_layout(
    dst: LocalTensor, src: LocalTensor, shared_tmp_buffer: LocalTensor, params: TransposeParamsExt
) -> Planned:
    """Between NCHW and NHWC, not in place. H * W is whole blocks, and at most 4095, as is C.

    On the 910B the buffer takes C + 2 tiles on the way to NHWC, and 2 * C + 1 on the way back. A
    tile is 512 bytes, or 1024 for 8-bit elements.
    """
    kind, size = params.transpose_type, src.dtype.size
    if kind == TransposeType.TRANSPOSE_TYPE_NONE:
        return None
    if kind == TransposeType.TRANSPOSE_ND2ND_B16:
        if not params.h_size == params.w_size == SIDE:
            raise Fault(
                "parameter", f"{kind.name} does nothing unless h_size and w_size are {SIDE}"
            )
        return _transpose_fractal(dst, src)
    if kind < TransposeType.TRANSPOSE_ND2ND_B16:
        raise Fault("parameter", f"transpose has no {kind.name}")
    _ANY_WIDTH.check("transpose", dst.dtype, src.dtype)
    channels, pixels = params.c_size, params.h_size * params.w_size
    within("c_size", channels, 0, 4095)
    within("h_size * w_size", pixels, 0, 4095)
    if pixels * size % BLOCK:
        raise Fault("parameter", f"h_size * w_size is {pixels}, which is not whole blocks")
    if not params.n_size * channels * pixels:
        return None
    to_nhwc = kind == TransposeType.TRANSPOSE_NCHW2NHWC
    sides = (channels, pixels) if to_nhwc else (pixels, channels)
    planned = _matrices(dst, src, params.n_size, *sides)
    if planned.writes[0].overlap(planned.reads[0]):
        raise Fault("parameter", f"{kind.name} cannot work in place")
    if running.core.arch.register_vectors or channels == 1:
        return planned
    # The library passes twice through tiles in the work buffer, and ends with a barrier.
    tiles = channels + 2 if to_nhwc else 2 * channels + 1
    nbytes = tiles * SIDE * BLOCK * (2 if size == 1 else 1)
    work = in_ub(shared_tmp_buffer).region([nbytes], dtype=np.dtype(np.uint8))
    planned = destroying(planned._replace(cycles=2 * planned.cycles), work)
    return [*([planned] if to_nhwc else in_passes(planned)), VECTOR_BARRIER]


def _blocks(tensors: Sequence[LocalTensor], repeats: int, stride: int, high_half: bool) -> Region:
    """The 16 blocks of each repeat, as 8 pairs: the lists for 32-bit types step in pairs."""
    if len(tensors) != SIDE:
        raise Fault("parameter", f"an address list has {SIDE} entries, not {len(tensors)}")
    head, size = in_ub(tensors[0]), tensors[0].dtype.size
    starts = np.array([in_ub(each).key.address - head.key.address for each in tensors])
    if (starts % BLOCK).any():
        raise Fault("misaligned", f"an address in a list is not a multiple of {BLOCK}")
    lanes, pitch = min(SIDE, BLOCK // size), stride * BLOCK
    shape, strides = [repeats, SIDE // 2, 2, lanes], [pitch, int(starts[2]), int(starts[1]), size]
    # With a single repeat, the hardware steps once before it starts.
    offset = pitch * (repeats == 1) + SIDE * (high_half and size == 1)
    region = head.region(shape, strides, offset, align=SIDE if size == 1 else BLOCK)
    if any(each.key.allocation is not head.key.allocation for each in tensors):
        region = region.replace(owner=None)
    starts = starts.reshape(-1, 2, 1)
    if (starts == starts[1, 0] * np.arange(SIDE // 2)[:, None, None] + starts[0]).all():
        return region
    index = (np.arange(repeats) * pitch).reshape(-1, 1, 1, 1) + starts + np.arange(lanes) * size
    return region.replace(index=index)


def _transpose_blocks(out: Array, values: Array) -> None:
    out[...] = values.reshape(len(out), SIDE, -1).swapaxes(1, 2).reshape(out.shape)


def _transpose_tensors(
    dst_or_list: list[LocalTensor], src_or_list: list[LocalTensor], params: TransDataTo5HDParams
) -> Planned:
    """Transpose 16 blocks into 16 blocks for each repeat, on V.

    Element j of source i goes to place i of row j, where a row is one destination block, two for
    32-bit types and half of one for 8-bit types. With one repeat, pass strides of 0.
    """
    repeats = params.repeat_times
    out = _blocks(dst_or_list, repeats, params.dst_rep_stride, params.dst_high_half)
    values = _blocks(src_or_list, repeats, params.src_rep_stride, params.src_high_half)
    _ANY_WIDTH.check("trans_data_to_5hd", dst_or_list[0].dtype, src_or_list[0].dtype)
    if not repeats:
        return None
    if repeats > 1 and out.overlap(values):
        stores, loads = (
            region.addresses()[..., 0].reshape(repeats, -1) for region in (out, values)
        )
        stored_in = dict(zip(stores[::-1].flat, np.arange(repeats)[::-1].repeat(SIDE)))
        if any(stored_in.get(at, repeats) < i // SIDE for i, at in enumerate(loads.flat)):
            raise Fault("parameter", "a repeat reads a block that an earlier repeat writes")
    return Instruction(Pipe.V, [out], [values], _transpose_blocks, moved, 2 * repeats)


trans_data_to_5hd = operation("trans_data_to_5hd", _transpose_tensors)


@trans_data_to_5hd.overload
def transpose_addresses(
    dst_or_list: list[U64],
    src_or_list: list[U64],
    params: TransDataTo5HDParams,
    dtype: Template[DataType] | None = None,
) -> Planned:
    """The lists hold results of `get_phy_addr`. `dtype` is that of its last tensor by default."""
    element = dtype or guarded(last_addressed.get)
    dst, src = ([at_address(at, element) for at in each] for each in (dst_or_list, src_or_list))
    return _transpose_tensors(dst, src, params)


@trans_data_to_5hd.overload
def transpose_by_tables(
    dst_or_list: LocalTensor,
    src_or_list: LocalTensor,
    params: TransDataTo5HDParams,
    dtype: Template[DataType] | None = None,
) -> Planned:
    """The addresses are in two uint64 tensors, whose first four the 910B's library overwrites."""
    if not dst_or_list.dtype is src_or_list.dtype is uint64:
        raise Fault("parameter", "a tensor of addresses is uint64")
    tables = [in_ub(each).region([SIDE]) for each in (dst_or_list, src_or_list)]
    dst, src = (peek(table).tolist() for table in tables)
    if _POISONED in dst + src:
        fix = "write both tables again before each call, which overwrites them on the 910B"
        raise Fault("out-of-bounds", "a table of addresses has an unwritten entry", help=fix)
    planned = transpose_addresses(dst, src, params, dtype)
    if not isinstance(planned, Instruction):
        return planned
    planned = planned._replace(op=lambda out, values, *_: _transpose_blocks(out, values))
    if running.core.arch.register_vectors:
        return planned._replace(reads=[*planned.reads, *tables])
    # The scalar unit packs each table in place, into 16 bits an address, which V then loads.
    packed = [table.replace(shape=[SIDE // 4]) for table in tables]
    packing = destroying(Instruction(Pipe.S, [], tables, no_data, no_data), *packed)
    loaded = planned._replace(reads=[*planned.reads, *packed])
    return [packing, handoff("trans_data_to_5hd", HardEvent.S_V), loaded]
