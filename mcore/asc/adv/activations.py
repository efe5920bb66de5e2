"""Activation functions, and the gated units that multiply one tensor by another's activation."""

from collections.abc import Callable
from functools import partial
from operator import neg

from mcore.asc.adv.elementwise import Formula, Use, check_types, mapped, unary, widened
from mcore.asc.adv.steps.forms import Varying, routine, routine_of
from mcore.asc.adv.steps.operands import STACK, Temp, Tile
from mcore.asc.adv.steps.values import Number, Value, scalar
from mcore.dispatch.operation import Operation
from mcore.isa.vector.dtypes import FLOATS, Types
from mcore.numerics.formats import float16, float32
from mcore.numerics.rounding import RoundMode
from mcore.operands.fields import U32, Element, Template

_IN_DST = Use(in_dst=True)

Divide = Callable[[Value, Value], Value]


def _swish(x: Value, minus_beta: Number = -1, divide: Divide = Value.__truediv__) -> Value:
    return divide(x, (x * minus_beta).exp() + 1)


def _sigmoid(x: Value) -> Value:
    return 1 / ((-x).exp() + 1)


_SIGMOID = Use(1, in_dst=True, granule=8, starts_with_barrier=True)
sigmoid = unary("sigmoid", _sigmoid, _SIGMOID, _SIGMOID._replace(granule=16))
silu = unary("silu", _swish, _IN_DST)


@routine
def swish(
    dst: Tile, src: Tile, count: U32, beta: Varying, is_reuse_source: Template[bool] = False
) -> None:
    """`dst = src / (1 + exp(-beta * src))` on V."""
    check_types(FLOATS, dst, src)
    mapped(
        partial(_swish, minus_beta=scalar(beta, src.dtype, neg)), _IN_DST, count, STACK, dst, src
    )


def _gelu(x: Value, divide: Divide) -> Value:
    """The form with tanh, rewritten so that no exponential overflows."""
    y = (x + x * (x * x) * 0.044715) * 1.5957691216057308
    factor = y.at_most(0).exp()
    return divide(x, (-abs(y)).exp() + 1) * factor


def _faster_gelu(x: Value, divide: Divide) -> Value:
    return _swish(x, -1.702, divide)


def _faster_gelu_v2(x: Value, divide: Divide) -> Value:
    """A parabola on either side of 0. In float16 the offset vanishes, so 0 gives NaN."""
    distance = abs(x * 0.7071).at_most(1.769) - 1.769
    parabola = distance * distance * -0.1444 + 0.5
    moved = x + 1e-12
    return x * (parabola * divide(moved, abs(moved)) + 0.5)


def _by_reciprocal(a: Value, b: Value) -> Value:
    return a * b.reciprocal()


def _gelu_routine(name: str, formula: Formula, slots: int, meaning: str) -> Operation:
    def body(
        dst: Tile,
        src: Tile,
        temp_buffer: Temp,
        count: U32,
        high_precision: Template[bool] = False,
        high_performance: Template[bool] = False,
    ) -> None:
        check_types(FLOATS, dst, src)
        use = widened(slots + 1) if high_precision and src.dtype is float16 else Use(slots)
        divide = _by_reciprocal if high_performance else Value.__truediv__
        mapped(partial(formula, divide=divide), use, count, temp_buffer, dst, src)

    body.__doc__ = f"""{meaning}, on V.

    `high_precision` computes float16 in float32, and `high_performance` estimates the division.
    """
    return routine_of(name, body)


gelu = _gelu_routine("gelu", _gelu, 2, "GELU in its approximation by tanh")
faster_gelu = _gelu_routine("faster_gelu", _faster_gelu, 1, "`dst = src * sigmoid(1.702 * src)`")
faster_gelu_v2 = _gelu_routine("faster_gelu_v2", _faster_gelu_v2, 3, "GELU by two parabolas")


def _gated(name: str, gate: Formula, half: Use, types: Types, meaning: str) -> Operation:
    def body(
        dst: Tile,
        src0: Tile,
        src1: Tile,
        temp_buffer: Temp,
        count: U32 | None = None,
        is_reuse_source: Template[bool] = False,
    ) -> None:
        check_types(types, dst, src0, src1)
        use = _IN_DST if dst.dtype is float32 else half
        mapped(lambda a, b: a * gate(b), use, count, temp_buffer, dst, src0, src1)

    body.__doc__ = f"`dst = src0 * {meaning}` on V, computed in float32."
    return routine_of(name, body)


def _gelu_gate(x: Value) -> Value:
    return x / (((x * x + 22.363860002236) * x * -0.0713548162726).exp() + 1)


geglu = _gated("geglu", _gelu_gate, Use(2, True, granule=16), FLOATS, "gelu(src1)")
reglu = _gated(
    "reglu",
    lambda x: x.at_least(0),
    widened(3, RoundMode.CAST_RINT),
    Types("f16 bf16 f32"),
    "max(src1, 0)",
)


@routine
def swiglu(
    dst_tensor: Tile,
    src_tensor0: Tile,
    src_tensor1: Tile,
    scalar_value: Element = 1.0,
    shared_tmp_buffer: Temp = STACK,
    cal_count: U32 | None = None,
    is_reuse_source: Template[bool] = False,
) -> None:
    """`dst = src0 * src1 * sigmoid(scalar_value * src1)` on V, computed in float32."""
    tiles = dst_tensor, src_tensor0, src_tensor1
    check_types(FLOATS, *tiles)
    use = _IN_DST if dst_tensor.dtype is float32 else Use(3, True, granule=16)
    factor = scalar(scalar_value, float32, neg)
    mapped(lambda a, b: a * _swish(b, factor), use, cal_count, shared_tmp_buffer, *tiles)
