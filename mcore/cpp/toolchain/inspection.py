"""Reading `Kernels` out of a linked library. Its relocations are the edges of its call graph."""

import re
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from struct import iter_unpack, unpack_from
from types import FunctionType
from typing import NamedTuple

from mcore.cpp.protocol.launches import ANY_KEY, Declaration
from mcore.cpp.toolchain.kernels import INSTRUCTION, Kernels, Node, Uses

_MARKS = {
    "mcore_cube_buffer": Uses.CUBE,
    "mcore_vector_buffer": Uses.VECTOR,
    "mcore_unknown_buffer": Uses.UNKNOWN_BUFFER,
    "mcore_core_type": Uses.CORE_KIND,
}
_UNITS = {
    ("mcore.isa.cube.", "mcore.asc.adv.matmul."): Uses.CUBE,
    (
        "mcore.isa.vector.",
        "mcore.isa.reg.",
        "mcore.asc.adv.",
        "mcore.asc.routines.reduce",
    ): Uses.VECTOR,
}
_QUALIFIERS = {
    (0, -1): "AIV_ONLY",
    (-1, 0): "AIC_ONLY",
    (1, 2): "MIX_AIC_1_2",
    (1, 1): "MIX_AIC_1_1",
    (1, 0): "MIX_AIC_1_0",
    (0, 1): "MIX_AIV_1_0",
}
_OF_THE_310P = {"AICORE", "VECTORCORE", "MIX_AICORE", "MIX_VECTOR_CORE"}
"""Kernel types that the toolkit passes over when it builds for a later chip."""
_DECLARATION = re.compile(r"_ZZ(.*)E(?:12mcore_kernel|\d\dmcore_declared|(12mcore_labels))[_\d]*")
_FILE_DEFAULT = re.compile(r"_Z(?:N.*)?L\d\dmcore_declared\d+E?")
_CALLEE = re.compile(rb"(?s:.{4})??(mcore\.[\w.]+:[\w.]+)\0")
"""The path of a Python function. On x86 a relocation may point 4 bytes before its target."""
_MATHS = (
    "a?(sin|cos|tan)h?|atan2|exp(2|m1)?|log(2|10|1p)?|pow|sqrt|cbrt|hypot|erfc?|f?abs|l?labs|fma"
    "|fmod|fmax|fmin|floor|ceil|trunc|l?l?round|l?l?rint|nearbyint|frexp|ldexp|modf|copysign"
)
_SELF_CONTAINED = re.compile(
    # The bridge, and the functions that it stands in for.
    r"_ZN5mcore.*|mcore_\w+|block_(idx|num)|__(tsan|ubsan)_\w+"
    r"|__wrap_(mem\w+|str\w+|bzero|printf|__assert_fail|[mc]alloc|_Zn[wa]m|__cxa_\w+)"
    # The compiler's arithmetic, the heap, exceptions and type information.
    rf"|({_MATHS})[fl]?|__[a-z]+[hsdxtb][fic][234]?|free|_Zd[la]Pvm?|abort"
    r"|__cxa_\w+|__gxx_personality_v0|_Unwind_Resume|_ZSt\d+(__throw_|terminate).*|_ZT[VI].*"
    r"|__stack_chk_(fail|guard)|_GLOBAL_OFFSET_TABLE_"
)
"""The symbols of other libraries that neither tell a kernel of the world, nor show it anything."""
_INITIALISER = "_ZN5mcore13write_initialI"
_OBJECT, _FUNCTION = 1, 2
_SYMBOL_TABLE, _RELOCATIONS = 2, 4
_WRITABLE, _ALLOCATED, _EXECUTABLE = 1, 2, 4


class _Section(NamedTuple):
    kind: int
    flags: int
    address: int
    data: bytes
    link: int
    target: int


class _Symbol(NamedTuple):
    name: str
    kind: int
    section: int
    address: int
    size: int


def inspect(library: Path, layouts: bool, optimised: Callable[[], Path]) -> Kernels:
    """`optimised` builds the same sources with constants propagated, which is seldom needed."""
    kernels = _graph(library)
    if layouts:
        from mcore.cpp.toolchain import dwarf

        named = kernels.symbols.items()
        initialisers = [at.start for (name, _), at in named if name.startswith(_INITIALISER)]
        kernels.parameters, kernels.structs = dwarf.read(library, kernels.labels, initialisers)
    doubtful = {at for at in kernels.labels if _is_doubtful(kernels, at)}
    if doubtful:
        folded = _graph(optimised())
        for name, symbol in kernels.symbols.items():
            if symbol.start in doubtful and name in folded.symbols:
                kernels.optimised[symbol.start] = folded.entry((folded.symbols[name].start,)).uses
    return kernels


def _is_doubtful(kernels: Kernels, kernel: int) -> bool:
    """Whether the kernel's type depends on positions that are passed to LocalTensor.

    Vector work settles it unless the kernel asks for its kind of core: only then could it pass
    over a cube core's work in silence.
    """
    entry = kernels.describe((kernel,))
    if ANY_KEY in entry.declared or Uses.UNKNOWN_BUFFER not in entry.uses:
        return False
    return Uses.VECTOR not in entry.uses or Uses.CORE_KIND in entry.uses


