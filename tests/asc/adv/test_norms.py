import numpy as np
import pytest

from tests.asc.adv.references import adv, close, host, normal, room, wide
from tests.isa.vector.rig import Rig

pytestmark = pytest.mark.parametrize("dtype", ["f2", "f4"])
EPSILON = 0.25


def standard(x, axis=-1):
    mean, variance = x.mean(axis, keepdims=True), x.var(axis, keepdims=True)
    return (x - mean) / np.sqrt(variance + EPSILON), mean, variance


def buffers(rig, sizes):
    """The least buffer, one that takes a few passes, and the largest that helps."""
    for nbytes in (sizes.least, min(3 * sizes.least, sizes.most), sizes.most):
        yield nbytes, room(rig, nbytes)


def outputs(rig, dtype, *counts):
    return [rig.zeros(count, dtype) for count in counts]


def check(rig, checks, scale=4):
    rig.run()
    for outs, expected in checks:
        for out, values in zip(outs, expected, strict=True):
            close(rig[out], values, scale=scale)


def test_rmsnorm(a2, dtype):
    x, gamma, rig, checks = normal(dtype, 10, 208), normal(dtype, 208), Rig(a2), []
    (a, weights), shape = wide(x, gamma), [2, 5, 208]
    expected = a * weights / np.sqrt((a[:, :200] ** 2).mean(1, keepdims=True) + EPSILON)
    for nbytes, temp in buffers(rig, host.get_rms_norm_max_min_tmp_size(shape, x.itemsize)):
        tiling = host.get_rms_norm_tiling_info(shape, [2, 5, 200], nbytes, x.itemsize)
        checks.append(([tile := rig.put(x)], [expected]))
        rig.call("adv.rmsnorm", tile, tile, weight := rig.put(gamma), temp, EPSILON, tiling)
    check(rig, checks)
    rig.call("adv.rmsnorm", weight, tile, weight, temp, EPSILON, tiling)
    assert "dst overlaps gamma" in rig.error()
    rig.calls.clear()
    rig.call("adv.rmsnorm", tile, tile, weight, temp, EPSILON, adv.RmsNormTiling(h_length=208))
    assert "has no passes" in rig.error()


@pytest.mark.parametrize("reuses", [False, True])
def test_layer_norm_and_deep_norm(a2, dtype, reuses):
    x, gx, rig, checks = normal(dtype, 10, 144), normal(dtype, 10, 144, seed=1), Rig(a2), []
    gamma, beta = normal(dtype, 2, 144)
    weights, shape, options = (
        [rig.put(gamma), rig.put(beta)],
        [2, 5, 144, 144],
        (x.itemsize, reuses),
    )
    for nbytes, temp in buffers(rig, host.get_layer_norm_max_min_tmp_size(shape, *options)):
        plain, deep = (outputs(rig, dtype, x.size, 10, 10) for _ in range(2))
        tiling = host.get_layer_norm_nd_tiling_info(shape, nbytes, *options)
        rig.call(
            "adv.layer_norm",
            *plain,
            rig.put(x, keep=False),
            *weights,
            temp,
            EPSILON,
            tiling,
            reuses,
        )
        tiling = host.get_deep_norm_tiling_info(shape[:3], shape[:3], nbytes, *options, False)
        sources = rig.put(x, keep=False), rig.put(gx), *weights[::-1]
        rig.call("adv.deep_norm", *deep, *sources, temp, 0.5, EPSILON, tiling, reuses)
        for outs, values in (plain, wide(x)[0]), (deep, wide(x)[0] / 2 + gx):
            y, mean, variance = standard(values)
            checks.append((outs, [y * gamma + beta, mean, variance]))
    check(rig, checks)


def test_layer_norm_with_rstd_and_normalize(a2, dtype):
    x, (gamma, beta), rig = normal(dtype, 9, 80), normal(dtype, 2, 80), Rig(a2)
    y, mean, variance = standard(wide(x)[0][:, :75])
    weights, shape, results = [rig.put(gamma), rig.put(beta)], [9, 75], []
    sizes = host.get_layer_norm_separate_max_min_tmp_size(shape, x.itemsize, False, True, False)
    for nbytes, temp in buffers(rig, sizes):
        tiling = host.get_layer_norm_separate_nd_tiling_info(shape, nbytes, x.itemsize, False, True)
        results.append([*outputs(rig, dtype, x.size), *outputs(rig, "f4", 9, 9)])
        rig.call(
            "adv.layer_norm",
            *results[-1],
            rig.put(x),
            *weights,
            EPSILON,
            temp,
            adv.LayerNormPara(9, 75, 80),
            tiling,
        )
    plain, rstd = rig.zeros(x.size, dtype), rig.zeros(9, "f4")
    given = rig.put(mean.astype("f4")), rig.put(variance.astype("f4")), rig.put(x), weights[0], None
    rig.call(
        "adv.normalize",
        plain,
        rstd,
        *given,
        temp,
        EPSILON,
        adv.NormalizePara(9, 75, 80),
        False,
        adv.NLCFG_NOBETA,
    )
    rig.run()
    for out, means, factors in results:
        close(rig[out].reshape(9, 80)[:, :75], y * gamma[:75] + beta[:75], scale=4)
        close(rig[means], mean)
        close(rig[factors], (variance + EPSILON) ** -0.5)
    close(rig[plain].reshape(9, 80)[:, :75], y * gamma[:75], scale=4)
    close(rig[rstd], (variance + EPSILON) ** -0.5)


