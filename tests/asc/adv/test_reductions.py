import numpy as np
import pytest

import mcore.asc as asc
from tests.asc.adv.references import adv, close, host, normal, room, wide
from tests.isa.vector.rig import Rig

PATTERNS = {
    "sum": (np.sum, ["f4"]),
    "mean": (np.mean, ["f4"]),
    "prod": (np.prod, ["f4"]),
    "max": (np.max, ["f2", "f4"]),
    "min": (np.min, ["f2", "f4"]),
    "any": (np.max, ["u1", "f4"]),
    "all": (np.min, ["u1", "f4"]),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_reductions_by_pattern(a2, name):
    function, dtypes = PATTERNS[name]
    tiler = getattr(host, f"get_reduce_{name}_max_min_tmp_size")
    for dtype in dtypes:
        rig, checks = Rig(a2), []
        for i, (rows, length) in enumerate([(1, 5), (3, 8), (11, 47), (8, 128), (2, 333), (17, 1)]):
            x = normal("f8", rows, length + -length % (32 // np.dtype(dtype).itemsize))
            x = ((x > 2) ^ (name == "all") if name in ("any", "all") else 1 + x / 8).astype(dtype)
            for pattern in adv.ReducePattern:
                options = pattern, True, bool(i % 2)
                temp = room(rig, tiler([rows, length], asc.DataType(x.dtype.name), *options).least)
                checks.append(
                    (rig.zeros(384, dtype), function(wide(x)[0][:, :length], 1 - pattern))
                )
                given = checks[-1][0], rig.put(x, keep=False), temp, [rows, length]
                rig.call(f"adv.reduce_{name}", *given, True, pattern, bool(i % 2))
        rig.run()
        for out, expected in checks:
            close(rig[out], expected, 32, 0)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"])
def test_the_extremes_of_integers_on_the_950(a5, dtype):
    x = np.random.default_rng(0).integers(0, 256, (11, 64)).astype(dtype)
    rig, checks = Rig(a5), []
    for name in "max", "min":
        for pattern in adv.ReducePattern:
            checks.append((rig.zeros(64, dtype), getattr(x, name)(1 - pattern)))
            given = checks[-1][0], rig.put(x), room(rig, 8192), list(x.shape)
            rig.call(f"adv.reduce_{name}", *given, True, pattern)
    rig.run()
    for out, expected in checks:
        assert rig[out][: len(expected)].tolist() == expected.tolist()


def test_a_reduction_adds_in_the_order_of_the_library(a2):
    # The half past 64 is folded onto the first, where 2 ** 24 and its negative cancel.
    x, rig = np.ones(128, "f4"), Rig(a2)
    x[[0, 64]] = 2**24, -(2**24)
    outs, src, temp = [rig.zeros(8, "f4") for _ in range(2)], rig.put(x), room(rig, 256)
    rig.call("adv.reduce_sum", outs[0], src, temp, [1, 128], True, adv.ReducePattern.AR)
    rig.call("adv.sum", outs[1], src, temp, adv.SumParams(1, 128, 128))
    rig.run()
    assert [rig[out][0] for out in outs] == [126, 125]


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_sum_and_mean(a2, dtype):
    rig, checks = Rig(a2), []
    for rows, inner, n in (5, 48, 33), (3, 400, 390), (1, 9008, 9000):
        x, size = abs(normal(dtype, rows, inner)), np.dtype(dtype).itemsize
        total, src = wide(x)[0][:, :n].sum(1), rig.put(x)
        outs = [rig.zeros(rows, dtype) for _ in range(3)]
        temp = room(rig, host.get_sum_max_min_tmp_size(n, size, False).least)
        rig.call("adv.sum", outs[0], src, temp, adv.SumParams(rows, inner, n))
        for out, accumulator in zip(outs[1:], (asc.DataType(x.dtype.name), asc.float32)):
            temp = room(rig, host.get_mean_max_min_tmp_size(n, size, accumulator.size, False).least)
            rig.call("adv.mean", out, src, temp, adv.MeanParams(rows, inner, n), accumulator)
        checks += zip(outs, (total, total / n, total / n))
    rig.run()
    for out, expected in checks:
        close(rig[out], expected, 3, 0)


def test_reduce_xor_sum(a2):
    (a, b), rig = (normal("f8", 2, 200) * 40).astype("i2"), Rig(a2)
    out, temp = (
        rig.zeros(1, "i2"),
        room(rig, host.get_reduce_xor_sum_max_min_tmp_size([200], 2, False).least),
    )
    rig.call("adv.reduce_xor_sum", out, rig.put(a), rig.put(b), temp, 200)
    rig.run()
    assert rig[out][0] == (a ^ b).sum()
