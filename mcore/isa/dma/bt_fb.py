"""Copies from L1 into the bias table (BT) and the fixpipe's buffer of scales (FB)."""

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.findings import Fault
from mcore.isa.rules import located
from mcore.numerics.formats import DataType, bfloat16, float16, float32, widen
from mcore.numerics.strided_copy import assign
from mcore.operands.tensors import Tensor
from mcore.region import Array

TABLES = ("BT", "FB")


def bias_types(sums: DataType) -> list[DataType]:
    """What a copy to BT can turn into the start of such sums."""
    widened = [float16, bfloat16] if running.core.arch.bfloat16_bias else [float16]
    return [sums, *widened] if sums is float32 else [sums]


def count_unit(dst: Tensor) -> int:
    """The bytes in which a copy to the table counts its length."""
    if dst.memory == "FB":
        return 128
    return running.core.arch.bias_unit_bytes


def table_copy(
    dst: Tensor, src: Tensor, bursts: int, length: int, src_gap: int = 0, dst_gap: int = 0
) -> Instruction | None:
    """The length, of the source, and `dst_gap` count the table's units; `src_gap` counts blocks."""
    located("src", src, "L1")
    dtype, bias = src.dtype, dst.memory == "BT"
    widens = bias and dtype.size < dst.dtype.size and dtype in bias_types(dst.dtype)
    if not widens and (dst.dtype.size != dtype.size or (bias and dtype.size != 4)):
        raise Fault("parameter", f"a copy to {dst.memory} cannot turn {dtype} into {dst.dtype}")
    unit = count_unit(dst)
    if bias and length * unit % 64 and not widens:
        raise Fault("parameter", f"a burst to BT is {length} blocks long, and must be even")
    shape = bursts, length * unit // dtype.size
    align = None if bias else running.core.arch.scales_alignment
    source = src.region(shape, [length * unit + src_gap * BLOCK, dtype.size], align=align)
    target = dst.region(
        shape,
        [shape[1] * dst.dtype.size + dst_gap * unit, dst.dtype.size],
        dtype=None if widens else dtype.storage,
        align=64 if bias else 128,
    )
    if not target.size:
        return None

    def convert(out: Array, values: Array) -> None:
        out[...] = widen(values, dtype)

    if widens:
        return Instruction(Pipe.MTE1, [target], [source], convert)
    return Instruction(Pipe.MTE1 if bias else Pipe.FIX, [target], [source], assign, moved)
