"""ND to NZ into UB, which the library does by a padded load for each strip of columns.

Its source departs from its manual in several ways, and the chip runs the source.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Planned
from mcore.findings import Fault
from mcore.isa.dma.data_copy import looped, move
from mcore.isa.rules import written_once
from mcore.numerics.formats import DataType, float32
from mcore.numerics.fractals import SIDE, padded
from mcore.operands.tensors import Tensor
from mcore.region import Array

if TYPE_CHECKING:
    from mcore.isa.dma.nd2nz import Nd2NzParams

_ROWS_AT_ONCE = 255
_WRAP = 1 << 16
"""The library keeps these offsets in 16 bits."""


class _Load(NamedTuple):
    """Some rows of one strip. The offsets and the destination's pitch count elements."""

    row: int
    column: int
    rows: int
    columns: int
    dst_offset: int
    src_offset: int
    pitch: int


def _strip_width(dtype: DataType) -> int:
    return (
        SIDE if dtype is float32 and not running.core.arch.register_vectors else BLOCK // dtype.size
    )


def _pitch_blocks(params: "Nd2NzParams", dtype: DataType, columns: int) -> int:
    """From one row of a strip to the next in UB."""
    asked, blocks = params.dst_nz_n_stride, _strip_width(dtype) * dtype.size // BLOCK
    if params.n_value == 1 or (blocks == 2 and columns < SIDE):
        return blocks
    if asked < blocks:
        raise Fault(
            "parameter",
            f"dst_nz_n_stride is {asked}, and a row of {columns} {dtype} in UB needs {blocks}",
            help=f"an ND to NZ copy into UB cuts {dtype} into strips of {_strip_width(dtype)}",
        )
    # But for float32 on the 910B, the library takes the stride for bytes.
    return asked if blocks == 2 else max(asked // BLOCK, 1)


def _loads(params: "Nd2NzParams", dtype: DataType) -> Iterator[_Load]:
    """Every matrix gives the same loads, which start one matrix stride in."""
    width, c0 = _strip_width(dtype), BLOCK // dtype.size
    next_rows = _ROWS_AT_ONCE * params.d_value
    for strip, column in enumerate(range(0, params.d_value, width)):
        columns = min(width, params.d_value - column)
        dst_start = (
            params.dst_nz_matrix_stride % _WRAP + strip * params.dst_nz_c0_stride * c0 % _WRAP
        )
        src_start = params.src_nd_matrix_stride % _WRAP + column
        pitch = _pitch_blocks(params, dtype, columns) * c0
        for turn, row in enumerate(range(0, params.n_value, _ROWS_AT_ONCE)):
            rows = min(_ROWS_AT_ONCE, params.n_value - row)
            skipped = turn * (next_rows % _WRAP if rows == _ROWS_AT_ONCE else next_rows)
            dst_offset = dst_start + row * width
            yield _Load(row, column, rows, columns, dst_offset, src_start + skipped, pitch)


def _as_asked(load: _Load, params: "Nd2NzParams", dtype: DataType) -> bool:
    c0, strip = BLOCK // dtype.size, load.column // _strip_width(dtype)
    pitch = params.dst_nz_n_stride * c0
    return (
        load.dst_offset == strip * params.dst_nz_c0_stride * c0 + load.row * pitch
        and load.src_offset == load.row * params.src_d_value + load.column
        and (load.rows == 1 or load.pitch == pitch)
    )


def _pad_with_first(rows: Array, bursts: Array) -> None:
    rows[...] = bursts[..., :1]
    rows[..., : bursts.shape[-1]] = bursts


def _instruction(dst: Tensor, src: Tensor, load: _Load, src_pitch: int) -> Instruction | None:
    size, storage = src.dtype.size, src.dtype.storage
    if load.rows > 1 and src_pitch < load.columns:
        raise Fault("parameter", f"src_d_value is {src_pitch}, less than a strip of {load.columns}")
    shape = load.rows, padded(load.columns, BLOCK // size)
    target, source = looped(
        dst.region(shape, [load.pitch * size, size], load.dst_offset * size, dtype=storage),
        src.region([load.rows, load.columns], [src_pitch * size, size], load.src_offset * size),
    )
    if target.shape == source.shape:
        return move(Pipe.MTE2, target, source)
    return Instruction(Pipe.MTE2, [target], [source], _pad_with_first, moved)


def load_strips(dst: Tensor, src: Tensor, params: "Nd2NzParams") -> Planned:
    """The library's loads, with a warning if they do not put the rows where `params` asks."""
    dtype = src.dtype
    loads = list(_loads(params, dtype)) if params.nd_num * params.n_value else []
    if not loads:
        return None
    size, first = dtype.size, loads[0]
    shape = loads[-1].column // _strip_width(dtype) + 1, first.rows, first.columns
    pitches = params.dst_nz_c0_stride * BLOCK, first.pitch * size, size
    written_once(dst.region(shape, pitches, dtype=dtype.storage))
    if params.nd_num > 1 or not all(_as_asked(load, params, dtype) for load in loads):
        running.core.report(
            "parameter",
            "the library's ND to NZ copy into UB does not place these rows as the strides ask",
            detail="it mishandles matrix strides, dst_nz_n_stride, and src_d_value after 255 rows; "
            "this run does the same",
            help="load each block of columns with data_copy_pad",
            severity="warning",
        )
    planned = [_instruction(dst, src, load, params.src_d_value) for load in loads]
    return [each for each in planned if each]
