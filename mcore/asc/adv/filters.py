"""Routines that keep some elements and replace the others, by a mask in UB."""

from collections.abc import Callable

import numpy as np

from mcore.asc.adv.elementwise import check_types
from mcore.asc.adv.steps.footprint import access_of
from mcore.asc.adv.steps.forms import routine
from mcore.asc.adv.steps.operands import Temp, Tile, barrier
from mcore.asc.adv.steps.values import Recording, Value, new, scalar, step
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.dispatch.operation import operation
from mcore.findings import Fault
from mcore.isa.vector.dtypes import FLOATS, Types
from mcore.isa.vector.selection import blend
from mcore.numerics.formats import float16, float32
from mcore.numerics.fractals import padded
from mcore.operands.fields import U32, Element, Record, Template, record, within
from mcore.region import Array


@record
class DropOutShapeInfo(Record):
    """Rows, their length, and the bytes of each row of the mask."""

    first_axis: U32 = 0
    src_last_axis: U32 = 0
    mask_last_axis: U32 = 0


@record
class SelectWithBytesMaskShapeInfo(Record):
    """Rows, their length, and the length of the mask's rows. Both are whole blocks."""

    first_axis: U32 = 0
    src_last_axis: U32 = 0
    mask_last_axis: U32 = 0


def _kept(x: Value, mask: Value, keeps: Callable[[Array], Array], other: float, rate: int) -> Value:
    """`x` where `keeps(mask)`, and elsewhere a number. What is replaced may be undefined."""
    Recording.current.steered_by = mask

    def choose(out: Array, values: Array, masks: Array, number: Array) -> None:
        blend(out, keeps(masks), values, number)

    def flow(out: Array, values: Array, masks: Array) -> None:
        live = access_of(mask).view(running.core.buffers.bytes["UB"])
        out[...] = values & keeps(live) | masks.repeat(out.shape[1] // masks.shape[1], 1)

    sources: list[Value | Array] = [x, mask, scalar(other, x.dtype)]
    return step(choose, new(x.dtype, *x.shape), sources, flow, rate=rate, passes=rate)


def _bits(masks: Array) -> Array:
    return np.unpackbits(masks, 1, bitorder="little").view(bool)


@routine
def drop_out(
    dst: Tile,
    src: Tile,
    mask: Tile,
    temp_buffer: Temp,
    keep_prob: float,
    info: DropOutShapeInfo,
    is_init_bit_mode: Template[bool] = False,
    drop_out_mode: Template[U32] = 0,
) -> None:
    """`dst = src * mask / keep_prob` on V, with a byte or a bit of `mask` for each element.

    The modes 1 and 2 take bytes, and 3 and 4 bits. In 1 and 4 the mask's rows are padded, and the
    routine packs them in place. The mode 0 is whichever fits the lengths.
    """
    check_types(Types("f16 f32", "bf16"), dst, src)
    check_types(Types("u8"), mask)
    within("drop_out_mode", drop_out_mode, 0, 4)
    rows, length, pitch = info.first_axis, info.src_last_axis, info.mask_last_axis
    mode = drop_out_mode or (
        1 if length < pitch else 2 if length == pitch else 4 - (length == 8 * pitch)
    )
    if mode in (2, 3):
        rows, length = 1, rows * length
    if (mode > 2 and length % (16 if mode == 4 else 8)) or (mode in (1, 4) and pitch % BLOCK):
        raise Fault(
            "parameter", f"rows of {length} and {pitch} bytes of mask do not fit mode {mode}"
        )
    x, masks = (
        src.view(rows, length),
        mask.view(rows, length >> 3 * (mode > 2), pitch=pitch * (rows > 1)),
    )
    if mode > 2:
        temp_buffer.use(BLOCK * (not is_init_bit_mode))
        x = _kept(x, masks, _bits, 0, 1)
    else:
        nbytes = 2 if src.dtype is float16 else 6
        temp_buffer.use(nbytes * min(temp_buffer.holds(nbytes, 32), padded(rows * length, 32)))
        x = masks.to(float16).to(float32 if nbytes == 6 else float16).to(src.dtype) * x
    dst.view(rows, length)[...] = x * float(np.float32(1) / np.float32(keep_prob))
    mask.destroy(rows * pitch * (mode in (1, 4) and rows > 1 and masks.shape[1] < pitch))
    barrier()


@routine
def select(
    dst: Tile,
    src0: Tile | Element,
    src1: Tile | Element,
    mask: Tile,
    temp_buffer: Temp,
    info: SelectWithBytesMaskShapeInfo,
    is_reuse_mask: Template[bool] = True,
) -> None:
    """`dst = src0` where an element of `mask` is 0, and else `src1`, on V. One is a number.

    With `is_reuse_mask`, rows of the mask that are longer than the source's are packed in place.
    """
    src, other = (src0, src1) if isinstance(src0, Tile) else (src1, src0)
    if not isinstance(src, Tile) or isinstance(other, Tile):
        raise Fault("parameter", "one source of select is a tensor, and the other a number")
    check_types(FLOATS, dst, src)
    check_types(Types("i8 u8 i16 u16 i32 u32"), mask)
    rows, length, pitch = info.first_axis, info.src_last_axis, info.mask_last_axis
    within("mask_last_axis", pitch, length, 1 << 32)
    if length * src.dtype.size % BLOCK or pitch * mask.dtype.size % BLOCK:
        raise Fault(
            "parameter", f"rows of {length} and of {pitch} mask elements are not whole blocks"
        )
    packed = padded(rows * length * mask.dtype.size, BLOCK) * (length < pitch and not is_reuse_mask)
    temp_buffer.need(1024 + packed)
    temp_buffer.use(packed + 2 * min(temp_buffer.holds(2, 128, packed + 256), rows * length))
    barrier()
    relation = np.equal if src is src0 else np.not_equal
    masks = mask.view(rows, length, pitch=pitch)
    x = _kept(src.view(rows, length), masks, lambda each: relation(each, 0), other, 3)
    dst.view(rows, length)[...] = x
    mask.destroy(rows * pitch * (length < pitch and is_reuse_mask and rows > 1))
    barrier()


select_with_bytes_mask = operation("select_with_bytes_mask", *select.overloads)
