"""Loads of whole fractals into L0A and L0B, plain and transposed."""

from collections.abc import Sequence

import numpy as np

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault
from mcore.isa.dma.data_copy import move
from mcore.isa.library import departs_from_request
from mcore.isa.rules import located, require, same_width
from mcore.numerics.formats import int4
from mcore.numerics.fractals import FRACTAL, SIDE, fractals, operand_pitches
from mcore.numerics.products import nibbles
from mcore.operands.fields import I32, U8, U16, U32, Record, record, within
from mcore.operands.tensors import LocalTensor, Tensor
from mcore.region import Array

__all__ = [
    "LoadData2DParams",
    "LoadData2DParamsV2",
    "LoadData2dTransposeParams",
    "LoadData2dTransposeParamsV2",
    "load_data_with_transpose",
]

_Axis = tuple[int, int, int]
"""A count, and the bytes that each step moves on in the destination and in the source."""


@record
class LoadData2DParams(Record):
    """Repeat i copies fractal `start_index + i * src_stride` to fractal `i * (1 + dst_gap)`.

    With `addr_mode` 1, a load from GM to L1 steps backwards. Other paths ignore it.
    """

    start_index: U16 = 0
    repeat_times: U8 = 1
    src_stride: U16 = 0
    sid: U8 = 0
    dst_gap: U16 = 0
    if_transpose: bool = False
    addr_mode: U8 = 0


@record
class LoadData2DParamsV2(Record):
    """`m_step` by `k_step` fractals of an NZ matrix. Strides are pitches along k, in fractals."""

    m_start_position: U32 = 0
    k_start_position: U32 = 0
    m_step: U16 = 0
    k_step: U16 = 0
    src_stride: I32 = 0
    dst_stride: U16 = 0
    if_transpose: bool = False
    sid: U8 = 0


@record
class LoadData2dTransposeParams(Record):
    """`start_index` and `src_stride` count squares. The gaps count fractals.

    `dst_gap` lies between the first fractals of two repeats, `dst_frac_gap` between those of one.
    The library ignores `addr_mode`.
    """

    start_index: U16 = 0
    repeat_times: U8 = 1
    src_stride: U16 = 0
    dst_gap: U16 = 0
    dst_frac_gap: U16 = 0
    addr_mode: U8 = 0


@record
class LoadData2dTransposeParamsV2(Record):
    """Everything counts fractals, and `src_frac_gap` lies between those of one square."""

    start_index: U16 = 0
    repeat_times: U8 = 0
    src_stride: U16 = 0
    dst_gap: U16 = 0
    dst_frac_gap: U16 = 0
    src_frac_gap: U16 = 0
    addr_mode: U8 = 0


def _load(
    dst: Tensor, src: Tensor, axes: Sequence[_Axis], start: int, to: int = 0
) -> Instruction | None:
    """From byte `start` of the source to byte `to` of the destination."""
    shape, dst_strides, src_strides = zip(*axes)
    align = 1 if start % BLOCK else None  # The second half of a block needs no check of its own.
    return move(
        Pipe.MTE2 if src.memory == "GM" else Pipe.MTE1,
        dst.region(shape, dst_strides, to, dtype=src.dtype.storage),
        src.region(shape, src_strides, start, align=align),
    )


