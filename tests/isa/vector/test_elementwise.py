import math

import numpy as np
import pytest

import mcore.asc as asc
from mcore.arch import A2
from mcore.isa.vector import elementwise
from mcore.isa.vector.float16 import float16_ops
from tests.isa.vector.rig import Rig, draw, same

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COUNT = 200
F, I = "f2 f4", "i2 i4"  # noqa: E741
SMALL, WIDE = "i1 u1", "i8 u8"


def relu(x):
    return np.where(x < 0, 0, x)


def quotient(a, b):
    if a.dtype != object:
        return a / b
    return np.where((a < 0) == (b < 0), 1, -1) * (abs(a) // abs(b))


def wrapped(x, bits):
    return (x + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


# name: (meaning, types of both chips, further types of the 950). `d` is the old destination, and
# integers are Python's, so that the model neither wraps nor shares numpy's loops.
BINARY = {
    "add": (lambda a, b, d: a + b, f"{F} {I}", f"bfloat16 u2 u4 {SMALL} {WIDE}"),
    "sub": (lambda a, b, d: a - b, f"{F} {I}", f"bfloat16 u2 u4 {SMALL} {WIDE}"),
    "mul": (lambda a, b, d: a * b, f"{F} {I}", f"bfloat16 u2 u4 {WIDE}"),
    "div": (lambda a, b, d: quotient(a, b), F, f"{I} u2 u4 {WIDE}"),
    "max": (lambda a, b, d: np.maximum(a, b), f"{F} {I}", f"bfloat16 u2 u4 {SMALL} {WIDE}"),
    "min": (lambda a, b, d: np.minimum(a, b), f"{F} {I}", f"bfloat16 u2 u4 {SMALL} {WIDE}"),
    "bitwise_and": (lambda a, b, d: a & b, "i2 u2", f"i4 u4 {SMALL} {WIDE}"),
    "bitwise_or": (lambda a, b, d: a | b, "i2 u2", f"i4 u4 {SMALL} {WIDE}"),
    "add_relu": (lambda a, b, d: relu(a + b), F, "u8"),
    "sub_relu": (lambda a, b, d: relu(a - b), F, ""),
    "add_relu_cast": (lambda a, b, d: np.where(a + b > 0, a + b, 0), "f2>i1 i2>i1 f4>f2", ""),
    "sub_relu_cast": (lambda a, b, d: np.where(a - b > 0, a - b, 0), "f2>i1 i2>i1 f4>f2", ""),
    "mul_cast": (lambda a, b, d: a * b, "f2>i1 f2>u1", ""),
    "mul_add_dst": (lambda a, b, d: a * b + d, f"{F} f2>f4", WIDE),
    "fused_mul_add": (lambda a, b, d: a * d + b, F, f"bfloat16 {WIDE}"),
    "fused_mul_add_relu": (lambda a, b, d: relu(a * d + b), F, "u8"),
    "mul_add_relu": (lambda a, b, d: relu(a * d + b), F, "u8"),
    "abs_sub": (lambda a, b, d: abs(a - b), "", F),
    "exp_sub": (lambda a, b, d: np.exp(a - b), "", "f4 f2>f4"),
}
WITH_SCALAR = {
    "adds": (lambda a, s, d: a + s, f"{F} {I}", f"bfloat16 {SMALL} {WIDE}"),
    "subs": (lambda a, s, d: a - s, "", f"{F} {I} bfloat16 {WIDE}"),
    "muls": (lambda a, s, d: a * s, f"{F} {I}", f"bfloat16 {WIDE}"),
    "divs": (lambda a, s, d: quotient(a, s), "", f"{F} {WIDE}"),
    "maxs": (lambda a, s, d: np.maximum(a, s), f"{F} {I}", f"bfloat16 {SMALL} {WIDE}"),
    "mins": (lambda a, s, d: np.minimum(a, s), f"{F} {I}", f"bfloat16 {SMALL} {WIDE}"),
    "ands": (lambda a, s, d: a & s, "", f"i2 u2 {WIDE}"),
    "ors": (lambda a, s, d: a | s, "", f"i2 u2 {WIDE}"),
    "shift_left": (lambda a, s, d: a << s, f"{I} u2 u4", f"{SMALL} {WIDE}"),
    "shift_right": (lambda a, s, d: a >> s, f"{I} u2 u4", f"{SMALL} {WIDE}"),
    "leaky_relu": (lambda a, s, d: np.where(a < 0, a * s, a), F, ""),
    "axpy": (lambda a, s, d: a * s + d, f"{F} f2>f4", f"bfloat16 {WIDE}"),
}
UNARY = {
    "abs": (lambda a, _, d: abs(a), F, f"i1 {I} i8"),
    "neg": (lambda a, _, d: -a, "", f"{F} i1 {I} i8"),
    "relu": (lambda a, _, d: relu(a), f"{F} i4", "i8"),
    "exp": (lambda a, _, d: np.exp(a), F, ""),
    "ln": (lambda a, _, d: np.log(a), F, ""),
    "sqrt": (lambda a, _, d: np.sqrt(a), F, ""),
    "rsqrt": (lambda a, _, d: 1 / np.sqrt(a), F, ""),
    "reciprocal": (lambda a, _, d: 1 / a, F, ""),
    "bitwise_not": (lambda a, _, d: ~a, "i2 u2", f"i4 u4 {SMALL} {WIDE}"),
}
MODELS = BINARY | WITH_SCALAR | UNARY


def operand(dtype, seed):
    values = draw(dtype, 256, seed)
    if values.dtype.kind in "iu":
        values[values == 0] = 1
    else:
        values[seed::40] = [np.nan, np.inf, -np.inf, 0.0, -0.0, 300, 60000]
    return values


def estimate(name, x):
    """The integer procedures that Arm's manual gives for FRECPE and FRSQRTE."""
    if not np.isfinite(x) or x == 0 or (x < 0 and name == "rsqrt"):
        return MODELS[name][0](x, None, None)
    fraction, exponent = math.frexp(abs(x))
    if name == "reciprocal":
        scaled = ((1 << 19) // (2 * int(fraction * 512) + 1) + 1) // 2
        return math.copysign(math.ldexp(scaled / 256, -exponent), x)
    a = 2 * int(fraction * 256) + 1 if exponent % 2 else 4 * int(fraction * 256) + 2
    b = 512
    while a * (b + 1) ** 2 < 1 << 28:
        b += 1
    return math.ldexp((b + 1) // 2 / 256, -((exponent + 1) // 2))


def model(name, a, b, old, on_950):
    working = "f4"
    if "mul_add" in name or name == "axpy":
        # The 910B rounds the product to the destination's type, and the 950 does not round it.
        working = ("f8" if old.itemsize == 4 else "f4") if on_950 else old.dtype
    exact = [x.astype(object if x.dtype.kind in "iu" else working) for x in (a, b, old)]
    result = MODELS[name][0](*exact)
    if not on_950 and name in ("reciprocal", "rsqrt"):
        result = np.array([estimate(name, x) for x in exact[0]], "f4")
    if on_950 and name in ("exp", "div", "divs", "reciprocal") and old.dtype.kind == "f":
        result[abs(result.astype(old.dtype)) < np.finfo(old.dtype).smallest_normal] = 0
    if old.dtype.kind not in "iu":
        return result.astype(old.dtype)
    if a.dtype == old.dtype:
        return (result % (1 << 8 * old.itemsize)).astype(f"u{old.itemsize}").view(old.dtype)
    limits = np.iinfo(old.dtype)
    return np.nan_to_num(result.astype("f8")).round().clip(limits.min, limits.max).astype(old.dtype)


def test_every_row_of_the_table_has_a_model():
    assert sorted(MODELS) == sorted(elementwise.__all__)


@pytest.mark.parametrize("name", MODELS)
def test_every_type_and_form(a2, a5, name):
    _, both, on_950 = MODELS[name]
    for device, types in ((a2, both), (a5, f"{both} {on_950}")):
        rig, expected = Rig(device), []
        for pair in types.split():
            src, dst = pair.split(">")[0], pair.split(">")[-1]
            a, b, old = operand(src, 0), operand(src, 1), operand(dst, 2)
            sources, ratio = [rig.put(a)], old.itemsize / a.itemsize
            strides = [int(8 * min(1, ratio)), int(8 / max(1, ratio))]
            params = asc.UnaryRepeatParams(1, 1, *strides)
            if name in BINARY:
                sources.append(rig.put(b))
                params = asc.BinaryRepeatParams(1, 1, 1, *strides, strides[1])
            elif name in WITH_SCALAR:
                scalar = 5 if a.dtype.kind in "iu" else 0.3 if src == "f2" else 1.7
                b = np.full(256, scalar, src)
                sources.append(scalar)
            result = model(name, a, b, old, device is a5)
            width = 256 // max(a.itemsize, old.itemsize)
            index = np.arange(256)
            forms = [([COUNT], index < COUNT)]
            if width in (64, 128):
                forms.append(([50, 256 // width, params], index % width < 50))
                forms.append(([[0x5555555555555555] * 2, 256 // width, params], index % 2 == 0))
            for arguments, chosen in forms:
                out = rig.put(old)
                rig.call(name, out, *sources, *arguments)
                expected.append((out, np.where(chosen, result, old)))
        if expected:
            rig.run()
        for out, values in expected:
            same(rig[out], values)


def test_integer_results_wrap_before_the_relu(a2):
    a, b, rig = draw("i2", 128), draw("i2", 128, 1), Rig(a2)
    out = rig.zeros(128, "i2")
    rig.add_relu(out, rig.put(a), rig.put(b), 128)
    rig.run()
    assert rig[out].tolist() == relu(wrapped(a.astype(int) + b, 16)).tolist()


@pytest.mark.parametrize("name", float16_ops(A2))
def test_arithmetic_on_stored_float16_rounds_every_value_as_numpy(a2, a5, name):
    device = a5 if name == "subs" else a2
    every = np.arange(65536, dtype="u2").view("f2")
    rng = np.random.default_rng(0)
    for a, scalar in zip(every.reshape(4, -1), [0.3, -0.0, -1000, 2**-20]):
        b, old = (rng.permutation(every)[: len(a)] for _ in range(2))
        rig = Rig(device)
        out = rig.put(old)
        if name in WITH_SCALAR:
            b = np.full_like(a, scalar)
        rig.call(name, out, rig.put(a), rig.put(b) if name in BINARY else scalar, len(a))
        rig.run()
        expected = model(name, a, b, old, device is a5)
        same(rig[out], expected)
        assert (np.signbit(rig[out]) == np.signbit(expected))[expected == 0].all()


def test_the_documented_overflow_of_a_float16_product(a2):
    rig = Rig(a2)
    largest, out = rig.put(np.full(16, 65504, "f2")), rig.put(np.full(16, -np.inf, "f2"))
    rig.mul_add_dst(out, largest, largest, 16)
    rig.run()
    assert np.isnan(rig[out]).all()


def test_keywords_are_pyascs(a2):
    rig = Rig(a2)
    t = rig.zeros(64, "f4")
    params = asc.UnaryRepeatParams(dst_rep_stride=8)
    rig.adds(t, t, scalar=2, mask=3, repeat_times=1, repeat_params=params, is_set_mask=True)
    rig.muls(t, t, count=2, scalar=4.0)
    rig.run()
    assert rig[t][:4].tolist() == [8, 8, 2, 0]
