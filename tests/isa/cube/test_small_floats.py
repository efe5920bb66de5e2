"""Products of 8-bit and 4-bit floats on the 950, against ml_dtypes and float64."""

import ml_dtypes
import numpy as np
import pytest

import mcore.asc as asc
from tests.kit import findings, gm, kinds, sync

M, N, K = 32, 64, 128
RNG = np.random.default_rng(0)
E4M3, E5M2, E2M1, E1M2 = asc.float8_e4m3fn, asc.float8_e5m2, asc.float4_e2m1fn, asc.float4_e1m2
HIFLOAT8 = {0x00: 0.0, 0x08: 1.0, 0x0C: 1.5, 0x10: 2.0, 0x18: 0.5, 0x88: -1.0, 0x20: 4.0}


def drawn(dtype, *shape):
    """Codes, and their values."""
    if dtype is asc.hifloat8:
        codes = RNG.choice(list(HIFLOAT8), shape).astype(np.uint8)
        return codes, np.vectorize(HIFLOAT8.get)(codes)
    if dtype is E1M2:
        codes = RNG.integers(0, 16, shape, np.uint8)
        return codes, (codes & 7) / 4 * np.where(codes & 8, -1, 1)
    values = RNG.normal(0, 2, shape).astype(getattr(ml_dtypes, dtype.name))
    return values.view(np.uint8), values.astype(float)


def stored(codes, dtype):
    """A matrix as NZ."""
    rows = codes[:, ::2] | codes[:, 1::2] << 4 if dtype.bitwidth == 4 else codes
    return rows.reshape(len(rows), -1, 32).swapaxes(0, 1).copy()


def stored_scales(codes):
    return codes.reshape(-1, 16, K // 64, 2).swapaxes(1, 2).copy()


def place(position, dtype, at=0):
    return asc.LocalTensor(dtype, asc.TPosition[position], at, 8192)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def product(a, b, a_scales, b_scales, y, types: asc.ConstExpr, loads_scales=True, mode=0):
    """B is stored as k by n, so that its load transposes it."""
    l1 = [place("A1", asc.uint8, 8192 * i) for i in range(4)]
    sizes = M * K * types[0].bitwidth // 8, N * K * types[1].bitwidth // 8, M * K // 32, N * K // 32
    for tile, source, size in zip(l1, (a, b, a_scales, b_scales), sizes):
        if source:
            asc.data_copy(tile, gm(source), size)
    sync("MTE2_MTE1")
    l0, c0 = (place("A2", types[0], 1024), place("B2", types[1], 2048)), 256 // types[0].bitwidth
    loads = (
        asc.LoadData2DParamsV2(0, 0, M // 16, K // c0, M // 16, M // 16),
        asc.LoadData2DParamsV2(0, 0, K // 16, N // c0, K // 16, N // 16, True),
    )
    for operand, tile, scales, load, rows in zip(l0, l1, l1[2:], loads, (M, N)):
        source = tile.reinterpret_cast(operand.dtype)
        if a_scales and loads_scales:
            steps = asc.LoadData2DMxParams(0, 0, rows // 16, K // 64, K // 64, K // 64)
            asc.load_data(operand, source, scales.reinterpret_cast(asc.float8_e8m0fnu), load, steps)
        else:
            asc.load_data(operand, source, load)
    sync("MTE1_M")
    sums = place("CO1", asc.float32)
    (asc.mmad_mx if a_scales else asc.mmad)(sums, *l0, asc.MmadParams(M, N, K))
    sync("M_FIX")
    quarter = int(np.float32(0.25).view(np.uint32))
    params = asc.FixpipeParamsArch3510(N, M, M, N, asc.QuantModes(mode), quarter)
    asc.fixpipe(gm(y).reinterpret_cast(types[2]), sums, params)


def operands(types):
    (a, a_values), (b, b_values) = drawn(types[0], M, K), drawn(types[1], K, N)
    return stored(a, types[0]), stored(b, types[1]), a_values, b_values


@pytest.mark.parametrize("types", [(E4M3, E5M2), (E5M2, E5M2), (asc.hifloat8,) * 2], ids=str)
def test_floats_of_8_bits(a5, types):
    (a, b, a_values, b_values), y = operands(types), np.zeros((M, N), np.float32)
    a5.launch(product, 1, a, b, None, None, y, (*types, asc.float32))
    np.testing.assert_allclose(y, a_values @ b_values, atol=1e-4)


@pytest.mark.parametrize("shift", [0, 120])
@pytest.mark.parametrize("types", [(E5M2, E4M3), (E2M1, E1M2)], ids=str)
def test_scales(a5, types, shift):
    """A scaled element may lie beyond float32, although the product does not."""
    for _ in range(4):  # The last launches are replayed.
        (a, b, a_values, b_values), y = operands(types), np.zeros((M, N), np.float32)
        powers = (
            RNG.integers(-3, 8, (M, K // 32)) + shift,
            RNG.integers(-3, 3, (N, K // 32)) - shift,
        )
        scales = [stored_scales((each + 127).astype(np.uint8)) for each in powers]
        assert not a5.launch(product, 1, a, b, *scales, y, (*types, asc.float32)).findings
        a_factors, b_factors = (2.0 ** each.repeat(32, 1) for each in powers)
        expected = (a_values * a_factors) @ (b_values * b_factors.T)
        np.testing.assert_allclose(y, expected, atol=1e-6 * abs(expected).max())


def test_scales_that_were_never_loaded_are_uninitialised(a5):
    a, b, _, _ = operands((E4M3, E4M3))
    y, types = np.zeros((M, N), np.float32), (E4M3, E4M3, asc.float32)
    found = findings(a5, product, 1, a, b, a, b, y, types, False)
    assert kinds(found) == [("uninitialised", "warning")]


def test_the_fixpipe_rounds_to_fp8(a5):
    types = asc.hifloat8, asc.hifloat8, E4M3
    (a, b, a_values, b_values), y = operands(types), np.zeros((M, N), np.uint8)
    a5.launch(product, 1, a, b, None, None, y, types, mode=int(asc.QuantModes.QF322FP8_PRE))
    assert (y == (a_values @ b_values / 4).astype(ml_dtypes.float8_e4m3fn).view(np.uint8)).all()
