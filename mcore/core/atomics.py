"""The read-modify-write that a DMA performs on GM while an atomic mode is on."""

from typing import Any

import numpy as np

from mcore.core.registers import Registers
from mcore.findings import Fault
from mcore.numerics.formats import bfloat16, narrow, widen
from mcore.region import Array, Region

COMBINE: dict[str | None, np.ufunc] = {"add": np.add, "max": np.maximum, "min": np.minimum}


def combine(registers: Registers, region: Region, gm: Any, values: Array, base: int) -> None:
    """Combine `values` with the region's contents, in the atomic type and not the copy's."""
    dtype, function = registers.atomic_type, COMBINE[registers.atomic]
    assert dtype is not None
    old = np.zeros_like(values)
    region.load(gm, old, base)
    if values.nbytes % dtype.size:
        raise Fault("parameter", f"an atomic {dtype} copy moves a part of an element")
    ours, theirs = (array.reshape(-1).view(dtype.storage) for array in (values, old))
    if dtype is bfloat16:
        theirs[:] = narrow(function(widen(theirs, dtype), widen(ours, dtype)), dtype)
    else:
        function(theirs, ours, out=theirs)
    region.store(gm, old, base)
