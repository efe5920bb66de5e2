"""Routines that only move elements: broadcasts, padding, transposes and changes of format."""

from math import prod

from mcore.asc.adv.elementwise import check_types
from mcore.asc.adv.steps.forms import routine
from mcore.asc.adv.steps.operands import STACK, Temp, Tile, barrier, flags
from mcore.asc.adv.steps.values import Recording, Value, filled
from mcore.asc.adv.tilers.movement import (
    get_broadcast_max_min_tmp_size,
    get_trans_data_max_min_tmp_size,
    get_transpose_max_min_tmp_size,
)
from mcore.asc.adv.tilers.structs import ConfusionTransposeTiling, PadTiling, UnPadTiling
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.dispatch.operation import operation
from mcore.findings import Fault
from mcore.isa.vector.dtypes import Types
from mcore.isa.vector.transposes import TransposeType
from mcore.numerics.fractals import padded
from mcore.operands.enums import HardEvent
from mcore.operands.fields import I32, U16, U32, Record, Template, record, within
from mcore.operands.shapes import DataFormat

_MOVED = Types("f16 f32 i16 u16 i32 u32", "bf16")
_SIDE = 16


def _apart(out: Value, source: Value) -> None:
    """Refuse an overlap. The library moves a piece at a time, and would read its own results."""
    (a, size), (b, other) = ((v.storage.address + v.offset, v.layout.nbytes) for v in (out, source))
    if a < b + other and b < a + size:
        raise Fault("parameter", f"the source and destination of {Recording.current.name} overlap")


@routine
def broadcast(
    dst: Tile,
    src: Tile,
    dst_shape: list[U32],
    src_shape: list[U32],
    shared_tmp_buffer: Temp = STACK,
    dim: Template[I32] = 0,
    axis: Template[I32] = 0,
    is_reuse_source: Template[bool] = False,
) -> None:
    """Repeat `src` along its axes of length 1, on V. The 910B takes one or two axes."""
    check_types(Types("f16 f32 i8 u8 i16 u16 i32 u32", "bf16 i64 u64"), dst, src)
    to, shape = (each[: dim or None] for each in (dst_shape, src_shape))
    in_registers, size = running.core.arch.register_vectors, src.dtype.size
    within("the number of axes", len(to), 1, 9 if in_registers else 2)
    if len(to) != len(shape) or any(n not in (1, wanted) for n, wanted in zip(shape, to)):
        raise Fault("parameter", f"the shape {shape} does not broadcast to {to}")
    repeated = 1 < prod(shape) < prod(to)
    if repeated and dim == len(to) == 2 and shape[1 - axis % 2] != to[1 - axis % 2]:
        raise Fault("parameter", f"axis is {axis}, but {shape} and {to} differ in the other")
    if repeated and not in_registers and shape[0] == 1 and to[1] * max(size, 2) % BLOCK:
        message = (
            f"broadcast repeats only rows of whole blocks, not of {to[1]} elements of {src.dtype}"
        )
        raise Fault("parameter", message, help="pad the row")
    out, values = dst.view(*to), src.view(*shape)
    if prod(shape) == 1 < prod(to):
        src.home.align = size
        flags(HardEvent.V_S, HardEvent.S_V)
    elif repeated and not (shape[0] == 1 and dst.home.address == src.home.address):
        # A row that repeats in place is written back unchanged.
        _apart(out, values)
    if prod(to) and not in_registers:
        most, least = get_broadcast_max_min_tmp_size(shape, to, size, False)
        shared_tmp_buffer.need(least)
        shared_tmp_buffer.use(min(most, shared_tmp_buffer.holds(bool(least))))
    out[...] = values.expand(*to)
    barrier()


broad_cast = operation("broad_cast", *broadcast.overloads)


@record
class PadParams(Record):
    """How many elements go before and after each row, and the whole number that they hold."""

    left_pad: U16 = 0
    right_pad: U16 = 0
    pad_value: I32 = 0


@record
class UnPadParams(Record):
    """How many elements leave each row. The library ignores `left_pad`."""

    left_pad: U16 = 0
    right_pad: U16 = 0


