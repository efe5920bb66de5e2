"""A name that a kernel only mentions changes nothing about its launch."""

from contextlib import contextmanager

import numpy as np
import pytest

import mcore.asc as asc
from tests.kit import findings, gm, kinds, ub


@asc.jit
def unordered_copies(x, maker):
    me = asc.get_block_idx()
    if me == maker:
        asc.LocalTensorAuto(asc.float32, 8)
    asc.data_copy(ub(at=1024), gm(x), 64)
    asc.data_copy(gm(x)[64 + me * 64 :], ub(at=1024), 64)


def test_only_a_local_tensor_auto_that_is_made_orders_the_cores(a2):
    x, race = np.ones(192, np.float32), [("pipe-race", "error")]
    assert kinds(findings(a2, unordered_copies, 2, x, -1)) == race
    assert findings(a2, unordered_copies, 2, x, 1) == []
    assert kinds(findings(a2, unordered_copies, 2, x, -1)) == race
    assert kinds(findings(a2, unordered_copies, 2, x, 1, insert_sync=False)) == race
    assert findings(a2, unordered_copies, 2, x, -1, insert_sync=True) == []


@asc.jit
def count_cores(counts, workspace, multiplies: asc.ConstExpr[bool]):
    print("here")
    if asc.ascend_is_aiv():
        slot = counts + asc.get_block_idx()
        asc.write_gm_bypass_dcache(slot, asc.read_gm_bypass_dcache(slot) + 1)
        asc.sync_all()
    if multiplies:
        half = asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float16)
        asc.adv.register_matmul(asc.TPipe(), workspace, asc.adv.Matmul(half, half, half))


@pytest.mark.parametrize(("multiplies", "vectors", "cubes"), [(False, 2, 0), (True, 4, 2)])
def test_only_a_matmul_that_is_registered_makes_a_kernel_mixed(
    a2, capsys, multiplies, vectors, cubes
):
    counts, workspace = a2.array(np.zeros(8, np.int32)), a2.empty(16 << 20, np.uint8)
    assert len(a2.launch(count_cores, 2, counts, workspace, multiplies).pids) == vectors + cubes
    assert counts.tolist() == [1] * vectors + [0] * (8 - vectors)
    assert capsys.readouterr().out.count("here") == vectors + cubes


@asc.jit(matmul_cube_only=True)
def registers_on_the_cube_alone(y, workspace):
    if asc.ascend_is_aic():
        half = asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float16)
        asc.adv.register_matmul(asc.TPipe(), workspace, asc.adv.Matmul(half, half, half))
        gm(y).set_value(0, 1)


def test_a_matmul_that_only_the_cube_core_registers(a2):
    y = np.zeros(1, np.int32)
    a2.launch(registers_on_the_cube_alone, 1, y, a2.empty(16 << 20, np.uint8))
    assert y[0] == 1


class Journal:
    @contextmanager
    def iterate(self, y):
        try:
            yield 7
        except ZeroDivisionError:
            gm(y).set_value(1, 8)


@asc.jit
def with_another_iterate(y):
    with Journal().iterate(y) as value:
        gm(y).set_value(0, value // 1)
        value // 0


def test_only_a_matmuls_iterate_makes_a_loop_of_with(a2):
    y = np.zeros(2, np.int32)
    assert a2.launch(with_another_iterate, 1, y).findings == []
    assert y.tolist() == [7, 8]
