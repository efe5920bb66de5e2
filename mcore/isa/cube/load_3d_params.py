"""The parameters of the `load_data` that unfolds a feature map, and the registers that it reads."""

from enum import IntEnum

import numpy as np

from mcore.core.core import running
from mcore.core.registers import FeatureMap, Registers
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault
from mcore.isa.rules import require
from mcore.numerics.formats import DataType
from mcore.operands.fields import I16, U8, U16, U32, U64, Element, Record, record, within
from mcore.operands.scalars import run_time

__all__ = [
    "IS_RESER_LOAD3D_DEFAULT_CONFIG",
    "FmatrixMode",
    "IsResetLoad3dConfig",
    "LoadData3DParamsV1",
    "LoadData3DParamsV2",
    "LoadData3DParamsV2Pro",
    "LoadDataRepeatParam",
    "LoadDataRepeatParamWithStride",
    "set_fmatrix",
    "set_load_data_boundary",
    "set_load_data_padding_value",
    "set_load_data_repeat",
    "set_load_data_repeat_with_stride",
]

_MIN_BOUNDARY = 1024


class FmatrixMode(IntEnum):
    FMATRIX_LEFT = 0
    FMATRIX_RIGHT = 1


@record
class IsResetLoad3dConfig(Record):
    """Whether a load first sets the feature map's size and pads, and the padding value.

    If not, those fields of its parameters are ignored, and the registers keep what they hold.
    """

    is_set_f_matrix: bool = True
    is_set_padding: bool = True


IS_RESER_LOAD3D_DEFAULT_CONFIG = IsResetLoad3dConfig()


@record
class LoadData3DParamsV1(Record):
    """The form of older chips. The 910B and the 950 refuse it."""

    pad_list: list[U8] = (0, 0, 0, 0)  # type: ignore[assignment]
    l1_h: U16 = 0
    l1_w: U16 = 0
    c1_index: U16 = 0
    fetch_filter_w: U8 = 0
    fetch_filter_h: U8 = 0
    left_top_w: I16 = 0
    left_top_h: I16 = 0
    stride_w: U8 = 0
    stride_h: U8 = 0
    filter_w: U8 = 0
    filter_h: U8 = 0
    dilation_filter_w: U8 = 0
    dilation_filter_h: U8 = 0
    jump_stride: U8 = 0
    repeat_mode: U8 = 0
    repeat_time: U8 = 0
    c_size: U8 = 0
    pad_value: Element = 0


@record
class LoadData3DParamsV2(Record):
    """A window of the patch matrix of a feature map that lies in L1 as [C1, `l1_h`, `l1_w`, C0].

    The window has `m_extension` rows from `m_start_pt` and `k_extension` elements from
    `k_start_pt`. `pad_list` is left, right, top, bottom. `filter_size_w` and `filter_size_h` add
    256 to the filter's sides, and `f_matrix_ctrl` chooses the FMATRIX_RIGHT register.
    """

    pad_list: list[U8] = (0, 0, 0, 0)  # type: ignore[assignment]
    l1_h: U16 = 1
    l1_w: U16 = 1
    channel_size: U16 = 1
    k_extension: U16 = 1
    m_extension: U16 = 1
    k_start_pt: U16 = 0
    m_start_pt: U16 = 0
    stride_w: U8 = 1
    stride_h: U8 = 1
    filter_w: U8 = 1
    filter_h: U8 = 1
    dilation_filter_w: U8 = 1
    dilation_filter_h: U8 = 1
    en_transpose: bool = False
    en_small_k: bool = False
    pad_value: Element = 0
    filter_size_w: bool = False
    filter_size_h: bool = False
    f_matrix_ctrl: bool = False


@record
class LoadData3DParamsV2Pro(Record):
    """As `LoadData3DParamsV2`, with the feature map and the padding value taken from registers.

    From the low end, `ext_config` packs `k_extension`, `m_extension`, `k_start_pt` and `m_start_pt`
    in 16 bits each, and `filter_config` the stride, size and dilation, W before H, in 8 bits each.
    """

    channel_size: U16 = 0
    en_transpose: bool = False
    en_small_k: bool = False
    filter_size_w: bool = False
    filter_size_h: bool = False
    f_matrix_ctrl: bool = False
    ext_config: U64 = 0
    filter_config: U64 = 0x10101010101


@record
class LoadDataRepeatParam(Record):
    """`repeat_time` windows, `repeat_stride` fractals apart along M (mode 0) or K (mode 1)."""

    repeat_stride: U16 = 0
    repeat_time: U8 = 1
    repeat_mode: U8 = 0


@record
class LoadDataRepeatParamWithStride(Record):
    """Also the destination's pitch from one block of columns to the next, in fractals."""

    repeat_stride: U16 = 0
    repeat_time: U8 = 1
    repeat_mode: U8 = 0
    dst_stride: U16 = 0


def feature_map(l1_h: int, l1_w: int, pad_list: list[int]) -> FeatureMap:
    within("l1_h", l1_h, 0, 32767)
    within("l1_w", l1_w, 0, 32767)
    if len(pad_list) != 4:
        raise Fault("parameter", f"pad_list is left, right, top and bottom, not {list(pad_list)}")
    return FeatureMap(l1_h, l1_w, *pad_list)


def padding_word(value: float, dtype: DataType) -> bytes:
    """What the padding register holds for a value of a type. An 8-bit value is doubled."""
    stored = np.array(dtype.encode(value), dtype.storage).tobytes()
    return (stored * (2 if dtype.size == 1 else 1)).ljust(4, b"\0")


@instruction
def set_fmatrix(l1_h: U16, l1_w: U16, pad_list: list[U8], fmatrix_mode: FmatrixMode) -> Planned:
    """Set the feature map's sides, at most 32767, and its pads: left, right, top and bottom."""
    register = "right_map" if fmatrix_mode == FmatrixMode.FMATRIX_RIGHT else "left_map"
    return running.core.registers.set(**{register: feature_map(l1_h, l1_w, pad_list)})


def set_load_data_padding_value(pad_value: Element) -> None:
    """Set what lies outside the feature map.

    A typed scalar or an integer gives its bits. A Python float takes the type of each load.
    """
    padding: bytes | float = pad_value
    if type(pad_value) is not float:
        scalar = run_time(pad_value)
        padding = padding_word(scalar.key, scalar.dtype)
    running.core.registers = running.core.registers.set(map_padding=padding)


def _repeated(params: LoadDataRepeatParam | LoadDataRepeatParamWithStride) -> Registers:
    within("repeat_mode", params.repeat_mode, 0, 1)
    repeat = params.repeat_time, params.repeat_stride, params.repeat_mode
    return running.core.registers.set(window_repeat=repeat)


@instruction
def set_load_data_repeat(param: LoadDataRepeatParam) -> Planned:
    """Make each later load take several windows, and write them as one matrix."""
    return _repeated(param)


@instruction
def set_load_data_repeat_with_stride(param: LoadDataRepeatParamWithStride) -> Planned:
    """The same for `load_data_with_stride`, with the destination's pitch. 950 only."""
    require(running.core.arch.load_3d_pitch, "set_load_data_repeat_with_stride")
    return _repeated(param).set(window_pitch=param.dst_stride)


@instruction
def set_load_data_boundary(boundary: U32) -> Planned:
    """Make later loads wrap round to the start of L1 at this byte: at least 1024, or 0."""
    require(running.core.arch.load_3d_boundary, "set_load_data_boundary")
    if boundary:
        within("boundary", boundary, _MIN_BOUNDARY, running.core.chip.l1_bytes)
    return running.core.registers.set(map_boundary=boundary)
