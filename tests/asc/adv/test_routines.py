import math

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore.asc.adv import maths
from tests.isa.vector.rig import Rig, draw, same
from tests.kit import gm


def digamma(x):
    return (math.lgamma(x + 1e-6) - math.lgamma(x - 1e-6)) / 2e-6


IN_MATH = (
    "acos acosh asin asinh atan atanh ceil cos cosh erf erfc floor lgamma log log2 log10 sin sinh "
    "tan tanh trunc"
)
UNARY = {name: getattr(math, name) for name in IN_MATH.split()} | {
    "digamma": digamma,
    "frac": lambda x: math.modf(x)[0],
    "round": round,
    "sigmoid": lambda x: (1 + math.tanh(x / 2)) / 2,
    "sign": lambda x: (x > 0) - (x < 0),
    "silu": lambda x: x * (1 + math.tanh(x / 2)) / 2,
}
OTHERS = "axpy bitwise_and bitwise_or bitwise_xor clamp clamp_max clamp_min exp power swiglu xor"


def close(actual, expected):
    rtol = 1e-3 if actual.dtype == "f2" else 1e-5
    np.testing.assert_allclose(actual[: np.size(expected)], np.ravel(expected), rtol, 1e-6)


def or_nan(function, *values):
    try:
        return function(*values)
    except ValueError:
        return math.nan


def test_every_function_has_a_model():
    assert sorted([*UNARY, *OTHERS.split()]) == sorted(maths.__all__)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_functions_of_one_tensor(a2, dtype):
    x, rig = np.append(np.linspace(-7.53, 7.53, 94), [2.5, -0.5]).astype(dtype), Rig(a2)
    src, temp, outs = rig.put(x), rig.scratch(512), {}
    for i, name in enumerate(UNARY):
        outs[name] = rig.zeros(96, dtype)
        rig.call(f"adv.{name}", outs[name], src, *[(), (96,), (96, temp), (temp, 96)][i % 4])
    outs["exp"] = rig.zeros(96, dtype)
    rig.call("adv.exp", outs["exp"], src, 96, 10, temp)
    rig.run()
    for name, function in (UNARY | {"exp": math.exp}).items():
        close(rig[outs[name]], [or_nan(function, value) for value in x.tolist()])


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_the_sign_of_nan_is_zero_as_in_the_manual(a2, dtype):
    rig = Rig(a2)
    x = rig.put(np.array([-np.inf, -2, -0.0, 0, np.nan, -np.nan, 2, np.inf], dtype))
    rig.call("adv.sign", x, x, 8)
    rig.run()
    same(rig[x], np.array([-1, -1, 0, 0, 0, 0, 1, 1], dtype))


def test_poles(a2):
    rig = Rig(a2)
    x, y = (rig.put(np.array([0, -2, np.inf, np.nan], "f4")) for _ in range(2))
    rig.call("adv.lgamma", x, x, 4)
    rig.call("adv.digamma", y, y, 4)
    rig.run()
    close(rig[x], [np.inf, np.inf, np.inf, np.nan])
    close(rig[y], [-np.inf, np.nan, np.inf, np.nan])


@pytest.mark.parametrize("name", ["erf", "erfc"])
def test_error_functions_are_within_a_few_last_places(a2, name):
    tiny, edges = np.geomspace(1e-30, 1, 2000), [0, 1e30, np.inf, -np.inf, np.nan]
    x, rig = np.concatenate([np.linspace(-6, 12, 20001), tiny, -tiny, edges], dtype="f4"), Rig(a2)
    t = rig.put(x)
    rig.call(f"adv.{name}", t, t, len(x))
    rig.run()
    expected = list(map(getattr(math, name), x.tolist()))
    np.testing.assert_allclose(rig[t][: len(x)], expected, 2**-21, 2**-147)


def test_powers_of_negative_numbers(a2):
    edges = [0, 0.5, 1, 2, 3, 7.25, 2**24 - 1, 2**24, 2**-149, np.inf, np.nan]
    values = np.array([*edges, *np.negative(edges)], "f4")
    x, y = (each.ravel() for each in np.meshgrid(values, values))
    rig = Rig(a2)
    outs = [rig.zeros(len(x), "f4") for _ in range(3)]
    for out, operands in zip(outs, [(rig.put(x), rig.put(y)), (rig.put(x), 3), (-2, rig.put(y))]):
        rig.call("adv.power", out, *operands, len(x))
    rig.run()
    with np.errstate(all="ignore"):
        a, b = x.astype("f8"), y.astype("f8")
        for out, expected in zip(outs, (a**b, a**3, (-2) ** b)):
            np.testing.assert_allclose(rig[out][: len(x)], expected.astype("f4"), 1e-6)


