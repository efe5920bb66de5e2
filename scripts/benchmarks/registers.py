"""A checked operation on a register, against an instruction on as many bytes that Python runs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import mcore
from benchmarks.measure import Row, unseen
from benchmarks.scalars import cpu_seconds
from mcore import cpp

_SOURCE = Path(__file__).with_name("registers.cpp")
_TILE_BYTES, _OPERATIONS = 16384, 6 * 64
"""Each tile takes as many operations, the making of masks, loads and stores included."""
_LOOPS: dict[str, tuple[Any, int]] = {
    "tensors": (np.float32, 64),
    "float32": (np.float32, 4096),
    "float16": (np.float16, 8192),
    "float16 through float32": (np.float16, 4096),
}
"""In the kernel's order: each loop's type, and how many results it makes."""


def operations(cores: int) -> Iterator[Row]:
    """Times are those of the CPUs, on one core, and include the analysis of each launch."""
    kernel = cpp.load(_SOURCE, chip="950")
    with mcore.Device("950", replay=False) as device:
        slow, *fast = (_nanoseconds(device, kernel, which) for which in range(len(_LOOPS)))
    for name, each in zip(list(_LOOPS)[1:], fast):
        detail = f"{slow:.0f} / {each:.1f} ns an operation"
        yield Row(f"{name}: through Python / in registers", slow / each, 20, True, detail)


def _nanoseconds(device: mcore.Device, kernel: Any, which: int) -> float:
    (dtype, count), tiles = list(_LOOPS.values())[which], 2000 if which else 200
    x = (np.arange(_TILE_BYTES // np.dtype(dtype).itemsize) % 100).astype(dtype)
    y = np.zeros_like(x)
    job = unseen(device, lambda: device.launch(kernel, 1, x, y, which, tiles))
    job()
    np.testing.assert_array_equal(y[:count], 4 * x[:count])
    return min(cpu_seconds(device, job) for _ in range(5)) / (tiles * _OPERATIONS) * 1e9
