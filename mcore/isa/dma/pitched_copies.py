"""The 950's copies between GM and UB as its C API gives them: with pitches in bytes, not gaps."""

from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.findings import Fault
from mcore.isa.dma.data_copy_pad import (
    DataCopyExtParams,
    DataCopyPadExtParams,
    PaddingMode,
    data_copy_pad,
)
from mcore.numerics.formats import DataType
from mcore.operands.tensors import GlobalTensor, LocalTensor


def _in_ub(bursts: int, length_bytes: int, pitch_bytes: int) -> tuple[int, PaddingMode]:
    """The gap in blocks between bursts of this length, and whether they are packed instead."""
    if bursts == 1:
        return 0, PaddingMode.Normal
    if pitch_bytes % BLOCK == 0:
        return (pitch_bytes - length_bytes) // BLOCK, PaddingMode.Normal
    if pitch_bytes != length_bytes:
        message = f"a stride in UB is a multiple of {BLOCK} or a burst's length, not {pitch_bytes}"
        raise Fault("parameter", message)
    return 0, PaddingMode.Compact


def load(
    dst: LocalTensor,
    src: GlobalTensor,
    bursts: int,
    length_bytes: int,
    left: int,
    right: int,
    pads_with_register: bool,
    src_pitch_bytes: int,
    dst_pitch_bytes: int,
) -> None:
    padded_bytes = length_bytes + (left + right) * src.dtype.size
    if bursts > 1 and dst_pitch_bytes < padded_bytes:
        running.core.report(
            "parameter",
            f"bursts of {padded_bytes} bytes start {dst_pitch_bytes} bytes apart in UB, so they "
            "overwrite each other",
            help="dst_stride leads from the start of one burst to the start of the next",
        )
        return
    gap, mode = _in_ub(bursts, padded_bytes, dst_pitch_bytes)
    gm_gap = (src_pitch_bytes - length_bytes) * (bursts > 1)
    params = DataCopyExtParams(bursts, length_bytes, gm_gap, gap)
    bits = running.core.registers.pad_value if pads_with_register else None
    words = DataType(f"uint{src.dtype.bitwidth}")
    padding = DataCopyPadExtParams(words, bits is not None, left, right, bits or 0)
    data_copy_pad(dst, src, params, padding, mode)


def store(
    dst: GlobalTensor,
    src: LocalTensor,
    bursts: int,
    length_bytes: int,
    dst_pitch_bytes: int,
    src_pitch_bytes: int,
) -> None:
    if bursts > 1 and src_pitch_bytes < length_bytes:
        raise Fault("unsupported", "a store whose bursts overlap in UB is not emulated")
    gap, mode = _in_ub(bursts, length_bytes, src_pitch_bytes)
    gm_gap = (dst_pitch_bytes - length_bytes) * (bursts > 1)
    data_copy_pad(dst, src, DataCopyExtParams(bursts, length_bytes, gap, gm_gap), mode)
