"""What pyasc settles while compiling: constants, assertions and pasted C++."""

from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.findings import Fault
from mcore.numerics.formats import int16, int32
from mcore.operands.scalars import typed

__all__ = [
    "DEFAULT_C0_SIZE",
    "ONE_BLK_SIZE",
    "TOTAL_L0C_SIZE",
    "TOTAL_L1_SIZE",
    "ConstExpr",
    "inline",
    "property",
    "static_assert",
]

T_co = TypeVar("T_co", covariant=True)

# A parameter marked `ConstExpr[int]` holds an int, so type checkers must accept it as one.
if TYPE_CHECKING:
    _AnyValue = Any
else:
    _AnyValue = object


class ConstExpr(Generic[T_co], _AnyValue):  # type: ignore[misc]
    """Marks a parameter or a value as known when compiling, so that it stays a Python value.

    Inside a jit function it is its value.
    """

    value: T_co

    def __new__(cls, value: Any) -> Any:
        if running.active or isinstance(value, ConstExpr):
            return cls.unwrap(value) if running.active else value
        self = super().__new__(cls)
        self.value = value
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # An argument reaches a core still marked, whatever its parameter's annotation.
        return object.__new__, (ConstExpr,), vars(self)

    def __repr__(self) -> str:
        return f"ConstExpr({self.value!r})"

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    @staticmethod
    def unwrap(obj: Any) -> Any:
        return obj.value if isinstance(obj, ConstExpr) else obj


class Property(Enum):
    """A constant of the chip's library, in bytes. `property` gives its value."""

    DEFAULT_C0_SIZE = 0
    ONE_BLK_SIZE = 1
    TOTAL_L1_SIZE = 2
    TOTAL_L0C_SIZE = 3


DEFAULT_C0_SIZE, ONE_BLK_SIZE, TOTAL_L1_SIZE, TOTAL_L0C_SIZE = Property


def property(prop: Property) -> Any:
    """The value of a constant such as `asc.ONE_BLK_SIZE`, as a typed scalar."""
    chip = running.core.chip
    if prop is TOTAL_L1_SIZE:
        return typed(chip.l1_bytes - chip.arch.l1_message_bytes)
    if Property(prop) is TOTAL_L0C_SIZE:
        return typed(chip.l0c_bytes)
    return typed(BLOCK, int16 if prop is ONE_BLK_SIZE else int32)


def static_assert(test: bool, message: str | None = None) -> None:
    if not ConstExpr.unwrap(test):
        raise AssertionError(message or "a static_assert failed")


def inline(code: str, args: Any = None, before_function: bool = False) -> None:
    """pyasc pastes `code` into its C++. Only comments and `#include` lines can be honoured here."""
    for line in map(str.strip, code.splitlines()):
        if line and not line.startswith(("//", "#include")):
            raise Fault("unsupported", f"inline C++ is not emulated: {line}")
