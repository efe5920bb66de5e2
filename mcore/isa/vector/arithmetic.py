"""How a row of the element-wise table becomes an instruction."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from mcore.core.core import running
from mcore.core.instruction import Ufunc
from mcore.dispatch.operation import Item, Operation, Planned, Planner, operation
from mcore.isa.vector.addressing import Lanes, Mask, Walk, counted, lanes_in, masked
from mcore.isa.vector.dtypes import Types, count_form_only
from mcore.isa.vector.float16 import float16_ops
from mcore.isa.vector.lanewise import Op, Work, any_count, lanewise
from mcore.isa.vector.repeat_params import BinaryRepeatParams, UnaryRepeatParams, walks
from mcore.numerics import complex_numbers
from mcore.numerics.formats import DataType, float16, float32, int16, int32, narrow, to_half, widen
from mcore.numerics.rounding import conversion
from mcore.operands.fields import I32, U8, Operand, Template
from mcore.operands.tensors import LocalTensor
from mcore.region import Array, Region

Function = Callable[..., Any]
"""Called like a ufunc: `function(*sources, out=out)`, where `out` may be one of the sources."""

_FOLDS: tuple[Function, ...] = (np.add, np.multiply, np.maximum, np.minimum)
_PRODUCTS: dict[tuple[bool, DataType], Function] = {
    (False, float16): lambda a, b: to_half(a * b),
    (True, float32): lambda a, b: a.astype(np.float64) * b,
}
_OUTPUT_BY_KEYWORD: tuple[Function, ...] = np.maximum, np.minimum
_ACCUMULATING_TYPES = (float16, float32, int32)


class Row(NamedTuple):
    """One element-wise instruction. 16-bit floats are computed in float32 and rounded once."""

    name: str
    meaning: str
    function: Function
    types: Types
    slow: bool = False
    """Whether it does 32 elements a cycle instead of a repeat. The 950 has two units of 16."""
    cycles: float = 1
    """The cycles for each repeat. For a slow instruction, the fewest on the 910B."""
    reads_dst: bool = False
    """Whether the function takes the old `dst`, after the tensor sources."""
    accumulates: bool = False
    multiplies: bool = False
    """Whether the function takes a `multiply` for its product, which only the 950 leaves exact."""
    flushes: bool = False
    """Whether the 950 turns a subnormal result into 0."""
    raw: bool = False
    """Whether the function takes stored elements, whatever their types."""
    register: Callable[[], Region] | None = None
    """Gives the special register that a `raw` function takes after its sources."""
    library: Callable[..., list[Item]] | None = None
    """Completes the plan, given its lanes and operands, if the call is a routine of the library."""
    by_halves: bool = False
    """Whether the 910B's count form takes 8-bit and 32-bit integers, and counts 16 bits."""
    estimate: Function | None = None
    """What takes the function's place on a chip that only estimates reciprocals."""
    identity: float | None = None
    """The scalar that changes no number. Kernels move other types with it, but NaNs do change."""


ROWS: dict[str, Row] = {}
"""The table, by name."""


def by_count(
    row: Row, scalar: bool, count: int, is_set_mask: bool, *tensors: LocalTensor
) -> list[Item]:
    """The plan for the first `count` elements of a destination and its sources."""
    if row.by_halves and not running.core.arch.register_vectors:
        tensors = _as_halves(row.name, tensors)
    operands = list(map(Walk, tensors))
    width = lanes_in(tensors[0].dtype, tensors[1].dtype)
    work = work_of(row, scalar, [each.dtype for each in tensors], True)
    return _plan(row, work, counted(count, width, is_set_mask), operands)


def _as_halves(name: str, tensors: tuple[LocalTensor, ...]) -> tuple[LocalTensor, ...]:
    dtype = tensors[0].dtype
    if (
        not dtype.is_int()
        or dtype.size not in (1, 4)
        or any(each.dtype is not dtype for each in tensors)
    ):
        return tensors
    unit, share = ("halves", "twice") if dtype.size == 4 else ("pairs", "half")
    running.core.report(
        "parameter",
        f"{name} works on {dtype} in 16-bit {unit}, so its count must be {share} the elements",
        help="use reinterpret_cast(asc.int16), which means the same on every chip",
        severity="warning",
    )
    return tuple(each.reinterpret_cast(int16) for each in tensors)


