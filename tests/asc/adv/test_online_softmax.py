import numpy as np
import pytest

import mcore.asc as asc
from mcore.asc import adv
from tests.kit import gm

ROWS, WIDTH, USED = 4, 32, 30


@asc.jit
def kernel(x, powers, factors, sums, config: asc.ConstExpr[adv.SoftmaxConfig]):
    tiles = [asc.LocalTensorAuto(x.dtype, (ROWS, WIDTH)) for _ in asc.static_range(3)]
    total, largest = (asc.LocalTensorAuto(asc.float32, (ROWS, 8)) for _ in asc.static_range(2))
    factor = asc.LocalTensorAuto(x.dtype, ROWS * 32 // x.dtype.sizeof())
    shape = adv.SoftMaxShapeInfo(ROWS, WIDTH, ROWS, WIDTH if config.ori_src_k else USED)
    for i in asc.static_range(2):
        asc.data_copy(tiles[i], gm(x + i * ROWS * WIDTH), ROWS * WIDTH)
        state = total, largest, tiles[i], factor, total, largest
        adv.softmax_flash_v2(
            tiles[2], *state, adv.SoftmaxTiling(), shape, is_update=i > 0, config=config
        )
        asc.data_copy(gm(powers + i * ROWS * WIDTH), tiles[2], ROWS * WIDTH)
    asc.data_copy(gm(factors), factor, factor.get_size())
    asc.data_copy(gm(sums), total, ROWS * 8)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-5), (np.float16, 3e-3)])
@pytest.mark.parametrize("config", [adv.SoftmaxConfig(), adv.SoftmaxConfig(True, ROWS, USED)])
def test_two_online_steps_make_the_whole_softmax(a2, dtype, rtol, config):
    x = np.random.default_rng(1).normal(size=(2, ROWS, WIDTH)).astype(dtype)
    powers, sums = np.zeros_like(x), np.zeros((ROWS, 8), np.float32)
    factors = np.zeros((ROWS, 32 // x.itemsize), dtype)
    a2.launch(kernel, 1, x, powers, factors, sums, config)
    x = x.astype(np.float64)
    expected = np.exp(np.hstack(x[..., :USED]))
    online = np.hstack([powers[0, :, :USED] * factors[:, -1:], powers[1, :, :USED]]) / sums[:, :1]
    np.testing.assert_allclose(online, expected / expected.sum(1, keepdims=True), rtol)
