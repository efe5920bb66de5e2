"""Conversions that scale by what `set_deq_scale` has set."""

import numpy as np

from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.core.special_registers import DEQSCALE
from mcore.dispatch.operation import Item, Planned, instruction, operation
from mcore.findings import Fault
from mcore.isa.library import SCRATCH_BYTES, VECTOR_BARRIER, pass_footprint, scratch
from mcore.isa.vector.addressing import (
    REPEAT,
    Lanes,
    Mask,
    Piece,
    Walk,
    at_address,
    counted,
    lanes_in,
    masked,
)
from mcore.isa.vector.arithmetic import Row, binary
from mcore.isa.vector.dtypes import Types
from mcore.isa.vector.lanewise import Work, lanewise, overlapping
from mcore.isa.vector.repeat_params import UnaryRepeatParams, walks
from mcore.numerics.formats import float16, narrow, uint64
from mcore.numerics.quantisation import quantise
from mcore.numerics.strided_copy import assign
from mcore.operands.fields import I16, U8, U32, Record, Template, record
from mcore.operands.tensors import LocalTensor
from mcore.region import Array, Region

__all__ = ["VdeqInfo", "add_deq_relu", "cast_deq", "cast_dequant", "set_deq_scale"]

_LANES = 16
_HALF, _WORD = "scale", "scale, offset, sign_mode"


@record
class VdeqInfo(Record):
    """A scale, an offset and a signedness for each of the 16 lanes of a block."""

    scale: list[float]
    offset: list[I16]
    sign_mode: list[bool]


def _word(scale: float, offset: int, signed: bool) -> int:
    return int(np.float32(scale).view(np.uint32)) | (int(offset) & 511) << 37 | bool(signed) << 46


def set_deq_scale(
    scale: float | LocalTensor | None = None,
    offset: I16 | VdeqInfo | None = None,
    sign_mode: bool = False,
    *,
    vdeq: LocalTensor | None = None,
    vdeq_info: VdeqInfo | None = None,
) -> None:
    """Set the scale register, in one of three ways.

    `(scale)` is a float16 for conversions from int32 to float16. `(scale, offset, sign_mode)` is
    for `cast_deq` to 8 bits. `(vdeq, vdeq_info)` is for the same with `is_vec_deq`, and has the
    scalar unit write 16 words to the uint64 tensor `vdeq`.
    """
    core = running.core
    table, info = vdeq or scale, vdeq_info or offset
    if isinstance(table, LocalTensor) and isinstance(info, VdeqInfo):
        if not len(info.scale) == len(info.offset) == len(info.sign_mode) == _LANES:
            raise Fault("parameter", f"each list of a VdeqInfo has {_LANES} entries")
        for lane, word in enumerate(map(_word, info.scale, info.offset, info.sign_mode)):
            table.reinterpret_cast(uint64).set_value(lane, word)
        core.registers = core.registers.set(deq_table=table.key.address)
    elif scale is None or isinstance(scale, LocalTensor) or isinstance(offset, VdeqInfo):
        raise TypeError("set_deq_scale takes a scale, or a tensor and a VdeqInfo")
    elif offset is None:
        DEQSCALE.write(np.array(float16.convert(float(scale)), np.float16))
        core.registers = core.registers.set(deq_form=_HALF)
    else:
        DEQSCALE.write(np.array(_word(float(scale), offset, sign_mode), np.uint64))
        core.registers = core.registers.set(deq_form=_WORD)


def _register(form: str) -> Region:
    """The scale as a source, if `set_deq_scale` was last called in that form."""
    if running.core.registers.deq_form != form:
        raise Fault("parameter", f"this conversion needs an earlier set_deq_scale({form})")
    return DEQSCALE.region(np.float16 if form == _HALF else np.uint64, 1)


def _scale_to_half(out: Array, values: Array, scale: Array) -> None:
    scaled = values.astype(np.float32)
    scaled *= scale.astype(np.float32)
    narrow(scaled, float16, out)


def scaling_to_half() -> Work:
    """From int32 to float16, through the scale register."""
    return Work(_scale_to_half, register=_register(_HALF))


def _add_deq_relu(a: Array, b: Array, scale: Array, out: Array) -> None:
    _scale_to_half(out, a + b, scale)
    bits = out.view(np.int16)
    bits &= ~(bits >> 15)


