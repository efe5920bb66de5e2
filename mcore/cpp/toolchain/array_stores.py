"""Which of a library's checks of an array's index stand before a store to that element.

The compiler's hook for a bad index does not say what the code then does. Its line table does. The
check is placed at the subscript's closing bracket, a load of the element there or at its member,
and a store at its assignment operator, which comes later in the line only if the element is the
target.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from pathlib import Path

from mcore.cpp.toolchain.inspection import calls
from mcore.cpp.toolchain.line_table import Line

_CHECK = "__ubsan_handle_out_of_bounds"
_LOAD, _STORE = (re.compile(f"__tsan_(volatile_)?{kind}").match for kind in ("read", "write"))
_OPCODE = re.compile(r"column to (\d+)|to (0x[0-9a-f]+)( and)?|(Copy)|End of Sequence")
"""Those that set the column or the address, add a row, or start afresh."""


def find(
    library: Path,
    lines: Sequence[tuple[int, Line | None]],
    tool: Callable[[Sequence[str | Path], str], str],
) -> set[int]:
    """The places of those checks' calls. `lines` is the library's line table."""
    called, starts = calls(library), [start for start, _ in lines]
    candidates = []
    for first, (check, name) in enumerate(called):
        if name == _CHECK:
            last = first + 1
            while last < len(called) and (_LOAD(called[last][1]) or called[last][1] == _CHECK):
                last += 1
            if last < len(called) and _STORE(called[last][1]):
                store = called[last][0]
                line, other = (lines[bisect_right(starts, at) - 1][1] for at in (check, store))
                loads = [at for at, hook in called[first:last] if _LOAD(hook)]
                candidates += [(check, loads, store)] if line and line == other else []
    if not candidates:
        return set()
    column = _columns(tool(["readelf", "--wide", "--debug-dump=rawline", library], ""))
    return {
        check
        for check, loads, store in candidates
        if column(check) < column(store)
        # `++` loads the element, and stands right after it.
        and not any(column(check) <= column(load) < column(store) - 1 for load in loads)
    }


def _columns(table: str) -> Callable[[int], int]:
    """The column that each address comes from, given readelf's listing of the line table."""
    columns, address, column = {0: 0}, 0, 0
    for new_column, new_address, is_special, is_copy in _OPCODE.findall(table):
        if new_address:
            address = int(new_address, 16)
        elif not is_copy:
            column = int(new_column or 0)
        if is_special or is_copy:
            columns[address] = column
    starts = sorted(columns)
    return lambda address: columns[starts[bisect_right(starts, address) - 1]]