def test_functions_of_several_operands(a2, a5):
    x, y, i, j = abs(draw("f2", 64)) / 4, draw("f2", 64, 1) / 4, draw("i2", 64), draw("i2", 64, 1)
    a, b = x.astype(float), y.astype(float)
    bases, powers = np.array([[2, -3, -1, -1, 5, 1, 0, 7], [10, 3, -3, -2, -1, -9, 0, 1]], "i4")
    for device, name, old, arguments, expected in [
        (a2, "power", x, (x, y), a**b),
        (a2, "power", x, (y, 2), b * b),
        (a2, "power", x, (3, y), 3**b),
        (a2, "swiglu", x, (x, y, 0.5, None), a * b * (1 + np.tanh(b / 4)) / 2),
        (a2, "power", bases, (bases, powers), [1024, -27, -1, 1, 0, 1, 1, 7]),
        (a2, "xor", i, (i, j), (i | j) - (i & j)),
        (a2, "axpy", x, (y, 0.5), b / 2 + a),
        (a2, "clamp_max", x, (y, 0.5), [min(v, 0.5) for v in b]),
        (a2, "clamp_min", x, (y, 0.5), [max(v, 0.5) for v in b]),
        (a5, "clamp", x, (y, -1, x), [min(max(v, -1), top) for v, top in zip(b, a)]),
        (a5, "bitwise_and", i, (i, j), i & j),
        (a5, "bitwise_or", i, (i, j), i | j),
        (a5, "bitwise_xor", i, (i, j), i ^ j),
    ]:
        rig = Rig(device)
        out, operands = rig.put(old), [rig.put(v) if np.ndim(v) else v for v in arguments]
        rig.call(f"adv.{name}", out, *operands, len(old))
        rig.run()
        close(rig[out], expected)


def test_the_temporary_buffer_is_overwritten_and_must_be_apart(a2):
    rig = Rig(a2)
    x = rig.zeros(64, "f4")
    rig.call("adv.sin", x, x, 64, rig.zeros(256, "u1"))
    with pytest.warns(mcore.KernelWarning, match="uninitialised"):
        rig.run()
    rig.call("adv.sin", x, x, 64, x.view("u1"))
    assert "temporary buffer overlaps" in rig.error()


@pytest.mark.parametrize(("dtype", "kept"), [("f2", "f2"), ("f2", "f4"), ("f4", "f4")])
@pytest.mark.parametrize("fractals", [False, True])
def test_softmax_ignores_padding(a2, dtype, kept, fractals):
    x, rig = draw(dtype, (3, 32)), Rig(a2)
    x[:, 20:] = 100
    order = np.arange(96).reshape(3, 2, 16).swapaxes(0, int(fractals)).ravel()
    tile, sums, maxima = rig.put(x.ravel()[order]), *(rig.zeros(96).view(kept) for _ in range(2))
    shape, tiling = asc.adv.SoftMaxShapeInfo(3, 32, 3, 20), asc.adv.SoftmaxTiling()
    rig.call(
        "adv.softmax",
        tile,
        sums,
        maxima,
        tile,
        tiling,
        data_format_nz=fractals,
        softmax_shape_info=shape,
    )
    rig.run()
    powers = np.exp(x[:, :20].astype(float))
    close(
        rig[tile][np.argsort(order)].reshape(3, 32)[:, :20].ravel(), powers / powers.sum(1)[:, None]
    )
    per_block = 32 // np.dtype(kept).itemsize
    close(rig[maxima], x[:, :20].max(1).repeat(per_block))
    close(rig[sums], (powers.sum(1) / powers.max(1)).repeat(per_block))


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_rmsnorm(a2, dtype):
    x, gamma, rig = draw(dtype, (6, 32)), draw(dtype, 32, 1), Rig(a2)
    out, tiling = (
        rig.zeros(192, dtype),
        asc.adv.RmsNormTiling(
            b_length=2, s_length=3, h_length=32, original_h_length=20, reciprocal_of_h_length=0.05
        ),
    )
    rig.call("adv.rmsnorm", out, rig.put(x), rig.put(gamma), 0.25, tiling)
    rig.run()
    close(
        rig[out],
        [row * gamma / math.sqrt(sum(row[:20] ** 2) / 20 + 0.25) for row in x.astype(float)],
    )


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_quant_works_in_float16(a2, dtype):
    x, rig = draw(dtype, 4096) * 8, Rig(a2)
    src, whole, part = rig.put(x), rig.zeros(4096, "i1"), rig.zeros(64, "i1")
    rig.call("adv.quant", whole, src, 1.7, 0.9)
    rig.call("adv.quant", part, src, 1.7, 0.9, 64, config=asc.adv.QuantConfig(32))
    rig.run()
    expected = (x.astype("f2") * np.float16(1.7) + np.float16(0.9)).round().clip(-128, 127)
    same(rig[whole], expected.astype("i1"))
    assert rig[part].tolist() == expected[:32].tolist() + [0] * 32


