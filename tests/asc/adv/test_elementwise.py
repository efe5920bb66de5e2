import math

import numpy as np
import pytest

import mcore
from tests.asc.adv.references import adv, close, host, normal, wide
from tests.isa.vector.rig import BF16, Rig, draw, same


def digamma(x):
    step = 1e-6 * min(abs(x - round(x)) or 1, 1)
    return (math.lgamma(x + step) - math.lgamma(x - step)) / (2 * step)


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


def gelu(x):
    return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))


def faster_gelu_v2(x):
    return x * (np.sign(x) * (0.5 - 0.1444 * (min(abs(0.7071 * x), 1.769) - 1.769) ** 2) + 0.5)


IN_MATH = (
    "acos acosh asin asinh atan atanh ceil cos cosh erf erfc floor lgamma log log2 log10 sin sinh "
    "tan tanh trunc"
)
UNARY = {name: getattr(math, name) for name in IN_MATH.split()} | {
    "digamma": digamma,
    "faster_gelu": lambda x: x * sigmoid(1.702 * x),
    "faster_gelu_v2": faster_gelu_v2,
    "frac": lambda x: math.modf(x)[0],
    "gelu": gelu,
    "round": round,
    "sigmoid": sigmoid,
    "sign": np.sign,
    "silu": lambda x: x * sigmoid(x),
}
SHORT_SERIES = {"acos": 1500, "asin": 1500, "atan": 64, "digamma": 30, "erfc": 12, "lgamma": 400}
"""The units in float32's last place by which the library's formulas miss, if not a few."""
NOT_IN_PLACE = {
    "f2": {"acos", "asin", "sign", "silu"},
    "f4": {"acos", "asin", "digamma", "frac", "sign", "silu"},
}


def or_nan(function, *values):
    try:
        return function(*values)
    except ValueError:
        return math.nan


def sizes(name, count, size):
    if name == "silu":
        return host.get_silu_tmp_size([count], size, False)
    if "gelu" in name:
        return host.get_gelu_max_min_tmp_size([count], size)
    return getattr(host, f"get_{name}_max_min_tmp_size")([count], size, False)


def arguments(dtype):
    spread = [np.linspace(-7.53, 7.53, 302), np.linspace(-0.99, 0.99, 80), [2.5, -0.5]]
    return np.concatenate(spread).astype(dtype)


@pytest.mark.parametrize(("chip", "size"), [("a2", "most"), ("a2", "least"), ("a5", None)])
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_functions_of_one_tensor(request, chip, size, dtype):
    x, rig, outs = arguments(dtype), Rig(request.getfixturevalue(chip)), {}
    src, temp = rig.put(x), rig.scratch(32 << 10)
    for i, name in enumerate(UNARY):
        outs[name] = rig.zeros(len(x), dtype)
        given = size and [
            temp._replace(nbytes=getattr(sizes(name, len(x), x.itemsize), size) or 32)
        ]
        rest = [len(x), *given] if given and i % 2 else [*(given or []), len(x)]
        rig.call(f"adv.{name}", outs[name], src, *rest)
    rig.run()
    for name, function in UNARY.items():
        expected = [or_nan(function, value) for value in x.tolist()]
        close(rig[outs[name]], expected, SHORT_SERIES.get(name, 6) if dtype == "f4" else 3, 1, name)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_the_order_of_its_steps_decides_whether_a_routine_works_in_place(a2, dtype):
    x, rig = arguments(dtype), Rig(a2)
    temp, tiles = rig.scratch(32 << 10), {name: rig.put(x) for name in UNARY}
    for name, tile in tiles.items():
        rig.call(f"adv.{name}", tile, tile, len(x), temp)
    with mcore.Device(check="warn") as rig.device, pytest.warns(match="overlaps"):
        rig.run()
    wrong = {
        name
        for name, tile in tiles.items()
        if not np.allclose(
            rig[tile], [or_nan(UNARY[name], v) for v in x.tolist()], 0.01, 0.01, True
        )
    }
    rig.device = a2
    for name, tile in tiles.items():
        rig.call(f"adv.{name}", tile, tile, len(x), temp)
    reported = {message.split("which ")[1].split()[0] for message in rig.findings()}
    assert reported == NOT_IN_PLACE[dtype] >= wrong >= {"silu", "sign"}


