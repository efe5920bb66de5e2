"""The arrays that a C++ kernel declares in its private buffers, such as `__ubuf__ T tile[N]`."""

from collections import defaultdict

from mcore.core.block_local import BlockLocal
from mcore.core.memory import Allocation

declared_arrays: BlockLocal[dict[str, list[Allocation]]] = BlockLocal(lambda: defaultdict(list))
"""The arrays in each buffer, in the order of their addresses."""


def end_of_arrays(memory: str) -> int:
    arrays = declared_arrays.get()[memory]
    return arrays[-1].end if arrays else 0
