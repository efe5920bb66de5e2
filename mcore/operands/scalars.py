"""Run-time scalars, which have a C type and follow pyasc's arithmetic rather than Python's.

Both operands take the type of the leftmost typed one. Integers wrap, and their `/`, `//` and `%`
truncate towards zero. Where that changes a value, the kernel gets a `scalar` warning.
"""

import builtins
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.core.dry_run import UNKNOWN
from mcore.numerics.formats import DataType, float32, int1, int8, int32, int64

__all__ = ["ceildiv", "number", "range", "static_range"]

_Binary = Callable[[Any, Any], Any]

_SMALL = (1 << 30) - 1
_REAL = int, float


class Scalar:
    """A number and its type. There is a subclass for each type."""

    __slots__ = ("key",)
    __array_priority__ = 100
    dtype: ClassVar[DataType]
    key: Any
    """The value, as a Python number."""

    def cast(self, dtype: DataType) -> Any:
        return typed(dtype.convert(self.key), dtype)

    def __int__(self) -> int:
        return int(self.key)

    def __float__(self) -> float:
        return float(self.key)

    def __bool__(self) -> bool:
        return bool(self.key)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.key, digits)

    def __pos__(self) -> Any:
        return self

    def __neg__(self) -> Any:
        return _result(type(self), -self.key)

    def __abs__(self) -> Any:
        return _result(type(self), abs(self.key))

    def __repr__(self) -> str:
        return repr(self.key)

    def __format__(self, spec: str) -> str:
        return format(self.key, spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return typed, (self.key, self.dtype)


def _warn(message: str, fix: str) -> None:
    if running.active:
        running.core.report("scalar", message, help=fix)


def _convert(value: Any, dtype: DataType) -> Any:
    """An implicit conversion, reported if an integer type changes the value."""
    converted = dtype.convert(value)
    if converted != value and dtype.is_int():
        if not isinstance(value, int):
            fix = "the leftmost typed operand decides the type; use .cast(asc.float32) on it"
            _warn(f"{value} becomes the {dtype} {converted}", fix)
        elif dtype.is_signed():
            fix = "use a wider type, as in .cast(asc.int64) or an np.int64 argument"
            _warn(f"{value} does not fit {dtype} and wraps to {converted}", fix)
    return converted


def _result(cls: type[Scalar], value: Any) -> Scalar:
    result = cls()
    result.key = _convert(value, cls.dtype)
    return result


def _operand(value: Any, dtype: DataType) -> Any:
    if isinstance(value, Scalar):
        value = value.key
    elif isinstance(value, np.generic):
        value = value.item()
    return _convert(value, dtype) if isinstance(value, _REAL) else NotImplemented


def _quotient(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _true_quotient(a: int, b: int) -> int:
    if a % b:
        _warn(
            f"/ on integers truncates, so {a} / {b} is {_quotient(a, b)}",
            "write // if that is meant, or else use .cast(asc.float32) first",
        )
    return _quotient(a, b)


def _power(a: int, b: int) -> int:
    power: int = a ** abs(b)
    return power if b >= 0 else _true_quotient(1, power)


def _remainder(a: int, b: int) -> int:
    return a % abs(b) if a >= 0 else -(-a % abs(b))


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


_COMMON: dict[str, _Binary] = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_FLOAT = _COMMON | {"truediv": _divide, "floordiv": _divide, "mod": math.fmod, "pow": math.pow}
_INTEGER = _COMMON | {"truediv": _true_quotient, "floordiv": _quotient, "mod": _remainder}
_INTEGER |= {name: getattr(operator, f"__{name}__") for name in ("and", "or", "xor")}
_INTEGER |= {"lshift": operator.lshift, "rshift": operator.rshift, "pow": _power}


def _integer_method(cls: type[Scalar], function: _Binary) -> _Binary:
    dtype = cls.dtype
    # CPython is quickest at comparing small integers, and the others take the general path.
    lo, hi = max(dtype.integers[0], -_SMALL), min(dtype.integers[-1], _SMALL)

    def method(self: Scalar, other: Any) -> Any:
        if type(other) is cls:
            other = other.key
        elif not (type(other) is int and lo <= other and other <= hi):
            other = _operand(other, dtype)
            if other is NotImplemented:
                return other
        value = function(self.key, other)
        result = cls()
        result.key = value if lo <= value and value <= hi else _convert(value, dtype)
        return result

    return method


def _float_method(cls: type[Scalar], function: _Binary) -> _Binary:
    dtype, convert = cls.dtype, cls.dtype.convert

    def method(self: Scalar, other: Any) -> Any:
        if type(other) is cls:
            other = other.key
        else:
            other = convert(other) if type(other) is float else _operand(other, dtype)
            if other is NotImplemented:
                return other
        result = cls()
        result.key = convert(function(self.key, other))
        return result

    return method


def _reflected(function: _Binary) -> _Binary:
    commutes = function in (operator.add, operator.mul)
    return function if commutes else lambda a, b: function(b, a)


class _Truth(int):
    """The result of comparing typed scalars: as quick to test as a bool, but it can be cast."""

    dtype = int1

    def cast(self, dtype: DataType) -> Any:
        return typed(dtype.convert(int(self)), dtype)

    def __repr__(self) -> str:
        return repr(bool(self))


_FALSE, _TRUE = _Truth(0), _Truth(1)


def _comparison(cls: type[Scalar], function: _Binary) -> _Binary:
    is_int = cls.dtype.is_int()

    def method(self: Scalar, other: Any) -> Any:
        if type(other) is cls:
            other = other.key
        elif not (type(other) is int and is_int):
            other = _operand(other, cls.dtype)
            if other is NotImplemented:
                return other
        return _TRUE if function(self.key, other) else _FALSE

    return method


class _Classes(dict[DataType, type[Scalar]]):
    def __missing__(self, dtype: DataType) -> type[Scalar]:
        cls: Any = type(
            dtype.name, (Scalar,), {"__slots__": (), "dtype": dtype, "__module__": __name__}
        )
        method, functions = (
            (_integer_method, _INTEGER) if dtype.is_int() else (_float_method, _FLOAT)
        )
        for name, function in functions.items():
            setattr(cls, f"__{name}__", method(cls, function))
            setattr(cls, f"__r{name}__", method(cls, _reflected(function)))
        for name in ("eq", "ne", "lt", "le", "gt", "ge"):
            setattr(cls, f"__{name}__", _comparison(cls, getattr(operator, name)))
        cls.__hash__ = lambda self: hash(self.key)
        if dtype.is_int():
            cls.__index__ = lambda self: self.key
            cls.__invert__ = lambda self: typed(dtype.convert(~self.key), dtype)
            cls.__divmod__ = lambda self, other: (self // other, self % other)
            cls.__rdivmod__ = lambda self, other: (other // self, other % self)
            cls.ceildiv = method(cls, lambda a, b: _quotient(a + b - 1, b))
        return self.setdefault(dtype, cls)


CLASSES = _Classes()
Int32 = CLASSES[int32]
_DEFAULT_TYPES: dict[type, DataType] = {bool: int8, int: int32, float: float32}


def typed(value: Any, dtype: DataType = int32) -> Any:
    """A scalar from a value that `dtype` can already hold."""
    if value is UNKNOWN:
        return value
    result = CLASSES[dtype]()
    result.key = value
    return result


def run_time(value: Any) -> Any:
    """What a value becomes on entering or leaving a jit function. Only numbers change."""
    dtype = _DEFAULT_TYPES.get(type(value))
    if dtype is None:
        if not isinstance(value, np.generic):
            return value
        dtype = int8 if isinstance(value, np.bool_) else DataType(value.dtype.name)
        value = value.item()
    return _result(CLASSES[dtype], value)


def number(value: Any, dtype: DataType) -> Any:
    """A run-time scalar of the given type."""
    return value if value is UNKNOWN else typed(dtype.convert(_operand(value, dtype)), dtype)


def assigned(value: Any, dtype: DataType) -> Any:
    """What a variable of type `dtype` holds after `value` is assigned to it."""
    converted = value if value is UNKNOWN else _operand(value, dtype)
    if converted is NotImplemented:
        raise TypeError(f"{value!r} is not a number")
    return typed(converted, dtype)


def ceildiv(x: Any, y: Any) -> Any:
    """`x / y` rounded up, computed as `(x + y - 1) / y`."""
    return (x + y - 1) // y


class range:
    """`range` with an int32 counter, which is what `range` means inside a jit function.

    The counter is an int64 if a bound is too large for that.
    """

    __slots__ = ("_class", "_values")

    def __init__(self, *bounds: Any) -> None:
        self._values = values = builtins.range(*bounds)
        fits = -(1 << 31) <= values.start < 1 << 31 and -(1 << 31) <= values.stop <= 1 << 31
        self._class = Int32 if fits else CLASSES[int64]

    def __iter__(self) -> Iterator[Any]:
        cls = self._class
        for value in self._values:
            counter = cls()
            counter.key = value
            yield counter

    def __len__(self) -> int:
        return len(self._values)

    def __contains__(self, value: Any) -> bool:
        return getattr(value, "key", value) in self._values

    def __getitem__(self, index: Any) -> Any:
        item = self._values[index]
        if isinstance(item, builtins.range):
            return range(item.start, item.stop, item.step)
        return typed(item, self._class.dtype)


unrolled_passes = BlockLocal(list[int | None])
"""The counter of each `static_range` that is running, outermost first."""


def static_range(*bounds: Any) -> Iterator[int]:
    """A loop that pyasc unrolls, whose counter stays a Python int."""
    # Each pass is a call site of its own, for what is allocated by site.
    passes = unrolled_passes.get() if running.active else []
    passes.append(None)
    try:
        for value in builtins.range(*bounds):
            passes[-1] = value
            yield value
    finally:
        passes.pop()
