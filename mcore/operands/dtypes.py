"""The element types, under the names that kernels use."""

from mcore.numerics.formats import (
    DataType,
    bfloat16,
    float16,
    float32,
    float64,
    int4,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
    void,
)

half, float_, double, int_ = float16, float32, float64, int32

__all__ = [
    "DataType",
    "bfloat16",
    "double",
    "float16",
    "float32",
    "float64",
    "float_",
    "half",
    "int4",
    "int8",
    "int16",
    "int32",
    "int64",
    "int_",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "void",
]
