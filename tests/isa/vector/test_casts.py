import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import mcore.asc as asc
from mcore.isa.vector.casts import cast_modes
from mcore.numerics.small_floats import SMALL_FLOATS
from tests.isa.vector.rig import Rig, draw, same

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NONE, RINT, FLOOR, CEIL, ROUND, TRUNC, ODD, *_ = asc.RoundMode
PRECISION = {
    "float16": (11, -24),
    "bfloat16": (8, -133),
    "float32": (24, -149),
    "float64": (53, -1074),
}


def to_whole(x, mode):
    """Rounds float64 values, or Fractions, from the definition of each mode."""
    low = x // 1
    rest, even = x - low, low % 2 == 0
    up = {
        FLOOR: False,
        CEIL: rest > 0,
        TRUNC: (rest > 0) & (x < 0),
        ROUND: (rest > 0.5) | (rest == 0.5) & (x > 0),
        ODD: (rest > 0) & even,
    }.get(mode, (rest > 0.5) | (rest == 0.5) & ~even)
    return low + up


def model(x, dtype, mode):
    huge = x.dtype == "i8"
    wide = x.astype("f8")
    exact = (
        np.array([Fraction(int(v)) for v in x])
        if huge
        else np.nan_to_num(wide, posinf=1e300, neginf=-1e300)
    )
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        whole = to_whole(exact, mode)
        if dtype.itemsize < 8:
            return whole.clip(limits.min, limits.max).astype(dtype)
        return np.array([min(max(int(v), limits.min), limits.max) for v in whole], dtype)
    bits, least = PRECISION[dtype.name]
    exponents = np.array([int(v).bit_length() for v in x]) if huge else np.frexp(exact)[1]
    unit = 1.0 if x.dtype == dtype else np.ldexp(1.0, np.maximum(exponents - bits, least))
    steps = to_whole(exact / (np.array([*map(Fraction, unit)]) if huge else unit), mode)
    result = steps.astype("f8") * unit
    largest = float(ml_dtypes.finfo(dtype).max)
    lo = -largest if mode in (CEIL, TRUNC, ODD) else -math.inf
    hi = largest if mode in (FLOOR, TRUNC, ODD) else math.inf
    return np.where(np.isfinite(wide), result.clip(lo, hi), wide).astype(dtype)


def inputs(dtype):
    """Every value of a short type. Otherwise all magnitudes, with many ties and near-ties."""
    size = dtype.itemsize
    if size <= 2:
        return np.arange(1 << 8 * size, dtype=f"u{size}").view(dtype)
    rng = np.random.default_rng(0)
    shifts = rng.integers(0, 8 * size, (2, 1024)).astype(f"u{size}")
    bits = draw(f"u{size}", 1024) >> shifts[0] << shifts[0]
    if dtype.kind in "iu":
        return (bits.view(dtype) >> shifts[1].astype(dtype)) + rng.integers(0, 2, 1024, dtype)
    halves = (rng.integers(-70000, 70000, 1024) >> shifts[1].astype(int) % 16) / 2
    edges = [0.5, -0.5, 2**23 + 1, 2**31, -(2**31), 2**63, 65504, 65520, 2**-25, math.inf, math.nan]
    values = np.concatenate([bits.view(dtype), halves, edges], dtype=dtype)
    return np.concatenate([values, np.nextafter(values, 0), -np.nextafter(values, math.inf)])


CASTS = {
    (src.name, dst.name): (arch, modes)
    for arch in (3510, 2201)
    for (src, dst), modes in cast_modes(arch).items()
}
TESTED_APART = {"int4", "complex32", "complex64", *SMALL_FLOATS}
CASTS = {pair: row for pair, row in CASTS.items() if TESTED_APART.isdisjoint(pair)}
del CASTS["int32", "float16"]


