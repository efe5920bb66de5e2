"""The first launch of a kernel, which forks the cores and has each of them make its plans."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import mcore
import mcore.asc as asc
from benchmarks import on_mcore
from benchmarks.measure import Job, Row, best, ratio
from benchmarks.on_mcore import tensor
from benchmarks.workloads import TINY

_ROWS, _WIDTH, _TILE_ROWS = 6144, 128, 64
_COUNTS = 2048


@asc.jit
def normalise_rows(x: asc.GlobalAddress, y: asc.GlobalAddress) -> None:
    """One row at a time, so that each instruction meets new addresses on every pass."""
    size, n = _TILE_ROWS * _WIDTH, _WIDTH
    pipe, scratch = asc.TPipe(), asc.TBuf()
    loaded, computed = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    for queue in loaded, computed:
        pipe.init_buffer(queue, 2, 4 * size)
    pipe.init_buffer(scratch, 4 * 3 * n)
    squares, work, total = (scratch.get(x.dtype)[i * n :] for i in range(3))
    for at in range(asc.get_block_idx() * size, _ROWS * n, asc.get_block_num() * size):
        src = loaded.alloc_tensor(x.dtype)
        asc.data_copy(src, tensor(x)[at:], size)
        loaded.enque(src)
        src, dst = loaded.deque(x.dtype), computed.alloc_tensor(x.dtype)
        for row in range(0, size, n):
            asc.mul(squares, src[row:], src[row:], n)
            asc.reduce_sum(total, squares, work, n)
            asc.muls(dst[row:], src[row:], total.get_value(0) ** -0.5, n)
        loaded.free_tensor(src)
        computed.enque(dst)
        dst = computed.deque(x.dtype)
        asc.data_copy(tensor(y)[at:], dst, size)
        computed.free_tensor(dst)


def _cold(device: mcore.Device, job: Job) -> Job:
    def run() -> None:
        device._summaries.clear()
        job()
        device.close()

    return run


def against_warm(cores: int) -> Iterator[Row]:
    with mcore.Device(replay=False) as warm, mcore.Device() as cold:
        x = warm.array(np.random.default_rng(0).standard_normal((_ROWS, _WIDTH), np.float32))
        y = warm.empty(x.shape, x.dtype)
        first, later, tiny = best(
            _cold(cold, lambda: cold.launch(normalise_rows, cores, x, y)),
            lambda: warm.launch(normalise_rows, cores, x, y),
            _cold(cold, on_mcore.prepare(TINY, TINY.inputs(), cold, cores)),
            seconds=3,
        )
        np.testing.assert_allclose(y, x / np.linalg.norm(x, axis=1, keepdims=True), 1e-5)
    yield ratio("a loop over rows: first launch / later ones", first, later)
    yield ratio("the same first launch / that of a tiny kernel", first, tiny)


@asc.jit
def causal(x: asc.GlobalAddress, grows: int) -> None:
    """If the count `grows`, each call meets a new one."""
    a, b = (asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, at, _COUNTS) for at in (0, 1 << 16))
    asc.duplicate(a, 1.0, _COUNTS)
    for row in range(_COUNTS):
        count = row + 1 if grows else _COUNTS // 2
        asc.muls(b, a, 0.5, count)
        asc.exp(b, b, count)
        asc.add(b, b, a, count)


def new_counts(cores: int) -> Iterator[Row]:
    """On one core, with the analysis of its trace."""
    with mcore.Device() as device:
        launch = partial(device.launch, causal, 1, device.array(np.zeros(8, np.float32)))
        new, same = best(*[_cold(device, partial(launch, grows)) for grows in (1, 0)], seconds=2)
    row = ratio("a first launch whose calls have new counts / one count", new, same)
    yield row._replace(detail=f"{(new - same) / (3 * _COUNTS) * 1e6:.0f} us more for each call")
