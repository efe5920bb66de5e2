"""The routines' tiling structs and tilers in C++, and Python's answers to those tilers.

A C++ tiler sends a line with its name and its arguments as integers. The answer is a line of
integers too, or after a `!` the reason why there is none. include/mcore/host/tilers.h is the other
end, in a program and in an operator's host process alike.
"""

import ctypes
import inspect
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import cache
from importlib import import_module
from itertools import islice
from typing import Any

import numpy as np

from mcore.asc.adv import tilers
from mcore.asc.adv.tilers import structs
from mcore.asc.adv.tilers.cube_tiling import TCubeTiling
from mcore.asc.adv.tilers.movement import Formats, TopKMode
from mcore.asc.adv.tilers.reductions import ReducePattern
from mcore.asc.adv.tilers.sizes import Shape
from mcore.asc.adv.tilers.structs import Tiling
from mcore.cpp.bindings import spelling
from mcore.cpp.bindings.data_types import TYPES
from mcore.numerics.formats import DataType
from mcore.operands.shapes import DataFormat

ENUMS = ReducePattern, TopKMode
"""Those that host code passes too, which are therefore declared with the structs."""
_REFUSED: dict[type, list[str]] = {
    ReducePattern: ["R", *(("AR" * 5)[:n] for n in range(3, 10))]
    + [("RA" * 4)[:n] for n in range(3, 9)]
}
"""The members that follow ours in the toolkit. A source may name them, but no tiler takes them."""
STRUCTS: list[type[Tiling]] = [
    *(each for each in vars(structs).values() if each in Tiling.__subclasses__()),
    TCubeTiling,
]

_PARAMETERS = {
    Shape: "const ge::Shape&",
    Formats: "const Config&",
    DataType: "ge::DataType",
    int: "int64_t",
    bool: "bool",
}
_START = ["#pragma once", '#line 1 "<generated from tilers.py>"']


def struct_name(kind: type) -> str:
    return spelling.RENAMED.get(kind.__name__, kind.__name__)


def _fields(kind: type[Tiling]) -> Iterator[tuple[str, str, int]]:
    """Each field's C++ type, name and offset. No field is wider than one before it."""
    offset = 0
    for name, field in zip(kind.cpp_names, kind.struct_fields.values()):
        yield spelling.spelt(field.dtype), name, offset
        offset += field.dtype.size


def _members(kind: type[IntEnum]) -> list[str]:
    return [*kind.__members__, *_REFUSED.get(kind, ())]


def _plain_forms() -> list[str]:
    lines = ["#include <cstdint>", "namespace AscendC {", "#ifndef MCORE_BARE"]
    for each in ENUMS:
        lines.append(f"enum class {each.__name__} {{ {', '.join(_members(each))} }};")
    lines += "#endif", "namespace tiling {"
    for kind in STRUCTS:
        name, members = struct_name(kind), (f"{cpp} {n} = 0;" for cpp, n, _ in _fields(kind))
        lines += [
            f"struct {name} {{ {' '.join(members)} }};",
            f'constexpr auto mcore_struct_name(const {name}*) {{ return "{kind.__name__}"; }}',
        ]
    return [*lines, "}}"]


def _host_form(kind: type[Tiling]) -> list[str]:
    """A template, so that a source pays only for the structs that it uses.

    Programs take `sizeof` for the size of a buffer, so it is as large as the toolkit's class.
    """
    name = struct_name(kind)
    rows = "".join(f" MCORE_ROW({cpp}, {n})" for cpp, n, _ in _fields(kind))
    accessors = "".join(f" MCORE_ACCESSORS({cpp}, {n}, {at})" for cpp, n, at in _fields(kind))
    return [
        f"template <class = void> struct Mcore{name} : LibraryTiling {{",
        f'explicit Mcore{name}(void* at = nullptr) : LibraryTiling("{name}", at, {{{rows} }}) {{}}',
        f"Mcore{name}(std::initializer_list<int>) : Mcore{name}() {{}}{accessors}",
        f"char mcore_room[{16 * len(kind.cpp_names)}]; }};",
        f"using {name} = Mcore{name}<>;",
    ]


