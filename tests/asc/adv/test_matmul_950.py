"""The forms of Matmul that only the 950 has."""

import numpy as np
import pytest

import mcore.asc as asc
from mcore.asc import adv
from mcore.asc.lib import host
from tests.isa.cube.test_small_floats import E1M2, E2M1, E4M3, E5M2, RNG, drawn
from tests.kit import gm, sync, ub

GM, ND = asc.TPosition.GM, asc.CubeFormat.ND
M, N, K = 38, 80, 200


def tiling(k=K):
    made = adv.TCubeTiling()
    made.m, made.n, made.k_a, made.k_b = M, N, k, k
    made.single_core_m, made.single_core_n, made.single_core_k = M, N, k
    made.base_m, made.base_n, made.base_k = 32, 64, 128
    return made


def matmul(workspace, tiling, types, policy=asc.MatmulPolicy.DEFAULT):
    made, pipe = adv.Matmul(*types, matmul_policy=policy), asc.TPipe()
    adv.register_matmul(pipe, workspace, made, tiling)
    return made


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def scaled(a, b, a_scales, b_scales, c, tiling, types: asc.ConstExpr, transposed):
    kinds = [adv.MatmulType(GM, ND, dtype, True) for dtype in (*types, asc.float32)]
    mm = matmul(c, tiling, kinds, asc.MatmulPolicy.WITH_SCALE)
    mm.set_tensor_a(gm(a).reinterpret_cast(types[0]), transposed)
    mm.set_tensor_b(gm(b).reinterpret_cast(types[1]), transposed)
    mm.set_tensor_scale_a(gm(a_scales).reinterpret_cast(asc.float8_e8m0fnu), transposed)
    mm.set_tensor_scale_b(gm(b_scales).reinterpret_cast(asc.float8_e8m0fnu), transposed)
    mm.iterate_all(gm(c))
    mm.end()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("types", [(E4M3, E5M2), (E1M2, E2M1)], ids=str)
def test_scales_with_tails_on_every_axis(a5, types, transposed):
    (a, a_values), (b, b_values) = drawn(types[0], M, K), drawn(types[1], K, N)
    a, b = (each.T if transposed else each for each in (a, b))
    a, b = (x[:, ::2] | x[:, 1::2] << 4 if types[0].bitwidth == 4 else x for x in (a, b))
    powers = [RNG.integers(-2, 3, (rows, 4, 2)) for rows in (M, N)]
    scales = [(each + 127).astype(np.uint8) for each in powers]
    scales[not transposed] = scales[not transposed].swapaxes(0, 1)
    c, arrays = np.zeros((M, N), np.float32), map(np.ascontiguousarray, (a, b, *scales))
    assert not a5.launch(scaled, 1, *arrays, c, tiling(), types, transposed).findings
    a_factors, b_factors = (2.0 ** p.reshape(len(p), -1).repeat(32, 1)[:, :K] for p in powers)
    np.testing.assert_allclose(c, (a_values * a_factors) @ (b_values * b_factors.T), atol=1e-3)


@pytest.mark.parametrize("in_l1", [False, True])
def test_scales_as_nz(a5, in_l1):
    @asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_1)
    def kernel(a, b, a_scales, b_scales, c, tiling, workspace):
        factor = adv.MatmulType(GM, ND, E4M3, scale_format=asc.CubeFormat.NZ)
        kinds = factor, factor, adv.MatmulType(GM, ND, c.dtype)
        mm = matmul(workspace, tiling, kinds, asc.MatmulPolicy.WITH_SCALE)
        mm.set_tensor_a(gm(a).reinterpret_cast(E4M3))
        mm.set_tensor_b(gm(b).reinterpret_cast(E4M3))
        for setter, scales, rows in (
            (mm.set_tensor_scale_a, a_scales, 48),
            (mm.set_tensor_scale_b, b_scales, N),
        ):
            scales = gm(scales).reinterpret_cast(asc.float8_e8m0fnu)
            if in_l1:
                asc.get_tpipe_ptr().init_buffer(l1 := asc.TBuf(asc.TPosition.TSCM), rows * 8)
                asc.data_copy(l1.get(scales.dtype), scales, rows * 8)
                scales = l1.get(scales.dtype)
            setter(scales)
        mm.iterate_all(gm(c))
        mm.end()

    (a, a_values), (b, b_values) = drawn(E4M3, M, K), drawn(E4M3, K, N)
    powers = [RNG.integers(-2, 3, (rows, 8)) for rows in (48, N)]
    scales = [
        (p + 127).astype(np.uint8).reshape(-1, 16, 4, 2).swapaxes(1, 2).copy() for p in powers
    ]
    c, workspace = np.zeros((M, N), np.float32), a5.empty(16 << 20, np.uint8)
    assert not a5.launch(kernel, 1, a, b, *scales, c, tiling(), workspace).findings
    a_factors, b_factors = (2.0 ** p.repeat(32, 1)[:, :K] for p in powers)
    np.testing.assert_allclose(c, (a_values * a_factors[:M]) @ (b_values * b_factors.T), atol=1e-3)


