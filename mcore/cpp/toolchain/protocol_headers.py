"""The C++ side of cpp/protocol."""

import ctypes
from collections.abc import Iterator
from enum import IntEnum
from typing import Any

# Each module adds its classes to `shared.HEADERS`.
from mcore.cpp.protocol import (  # noqa: F401
    grants,
    jobs,
    lane_history,
    launches,
    messages,
    shared,
    simt,
    vector_unit,
)


def headers() -> dict[str, str]:
    """The text for each file name, in an order that does not depend on that of the imports."""
    return {
        f"mcore/protocol/{name}.h": _header(shared.HEADERS[name]) for name in sorted(shared.HEADERS)
    }


def _header(classes: list[Any]) -> str:
    # A file name in angle brackets keeps these lines out of the user's source and call stacks.
    lines = ["#pragma once", '#line 1 "<generated from cpp/protocol>"', "namespace mcore {"]
    for cls in classes:
        lines += _definition(cls)
    return "\n".join([*lines, "}", ""])


def _definition(cls: Any) -> Iterator[str]:
    name = cls.__name__
    if issubclass(cls, IntEnum):
        members = ", ".join(f"{word} = {each.value}" for word, each in cls.__members__.items())
        yield f"enum class {name} {{ {members} }};"
    elif issubclass(cls, ctypes.Array):
        item = {ctypes.c_char: "char", ctypes.c_int64: "int64_t"}.get(
            cls._type_, cls._type_.__name__
        )
        yield f"using {name} = {item}[{cls._length_}];"
    elif issubclass(cls, ctypes.Structure):
        yield _struct(cls)
        # A field whose C++ and ctypes types differ in size would shift all that follow it.
        for field in cls.__annotations__:
            yield f"static_assert(sizeof({name}::{field}) == {getattr(cls, field).size});"
    else:
        yield _struct(cls)
        yield f"inline void put(Message& message, const {name}& value) {{"
        yield f'  message.record("{cls.__module__}:{name}", {len(cls._fields)});'
        yield from (f"  put(message, value.{field});" for field in cls._fields)
        yield "}"


def _struct(cls: type) -> str:
    members, bare, fields = "", "", list(cls.__annotations__)
    overlay, variable, *names = getattr(cls, "_overlay_", "").split() or ["", "", *fields]
    for field, name in zip(fields, names):
        cpp, *notes = cls.__annotations__[field].__metadata__
        initial = f" = {notes[1]}" if len(notes) > 1 else ""
        members, bare = f"{members} {cpp} {name}{initial};", f"{bare} {cpp} {field};"
    if not overlay:
        return f"struct {cls.__name__} {{{members} }};"
    both = f"union {{ struct {{{bare} }}; {overlay} {variable}{{}}; }};"
    return f"struct {overlay} {{{members} }}; struct {cls.__name__} {{ {both} }};"
