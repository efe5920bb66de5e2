"""Operators whose results are wrong, for the tests of trails."""

from pathlib import Path

import numpy as np

import mcore
import mcore.asc as asc
import mcore.cpp
from tests.kit import gm, ub

ROWS = {"rows": {"shape": (2, 64)}}


def fence():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@asc.jit
def chain(x, workspace, y, fault: asc.ConstExpr[str]):
    """Each core doubles a row, and then normalises the other core's by its largest element."""
    own, other = 64 * asc.get_block_idx(), 64 - 64 * asc.get_block_idx()
    row, peak = ub(), ub(at=256)
    asc.data_copy(row, gm(x)[own:], 64)  # input
    fence()
    for _ in range(50):
        asc.adds(row, row, 0.0, 64)
    asc.muls(row, row, 0.0 if fault == "zero" else 2.0, 64)  # double
    if fault == "overflow":
        asc.muls(row, row, 1e3, 64)
        asc.exp(row, row, 64)  # overflow
    fence()
    asc.data_copy(gm(workspace)[own:], row, 56 if fault == "short" else 64)
    asc.sync_all()
    asc.data_copy(row, gm(workspace)[other:], 64)  # reload
    fence()
    asc.whole_reduce_max(peak, row, 56, 1, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE)
    largest = peak.get_value(0)
    asc.muls(row, row, 1.0 / largest, 64)  # scale
    fence()
    asc.data_copy(gm(y)[other:], row, 64)


def run_chain(x, fault=""):
    y = np.empty_like(x)
    chain[2](x, np.empty_like(x), y, fault)
    if fault == "twice":
        x, y = y, np.empty_like(x)
        chain[2](x, np.empty_like(x), y, fault)
    return y


def inputs(shape):
    return {"x": np.arange(1, 129, dtype=np.float32).reshape(shape)}


def reference(x):
    """The kernel's result, but for one element."""
    expected = x / x[:, :56].max(1, keepdims=True)
    expected[1, 3] += 1
    return expected


CHAIN = mcore.Operator(run_chain, reference, ROWS, inputs=inputs, tunables={"fault": str})


def run_add(x):
    options = {"template": [np.float16, "DEPTH"], "defines": {"DEPTH": 2}}
    add = mcore.cpp.load(Path(__file__).parents[1] / "cpp/add.cpp", **options)
    z = np.empty_like(x)
    add[2](x, x[::-1].copy(), z, {"tiles": 2, "tileLength": 64})
    return z


def large(shape):
    x = np.ones(shape, np.float16)
    x[:, 5] = 40_000, 50_000
    return {"x": x}


ADD = mcore.Operator(run_add, lambda x: x.astype(np.float32) * 0 + 2, ROWS, inputs=large)