def test_steps_round_in_their_own_type(a2):
    rig = Rig(a2)
    half, tiny, temp = (
        rig.put(np.full(16, -11.5, "f2")),
        rig.put(np.full(8, 1e-8, "f4")),
        rig.scratch(256),
    )
    rig.call("adv.sigmoid", half, half, 16, temp)
    rig.call("adv.tanh", tiny, tiny, 8, temp)
    rig.run()
    assert not rig[half].any() and not rig[tiny].any()


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_special_values(a2, dtype):
    rig, inf, nan = Rig(a2), np.inf, np.nan
    cases = {
        "sign": ([-inf, -2, -0.0, 0, nan, -nan, 2, inf], [-1, -1, 0, 0, 0, 0, 1, 1]),
        "lgamma": ([0, inf, nan, 1], [inf, inf, nan, 0]),
        "digamma": ([0, -2, inf, nan], [-inf, nan, inf, nan]),
        "erf": ([-inf, inf, nan, 0], [-1, 1, nan, 0]),
    }
    temp, outs = rig.scratch(8192), {name: rig.zeros(8, dtype) for name in cases}
    for name, (x, _) in cases.items():
        rig.call(f"adv.{name}", outs[name], rig.put(np.array(x, dtype)), len(x), temp)
    rig.run()
    for name, (_, expected) in cases.items():
        close(rig[outs[name]], expected)


def test_an_angle_past_the_documented_range_warns_unless_it_is_undefined_padding(a2):
    rig = Rig(a2)
    x, out, temp = rig.put(np.full(8, 1e9, "f4")), rig.scratch(8, "f4"), rig.scratch(512)
    rig.call("adv.cos", out, x, 8, temp)
    assert rig.findings() == [
        "warning[parameter]: cos is given an angle outside its range of ±65504"
    ]
    rig = Rig(a2)
    x, out, temp = rig.put(np.full(8, 1e9, "f4")), rig.scratch(8, "f4"), rig.scratch(512)
    rig.call("adv.gelu", out, x, 8, temp)  # This leaves huge junk in its second slot.
    rig.call("adv.cos", out, temp.view("f4"), 8, rig.scratch(512))
    assert not rig.findings()


