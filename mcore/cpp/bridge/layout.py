"""The parameters of a C++ kernel as its compiler laid them out, and Python values put into them."""

import ctypes
import dataclasses
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from mcore.numerics.formats import DataType

_Visitor = ctypes.CFUNCTYPE(
    None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t
)


@dataclasses.dataclass
class Layout:
    """A number, a pointer or a struct, or an array of one of those."""

    name: str
    kind: str
    """An element type, "pointer" or "struct"."""
    address: int
    size: int
    count: int
    """0 unless it is an array."""
    initial: bytes
    """The bytes of a value that is given no initialiser."""
    fields: list["Layout"] = dataclasses.field(default_factory=list)
    """For a pointer, the struct that it points to, if that is known."""

    def pack(self, value: Any, name: str) -> bytes:
        """A struct takes a dict, dataclass or named tuple. Other fields keep their defaults."""
        if not self.count:
            return self._pack_one(value, name)
        if not np.iterable(value):
            raise TypeError(f"{name} is an array of {self.count}, not {value!r}")
        items = list(value) if self.kind == "struct" else np.array(value, object).ravel().tolist()
        if len(items) > self.count:
            raise ValueError(f"{name} holds {self.count} items, not {len(items)}")
        packed = b"".join(self._pack_one(item, f"{name}[{i}]") for i, item in enumerate(items))
        return packed + self.initial[len(packed) :]

    def _pack_one(self, value: Any, name: str) -> bytes:
        if self.kind == "pointer":
            raise TypeError(f"{name} is a pointer, and only the kernel's own parameters may be")
        if self.kind != "struct":
            return _number(value, DataType(self.kind), name)
        fields = {_plain(field.name): field for field in self.fields}
        packed = bytearray(self.initial[: self.size])
        for key, item in _by_name(value, name).items():
            if (field := fields.get(_plain(key))) is None:
                known = ", ".join(field.name for field in self.fields)
                raise TypeError(f"{name} has no field {key}; its fields are {known}")
            data, at = field.pack(item, f"{name}.{field.name}"), field.address - self.address
            packed[at : at + len(data)] = data
        return bytes(packed)


def _plain(name: str) -> str:
    """`tile_rows` finds `tileRows`."""
    return name.replace("_", "").lower()


def _by_name(value: Any, name: str) -> Mapping[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    fields = value._asdict() if hasattr(value, "_asdict") else value
    if not isinstance(fields, Mapping):
        raise TypeError(
            f"{name} is a struct; give its fields as a dict or dataclass, not {value!r}"
        )
    return fields


def _number(value: Any, dtype: DataType, name: str) -> bytes:
    try:
        number = float(value) if dtype.is_float() else operator.index(value)
    except (TypeError, ValueError):
        raise TypeError(f"{name} is a {dtype}, not {value!r}") from None
    if dtype.is_int() and dtype.convert(number) != number:
        raise ValueError(f"{name} is {number}, which does not fit its {dtype}")
    return dtype.codec.pack(dtype.encode(number))


def parameters(describe: int) -> list[Layout]:
    """Call the C++ function at that address, which is `describe` of mcore/entry.h."""
    nest: list[list[Layout]] = [[]]

    def visit(name: bytes, kind: bytes, address: int, size: int, count: int) -> None:
        if not kind:
            nest.pop().sort(key=lambda field: field.address)
            return
        initial = ctypes.string_at(address, size * (count or 1))
        nest[-1].append(Layout(name.decode(), kind.decode(), address, size, count, initial))
        nest.append(nest[-1][-1].fields)

    ctypes.CFUNCTYPE(None, _Visitor)(describe)(_Visitor(visit))
    return nest[0]
