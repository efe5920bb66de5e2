"""The 950's paths between a cube core and the UB of its vector cores, against numpy."""

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore.asc import PipeID
from tests.bugs.catalogue import cube_tile
from tests.kit import gm, sync, ub

M, N, K = 32, 64, 16
mixed = asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)


@mixed
def product(a, b, y, dual, nz, overtakes):
    """Each vector core brings one factor into L1, and stores what it gets of the product."""
    sub, results = asc.get_sub_block_idx(), ub(count=M * N, at=8192)
    a1, b1 = (asc.LocalTensor(asc.half, asc.TPosition.A1, at, N * K) for at in (0, 4096))
    m, n = M // (1 + (dual == 1)), N // (1 + (dual == 2))
    if asc.ascend_is_aiv():
        asc.TPipe().init_buffer(asc.TBuf(asc.TPosition.VECCALC), 32768)
        if overtakes:
            asc.cross_core_wait_flag(5, 4, PipeID.PIPE_MTE2)
        rows, tile = N if sub else M, ub(asc.half, N * K)
        for row in range(rows) if overtakes else ():
            asc.duplicate(tile[row * K :], 1.0, K)
        if not overtakes:
            asc.data_copy(tile, gm(b if sub else a), rows * K)
            sync("MTE2_V")
        asc.data_copy(b1 if sub else a1, tile, asc.Nd2NzParams(1, rows, K, 0, K, rows, 1))
        asc.cross_core_set_flag(0, 2, PipeID.PIPE_MTE3)
        asc.cross_core_wait_flag(1, 2, PipeID.PIPE_MTE3)
        if dual or sub:
            asc.data_copy(gm(y)[sub * m * n if dual else 0 :], results, m * n)
        return
    a2, b2 = cube_tile("A2", asc.half, M * K), cube_tile("B2", asc.half, N * K)
    sums = cube_tile("CO1", asc.float32, M * N)
    asc.cross_core_wait_flag(0, 2, PipeID.PIPE_MTE1)
    for flag in (5, 21) if overtakes else ():
        asc.cross_core_set_flag(flag, 4, PipeID.PIPE_MTE1)
    asc.load_data(a2, a1, asc.LoadData2DParamsV2(0, 0, M // 16, 1, M // 16, M // 16))
    asc.load_data(b2, b1, asc.LoadData2DParamsV2(0, 0, N // 16, 1, N // 16, N // 16))
    sync("MTE1_M")
    asc.mmad(sums, a2, b2, asc.MmadParams(M, N, K, unit_flag=3))
    params = asc.FixpipeParamsArch3510(N, M, M, 16 * m if nz else n, unit_flag=3)
    params.dual_dst_ctl, params.sub_block_id = dual, True
    asc.fixpipe(results, sums, params, asc.CFG_NZ if nz else asc.CFG_ROW_MAJOR)
    asc.cross_core_set_flag(1, 2, PipeID.PIPE_FIX)


@pytest.mark.parametrize("nz", [False, True])
@pytest.mark.parametrize("dual", [0, 1, 2])
def test_factors_come_from_ub_and_results_return_there(a5, dual, nz):
    rng = np.random.default_rng(dual)
    for _ in range(4):  # From the third launch on, a replay would lose what the cores exchange.
        a, b = (rng.integers(-4, 5, (rows, K)).astype(np.float16) for rows in (M, N))
        y = np.zeros(M * N, np.float32)
        report = a5.launch(product, 1, a, b, y, dual, nz, False)
        whole = a.astype(int) @ b.astype(int).T
        parts = np.split(whole, 2, dual - 1) if dual else [whole]
        parts = [p.reshape(len(p), -1, 16).swapaxes(0, 1) if nz else p for p in parts]
        assert (y == np.ravel(parts)).all()
        assert not report.findings


def test_other_pipes_overtake_a_wait(a5):
    a, y = np.zeros(N * K, np.float16), np.zeros(M * N, np.float32)
    for _ in range(4):
        assert not a5.launch(product, 1, a, a, y, 1, False, True).findings
        assert (y == K).all()


def test_no_advice_drops_a_flag_that_only_shared_buffers_need():
    a, y = np.ones(N * K, np.float16), np.zeros(M * N, np.float32)
    with mcore.Device("950", profile=True) as device:
        profile = device.launch(product, 1, a, a, y, 1, False, False).profile
    assert "needed: without it, one core reads bytes of its UB" in str(profile)


def test_the_trail_of_a_wrong_value_ends_where_it_arrives(a5):
    def run(a, device):
        y = np.zeros(M * N, np.float32)
        device.launch(product, 1, a, a, y, 1, False, False)
        return y

    cases = {"one": {"shape": (N * K,), "dtype": "float16"}}
    wrong = mcore.Operator(
        run,
        lambda a: np.zeros(M * N),
        cases,
        inputs=lambda draw, shape, dtype: {"a": draw(shape, dtype)},
        chips=["950"],
    )
    with pytest.raises(mcore.testing.Mismatch) as raised:
        wrong.check("one", device=a5)
    assert "another core's write" in str(raised.value)


def test_blocks_keep_their_own_buffers(a5):
    @mixed
    def relay(x, y):
        """The two vector cores of a block trade their data through L1."""
        l1 = cube_tile("A1", asc.float32, 128)
        me, sub = asc.get_block_idx(), asc.get_sub_block_idx()
        if asc.ascend_is_aiv():
            asc.data_copy(ub(), gm(x)[64 * me :], 64)
            sync("MTE2_MTE3")
            asc.data_copy(l1[64 * sub :], ub(), 64)
            asc.cross_core_set_flag(0, 2, PipeID.PIPE_MTE3)
            asc.cross_core_wait_flag(1, 2)
            asc.data_copy(gm(y)[64 * me :], ub(), 64)
        else:
            asc.cross_core_wait_flag(0, 2)
            for each in 0, 1:
                asc.data_copy_l1_to_ub(ub(), l1[64 * (1 - each) :], asc.DataCopyParams(2, 4), each)
            asc.cross_core_set_flag(1, 2, PipeID.PIPE_MTE1)

    x = np.arange(256, dtype=np.float32).reshape(2, 2, 64)
    y = np.zeros_like(x)
    assert not a5.launch(relay, 2, x, y).findings
    assert (y == x[:, ::-1]).all()


@pytest.mark.parametrize("mode", asc.PaddingMode)
def test_bursts_of_any_length_reach_l1(a5, mode):
    @mixed
    def relay(x, y):
        l1, rows = cube_tile("A1", asc.float32, 48), ub(count=48)
        if asc.ascend_is_aic():
            bursts, padding = (
                asc.DataCopyExtParams(3, 44),
                asc.DataCopyPadExtParams(x.dtype, True, 2, 3, 7),
            )
            asc.data_copy_pad(l1, gm(x), bursts, padding, mode)
            sync("MTE2_MTE1")
            asc.data_copy_l1_to_ub(rows, l1, len(expected))
            asc.cross_core_set_flag(0, 4, PipeID.PIPE_MTE1)
        elif not asc.get_sub_block_idx():
            asc.cross_core_wait_flag(0, 4, PipeID.PIPE_MTE3)
            asc.data_copy(gm(y), rows, len(expected))

    x = np.arange(33, dtype=np.float32)
    padded = (x, (0, 7)) if mode else (x.reshape(3, 11), ((0, 0), (2, 3)))
    expected = np.pad(*padded, constant_values=7).ravel()
    assert not a5.launch(relay, 1, x, y := np.zeros_like(expected)).findings
    assert (y == expected).all()