def _graph(library: Path) -> Kernels:
    sections = _sections(library.read_bytes())
    table = list(_symbols(sections))
    defined = [each for each in table if each.kind in (_OBJECT, _FUNCTION) and each.section]
    sizes = {each.address: each.size for each in defined if each.size}
    starts = sorted(sizes)
    mentions: dict[int, set[int]] = {at: set() for at in starts}
    for_one_kind = any(each.name == "mcore_built_for_one_kind" for each in defined)
    uses = dict.fromkeys(starts, Uses.CORE_KIND if for_one_kind else Uses.NOTHING)

    imported = {
        n: s.name.partition("@")[0] for n, s in enumerate(table) if s.name and not s.section
    }
    outside = {n for n, name in imported.items() if not _SELF_CONTAINED.fullmatch(name)}

    def containing(address: int) -> int | None:
        start = starts[bisect_right(starts, address) - 1]
        return start if 0 <= address - start < sizes[start] else None

    def bytes_at(symbol: _Symbol, offset: int, count: int) -> bytes:
        at = symbol.address + offset - sections[symbol.section].address
        return sections[symbol.section].data[max(at, 0) : at + count]

    references = array("q")
    for place, target, addend in _relocations(sections):
        symbol = table[target]
        if (user := containing(place)) is None:
            continue
        if target in outside:
            uses[user] |= Uses.OUTSIDE
        elif symbol.name in _MARKS:
            uses[user] |= _MARKS[symbol.name]
        elif symbol.kind in (_OBJECT, _FUNCTION):
            mentions[user] |= {symbol.address} & sizes.keys()
            references.extend((place, symbol.address))
        elif symbol.section in range(1, len(sections)):  # A section, or a label of the compiler's.
            if not sections[symbol.section].flags & (_WRITABLE | _EXECUTABLE) and (
                callee := _CALLEE.match(bytes_at(symbol, addend, 128))
            ):
                uses[user] |= _unit_of(callee[1].decode())
                references.extend((place, INSTRUCTION) if _is_instruction(callee[1]) else ())
            elif (used := containing(symbol.address + addend + 4)) is not None:
                mentions[user].add(used)
                references.extend((place, used))

    seen, symbols = Counter[str](), {}
    for each in defined:
        symbols[each.name, seen[each.name]] = range(each.address, each.address + each.size)
        seen[each.name] += 1
    nodes = {at: Node(sorted(mentions[at]), uses[at], {}) for at in starts}
    kernels = Kernels(nodes, symbols, {each.address for each in defined if each.kind == _FUNCTION})
    kernels.references = references.tobytes()
    marks = [*_declarations(defined)]
    defaults = [each for each in defined if _FILE_DEFAULT.fullmatch(each.name)]
    marks[:0] = [(at, each, False) for at, _, labels in marks if labels for each in defaults]
    for function, symbol, is_labels in marks:
        data, declared = bytes_at(symbol, 0, symbol.size), nodes[function].declared
        if is_labels:
            kernels.labels[function] = data[:-1].decode(errors="replace").split()
        elif (said := Declaration.from_buffer_copy(data)).name:
            name = said.name.decode().rpartition("KERNEL_TYPE_")[2].strip()
            if name not in _OF_THE_310P:
                declared[said.key] = name
        elif any(ratio := (said.cubes, said.vectors)):
            declared.setdefault(ANY_KEY, _QUALIFIERS.get(ratio, f"__mix__{ratio}"))
    return kernels


# These three tables of ELF have rows of a fixed size. Importing pyelftools alone would take several
# times as long as all that this module does.


def _sections(elf: bytes) -> list[_Section]:
    start, count = unpack_from("<40xQ12xH", elf)
    rows = iter_unpack("<4xIQQQQII16x", elf[start : start + 64 * count])
    return [
        _Section(kind, flags, address, elf[at : at + size], link, target)
        for kind, flags, address, at, size, link, target in rows
    ]


def _symbols(sections: list[_Section]) -> Iterator[_Symbol]:
    table = next(each for each in sections if each.kind == _SYMBOL_TABLE)
    names = sections[table.link].data
    for name, info, _, section, address, size in iter_unpack("<IBBHQQ", table.data):
        text = names[name : names.index(0, name)].decode(errors="replace")
        yield _Symbol(text, info & 15, section, address, size)


def _relocations(sections: list[_Section]) -> Iterator[tuple[int, int, int]]:
    """The place, the symbol's number and the addend of each relocation in code or data."""
    for section in sections:
        kept_by_linker = section.kind == _RELOCATIONS and not section.flags & _ALLOCATED
        if kept_by_linker and sections[section.target].flags & _ALLOCATED:
            yield from iter_unpack("<Q4xIq", section.data)


def _declarations(symbols: list[_Symbol]) -> Iterator[tuple[int, _Symbol, bool]]:
    """For each mark: the function that it is named after, its symbol, and whether it has labels.

    Static functions of several files may share a name. The table lists a file's together.
    """
    functions: dict[str, list[tuple[int, int]]] = {}
    for row, each in enumerate(symbols):
        if each.kind == _FUNCTION:
            mangled = each.name[2:] if each.name[:2] == "_Z" else f"{len(each.name)}{each.name}"
            functions.setdefault(mangled, []).append((row, each.address))
    for row, each in enumerate(symbols):
        if (found := _DECLARATION.fullmatch(each.name)) and found[1] in functions:
            yield (
                min(functions[found[1]], key=lambda other: abs(other[0] - row))[1],
                each,
                bool(found[2]),
            )


@cache
def _is_instruction(callee: bytes) -> bool:
    return hasattr(resolve_name(callee.decode()), "overloads")


@cache
def _unit_of(callee: str) -> Uses:
    """The kind of core that runs a function of the Python API. Setting a mode needs neither."""
    function, units = resolve_name(callee), set()
    for form in getattr(function, "overloads", [function]):
        if not isinstance(form, FunctionType) or "LocalTensor" not in str(form.__annotations__):
            return Uses.NOTHING
        homes = (unit for packages, unit in _UNITS.items() if form.__module__.startswith(packages))
        units.add(next(homes, Uses.NOTHING))
    return units.pop() if len(units) == 1 else Uses.NOTHING
