"""Comparisons, which write one bit for each element, and selection by such bits."""

from collections.abc import Callable, Sequence
from enum import IntEnum

import numpy as np

from mcore.asc.fields import U8, U32, Operand, Template
from mcore.asc.operation import Item, Planned, instruction, operation, watched
from mcore.asc.tensors import LocalTensor
from mcore.asc.vector.addressing import (
    Lanes,
    Mask,
    Piece,
    Walk,
    at_address,
    counted,
    first,
    in_ub,
    lanes_in,
    masked,
    spread,
)
from mcore.asc.vector.lanewise import Work, lanewise
from mcore.asc.vector.strides import BinaryRepeatParams, UnaryRepeatParams, walks
from mcore.asc.vector.support import Types, count_form_only
from mcore.core.core import running
from mcore.core.formats import DataType, bfloat16, float16, int32, widen
from mcore.core.instruction import Instruction
from mcore.core.moves import assign
from mcore.findings import Fault
from mcore.region import Array, Region
from mcore.trace import Kind, Pipe, Step

__all__ = [
    "CMPMODE",
    "SelMode",
    "compare",
    "compare_scalar",
    "compares",
    "get_cmp_mask",
    "select",
    "set_cmp_mask",
]


class CMPMODE(IntEnum):
    LT = 0
    GT = 1
    EQ = 2
    LE = 3
    GE = 4
    NE = 5


class SelMode(IntEnum):
    VSEL_CMPMASK_SPR = 0
    """Two tensors, and the first repeat's bits in every repeat."""
    VSEL_TENSOR_SCALAR_MODE = 1
    VSEL_TENSOR_TENSOR_MODE = 2


_RELATIONS = np.less, np.greater, np.equal, np.less_equal, np.greater_equal, np.not_equal
_COMPARED = Types("f16 f32 i32", "bf16 f64 i8 u8 i16 u16 u32 i64 u64")
_SELECTED = Types("f16 f32", "bf16 i8 u8 i16 u16 i32 u32 i64 u64")
_REGISTER_BYTES = 16
_BYTE = np.dtype(np.uint8)
_ALL_EIGHT = np.frombuffer(b"\1" * 8, np.uint64)


def _register() -> Array:
    """The compare register, which holds data and so cannot be one of the `Registers`."""
    state = running.core.state
    if _register not in state:
        state[_register] = np.zeros(_REGISTER_BYTES, np.uint8)
    register: Array = state[_register]
    return register


def bits_of(tensor: LocalTensor, nbytes: int, offset: int = 0, align: int = 0) -> Region:
    return in_ub(tensor).region([nbytes], None, offset, dtype=_BYTE, align=align or None)


