"""C++ kernels that work one element at a time, against the same with a call of Python for each."""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

import mcore
from benchmarks.measure import Row, unseen
from mcore import cpp
from mcore.numerics.formats import bfloat16
from mcore.region import Array

SOURCE = Path(__file__).with_name("scalars.cpp")
_WIDTH, _TILE, _BINS = 1024, 1024, 256
PER_CORE, _SMALLER = 1 << 18, 32
"""Elements for each core, and how many times fewer they are where each needs Python."""
_LARGE_POOLING = 100_000_000


class _Loop(NamedTuple):
    which: int
    accesses: float
    """For each element."""
    expected: Callable[[Array, Array, int], Array]
    """From the input, the indices and the number of cores, what each core's part begins with."""
    target: float = 50


def _same(x: Array, index: Array, cores: int) -> Array:
    return x


def _pooled(x: Array, index: Array, cores: int) -> Array:
    rows = np.maximum(*x.reshape(-1, 2, _WIDTH).transpose(1, 0, 2))
    return np.asarray(np.maximum(rows[:, ::2], rows[:, 1::2]).reshape(1, -1))


def _histogram(x: Array, index: Array, cores: int) -> Array:
    return np.array([np.bincount(part % _BINS) for part in index.reshape(cores, -1)])


LOOPS = {
    "GetValue and SetValue": _Loop(0, 2, _same),
    "raw pointers": _Loop(1, 2, _same),
    "operator()": _Loop(2, 2, _same),
    "slices": _Loop(3, 2, _same),
    "half": _Loop(-1, 2, lambda x, index, cores: 2 * x),
    "bfloat16": _Loop(-2, 2, lambda x, index, cores: 2 * x),
    "ScalarCast, GetBlockIdx and GetSize": _Loop(4, 2, _same),
    "strided loads": _Loop(5, 1 / 4, lambda x, i, n: x.reshape(n, -1, 4)[..., :1].sum(1)),
    "interleaved loads": _Loop(6, 1, lambda x, i, n: x.reshape(-1, n, 1).sum(0), 40),
    "interleaved stores, which share lines": _Loop(7, 2, _same, 40),
    "gather": _Loop(8, 3, lambda x, index, cores: x[index]),
    "scatter": _Loop(9, 3, lambda x, index, cores: x[np.argsort(index)]),
    "histogram in UB": _Loop(10, 3, _histogram),
    "pooling": _Loop(11, 5 / 4, _pooled),
    "tiles of 1,024 in UB": _Loop(12, 2, lambda x, i, n: x.reshape(-1, _TILE)[:, ::-1].ravel()),
    "one load for each vector call": _Loop(
        13, 1 / 64, lambda x, i, n: x.reshape(n, -1)[:, 960:961], 1
    ),
}


class _ThroughPython(mcore.Device):
    """A device that grants C++ no access of its own."""

    def _request(self, *args: Any) -> Any:
        request = super()._request(*args)
        return request._replace(options=request.options._replace(grants=False))


def loops(cores: int) -> Iterator[Row]:
    """Times are those of the CPUs, over all processes, and include the analysis of each launch."""
    kernel = cpp.load(SOURCE)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mcore.KernelWarning)
        yield from _large_pooling(kernel, cores)
        with mcore.Device(check="warn") as device, _ThroughPython(check="warn") as general:
            for name, loop in LOOPS.items():
                fewer = PER_CORE // _SMALLER if loop.accesses > 0.1 else PER_CORE
                slow = nanoseconds(general, kernel, loop, cores, fewer)
                fast = nanoseconds(device, kernel, loop, cores, PER_CORE)
                detail = f"{slow:.0f} / {fast:.1f} ns an access"
                yield Row(
                    f"{name}: through Python / granted", slow / fast, loop.target, True, detail
                )


def nanoseconds(device: mcore.Device, kernel: Any, loop: _Loop, cores: int, share: int) -> float:
    random, size = np.random.default_rng(0), cores * share
    values = random.integers(0, 8, size).astype(np.float32)
    # Each core's indices are its own elements, in no order.
    order = random.permuted(np.arange(size, dtype=np.int32).reshape(cores, -1), axis=1).ravel()
    dtype: Any = {-1: np.float16, -2: bfloat16}.get(loop.which, np.float32)
    x, y, index = device.empty(size, dtype), device.empty(size, dtype), device.array(order)
    x[:] = values
    job = unseen(device, lambda: device.launch(kernel, cores, x, index, y, size, loop.which))
    job()
    _check(loop, values, order, y, cores)
    return min(cpu_seconds(device, job) for _ in range(3)) / (size * loop.accesses) * 1e9


def _check(loop: _Loop, values: Array, index: Array, y: Array, cores: int) -> None:
    expected = np.atleast_2d(loop.expected(values, index, cores))
    parts = y.reshape(len(expected), -1)[:, : expected.shape[1]]
    np.testing.assert_array_equal(parts.astype(np.float32), expected)


def _large_pooling(kernel: Any, cores: int) -> Iterator[Row]:
    """A first launch, and the memory of all processes together at its end, arrays included."""
    loop, size = LOOPS["pooling"], _LARGE_POOLING + -_LARGE_POOLING % (2 * _WIDTH * cores)
    with mcore.Device() as device:
        x, y = device.empty(size, np.float32), device.empty(size // 4, np.float32)
        np.random.default_rng(0).random(dtype=np.float32, out=x)
        seconds = cpu_seconds(
            device, lambda: device.launch(kernel, cores, x, x, y, size, loop.which)
        )
        memory = sum(
            psutil.Process(pid).memory_full_info().pss for pid in [os.getpid(), *device.pids]
        )
    _check(loop, x, x, y, cores)
    yield Row("pooling 100 million elements, first launch, in seconds", seconds)
    yield Row("the same, memory in GB", memory / 1e9, 1)


def cpu_seconds(device: mcore.Device, job: Callable[[], object]) -> float:
    def used() -> float:
        files = (Path(f"/proc/{pid}/schedstat") for pid in device.pids)
        return time.process_time() + sum(int(file.read_text().split()[0]) for file in files) / 1e9

    before = used()
    job()
    return used() - before
