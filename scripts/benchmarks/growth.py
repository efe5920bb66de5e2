"""Time and memory at ten times the tiles."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np

import mcore
import mcore.asc as asc
from benchmarks.measure import Row, best, ratio, unseen
from benchmarks.on_mcore import tensor

_CORES, _BURSTS = 48, 64


@asc.jit
def interleave(x: asc.GlobalAddress, y: asc.GlobalAddress, tiles: int) -> None:
    """Each core moves every 48th element, so the bounds of all their accesses overlap."""
    tile = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, _BURSTS * 8)
    gap = (_CORES - 1) * 4
    load, store = (
        asc.DataCopyExtParams(_BURSTS, 4, gap, 0),
        asc.DataCopyExtParams(_BURSTS, 4, 0, gap),
    )
    for index in range(tiles):
        at = index * _BURSTS * _CORES + asc.get_block_idx()
        asc.data_copy_pad(tile, tensor(x)[at:], load, asc.DataCopyPadExtParams(x.dtype))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(tensor(y)[at:], tile, store)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def tenfold() -> Iterator[Row]:
    """In place, the checker must also work out what is ordered."""
    with mcore.Device(replay=False) as device:
        for name, in_place in (("interleaved writes", False), ("the same in place", True)):
            times, peaks = [], []
            for tiles in (50, 500):
                x = device.array(np.ones(tiles * _BURSTS * _CORES, np.float32))
                y = x if in_place else device.array(x)
                job = unseen(device, partial(interleave[_CORES], x, y, tiles))
                times += best(job)
                tracemalloc.start()
                job()
                peaks.append(tracemalloc.get_traced_memory()[1])
                tracemalloc.stop()
            yield ratio(f"{name} from 48 cores: time", times[1], times[0], 10)
            sizes = f"{peaks[1] / 1e6:.1f} / {peaks[0] / 1e6:.1f} MB"
            yield Row(
                f"{name} from 48 cores: the host's memory", peaks[1] / peaks[0], 10, detail=sizes
            )
