"""The registers that hold data are memories, so the checks on buffers reach them."""

import numpy as np
import pytest

import mcore.asc as asc
from tests.kit import findings, gm, kinds, source, sync, ub


@asc.jit(auto_sync=False)
def larger(x, y, compares: asc.ConstExpr[bool], waits: asc.ConstExpr[bool]):
    a, b, out = ub(), ub(at=256), ub(at=512)
    asc.data_copy(ub(count=128), gm(x), 128)
    sync("MTE2_V")
    for _ in range(2):
        if compares:
            asc.compare(a, b, asc.CMPMODE.GT, 64, asc.BinaryRepeatParams())
        if waits:
            asc.pipe_barrier(asc.PipeID.PIPE_V)
        asc.select(out, a, b, 1, asc.BinaryRepeatParams(), asc.SelMode.VSEL_CMPMASK_SPR)
        sync("V_MTE3")
        asc.data_copy(gm(y), out, 64)
        sync("MTE3_V")
        asc.pipe_barrier(asc.PipeID.PIPE_MTE3)


@pytest.fixture
def arrays():
    return np.random.default_rng(0).random(128, np.float32), np.zeros(64, np.float32)


def test_select_takes_the_bits_that_compare_left(a2, arrays):
    x, y = arrays
    assert findings(a2, larger, 1, x, y, True, True) == []
    assert (y == np.maximum(x[:64], x[64:])).all()


def test_select_races_with_the_compare_before_it(a2, arrays):
    (race,) = findings(a2, larger, 1, *arrays, True, False)
    assert race.kind == "pipe-race" and "CMPMASK" in race.detail
    assert [source(site)[:10] for site in race.sites] == ["asc.compar", "asc.select"]


def test_bits_that_nothing_set_make_the_result_undefined(a2, arrays):
    assert kinds(findings(a2, larger, 1, *arrays, False, True)) == [("uninitialised", "warning")]


@asc.jit
def accumulator(y, fills: asc.ConstExpr[bool]):
    values = ub()
    if fills:
        asc.duplicate(values, 0.5, 64)
    asc.reduce_sum(ub(at=256), values, ub(at=512), 64)
    gm(y).set_value(0, asc.get_acc_val(asc.float32))


def test_the_accumulator_is_as_defined_as_what_was_summed(a2):
    y = np.zeros(1, np.float32)
    assert findings(a2, accumulator, 1, y, True) == [] and y[0] == 32
    assert kinds(findings(a2, accumulator, 1, y, False)) == [("uninitialised", "warning")]
