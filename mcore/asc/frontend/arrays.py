"""Small arrays, whose numbers are Python's on the host and typed scalars inside a kernel."""

import warnings
from collections.abc import Iterable, Iterator
from operator import index as as_index
from typing import Any

from mcore.core.core import running
from mcore.dispatch.overloads import plain
from mcore.findings import Fault, Finding, KernelWarning
from mcore.numerics.formats import DataType
from mcore.operands.scalars import CLASSES, assigned, typed

__all__ = ["array"]


def held(value: Any, dtype: DataType, name: str) -> Any:
    """`value` as a variable of type `dtype` holds it."""
    if running.active:
        return value if type(value) is CLASSES[dtype] else assigned(value, dtype)
    value = plain(value)
    if not isinstance(value, int if dtype.is_int() else int | float):
        raise TypeError(f"{name} is {dtype}, and cannot be {value!r}")
    result = dtype.convert(value)
    if dtype.is_signed() and result != value:
        message = f"{value} does not fit {name}, which is {dtype}, and wraps to {result}"
        warnings.warn(KernelWarning(Finding("scalar", message)), stacklevel=4)
    return result


class Array:
    """A fixed number of scalars of one type."""

    def __init__(self, dtype: DataType, values: Iterable[Any]) -> None:
        self.dtype = dtype
        self._values = [v if v is None else held(v, dtype, "an element") for v in values]

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Any:
        value = self._values[self._inside(index)]
        if value is None:
            running.core.report("uninitialised", f"element {index} of an array was never set")
            return typed(self.dtype.convert(0), self.dtype)
        return value

    def __setitem__(self, index: int, value: Any) -> None:
        self._values[self._inside(index)] = held(value, self.dtype, "an element")

    def _inside(self, index: int) -> int:
        position = as_index(index)
        if not 0 <= position < len(self._values):
            message = f"index {position} is outside an array of {len(self)} elements"
            raise Fault("out-of-bounds", message) if running.active else IndexError(message)
        return position

    def __reduce__(self) -> tuple[Any, ...]:
        return Array, (self.dtype, self._values)

    def __repr__(self) -> str:
        return f"array({self.dtype}, {self._values})"


def array(dtype: DataType, length_or_values: int | Iterable[Any], fill_value: Any = None) -> Array:
    """An array on the scalar unit's stack, from its values, or its length and one value for all."""
    if isinstance(length_or_values, Iterable):
        if fill_value is not None:
            raise TypeError("array takes its values or a fill_value, not both")
        return Array(dtype, length_or_values)
    if length_or_values < 1:
        raise ValueError(f"an array has at least one element, not {length_or_values}")
    return Array(dtype, [fill_value] * as_index(length_or_values))