@pytest.mark.parametrize(("src", "dst"), CASTS)
def test_every_pair_in_every_mode(a2, a5, src, dst):
    (arch, modes), x, dtype = CASTS[src, dst], inputs(np.dtype(src)), np.dtype(dst)
    # Finite values of moderate size take quicker paths, so they get a call of their own.
    tame = x[abs(x.astype("f8")) < 1000][:4096]
    for mode in modes:
        for part in [*np.array_split(x, -(-len(x) // 22000)), tame]:
            rig = Rig(a2 if arch == 2201 else a5)
            out = rig.zeros(len(part), dtype)
            rig.cast(out, rig.put(part), mode, len(part))
            rig.run()
            same(rig[out], model(part, dtype, mode))


@pytest.mark.parametrize("mode", [NONE, FLOOR, ROUND])
def test_every_float16_to_int4_and_back(a2, mode):
    for x in inputs(np.dtype("f2")).reshape(2, -1):
        rig = Rig(a2)
        src, packed = rig.put(x), rig.zeros(len(x) // 2)
        rig.cast(packed._replace(dtype="int4"), src, mode, len(x))
        rig.cast(src, packed._replace(dtype="int4"), NONE, len(x))
        rig.run()
        expected = model(x, np.dtype("i1"), mode).clip(-8, 7).astype(int)
        same(rig[packed], (expected[0::2] % 16 + expected[1::2] % 16 * 16).astype("u1"))
        same(rig[src], expected.astype("f2"))
    rig.cast(packed._replace(dtype="int4"), src, mode, 3)
    assert "come in pairs" in rig.error()


def test_the_documented_examples(a2):
    rig, x = Rig(a2), np.array([1.4, 1.5, 1.6, 2.4, 2.5, 2.6], "f2")
    expected = {RINT: "122223", FLOOR: "111222", CEIL: "222333", ROUND: "122233", TRUNC: "111222"}
    outs = {mode: rig.zeros(8, "i4") for mode in expected}
    for mode, out in outs.items():
        rig.cast(out, rig.put(x), mode, 6, 1, asc.UnaryRepeatParams(1, 1, 8, 4))
    rig.run()
    assert {mode: "".join(map(str, rig[out][:6])) for mode, out in outs.items()} == expected


def test_int32_to_float16_is_scaled(a2):
    a, b, rig = draw("i4", 100) >> 12, draw("i4", 100, 1) >> 12, Rig(a2)
    x, outs = rig.put(a), [rig.zeros(100, "f2") for _ in range(3)]
    rig.set_deq_scale(0.01)
    rig.cast(outs[0], x, NONE, 100)
    rig.cast_deq(outs[1], x, 100)
    rig.add_deq_relu(outs[2], rig.put(a, keep=False), rig.put(b, keep=False), 100)
    rig.run()
    for out, values in zip(outs, (a, a, np.maximum(a + b, 0))):
        same(rig[out], (values.astype("f4") * np.float16(0.01)).astype("f2"))
    rig.cast(outs[0], x, NONE, 100)
    assert "needs an earlier set_deq_scale" in rig.error()


@pytest.mark.parametrize("dtype", ["i1", "u1"])
@pytest.mark.parametrize("high", [False, True])
def test_cast_deq_fills_half_blocks(a2, dtype, high):
    x, rig, signed = draw("i2", 256) >> 7, Rig(a2), dtype == "i1"
    scales, offsets = [0.125 * (lane + 1) for lane in range(16)], list(range(-8, 8))
    src, by_scalar, by_table = rig.put(x), rig.zeros(512, dtype), rig.zeros(512, dtype)
    rig.set_deq_scale(0.75, -3, signed)
    rig.cast_deq(by_scalar, src, 200, False, high)
    rig.set_deq_scale(rig.scratch(16, "u8"), asc.VdeqInfo(scales, offsets, [signed] * 16))
    rig.cast_dequant(by_table, src, 100, 2, asc.UnaryRepeatParams(), True, True, high)
    rig.run()
    expected, limits = np.zeros((2, 512), dtype), np.iinfo(dtype)
    for i, value in enumerate(x.tolist()):
        block, lane = divmod(i, 16)
        for row, on, scale, offset in (
            (0, i < 200, 0.75, -3),
            (1, i % 128 < 100, scales[lane], offsets[lane]),
        ):
            result = min(max(min(round(value * scale), 255) + offset, limits.min), limits.max)
            expected[row, 32 * block + 16 * high + lane] = on * result
    same(rig[by_scalar], expected[0])
    same(rig[by_table], expected[1])
