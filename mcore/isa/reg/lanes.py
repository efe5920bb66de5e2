"""The tables of operations that work lane by lane. Their C++ is generated from these rows."""

from typing import NamedTuple

WIDTH = 256
"""The bytes of a register."""

ELEMENTS = {
    "i8": "int8_t", "i16": "int16_t", "i32": "int32_t", "i64": "int64_t",
    "u8": "uint8_t", "u16": "uint16_t", "u32": "uint32_t", "u64": "uint64_t",
    "f16": "half", "bf16": "bfloat16_t", "f32": "float", "c32": "complex32", "c64": "complex64",
    "e4m3": "fp8_e4m3fn_t", "e5m2": "fp8_e5m2_t", "e8m0": "fp8_e8m0_t", "hif8": "hifloat8_t",
    "e2m1": "fp4x2_e2m1_t", "e1m2": "fp4x2_e1m2_t", "i4": "int4x2_t",
}  # fmt: skip
"""The types of a register's elements, and their names in a kernel. C++ relies on the order."""


class Lane(NamedTuple):
    """One operation. 16-bit floats are computed in float32 and rounded once."""

    meaning: str
    """A C++ expression in the sources `a` and `b`, and the old destination `d`."""
    types: str
    on_tensors: str = ""
    """The instruction on tensors that computes the same, if there is one."""
    by_register: str = ""
    """The names of the form whose sources are all registers."""
    by_scalar: str = ""
    """The names of the form whose `b` is a scalar."""
    slow: bool = False
    """Whether it does 16 floats a cycle, and flushes subnormal numbers unless told otherwise."""
    carries: bool = False
    """Whether integers take two cycles."""
    bitwise: bool = False
    """Whether it takes any type, as bytes."""


_FLOATS = "f16 f32"
_WIDE = "i16 u16 i32 u32 i64 u64"
_INTEGERS = f"i8 u8 {_WIDE}"
_SIGNED = f"{_FLOATS} bf16 i8 i16 i32 i64"
_NUMBERS = f"{_FLOATS} bf16 {_INTEGERS}"
_PRODUCTS = f"{_FLOATS} bf16 {_WIDE}"

# fmt: off
LANES = {
    "add": Lane("a + b", f"{_NUMBERS} c32 c64", "add", "Add", "Adds", carries=True),
    "sub": Lane("a - b", f"{_NUMBERS} c32 c64", "sub", "Sub", carries=True),
    "mul": Lane("a * b", f"{_PRODUCTS} c32 c64", "mul", "Mul", "Muls", carries=True),
    "div": Lane("quotient(a, b)", f"{_FLOATS} {_WIDE} c32 c64", "div", "Div", slow=True),
    "max": Lane("larger(a, b)", _NUMBERS, "max", "Max", "Maxs"),
    "min": Lane("smaller(a, b)", _NUMBERS, "min", "Min", "Mins"),
    "bit_and": Lane("a & b", "u8", "bitwise_and", "And", bitwise=True),
    "bit_or": Lane("a | b", "u8", "bitwise_or", "Or", bitwise=True),
    "bit_xor": Lane("a ^ b", "u8", "", "Xor", bitwise=True),
    "bit_not": Lane("~a", "u8", "bitwise_not", "Not", bitwise=True),
    "shift_left": Lane("left(a, b)", _INTEGERS, "shift_left", "ShiftLeft", "ShiftLefts"),
    "shift_right": Lane("right(a, b)", _INTEGERS, "shift_right", "ShiftRight", "ShiftRights"),
    "prelu": Lane("__builtin_signbit(a) ? a * b : a", _FLOATS, "leaky_relu", "Prelu", "LeakyRelu"),
    "abs_sub": Lane("magnitude(a - b)", f"{_FLOATS} i64", "abs_sub", "AbsSub FusedAbsSub"),
    "mul_add_dst": Lane("fused(a, b, d)", _PRODUCTS, "mul_add_dst", "MulAddDst Mula", "Axpy",
                        carries=True),
    "mul_dst_add": Lane("fused(a, d, b)", f"{_FLOATS} bf16", "fused_mul_add",
                        "MulDstAdd FusedMulDstAdd"),
    "abs": Lane("magnitude(a)", _SIGNED, "abs", "Abs", carries=True),
    "neg": Lane("-a", _SIGNED, "neg", "Neg", carries=True),
    "relu": Lane("larger(a, T(0))", f"{_FLOATS} i32 i64", "relu", "Relu"),
    "exp": Lane("__builtin_expf(a)", _FLOATS, "exp", "Exp", slow=True),
    "sqrt": Lane("__builtin_sqrtf(a)", _FLOATS, "sqrt", "Sqrt", slow=True),
    "ln": Lane("__builtin_logf(a)", _FLOATS, "ln", "Ln Log", slow=True),
    "log2": Lane("__builtin_log2f(a)", _FLOATS, "", "Log2", slow=True),
    "log10": Lane("__builtin_log10f(a)", _FLOATS, "", "Log10", slow=True),
}
# fmt: on

COMPARISONS = {"LT": "<", "GT": ">", "EQ": "==", "LE": "<=", "GE": ">=", "NE": "!="}
"""By the name of their `CMPMODE`. They take the same types as `max`."""

CASTS = {
    "i4": "i16 f16 bf16",
    "i8": "i16 i32 f16",
    "u8": "u16 u32 f16",
    "i16": "i4 u8 i32 u32 f16 f32",
    "u16": "u8 u32",
    "i32": "u8 i16 u16 i64 f32",
    "u32": "u8 i16 u16",
    "i64": "i32 f32",
    "e2m1": "bf16",
    "e1m2": "bf16",
    "e8m0": "bf16",
    "e4m3": "f32",
    "e5m2": "f32",
    "hif8": "f16 f32",
    "f16": "i4 i8 u8 i16 i32 hif8 bf16 f32",
    "bf16": "i32 e2m1 e1m2 e8m0 f16 f32",
    "f32": "i16 i32 i64 hif8 e4m3 e5m2 f16 bf16",
}
"""The types to which `Cast` converts each."""
