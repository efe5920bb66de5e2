"""`Struct`, which carries tiling data to the cores.

Its numbers read as Python numbers on the host, and as typed scalars inside a kernel.
"""

import ctypes
from collections.abc import Iterable
from copy import deepcopy
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mcore.asc.frontend.arrays import Array, held
from mcore.core.core import running
from mcore.dispatch.overloads import plain
from mcore.numerics.formats import DataType
from mcore.operands.scalars import typed

__all__ = ["ArrayField", "Field", "Struct", "StructField"]

_REQUIRED: Any = object()


class Field:
    """A number in a `Struct`. `name` and `enum` spell it in C++, and change nothing here."""

    def __init__(
        self,
        dtype: DataType,
        default: Any = _REQUIRED,
        name: str | None = None,
        enum: str | None = None,
    ) -> None:
        self.dtype, self.default = dtype, default

    def held(self, value: Any, name: str) -> Any:
        return held(value, self.dtype, name)

    def c_type(self) -> Any:
        return np.ctypeslib.as_ctypes_type(f"u{self.dtype.size}")

    def c_value(self, value: Any) -> Any:
        bits = self.dtype.codec.pack(self.dtype.encode(plain(value)))
        return int.from_bytes(bits, "little")

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: type) -> Any: ...
        def __set__(self, instance: object, value: Any) -> None: ...


class ArrayField(Field):
    """An array in a `Struct`. Elements that are not given are zero."""

    def __init__(self, dtype: DataType, length: int, default: Iterable[Any] = ()) -> None:
        super().__init__(dtype, tuple(default))
        self.length = length

    def held(self, value: Any, name: str) -> Any:
        values = list(value)
        if len(values) > self.length:
            raise ValueError(f"{name} holds {self.length} elements, not {len(values)}")
        return Array(self.dtype, values + [0] * (self.length - len(values)))

    def c_type(self) -> Any:
        return super().c_type() * self.length

    def c_value(self, value: Any) -> Any:
        return tuple(map(super().c_value, value))


class StructField(Field):
    """A `Struct` inside another. Assigning to it copies."""

    def __init__(self, struct_cls: "type[Struct]", default: Any = None, name: str | None = None):
        self.struct_cls, self.default = struct_cls, default

    def held(self, value: Any, name: str) -> Any:
        if value is None:
            return self.struct_cls()
        if not isinstance(value, self.struct_cls):
            raise TypeError(f"{name} is a {self.struct_cls.__name__}, and cannot be {value!r}")
        return deepcopy(value)

    def c_type(self) -> Any:
        return self.struct_cls._c_type()

    def c_value(self, value: Any) -> Any:
        return value._c_values()


class Struct:
    """The base of a record whose class attributes are fields. Each core gets its own copy."""

    struct_fields: ClassVar[dict[str, Field]] = {}
    _alignment: ClassVar[int]

    def __init_subclass__(cls, pack: int = 8) -> None:
        own = {name: value for name, value in vars(cls).items() if isinstance(value, Field)}
        cls.struct_fields, cls._alignment = cls.struct_fields | own, pack

    def __init__(self, **fields: Any) -> None:
        defaults = {name: field.default for name, field in self.struct_fields.items()}
        for name, value in (defaults | fields).items():
            self.get_field(name)
            if value is _REQUIRED and not running.active:
                raise TypeError(f"{type(self).__name__} needs a value for {name}")
            setattr(self, name, 0 if value is _REQUIRED else value)

    @classmethod
    def get_field(cls, name: str) -> Field:
        if name not in cls.struct_fields:
            raise AttributeError(f"{cls.__name__} has no field {name}")
        return cls.struct_fields[name]

    def __setattr__(self, name: str, value: Any) -> None:
        field = self.struct_fields.get(name)
        vars(self)[name] = value if field is None else field.held(value, name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # This runs on each core as the arguments arrive. The host has checked the values.
        vars(self).update(state)
        if running.active:
            for name, field in self.struct_fields.items():
                if isinstance(state[name], int | float):
                    vars(self)[name] = typed(state[name], field.dtype)

    def pack(self) -> bytes:
        """The bytes of the equivalent C struct."""
        return bytes(self._c_type()(*self._c_values()))

    @classmethod
    def _c_type(cls) -> Any:
        fields = [(name, field.c_type()) for name, field in cls.struct_fields.items()]
        layout = {"_pack_": cls._alignment, "_layout_": "ms", "_fields_": fields}
        return type(cls.__name__, (ctypes.Structure,), layout)

    def _c_values(self) -> tuple[Any, ...]:
        return tuple(field.c_value(vars(self)[name]) for name, field in self.struct_fields.items())

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={vars(self)[name]!r}" for name in self.struct_fields)
        return f"{type(self).__name__}({fields})"