def _in_steps(items: list[Item], lanes: Lanes, dst: Walk, src0: Walk, src1: Walk) -> list[Item]:
    """The 910B's library makes its sums in scratch space, and converts them in both sources."""
    work = [each for each in items if isinstance(each, Instruction)]
    if running.core.arch.register_vectors or not work:
        return items
    by_count = dst.repeat_pitch is None
    nbytes = 4 * lanes.size if by_count else lanes.repeats * REPEAT
    check, sums = scratch("add_deq_relu", min(nbytes, SCRATCH_BYTES))
    sources = Walk(src0.tensor), Walk(src1.tensor.reinterpret_cast(float16))
    used = [each.region(piece, lanes.width) for each in sources for piece in lanes.pieces(sources)]
    if by_count:  # Each round of the scratch space leaves its halves where it starts.
        step, halves = SCRATCH_BYTES // 4, sources[1].tensor
        rounds = range(0, lanes.size, step)
        used[1:] = [halves.region([min(step, lanes.size - at)], None, 4 * at) for at in rounds]
    results = [region for each in work for region in each.writes]
    lost = [region for region in used if not overlapping([region], results)]
    adding = pass_footprint([region for each in work for region in each.reads], [sums])
    converting = pass_footprint(lost=[sums, *lost])
    return [check, adding, VECTOR_BARRIER, *work, VECTOR_BARRIER, converting, VECTOR_BARRIER]


add_deq_relu = binary(
    Row(
        "add_deq_relu",
        "relu((src0 + src1) * scale)",
        _add_deq_relu,
        Types("i32>f16"),
        cycles=5,
        raw=True,
        register=lambda: _register(_HALF),
        library=_in_steps,
    )
)


def dequantise_lanes(
    lanes: Lanes, dst: Walk, src: Walk, is_vec_deq: bool, half_block: bool
) -> Planned:
    dtype, core = dst.tensor.dtype, running.core
    Types("i16>i8 i16>u8 i32>f16").check("cast_deq", dtype, src.tensor.dtype)
    if dtype is float16:
        return lanewise(scaling_to_half(), lanes, dst, src)
    half = dst.tensor[_LANES * half_block]
    pitch = REPEAT if dst.repeat_pitch is None else dst.repeat_pitch
    dst = Walk(half, dst.block_pitch, pitch, BLOCK // 2, BLOCK // 2)
    arch = core.arch

    def by_register(out: Array, values: Array, word: Array) -> None:
        out[...] = quantise(values, word, dtype, arch)

    def by_table(piece: Piece, planned: Instruction) -> Instruction:
        if core.registers.deq_table is None:
            raise Fault("parameter", "is_vec_deq needs an earlier set_deq_scale(vdeq, vdeq_info)")
        table, lane = at_address(core.registers.deq_table, uint64), piece.elements()[0] % _LANES
        if lane.ndim == 2 and (lane == lane[0]).all():
            lane = lane[0]
        return planned._replace(
            reads=[*planned.reads, table.region([_LANES])],
            op=lambda out, values, words: assign(out, quantise(values, words[lane], dtype, arch)),
            flow=lambda out, values, words: np.logical_or(values, words[lane], out=out),
        )

    if is_vec_deq:
        return lanewise(Work(by_register, adapt=by_table), lanes, dst, src)
    return lanewise(Work(by_register, register=_register(_WORD)), lanes, dst, src)


@instruction
def cast_deq(
    dst: LocalTensor,
    src: LocalTensor,
    count: U32,
    is_vec_deq: Template[bool] = True,
    half_block: Template[bool] = True,
) -> Planned:
    """`dst = src * scale + offset` from int16 to 8 bits, or `src * scale` from int32 to float16.

    On V. 16 results of 8 bits fill half a block: the second half, with `half_block`.
    """
    lanes = counted(count, lanes_in(src.dtype))
    return dequantise_lanes(lanes, Walk(dst), Walk(src), is_vec_deq, half_block)


@cast_deq.overload
def cast_deq_by_mask(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_times: U8,
    repeat_params: UnaryRepeatParams,
    is_set_mask: Template[bool] = True,
    is_vec_deq: Template[bool] = True,
    half_block: Template[bool] = True,
) -> Planned:
    lanes = masked(mask, repeat_times, lanes_in(src.dtype), is_set_mask)
    target, source = walks(repeat_params, dst, src)
    return dequantise_lanes(lanes, target, source, is_vec_deq, half_block)


cast_dequant = operation("cast_dequant", *cast_deq.overloads)