def load_matrix(
    dst: Tensor, src: Tensor, start: int, pitch: int, rows: int, k: int, k_down: bool
) -> list[Instruction]:
    """A window of an NZ matrix in L1, as an operand of `mmad` with that many rows.

    The window starts at byte `start`, and its columns of blocks are `pitch` bytes apart. If
    `k_down`, its rows are steps along k, so it is transposed on the way.
    """
    size, groups = src.dtype.size, fractals(rows)
    c0, blocks = BLOCK // size, -(-k * size // BLOCK)
    down, along = operand_pitches(dst.memory, running.core.arch, rows, blocks)
    depth, across = (blocks, along, c0 * BLOCK), (c0, size, BLOCK)
    pieces: list[list[_Axis]]
    if not k_down:
        pieces = [[(blocks, along, pitch), (groups, down, FRACTAL), (SIDE * c0, size, size)]]
    elif size > 1:
        columns = (groups, down, SIDE // c0 * pitch), (SIDE // c0, c0 * BLOCK, pitch)
        pieces = [[*columns, depth, (c0, BLOCK, size), across]]
    else:
        # A block of bytes holds two groups of rows: the even ones go first, then the odd.
        halves = (groups + 1) // 2, groups // 2
        pieces = [[(half, 2 * down, pitch), (SIDE, BLOCK, 1), depth, across] for half in halves]
    loads = [_load(dst, src, axes, start + i * SIDE, i * down) for i, axes in enumerate(pieces)]
    return [load for load in loads if load]


def _check_path(dst: Tensor, src: Tensor) -> None:
    located("src", src, "L1", "GM")
    if src.memory == "L1":
        located("dst", dst, "L0A", "L0B")
    elif dst.memory != "L1":
        located("dst", dst, "L1", "L0A", "L0B")
        require(running.core.arch.gm_to_l0, f"load from GM to {dst.memory}")
    same_width(dst, src)
    if src.dtype is int4:
        require(running.core.arch.int4_cube, "load of int4")
        located("the source of a load of int4", src, "L1")


def _transposes(src: Tensor, if_transpose: bool) -> bool:
    if if_transpose and src.memory == "GM":
        fix = "transpose on the way from L1 to L0"
        departs_from_request("a load from GM ignores if_transpose", fix)
    return if_transpose and src.memory == "L1"


def load_2d(dst: LocalTensor, src: Tensor, params: LoadData2DParams) -> Planned:
    """Copy up to 255 fractals from L1 to L0A or L0B on MTE1, or from GM on MTE2.

    `if_transpose` transposes each fractal by itself, for 16-bit elements from L1.
    """
    _check_path(dst, src)
    transposes = _transposes(src, params.if_transpose)
    start, pitch, size = params.start_index, params.src_stride, src.dtype.size
    gap, within_fractal = params.dst_gap, [(FRACTAL // size, size, size)]
    if transposes:
        same_width(dst, src, [16])
        within_fractal = [(SIDE, BLOCK, size), (SIDE, size, BLOCK)]
    if running.core.arch.load_2d_v2:
        # The 950's library turns this form into V2, and some fields change meaning on the way.
        start *= pitch
        if src.memory == "GM":
            within_fractal = [(pitch * FRACTAL // size, size, size)]
        elif transposes:
            start, gap = (start, 0) if dst.memory == "L0A" else (0, gap)
    elif params.addr_mode and dst.memory == "L1":
        pitch = -pitch
    repeats = params.repeat_times, (gap + 1) * FRACTAL, pitch * FRACTAL
    return _load(dst, src, [repeats, *within_fractal], start * FRACTAL)


def load_2d_v2(dst: LocalTensor, src: Tensor, params: LoadData2DParamsV2) -> Planned:
    """Copy up to 255 by 255 fractals from L1 to L0A or L0B, or from GM to L1. 950 only.

    `if_transpose` writes the NZ form of the transposed matrix. It needs whole squares: an even
    `m_step` for 8-bit elements, an even `k_step` for 32-bit ones, and a multiple of 4
    as `m_step` for 4-bit ones.
    """
    require(running.core.arch.load_2d_v2, "load_data with LoadData2DParamsV2")
    _check_path(dst, src)
    within("m_step", params.m_step, 0, 255)
    within("k_step", params.k_step, 0, 255)
    size, rows = src.dtype.size, params.m_step * SIDE
    c0 = BLOCK // size
    dst_pitch, src_pitch = params.dst_stride * FRACTAL, params.src_stride * FRACTAL
    start = params.k_start_position * abs(src_pitch) + params.m_start_position * FRACTAL
    if not _transposes(src, params.if_transpose):
        columns = params.k_step, dst_pitch, src_pitch
        return _load(dst, src, [columns, (rows * c0, size, size)], start)
    if src.dtype.bitwidth == 4:
        if params.m_step % 4:
            raise Fault("parameter", f"m_step must be a multiple of 4 to transpose {src.dtype}")
        side = 2 * BLOCK
        nibble_squares = (
            (rows // side, dst_pitch, side * BLOCK),
            (params.k_step, side * BLOCK, src_pitch),
        )
        return _of_nibbles(_load(dst, src, [*nibble_squares, (side * BLOCK, 1, 1)], start))
    if rows % c0 or params.k_step * c0 % SIDE:
        field = "m_step" if rows % c0 else "k_step"
        raise Fault("parameter", f"{field} must be even to transpose {src.dtype}")
    squares = (rows // c0, dst_pitch, c0 * BLOCK), (params.k_step, c0 * BLOCK, src_pitch)
    return _load(dst, src, [*squares, (c0, BLOCK, size), (c0, size, BLOCK)], start)


def _transpose_nibbles(dst: Array, src: Array) -> None:
    columns = nibbles(src).reshape(-1, 64, 64).swapaxes(1, 2)
    dst[...] = (columns[..., ::2] & 15 | columns[..., 1::2] << 4).reshape(dst.shape)


def _nibble_flow(dst: Array, src: Array) -> None:
    pairs = np.logical_or.reduce(src.reshape(-1, 32, 2, 32), axis=2)
    dst |= pairs.swapaxes(1, 2).repeat(2, axis=1).reshape(dst.shape)


def _of_nibbles(plain: Instruction | None) -> Instruction | None:
    """A copy of squares of 64 by 64 elements of 4 bits, made to transpose each."""
    return plain and plain._replace(op=_transpose_nibbles, flow=_nibble_flow, copies=False)


def _transpose_squares(
    dst: Tensor,
    src: Tensor,
    params: LoadData2dTransposeParams | LoadData2dTransposeParamsV2,
    unit: int,
    src_frac_gap: int,
) -> Planned:
    """`unit` is the number of fractals that the source's start and stride count in."""
    located("the source of a transposing load", src, "L1")
    _check_path(dst, src)
    if dst.memory == "L0A":
        require(running.core.arch.zz_l0a, "load_data_with_transpose into L0A")
    if params.addr_mode and params.src_stride and params.repeat_times > 1:
        message = "load_data_with_transpose ignores addr_mode, and steps forwards"
        departs_from_request(message, "load each square with a call of its own")
    pitch = params.src_stride * unit * FRACTAL
    dst_next, src_next = (params.dst_frac_gap + 1) * FRACTAL, (src_frac_gap + 1) * FRACTAL
    repeats = params.repeat_times, (params.dst_gap + 1) * FRACTAL, pitch
    start = params.start_index * unit * FRACTAL
    if src.dtype.bitwidth == 4:
        located("the target of a transposed int4", dst, "L0B")
        square = [(4, dst_next, src_next), (SIDE, BLOCK, BLOCK), (BLOCK, 1, 1)]
        return _of_nibbles(_load(dst, src, [repeats, *square], start))
    square = {
        1: [(2, dst_next, 16), (16, BLOCK, 1), (2, 16, src_next), (16, 1, BLOCK)],
        2: [(16, BLOCK, 2), (16, 2, BLOCK)],
        4: [(2, dst_next, 8 * BLOCK), (2, 8 * BLOCK, src_next), (8, BLOCK, 4), (8, 4, BLOCK)],
    }[src.dtype.size]
    return _load(dst, src, [repeats, *square], start)


@instruction
def load_data_with_transpose(
    dst: LocalTensor, src: LocalTensor, params: LoadData2dTransposeParams
) -> Planned:
    """Transpose up to 255 squares from L1 into L0B, or on the 910B into L0A, on MTE1.

    A square is one fractal of 16-bit elements, or two neighbours: 32 by 32 for 8-bit elements and
    16 by 16 for 32-bit ones. For int4, into L0B only, it is four fractals and 64 by 64.
    """
    return _transpose_squares(dst, src, params, {4: 4, 16: 1}.get(src.dtype.bitwidth, 2), 0)


@load_data_with_transpose.overload
def transpose_v2(
    dst: LocalTensor, src: LocalTensor, params: LoadData2dTransposeParamsV2
) -> Planned:
    """The same, where the two fractals of a square may lie apart. 950 only."""
    require(
        running.core.arch.load_2d_v2, "load_data_with_transpose with LoadData2dTransposeParamsV2"
    )
    return _transpose_squares(dst, src, params, 1, params.src_frac_gap)
