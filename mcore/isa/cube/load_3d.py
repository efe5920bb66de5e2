"""The `load_data` that unfolds a feature map in L1 into a matrix of patches in L0 (img2col)."""

from copy import copy
from functools import lru_cache, partial
from math import gcd
from struct import pack, unpack_from
from typing import Any, NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.core.registers import Registers
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault
from mcore.isa.cube.load_2d import load_matrix
from mcore.isa.cube.load_3d_params import (
    IS_RESER_LOAD3D_DEFAULT_CONFIG,
    IsResetLoad3dConfig,
    LoadData3DParamsV1,
    LoadData3DParamsV2,
    LoadData3DParamsV2Pro,
    feature_map,
    padding_word,
)
from mcore.isa.rules import located, require, same_width
from mcore.numerics.formats import DataType, int4
from mcore.numerics.fractals import FRACTAL, SIDE, fractals, padded
from mcore.numerics.img2col import (
    UNDEFINED,
    UNWRITTEN,
    Axis,
    Gather,
    Runs,
    Window,
    in_fractals,
    sources,
)
from mcore.operands.fields import Template, within
from mcore.operands.tensors import LocalTensor
from mcore.region import Array, Region

__all__ = ["load_data_with_stride"]

_LAST_SLICES = {1: (4, 8, 16), 2: (4, 8), 4: (4,)}
"""The channels that a packed last slice may have, by the size of an element."""


def _window(params: LoadData3DParamsV2, registers: Registers, size: int) -> Window | None:
    """What the parameters and registers select, or None if a zero makes the load do nothing."""
    image = registers.right_map if params.f_matrix_ctrl else registers.left_map
    if image is None:
        side = "RIGHT" if params.f_matrix_ctrl else "LEFT"
        fix = f"call set_fmatrix with FMATRIX_{side} first"
        raise Fault("parameter", "the load takes its feature map from an unset register", help=fix)
    if registers.window_repeat is None and running.core.arch.load_3d_pitch:
        fix = "call set_load_data_repeat(LoadDataRepeatParam()) first"
        raise Fault("parameter", "the 950 needs the repeat register set for this load", help=fix)
    repeats, pitch, along_k = registers.window_repeat or (1, 0, 0)
    taps_h = params.filter_h + 256 * params.filter_size_h
    taps_w = params.filter_w + 256 * params.filter_size_w
    sizes = params.channel_size, params.m_extension, params.k_extension
    if not all((image.height, image.width, taps_h, taps_w, repeats, *sizes)):
        return None
    for name in ("stride_h", "stride_w"):
        within(name, getattr(params, name), 1, 63)
    for name in ("dilation_filter_h", "dilation_filter_w"):
        within(name, getattr(params, name), 1, 255)
    within("m_start_pt", params.m_start_pt, 0, 32767)
    if params.en_small_k:
        raise Fault("parameter", f"{running.core.chip.name} has no en_small_k")
    rows = Runs(params.m_start_pt, params.m_extension)
    columns = Runs(params.k_start_pt * size, params.k_extension * size)
    return Window(
        Axis(
            image.height, image.top, image.bottom, taps_h, params.stride_h, params.dilation_filter_h
        ),
        Axis(
            image.width, image.left, image.right, taps_w, params.stride_w, params.dilation_filter_w
        ),
        params.channel_size * size,
        rows if along_k else rows._replace(repeats=repeats, pitch=pitch * SIDE),
        columns._replace(repeats=repeats, pitch=pitch * BLOCK) if along_k else columns,
    )


def _check(window: Window, size: int) -> None:
    (rows, row_bytes), c0, channels = window.matrix, BLOCK // size, window.pixel_bytes // size
    if channels % c0 not in (0, *_LAST_SLICES[size]):
        rests = " or ".join(map(str, _LAST_SLICES[size]))
        raise Fault(
            "parameter", f"channel_size is {channels}, not a multiple of {c0} or that plus {rests}"
        )
    if not rows:
        raise Fault("parameter", "the dilated filter is larger than the padded feature map")
    if window.columns.start % BLOCK:
        start = window.columns.start // size
        raise Fault("parameter", f"k_start_pt is {start}, and must be a multiple of {c0}")
    any_rows = size == 4 or running.core.arch.load_3d_any_rows
    for axis, runs, limit, fractal, unit in (
        ("m", window.rows, rows, 1 if any_rows else SIDE, 1),
        ("k", window.columns, row_bytes, BLOCK, size),
    ):
        matrix = f"the patch matrix is {rows} by {row_bytes // size}"
        if runs.start >= limit:
            raise Fault("parameter", f"{axis}_start_pt is {runs.start // unit}, but {matrix}")
        if runs.length % fractal and runs.start + padded(runs.length, fractal) < limit:
            raise Fault(
                "parameter",
                f"{axis}_extension is {runs.length // unit}, and must be a multiple of "
                f"{fractal // unit} unless the window reaches the last fractal",
                detail=matrix,
            )


