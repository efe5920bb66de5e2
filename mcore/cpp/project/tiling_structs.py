"""Tiling structs that the host declares with macros, and the kernel's form of them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mcore.cpp.bindings import tilers
from mcore.cpp.bindings.data_types import TYPES_BY_NAME
from mcore.cpp.toolchain.layout import Layout


class TilingStructs:
    """Those that `REGISTER_TILING_DATA_CLASS` gives to one operator, as main.cpp describes them."""

    def __init__(self, operator: str, described: dict[str, Any]) -> None:
        self._by_key: dict[int | None, dict[str, Any]] = {}
        for name, struct in described.items():
            stem, _, key = name.rpartition("_")
            if name == operator:
                self._by_key[None] = struct
            elif stem == operator and key.isdigit():
                self._by_key[int(key)] = struct

    def layout(self, key: int) -> Layout | None:
        struct = self._by_key.get(key) or self._by_key.get(None)
        return _layout(struct["name"], struct, 0, 0) if struct else None

    def declarations(self, defined: Callable[[str], bool]) -> str:
        """C++ for all the structs, but for those that are or hold one that the kernel `defined`."""
        ordered = {each["name"]: each for top in self._by_key.values() for each in _within(top)}
        # Every kernel has the routines' structs already.
        lines, library = [], {*map(tilers.struct_name, tilers.STRUCTS)}
        for name, struct in ordered.items():
            held = {each["name"] for each in _within(struct)} - library
            if name not in library and not any(map(defined, held)):
                members = " ".join(map(_member, struct["fields"]))
                lines.append(f"struct alignas(8) {name} {{ {members} }};")
        return "\n".join(lines)


def _within(struct: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A struct, after those that it holds."""
    for field in struct["fields"]:
        if isinstance(field["type"], dict):
            yield from _within(field["type"])
    yield struct


def _member(field: dict[str, Any]) -> str:
    kind, name, count = field["type"], field["name"], field["count"]
    if isinstance(kind, dict):
        return f"alignas(8) {kind['name']} {name};"
    return f"{TYPES_BY_NAME[kind].cpp} {name}{f'[{count}]' if count else ''} = {{}};"


def _layout(name: str, kind: str | dict[str, Any], offset: int, count: int) -> Layout:
    if isinstance(kind, str):
        return Layout(name, kind.replace("bool", "uint8"), np.dtype(kind).itemsize, count, offset)
    fields = [_layout(f["name"], f["type"], f["offset"], f["count"]) for f in kind["fields"]]
    return Layout(name, "struct", kind["size"], count, offset, fields=fields)
