import numpy as np
import pytest

import mcore.asc as asc
from mcore.asc import adv
from tests.kit import gm, sync, ub

X = np.resize([0, -0.0, 0.5, 1.5, 2.5, -3.25, np.inf, -np.inf, np.nan, 1 + 2**-10, 7], 32)
Y = np.resize([0, 1 + 2**-10, -1], 32)
CALLS = {
    "rint": (lambda out, x, y, _: adv.rint(out, x, 32), lambda x, y: np.rint(x)),
    "fma": (lambda out, x, y, _: adv.fma(out, x, y, y, 32), lambda x, y: x * y + y),
    "hypot": (lambda out, x, y, _: adv.hypot(out, x, y), np.hypot),
    "is_finite": (lambda out, x, y, _: adv.is_finite(out, x, 32), lambda x, y: np.isfinite(x)),
    "is_inf": (lambda out, x, y, _: adv.is_inf(out, x, 32), lambda x, y: np.isinf(x)),
    "is_nan": (lambda out, x, y, _: adv.is_nan(out, x, 32), lambda x, y: np.isnan(x)),
    **{
        name: (
            lambda out, x, y, bools, name=name: (
                getattr(adv, name)(bools, *[x, y][: getattr(np, name).nin], 32),
                adv.where(out, y, -5.0, bools, 32),
            ),
            lambda x, y, f=getattr(np, name): np.where(f(*[x, y][: f.nin]), y, -5),  # noqa: B008
        )
        for name in ("logical_and", "logical_or", "logical_xor", "logical_not")
    },
}


@asc.jit
def kernel(x, y, z, name: asc.ConstExpr):
    out, a, b = (ub(x.dtype, 32, 128 * i) for i in range(3))
    asc.data_copy(a, gm(x), 32)
    asc.data_copy(b, gm(y), 32)
    sync("MTE2_V")
    CALLS[name][0](out, a, b, ub(asc.uint8, 32, 512))
    sync("V_MTE3")
    asc.data_copy(gm(z), out, 32)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("name", CALLS)
def test_against_numpy(a5, name, dtype):
    z = np.zeros(32, dtype)
    assert not a5.launch(kernel, 1, X.astype(dtype), Y.astype(dtype), z, name).findings
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(z, CALLS[name][1](X, Y).astype(dtype))
