"""What the library's vector routines share.

On the chip a routine is a sequence of vector instructions. Here it is one instruction with the same
operands, which costs a pass over its data for each of those, and rounds only its result.
"""

import numpy as np

from mcore.asc.operation import Item, Planned
from mcore.asc.tensors import LocalTensor
from mcore.asc.vector.addressing import all_lanes, in_ub
from mcore.asc.vector.lanewise import overlapping
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.findings import Fault
from mcore.trace import Kind, Pipe, Step


def routine(work: list[Item], temp_buffer: LocalTensor | None = None, nbytes: int = 0) -> Planned:
    """Complete a routine's plan. It would use up to `nbytes` of its temporary buffer.

    On the 910B it leaves junk there, resets the mask registers and ends with a barrier.
    """
    if running.core.chip.arch == 3510 or not work or not isinstance(work[0], Instruction):
        return work
    head = work[0]._replace(registers=all_lanes())
    if temp_buffer is not None and nbytes:
        nbytes = min(nbytes, temp_buffer.key.nbytes or nbytes)
        junk = [in_ub(temp_buffer).region([nbytes], dtype=np.dtype(np.uint8))]
        if overlapping(junk, [*head.writes, *head.reads]):
            raise Fault("parameter", "the temporary buffer overlaps an operand")
        head = head._replace(junk=junk)
    return [head, *work[1:], Step(Kind.BARRIER, Pipe.V)]


def size_of(tensor: LocalTensor, count: int | None) -> int:
    """`count`, or by default all the tensor's elements."""
    return tensor.key.nbytes // tensor.dtype.size if count is None else count
