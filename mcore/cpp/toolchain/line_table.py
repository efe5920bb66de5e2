"""Which line of the user's source each address of a library comes from."""

import functools
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from mcore.cpp.toolchain import cache
from mcore.cpp.toolchain.syntax import collapsed

_OURS = str(Path(__file__).parents[1])
_HIDDEN = re.compile(
    r"mcore::Launched|aclrtlaunch_"
    r"|\b(\w+)(?:<.*>)?::(?:\1|operator=)\((?:.*::)?\1(?:<.*>)?(?: const&|&&)\)$"
)
"""Functions that stacks leave out: a launch's lambda, and those that copy a struct."""
_LIBRARIES = re.compile(r"/include/(?:c\+\+/|python3)|/torch/include/")

Line = tuple[str, int, str]
"""A file, a line's number and a function."""


def read(
    library: Path, tool: Callable[[Sequence[str | Path], str], str]
) -> list[tuple[int, Line | None]]:
    """Each address at which the source line changes, and the line if it is the user's."""
    table = tool(["readelf", "--wide", "--debug-dump=decodedline", library], "")
    starts = sorted({int(found, 16) for found in re.findall(r" (0x[0-9a-f]+)\b", table)})
    answers = tool(["addr2line", "-afiC", "-e", library], "\n".join(map(hex, starts)))
    rows: list[tuple[int, Line | None]] = []
    for start, answer in zip(starts, re.split(r"(?m)^0x\w+\n", answers)[1:]):
        # A library's function that is always inlined comes first, and then its callers.
        lines = answer.split("\n")
        line = next(filter(None, map(frame, lines[::2], lines[1::2])), None)
        if not rows or rows[-1][1] != line:
            rows.append((start, line))
    return rows


def frame(function: str, place: str) -> Line | None:
    """What addr2line says of an address, if that is in the user's code."""
    found = re.fullmatch(r"(/.*):(\d+)( \(.*\))?", place)
    if found and _is_users(found[1]) and not _HIDDEN.search(function):
        return _resolved(found[1]), int(found[2]), _bare(function)
    return None


@functools.cache
def _resolved(file: str) -> str:
    """A header that was found through a link in the cache is shown where it really is."""
    return os.path.realpath(file) if file.startswith(str(cache.root())) else os.path.normpath(file)


def _is_users(file: str) -> bool:
    """Generated text has a name in angle brackets. A compiler may bring its own C++ library."""
    is_library = file.startswith((_OURS, "/usr/include/")) or _LIBRARIES.search(file)
    return not (is_library or file.endswith(">"))


@functools.cache
def _bare(function: str) -> str:
    """A demangled name without its result, template arguments and parameters."""
    name = collapsed(function, "<(").removesuffix(" const").rstrip().rpartition(" ")[2]
    return re.sub(r"\boperator$", "operator()", name)
