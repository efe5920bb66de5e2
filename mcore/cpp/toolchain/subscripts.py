"""What a source does with each element whose index the compiler checks.

The hook for a bad index says only where the subscript stands. The compiler's intermediate code,
GIMPLE, says the rest. For `++a[i]` it reads, with the places shortened:

    [4:30] .UBSAN_BOUNDS (0B, i.0, 3);
    [4:30] _1 = [4:30] a[i.0];
    [4:25] _2 = _1 + 1;
    [4:25] [4:30] a[i.0] = _2;
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

_CHECK = re.compile(r"\s*\[(.+)\] \.UBSAN_BOUNDS \(0B, (.+), (?:(\d+)|\S+)\);")
_POSITION = re.compile(r":\d+(?::\d+)?\]")
_ASSIGNMENT = re.compile(r" =(?:\{v\})? ")
_MEMBER = r"(?:(?<!\bthis)->|\bMEM\b.*\]\.)[\w.]+"
"""`MEM[(struct S *)p].data` is how GIMPLE spells a member behind a cast."""
_SIZE = re.compile(r"\[(\d+|\*)\]")


def flag(listing: Path) -> str:
    """The option that has the compiler write its GIMPLE to a file."""
    return f"-fdump-tree-gimple-lineno={listing}"


@dataclass
class Subscripts:
    """A place is `file:line:column`. An array is a type as the hook spells it: `'int [3][4]'`."""

    stores: set[tuple[str, int | None]] = field(default_factory=set)
    """Each store's place, and the highest index that it allows, if that is a constant. All the
    subscripts of a macro have one place, so that index tells their arrays apart."""
    members: set[str] = field(default_factory=set)
    """The places that index a member through a pointer other than `this`."""

    def read(self, listing: Path) -> None:
        # The checks of one function, by line and column. A function may have thousands.
        checks = defaultdict[str, set[tuple[str, str, int | None]]](set)
        for line in listing.read_text(errors="replace").splitlines():
            if line == "}":  # The end of a function.
                checks.clear()
            elif check := ".UBSAN_BOUNDS" in line and _CHECK.match(line):
                place, index, highest = check[1], f"[{check[2]}]", check[3]
                position = _POSITION.findall(f"{place}]")[-1]
                checks[position].add((place, index, int(highest) if highest else None))
            elif checks and line.count("[") > 2:
                for position in set(_POSITION.findall(line)):
                    for each in checks.get(position, ()):
                        self._note(line, *each)

    def _note(self, statement: str, place: str, index: str, highest: int | None) -> None:
        if index not in statement or f"[{place}]" not in statement:
            return
        target, *values = _ASSIGNMENT.split(statement)
        if values and index in target and f"[{place}]" in target:
            self.stores.add((place, highest))
        if re.search(_MEMBER + re.escape(index), statement):
            self.members.add(place)

    def is_store(self, place: str, array: str) -> bool:
        size = _size(array)
        # A struct is assigned through its address, which may be one past the end.
        bounds = (None,) if size is None else (size - 1, size)
        return any((place, highest) in self.stores for highest in bounds)

    def is_open_ended(self, place: str, array: str) -> bool:
        """Whether it may be C's idiom of a member `data[1]` that stands for all that follows."""
        return _size(array) in (0, 1) and place in self.members


def _size(array: str) -> int | None:
    size = _SIZE.search(array)
    return int(size[1]) if size and size[1] != "*" else None