def test_powers_of_negative_numbers_and_other_edges(a2):
    edges = [0, 0.5, 1, 2, 3, 7.25, np.inf]
    values = np.array([*edges, *np.negative(edges), np.nan], "f4")
    x, y = (each.ravel() for each in np.meshgrid(values, values))
    rig = Rig(a2)
    outs, temp = [rig.zeros(len(x), "f4") for _ in range(3)], rig.scratch(2048)
    for out, operands in zip(outs, [(rig.put(x), rig.put(y)), (rig.put(x), 3), (-2, rig.put(y))]):
        rig.call("adv.power", out, *operands, temp, len(x))
    rig.run()
    with np.errstate(all="ignore"):
        a, b = wide(x, y)
        for out, expected in zip(outs, (a**b, a**3, (-2) ** b)):
            close(rig[out], expected, 16, 0)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_functions_of_several_operands(a2, dtype):
    x, y, rig = abs(normal(dtype, 200)) + 0.25, normal(dtype, 200, seed=1), Rig(a2)
    (a, b), temp, checks = wide(x, y), rig.scratch(2304), []
    for name, operands, options, expected in [
        ("power", (x, y), {}, a**b),
        ("power", (y, 2), {}, b * b),
        ("power", (3, y), {}, 3**b),
        ("fmod", (x * 8, x + 1), {}, np.fmod(*wide(x * 8, x + 1))),
        ("axpy", (y, 0.5), {}, b / 2 + a),
        ("clamp_max", (y, 0.5), {}, np.minimum(b, 0.5)),
        ("clamp_min", (y, 0.5), {}, np.maximum(b, 0.5)),
        ("exp", (y,), {"taylor_expand_level": 10}, np.exp(b)),
        ("exp", (y,), {"taylor_expand_level": 0}, np.exp(b)),
        ("exp", (y,), {"taylor_expand_level": 2}, np.exp(b // 1) * (1 + b % 1 + (b % 1) ** 2 / 2)),
        ("gelu", (y,), {"high_precision": True}, gelu(b)),
        ("geglu", (x, y), {}, a * gelu(b)),
        ("reglu", (x, y), {}, a * np.maximum(b, 0)),
    ]:
        checks.append((rig.put(x), expected))
        given = [rig.put(each) if np.ndim(each) else each for each in operands]
        rig.call(f"adv.{name}", checks[-1][0], *given, count=200, temp_buffer=temp, **options)
    checks += (rig.put(x), a * b * sigmoid(b / 2)), (rig.put(x), b * sigmoid(1.5 * b))
    rig.call("adv.swiglu", checks[-2][0], rig.put(x), rig.put(y), 0.5, temp, 200)
    rig.call("adv.swish", checks[-1][0], rig.put(y), 200, 1.5)
    quick = rig.put(x)
    rig.call("adv.gelu", quick, rig.put(y), temp, 200, False, True)
    rig.run()
    for out, expected in checks:
        close(rig[out], expected, 3 if dtype == "f2" else 12)
    np.testing.assert_allclose(rig[quick][:200], gelu(b), 0.01, 1e-3)


def test_functions_of_other_types(a2, a5):
    i, j, x = draw("i2", 64), draw("i2", 64, 1), normal("f2", 64)
    bases, powers = np.array([[2, -3, -1, -1, 5, 1, 0, 7], [10, 3, -3, -2, -1, -9, 0, 1]], "i4")
    short = x.astype(BF16)
    for device, name, operands, expected in [
        (a2, "power", (bases, powers), [1024, -27, -1, 1, 0, 1, 1, 7]),
        (a2, "xor", (i, j), (i | j) - (i & j)),
        (a2, "reglu", (short, short), (short * np.maximum(short, 0)).astype(BF16)),
        (a5, "clamp", (x, -1, abs(x[::-1])), np.minimum(np.maximum(x, -1), abs(x[::-1]))),
        (a5, "bitwise_and", (i, j), i & j),
        (a5, "bitwise_or", (i, j), i | j),
        (a5, "bitwise_xor", (i, j), i ^ j),
    ]:
        rig = Rig(device)
        out, given = rig.put(operands[0]), [rig.put(v) if np.ndim(v) else v for v in operands]
        rig.call(f"adv.{name}", out, *given, len(expected), *[rig.scratch(1024)] * (device is a2))
        rig.run()
        same(rig[out], np.array(expected, operands[0].dtype))


def test_a_scalar_may_change_without_a_new_plan(a2):
    rig = Rig(a2)
    x, outs = rig.put(np.ones(8, "f4")), [rig.zeros(8, "f4") for _ in range(2)]
    for beta in (1.0, -2.0, 3.0):
        rig.call("adv.swish", outs[0], x, 8, beta)
        rig.call("add", outs[1], outs[1], outs[0], 8)
    rig.run()
    close(rig[outs[1]], [sigmoid(np.array([1, -2, 3])).sum()] * 8)


def test_every_name_is_listed_with_its_module():
    assert all(getattr(adv, name) is not None for name in adv.__all__)


@pytest.mark.parametrize(("chip", "written"), [("a2", 16), ("a5", 11)])
def test_digamma_on_the_910b_writes_past_its_count(request, chip, written):
    rig = Rig(request.getfixturevalue(chip))
    src, dst = rig.put(np.ones(24, "f4")), rig.zeros(24, "f4")
    rig.call("adv.digamma", dst, src, rig.scratch(4096), 11)
    rig.run()
    assert np.allclose(rig[dst], [-np.euler_gamma] * written + [0] * (24 - written))
