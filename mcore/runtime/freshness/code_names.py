"""What a function's bytecode looks up outside itself: globals, their attributes and imports."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dis import get_instructions, opmap
from importlib.util import resolve_name
from types import CodeType


def _opcodes(*names: str) -> set[int]:
    return {opmap[name] for name in names if name in opmap}


_CACHE, _EXTENDED, _IMPORT = opmap["CACHE"], opmap["EXTENDED_ARG"], opmap["IMPORT_NAME"]
_GLOBALS = _opcodes("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_GLOBALS |= _opcodes("STORE_GLOBAL", "DELETE_GLOBAL")
_ATTRIBUTES = _opcodes("LOAD_ATTR", "LOAD_METHOD")
_FLAGGED = _opcodes("LOAD_GLOBAL", "LOAD_ATTR" if sys.version_info >= (3, 12) else "")
"""The opcodes whose argument has a flag in its lowest bit."""


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def dotted_names(code: CodeType) -> set[tuple[str, ...]]:
    """Each use of a global with the attributes that follow it, such as ("np", "linalg", "norm").

    `dis` would take ten times as long, on the way to every first launch.
    """
    uses: list[list[str]] = []
    dotted, high = False, 0
    for operation, argument in zip(code.co_code[::2], code.co_code[1::2]):
        if operation == _CACHE:
            continue
        if operation == _EXTENDED:
            high = (high | argument) << 8
            continue
        if operation in _GLOBALS:
            uses.append([])
        dotted = operation in _GLOBALS or (dotted and operation in _ATTRIBUTES)
        if dotted:
            uses[-1].append(code.co_names[(high | argument) >> (operation in _FLAGGED)])
        high = 0
    return set(map(tuple, uses))


def imports(code: CodeType, package: str | None) -> Iterator[str]:
    """The modules that `code` imports, and the packages at their top."""
    if _IMPORT not in code.co_code[::2]:
        return
    instructions = [each for each in get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for level, each in zip(instructions, instructions[2:]):
        if each.opcode == _IMPORT:
            with suppress(ImportError):
                name = resolve_name("." * level.argval + each.argval, package)
                yield from (name, name.partition(".")[0])
