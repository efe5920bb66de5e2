"""Looking at memory from outside the kernel: nothing is announced, checked or waited for."""

from typing import NamedTuple

import numpy as np

from mcore.core.core import Core
from mcore.numerics.formats import DataType, widen
from mcore.numerics.products import nibbles
from mcore.region import Array

_SHOWN = 32


class Contents(NamedTuple):
    values: Array
    """A view of the elements, except that coded floats are widened to float32 and int4 to int8."""
    undefined: Array
    """Which elements were never initialised. Only a checked core knows, and only of its buffers."""

    def words(self, start: int = 0, stop: int | None = None) -> list[str]:
        pairs = zip(self.values[start:stop], self.undefined[start:stop])
        return ["--" if undefined else str(value) for value, undefined in pairs]

    def __str__(self) -> str:
        if len(self.values) <= _SHOWN:
            return f"[{' '.join(self.words())}]"
        return f"[{' '.join([*self.words(0, _SHOWN // 2), '...', *self.words(-_SHOWN // 2)])}]"


def contents(core: Core, memory: str, start: int, end: int, dtype: DataType) -> Contents:
    """The whole elements between two byte addresses, as far as the memory has them."""
    if memory == "L0C":
        core.l0c_sums.settle(start, end)
    buffer = core.gm if memory == "GM" else core.buffers.reach(memory, end)
    count = max(min(end, len(buffer)) - start, 0) // dtype.size if start >= 0 else 0
    values = np.frombuffer(buffer, dtype.storage, count, start if count else 0)
    undefined = np.broadcast_to(False, count)
    if count and memory != "GM" and core.options.check:
        shadow = np.frombuffer(core.shadow.bytes[memory], np.uint8, values.nbytes, start)
        undefined = np.asarray(shadow.reshape(count, -1).any(axis=1))
    if dtype.stored_bits == 4 and count:
        values, undefined = nibbles(values.view(np.int8)), undefined.repeat(2)
    return Contents(widen(values, dtype) if dtype.coded else values, undefined)
