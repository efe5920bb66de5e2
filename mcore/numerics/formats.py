"""Element types, and conversion between the number formats."""

import math
import struct
from typing import Any, ClassVar

import numkong
import numpy as np

from mcore.numerics.small_floats import SMALL_FLOATS, codes_of, values_of
from mcore.region import Array

_STRUCT_CODES = {
    "int1": "b",
    "int4": "b",
    "int8": "b",
    "int16": "h",
    "int32": "i",
    "int64": "q",
    "uint8": "B",
    "uint16": "H",
    "uint32": "I",
    "uint64": "Q",
    "float16": "e",
    "bfloat16": "H",
    "float32": "f",
    "float64": "d",
    "void": "B",
    "complex32": "I",
    "complex64": "Q",
    **dict.fromkeys(SMALL_FLOATS, "B"),
}
_FLOAT, _WORD = struct.Struct("f"), struct.Struct("I")
_HALF_WORD = np.array(16, np.uint32)


class DataType:
    """An element type of the kernel language. There is one object for each name.

    `storage` is the numpy type of its elements in memory. For bfloat16 that is uint16, so that
    cores need no numpy extension type. int4 is stored two to an int8, the first in the low bits;
    its `size` is 1 as in C++, while tensors count its elements. So are the floats of 4 bits. Those
    and the floats of 8 bits are stored as their codes, and complex numbers as their bits.
    """

    _named: ClassVar[dict[str, "DataType"]] = {}
    name: str
    storage: np.dtype[Any]
    size: int
    bitwidth: int
    stored_bits: int
    codec: struct.Struct
    coded: bool
    """Whether `storage` holds a code for each number, which `encode` gives."""
    integers: range
    """The values of an integer type. It is empty for the floats."""
    part: "DataType | None"
    """The type of a complex number's real and imaginary parts."""

    def __new__(cls, name: str) -> "DataType":
        if name not in cls._named:
            if name not in _STRUCT_CODES:
                raise TypeError(f"{name} is not an element type of the chip")
            self = cls._named[name] = super().__new__(cls)
            self.name = name
            self.codec = struct.Struct(_STRUCT_CODES[name])
            self.size = self.codec.size
            self.storage = np.dtype(np.dtype(_STRUCT_CODES[name]).name)
            self.bitwidth = {"int1": 1, "int4": 4, **SMALL_FLOATS}.get(name, 8 * self.size)
            self.stored_bits = 4 if self.bitwidth == 4 else 8 * self.size
            self.coded = name == "bfloat16" or name in SMALL_FLOATS
            self.part = cls(f"float{4 * self.size}") if name.startswith("complex") else None
            lowest = -(1 << self.bitwidth - 1) if self.is_signed() and self.bitwidth > 1 else 0
            self.integers = (
                range(0) if self.is_float() else range(lowest, lowest + (1 << self.bitwidth))
            )
        return cls._named[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return DataType, (self.name,)

    def __repr__(self) -> str:
        return self.name

    def sizeof(self) -> int:
        return self.size

    def is_float(self) -> bool:
        return "float" in self.name

    def is_int(self) -> bool:
        return "int" in self.name

    def is_numeric(self) -> bool:
        return self.name != "void"

    def is_signed(self) -> bool:
        return self.name.startswith("int")

    def is_unsigned(self) -> bool:
        return self.name.startswith("uint")

    def is_void(self) -> bool:
        return self.name == "void"

    def convert(self, value: Any) -> Any:
        """The Python number that C's conversion of `value` to this type gives."""
        if self.integers:
            if not isinstance(value, int):
                value = int(value) if math.isfinite(value) else 0
            lowest = self.integers.start
            return (value - lowest) % (1 << self.bitwidth) + lowest
        if self.coded:
            return self.decode(self.encode(value))
        try:
            return self.codec.unpack(self.codec.pack(value))[0]
        except (OverflowError, struct.error):  # The second is for an int that is too large.
            return math.inf if value > 0 else -math.inf

    def encode(self, value: Any) -> Any:
        """`value` as the number that an element of type `storage` holds for it."""
        if part := self.part:
            both = (part.codec.pack(part.convert(each)) for each in (value.real, value.imag))
            return self.codec.unpack(b"".join(both))[0]
        if not self.coded:
            return self.convert(value)
        if self is not bfloat16:
            rounding = "ROUND" if self is hifloat8 else "RINT"
            return codes_of(
                np.array([float32.convert(value)], np.float32), self.name, rounding
            ).item()
        (bits,) = _WORD.unpack(_FLOAT.pack(float32.convert(value)))
        return 0x7FC0 if value != value else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16

    def decode(self, stored: Any) -> Any:
        """The inverse of `encode`."""
        if self is bfloat16:
            return _FLOAT.unpack(_WORD.pack(stored << 16))[0]
        return values_of(self.name).item(stored) if self.coded else stored


int1, int4, void = DataType("int1"), DataType("int4"), DataType("void")
int8, int16, int32, int64 = (DataType(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (DataType(f"uint{bits}") for bits in (8, 16, 32, 64))
float16, float32, float64 = (DataType(f"float{bits}") for bits in (16, 32, 64))
bfloat16, hifloat8 = DataType("bfloat16"), DataType("hifloat8")
float8_e4m3fn, float8_e5m2 = DataType("float8_e4m3fn"), DataType("float8_e5m2")
float8_e8m0fnu = DataType("float8_e8m0fnu")
float4_e2m1fn, float4_e1m2 = DataType("float4_e2m1fn"), DataType("float4_e1m2")


def widen(values: Array, dtype: DataType, out: Array | None = None) -> Array:
    """Stored values as float32. `out` is C-contiguous and apart from `values`."""
    if out is None:
        if dtype is float32:
            return values
        out = np.empty(values.shape, np.float32)
    if dtype is float16:
        numkong.astype(dense_rows(values), "f32", out=out)
    elif dtype is bfloat16:
        words = out.view(np.uint32)
        words[...] = values
        words <<= _HALF_WORD
    elif dtype.coded:
        out[...] = values_of(dtype.name)[values]
    else:
        out[...] = values
    return out


def narrow(values: Array, dtype: DataType, out: Array | None = None) -> Array:
    """float32 values rounded to nearest even in a float type, as they are stored.

    `out` may have any strides, and is apart from `values`.
    """
    if dtype is float16:
        if out is not None and out.flags.c_contiguous:
            numkong.astype(dense_rows(values), "f16", out=out)
            return out
        values = np.asarray(numkong.astype(dense_rows(values), "f16"))
    elif dtype is bfloat16:
        wide, values = values, np.asarray(numkong.astype(dense_rows(values), "bf16"))
        # numkong rounds a NaN's payload, which can carry it into a number.
        if has_nan(wide):
            values[np.isnan(wide)] = 0x7FC0
    if out is None:
        return values.astype(dtype.storage, copy=False)
    out[...] = values
    return out


def to_half(values: Array) -> Array:
    """float32 values rounded to float16, as float32."""
    return widen(narrow(values, float16), float16)


def has_nan(values: Array) -> bool:
    """The same as `isnan(values).any()`, in a third of the time."""
    return math.isnan(np.vdot(values, values))


def dense_rows(values: Array) -> Array:
    """numkong is quick only along a dense last axis."""
    strides = values.strides
    return values.copy() if strides and strides[-1] != values.itemsize else values
