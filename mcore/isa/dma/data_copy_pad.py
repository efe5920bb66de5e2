"""`data_copy_pad`: copies whose bursts are any number of bytes."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Annotated, Any

import numpy as np

from mcore.arch import A5, Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Planned, instruction
from mcore.dispatch.resizing import Lengths, resizable
from mcore.findings import Fault
from mcore.isa.dma.data_copy import (
    MAX_BURSTS,
    DataCopyParams,
    copy_pipe,
    in_proportion,
    looped,
    move,
)
from mcore.isa.dma.nd2nz import Nd2NzParams
from mcore.isa.dma.served_copies import served_copy
from mcore.isa.rules import located, require
from mcore.numerics.formats import DataType
from mcore.numerics.fractals import padded
from mcore.numerics.strided_copy import mover
from mcore.operands.enums import TPosition
from mcore.operands.fields import (
    U8,
    U16,
    U32,
    U64,
    Element,
    Operand,
    Record,
    Template,
    record,
    within,
)
from mcore.operands.scalars import run_time
from mcore.operands.tensors import GlobalTensor, LocalTensor, Tensor
from mcore.region import Array, Region

__all__ = [
    "DataCopyExtParams",
    "DataCopyPadExtParams",
    "DataCopyPadParams",
    "PaddingMode",
    "data_copy_pad",
    "set_pad_value",
]

MAX_BURST_BYTES = (1 << 21) - 1

Gap = Annotated[int, "uint32_t", {A5: "int64_t"}]


class PaddingMode(IntEnum):
    """`Compact`, on the 950 only, packs the bursts in UB and rounds up once, after the last."""

    Normal = 0
    Compact = 1


@record
class DataCopyExtParams(Record):
    """`block_count` bursts of `block_len` bytes. Strides are gaps: bytes in GM, blocks in UB."""

    block_count: U16 = 1
    block_len: U32 = 0
    src_stride: Gap = 0
    dst_stride: Gap = 0
    rsv: U32 = 0

    def idle_fields(self) -> tuple[str, ...]:
        return ("src_stride", "dst_stride") if self.block_count == 1 else ()


@record
class DataCopyPadExtParams(Record):
    """Elements to add on each side of every burst, at most a block of them, and their value."""

    dtype: Template[DataType]
    is_pad: bool = False
    left_padding: U8 = 0
    right_padding: U8 = 0
    padding_value: Element = 0


@record
class DataCopyPadParams(Record):
    """The same as `DataCopyPadExtParams`, except that `padding_value` is an element's bits."""

    is_pad: bool = False
    left_padding: U8 = 0
    right_padding: U8 = 0
    padding_value: U64 = 0


def set_pad_value(padding_value: Operand, pos: Template[TPosition] = TPosition.MAX) -> None:
    """Give later loads whose `is_pad` is false a value to pad with.

    The chip keeps only the value's bits, so give it the tensor's type, as in
    `asc.number(1, asc.float16)`.
    """
    if pos not in (None, TPosition.MAX, TPosition.VECIN, TPosition.VECOUT):
        raise Fault("parameter", f"pos is VECIN, VECOUT or MAX, not {TPosition(pos).name}")
    value, core = run_time(padding_value), running.core
    bits = _bits(value.key, value.dtype)
    core.registers = core.registers.set(pad_value=bits, pad_type=value.dtype)