def _compare(
    dst: LocalTensor | None, mode: CMPMODE, lanes: Lanes, sources: Sequence[Walk]
) -> Planned:
    """With no `dst` the bits go to the register, and with one source the other is a scalar."""
    dtype, chip = sources[0].tensor.dtype, running.core.chip
    _COMPARED.check("comparison", dtype, *(each.tensor.dtype for each in sources))
    if dtype is int32 and mode != CMPMODE.EQ and chip.arch == 2201:
        raise Fault("parameter", f"{chip.name} compares int32 only for equality, not {mode.name}")
    pieces, relation = lanes.pieces(sources), _RELATIONS[mode]
    if not pieces:
        return lanes.registers
    size = lanes.size if sources[0].repeat_pitch is None else lanes.repeats * lanes.width
    nbytes, short = -(-size // 8), dtype in (float16, bfloat16)
    spans = [slice(i * len(pieces), (i + 1) * len(pieces)) for i in range(len(sources))]

    def compute(out: Array, *operands: Array) -> None:
        if short:
            operands = tuple([widen(each, dtype) for each in operands])
        left = operands[spans[0]]
        right = operands[spans[1]] if len(spans) == 2 else operands[-1:] * len(left)
        truth = spread(pieces, [*map(relation, left, right)], size, False)
        out[:nbytes] = np.packbits(truth, bitorder="little")

    def flow(out: Array, *operands: Array) -> None:
        # Counts are rounded up over padding, so a byte that has one defined bit counts as defined.
        flags = [spread(pieces, operands[span], nbytes * 8, False) for span in spans]
        np.equal((flags[0] | flags[-1]).view(np.uint64), _ALL_EIGHT, out=out)

    return Instruction(
        Pipe.V,
        [] if dst is None else [bits_of(dst, nbytes)],
        [each.region(piece, lanes.width) for each in sources for piece in pieces],
        (lambda *operands: compute(_register(), *operands)) if dst is None else compute,
        (lambda *operands: None) if dst is None else flow,
        lanes.repeats,
        dtype if len(sources) == 1 else None,
        registers=lanes.registers,
    )


def _whole_repeats(count: int, dtype: DataType) -> Lanes:
    width = lanes_in(dtype)
    if count % width and running.core.chip.arch == 2201:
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
    if running.core.chip.arch == 2201:
        return first(repeats * width, width)
    return masked(mask, repeats, width, is_set_mask)


@instruction
def compare(
    dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, cmp_mode: CMPMODE, count: U32
) -> Planned:
    """Set a bit of `dst`, lowest first, where `src0` relates to `src1`, on V.

    The 910B compares only whole repeats, and int32 only for equality.
    """
    return _compare(dst, cmp_mode, _whole_repeats(count, src0.dtype), [Walk(src0), Walk(src1)])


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
    return _compare(dst, cmp_mode, lanes, walks(repeat_params, dst, src0, src1)[1:])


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
    Types("f16 f32").check("comparison into the register", src0.dtype)
    lanes = masked(mask, 1, lanes_in(src0.dtype), is_set_mask)
    if lanes.repeats > 1:
        raise Fault("parameter", "the compare register holds only one repeat")
    return _compare(None, cmp_mode, lanes, walks(repeat_params, src0, src0, src1)[1:])


@instruction
def compare_scalar(
    dst: LocalTensor, src0: LocalTensor, src1_scalar: Operand, cmp_mode: CMPMODE, count: U32
) -> Planned:
    """`compare` against a scalar."""
    return _compare(dst, cmp_mode, _whole_repeats(count, src0.dtype), [Walk(src0)])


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
    return _compare(dst, cmp_mode, lanes, walks(repeat_params, dst, src0)[1:])


compares = operation("compares", *compare_scalar.overloads)


@instruction
def get_cmp_mask(dst: LocalTensor) -> Planned:
    """Store the 16 bytes of the compare register, on V."""
    out = bits_of(dst, _REGISTER_BYTES, align=_REGISTER_BYTES)
    return Instruction(Pipe.V, [out], [], lambda out: assign(out, _register()), cycles=1)


@instruction
def set_cmp_mask(src: LocalTensor) -> Planned:
    """Load the compare register, on V: with bits, a scalar or the bits' address, by `SelMode`."""
    data = bits_of(src, _REGISTER_BYTES, align=_REGISTER_BYTES)
    return Instruction(
        Pipe.V, [], [data], lambda data: assign(_register(), data), lambda _: None, 1
    )


def _select(
    mode: SelMode,
    bits: LocalTensor | None,
    lanes: Lanes,
    operands: Sequence[Walk],
    scalar: Callable[[], Array] | None = None,
) -> list[Item]:
    """`operands` are dst, src0 and src1, or without src1 it is `scalar` or the call's operand.

    With no `bits` they are in the register.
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
            packed = _register()[:nbytes] if bits is None else rest[tensors]
            b = rest[0] if tensors else scalar() if scalar else rest[-1]
            _blend(out, per_element(np.unpackbits(packed, bitorder="little")), a, b)

        def flow(out: Array, a: Array, *rest: Array) -> None:
            # Selecting is how kernels discard padding, so one undefined source is not enough.
            if tensors:
                out |= a & rest[0]
            if bits is not None:
                out |= per_element(rest[-1].repeat(8))

        reads = planned.reads if bits is None else [*planned.reads, bits_of(bits, nbytes)]
        return planned._replace(reads=reads, op=choose, flow=flow)

    work = Work(assign, scalar=None if tensors or scalar else dtype, adapt=adapt)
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
    return [Step(Kind.BARRIER, Pipe.V), *items] if running.core.chip.arch == 2201 else items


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
    storage = dst.dtype.storage
    return _select(
        SelMode.VSEL_TENSOR_SCALAR_MODE,
        sel_mask,
        _selected_lanes(0, repeat_times, dst.dtype, False),
        walks(repeat_params, dst, src0),
        lambda: np.ndarray((), storage, _register()),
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
        bits = at_address(watched(lambda: int(_register().view(np.uint32)[0])), dst.dtype)
    lanes = _selected_lanes(0, repeat_times, dst.dtype, False)
    return _select(sel_mode, bits, lanes, walks(repeat_params, dst, src0, src1))