@pytest.mark.parametrize("side", [3, 9])
def test_group_norm(a2, dtype, side):
    shape, used, rig, checks = [3, 8, side, side], side * side, Rig(a2), []
    size = np.dtype(dtype).itemsize
    x, (gamma, beta) = normal(dtype, 3, 8, used + -used % (32 // size)), normal(dtype, 2, 8, 1)
    x[..., used:] = 0
    y, mean, variance = standard(wide(x)[0][..., :used].reshape(12, -1))
    expected = np.zeros(x.shape)
    expected[..., :used] = y.reshape(3, 8, used) * gamma + beta
    for nbytes, temp in buffers(rig, host.get_group_norm_max_min_tmp_size(shape, size, False, 4)):
        tiling = host.get_group_norm_nd_tiling_info(shape, nbytes, size, False, 4)
        checks.append((outputs(rig, dtype, x.size, 12, 12), [expected, mean, variance]))
        rig.call(
            "adv.group_norm", *checks[-1][0], *map(rig.put, (x, gamma, beta)), temp, EPSILON, tiling
        )
    check(rig, checks)


def test_batch_norm(a2, dtype):
    x, (gamma, beta), rig, checks = normal(dtype, 5, 112), normal(dtype, 2, 5, 1), Rig(a2), []
    (y, mean, variance), shape = standard(wide(x)[0], 0), [5, 7, 16]
    for nbytes, temp in buffers(
        rig, host.get_batch_norm_max_min_tmp_size(shape, shape, x.itemsize, False)
    ):
        tiling = host.get_batch_norm_nd_tiling_info(shape, shape, nbytes, x.itemsize, False)
        checks.append((outputs(rig, dtype, x.size, 112, 112), [y * gamma + beta, mean, variance]))
        rig.call(
            "adv.batch_norm", *checks[-1][0], *map(rig.put, (x, gamma, beta)), temp, EPSILON, tiling
        )
    check(rig, checks)


def test_gradients_of_layer_norm(a2, dtype):
    (x, slope), gamma, rig = normal(dtype, 2, 40, 16), normal(dtype, 16), Rig(a2)
    (y, mean, variance), shape, checks = standard(wide(x)[0]), [4, 10, 16, 16], []
    scaled, options = wide(slope)[0] * gamma, (x.itemsize, False)
    centred = scaled - scaled.mean(1, keepdims=True) - y * (scaled * y).mean(1, keepdims=True)
    sources = [*map(rig.put, (slope, x, variance.astype(dtype), mean.astype(dtype), gamma))]
    for nbytes, temp in buffers(rig, host.get_layer_norm_grad_max_min_tmp_size(shape, *options)):
        tiling = host.get_layer_norm_grad_nd_tiling_info(shape, nbytes, *options)
        checks.append(
            (outputs(rig, dtype, x.size, x.size), [centred / np.sqrt(variance + EPSILON), y])
        )
        rig.call("adv.layer_norm_grad", *checks[-1][0], *sources, temp, EPSILON, tiling)
    for nbytes, temp in buffers(
        rig, host.get_layer_norm_grad_beta_max_min_tmp_size(shape, *options)
    ):
        tiling = host.get_layer_norm_grad_beta_nd_tiling_info(shape, nbytes, *options)
        checks.append(
            (outputs(rig, dtype, 16, 16), [(wide(slope)[0] * x).sum(0), wide(slope)[0].sum(0)])
        )
        rig.call("adv.layer_norm_grad_beta", *checks[-1][0], sources[1], sources[0], temp, tiling)
    check(rig, checks, 8)


@pytest.mark.parametrize("tail", [400, 152])
def test_welford_gives_the_mean_and_variance_of_a_row_in_parts(a2, dtype, tail):
    x, rig = normal(dtype, 800 + tail) + 1, Rig(a2)
    state, size = outputs(rig, "f4", 400, 400), x.itemsize
    temp = room(rig, host.get_welford_update_max_min_tmp_size([1, 400], size, 4, False, True).least)
    for n, part in enumerate(np.split(x, [400, 800]), 1):
        para = adv.WelfordUpdateParam(1, 400, len(part), 1 / n)
        rig.call(
            "adv.welford_update",
            *state,
            *state,
            rig.put(part),
            temp,
            para,
            False,
            adv.WelfordUpdateConfig(True),
        )
    para = adv.WelfordFinalizePara(3, 400, 3, tail, 2, 400 - tail, 1 / 400, 1 / len(x))
    counts, checks = rig.put(np.where(np.arange(400) < tail, 3, 2).astype("i4")), []
    expected = [[value] + [0] * 7 for value in (wide(x)[0].mean(), wide(x)[0].var())]
    for _, temp in buffers(rig, host.get_welford_finalize_max_min_tmp_size([400], 4, False)):
        for more in [], [counts]:
            checks.append((outputs(rig, "f4", 8, 8), expected))
            rig.call("adv.welford_finalize", *checks[-1][0], *state, *more, temp, para)
    check(rig, checks)