def _by_bytes(planned: Instruction, arguments: dict[str, Any]) -> Lengths | None:
    """One burst. A load that pads does so for other lengths too, unless they fill their blocks."""
    params, padding = arguments["data_copy_params"], arguments.get("pad_params")
    size = planned.reads[0].dtype.itemsize
    if min(params.src_stride, params.dst_stride) < 0 or arguments.get("mode"):
        return None
    if not padding:
        return in_proportion(planned, params.block_len, size)
    if planned.copies:
        return in_proportion(planned, params.block_len, BLOCK)
    added = (padding.left_padding + padding.right_padding) * size

    def lengths(nbytes: int) -> tuple[Sequence[int], float] | None:
        whole = padded(nbytes + added, BLOCK)
        return None if nbytes % size or whole == nbytes else ((whole // size, nbytes // size), 0)

    return lengths


_any_length = resizable("data_copy_params.block_len", _by_bytes)


@instruction
@_any_length
def data_copy_pad(
    dst: LocalTensor,
    src: GlobalTensor,
    data_copy_params: DataCopyExtParams,
    pad_params: DataCopyPadExtParams,
    mode: Template[PaddingMode] = PaddingMode.Normal,
) -> Planned:
    """Load up to 4095 bursts on MTE2, from any address, each into whole blocks.

    They go to UB, or on a cube core of the 950 to L1.

    Padding and the rest of the last block get `padding_value` if `is_pad` is true, else the value
    from `set_pad_value`, else anything. With no padding, the rest of the block repeats the burst's
    first element instead, unless the chip is a 950 and `is_pad` is true.
    """
    if pad_params.dtype.size != src.dtype.size:
        raise Fault("parameter", f"pad_params is for {pad_params.dtype}, and src is {src.dtype}")
    bits = _bits(pad_params.padding_value, pad_params.dtype)
    return load_bursts(dst, src, data_copy_params, pad_params, bits, mode)


@data_copy_pad.overload
@_any_length
def load_short_bursts(
    dst: LocalTensor,
    src: GlobalTensor,
    data_copy_params: DataCopyParams,
    pad_params: DataCopyPadParams,
    mode: Template[PaddingMode] = PaddingMode.Normal,
) -> Planned:
    """The same with 16-bit fields. `block_len` is in bytes here too."""
    return load_bursts(dst, src, data_copy_params, pad_params, pad_params.padding_value, mode)


@data_copy_pad.overload
@_any_length
def store_bursts(
    dst: GlobalTensor,
    src: LocalTensor,
    data_copy_params: DataCopyExtParams,
    mode: Template[PaddingMode] = PaddingMode.Normal,
) -> Planned:
    """Store exactly `block_len` bytes a burst on MTE3. Each burst starts on a block of UB."""
    return _store(dst, src, data_copy_params, mode)


@data_copy_pad.overload
@_any_length
def store_short_bursts(
    dst: GlobalTensor,
    src: LocalTensor,
    data_copy_params: DataCopyParams,
    mode: Template[PaddingMode] = PaddingMode.Normal,
) -> Planned:
    """The same with 16-bit fields. `block_len` is in bytes here too."""
    return _store(dst, src, data_copy_params, mode)


@data_copy_pad.overload
def stage_in_l1(
    dst: LocalTensor,
    src: LocalTensor,
    data_copy_params: DataCopyExtParams | DataCopyParams,
    nd2nz_params: Nd2NzParams,
) -> Planned:
    """From UB to L1 as NZ, in a kernel that has a Matmul.

    The vector core stores the bursts in the workspace, and its cube core loads them from there as
    `nd2nz_params` says.
    """
    located("dst", dst, "L1")
    located("src", src, "UB")
    return served_copy(nd2nz_params, data_copy_params)


Bursts = DataCopyExtParams | DataCopyParams
Padding = DataCopyPadExtParams | DataCopyPadParams


def _check(dst: Tensor, src: Tensor, params: Bursts, mode: PaddingMode) -> None:
    chip, loads = running.core.chip, src.memory == "GM"
    local = dst.memory if loads else src.memory
    if local != "UB" and not (chip.arch.compact_copies and loads and local == "L1"):
        raise Fault("parameter", f"data_copy_pad copies between GM and UB, not GM and {local}")
    copy_pipe(dst, src)
    within("block_count", params.block_count, 0, MAX_BURSTS)
    within("block_len", params.block_len, 0, MAX_BURST_BYTES)
    if params.block_len % src.dtype.size:
        raise Fault(
            "parameter",
            f"block_len is {params.block_len} bytes, not a whole number of {src.dtype} elements",
            help="data_copy_pad counts block_len in bytes",
        )
    if mode == PaddingMode.Compact:
        require(chip.arch.compact_copies, "compact mode")
    if chip.arch.compact_copies:
        gm_gap, ub_gap = (-params.block_len if loads else 0, (1 << 40) - 1), (0, 65535)
        _check_gap(params, "src_stride", *(gm_gap if loads else ub_gap))
        _check_gap(params, "dst_stride", *(ub_gap if loads else gm_gap))


def _check_gap(params: Bursts, name: str, lo: int, hi: int) -> None:
    try:
        within(name, getattr(params, name), lo, hi)
    except Fault as fault:
        if name not in params.idle_fields():
            raise
        message = f"{fault.finding.message}; with one burst it has no effect"
        running.core.report("parameter", message, severity="warning")


def _store(dst: Tensor, src: Tensor, params: Bursts, mode: PaddingMode) -> Planned:
    _check(dst, src, params, mode)
    length, size = params.block_len, src.dtype.size
    compact = mode == PaddingMode.Compact
    pitch = length if compact else padded(length, BLOCK) + params.src_stride * BLOCK
    shape = params.block_count, length // size
    target, source = looped(
        dst.region(shape, [length + params.dst_stride, size], dtype=src.dtype.storage),
        src.region(shape, [pitch, size]),
    )
    return move(Pipe.MTE3, target, source)


def load_bursts(
    dst: Tensor, src: Tensor, params: Bursts, padding: Padding, bits: int, mode: PaddingMode
) -> Planned:
    _check(dst, src, params, mode)
    core, dtype, compact = running.core, src.dtype, mode == PaddingMode.Compact
    count, length, size = params.block_count, params.block_len, dtype.size
    left, right = (0, 0) if compact else (padding.left_padding, padding.right_padding)
    within("left_padding", left, 0, BLOCK // size)
    within("right_padding", right, 0, BLOCK // size)
    if size == 8 and padding.is_pad and bits:
        core.report("parameter", f"{dtype} can only be padded with 0")

    # A row is what is padded: one burst, or in compact mode all of them.
    rows, filled = (1, count * length // size) if compact else (count, length // size)
    width = padded(left + filled + right, BLOCK // size)
    pitch = width * size + params.dst_stride * BLOCK
    source = src.region([count, length // size], [length + params.src_stride, size])
    whole, source = looped(dst.region([rows, width], [pitch, size], dtype=dtype.storage), source)
    if not source.size:
        return None
    data = whole.replace(
        offset=whole.offset + left * size,
        shape=source.shape,
        strides=(*whole.strides[:-2], length if compact else pitch, size),
        align=1 if left else whole.align,
    )
    if width == filled:
        load = move(Pipe.MTE2, data, source)
    else:
        repeats = not (left or right or compact or (padding.is_pad and core.arch.compact_copies))
        value = None if repeats else _pad_element(dtype, bits if padding.is_pad else None)
        if repeats or value is not None:
            op = _padder(mover(data, source), left, value)
            load = Instruction(Pipe.MTE2, [whole], [source], op, moved)
        else:
            clobbers = [_columns(whole, 0, left), _columns(whole, left + filled, width)]
            clobbers = [region for region in clobbers if region.size]
            load = Instruction(
                Pipe.MTE2, [data], [source], mover(data, source), moved, clobbers=clobbers
            )
    if load and padding.is_pad and core.registers.pad_value is not None:
        # The library passes `padding_value` through the register that `set_pad_value` sets.
        return load._replace(registers=core.registers.set(pad_value=bits, pad_type=dtype))
    return load


def _pad_element(dtype: DataType, bits: int | None) -> Array | None:
    """The element with these bits, or else with those of the pad register if it has been set."""
    core = running.core
    if bits is None:
        bits, given = core.registers.pad_value, core.registers.pad_type
        if bits and given and given != dtype and (given.is_float() or dtype.is_float()):
            core.report(
                "scalar",
                f"the pad value was set as {given}, so its bits mean another number as {dtype}",
                help=f"call set_pad_value(asc.number(value, asc.{dtype}))",
                severity="warning",
            )
    if bits is None:
        return None
    return np.array(bits, np.uint64).astype(f"u{dtype.size}").view(dtype.storage)


def _padder(
    copy: Callable[[Array, Array], None], left: int, value: Array | None
) -> Callable[[Array, Array], None]:
    def pad(rows: Array, bursts: Array) -> None:
        columns = slice(left, left + bursts.size * rows.shape[-1] // rows.size)
        if value is not None:
            rows.fill(value)
        elif rows.itemsize == 8:
            # The library copies these as 32-bit words, and so it is the first word that repeats.
            word = bursts[..., :1].view(np.uint64) & 0xFFFFFFFF
            rows[..., columns.stop :] = (word << 32 | word).view(rows.dtype)
        else:
            rows[..., columns.stop :] = bursts[..., :1]
        copy(rows[..., columns].reshape(bursts.shape), bursts)

    return pad


def _columns(rows: Region, start: int, stop: int) -> Region:
    return rows.replace(
        offset=rows.offset + start * rows.dtype.itemsize,
        shape=(*rows.shape[:-1], stop - start),
        align=1 if start else rows.align,
    )


def _bits(value: float, dtype: DataType) -> int:
    return int.from_bytes(dtype.codec.pack(dtype.encode(value)), "little")
