"""Placing the arrays that a C++ kernel declares, clear of the buffers of its `TPipe`."""

from mcore.asc.tpipe.pipe import current_pipe
from mcore.chip import BLOCK
from mcore.core.arrays import declared_arrays, end_of_arrays
from mcore.core.core import running
from mcore.core.memory import Allocation
from mcore.findings import Fault
from mcore.operands.addresses import handed_out

_ALIGNMENT = {"L0A": 512, "L0B": 512, "L0C": 1024, "BT": 64, "FB": 128}


def place_array(memory: str, size: int, name: str, alignments: int = 0) -> int:
    """The address of an array, which keeps it for the rest of the block."""
    core, pipe = running.core, current_pipe.get()
    free = pipe.free_bytes(memory) if pipe else [end_of_arrays(memory), core.chip.capacity(memory)]
    alignment = max(_ALIGNMENT.get(memory, BLOCK), 1 << alignments.bit_length() >> 1)
    start = free[0] + -free[0] % alignment
    end = start + size + -size % BLOCK
    if end > free[1]:
        raise Fault(
            "capacity",
            f"arrays and buffers need {end} bytes of {memory}, which has {free[1]}",
            detail=f"{name} takes {size} bytes, after {start} were taken",
            help="use smaller tiles or fewer arrays",
        )
    array = Allocation(memory, start, end, f"the array {name}")
    array = core.interned.setdefault((place_array, memory, start, end, name), array)
    declared_arrays.get()[memory].append(array)
    handed_out.get().claim(array, [array])
    free[0] = end
    return start
