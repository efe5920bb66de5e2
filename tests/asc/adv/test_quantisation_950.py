"""Each policy against numpy, on matrices whose last group is short."""

import ml_dtypes
import numpy as np
import pytest

import mcore.asc as asc
from mcore.asc import adv
from mcore.asc.adv import QuantizePolicy as Policy
from tests.kit import findings, gm, sync, ub

M, N, GROUP = 72, 160, 64
RNG = np.random.default_rng(0)
PARAMS = adv.QuantizeParams(M, N, GROUP)
POLICIES = {
    "tensor": (Policy.PER_TENSOR, 1, (1, 1)),
    "channel": (Policy.PER_CHANNEL, 1, (1, N)),
    "token": (Policy.PER_TOKEN, 1, (M, 1)),
    "groups of rows": (Policy.PER_GROUP, 0, (2, N)),
    "groups of columns": (Policy.PER_GROUP, 1, (M, 3)),
}


@asc.jit
def kernel(y, x, scales, offsets, call: asc.ConstExpr, types: asc.ConstExpr, sizes: asc.ConstExpr):
    tiles = [ub(asc.uint8, size, 48 * 1024 * i) for i, size in enumerate(sizes)]
    for tile, source, size in zip(tiles[1:], (x, scales, offsets), sizes[1:]):
        asc.data_copy(tile, gm(source), size)
    sync("MTE2_V")
    call(*(tile.reinterpret_cast(dtype) for tile, dtype in zip(tiles, types)))
    sync("V_MTE3")
    asc.data_copy(gm(y), tiles[0], sizes[0])


def run(device, call, types, like, *arrays):
    raw = [np.ascontiguousarray(each).view(np.uint8).ravel() for each in (like, *arrays)]
    raw = [np.pad(each, (0, -each.size % 32)) for each in raw]
    assert not findings(device, kernel, 1, *raw, call, types, tuple(each.size for each in raw))
    return raw[0].view(like.dtype).reshape(like.shape)


def weights(name, dtype):
    """The scales and the offsets as they are stored, and then as large as the matrix."""
    policy, k_dim, shape = POLICIES[name]
    stored = [(RNG.integers(1, 32, shape) / 8).astype(dtype) for _ in range(2)]
    spread = [each.repeat(GROUP, k_dim) if policy == Policy.PER_GROUP else each for each in stored]
    return stored, [each[:M, :N].astype(np.float32) for each in spread]


def numbers_if_per_tensor(name, stored, *tiles):
    return [each.item() for each in stored] if name == "tensor" else tiles


@pytest.mark.parametrize("name", POLICIES)
def test_quantize(a5, name):
    (policy, k_dim, _), (stored, (scale, offset)) = POLICIES[name], weights(name, np.float16)
    x, config = RNG.normal(0, 30, (M, N)).astype(np.float16), adv.QuantizeConfig(policy, True)
    config.round_mode, config.k_dim = asc.RoundMode.CAST_FLOOR, k_dim

    def call(dst, src, *tiles):
        adv.quantize(dst, src, *numbers_if_per_tensor(name, stored, *tiles), PARAMS, config)

    y = run(a5, call, (asc.int8, *[asc.half] * 3), np.zeros((M, N), np.int8), x, *stored)
    assert (y == np.floor(x * scale + offset).clip(-128, 127)).all()


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize("routine", ["dequantize", "anti_quantize"])
def test_back_to_floats(a5, routine, name):
    (policy, k_dim, _), (stored, (scale, offset)) = POLICIES[name], weights(name, np.float16)
    anti = routine == "anti_quantize"
    x = RNG.integers(-128, 128, (M, N)).astype(np.int8 if anti else np.int32)

    def call(dst, src, *tiles):
        config = adv.DequantizeConfig(policy, anti, k_dim)
        getattr(adv, routine)(
            dst, src, *numbers_if_per_tensor(name, stored, *tiles), PARAMS, config
        )

    types = asc.half, asc.int8 if anti else asc.int32, asc.half, asc.half
    y = run(a5, call, types, np.zeros((M, N), np.float16), x, *stored)
    assert (y == ((x + anti * offset) * scale).astype(np.float16)).all()


def test_floats_of_4_bits_there_and_back(a5):
    x, powers = RNG.normal(size=(M, N)).astype(np.float32), RNG.integers(-1, 2, (M, 3))
    scales, spread = (2.0**powers).astype(np.float32), (2.0**powers).repeat(GROUP, 1)[:, :N]

    def there(dst, src, scale, _):
        adv.quantize(dst, src, scale, None, PARAMS, adv.QuantizeConfig(Policy.PER_GROUP))

    def back(dst, src, scale, _):
        adv.anti_quantize(dst, src, scale, None, PARAMS, adv.AntiQuantizeConfig(Policy.PER_GROUP))

    types = asc.float4_e2m1fn, *[asc.float32] * 3
    packed = run(a5, there, types, np.zeros((M, N // 2), np.uint8), x, scales, scales)
    rounded = (x * spread).astype(ml_dtypes.bfloat16).astype(ml_dtypes.float4_e2m1fn)
    assert (packed == rounded.view(np.uint8)[:, ::2] | rounded.view(np.uint8)[:, 1::2] << 4).all()
    types, codes = (asc.half, types[0], *[asc.float8_e8m0fnu] * 2), (127 - powers).astype(np.uint8)
    y = run(a5, back, types, np.zeros((M, N), np.float16), packed, codes, codes)
    assert (y == rounded.astype(np.float32) / spread).all()


def test_quant_makes_floats_of_8_bits_in_float32(a5):
    x, like = RNG.normal(size=(M, N)).astype(np.float32), np.zeros((M, N), np.uint8)
    types = asc.float8_e4m3fn, *[asc.float32] * 3
    y = run(a5, lambda dst, src, *_: adv.quant(dst, src, 3.3, 0.7, M * N), types, like, x, x, x)
    expected = x * np.float32(3.3) + np.float32(0.7)
    assert (y == expected.astype(ml_dtypes.float8_e4m3fn).view(np.uint8)).all()
