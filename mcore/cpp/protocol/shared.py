"""How a class is shared with C++.

A class marked `@in_header("x")` also exists in C++, in namespace `mcore`, for code that includes
"mcore/protocol/x.h". toolchain/protocol_headers.py writes those headers into the build cache.

| In Python | In C++ |
|---|---|
| `IntEnum` | An `enum class` |
| `ctypes.Array`, `ctypes.Structure` | The same bytes, for both sides to read and write in place |
| `NamedTuple` | A struct that may be an argument of `mcore::call`, and arrives as the tuple |
"""

import ctypes
from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

_Class = TypeVar("_Class", bound=type)

HEADERS: dict[str, list[Any]] = defaultdict(list)
"""The classes of each generated header, in order."""

# A field's annotation gives its type in Python and in C++. In a `Structure` it also gives the type
# in ctypes, which may be followed by an initial value for C++.
Bool = Annotated[bool, "bool", ctypes.c_bool]
Int = Annotated[int, "int64_t", ctypes.c_int64]
Unsigned = Annotated[int, "uint64_t", ctypes.c_uint64]


def in_header(name: str) -> Callable[[_Class], _Class]:
    def register(cls: Any) -> Any:
        if issubclass(cls, ctypes.Structure):
            fields = cls.__annotations__.items()
            cls._fields_ = [(field, annotation.__metadata__[1]) for field, annotation in fields]
        HEADERS[name].append(cls)
        return cls

    return register
