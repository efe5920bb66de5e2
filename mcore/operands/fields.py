"""The annotations of instruction parameters, and the records that group them.

An integer's annotation names its C type. A value that does not fit is reported, and then wraps as
it would on the chip.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import copysign
from operator import attrgetter
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, dataclass_transform, get_origin

import numpy as np

from mcore.findings import Fault

T = TypeVar("T")

_FLOATS = float, np.floating

U8 = Annotated[int, "uint8_t"]
U16 = Annotated[int, "uint16_t"]
U32 = Annotated[int, "uint32_t"]
U64 = Annotated[int, "uint64_t"]
I8 = Annotated[int, "int8_t"]
I16 = Annotated[int, "int16_t"]
I32 = Annotated[int, "int32_t"]
I64 = Annotated[int, "int64_t"]
"""A dict after the C type, such as `{A5: "int64_t"}`, replaces it on those architectures."""

Element = Annotated[float, "element"]
"""A number of the tensor's element type that is part of an instruction's description."""

Template = Annotated[T, "template"]
"""A parameter that C++ passes in angle brackets."""


class Operand:
    """A scalar operand, such as the factor of `muls`.

    It may change on every call without a new plan, so a planner sees only this placeholder. The
    value reaches the instruction's `op` through `Instruction.scalar`.
    """


class Record:
    """The base of the classes that `record` makes."""

    __hash__ = None  # type: ignore[assignment]
    __dataclass_fields__: dict[str, Any]
    key: tuple[object, ...]

    def idle_fields(self) -> tuple[str, ...]:
        """The fields that the values of others leave without effect."""
        return ()

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self.__dataclass_fields__)
        return f"{type(self).__name__}({fields})"


@dataclass_transform()
def record(cls: type[T]) -> type[T]:
    """Make a subclass of `Record` a writable dataclass. Its fields are in C++ order."""
    made: Any = dataclass(eq=False, repr=False, match_args=False)(cls)
    values: Callable[[Any], Any] = attrgetter("__class__", *made.__dataclass_fields__)
    fields = enumerate(made.__dataclass_fields__.values(), 1)
    special = [position for position, field in fields if _needs_exact_key(field.type)]

    def exact(self: Record) -> tuple[object, ...]:
        key = [*values(self)]
        for position in special:
            key[position] = exact_key(key[position])
        return tuple(key)

    made.key = property(exact if special else values)
    return cls


def _needs_exact_key(annotation: Any) -> bool:
    """Whether values of this type cannot stand in a key as they are."""
    if get_origin(annotation) in (Union, UnionType):
        return any(map(_needs_exact_key, annotation.__args__))
    kind = getattr(annotation, "__origin__", annotation)
    return kind is float or (isinstance(kind, type) and kind.__hash__ is None)


def exact_key(value: Any) -> object:
    """A key that can be hashed, that tells -0.0 from 0.0, and that a NaN equals."""
    if type(value) is list:
        return tuple(value)
    key = getattr(value, "key", value)
    if isinstance(key, _FLOATS) and (key != key or (key == 0 and copysign(1, key) < 0)):
        return float(key).hex()
    return repr(key) if type(key) is complex else key


def within(name: str, value: int, lo: int, hi: int) -> None:
    """Refuse a parameter outside the range that the hardware documents."""
    if not lo <= value <= hi:
        raise Fault("parameter", f"{name} is {value}, outside its range of {lo} to {hi}")