def by_mask(
    row: Row, scalar: bool, mask: Mask, repeats: int, is_set_mask: bool, operands: list[Walk]
) -> Planned:
    width = lanes_in(*[each.tensor.dtype for each in operands])
    return by_lanes(row, scalar, masked(mask, repeats, width, is_set_mask), operands)


def by_lanes(row: Row, scalar: bool, lanes: Lanes, operands: list[Walk]) -> Planned:
    dtypes = [each.tensor.dtype for each in operands]
    adjacent = all(piece.steps[-1] == 1 for piece in lanes.pieces(operands))
    work = work_of(row, scalar, dtypes, adjacent)
    count_form_only(row.name, *dtypes)
    return _plan(row, work, lanes, operands)


def _plan(row: Row, work: Work, lanes: Lanes, operands: list[Walk]) -> list[Item]:
    items = lanewise(work, lanes, *operands)
    return row.library(items, lanes, *operands) if row.library else items


def work_of(row: Row, scalar: bool, dtypes: list[DataType], adjacent: bool) -> Work:
    """The row on a destination and sources of these types, whose lanes may be `adjacent`."""
    (dst, src, *others), width = dtypes, lanes_in(*dtypes)
    row.types.check(row.name, dst, src, *others)
    arch = running.core.arch
    cycles = row.cycles
    if row.slow:
        cycles = width / 32 if arch.register_vectors else max(width / 32, cycles)
    if arch.register_vectors and src.is_int() and src.size >= 4:
        cycles *= 2
    inputs = (src, *others, *[dst] * row.reads_dst, *[src] * scalar)
    accumulates = row.accumulates and dst in _ACCUMULATING_TYPES
    if row.estimate and arch.estimates_reciprocals:
        row = row._replace(function=row.estimate)
    op = _op(row, dst, inputs, scalar, arch.fused_multiply_add)
    if adjacent and src is dst is float16:
        op = float16_ops(arch).get(row.name, op)
    if arch.flushes_denormals and row.flushes and dst.is_float():
        op = _flushing(op, dst)
    if row.identity is not None and dst.is_float():
        op = _replacing_nans(op, dst, row.identity)
    fold = _folding(row.function) if accumulates and row.function in _FOLDS else None
    register = row.register() if row.register else None
    return Work(
        op, cycles, src if scalar else None, row.reads_dst, accumulates, fold, None, register
    )


def _direct(function: Function, arity: int) -> Op:
    if type(function) is np.ufunc and function not in _OUTPUT_BY_KEYWORD:
        return Ufunc(function)
    if arity == 1:
        return lambda out, a: function(a, out=out)
    if arity == 2:
        return lambda out, a, b: function(a, b, out=out)
    return lambda out, *sources: function(*sources, out=out)


@lru_cache(1024)
def _op(row: Row, dst: DataType, inputs: tuple[DataType, ...], scalar: bool, fused: bool) -> Op:
    function, src = row.function, inputs[0]
    if row.multiplies:
        function = partial(function, multiply=_PRODUCTS.get((fused, dst), np.multiply))
    if row.raw or (src is dst and (src.is_int() or src is float32)):
        return _direct(function, len(inputs) + bool(row.register))
    if part := src.part:

        def on_complex(out: Array, *sources: Array) -> None:
            values = [complex_numbers.widened(np.asarray(each), part) for each in sources]
            function(*values, out=values[0])
            if dst.part:
                complex_numbers.store(out, values[0], part)
            else:
                out[...] = values[0].real

        return on_complex
    if src.is_int():
        wide = DataType(f"int{min(2 * src.bitwidth, 64)}")
        store = conversion(wide, dst)

        def on_integers(out: Array, *sources: Array) -> None:
            values = [source.astype(wide.storage) for source in sources]
            function(*values, out=values[0])
            store(out, values[0])

        return on_integers
    rounded = conversion(float32, dst) if dst.is_int() else None
    widened = tuple(each is not float32 for each in inputs[: len(inputs) - scalar])

    def on_floats(out: Array, *sources: Array) -> None:
        values = [*map(widen, sources, inputs, _rooms(out.shape, widened))]
        result = values[0] if src is not float32 else np.empty(out.shape, np.float32)
        function(*values, out=result)
        if rounded:
            rounded(out, result)
        else:
            narrow(result, dst, out)

    return on_floats


