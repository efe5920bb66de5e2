"""The high-level library: a routine against its steps, and C++ against Python."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import mcore
import mcore.asc as asc
from benchmarks.measure import Job, Row, best, ratio
from mcore import cpp
from mcore.asc.lib import host

_SOURCE = Path(__file__).with_name("library.cpp")
_GM, _UB, _ND = asc.TPosition.GM, asc.TPosition.VECCALC, asc.CubeFormat.ND


@asc.jit
def sigmoid(count: int, calls: int, singly: asc.ConstExpr[bool]) -> None:
    x, y, ones = (asc.LocalTensor(asc.float32, _UB, at << 10, count) for at in (0, 32, 64))
    temp = asc.LocalTensor(asc.uint8, _UB, 64 << 10, 32 << 10)
    asc.duplicate(x, 0.5, count)
    for _ in range(calls):
        if singly:
            asc.muls(y, x, -1.0, count)
            asc.exp(y, y, count)
            asc.adds(y, y, 1.0, count)
            asc.duplicate(ones, 1.0, count)
            asc.div(y, ones, y, count)
        else:
            asc.adv.sigmoid(y, x, temp, count)


@asc.jit
def product(a: Any, b: Any, c: Any, workspace: Any, tiling: Any, calls: int) -> None:
    tensors = [asc.GlobalTensor() for _ in range(3)]
    for tensor, address in zip(tensors, (a, b, c)):
        tensor.set_global_buffer(address)
    left, right, result = (asc.adv.MatmulType(_GM, _ND, x.dtype) for x in (a, b, c))
    mm = asc.adv.Matmul(left, right, result)
    asc.adv.register_matmul(asc.TPipe(), workspace, mm, tiling)
    for _ in range(0 if asc.get_block_idx() else calls):
        mm.set_tensor_a(tensors[0])
        mm.set_tensor_b(tensors[1])
        mm.iterate_all(tensors[2])


def pairs(device: mcore.Device) -> Iterator[tuple[str, Job, Job, float]]:
    """Two jobs, and the most that the first may cost for each of the second."""
    in_cpp = cpp.load(_SOURCE, "sigmoid")
    for count in 64, 8192:
        whole, singly = (partial(sigmoid[1], count, 1000, each) for each in (False, True))
        yield f"sigmoid of {count} / its steps", whole, singly, 1.0
        yield f"sigmoid of {count}: C++ / Python", partial(in_cpp[1], count, 1000), whole, 1.3
    in_cpp, workspace = cpp.load(_SOURCE, "product"), device.empty(17 << 20, np.uint8)
    for side, calls in (32, 100), (512, 4):
        tiler, tiling = host.MatmulApiTiling(), asc.adv.TCubeTiling()
        tiler.set_shape(side, side, side)
        tiler.get_tiling(tiling)
        fields = {name: getattr(tiling, name) for name in tiling.struct_fields}
        a, c = device.array(np.ones((side, side), "f2")), device.empty((side, side), np.float32)
        first = partial(in_cpp[1], a, a, c, workspace, fields, calls)
        first()
        assert (c == side).all()
        second = partial(product[1], a, a, c, workspace, tiling, calls)
        yield f"Matmul of {side} cubed: C++ / Python", first, second, 1.3


def costs(cores: int) -> Iterator[Row]:
    with mcore.Device(replay=False) as device:
        for name, first, second, target in pairs(device):
            top, bottom = best(first, second, seconds=0.5)
            yield ratio(name, top, bottom, target)
