"""The 950's routines that make or use truth values."""

from collections.abc import Callable
from math import inf

from mcore.asc.adv.elementwise import check_types
from mcore.asc.adv.steps.forms import routine, routine_of
from mcore.asc.adv.steps.operands import Temp, Tile
from mcore.asc.adv.steps.values import Value, filled
from mcore.asc.adv.steps.values import where as _where
from mcore.dispatch.operation import Operation
from mcore.isa.vector.dtypes import Types
from mcore.numerics.formats import float32
from mcore.operands.fields import U32, Element

_TRUTHS = Types("", "u8 f16 bf16 f32")
_ANY = Types("", "i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32")
"""A bool is stored as a uint8."""


def _store_truths(dst: Tile, truths: Value, count: int) -> None:
    check_types(_TRUTHS, dst)
    dst.view(count)[...] = _where(truths, filled(1, dst.dtype, count), 0)


def _classifier(name: str, test: Callable[[Value], Value]) -> Operation:
    def body(dst: Tile, src: Tile, temp_buffer: Temp, count: U32) -> None:
        check_types(Types("", "f16 bf16 f32"), src)
        _store_truths(dst, test(src.view(count).to(float32)), count)

    body.__doc__ = f"`dst = {name}(src)` on V of the 950, as 1 or 0 in a bool or a float."
    return routine_of(name, body)


is_finite = _classifier("is_finite", lambda x: abs(x) < inf)
is_inf = _classifier("is_inf", lambda x: abs(x).equals(inf))
is_nan = _classifier("is_nan", lambda x: ~x.equals(x))


def _truths(src: Tile, count: int) -> Value:
    check_types(_ANY, src)
    return ~src.view(count).equals(0)


def _connective(name: str, formula: Callable[[Value, Value], Value]) -> Operation:
    def body(dst: Tile, src0: Tile, src1: Tile, count: U32) -> None:
        _store_truths(dst, formula(_truths(src0, count), _truths(src1, count)), count)

    body.__doc__ = f"`dst = {name}(src0, src1)` on V of the 950. All but 0 is true."
    return routine_of(name, body)


logical_and = _connective("logical_and", lambda a, b: a & b)
logical_or = _connective("logical_or", lambda a, b: a | b)
logical_xor = _connective("logical_xor", lambda a, b: (a | b) & ~(a & b))


@routine
def logical_not(dst: Tile, src: Tile, count: U32) -> None:
    """`dst = src == 0` on V of the 950."""
    _store_truths(dst, ~_truths(src, count), count)


@routine
def where(
    dst: Tile, src0: Tile | Element, src1: Tile | Element, condition: Tile, count: U32
) -> None:
    """On V of the 950, `src0` where the bool `condition` holds, and else `src1`."""
    check_types(_ANY, dst, *(each for each in (src0, src1) if isinstance(each, Tile)))
    check_types(Types("", "u8"), condition)
    a, b = (
        each.view(count) if isinstance(each, Tile) else filled(each, dst.dtype, count)
        for each in (src0, src1)
    )
    dst.view(count)[...] = _where(_truths(condition, count), a, b)
