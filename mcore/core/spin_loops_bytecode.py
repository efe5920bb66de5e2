"""What can be told of the loops of a running Python function that has no source file."""

import dis
import sys
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from mcore.core.stack import outwards
from mcore.findings import Frame


class Outline(NamedTuple):
    loops: bool
    while_lines: set[int | None]
    """The lines that some `while` repeats."""
    names: tuple[str, ...]
    """The globals and attributes that the function uses."""


def outline_of(frame: Frame) -> Outline:
    """A frame that is not among the present callers is not Python, and may hold any loop."""
    for caller, line in outwards(sys._getframe(), None):
        if (caller.f_code.co_filename, line, caller.f_code.co_name) == frame:
            return _outline(caller.f_code)
    return Outline(True, set(), ())


@lru_cache(64)
def _outline(code: CodeType) -> Outline:
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    jumps = [each for each in instructions if "JUMP_BACKWARD" in each.opname]
    while_lines: set[int | None] = set()
    for jump in jumps:
        turn = [each for each in instructions if jump.argval <= each.offset <= jump.offset]
        if turn[0].opname != "FOR_ITER":
            while_lines.update(each.positions.lineno for each in turn if each.positions)
    return Outline(bool(jumps), while_lines, code.co_names)
