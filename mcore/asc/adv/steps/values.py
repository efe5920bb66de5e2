"""Values, and the recording of the vector instructions that compute them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mcore.arch import Arch
from mcore.asc.adv.steps.storage import Area, Extent, Storage, layout_of, offset_of
from mcore.core.core import running
from mcore.core.instruction import Flow, elementwise
from mcore.dispatch.operation import Item
from mcore.isa.vector.addressing import REPEAT
from mcore.isa.vector.arithmetic import ROWS, work_of
from mcore.isa.vector.lanewise import Op, Work
from mcore.isa.vector.selection import blend
from mcore.numerics.formats import DataType, bfloat16, float16, float32, int1, widen
from mcore.numerics.rounding import RoundMode, conversion
from mcore.numerics.strided_copy import assign
from mcore.operands.fields import Operand
from mcore.region import Array

_PREDICATE = np.dtype(bool)
_SHORT_FLOATS = float16, bfloat16


class Part(NamedTuple):
    """One step of a routine, called as `op(out, *sources)`. An array is a scalar operand."""

    op: Op
    out: Value | None
    sources: Sequence[Value | Array]
    flow: Flow = elementwise
    """Takes flags for `out` and for each `Value` among the sources."""
    cycles: float = 0
    passes: int = 1
    """How many instructions it stands for that each wait for the one before."""


class Recording:
    """What a routine does, for one set of arguments."""

    current: Recording

    def __init__(self, name: str, merges: bool) -> None:
        self.name = name
        self.parts: list[Part] = []
        self.area: Area | None = None
        """Where new values go. With none they are spilled."""
        self.destroyed: list[Extent] = []
        """The bytes in which the library leaves data of its own."""
        self.before: list[Item] = []
        self.after: list[Item] = []
        """The barriers and flags at either end. Those between steps follow from their operands."""
        self.loaders: list[Callable[[float], None]] = []
        """Each takes the call's `Operand`."""
        self.steered_by: Value | None = None
        """A mask whose data decides which undefined values reach the results."""
        self.sizes: dict[int, tuple[int, int]] = {}
        """Those of the tensors that the steps depend on, by their marks."""
        self.merges, self.merged = merges, False
        self.rounds = 1
        """How many times the chip goes through the steps now being recorded. See `Temp.split`."""


