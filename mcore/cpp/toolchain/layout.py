"""A C++ type as the compiler laid it out, and Python values put into it."""

import dataclasses
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from mcore.numerics.formats import DataType


@dataclasses.dataclass
class Layout:
    """A number, a pointer or a struct, or an array of one of those."""

    name: str
    """The name of the parameter or field, or else of the type."""
    kind: str
    """An element type, "pointer" or "struct"."""
    size: int
    """The bytes of one item."""
    count: int = 0
    """0 unless it is an array."""
    offset: int = 0
    """Where a field starts in its struct."""
    bits: range | None = None
    """The bits of its item that a bit field takes."""
    fields: list["Layout"] = dataclasses.field(default_factory=list)
    """For a pointer parameter, the struct that it points to, if any."""
    initialiser: int = 0
    """For a struct, where in its library the function lies that writes its default value."""

    def pack(self, value: Any, name: str, initial: bytes) -> bytes:
        """A struct takes a dict, dataclass or named tuple. Other fields stay as in `initial`."""
        if not self.count:
            return self._pack_one(value, name, initial)
        if not np.iterable(value):
            raise TypeError(f"{name} is an array of {self.count}, not {value!r}")
        items = list(value) if self.kind == "struct" else np.array(value, object).ravel().tolist()
        if len(items) > self.count:
            raise ValueError(f"{name} holds {self.count} items, not {len(items)}")
        size = self.size
        packed = b"".join(
            self._pack_one(item, f"{name}[{i}]", initial[i * size : (i + 1) * size])
            for i, item in enumerate(items)
        )
        return packed + initial[len(packed) :]

    def _pack_one(self, value: Any, name: str, initial: bytes) -> bytes:
        if self.kind == "pointer":
            raise TypeError(f"{name} is a pointer, and only the kernel's own parameters may be")
        if self.kind != "struct":
            number = _number(value, DataType(self.kind), name)
            return self._into_bits(value, name, initial, self.bits) if self.bits else number
        exact = {field.name: field for field in self.fields}
        loose = {_plain(field.name): field for field in self.fields}
        packed = bytearray(initial)
        for key, item in _by_name(value, name).items():
            if (field := exact.get(key) or loose.get(_plain(key))) is None:
                raise TypeError(f"{name} has no field {key}; its fields are {', '.join(exact)}")
            place = slice(field.offset, field.offset + field.size * (field.count or 1))
            packed[place] = field.pack(item, f"{name}.{field.name}", bytes(packed[place]))
        return bytes(packed)

    def unpack(self, data: bytes) -> Any:
        """The value in these bytes. A struct gives a dict, and an array a list."""
        starts = range(0, self.size * (self.count or 1), self.size or 1)
        items = [self._unpack_one(data[start : start + self.size]) for start in starts]
        return items if self.count else items[0]

    def _unpack_one(self, data: bytes) -> Any:
        if self.kind == "struct":
            return {field.name: field.unpack(data[field.offset :]) for field in self.fields}
        if self.bits:
            value = int.from_bytes(data, "little") >> self.bits.start & (1 << len(self.bits)) - 1
            is_negative = not self.kind.startswith("u") and value >> len(self.bits) - 1
            return value - (is_negative << len(self.bits))
        if self.kind == "bfloat16":
            return np.frombuffer(bytes(2) + data, np.float32).item()
        return np.frombuffer(data, self.kind.replace("pointer", "uint64")).item()

    def _into_bits(self, value: int, name: str, initial: bytes, bits: range) -> bytes:
        values = 1 << len(bits)
        lowest = 0 if self.kind.startswith("u") else -values // 2
        if not lowest <= value < lowest + values:
            raise ValueError(f"{name} is {value}, which does not fit its {len(bits)} bits")
        others = int.from_bytes(initial, "little") & ~(values - 1 << bits.start)
        return (others | int(value) % values << bits.start).to_bytes(self.size, "little")


def _plain(name: str) -> str:
    """`tile_rows` finds `tileRows`."""
    return name.replace("_", "").lower()


def has_fields(value: Any) -> bool:
    return (
        dataclasses.is_dataclass(value) or isinstance(value, Mapping) or hasattr(value, "_asdict")
    )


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
