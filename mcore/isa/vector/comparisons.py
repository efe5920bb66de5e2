"""Comparisons, which write a bit for each element, and the compare register."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from mcore.arch import Pipe
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.core.special_registers import CMPMASK
from mcore.dispatch.operation import Planned, instruction, operation
from mcore.findings import Fault
from mcore.isa.vector.addressing import (
    Lanes,
    Mask,
    Walk,
    first,
    in_ub,
    lanes_in,
    masked,
    spread,
)
from mcore.isa.vector.dtypes import FLOATS, Types, count_form_only
from mcore.isa.vector.repeat_params import BinaryRepeatParams, UnaryRepeatParams, walks
from mcore.numerics.formats import DataType, bfloat16, float16, int32, widen
from mcore.numerics.strided_copy import assign
from mcore.operands.fields import U8, U32, Operand, Template
from mcore.operands.tensors import LocalTensor
from mcore.region import Array, Region
from mcore.trace import Kind, Step

__all__ = ["CMPMODE", "compare", "compare_scalar", "compares", "get_cmp_mask", "set_cmp_mask"]

_RELATIONS = np.less, np.greater, np.equal, np.less_equal, np.greater_equal, np.not_equal
_COMPARED = Types("f16 f32 i32", "bf16 f64 i8 u8 i16 u16 u32 i64 u64")
_REGISTER_BYTES = CMPMASK.region().size
_BYTE = np.dtype(np.uint8)
_ALL_EIGHT = np.frombuffer(b"\1" * 8, np.uint64)


class CMPMODE(IntEnum):
    LT = 0
    GT = 1
    EQ = 2
    LE = 3
    GE = 4
    NE = 5


def bits_of(tensor: LocalTensor, nbytes: int, offset: int = 0, align: int = 0) -> Region:
    return in_ub(tensor).region([nbytes], None, offset, dtype=_BYTE, align=align or None)


def compare_lanes(
    dst: LocalTensor | None, mode: CMPMODE, lanes: Lanes, sources: Sequence[Walk]
) -> Planned:
    """With no `dst` the bits go to the register, and with one source the other is a scalar."""
    dtype, chip = sources[0].tensor.dtype, running.core.chip
    _COMPARED.check("comparison", dtype, *(each.tensor.dtype for each in sources))
    if dtype is int32 and mode != CMPMODE.EQ and not chip.arch.register_vectors:
        raise Fault("parameter", f"{chip.name} compares int32 only for equality, not {mode.name}")
    pieces, relation = lanes.pieces(sources), _RELATIONS[mode]
    if not pieces:
        return lanes.registers
    size = lanes.repeats * lanes.width
    nbytes, short = -(-size // 8), dtype in (float16, bfloat16)
    spans = [slice(i * len(pieces), (i + 1) * len(pieces)) for i in range(len(sources))]
    to_register = dst is None

    def compute(out: Array, *operands: Array) -> None:
        if short:
            operands = tuple([widen(each, dtype) for each in operands])
        left = operands[spans[0]]
        right = operands[spans[1]] if len(spans) == 2 else operands[-1:] * len(left)
        truth = spread(pieces, [*map(relation, left, right)], size, False)
        out[:nbytes] = np.packbits(truth, bitorder="little")
        if to_register:
            out[nbytes:] = 0

    def flow(out: Array, *operands: Array) -> None:
        # Counts are rounded up over padding, so a byte that has one defined bit counts as defined.
        flags = [spread(pieces, operands[span], nbytes * 8, False) for span in spans]
        np.equal((flags[0] | flags[-1]).view(np.uint64), _ALL_EIGHT, out=out[:nbytes])

    return Instruction(
        Pipe.V,
        [CMPMASK.region() if dst is None else bits_of(dst, nbytes)],
        [each.region(piece, lanes.width) for each in sources for piece in pieces],
        compute,
        flow,
        lanes.repeats,
        dtype if len(sources) == 1 else None,
        registers=lanes.registers,
    )


def _whole_repeats(count: int, dtype: DataType) -> Lanes:
    width = lanes_in(dtype)
    if count % width and not running.core.arch.register_vectors:
        running.core.report(
            "parameter",
            f"count is {count}, not a multiple of {width}, so the last {count % width} elements "
            "are not compared",
            help="round the count, and the buffers, up to 256 bytes",
        )
        count -= count % width
    return first(count, width)


def _compared_lanes(mask: Mask, repeats: int, dtype: DataType, is_set_mask: bool) -> Lanes:
    count_form_only("a comparison", dtype)
    width = lanes_in(dtype)
    if not running.core.arch.register_vectors:
        return first(repeats * width, width)
    return masked(mask, repeats, width, is_set_mask)


@instruction
def compare(
    dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, cmp_mode: CMPMODE, count: U32
) -> Planned:
    """Set a bit of `dst`, lowest first, where `src0` relates to `src1`, on V.

    The 910B compares only whole repeats, and int32 only for equality. The 950 fills the bits of a
    partial repeat up with zeros.
    """
    return compare_lanes(dst, cmp_mode, _whole_repeats(count, src0.dtype), [Walk(src0), Walk(src1)])


@compare.overload
def compare_by_mask(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    cmp_mode: CMPMODE,
    mask: Mask,
    repeat_times: U8,
    repeat_params: BinaryRepeatParams,
    is_set_mask: Template[bool] = True,
) -> Planned:
    """The bits are always dense. The 910B ignores the mask; on the 950 other lanes give 0."""
    lanes = _compared_lanes(mask, repeat_times, src0.dtype, is_set_mask)
    return compare_lanes(dst, cmp_mode, lanes, walks(repeat_params, dst, src0, src1)[1:])


@compare.overload
def compare_to_register(
    src0: LocalTensor,
    src1: LocalTensor,
    cmp_mode: CMPMODE,
    mask: Mask,
    repeat_params: BinaryRepeatParams,
    is_set_mask: Template[bool] = True,
) -> Planned:
    """Compare one repeat into the compare register, for `select` or `get_cmp_mask`."""
    FLOATS.check("comparison into the register", src0.dtype)
    lanes = masked(mask, 1, lanes_in(src0.dtype), is_set_mask)
    if lanes.repeats > 1:
        raise Fault("parameter", "the compare register holds only one repeat")
    return compare_lanes(None, cmp_mode, lanes, walks(repeat_params, src0, src0, src1)[1:])


@instruction
def compare_scalar(
    dst: LocalTensor, src0: LocalTensor, src1_scalar: Operand, cmp_mode: CMPMODE, count: U32
) -> Planned:
    """`compare` against a scalar."""
    return compare_lanes(dst, cmp_mode, _whole_repeats(count, src0.dtype), [Walk(src0)])


@compare_scalar.overload
def compare_scalar_by_mask(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_scalar: Operand,
    cmp_mode: CMPMODE,
    mask: Mask,
    repeat_times: U8,
    repeat_params: UnaryRepeatParams,
    is_set_mask: Template[bool] = True,
) -> Planned:
    lanes = _compared_lanes(mask, repeat_times, src0.dtype, is_set_mask)
    return compare_lanes(dst, cmp_mode, lanes, walks(repeat_params, dst, src0)[1:])


compares = operation("compares", *compare_scalar.overloads)


def load_cmp_mask(src: LocalTensor) -> Instruction:
    data = bits_of(src, _REGISTER_BYTES, align=_REGISTER_BYTES)
    return Instruction(Pipe.V, [CMPMASK.region()], [data], assign, moved, 1)


def _register_move(move: Instruction) -> Planned:
    """The 950 keeps the register in a variable, which the scalar unit reaches between barriers."""
    if not running.core.arch.register_vectors:
        return move
    return [Step(Kind.DRAIN), move._replace(pipe=Pipe.S), Step(Kind.DRAIN)]


@instruction
def get_cmp_mask(dst: LocalTensor) -> Planned:
    """Store the 16 bytes of the compare register: on V, or on the 950 with every pipe idle."""
    out = bits_of(dst, _REGISTER_BYTES, align=_REGISTER_BYTES)
    return _register_move(Instruction(Pipe.V, [out], [CMPMASK.region()], assign, moved, 1))


@instruction
def set_cmp_mask(src: LocalTensor) -> Planned:
    """Load the compare register likewise: with bits, a scalar or an address, by `SelMode`."""
    return _register_move(load_cmp_mask(src))
