"""Element-wise vector instructions."""

import numpy as np

from mcore.asc.fields import I32, Operand
from mcore.asc.operation import Planned, instruction
from mcore.asc.tensors import LocalTensor
from mcore.core.instruction import Instruction
from mcore.core.moves import assign
from mcore.trace import Pipe

__all__ = ["add", "duplicate", "muls"]


def _repeats(tensor: LocalTensor, count: int) -> int:
    return -(-count * tensor.dtype.size // 256)


@instruction
def add(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, count: I32) -> Planned:
    """`dst = src0 + src1` on V."""
    out, a, b = (tensor.region([count]) for tensor in (dst, src0, src1))
    cycles = _repeats(dst, count)
    return Instruction(Pipe.V, [out], [a, b], lambda o, x, y: np.add(x, y, o), cycles=cycles)


@instruction
def muls(dst: LocalTensor, src: LocalTensor, scalar: Operand, count: I32) -> Planned:
    """`dst = src * scalar` on V."""
    return Instruction(
        Pipe.V,
        [dst.region([count])],
        [src.region([count])],
        lambda out, x, factor: np.multiply(x, factor, out),
        cycles=_repeats(dst, count),
        scalar=dst.dtype,
    )


@instruction
def duplicate(dst: LocalTensor, scalar: Operand, count: I32) -> Planned:
    """`dst = scalar` on V."""
    cycles = _repeats(dst, count)
    return Instruction(Pipe.V, [dst.region([count])], [], assign, cycles=cycles, scalar=dst.dtype)