class Value:
    """Elements in UB: a view of an operand, or the result of a step. It is indexed like an array.

    Assigning to a view stores to the operand. A predicate has the type `int1`.
    """

    __slots__ = ("dtype", "layout", "offset", "storage")

    def __init__(self, storage: Storage, dtype: DataType, layout: Array, offset: int = 0) -> None:
        self.storage, self.dtype, self.layout, self.offset = storage, dtype, layout, offset

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    def __len__(self) -> int:
        return len(self.layout)

    def _viewed(self, layout: Array, dtype: DataType | None = None) -> Value:
        return Value(self.storage, dtype or self.dtype, layout, offset_of(layout))

    def __getitem__(self, index: Any) -> Value:
        return self._viewed(self.layout[index])

    def reshape(self, *shape: int) -> Value:
        return self._viewed(self.layout.reshape(shape))

    def transpose(self, *axes: int) -> Value:
        return self._viewed(self.layout.transpose(*axes))

    def expand(self, *shape: int) -> Value:
        """Repeated along axes of length 1, by strides of 0."""
        if shape == self.shape:
            return self
        return Value(self.storage, self.dtype, np.broadcast_to(self.layout, shape), self.offset)

    def reinterpret(self, dtype: DataType) -> Value:
        return self._viewed(self.layout.view(dtype.storage), dtype)

    def __setitem__(self, index: Any, value: Value | Number) -> None:
        """The step that has just computed `value` writes here instead. Any other is copied."""
        target = self if index is ... else self[index]
        if not isinstance(value, Value):
            value = filled(value, target.dtype, *target.shape)
        assert value.dtype is target.dtype, "an assignment does not convert"
        parts = Recording.current.parts
        fresh = parts and parts[-1].out is value and value.storage.intermediate
        if fresh and value.shape == target.shape:
            value.storage, value.layout, value.offset = target.storage, target.layout, target.offset
        else:
            step(assign, target, [value])

    def copy(self) -> Value:
        return step(assign, new(self.dtype, *self.shape), [self])

    def _row(self, name: str, other: Value | Number | None = None) -> Value:
        if other is None:
            return _apply(name, self.dtype, self)
        if isinstance(other, Value):
            return _apply(name, self.dtype, self, other)
        return _apply(f"{name}s", self.dtype, self, scalar(other, self.dtype))

    def __add__(self, other: Value | Number) -> Value:
        return self._row("add", other)

    def __mul__(self, other: Value | Number) -> Value:
        return self._row("mul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Value | float) -> Value:
        return self._row("sub", other) if isinstance(other, Value) else self + -other

    def __rsub__(self, other: float) -> Value:
        return -self + other

    def __neg__(self) -> Value:
        return self * -1

    def __truediv__(self, other: Value) -> Value:
        return self._row("div", other)

    def __rtruediv__(self, other: float) -> Value:
        return filled(other, self.dtype, *self.shape) / self

    def __abs__(self) -> Value:
        return self._row("abs")

    def exp(self) -> Value:
        return self._row("exp")

    def ln(self) -> Value:
        return self._row("ln")

    def sqrt(self) -> Value:
        return self._row("sqrt")

    def reciprocal(self) -> Value:
        """The instruction, which on the 910B only estimates. `1 / x` divides."""
        return self._row("reciprocal")

    def at_most(self, other: Value | Number) -> Value:
        return self._row("min", other)

    def at_least(self, other: Value | Number) -> Value:
        return self._row("max", other)

    def clip(self, bound: float) -> Value:
        return self.at_most(bound).at_least(-bound)

    def to(self, dtype: DataType, mode: RoundMode = RoundMode.CAST_NONE) -> Value:
        """A cast. To its own type, that is no step at all."""
        return self if dtype is self.dtype else self._cast(dtype, mode)

    def whole(self, mode: RoundMode) -> Value:
        """A float32, rounded to a whole number."""
        return self._cast(float32, mode)

    def floor(self) -> Value:
        return self.whole(RoundMode.CAST_FLOOR)

    def _cast(self, dtype: DataType, mode: RoundMode) -> Value:
        return step(conversion(self.dtype, dtype, mode), new(dtype, *self.shape), [self])

    def _logic(self, name: str, *others: Value) -> Value:
        if self.dtype is not int1:
            return self._row(name, *others)
        function: Op = ROWS[name].function if others else np.logical_not
        return step(lambda out, *a: function(*a, out=out), new(int1, *self.shape), [self, *others])

    def __and__(self, other: Value) -> Value:
        return self._logic("bitwise_and", other)

    def __or__(self, other: Value) -> Value:
        return self._logic("bitwise_or", other)

    def __invert__(self) -> Value:
        return self._logic("bitwise_not")

    def _compare(self, relation: np.ufunc, other: Value | float) -> Value:
        dtype = self.dtype

        def compare(out: Array, a: Array, b: Array) -> None:
            if dtype in _SHORT_FLOATS:
                a, b = widen(a, dtype), widen(b, dtype)
            relation(a, b, out=out)

        return step(compare, new(int1, *self.shape), [self, _source(other, dtype)])

    def __lt__(self, other: Value | float) -> Value:
        return self._compare(np.less, other)

    def __gt__(self, other: Value | float) -> Value:
        return self._compare(np.greater, other)

    def __ge__(self, other: Value | float) -> Value:
        return self._compare(np.greater_equal, other)

    def equals(self, other: Value | float) -> Value:
        return self._compare(np.equal, other)


Number = float | Operand | np.ndarray[Any, Any]
"""A constant, the call's scalar operand, or what `scalar` has made of either."""


def scalar(
    number: Number, dtype: DataType, change: Callable[[float], float] | None = None
) -> Array:
    """An instruction's scalar operand: `number`, after the scalar unit has applied `change`."""
    if isinstance(number, np.ndarray):
        return number
    cell = np.zeros((), dtype.storage)

    def load(value: float) -> None:
        cell[()] = dtype.encode(change(value) if change else value)

    if isinstance(number, Operand):
        Recording.current.loaders.append(load)
    else:
        load(number)
    return cell


def _source(value: Value | Number, dtype: DataType) -> Value | Array:
    return value if isinstance(value, Value) else scalar(value, dtype)


def new(dtype: DataType, *shape: int) -> Value:
    """Room for an intermediate value."""
    layout = layout_of(shape, _PREDICATE if dtype is int1 else dtype.storage)
    area = None if dtype is int1 else Recording.current.area
    return Value(Storage(None, layout.nbytes, area), dtype, layout)


def repeats(out: Value, *sources: Value | Array) -> int:
    """The repeats of an instruction on these operands. Unless all are dense, a row starts one."""
    layouts = [each.layout for each in (out, *sources) if isinstance(each, Value)]
    size, shape = max([each.itemsize for each in layouts]), out.shape
    dense = all(each.flags.c_contiguous and each.shape == shape for each in layouts)
    row = prod(shape) if dense else shape[-1]
    return row and prod(shape) // row * -(-row * size // REPEAT)


def step(
    op: Op,
    out: Value,
    sources: Sequence[Value | Array],
    flow: Flow = elementwise,
    *,
    rate: float = 1,
    cycles: float | None = None,
    passes: int = 1,
) -> Value:
    """Add a step. Unless its `cycles` are given, it takes `rate` of them for each repeat."""
    recording = Recording.current
    if out.layout.size:
        cycles = rate * repeats(out, *sources) if cycles is None else cycles
        recording.parts.append(Part(op, out, sources, flow, cycles, passes * recording.rounds))
    return out


@cache
def _work(name: str, dtype: DataType, tensors: int, scalars: int, adjacent: bool, _: Arch) -> Work:
    return work_of(ROWS[name], bool(scalars), [dtype] * (1 + tensors), adjacent)


def _apply(name: str, dtype: DataType, *sources: Value | Array) -> Value:
    """A row of the table of element-wise instructions. Its sources are broadcast together."""
    values = [each for each in sources if isinstance(each, Value)]
    assert all(each.dtype is dtype for each in values), f"the sources of {name} have one type"
    shape = values[0].shape
    if values[-1].shape != shape:
        shape = np.broadcast_shapes(shape, values[-1].shape)
        sources = tuple(values := [each.expand(*shape) for each in values])
    adjacent = all(each.layout.strides[-1] == dtype.size for each in values)
    work = _work(name, dtype, len(values), len(sources) - len(values), adjacent, running.core.arch)
    return step(work.op, new(dtype, *shape), sources, rate=work.cycles)


def filled(number: Number, dtype: DataType, *shape: int) -> Value:
    return step(assign, new(dtype, *shape), [scalar(number, dtype)])


def where(condition: Value, a: Value | Number, b: Value | Number) -> Value:
    """`a` where the predicate holds and otherwise `b`, of which one may be a number."""
    dtype = next(each.dtype for each in (a, b) if isinstance(each, Value))
    sources = [condition, _source(a, dtype), _source(b, dtype)]
    return step(blend, new(dtype, *condition.shape), sources)


def polynomial(x: Value, *coefficients: float) -> Value:
    """By Horner's rule, from the highest power down. A last coefficient of 0 is not added."""
    first, *middle, last = coefficients
    total = x if first == 1 else x * first
    for coefficient in middle:
        total = (total + coefficient) * x
    return total + last if last else total