class _Layout(NamedTuple):
    """How a window is cut into units and laid out."""

    unit: int
    transposed: bool
    rows_first: bool
    wrap: tuple[int, int] | None
    """The map's address and the boundary, in units."""


@lru_cache(maxsize=512)
def _unfold(window: Window, layout: _Layout) -> tuple[Gather, Array | None, Array | None]:
    """The gather, and unless all or none are, which units it writes and which are undefined."""
    matrix = sources(window, layout.unit)
    if layout.wrap:
        address, boundary = layout.wrap
        matrix = np.where(matrix < 0, matrix, (matrix + address) % boundary)
    matrix = matrix.T if layout.transposed else matrix
    per_block = BLOCK // layout.unit
    matrix = in_fractals(matrix, per_block, layout.rows_first)
    gather = Gather.of(matrix, per_block)
    if matrix.min() > UNDEFINED:
        return gather, None, None
    written, undefined = matrix != UNWRITTEN, matrix == UNDEFINED
    return gather, None if written.all() else written, undefined if undefined.any() else None


def _in_pairs(params: LoadData3DParamsV2) -> LoadData3DParamsV2:
    """A load of int4 as the load of the bytes that hold it."""
    pairs = copy(params)
    for name in ("channel_size", "k_extension", "k_start_pt"):
        setattr(pairs, name, -(-getattr(params, name) // 2))
    return pairs


def unfold_window(
    dst: LocalTensor, src: LocalTensor, params: LoadData3DParamsV2, registers: Registers
) -> Planned:
    located("src", src, "L1")
    located("dst", dst, "L0A", "L0B")
    chip, size = running.core.chip, src.dtype.size
    transposed = params.en_transpose or dst.memory == "L0B"
    widths = (8, 16, 32) if chip.arch.load_3d_pitch else (16, 32) if transposed else (4, 8, 16, 32)
    same_width(dst, src, widths)
    if src.dtype is int4:
        params = _in_pairs(params)
    window = _window(params, registers, size)
    if window is None:
        return registers
    _check(window, size)
    nbytes = window.rows.filled(SIDE) * window.columns.filled(BLOCK)
    if nbytes > 4 * (room := chip.capacity(dst.memory)):
        raise Fault("out-of-bounds", f"the load writes {nbytes} bytes, and {dst.memory} has {room}")
    arguments = dst, src, window, transposed, registers
    return (_strided(*arguments) or _gathered(*arguments))._replace(registers=registers)


def _strided(
    dst: LocalTensor, src: LocalTensor, window: Window, transposed: bool, registers: Registers
) -> Instruction | None:
    """The load as a plain copy, if it is one: that is how products load their operands."""
    size, rows, columns = src.dtype.size, window.rows, window.columns
    if not window.plain or registers.map_boundary or (transposed and size != 2):
        return None
    sides = (rows.length, columns.length // size)[:: -1 if transposed else 1]
    if running.core.arch.load_3d_pitch and registers.window_pitch != fractals(sides[0]):
        return None
    pitch = window.height.size * window.width.size * BLOCK
    start = columns.start // BLOCK * pitch + rows.start * BLOCK
    return load_matrix(dst, src, start, pitch, sides[0], sides[1], transposed)[0]


def _padding(registers: Registers, dtype: DataType) -> bytes:
    word = registers.map_padding
    padding = (word if isinstance(word, bytes) else padding_word(word, dtype))[: dtype.size]
    if dtype is int4 and any(padding):
        raise Fault("unsupported", "padding int4 with anything but 0 is not emulated")
    return padding


def _target(dst: LocalTensor, unit: np.dtype[Any], shape: tuple[int, ...], pitch: int) -> Region:
    """Lines of units. Only the 950 takes their pitch, in fractals, from a register."""
    line = shape[1] * unit.itemsize
    if not running.core.arch.load_3d_pitch:
        return dst.region(shape, dtype=unit)
    if shape[0] > 1 and pitch * FRACTAL < line:
        raise Fault(
            "parameter",
            f"the destination's pitch is {pitch} fractals, but each block of columns takes "
            f"{line // FRACTAL}",
            help="load_data takes the pitch from k_extension if en_transpose is set, and else from "
            "m_extension; to choose it, use set_load_data_repeat_with_stride and "
            "load_data_with_stride",
        )
    return dst.region(shape, [pitch * FRACTAL, unit.itemsize], dtype=unit)


def _wraps_at(src: LocalTensor, window: Window, boundary: int) -> int:
    """The boundary if the map crosses it, and else 0."""
    if not boundary:
        return 0
    address = src.key.address
    if address >= boundary:
        raise Fault("parameter", f"src is at byte {address} of L1, past the boundary of {boundary}")
    if address % BLOCK:
        raise Fault("misaligned", f"src is at byte {address} of L1, not a multiple of {BLOCK}")
    end = address + window.height.size * window.width.size * window.pixel_bytes
    return boundary if end > boundary else 0


def _gathered(
    dst: LocalTensor, src: LocalTensor, window: Window, transposed: bool, registers: Registers
) -> Instruction:
    """Any load, by an index for each unit."""
    size, padding = src.dtype.size, _padding(registers, src.dtype)
    boundary = _wraps_at(src, window, registers.map_boundary)
    # Move whole blocks where nothing needs a smaller unit.
    unit = gcd(BLOCK, window.pixel_bytes, window.columns.length, boundary)
    unit = size if transposed or any(padding) else unit
    window, skipped = window.trimmed()
    rows_first = dst.memory == "L0A" and running.core.arch.zz_l0a
    wrap = ((src.key.address + skipped) // unit, boundary // unit) if boundary else None
    gather, written, undefined = _unfold(window, _Layout(unit, transposed, rows_first, wrap))

    dtype = np.dtype(f"V{unit}" if unit > 8 else f"u{unit}")
    target = _target(dst, dtype, gather.picks.shape, registers.window_pitch)
    start, shape = gather.first * unit, gather.touched.shape
    read = None if gather.touched.all() else gather.touched
    if boundary:  # A map that wraps lies outside its tensor by design.
        source = Region("L1", start, shape, None, dtype, mask=read)
    else:
        source = src.region(shape, None, skipped + start, dtype=dtype, mask=read)
    return Instruction(
        Pipe.MTE1,
        [target if written is None else target.replace(mask=written)],
        [source],
        partial(gather.fill, np.frombuffer(padding * (unit // size), dtype)),
        partial(gather.fill, False) if any(padding) else moved,
        clobbers=[] if undefined is None else [target.replace(mask=undefined)],
    )


def _configured(
    src: LocalTensor, params: LoadData3DParamsV2, config: IsResetLoad3dConfig
) -> Registers:
    registers = running.core.registers
    if config.is_set_f_matrix:
        registers = registers.set(left_map=feature_map(params.l1_h, params.l1_w, params.pad_list))
    if config.is_set_padding:
        registers = registers.set(map_padding=padding_word(params.pad_value, src.dtype))
    return registers


def load_3d_v2(
    dst: LocalTensor,
    src: LocalTensor,
    params: LoadData3DParamsV2,
    config: Template[IsResetLoad3dConfig] = IS_RESER_LOAD3D_DEFAULT_CONFIG,
) -> Planned:
    """Unfold a window of a feature map's patch matrix from L1 into L0A or L0B, on MTE1.

    Strides are at most 63. `k_start_pt` is whole blocks, and so are `k_extension` and (in 16 rows)
    `m_extension` unless they reach the last fractal. Into L0B, the window's rows are always K.
    """
    registers = _configured(src, params, config)
    if running.core.arch.load_3d_pitch:
        rows = params.k_extension if params.en_transpose else params.m_extension
        registers = registers.set(window_pitch=fractals(rows))
    return unfold_window(dst, src, params, registers)


def load_3d_v2_pro(dst: LocalTensor, src: LocalTensor, params: LoadData3DParamsV2Pro) -> Planned:
    """The same, under `set_fmatrix`, `set_load_data_padding_value` and on the 950 a set pitch."""
    fields = unpack_from("<4H6B", pack("<2Q", params.ext_config, params.filter_config))
    unpacked = LoadData3DParamsV2([], 0, 0, params.channel_size, *fields)
    for name in ("en_transpose", "en_small_k", "filter_size_w", "filter_size_h", "f_matrix_ctrl"):
        setattr(unpacked, name, getattr(params, name))
    return unfold_window(dst, src, unpacked, running.core.registers)


def load_3d_v1(
    dst: LocalTensor,
    src: LocalTensor,
    params: LoadData3DParamsV1,
    config: Template[IsResetLoad3dConfig] = IS_RESER_LOAD3D_DEFAULT_CONFIG,
) -> Planned:
    """Refused: only older chips have it."""
    message = f"{running.core.chip.name} has no load_data with LoadData3DParamsV1"
    raise Fault("parameter", message, help="use LoadData3DParamsV2")


@instruction
def load_data_with_stride(
    dst: LocalTensor,
    src: LocalTensor,
    params: LoadData3DParamsV2,
    config: Template[IsResetLoad3dConfig] = IS_RESER_LOAD3D_DEFAULT_CONFIG,
) -> Planned:
    """As `load_data`, at the pitch given to `set_load_data_repeat_with_stride`. 950 only."""
    require(running.core.arch.load_3d_pitch, "load_data_with_stride")
    return unfold_window(dst, src, params, _configured(src, params, config))
