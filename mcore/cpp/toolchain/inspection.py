"""Reading `Kernels` out of a linked library. Its relocations are the edges of its call graph."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from struct import iter_unpack
from types import FunctionType
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

from mcore.cpp.protocol import ANY_KEY, Declaration
from mcore.cpp.toolchain import dwarf
from mcore.cpp.toolchain.kernels import Kernels, Node, Uses

_MARKS = {
    "mcore_cube_buffer": Uses.CUBE,
    "mcore_vector_buffer": Uses.VECTOR,
    "mcore_unknown_buffer": Uses.UNKNOWN_BUFFER,
    "mcore_core_type": Uses.CORE_KIND,
}
_UNITS = {
    ("mcore.isa.cube.", "mcore.asc.adv.matmul."): Uses.CUBE,
    ("mcore.isa.vector.", "mcore.asc.adv.", "mcore.asc.routines.reduce"): Uses.VECTOR,
}
_QUALIFIERS = {
    (0, -1): "AIV_ONLY",
    (-1, 0): "AIC_ONLY",
    (1, 2): "MIX_AIC_1_2",
    (1, 1): "MIX_AIC_1_1",
    (1, 0): "MIX_AIC_1_0",
    (0, 1): "MIX_AIV_1_0",
}
_DECLARATION = re.compile(r"_ZZ(.*)E(?:12mcore_kernel|14mcore_declared)[_\d]*")
_CALLEE = re.compile(rb"(?s:.{4})??(mcore\.[\w.]+:[\w.]+)\0")
"""The path of a Python function. On x86 a relocation may point 4 bytes before its target."""
_INITIALISER = "_ZN5mcore13write_initialI"
_OBJECT, _FUNCTION, _ALLOCATED = 1, 2, 2


class _Symbol(NamedTuple):
    name: str
    kind: int
    section: int
    address: int
    size: int


def inspect(library: Path, optimised: Callable[[], Path]) -> Kernels:
    """`optimised` builds the same sources with constants propagated, which is seldom needed."""
    with library.open("rb") as file:
        kernels = _graph(elf := ELFFile(file))
        initialisers = [
            at.start for (n, _), at in kernels.symbols.items() if _INITIALISER in n[:30]
        ]
        kernels.parameters, kernels.structs = dwarf.read(elf, kernels.parameters, initialisers)
    doubtful = {at for at in kernels.parameters if _is_doubtful(kernels, at)}
    if doubtful:
        with optimised().open("rb") as file:
            folded = _graph(ELFFile(file))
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


def _graph(elf: Any) -> Kernels:
    sections = list(elf.iter_sections())
    table = list(_symbols(elf))
    defined = [each for each in table if each.kind in (_OBJECT, _FUNCTION) and each.section]
    sizes = {each.address: each.size for each in defined if each.size}
    starts, contents = sorted(sizes), cache(lambda index: sections[index].data())
    mentions: dict[int, set[int]] = {at: set() for at in starts}
    for_one_kind = any(each.name == "mcore_built_for_one_kind" for each in defined)
    uses = dict.fromkeys(starts, Uses.CORE_KIND if for_one_kind else Uses.NOTHING)

    def containing(address: int) -> int | None:
        start = starts[bisect_right(starts, address) - 1]
        return start if 0 <= address - start < sizes[start] else None

    def bytes_at(symbol: _Symbol, offset: int, count: int) -> bytes:
        at = symbol.address + offset - sections[symbol.section]["sh_addr"]
        return bytes(contents(symbol.section)[max(at, 0) : at + count])

    for place, target, addend in _relocations(sections):
        symbol = table[target]
        if (user := containing(place)) is None:
            continue
        if symbol.name in _MARKS:
            uses[user] |= _MARKS[symbol.name]
        elif symbol.kind in (_OBJECT, _FUNCTION):
            mentions[user] |= {symbol.address} & sizes.keys()
        elif symbol.section in range(1, len(sections)):  # A section, or a label of the compiler's.
            if sections[symbol.section].name == ".rodata" and (
                callee := _CALLEE.match(bytes_at(symbol, addend, 128))
            ):
                uses[user] |= _unit_of(callee[1].decode())
            elif (used := containing(symbol.address + addend + 4)) is not None:
                mentions[user].add(used)

    seen, symbols = Counter[str](), {}
    for each in defined:
        symbols[each.name, seen[each.name]] = range(each.address, each.address + each.size)
        seen[each.name] += 1
    nodes = {at: Node(sorted(mentions[at]), uses[at], {}) for at in starts}
    kernels = Kernels(
        nodes, symbols, {each.address for each in defined if each.kind == _FUNCTION}, {}
    )
    for function, symbol in _declarations(defined):
        said = Declaration.from_buffer_copy(bytes_at(symbol, 0, symbol.size))
        declared, ratio = nodes[function].declared, (said.cubes, said.vectors)
        if said.name:
            declared[said.key] = said.name.decode().rpartition("KERNEL_TYPE_")[2].strip()
        else:
            kernels.parameters[function] = []
            if any(ratio):
                declared.setdefault(ANY_KEY, _QUALIFIERS.get(ratio, f"__mix__{ratio}"))
    return kernels


def _symbols(elf: Any) -> Iterator[_Symbol]:
    """pyelftools takes fifty times as long over each row of this table, and of the relocations."""
    table = elf.get_section_by_name(".symtab")
    names = table.stringtable.data()
    for name, info, _, section, address, size in iter_unpack("<IBBHQQ", table.data()):
        text = names[name : names.index(0, name)].decode(errors="replace")
        yield _Symbol(text, info & 15, section, address, size)


def _relocations(sections: list[Any]) -> Iterator[tuple[int, int, int]]:
    """The place, the symbol's number and the addend of each relocation in code or data."""
    for section in sections:
        if section["sh_type"] == "SHT_RELA" and not section["sh_flags"] & _ALLOCATED:
            target = sections[section["sh_info"]]
            if target["sh_flags"] & _ALLOCATED and target.name != ".eh_frame":
                yield from iter_unpack("<Q4xIq", section.data())


def _declarations(symbols: list[_Symbol]) -> Iterator[tuple[int, _Symbol]]:
    """Each variable of MCORE_DECLARE, and the address of the function that it is named after.

    Static functions of several files may share a name. The table lists a file's together.
    """
    functions: dict[str, list[tuple[int, int]]] = {}
    for row, each in enumerate(symbols):
        if each.kind == _FUNCTION:
            mangled = each.name[2:] if each.name[:2] == "_Z" else f"{len(each.name)}{each.name}"
            functions.setdefault(mangled, []).append((row, each.address))
    for row, each in enumerate(symbols):
        if (found := _DECLARATION.fullmatch(each.name)) and found[1] in functions:
            yield min(functions[found[1]], key=lambda other: abs(other[0] - row))[1], each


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