def _declarations(name: str, function: Callable[..., Any]) -> Iterator[str]:
    signature = inspect.signature(function)
    result, before, after = signature.return_annotation, list[str](), list[str]()
    for each in signature.parameters.values():
        cpp = _PARAMETERS.get(each.annotation) or each.annotation.__name__
        cpp = "const Tiling&" if cpp.endswith("Tiling") else cpp
        default = "" if each.default is each.empty else f" = {spelling.spelt(each.default)}"
        (after if each.kind is each.KEYWORD_ONLY else before).append(f"{cpp} {each.name}{default}")
    call = f'mcore::Tiler("{name}")({", ".join(signature.parameters)})'
    if result in (int, bool):
        cpp, outs, body = "uint32_t" if result is int else "bool", [], f"{call}.number()"
    elif issubclass(result, Tiling):
        cpp, outs, body = "bool", ["Tiling& out"], f"{call}.fill(out)"
    else:
        cpp, outs, body = (
            "bool",
            ["uint32_t& first", "uint32_t& second"],
            f"{call}.fill(first, second)",
        )
    if name in spelling.TILERS_OF_A_PLATFORM:
        before.insert(0, "const platform_ascendc::PlatformAscendC&")
    parameters = ", ".join([*before, *outs, *after])
    deduced = next((each for each in ("Tiling", "Config") if f"{each}&" in parameters), "= void")
    for spelt in spelling.tiler_names(name):
        yield f"template <class {deduced}> {cpp} {spelt}({parameters}) {{ return {body}; }}"


def headers() -> dict[str, str]:
    """The text for each file name."""
    usings = f"using {', '.join(f'AscendC::tiling::{struct_name(each)}' for each in STRUCTS)};"
    functions = [line for item in tilers.functions().items() for line in _declarations(*item)]
    host = [line for kind in STRUCTS for line in _host_form(kind)]
    files = {
        "tiling_structs": _plain_forms(),
        "kernel_tiling": [
            '#include "mcore/generated/tiling_structs.h"',
            f"{usings} namespace AscendC {{ {usings} }}",
        ],
        "tilers": ["namespace optiling {", *host, "}", "namespace AscendC {", *functions, "}"],
    }
    return {f"mcore/generated/{n}.h": "\n".join([*_START, *each, ""]) for n, each in files.items()}


def unpacked(kind: str, *words: int) -> Tiling:
    """A struct from its bytes, as words."""
    made = next(each for each in STRUCTS if each.__name__ == kind)
    return made.unpack(np.array(words, np.uint32).tobytes())


def _argument(kind: Any, numbers: Iterator[int]) -> Any:
    if kind is Shape:
        return list(islice(numbers, next(numbers)))
    if kind is Formats:
        return DataFormat(next(numbers)), DataFormat(next(numbers))
    if kind is DataType:
        number = next(numbers)
        return DataType(next(each.name for each in TYPES if each.number == number))
    if issubclass(kind, Tiling):
        return unpacked(kind.__name__, *islice(numbers, next(numbers)))
    assert issubclass(kind, int | IntEnum)
    number = next(numbers)
    if issubclass(kind, IntEnum) and len(kind) <= number < len(members := _members(kind)):
        raise ValueError(f"it takes {' and '.join(kind.__members__)}, not {members[number]}")
    return kind(number)


@cache
def _parameters(name: str) -> dict[str, Any]:
    listed = inspect.signature(tilers.functions()[name]).parameters.values()
    return {each.name: each.annotation for each in listed}


def answer(request: str) -> str:
    """As in the toolkit, a tiler says what it cannot tile, and its caller goes on."""
    name, *words = request.split()
    numbers = map(int, words)
    try:
        if name == "matmul_tiling":
            return " ".join(map(str, import_module("mcore.cpp.bindings.matmul").tiled(request)))
        arguments = {each: _argument(kind, numbers) for each, kind in _parameters(name).items()}
        result = tilers.functions()[name](**arguments)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        return f"!{spelling.tiler_names(name)[0]} cannot take its arguments: {error}"
    if isinstance(result, Tiling):
        result = np.frombuffer(result.pack(), np.uint32).tolist()
    return " ".join(str(int(each)) for each in np.ravel(result))


def answer_in(address: int, room: int) -> None:
    """Replace the request in a program's own memory by its answer."""
    text = answer(ctypes.string_at(address).decode()).encode()[: room - 1] + b"\0"
    ctypes.memmove(address, text, len(text))
