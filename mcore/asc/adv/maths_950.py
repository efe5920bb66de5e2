"""The element-wise routines of arithmetic that only the 950 has."""

from functools import partial

import numpy as np

from mcore.asc.adv.elementwise import Use, check_types, mapped, unary, widened
from mcore.asc.adv.steps.forms import routine
from mcore.asc.adv.steps.operands import Temp, Tile
from mcore.asc.adv.steps.values import Value, new, step
from mcore.asc.adv.tilers.elementwise import get_sin_cos_max_min_tmp_size
from mcore.isa.vector.dtypes import Types
from mcore.numerics.formats import float32
from mcore.numerics.rounding import RoundMode
from mcore.operands.fields import U32, Record, Template, record
from mcore.region import Array

_FLOATS = Types("", "f16 f32")

rint = unary("rint", lambda x: x.whole(RoundMode.CAST_RINT), Use(), widened(0), types=_FLOATS)


@routine
def fma(dst: Tile, src0: Tile, src1: Tile, src2: Tile, temp_buffer: Temp, count: U32) -> None:
    """`dst = src0 * src1 + src2` on V of the 950. The product is not rounded."""
    check_types(_FLOATS, dst, src0, src1, src2)
    dtype = dst.dtype

    def fused(out: Array, a: Array, b: Array, c: Array) -> None:
        out[...] = a.astype(float) * b + c

    def formula(*sources: Value) -> Value:
        return step(fused, new(dtype, count), sources)

    mapped(formula, Use(), count, temp_buffer, dst, src0, src1, src2)


def _in_doubles(function: np.ufunc, rate: int, *sources: Value) -> Value:
    def compute(out: Array, *arrays: Array) -> None:
        out[...] = function(*(each.astype(float) for each in arrays))

    wide = [each.to(float32) for each in sources]
    return step(compute, new(float32, len(sources[0])), wide, rate=rate)


@routine
def hypot(
    dst: Tile,
    src0: Tile,
    src1: Tile,
    temp_buffer: Temp,
    count: U32 | None = None,
    is_reuse_source: Template[bool] = False,
) -> None:
    """`dst = sqrt(src0**2 + src1**2)` on V of the 950. The squares do not overflow."""
    check_types(Types("", "f16 bf16 f32"), dst, src0, src1)
    formula, use = partial(_in_doubles, np.hypot, 40), widened(0, RoundMode.CAST_RINT)
    mapped(formula, use, count, temp_buffer, dst, src0, src1)


@record
class SinCosConfig(Record):
    is_reuse_source: bool = False


DEFAULT_SINCOS_CONFIG = SinCosConfig()


@routine
def sin_cos(
    dst0: Tile,
    dst1: Tile,
    src: Tile,
    temp_buffer: Temp,
    count: U32,
    sin_cos_config: Template[SinCosConfig] = DEFAULT_SINCOS_CONFIG,
) -> None:
    """`dst0 = sin(src)` and `dst1 = cos(src)` on V of the 950, for angles of any size."""
    check_types(_FLOATS, dst0, dst1, src)
    # The reduced angles wait in the buffer. Only float32 has a table in front of them.
    least = get_sin_cos_max_min_tmp_size([count], src.dtype.size, False).least
    temp_buffer.occupy(least - 32 * (src.dtype is not float32))
    results = [_in_doubles(each, 32, src.view(count)) for each in (np.sin, np.cos)]
    for dst, result in zip((dst0, dst1), results):
        dst.view(count)[...] = result.to(dst.dtype)
