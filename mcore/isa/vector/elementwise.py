"""The table of element-wise instructions."""

from typing import Any

import numpy as np

from mcore.core.core import running
from mcore.dispatch.operation import Planned, operation
from mcore.isa.rules import require
from mcore.isa.vector.addressing import Mask
from mcore.isa.vector.arithmetic import ROWS, Function, Row, binary, by_mask, unary, with_scalar
from mcore.isa.vector.dtypes import FLOATS, Types
from mcore.isa.vector.repeat_params import UnaryRepeatParams, walks
from mcore.numerics.estimates import reciprocal_estimate, rsqrt_estimate
from mcore.operands.fields import U8, Operand, Template
from mcore.operands.tensors import LocalTensor
from mcore.region import Array

__all__ = [
    "abs",
    "abs_sub",
    "add",
    "add_relu",
    "add_relu_cast",
    "adds",
    "ands",
    "axpy",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "div",
    "divs",
    "exp",
    "exp_sub",
    "fused_mul_add",
    "fused_mul_add_relu",
    "leaky_relu",
    "ln",
    "max",
    "maxs",
    "min",
    "mins",
    "mul",
    "mul_add_dst",
    "mul_add_relu",
    "mul_cast",
    "muls",
    "neg",
    "ors",
    "reciprocal",
    "relu",
    "rsqrt",
    "shift_left",
    "shift_right",
    "sqrt",
    "sub",
    "sub_relu",
    "sub_relu_cast",
    "subs",
]


def _relu(x: Array, out: Array) -> None:
    # Against an array, `maximum` is several times as fast as against a number.
    np.maximum(x, np.zeros(x.shape, x.dtype), out=out)


def _then(first: Function, second: Function) -> Function:
    def both(*sources: Array, out: Array, **options: Function) -> None:
        first(*sources, out=out, **options)
        second(out, out=out)

    return both


def _divide(a: Array, b: Array, out: Array) -> None:
    """Integers truncate towards zero."""
    if out.dtype.kind in "fc" or out.itemsize < 8:
        np.divide(a, b, out=out, casting="unsafe")
    else:
        np.floor_divide(a - np.fmod(a, b), b, out=out)


def _reciprocal(x: Array, out: Array) -> None:
    _divide(np.ones((), x.dtype), x, out)


def _invert(x: Array, out: Array) -> None:
    bits = f"u{x.itemsize}"
    np.invert(x.view(bits), out=out.view(bits))


def _shift(function: Function) -> Function:
    """The distance may change with every call, so it is checked with the arithmetic."""

    def shift(x: Array, distance: Array, out: Array) -> None:
        core, bits = running.core, 8 * x.itemsize
        if (by := distance.item()) < 0 or (by > bits and not core.arch.register_vectors):
            core.report("parameter", f"the shift is {by}, outside its range of 0 to {bits}")
        function(x, distance, out=out)

    return shift


def _rounded_shift(x: Array, distance: Array, out: Array) -> None:
    """Adds the last bit that is shifted out."""
    np.add(x >> distance, x >> distance - 1 & (distance > 0), out=out)


def _leaky_relu(x: Array, slope: Array, out: Array) -> None:
    if 0 < slope <= 1:
        np.maximum(x, x * slope, out=out)
    else:
        out[...] = np.where(np.signbit(x), x * slope, x)


def _mul_add_dst(a: Array, b: Array, dst: Array, out: Array, multiply: Function) -> None:
    np.add(multiply(a, b), dst, out=out)


def scaled_sum(
    x: Array, dst: Array, scalar: Array, out: Array, multiply: Function = np.multiply
) -> None:
    _mul_add_dst(x, scalar, dst, out, multiply)


def _fused_mul_add(a: Array, b: Array, dst: Array, out: Array, multiply: Function) -> None:
    _mul_add_dst(a, dst, b, out, multiply)


def _relu_of_number(x: Array, out: Array) -> None:
    """NaN gives 0."""
    np.fmax(x, np.zeros(x.shape, x.dtype), out=out)


