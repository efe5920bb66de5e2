"""What the library's vector routines share.

On the chip a routine is a sequence of vector instructions. Here it is one instruction with the same
operands, which costs a pass over its data for each of those, and rounds only its result.
"""

import numpy as np

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Item, Planned
from mcore.findings import Fault
from mcore.isa.vector.addressing import all_lanes, in_ub, lanes_in
from mcore.isa.vector.lanewise import overlapping
from mcore.numerics.formats import DataType, float32
from mcore.operands.fields import within
from mcore.operands.tensors import LocalTensor
from mcore.trace import Kind, Step


def routine(work: list[Item], temp_buffer: LocalTensor | None = None, nbytes: int = 0) -> Planned:
    """Complete a routine's plan. It would use up to `nbytes` of its temporary buffer.

    On the 910B it leaves junk there, resets the mask registers and ends with a barrier.
    """
    if running.core.arch.register_vectors or not work or not isinstance(work[0], Instruction):
        return work
    head = work[0]._replace(registers=all_lanes())
    if temp_buffer is not None and nbytes:
        nbytes = min(nbytes, temp_buffer.key.nbytes or nbytes)
        junk = [in_ub(temp_buffer).region([nbytes], dtype=np.dtype(np.uint8))]
        if overlapping(junk, [*head.writes, *head.reads]):
            raise Fault("parameter", "the temporary buffer overlaps an operand")
        head = head._replace(clobbers=junk)
    return [head, *work[1:], Step(Kind.BARRIER, Pipe.V)]


def check_row(stored: int, used: int, dtype: DataType) -> None:
    """Refuse a row of `stored` elements, `used` of them before padding, that cannot be."""
    if stored * dtype.size % BLOCK:
        raise Fault("parameter", f"a row of {stored} elements of {dtype} is not whole blocks")
    within("the length of a row before padding", used, 1, stored)


def pass_cycles(rows: int, columns: int) -> int:
    """The cycles of one float32 pass over a tile, a row at a time."""
    return rows * -(-columns // lanes_in(float32))


def size_of(tensor: LocalTensor, count: int | None) -> int:
    """`count`, or by default all the tensor's elements."""
    return tensor.key.nbytes // tensor.dtype.size if count is None else count