def halves(k=K):
    a, b = (RNG.integers(-3, 4, shape).astype(np.float16) for shape in ((M, k), (k, N)))
    return a, b, a.astype(int) @ b.astype(int)


def test_matrices_by_columns(a5):
    @asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
    def kernel(a, b, c, tiling):
        kinds = [adv.MatmulType(GM, asc.CubeFormat.COLUMN_MAJOR, x.dtype) for x in (a, b, c)]
        mm = matmul(c, tiling, kinds)
        mm.set_tensor_a(gm(a))
        mm.set_tensor_b(gm(b))
        mm.iterate_all(gm(c))
        mm.end()

    (a, b, expected), c = halves(), np.zeros((N, M), np.float32)
    assert not a5.launch(kernel, 1, a.T.copy(), b.T.copy(), c, tiling()).findings
    assert (expected == c.T).all()


def test_rows_in_ub_are_whole_blocks(a5):
    @asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_1)
    def kernel(a, b, c, tiling, workspace):
        mm = matmul(workspace, tiling, [adv.MatmulType(GM, ND, x.dtype) for x in (a, b, c)])
        asc.data_copy(rows := ub(asc.half, M * 32), gm(a), M * 32)
        sync("MTE2_MTE3")
        mm.use_ssbuf()
        mm.set_tensor_a(rows)
        mm.set_tensor_b(gm(b))
        mm.iterate_all(gm(c))
        mm.end()

    (a, b, expected), c = halves(27), np.zeros((M, N), np.float32)
    a, workspace = np.pad(a, ((0, 0), (0, 5)), constant_values=9), a5.empty(16 << 20, np.uint8)
    assert not a5.launch(kernel, 1, a, b, c, tiling(27), workspace).findings
    assert (c == expected).all()


def test_a_comes_through_l1_and_each_vector_core_gets_half_the_rows(a5):
    @asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
    def kernel(a, b, c, tiling, workspace):
        kinds = [adv.MatmulType(GM, ND, x.dtype) for x in (a, b, c)]
        mm, sub = matmul(workspace, tiling, kinds, asc.MatmulPolicy.SPLIT_M), asc.get_block_idx()
        rows, block = ub(asc.half, M * 16), ub(count=16 * 64, at=4096)
        queue = asc.TQueBind(asc.TPosition.VECOUT, asc.TPosition.TSCM, 1)
        asc.get_tpipe_ptr().init_buffer(queue, 1, 48 * 16 * 2)
        l1 = queue.alloc_tensor(asc.half)
        asc.data_copy(rows, gm(a), M * 16)
        sync("MTE2_MTE3")
        asc.data_copy(l1, rows, M * 16)
        mm.set_tensor_a(l1)
        mm.set_tensor_b(gm(b))
        for _ in mm.iterate():
            _, row, column, m, n = map(int, mm.get_offset_c())
            mm.get_tensor_c(block, 0, True)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            params = asc.DataCopyParams(m // 2, n // 8, 0, (N - n) // 8)
            asc.data_copy(gm(c)[(row + sub * m // 2) * N + column :], block, params)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        mm.end()
        queue.free_tensor(l1)

    (a, b, expected), c = halves(16), np.zeros((M, N), np.float32)
    assert not a5.launch(kernel, 1, a, b, c, tiling(16), a5.empty(16 << 20, np.uint8)).findings
    assert (c == expected).all()


def test_the_tiler_does_not_cut_a_small_operand_in_l1():
    tiler, made = host.MultiCoreMatmulTiling(), adv.TCubeTiling()
    tiler.set_a_type(host.TPosition.TSCM, host.CubeFormat.NZ, host.DataType.DT_FLOAT16)
    tiler.set_shape(64, 192, 32)
    tiler.set_dim(32)
    assert tiler.get_tiling(made) == 0 and (made.single_core_m, made.single_core_n) == (64, 16)
