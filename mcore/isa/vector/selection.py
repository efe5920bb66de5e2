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
from mcore.isa.library import VECTOR_BARRIER, destroying, scratch
from mcore.isa.vector.addressing import (
    Lanes,
    Mask,
    Piece,
    Walk,
    after_mask_forms,
    at_address,
    counted,
    lanes_in,
    masked,
)
from mcore.isa.vector.comparisons import bits_of, load_cmp_mask
from mcore.isa.vector.dtypes import Types, count_form_only
from mcore.isa.vector.lanewise import Work, lanewise
from mcore.isa.vector.repeat_params import BinaryRepeatParams, walks
from mcore.numerics.formats import DataType
from mcore.numerics.strided_copy import assign
from mcore.operands.fields import U8, U32, Operand, Template
from mcore.operands.tensors import LocalTensor
from mcore.region import Array

__all__ = ["SelMode", "select"]

_SELECTED = Types("f16 f32", "bf16 i8 u8 i16 u16 i32 u32 i64 u64 c32 c64")
_STAGED = 32
"""How many copies of a scalar or an address the library writes to its scratch space."""


class SelMode(IntEnum):
    VSEL_CMPMASK_SPR = 0
    """Two tensors, and the first repeat's bits in every repeat."""
    VSEL_TENSOR_SCALAR_MODE = 1
    VSEL_TENSOR_TENSOR_MODE = 2


def select_lanes(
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
            # The call's operand follows the bits, and any other second source comes before them.
            b, packed = rest if tensors or register_scalar else rest[::-1]
            blend(out, per_element(np.unpackbits(packed, bitorder="little")), a, b)

        def flow(out: Array, a: Array, *rest: Array, data: list[Array]) -> None:
            # Selecting is how kernels discard padding, so only the chosen source counts.
            b = rest[0] if len(rest) == 2 else False
            out |= np.where(per_element(np.unpackbits(data[0], bitorder="little")), a, b)
            out |= per_element(rest[-1].repeat(8))

        reads = [*planned.reads, *[CMPMASK.region(dtype.storage, 1)] * register_scalar]
        reads.append(bits_of(bits, nbytes) if bits else CMPMASK.region(count=nbytes))
        return planned._replace(reads=reads, op=choose, flow=flow, steered=1)

    work = Work(assign, scalar=None if tensors or register_scalar else dtype, adapt=adapt)
    return lanewise(work, lanes, *operands)


def blend(out: Array, flags: Array, a: Array, b: Array) -> None:
    """`out = where(flags, a, b)` on the bits, which has no branch to mispredict."""
    bits = f"u{out.itemsize}"
    b = b.view(bits)
    difference = a.view(bits) ^ b
    difference *= flags
    np.bitwise_xor(difference, b, out=out.view(bits))


def _library(
    mode: SelMode, bits: LocalTensor, lanes: Lanes, operands: Sequence[Walk], by_count: bool
) -> list[Item]:
    """A `select` with a tensor of bits. The 910B's library first fills the compare register.

    In mode 0 it loads the bits. Otherwise it passes the scalar, or the address of the bits, through
    its scratch space.
    """
    core, dtype = running.core, operands[0].tensor.dtype
    if core.arch.register_vectors:
        return select_lanes(mode, bits, lanes, operands)
    scalar = mode == SelMode.VSEL_TENSOR_SCALAR_MODE
    ending = [VECTOR_BARRIER] if by_count and not scalar else []
    if mode == SelMode.VSEL_CMPMASK_SPR:
        return [
            load_cmp_mask(bits),
            VECTOR_BARRIER,
            *select_lanes(mode, None, lanes, operands),
            *ending,
        ]
    selecting = select_lanes(mode, bits, lanes, operands, register_scalar=scalar)
    if not by_count:
        after_mask_forms(f"select in {mode.name}", 0)
    if scalar:
        register = CMPMASK.region(dtype.storage)
        filling = Instruction(Pipe.V, [register], [], assign, cycles=2, scalar=dtype)
    else:
        # An address here would tie the plan to it. All ones is none, so using it is refused.
        filling = Instruction(Pipe.V, [CMPMASK.region()], [], lambda out: out.fill(255), cycles=2)
    check, staged = scratch("select", _STAGED * (dtype.size if scalar else 4))
    return [check, destroying(filling, staged), VECTOR_BARRIER, *selecting, *ending]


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
    """`dst = src0` where the bit of `sel_mask` is 1, else `src1`, on V.

    The 910B overwrites the compare register, and in modes 1 and 2 up to 128 bytes of UB at 184 KiB.
    """
    lanes = counted(count, lanes_in(dst.dtype))
    return _library(sel_mode, sel_mask, lanes, [Walk(dst), Walk(src0), Walk(src1)], True)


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
    return _library(sel_mode, sel_mask, lanes, [Walk(dst), Walk(src0)], True)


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
    """Each repeat uses a bit for every lane, masked off or not. `is_set_mask` is ignored."""
    lanes = _selected_lanes(mask, repeat_times, dst.dtype, True)
    return _library(sel_mode, sel_mask, lanes, walks(repeat_params, dst, src0, src1), False)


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
    lanes = _selected_lanes(mask, repeat_times, dst.dtype, True)
    return _library(sel_mode, sel_mask, lanes, walks(repeat_params, dst, src0), False)


@select.overload
def select_register_scalar(
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    repeat_times: U8,
    repeat_params: BinaryRepeatParams,
) -> Planned:
    """The scalar is in the compare register, and the lanes in the mask register."""
    return select_lanes(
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
    return select_lanes(sel_mode, bits, lanes, walks(repeat_params, dst, src0, src1))
