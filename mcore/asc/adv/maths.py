"""The table of element-wise library functions.

`passes` is an estimate of how many vector instructions the 910B's routine runs over its data.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from mcore.asc.adv.routine import routine, size_of
from mcore.dispatch.operation import Operation, Planned, instruction, operation
from mcore.isa.vector.arithmetic import Function, Row, by_count
from mcore.isa.vector.dtypes import FLOATS, Types
from mcore.isa.vector.elementwise import scaled_sum
from mcore.numerics import special
from mcore.operands.fields import U8, U32, Element, Operand, Template
from mcore.operands.tensors import LocalTensor

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "axpy",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "ceil",
    "clamp",
    "clamp_max",
    "clamp_min",
    "cos",
    "cosh",
    "digamma",
    "erf",
    "erfc",
    "exp",
    "floor",
    "frac",
    "lgamma",
    "log",
    "log2",
    "log10",
    "power",
    "round",
    "sigmoid",
    "sign",
    "silu",
    "sin",
    "sinh",
    "swiglu",
    "tan",
    "tanh",
    "trunc",
    "xor",
]

_NEWER_INTEGERS = Types("", "i8 u8 i16 u16 i32 u32 i64 u64")


def _apply(
    row: Row,
    count: int | None,
    temp: LocalTensor | None,
    *tensors: LocalTensor,
    scalar: bool = False,
) -> Planned:
    count = size_of(tensors[1], count)
    # A routine of one pass works in its destination; the others keep float32 values aside.
    nbytes = 4 * count if row.cycles > 1 else 0
    return routine(by_count(row, scalar, count, True, *tensors), temp, nbytes)


def _documented(row: Row, *planners: Callable[..., Planned]) -> Operation:
    planners[0].__doc__ = f"`dst = {row.meaning}` on V, for `count` elements or the whole source."
    return operation(row.name, *planners)


def _unary(name: str, function: Function, passes: int, types: Types = FLOATS) -> Operation:
    row = Row(name, f"{name}(src)", function, types, cycles=passes)

    def count_first(
        dst: LocalTensor,
        src: LocalTensor,
        count: U32 | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: Template[bool] = False,
    ) -> Planned:
        return _apply(row, count, temp_buffer, dst, src)

    def buffer_first(
        dst: LocalTensor,
        src: LocalTensor,
        temp_buffer: LocalTensor,
        count: U32 | None = None,
        is_reuse_source: Template[bool] = False,
    ) -> Planned:
        return _apply(row, count, temp_buffer, dst, src)

    return _documented(row, count_first, buffer_first)


def _binary(name: str, function: Function, passes: int, types: Types) -> Operation:
    row = Row(name, f"{name}(src0, src1)", function, types, cycles=passes)

    def count_first(
        dst: LocalTensor,
        src0: LocalTensor | Element,
        src1: LocalTensor | Element,
        count: U32 | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: Template[bool] = False,
    ) -> Planned:
        return _with_constants(row, count, temp_buffer, dst, src0, src1)

    def buffer_first(
        dst: LocalTensor,
        src0: LocalTensor | Element,
        src1: LocalTensor | Element,
        temp_buffer: LocalTensor,
        count: U32 | None = None,
        is_reuse_source: Template[bool] = False,
    ) -> Planned:
        return _with_constants(row, count, temp_buffer, dst, src0, src1)

    return _documented(row, count_first, buffer_first)


def _with_constants(
    row: Row,
    count: int | None,
    temp: LocalTensor | None,
    dst: LocalTensor,
    *sources: LocalTensor | float,
) -> Planned:
    """Any source but one may be a number."""
    tensors = [each for each in sources if isinstance(each, LocalTensor)]
    if not tensors:
        raise TypeError(f"one source of {row.name} is a tensor")
    dtype = dst.dtype
    computed = np.float32 if dtype.is_float() else dtype.storage
    constants = [
        None if isinstance(each, LocalTensor) else np.array(dtype.convert(each), computed)
        for each in sources
    ]

    def function(*arrays: object, out: object) -> None:
        given = iter(arrays)
        row.function(*[next(given) if each is None else each for each in constants], out=out)

    return _apply(row._replace(function=function), count, temp, dst, *tensors)


def _scalar(row: Row) -> Operation:
    def count_first(
        dst: LocalTensor,
        src: LocalTensor,
        scalar: Operand,
        count: U32 | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: Template[bool] = False,
    ) -> Planned:
        return _apply(row, count, temp_buffer, dst, src, scalar=True)

    def buffer_first(
        dst: LocalTensor,
        src: LocalTensor,
        scalar: Operand,
        temp_buffer: LocalTensor,
        count: U32 | None = None,
        is_reuse_source: Template[bool] = False,
    ) -> Planned:
        return _apply(row, count, temp_buffer, dst, src, scalar=True)

    def buffer_before_scalar(
        dst: LocalTensor,
        src: LocalTensor,
        temp_buffer: LocalTensor,
        value: Element,
        count: U32,
        is_reuse_source: Template[bool] = False,
    ) -> Planned:
        return _with_constants(row, count, temp_buffer, dst, src, value)

    return _documented(row, count_first, buffer_first if row.reads_dst else buffer_before_scalar)


acos = _unary("acos", np.arccos, 35)
acosh = _unary("acosh", np.arccosh, 8)
asin = _unary("asin", np.arcsin, 33)
asinh = _unary("asinh", np.arcsinh, 16)
atan = _unary("atan", np.arctan, 60)
atanh = _unary("atanh", np.arctanh, 7)
ceil = _unary("ceil", np.ceil, 1)
cos = _unary("cos", np.cos, 33)
cosh = _unary("cosh", np.cosh, 7)
digamma = _unary("digamma", special.digamma, 100)
erf = _unary("erf", special.erf, 25)
erfc = _unary("erfc", special.erfc, 40)
floor = _unary("floor", np.floor, 1)
frac = _unary("frac", special.frac, 2)
lgamma = _unary("lgamma", special.lgamma, 100)
log = _unary("log", np.log, 2)
log2 = _unary("log2", np.log2, 3)
log10 = _unary("log10", np.log10, 3)
round = _unary("round", np.rint, 1)
sigmoid = _unary("sigmoid", special.sigmoid, 7)
sign = _unary("sign", special.sign, 8, Types("f16 f32", "i64"))
silu = _unary("silu", special.silu, 6)
sin = _unary("sin", np.sin, 26)
sinh = _unary("sinh", np.sinh, 8)
tan = _unary("tan", np.tan, 32)
tanh = _unary("tanh", np.tanh, 9)
trunc = _unary("trunc", np.trunc, 1)

power = _binary("power", special.power, 25, Types("f16 f32 i32", "bf16 i8 u8 i16 u16 u32"))
xor = _binary("xor", np.bitwise_xor, 4, Types("i16 u16"))
bitwise_and = _binary("bitwise_and", np.bitwise_and, 1, _NEWER_INTEGERS)
bitwise_or = _binary("bitwise_or", np.bitwise_or, 1, _NEWER_INTEGERS)
bitwise_xor = _binary("bitwise_xor", np.bitwise_xor, 1, _NEWER_INTEGERS)

axpy = _scalar(
    Row(
        "axpy", "src * scalar + dst", scaled_sum, Types("f16 f32 f16>f32"), cycles=5, reads_dst=True
    )
)
clamp_max = _scalar(Row("clamp_max", "min(src, scalar)", np.minimum, FLOATS, cycles=2))
clamp_min = _scalar(Row("clamp_min", "max(src, scalar)", np.maximum, FLOATS, cycles=2))


@instruction
def clamp(
    dst: LocalTensor,
    src: LocalTensor,
    min: LocalTensor | Element,
    max: LocalTensor | Element,
    count: U32,
) -> Planned:
    """`dst = min(max(src, min), max)` on V of the 950."""
    types = Types("", f"f16 bf16 f32 {_NEWER_INTEGERS.in_registers}")
    return _with_constants(
        Row("clamp", "", np.clip, types, cycles=2), count, None, dst, src, min, max
    )


@instruction
def exp(
    dst: LocalTensor,
    src: LocalTensor,
    count: U32,
    taylor_expand_level: Template[U8],
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: Template[bool] = False,
) -> Planned:
    """`dst = exp(src)` on V. Here the number of Taylor terms changes only the cost."""
    passes = 3 * taylor_expand_level + 8 if taylor_expand_level else 1
    return _apply(Row("exp", "", np.exp, FLOATS, cycles=passes), count, temp_buffer, dst, src)


@instruction
def swiglu(
    dst_tensor: LocalTensor,
    src_tensor0: LocalTensor,
    src_tensor1: LocalTensor,
    scalar_value: Element = 1.0,
    shared_tmp_buffer: LocalTensor | None = None,
    cal_count: U32 | None = None,
) -> Planned:
    """`dst = src0 * src1 * sigmoid(scalar_value * src1)` on V."""
    row = Row("swiglu", "", partial(special.swiglu, scalar_value), FLOATS, cycles=7)
    return _apply(row, cal_count, shared_tmp_buffer, dst_tensor, src_tensor0, src_tensor1)
