"""A cube core whose buffers a test fills and reads directly, to see each instruction alone."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore.core.core import running
from mcore.isa import intrinsics
from mcore.region import Region

SIZES = {"GM": 65536, "L1": 65536, "L0A": 32768, "L0B": 32768, "L0C": 65536, "BT": 1024, "FB": 2048}
_POSITIONS = {
    "L1": "A1",
    "L0A": "A2",
    "L0B": "B2",
    "L0C": "CO1",
    "BT": "C2",
    "FB": "C2PIPE2GM",
    "UB": "VECIN",
}


class At(NamedTuple):
    """A tensor, by its byte address."""

    memory: str
    dtype: asc.DataType
    address: int = 0


class Memory(dict):
    """The bytes of each buffer."""

    def view(self, at):
        """The stored elements from a tensor's address on."""
        return self[at.memory][at.address :].view(at.dtype.storage)

    def copy(self):
        return Memory({name: data.copy() for name, data in self.items()})


@cache
def _noise():
    rng = np.random.default_rng(0)
    return Memory({name: rng.integers(0, 256, size, np.uint8) for name, size in SIZES.items()})


def noise():
    return _noise().copy()


def _tensor(at, gm):
    if at.memory != "GM":
        return asc.LocalTensor(at.dtype, asc.TPosition[_POSITIONS[at.memory]], at.address)
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer((gm + at.address).reinterpret_cast(at.dtype))
    return tensor


def _drive(gm, private, calls, filled, fenced):
    core, images, start = running.core, {}, private.address
    for name, size in list(SIZES.items())[1:]:
        images[name], start = slice(start, start + size), start + size
        buffer = core.buffers.reach(name, size)
        if name in filled:
            buffer[:size] = core.gm[images[name]]
            core.shadow.define(Region(name, 0, [size], None, np.dtype(np.uint8)))
    for name, *args in calls:
        function = getattr(asc, name, None) or getattr(intrinsics, name)
        function(*[_tensor(arg, gm) if isinstance(arg, At) else arg for arg in args])
        if fenced:
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    for name, image in images.items():
        core.gm[image] = _tensor(At(name, asc.uint8), gm).numpy()[: SIZES[name]]


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def _kernel(gm, private, job: asc.ConstExpr):
    _drive(gm, private, *job)


def run(device, *calls, memory=None, filled=tuple(SIZES), fenced=True):
    """The memory after the calls, each a name and its arguments.

    Buffers that are not `filled` start uninitialised. If `fenced`, each call is drained.
    """
    memory = memory or noise()
    gm, *private = memory.values()
    gm, private = device.array(gm), device.array(np.concatenate(private))
    device.launch(_kernel, 1, gm, private, (calls, filled, fenced))
    parts = [gm, *np.split(private, np.cumsum(list(SIZES.values())[1:-1]))]
    return Memory(zip(SIZES, parts))


def assert_same(actual, expected):
    for name in SIZES:
        wrong = np.flatnonzero(actual[name] != expected[name])
        assert not len(wrong), f"{len(wrong)} bytes of {name} differ, from {wrong[0]} on"


def finding(device, *calls, **options):
    """The one finding that the calls give."""
    with pytest.raises((mcore.KernelError, mcore.KernelWarning)) as caught:
        run(device, *calls, **options)
    error = caught.value
    (only,) = error.findings if isinstance(error, mcore.KernelError) else [error.finding]
    return only
