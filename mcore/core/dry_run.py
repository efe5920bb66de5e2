"""What a kernel reads from memory in a run without arithmetic."""

import math
from numbers import Real
from typing import Any, NoReturn

from mcore.findings import Fault


def refuse(*_: object) -> NoReturn:
    raise Fault(
        "unsupported",
        "the kernel's control flow or addresses depend on data, and this run computes none",
        help="time it with the arithmetic on, or pass the value as an argument",
        fatal=True,
    )


def skip(*_: object) -> None:
    """What stands in for arithmetic."""


class Unknown:
    """A value that was loaded without arithmetic.

    A kernel may compute with it, store it or pass it as an operand, but not branch or index by it.
    """

    key = math.nan
    __array_priority__ = 100
    __bool__ = __index__ = __int__ = __float__ = refuse

    def __hash__(self) -> int:
        refuse()

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return "unknown"


def _unchanged(self: Unknown, *_: object) -> Unknown:
    return self


_BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
for _name in _BINARY.split():
    setattr(Unknown, f"__r{_name}__", _unchanged)
for _name in f"{_BINARY} eq ne lt le gt ge pos neg abs invert round".split():
    setattr(Unknown, f"__{_name}__", _unchanged)
for _name in "cast", "ceildiv":
    setattr(Unknown, _name, _unchanged)
Real.register(Unknown)

UNKNOWN: Any = Unknown()