@asc.jit
def sort_values(x, index):
    pipe, buffers = asc.TPipe(), [asc.TBuf(asc.TPosition.VECCALC) for _ in range(4)]
    for buffer in buffers:
        pipe.init_buffer(buffer, 512)
    values, records, work = (buffer.get(x.dtype) for buffer in buffers[:3])
    ids, scores = buffers[3].get(asc.uint32), asc.LocalTensor(x.dtype)
    asc.data_copy(values, gm(x), 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.create_vec_index(ids.reinterpret_cast(asc.int32), 0, 64)
    asc.adv.concat(scores, values, work, 4)
    asc.sort(records, scores, ids, work, 2, True)
    asc.adv.extract(values, ids, records, 2)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(gm(x), values, 64)
    asc.data_copy(gm(index), ids, 64)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_concat_sort_extract(a2, dtype):
    x, index = draw(dtype, 64), np.zeros(64, "u4")
    expected = sorted(enumerate(x.tolist()), key=lambda pair: -pair[1])
    a2.launch(sort_values, 1, x, index)
    assert list(zip(index.tolist(), x.tolist())) == expected


def test_generators(a2):
    x, rig = draw("f4", (5, 16)), Rig(a2)
    src, outs = rig.put(x), [rig.zeros(80, "f4") for _ in range(7)]
    info, down = asc.adv.CumSumInfo(5, 16), asc.adv.CumSumConfig(False, False, True)
    rig.call("adv.arange", outs[0], 1.5, 0.1, 80)
    rig.call("adv.arith_progression", outs[1].view("i4"), 7, -2, 80)
    rig.call("adv.broadcast", outs[2], src, [5, 16], [5, 1], dim=2, axis=1)
    rig.call("adv.broad_cast", outs[3], src, [5, 16], [1, 16], rig.scratch(64))
    rig.call("adv.cum_sum", outs[4], outs[6], src, info)
    rig.call("adv.cum_sum", outs[5], outs[6], src, rig.scratch(64), info, down)
    rig.run()
    close(rig[outs[0]], [1.5 + i / 10 for i in range(80)])
    assert rig[outs[1].view("i4")].tolist() == list(range(7, -153, -2))
    same(rig[outs[2]], x[0, :5].repeat(16))
    same(rig[outs[3]], np.tile(x[0], 5))
    close(rig[outs[4]], x @ np.tri(16).T)
    close(rig[outs[5]], np.tri(5) @ x)
    close(rig[outs[6]], x.sum(0))
    rig.call("adv.broadcast", outs[4], outs[4], [5, 16], [1, 16])  # A row repeats in place.
    rig.run()
    close(rig[outs[4]], np.tile(x[0] @ np.tri(16).T, 5))
    rig.call("adv.broadcast", outs[2], src, [5, 16], [2, 16])
    assert "does not broadcast" in rig.error()


@asc.jit
def constants(y, z, size: int):
    asc.TPipe()
    asc.adv.init_output(gm(y), size, 3)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.adv.init_global_memory(gm(z), size, -1.5)


def test_constants_in_gm(a2):
    y, z = np.zeros(40000, "i2"), np.zeros(40000, "f4")
    a2.launch(constants, 1, y, z, 39999)
    assert (y.tolist(), z.tolist()) == ([3] * 39999 + [0], [-1.5] * 39999 + [0])