@lru_cache(8)
def _rooms(shape: tuple[int, ...], widened: tuple[bool, ...]) -> list[Array | None]:
    """float32 scratch for each tensor that needs it, and None for the others and a scalar."""
    return [*(np.empty(shape, np.float32) if each else None for each in widened), None]


def _flushing(op: Op, dtype: DataType) -> Op:
    exponent = np.array(np.inf, dtype.storage).view(f"u{dtype.size}")

    def flushed(out: Array, *sources: Array) -> None:
        op(out, *sources)
        bits = out.view(exponent.dtype)
        exponents = bits & exponent
        if np.count_nonzero(exponents) < bits.size:
            bits *= exponents != 0

    return flushed


def _replacing_nans(op: Op, dtype: DataType, identity: float) -> Op:
    """The chip has one NaN, with every bit set but the sign, where the host keeps a NaN's bits."""
    signed, unsigned = np.dtype(f"i{dtype.size}"), np.dtype(f"u{dtype.size}")
    nan = np.iinfo(signed).max
    infinity = int(np.array(dtype.encode(np.inf), dtype.storage).view(signed))
    stored = np.array(dtype.encode(identity), dtype.storage).item()

    def replaced(out: Array, values: Array, scalar: Array) -> None:
        op(out, values, scalar)
        if scalar.item() == stored:
            bits = out.view(signed)
            if bits.max() > infinity or out.view(unsigned).max() > infinity + nan + 1:
                bits[bits & nan > infinity] = nan

    return replaced


def _folding(function: Function) -> Op:
    assert isinstance(function, np.ufunc)

    def fold(out: Array, values: Array, old: Array) -> None:
        chain = np.concatenate([old, values])
        if chain.dtype == np.float16 and function in (np.maximum, np.minimum):
            chain = widen(chain, float16)
        # numpy reduces a first axis in order, unless it is the only one.
        if old.size > 1:
            out[0] = function.reduce(chain, 0, chain.dtype)
        else:
            out[0] = function.accumulate(chain, 0, chain.dtype)[-1]

    return fold


def _instruction(row: Row, count_form: Planner, mask_form: Planner) -> Operation:
    ROWS[row.name] = row
    count_form.__doc__ = f"`dst = {row.meaning}` on V, for the first `count` elements."
    mask_form.__doc__ = "The same for the lanes `mask` of 0 to 255 repeats, with strides in blocks."
    return operation(row.name, count_form if row.library else any_count(count_form), mask_form)


def unary(row: Row) -> Operation:
    def count_form(dst: LocalTensor, src: LocalTensor, count: I32) -> Planned:
        return by_count(row, False, count, True, dst, src)

    def mask_form(
        dst: LocalTensor,
        src: LocalTensor,
        mask: Mask,
        repeat_times: U8,
        repeat_params: UnaryRepeatParams,
        is_set_mask: Template[bool] = True,
    ) -> Planned:
        operands = walks(repeat_params, dst, src)
        return by_mask(row, False, mask, repeat_times, is_set_mask, operands)

    return _instruction(row, count_form, mask_form)


def binary(row: Row) -> Operation:
    def count_form(
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        count: I32,
        is_set_mask: Template[bool] = True,
    ) -> Planned:
        return by_count(row, False, count, is_set_mask, dst, src0, src1)

    def mask_form(
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        mask: Mask,
        repeat_times: U8,
        repeat_params: BinaryRepeatParams,
        is_set_mask: Template[bool] = True,
    ) -> Planned:
        operands = walks(repeat_params, dst, src0, src1)
        return by_mask(row, False, mask, repeat_times, is_set_mask, operands)

    return _instruction(row, count_form, mask_form)


def with_scalar(row: Row) -> Operation:
    def count_form(
        dst: LocalTensor,
        src: LocalTensor,
        scalar: Operand,
        count: I32,
        is_set_mask: Template[bool] = True,
    ) -> Planned:
        return by_count(row, True, count, is_set_mask, dst, src)

    def mask_form(
        dst: LocalTensor,
        src: LocalTensor,
        scalar: Operand,
        mask: Mask,
        repeat_times: U8,
        repeat_params: UnaryRepeatParams,
        is_set_mask: Template[bool] = True,
    ) -> Planned:
        operands = walks(repeat_params, dst, src)
        return by_mask(row, True, mask, repeat_times, is_set_mask, operands)

    return _instruction(row, count_form, mask_form)
