"""What the compiler says of a library's kernels: their parameters, and the cores that they need."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from typing import NamedTuple

from mcore.chip import BLOCK
from mcore.cpp.protocol.launches import ANY_KEY
from mcore.cpp.toolchain.layout import Layout
from mcore.cpp.toolchain.subscripts import Subscripts
from mcore.grid import KernelType

_NOT_A_TABLE = re.compile("mcore|^_ZZ?N7AscendC|^_Z(?:T|Z?N?St)")
"""The symbols of our headers, of classes' run-time information and of the C++ library."""
INSTRUCTION = -1
"""In place of a function's address: an instruction of the Python API."""


class Uses(Flag):
    """What a function does, with all that it calls."""

    NOTHING = 0
    CUBE = auto()
    """An instruction or a buffer that only a cube core has."""
    VECTOR = auto()
    UNKNOWN_BUFFER = auto()
    """A buffer whose position is a variable."""
    CORE_KIND = auto()
    """It asks which kind of core it is on."""
    OUTSIDE = auto()
    """A library's function or variable that is not known to keep to itself, such as `rand`."""


@dataclass(frozen=True)
class Entry:
    """A kernel."""

    labels: list[str]
    """What findings in a whole program call its arguments."""
    parameters: list[Layout]
    """Empty unless the build was asked for layouts."""
    structs: list[Layout]
    """The structs that it reads with a tiling macro."""
    declared: dict[int, str]
    """The kernel types that its source names, by tiling key or under `ANY_KEY`."""
    uses: Uses

    def explicit_type(self, tiling_key: int = 0) -> KernelType | None:
        """The type that a qualifier or a KERNEL_TASK_TYPE macro gives to that key, if any."""
        name = self.declared.get(tiling_key) or self.declared.get(ANY_KEY)
        if name and name not in KernelType.__members__:
            raise ValueError(f"mcore does not emulate the kernel type {name}")
        return KernelType[name] if name else None

    def kernel_type(self, tiling_key: int = 0) -> KernelType:
        """The explicit type, or else the one that its instructions imply, as on the chip."""
        if explicit := self.explicit_type(tiling_key):
            return explicit
        if Uses.CUBE | Uses.VECTOR in self.uses:
            return KernelType.MIX_AIC_1_2
        if Uses.UNKNOWN_BUFFER | Uses.CORE_KIND in self.uses:
            raise ValueError(
                "mcore cannot tell the kernel's type, since a LocalTensor's position is not a "
                "constant; state it with KERNEL_TASK_TYPE_DEFAULT"
            )
        return KernelType.AIC_ONLY if Uses.CUBE in self.uses else KernelType.AIV_ONLY


def joined(aic: Entry, aiv: Entry) -> Entry:
    """A kernel that may have a build for each kind of core. Each ignores the other's work."""
    if aic is aiv:
        return aiv
    uses = aic.uses & ~Uses.VECTOR | aiv.uses & ~Uses.CUBE
    return replace(aiv, declared=aic.declared | aiv.declared, uses=uses)


class Node(NamedTuple):
    """A function or variable in the call graph."""

    mentions: list[int]
    """The addresses of the symbols that it refers to."""
    uses: Uses
    declared: dict[int, str]


@dataclass
class Kernels:
    """A library's call graph. Addresses count from the library's start."""

    nodes: dict[int, Node]
    symbols: dict[tuple[str, int], range]
    """The bytes of each symbol, by its name and by how many of that name come before it."""
    functions: set[int]
    labels: dict[int, list[str]] = field(default_factory=dict)
    """Of each `__global__` function."""
    parameters: dict[int, list[Layout]] = field(default_factory=dict)
    structs: dict[int, Layout] = field(default_factory=dict)
    """By the address of their initialiser."""
    optimised: dict[int, Uses] = field(default_factory=dict)
    """What kernels use once constants are propagated, where that could change their type."""
    references: bytes = b""
    """Pairs of int64: a place in the code, and the function that it names or `INSTRUCTION`."""
    subscripts: Subscripts = field(default_factory=Subscripts)
    _entries: dict[tuple[int, ...], Entry] = field(default_factory=dict)

    def entry(self, roots: tuple[int, ...]) -> Entry:
        """`describe`, worked out once."""
        if roots not in self._entries:
            self._entries[roots] = self.describe(roots)
        return self._entries[roots]

    def describe(self, roots: tuple[int, ...]) -> Entry:
        """The one kernel that these functions lead to, or else all that they reach."""
        # The function that a launch names comes before any that a table of pointers holds.
        kernels = [at for at in roots if at in self.labels] or [
            at for at in self.reached(roots, self.labels) if at in self.labels
        ]
        kernel = kernels[0] if len(kernels) == 1 else -1
        reached = self.reached(roots if kernel < 0 else [kernel])
        declared, uses = dict[int, str](), Uses.NOTHING
        for at in reached:
            declared, uses = self.nodes[at].declared | declared, uses | self.nodes[at].uses
        structs = [self.structs[at] for at in reached if at in self.structs]
        uses = self.optimised.get(kernel, uses) & ~Uses.OUTSIDE | uses & Uses.OUTSIDE
        labels, parameters = self.labels.get(kernel, []), self.parameters.get(kernel, [])
        return Entry(labels, parameters, structs, declared, uses)

    def tables(self, end: int) -> range:
        """The least range with all the kernels' own constant arrays, which lie before `end`."""
        reached = set(self.reached(self.labels)) - self.functions
        found = [
            at
            for (name, _), at in self.symbols.items()
            if at.start in reached and at.start < end and len(at) >= BLOCK
            if not _NOT_A_TABLE.search(name)
        ]
        return (
            range(min(at.start for at in found), max(at.stop for at in found))
            if found
            else range(0)
        )

    def instruction_calls(self, roots: Iterable[int], is_users: Callable[[int], bool]) -> set[int]:
        """The places where the user's code calls an instruction, if only through other code."""
        starts, callers = sorted(self.nodes), defaultdict(list)
        words = memoryview(self.references).cast("q")
        for place, target in zip(words[::2], words[1::2]):
            callers[target].append(place)
        live, places, waiting = set(self.reached(roots)), set[int](), [INSTRUCTION]
        while waiting:
            for place in callers.pop(waiting.pop(), ()):
                function = starts[bisect_right(starts, place) - 1]
                if not is_users(place):
                    waiting += [] if is_users(function) else [function]
                elif function in live:
                    places.add(place)
        return places

    def reached(self, roots: Iterable[int], ends: Iterable[int] = ()) -> list[int]:
        """The nodes that `roots` lead to without passing through `ends`, nearest first."""
        order = [at for at in roots if at in self.nodes]
        seen, ends = set(order), set(ends)
        for at in order:
            fresh = [] if at in ends else [to for to in self.nodes[at].mentions if to not in seen]
            seen.update(fresh)
            order += fresh
        return order