_add_relu, _sub_relu = _then(np.add, _relu), _then(np.subtract, _relu)
_add_relu_cast, _sub_relu_cast = _then(np.add, _relu_of_number), _then(np.subtract, _relu_of_number)
_fused_mul_add_relu, _rsqrt = _then(_fused_mul_add, _relu), _then(np.sqrt, _reciprocal)
_MULTIPLY_ADD: dict[str, Any] = {"reads_dst": True, "multiplies": True}

_FLOATS_64 = Types("f16 f32", "i64 u64")
_SUMS = Types("f16 f32 i16 i32", "bf16 i8 u8 u16 u32 i64 u64")
_SCALAR_SUMS = Types("f16 f32 i16 i32", "bf16 i8 u8 i64 u64")
_PRODUCTS = Types("f16 f32 i16 i32", "bf16 u16 u32 i64 u64 c32 c64")
_SCALAR_PRODUCTS = Types("f16 f32 i16 i32", "bf16 i64 u64 c32 c64")
_QUOTIENTS = Types("f16 f32", "i16 u16 i32 u32 i64 u64 c32 c64")
_BITS = Types("i16 u16", "i8 u8 i32 u32 i64 u64")
_SHIFTS = Types("i16 u16 i32 u32", "i8 u8 i64 u64")
_RECTIFIED = Types("f16 f32 i16", "i64 u64")
_RECTIFIED_CASTS = Types("f16>i8 i16>i8 f32>f16", "i64>f32 i64>i32")
_NEWER_BITS = Types("", "i16 u16 i64 u64")

# fmt: off
add = binary(Row("add", "src0 + src1", np.add, _SUMS.with_complex(), accumulates=True))
sub = binary(Row("sub", "src0 - src1", np.subtract, _SUMS.with_complex(), accumulates=True))
mul = binary(Row("mul", "src0 * src1", np.multiply, _PRODUCTS, accumulates=True))
div = binary(Row("div", "src0 / src1", _divide, _QUOTIENTS, slow=True, cycles=4, flushes=True))
max = binary(Row("max", "max(src0, src1)", np.maximum, _SUMS, accumulates=True))
min = binary(Row("min", "min(src0, src1)", np.minimum, _SUMS, accumulates=True))
bitwise_and = binary(Row("bitwise_and", "src0 & src1", np.bitwise_and, _BITS, by_halves=True))
bitwise_or = binary(Row("bitwise_or", "src0 | src1", np.bitwise_or, _BITS, by_halves=True))
add_relu = binary(Row("add_relu", "relu(src0 + src1)", _add_relu, _RECTIFIED, accumulates=True))
sub_relu = binary(Row("sub_relu", "relu(src0 - src1)", _sub_relu, _RECTIFIED, accumulates=True))
add_relu_cast = binary(Row("add_relu_cast", "cast(relu(src0 + src1))", _add_relu_cast,
                           _RECTIFIED_CASTS))
sub_relu_cast = binary(Row("sub_relu_cast", "cast(relu(src0 - src1))", _sub_relu_cast,
                           _RECTIFIED_CASTS))
mul_cast = binary(Row("mul_cast", "cast(src0 * src1)", np.multiply,
                      Types("f16>i8 f16>u8", "i64>f32 i64>i32")))
mul_add_dst = binary(Row("mul_add_dst", "src0 * src1 + dst", _mul_add_dst,
                         Types("f16 f32 f16>f32", "i64 u64"), cycles=2, **_MULTIPLY_ADD))
fused_mul_add = binary(Row("fused_mul_add", "src0 * dst + src1", _fused_mul_add,
                           Types("f16 f32", "bf16 i64 u64"), **_MULTIPLY_ADD))
fused_mul_add_relu = binary(Row("fused_mul_add_relu", "relu(src0 * dst + src1)",
                                _fused_mul_add_relu, _FLOATS_64, **_MULTIPLY_ADD))
mul_add_relu = binary(Row("mul_add_relu", "relu(src0 * dst + src1)",
                          _fused_mul_add_relu, _FLOATS_64, **_MULTIPLY_ADD))
