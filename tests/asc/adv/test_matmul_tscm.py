"""Operands and results that a vector core keeps in the L1 of its cube core."""

import numpy as np
import pytest

import mcore.asc as asc
from mcore.asc import adv
from tests.asc.adv.test_matmul import NZ, draw, exact, fractal
from tests.asc.adv.test_matmul_modes import FLOAT, HALF, tiling
from tests.kit import findings, gm, kinds, source, sync, ub

M, N, K = 32, 16, 48
SHARED = 4
IN_L1 = adv.MatmulType(asc.TPosition.TSCM, NZ, asc.half)
ROWS = asc.Nd2NzParams(1, M, K, 0, K, M, 1, 0)
mixed = asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)


def registered(workspace, tiled, *types):
    mm = adv.Matmul(*types)
    adv.register_matmul(asc.TPipe(), workspace, mm, tiled)
    return mm


def tscm(count, mask=0):
    queue = asc.TQueBind(asc.TPosition.GM, asc.TPosition.TSCM, 1, mask)
    asc.get_tpipe_ptr().init_buffer(queue, 1, 2 * count)
    return queue, queue.alloc_tensor(asc.half)


def load(l1, a, way):
    if "UB" in way:
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(rows := ub(asc.half, M * K), a, M * K)
        sync("MTE2_MTE3")
        a = rows
    if "padded" in way:
        asc.data_copy_pad(l1, a, asc.DataCopyExtParams(M, 2 * K), ROWS)
    elif "rows" in way:
        asc.data_copy(l1, a, ROWS)
    elif "bursts" in way:
        asc.data_copy(l1, a, asc.DataCopyParams(3, M))
    else:
        asc.data_copy(l1, a, M * K)


@mixed
def products(a, b, c, workspace, tiled, way: asc.ConstExpr, mask=0, waits=True):
    """Each vector core multiplies two matrices A, one after the other, through one buffer."""
    mm = registered(workspace, tiled, IN_L1, HALF, FLOAT)
    (queue, l1), sub = tscm(M * K, mask), asc.get_block_idx()
    for turn in range(1 if mask else 2):
        load(l1, gm(a)[(0 if mask else 2 * sub + turn) * M * K :], way)
        mm.set_tensor_a(l1)
        mm.set_tensor_b(gm(b))
        mm.iterate_all(gm(c)[(2 * sub + turn) * M * N :], sync=bool(waits))
    mm.end()
    queue.free_tensor(l1)


def launch(device, way, *options):
    a, b, c = draw((4 * M, K)).reshape(4, M, K), draw((K, N)), np.zeros((4, M, N), np.float32)
    stored = a if "rows" in way else np.stack([*map(fractal, a)])
    workspace, tiled = device.empty(16 << 20, np.uint8), tiling(M, N, K, (16, 16, 32))
    return (
        findings(device, products, 1, stored, b, c, workspace, tiled, way, *options),
        c,
        exact(a, b),
    )


@pytest.mark.parametrize(
    ("chip", "way"),
    [
        *[
            ("a2", f"{form} from {place}")
            for form in ("count", "bursts", "rows")
            for place in ("GM", "UB")
        ],
        ("a2", "padded rows from UB"),
        ("a5", "padded rows from UB"),
        ("a5", "rows from GM"),
    ],
)
def test_each_vector_core_has_a_buffer_of_its_own(request, chip, way):
    found, c, expected = launch(request.getfixturevalue(chip), way)
    assert not found and (c == expected).all()


def test_both_may_load_the_same_into_a_shared_buffer(a2):
    found, c, expected = launch(a2, "rows from GM", SHARED)
    assert not found and (c[::2] == expected[0]).all()


@pytest.mark.parametrize("way", ["rows from GM", "rows from UB"])
def test_a_load_races_with_a_product_that_was_not_waited_for(a2, way):
    found, _, _ = launch(a2, way, 0, False)
    assert set(kinds(found)) == {("pipe-race", "error")}
    assert any("asc.data_copy(l1, a, ROWS)" in map(source, each.sites) for each in found)


def test_a_result_in_l1_is_the_next_factor(a2):
    @asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_1)
    def twice(a, b, c, workspace, tiled):
        first, second = adv.Matmul(HALF, HALF, IN_L1), adv.Matmul(IN_L1, HALF, FLOAT)
        adv.register_matmul(pipe := asc.TPipe(), workspace, first, tiled)
        adv.register_matmul(pipe, workspace, second, tiled)
        queue, l1 = tscm(M * N)
        for mm, factor, result in (first, gm(a), l1), (second, l1, gm(c)):
            mm.set_tensor_a(factor)
            mm.set_tensor_b(gm(b))
            mm.iterate_all(result)
        queue.free_tensor(l1)

    a, b, c = draw((M, N)), draw((N, N)), np.zeros((M, N), np.float32)
    workspace = a2.empty(16 << 20, np.uint8)
    assert not findings(a2, twice, 1, a, b, c, workspace, tiling(M, N, N, (16, 16, 16)))
    assert (c == exact(exact(a, b), b)).all()


def test_the_cube_core_leaves_room_for_large_buffers(a2):
    @asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_1)
    def kernel(a, b, c, workspace, tiled):
        mm = registered(workspace, tiled, IN_L1, HALF, FLOAT)
        queue, l1 = tscm(240 << 10)
        asc.data_copy(l1, gm(a), ROWS)
        mm.set_tensor_a(l1)
        mm.set_tensor_b(gm(b))
        mm.iterate_all(gm(c))
        queue.free_tensor(l1)

    a, b, c = draw((M, K)), draw((K, N)), np.zeros((M, N), np.float32)
    workspace = a2.empty(16 << 20, np.uint8)
    assert not findings(a2, kernel, 1, a, b, c, workspace, tiling(M, N, K, (16, 16, 32)))
    assert (c == exact(a, b)).all()


def test_the_910b_needs_a_matmul_to_copy_from_ub(a2):
    @mixed
    def kernel(a):
        load(asc.LocalTensor(asc.half, asc.TPosition.TSCM, 0, M * K), gm(a), "count from UB")

    (finding,) = findings(a2, kernel, 1, draw((M, K)))
    assert finding.kind == "parameter" and "needs a Matmul" in finding.message
