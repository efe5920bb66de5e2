"""Parameters and structs, from a library's debugging information."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from mcore.cpp.toolchain.layout import Layout

_ALIASES = {
    *("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type"),
    *("DW_TAG_enumeration_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type"),
}
_STRUCTS = {"DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type"}
_LIBRARIES = {"std", "__gnu_cxx", "AscendC", "mcore"}
"""Namespaces that take long to read, and have no kernels."""
_ENCODINGS = {4: "float", 5: "int", 6: "int"}
"""By DW_AT_encoding. The others are unsigned."""


def read(
    library: Path, kernels: Collection[int], initialisers: Collection[int]
) -> tuple[dict[int, list[Layout]], dict[int, Layout]]:
    """By the address of a function: each kernel's parameters, and each initialiser's struct."""
    wanted = {*kernels, *initialisers}
    found: dict[int, Any] = {}
    elf: Any = ELFFile(BytesIO(library.read_bytes()))
    for unit in elf.get_dwarf_info(relocate_dwarf_sections=False).iter_CUs() if wanted else ():
        for address, function in _functions(unit.get_top_DIE()):
            if address in wanted:
                found.setdefault(address, function)
                if len(found) == len(wanted):
                    break
    types = {at: _type(_type(next(_parameters(found[at])))) for at in initialisers if at in found}
    by_type = {die.offset: at for at, die in types.items()}

    def whole(die: Any, name: str) -> Layout:
        layout = replace(_layout(die, name), initialiser=by_type.get(die.offset, 0))
        if layout.kind == "pointer" and (pointee := _type(die)) and pointee.tag in _STRUCTS:
            layout.fields = [each for each in [whole(pointee, _name(pointee))] if each.fields]
        return layout

    parameters = {
        at: [
            whole(_type(each), _name(each) or f"#{number}")
            for number, each in enumerate(_parameters(found[at]) if at in found else (), 1)
        ]
        for at in kernels
    }
    return parameters, {at: whole(die, _name(die)) for at, die in types.items()}


def _functions(scope: Any) -> Iterator[tuple[int, Any]]:
    for die in scope.iter_children():
        if die.tag == "DW_TAG_subprogram" and "DW_AT_low_pc" in die.attributes:
            yield _value(die, "low_pc"), die
        elif die.tag == "DW_TAG_namespace" and _name(die) not in _LIBRARIES:
            yield from _functions(die)


def _parameters(function: Any) -> Iterator[Any]:
    for die in function.iter_children():
        if die.tag == "DW_TAG_formal_parameter":
            yield die
        elif die.tag == "DW_TAG_GNU_formal_parameter_pack":
            yield from _parameters(die)


def _value(die: Any, attribute: str, default: Any = 0) -> Any:
    found = die.attributes.get(f"DW_AT_{attribute}")
    return default if found is None else found.value


def _name(die: Any) -> str:
    return str(_value(die, "name", b"").decode(errors="replace"))


def _type(die: Any) -> Any:
    """The type of a parameter, field or pointer, past any other names for it. None for void."""
    while "DW_AT_type" in die.attributes:
        die = die.get_DIE_from_attribute("DW_AT_type")
        if die.tag not in _ALIASES:
            return die
    return None


def _layout(die: Any, name: str) -> Layout:
    size = _value(die, "byte_size")
    if die.tag == "DW_TAG_array_type":
        item = _layout(_type(die), name)
        count = prod(_value(axis, "upper_bound", -1) + 1 for axis in die.iter_children())
        return replace(item, count=count * (item.count or 1), size=item.size * bool(count))
    if die.tag == "DW_TAG_base_type":
        return Layout(name, f"{_ENCODINGS.get(_value(die, 'encoding'), 'uint')}{8 * size}", size)
    if die.tag not in _STRUCTS:
        return Layout(name, "pointer", size or 8)
    if _name(die) == "bfloat16_t":
        return Layout(name, "bfloat16", size)
    fields = list(_fields(die))
    if [each.name for each in fields] == ["_M_elems"]:  # std::array
        return replace(fields[0], name=name)
    return Layout(name, "struct", size, fields=fields)


def _fields(struct: Any) -> Iterator[Layout]:
    """Those of base classes and of unnamed unions count as the struct's own."""
    for die in struct.iter_children():
        is_static = "DW_AT_declaration" in die.attributes
        offset = _value(die, "data_member_location")
        if die.tag not in ("DW_TAG_member", "DW_TAG_inheritance") or is_static:
            continue
        if not isinstance(offset, int):  # A virtual base has no fixed place.
            continue
        field = _layout(_type(die), _name(die))
        if width := _value(die, "bit_size"):  # DWARF 4 counts from the most significant bit.
            end = 8 * field.size - _value(die, "bit_offset")
            field.bits = range(end - width, end)
        for each in [field] if field.name else field.fields:
            yield replace(each, offset=offset + each.offset)
