"""Quantisation, and the conversions before and after a sort."""

from mcore.arch import Pipe
from mcore.asc.adv.routine import routine, size_of
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Planned, instruction
from mcore.isa.vector.addressing import Walk, counted, in_ub, indices, lanes_in
from mcore.isa.vector.dtypes import FLOATS, Types
from mcore.isa.vector.lanewise import Work, lanewise
from mcore.isa.vector.sorting import RUN, records, scores_of
from mcore.numerics.formats import float16, float32, int8, narrow, to_half, widen
from mcore.numerics.rounding import conversion
from mcore.operands.fields import I32, U32, Element, Operand, Record, Template, record, within
from mcore.operands.tensors import LocalTensor
from mcore.region import Array

__all__ = ["QuantConfig", "concat", "extract", "quant"]


@record
class QuantConfig(Record):
    """Sizes known when compiling. `calc_count`, unless 0, replaces the call's count."""

    calc_count: U32 = 0
    offset_count: U32 = 0
    scale_count: U32 = 0
    work_local_size: U32 = 0


@instruction
def quant(
    dst: LocalTensor,
    src: LocalTensor,
    scale: Operand,
    offset: Element,
    count: U32 | None = None,
    temp_buffer: LocalTensor | None = None,
    reuse_source: Template[bool] = False,
    config: Template[QuantConfig] | None = None,
) -> Planned:
    """`dst = src * scale + offset` as int8, on V. Every operand and step is rounded to float16."""
    dtype = src.dtype
    Types("f16>i8 f32>i8").check("quant", dst.dtype, dtype)
    count = (config and config.calc_count) or size_of(src, count)
    shift, store = float16.convert(offset), conversion(float16, int8)

    def compute(out: Array, values: Array, factor: Array) -> None:
        x = to_half(values) if dtype is float32 else widen(values, dtype)
        store(out, narrow(to_half(x * float(factor)) + shift, float16))

    work, lanes = Work(compute, 3, float16), counted(count, lanes_in(dtype))
    return routine(lanewise(work, lanes, Walk(dst), Walk(src)), temp_buffer, 2 * count)


def concat(dst: LocalTensor, src: LocalTensor, tmp: LocalTensor, repeat_time: I32) -> None:
    """Prepare scores for `sort`. Neither chip needs that, so `dst` just becomes `src`."""
    FLOATS.check("concat", src.dtype)
    dst.key = src.key


@instruction
def extract(
    dst_value: LocalTensor, dst_index: LocalTensor, src: LocalTensor, repeat_time: I32
) -> Planned:
    """Split 32 sorted records for each repeat into their scores and indices, on V."""
    FLOATS.check("extract", dst_value.dtype, src.dtype)
    within("repeat_time", repeat_time, 0, 255)
    count, dtype = repeat_time * RUN, src.dtype

    def split(values: Array, index: Array, words: Array) -> None:
        values[...], index[...] = scores_of(words, dtype).copy(), words[:, 1].copy()

    outs = [in_ub(dst_value).region([count]), indices(dst_index).region([count])]
    work = Instruction(Pipe.V, outs, [records(src, count)], split, moved, 4 * repeat_time)
    return routine([work] if count else [])
