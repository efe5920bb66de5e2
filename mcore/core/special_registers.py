"""The registers that hold data. Each is a small memory, which instructions reach by regions.

Shadow bytes and hazards therefore cover them as they do the buffers. The registers that choose how
an instruction works are `Registers` instead, since plans depend on those.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mcore.chip import SPECIAL_REGISTERS
from mcore.core.core import running
from mcore.region import Array, Region


class SpecialRegister(NamedTuple):
    name: str

    def region(self, dtype: DTypeLike = np.uint8, count: int | None = None) -> Region:
        """The register's first `count` elements, or all of them."""
        element = np.dtype(dtype)
        count = SPECIAL_REGISTERS[self.name] // element.itemsize if count is None else count
        return Region(self.name, 0, (count,), None, element)

    def read(self, dtype: DTypeLike) -> Array:
        """A read by the scalar unit, which the hardware holds until the register is written."""
        region = self.region(dtype)
        running.core.catch_up("a read of a register", self.name)
        return region.view(running.core.buffers.reach(self.name, region.hi))

    def write(self, values: Array) -> None:
        """A write by the scalar unit. Instructions that are already issued keep the old value."""
        core = running.core
        core.preset(self.region(values.dtype, values.size), values)
        if core.options.check:
            core.shadow.define(self.region())

    def undefined(self, dtype: DTypeLike) -> bool:
        """Whether the first element was never written, or was computed from undefined values."""
        core, region = running.core, self.region(dtype, 1)
        core.buffers.reach(self.name, region.hi)
        return core.options.check and core.shadow.undefined(region)


CMPMASK = SpecialRegister("CMPMASK")
"""A bit for each lane of one repeat. For some modes of `select`, a scalar or an address."""
DEQSCALE = SpecialRegister("DEQSCALE")
"""A float16 scale, or a scale word."""
ACC_VAL = SpecialRegister("ACC_VAL")
"""The last sum by count."""
REDUCED = SpecialRegister("REDUCED")
"""The value and index of a library's reduction, on their way from its last pass to `dst`."""
RSVD_CNT = SpecialRegister("RSVD_CNT")
"""How many elements the last `gather_mask` kept."""
VMS4_SR = SpecialRegister("VMS4_SR")
"""How many records the last `mrg_sort` took from each of its four lists."""