abs_sub = binary(Row("abs_sub", "abs(src0 - src1)", _then(np.subtract, np.abs),
                     Types("", "f16 f32")))
exp_sub = binary(Row("exp_sub", "exp(src0 - src1)", lambda a, b, out: np.exp(a - b, out=out),
                     Types("", "f32 f16>f32"), slow=True))

adds = with_scalar(Row("adds", "src + scalar", np.add, _SCALAR_SUMS.with_complex(), identity=0))
subs = with_scalar(Row("subs", "src - scalar", np.subtract,
                       Types("", "f16 f32 bf16 i16 i32 i64 u64 c32 c64")))
muls = with_scalar(Row("muls", "src * scalar", np.multiply, _SCALAR_PRODUCTS, identity=1))
divs = with_scalar(Row("divs", "src / scalar", _divide, Types("", "f16 f32 i64 u64 c32 c64"),
                       slow=True, flushes=True))
maxs = with_scalar(Row("maxs", "max(src, scalar)", np.maximum, _SCALAR_SUMS))
mins = with_scalar(Row("mins", "min(src, scalar)", np.minimum, _SCALAR_SUMS))
ands = with_scalar(Row("ands", "src & scalar", np.bitwise_and, _NEWER_BITS))
ors = with_scalar(Row("ors", "src | scalar", np.bitwise_or, _NEWER_BITS))
shift_left = with_scalar(Row("shift_left", "src << scalar", _shift(np.left_shift), _SHIFTS))
shift_right = with_scalar(Row("shift_right", "src >> scalar", _shift(np.right_shift), _SHIFTS))
leaky_relu = with_scalar(Row("leaky_relu", "src < 0 ? src * scalar : src", _leaky_relu, FLOATS))
axpy = with_scalar(Row("axpy", "src * scalar + dst", scaled_sum,
                       Types("f16 f32 f16>f32", "bf16 i64 u64"), **_MULTIPLY_ADD))

abs = unary(Row("abs", "abs(src)", np.abs, Types("f16 f32", "i8 i16 i32 i64 c32>f16 c64>f32")))
neg = unary(Row("neg", "-src", np.negative, Types("", "f16 f32 i8 i16 i32 i64")))
relu = unary(Row("relu", "max(src, 0)", _relu, Types("f16 f32 i32", "i64")))
exp = unary(Row("exp", "exp(src)", np.exp, FLOATS, slow=True, flushes=True))
ln = unary(Row("ln", "ln(src)", np.log, FLOATS, slow=True))
sqrt = unary(Row("sqrt", "sqrt(src)", np.sqrt, FLOATS, slow=True))
rsqrt = unary(Row("rsqrt", "1 / sqrt(src)", _rsqrt, FLOATS, estimate=rsqrt_estimate))
reciprocal = unary(Row("reciprocal", "1 / src", _reciprocal, _FLOATS_64, flushes=True,
                       estimate=reciprocal_estimate))
bitwise_not = unary(Row("bitwise_not", "~src", _invert,
                        Types("i16 u16", "i8 u8 i32 u32 i64 u64 f16 f32"), raw=True))
# fmt: on

ROUNDED_SHIFT = ROWS["shift_right"]._replace(function=_shift(_rounded_shift))


def shift_right_rounded(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: Operand,
    mask: Mask,
    repeat_times: U8,
    repeat_params: UnaryRepeatParams,
    round_en: bool,
    is_set_mask: Template[bool] = True,
) -> Planned:
    """With `round_en`, the 910B rounds int16 and int32 to nearest, and ties upwards."""
    require(running.core.arch.rounding_shift or not round_en, "rounding shift")
    row = ROUNDED_SHIFT if round_en and src.dtype.storage.kind == "i" else ROWS["shift_right"]
    return by_mask(row, True, mask, repeat_times, is_set_mask, walks(repeat_params, dst, src))


shift_right = operation("shift_right", *shift_right.overloads, shift_right_rounded)