@routine
def pad(dst: Tile, src: Tile, pad_params: PadParams, temp_buffer: Temp, tiling: PadTiling) -> None:
    """Pad each row to whole blocks, on V.

    Rows that are whole blocks already stay as long, and `right_pad` elements from their original
    width on are overwritten.
    """
    check_types(_MOVED, dst, src)
    rows, length, lanes = tiling.src_height, tiling.src_width, BLOCK // src.dtype.size
    left, right, x = pad_params.left_pad, pad_params.right_pad, src.view(rows, length)
    if not length % lanes:
        out, start = dst.view(rows, length), tiling.src_ori_width
        if right:
            within("src_ori_width", start, length - lanes, length - right)
        out[...] = x
        out[:, start : start + right] = pad_params.pad_value
        return
    if (left + length + right) % lanes:
        raise Fault("parameter", f"a padded row of {left + length + right} is not whole blocks")
    within("tmp_buffer1_block_num", tiling.tmp_buffer1_block_num, 1, 1 << 32)
    temp_buffer.use(1024 * min(tiling.tmp_buffer1_block_num, -(-rows * length // _SIDE)))
    out = dst.view(rows, left + length + right)
    _apart(out, x)
    out[...] = pad_params.pad_value
    out[:, left : left + length] = x
    barrier()


@routine
def un_pad(
    dst: Tile, src: Tile, un_pad_params: UnPadParams, temp_buffer: Temp, tiling: UnPadTiling
) -> None:
    """Take `right_pad` elements off each row, which is whole blocks, and pack the rest, on V."""
    check_types(_MOVED, dst, src)
    rows, length = tiling.src_height, tiling.src_width
    within("right_pad", un_pad_params.right_pad, 0, length)
    if length * src.dtype.size % BLOCK:
        raise Fault("parameter", f"a row of {length} elements of {src.dtype} is not whole blocks")
    kept = length - un_pad_params.right_pad
    dst.view(rows, kept)[...] = src.view(rows, kept, pitch=length)


def _as_nd(tile: Tile, *shape: int) -> Value:
    """A view of NZ matrices, whose columns are in the two last axes: (..., rows, fractal, 16)."""
    *outer, rows, columns = shape
    axes = len(outer)
    view = tile.view(*outer, padded(columns, _SIDE) // _SIDE, rows, _SIDE)
    return view.transpose(*range(axes), axes + 1, axes, axes + 2)


def _split_last_axis(out: Value, x: Value, heads: int, length: int) -> None:
    """From (b, s, fractals, 16) to (b, heads, s, fractals, 16), each head `length` long."""
    whole = x.copy().reshape(*x.shape[:2], -1)[..., : heads * length]
    whole_tile = filled(0, x.dtype, *out.shape[:3], padded(length, _SIDE))
    whole_tile[..., :length] = whole.reshape(*x.shape[:2], heads, length).transpose(0, 2, 1, 3)
    out[...] = whole_tile.reshape(*out.shape)


def _merge_last_axis(out: Value, x: Value, length: int) -> None:
    """The inverse of `_split_last_axis`."""
    batches, heads, rows = x.shape[:3]
    parts = x.copy().reshape(batches, heads, rows, -1)[..., :length].transpose(0, 2, 1, 3)
    whole_tile = filled(0, x.dtype, batches, rows, padded(heads * length, _SIDE))
    whole_tile[..., : heads * length].reshape(*parts.shape)[...] = parts
    out[...] = whole_tile.reshape(*out.shape)


@routine
def transpose(
    dst: Tile,
    src: Tile,
    temp_buffer: Temp,
    transpose_type: TransposeType,
    tiling: ConfusionTransposeTiling,
) -> None:
    """Swap the heads and the sequence of attention's NZ tiles, split or merge heads, or transpose.

    On V. `get_transpose_tiling_info` gives the tiling. Sides are padded to multiples of 16.
    """
    check_types(_MOVED, dst, src)
    kind, name = transpose_type, transpose_type.name
    if not TransposeType.TRANSPOSE_NZ2ND_0213 <= kind <= TransposeType.TRANSPOSE_ND2ND_ONLY:
        raise Fault("parameter", f"this transpose does not take {name}")
    b, n, third, fourth = (getattr(tiling, f"param{i}") for i in range(1, 5))
    if not b * n:
        raise Fault("parameter", "the tiling of transpose is empty")
    temp_buffer.use(get_transpose_max_min_tmp_size([b, n, _SIDE, 0], src.dtype.size, kind).least)
    to_nz = "NZ2NZ" in name
    if kind == TransposeType.TRANSPOSE_ND2ND_ONLY:
        if b % _SIDE or n % _SIDE:
            raise Fault("parameter", f"the sides {b} and {n} are not multiples of 16")
        out, x = dst.view(n, b), src.view(b, n)
        out[...] = x.transpose(1, 0)
    elif name.endswith("0213"):
        x, fractals = _as_nd(src, b, n, fourth, third), third // _SIDE
        out = _as_nd(dst, b, fourth, n, third) if to_nz else dst.view(b, fourth, n, fractals, _SIDE)
        out[...] = x.transpose(0, 2, 1, 3, 4)
    elif name.endswith("WITH_N"):
        rows = _SIDE * (tiling.param7 if to_nz else tiling.param6)
        x, fractals = _as_nd(src, b, rows, n * third), padded(third, _SIDE) // _SIDE
        out = _as_nd(dst, b, n, rows, third) if to_nz else dst.view(b, n, rows, fractals, _SIDE)
        _split_last_axis(out, x, n, third)
    else:
        rows, fractals = _SIDE * tiling.param6, padded(n * third, _SIDE) // _SIDE
        x = _as_nd(src, b, n, rows, third)
        out = _as_nd(dst, b, rows, n * third) if to_nz else dst.view(b, rows, fractals, _SIDE)
        _merge_last_axis(out, x, third)
    _apart(out, x)
    barrier()


confusion_transpose = operation("confusion_transpose", *transpose.overloads)


@record
class TransDataConfig(Record):
    """One format is NCDHW, and the other NDC1HWC0 or FRACTAL_Z_3D."""

    src_format: DataFormat = DataFormat.NCDHW
    dst_format: DataFormat = DataFormat.NCDHW


@routine
def trans_data(
    dst: Tile,
    src: Tile,
    temp_buffer: Temp,
    src_shape: list[U32],
    dst_shape: list[U32],
    config: Template[TransDataConfig],
) -> None:
    """Convert 16-bit elements to or from NCDHW on V. That has each plane padded to whole blocks."""
    check_types(Types("f16 bf16 i16 u16"), dst, src)
    packs = config.src_format == DataFormat.NCDHW
    formats = config.src_format, config.dst_format
    (plain, shape), other = ((src, src_shape) if packs else (dst, dst_shape)), formats[packs]
    if (
        len(shape) != 5
        or DataFormat.NCDHW not in formats
        or other.name not in ("NDC1HWC0", "FRACTAL_Z_3D")
    ):
        raise Fault("parameter", "trans_data converts between NCDHW and NDC1HWC0 or FRACTAL_Z_3D")
    temp_buffer.use(get_trans_data_max_min_tmp_size(src_shape, dst_shape, src.dtype, formats).least)
    (n, c, d), plane = shape[:3], shape[3] * shape[4]
    planes, groups = (
        plain.view(n, c, d, plane, pitch=padded(plane, _SIDE)),
        padded(c, _SIDE) // _SIDE,
    )
    tile = dst if packs else src
    if other == DataFormat.NDC1HWC0:
        packed = tile.view(n, d, groups, plane, _SIDE).transpose(0, 2, 4, 1, 3)
    else:
        packed = tile.view(d, groups, plane, padded(n, _SIDE), _SIDE).transpose(3, 1, 4, 0, 2)
    _apart(packed, planes)
    if packs:
        whole_tile = filled(0, src.dtype, len(packed), groups * _SIDE, d, plane)
        whole_tile[:n, :c] = planes
        packed[...] = whole_tile.reshape(*packed.shape)
    else:
        whole = plain.view(n, c, d, padded(plane, _SIDE))
        whole[..., plane:] = 0
        planes[...] = packed.copy().reshape(len(packed), -1, d, plane)[:n, :c]
    barrier()
