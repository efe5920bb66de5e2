"""What a SIMT thread's access costs, against the scalar unit's in the same loop."""

from collections.abc import Iterator
from pathlib import Path

import mcore
from benchmarks.measure import Row
from benchmarks.scalars import LOOPS, PER_CORE, SOURCE, nanoseconds
from mcore import cpp

_TARGET = 2


def loops(cores: int) -> Iterator[Row]:
    """Times are those of the CPUs, over all processes, and include the analysis of each launch."""
    sources = Path(__file__).with_name("simt.cpp"), SOURCE
    kernels = [cpp.load(source, chip="950") for source in sources]
    with mcore.Device("950", replay=False) as device:
        for name in "raw pointers", "gather", "scatter", "histogram in UB":
            threads, scalar = (
                nanoseconds(device, k, LOOPS[name], cores, PER_CORE) for k in kernels
            )
            detail = f"{threads:.1f} / {scalar:.1f} ns an access"
            yield Row(f"{name}: threads / scalar unit", threads / scalar, _TARGET, False, detail)
