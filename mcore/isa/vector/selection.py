"""Selection between two sources, by a bit for each element."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from mcore.arch import Pipe
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.core.special_registers import CMPMASK
from mcore.dispatch.operation import Item, Planned, instruction
from mcore.dispatch.plan_cache import guarded
from mcore.findings import Fault
from mcore.isa.vector.addressing import (
    Lanes,
    Mask,
    Piece,
    Walk,
    at_address,
    counted,
    lanes_in,
    masked,
)
from mcore.isa.vector.comparisons import bits_of
from mcore.isa.vector.dtypes import Types, count_form_only
from mcore.isa.vector.lanewise import Work, lanewise
from mcore.isa.vector.repeat_params import BinaryRepeatParams, walks
from mcore.numerics.formats import DataType
from mcore.numerics.strided_copy import assign
from mcore.operands.fields import U8, U32, Operand, Template
from mcore.operands.tensors import LocalTensor
from mcore.region import Array
from mcore.trace import Kind, Step

__all__ = ["SelMode", "select"]

_SELECTED = Types("f16 f32", "bf16 i8 u8 i16 u16 i32 u32 i64 u64")


class SelMode(IntEnum):
    VSEL_CMPMASK_SPR = 0
    """Two tensors, and the first repeat's bits in every repeat."""
    VSEL_TENSOR_SCALAR_MODE = 1
    VSEL_TENSOR_TENSOR_MODE = 2


def _select(
    mode: SelMode,
    bits: LocalTensor | None,
    lanes: Lanes,
    operands: Sequence[Walk],
    register_scalar: bool = False,
) -> list[Item]:
    """`operands` are dst, src0 and src1, or without src1 it is the call's operand.

    The compare register holds the bits if there are no `bits`, or else may hold that scalar.
    """
    dtype, width = operands[0].tensor.dtype, lanes.width
    _SELECTED.check("select", *(each.tensor.dtype for each in operands))
    tensors, reused = len(operands) == 3, mode == SelMode.VSEL_CMPMASK_SPR
    if tensors == (mode == SelMode.VSEL_TENSOR_SCALAR_MODE):
        kind = "tensor" if tensors else "scalar"
        raise Fault("parameter", f"{mode.name} does not take a {kind} as src1")

    def adapt(piece: Piece, planned: Instruction) -> Instruction:
        # In mode 0 every repeat starts at the first bit.
        place = piece._replace(first=piece.first % width) if reused else piece
        rows = -(-place.end // width) if reused else 1
        nbytes = -(-min(place.end, width if reused else place.end) // 8)

        def per_element(flags: Array) -> Array:
            return place.within(np.tile(flags, rows) if rows > 1 else flags)

        def choose(out: Array, a: Array, *rest: Array) -> None:
            # A scalar follows the bits, and a second tensor comes before them.
            b, packed = rest if tensors else rest[::-1]
            _blend(out, per_element(np.unpackbits(packed, bitorder="little")), a, b)

        def flow(out: Array, a: Array, *rest: Array) -> None:
            # Selecting is how kernels discard padding, so one undefined source is not enough.
            if tensors:
                out |= a & rest[0]
            out |= per_element(rest[tensors].repeat(8))

        reads = [*planned.reads, bits_of(bits, nbytes) if bits else CMPMASK.region(count=nbytes)]
        if register_scalar:
            reads.append(CMPMASK.region(dtype.storage, 1))
        return planned._replace(reads=reads, op=choose, flow=flow)

    work = Work(assign, scalar=None if tensors or register_scalar else dtype, adapt=adapt)
    return lanewise(work, lanes, *operands)


def _blend(out: Array, flags: Array, a: Array, b: Array) -> None:
    """`out = where(flags, a, b)` on the bits, which has no branch to mispredict."""
    bits = f"u{out.itemsize}"
    b = b.view(bits)
    difference = a.view(bits) ^ b
    difference *= flags
    np.bitwise_xor(difference, b, out=out.view(bits))


def _library(items: list[Item]) -> Planned:
    """On the 910B the library loads the register first, behind a barrier."""
    return items if running.core.arch.register_vectors else [Step(Kind.BARRIER, Pipe.V), *items]


def _selected_lanes(mask: Mask, repeats: int, dtype: DataType, is_set_mask: bool) -> Lanes:
    count_form_only("select", dtype)
    return masked(mask, repeats, lanes_in(dtype), is_set_mask)


@instruction
def select(
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    sel_mode: SelMode,
    count: U32,
) -> Planned:
    """`dst = src0` where the bit of `sel_mask` is 1, else `src1`, on V."""
    lanes = counted(count, lanes_in(dst.dtype))
    return _library(_select(sel_mode, sel_mask, lanes, [Walk(dst), Walk(src0), Walk(src1)]))


@select.overload
def select_scalar(
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    src1: Operand,
    sel_mode: SelMode,
    count: U32,
) -> Planned:
    lanes = counted(count, lanes_in(dst.dtype))
    return _library(_select(sel_mode, sel_mask, lanes, [Walk(dst), Walk(src0)]))


@select.overload
def select_by_mask(
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    sel_mode: SelMode,
    mask: Mask,
    repeat_times: U8,
    repeat_params: BinaryRepeatParams,
    is_set_mask: Template[bool] = True,
) -> Planned:
    """Each repeat uses a bit for every lane, masked off or not."""
    lanes = _selected_lanes(mask, repeat_times, dst.dtype, is_set_mask)
    return _library(_select(sel_mode, sel_mask, lanes, walks(repeat_params, dst, src0, src1)))


@select.overload
def select_scalar_by_mask(
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    src1: Operand,
    sel_mode: SelMode,
    mask: Mask,
    repeat_times: U8,
    repeat_params: BinaryRepeatParams,
    is_set_mask: Template[bool] = True,
) -> Planned:
    lanes = _selected_lanes(mask, repeat_times, dst.dtype, is_set_mask)
    return _library(_select(sel_mode, sel_mask, lanes, walks(repeat_params, dst, src0)))


@select.overload
def select_register_scalar(
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    repeat_times: U8,
    repeat_params: BinaryRepeatParams,
) -> Planned:
    """The scalar is in the compare register, and the lanes in the mask register."""
    return _select(
        SelMode.VSEL_TENSOR_SCALAR_MODE,
        sel_mask,
        _selected_lanes(0, repeat_times, dst.dtype, False),
        walks(repeat_params, dst, src0),
        register_scalar=True,
    )


@select.overload
def select_register_bits(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    repeat_times: U8,
    repeat_params: BinaryRepeatParams,
    sel_mode: Template[SelMode],
) -> Planned:
    """The compare register holds the bits, or in mode 2 their address."""
    bits = None
    if sel_mode == SelMode.VSEL_TENSOR_TENSOR_MODE:
        bits = at_address(guarded(lambda: int(CMPMASK.read(np.uint32)[0])), dst.dtype)
    lanes = _selected_lanes(0, repeat_times, dst.dtype, False)
    return _select(sel_mode, bits, lanes, walks(repeat_params, dst, src0, src1))
