"""Register-level operations against the instructions on tensors, and against plain numpy."""

import ml_dtypes
import numpy as np
import pytest

import mcore.asc as asc
from mcore.arch import A5
from mcore.isa.reg.lanes import CASTS, COMPARISONS, LANES
from mcore.isa.vector.arithmetic import ROWS
from mcore.isa.vector.casts import cast_modes
from mcore.isa.vector.dtypes import named
from mcore.numerics.small_floats import values_of
from tests.cpp.vector_unit.rig import (
    BY_REGISTER,
    BY_TRAIT,
    NUMPY,
    TURNS,
    Lines,
    noise,
    random_mask,
)
from tests.kit import gm, ub

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
LINES = []


def line(text):
    LINES.append(text)
    return text


@pytest.fixture(scope="module")
def run(a5, tmp_path_factory):
    return Lines(tmp_path_factory.mktemp("lines"), a5, LINES).run


def same(actual, expected, spacings=0):
    actual = actual.view(expected.dtype).reshape(expected.shape)
    if expected.dtype.kind in "iub":
        return np.testing.assert_array_equal(actual, expected)
    rtol = spacings * float(ml_dtypes.finfo(expected.dtype).eps)
    np.testing.assert_allclose(actual.astype("f8"), expected.astype("f8"), rtol=rtol, atol=0)


def numbers(seed, short):
    dtype = NUMPY[short]
    if dtype.kind in "iu":
        return noise(seed, dtype)
    values = np.random.default_rng(seed).uniform(0.3, 6, noise(0, dtype).shape)
    values[:, ::3] *= -1
    values[2, seed : 3 * seed + 3 : seed + 1] = np.nan
    return values.astype(dtype)


# The rows of the table


def quotient(a, b, d):
    if a.dtype.kind == "f":
        return a / b
    return (a - np.fmod(a, b)) // b


FORMULAS = {
    "add": lambda a, b, d: a + b,
    "sub": lambda a, b, d: a - b,
    "mul": lambda a, b, d: a * b,
    "div": quotient,
    "max": lambda a, b, d: np.maximum(a, b),
    "min": lambda a, b, d: np.minimum(a, b),
    "both": lambda a, b, d: a & b,
    "either": lambda a, b, d: a | b,
    "differ": lambda a, b, d: a ^ b,
    "invert": lambda a, b, d: ~a,
    "shift_left": lambda a, b, d: a << b,
    "shift_right": lambda a, b, d: a >> b,
    "prelu": lambda a, b, d: np.where(a > 0, a, a * b),
    "abs_sub": lambda a, b, d: abs(a - b),
    "mul_add_dst": lambda a, b, d: a * b + d,
    "mul_dst_add": lambda a, b, d: a * d + b,
    "abs": lambda a, b, d: abs(a),
    "neg": lambda a, b, d: -a,
    "relu": lambda a, b, d: np.maximum(a, 0),
    "exp": lambda a, b, d: np.exp(a),
    "sqrt": lambda a, b, d: np.sqrt(a),
    "ln": lambda a, b, d: np.log(a),
    "log2": lambda a, b, d: np.log2(a),
    "log10": lambda a, b, d: np.log10(a),
}
INEXACT = {"exp", "ln", "log2", "log10"}


def arity(name):
    return 1 + ("b" in LANES[name].meaning.replace("builtin", ""))


def by_register(name, short, mode="ZEROING"):
    function = LANES[name].by_register.split()[0]
    sources = ", ".join(f"R({short}, {each})" for each in "ab"[: arity(name)])
    types = f"{short}, {short}" if name.startswith("shift") else short
    return line(f"{function}<{types}, MaskMergeMode::{mode}>(R({short}, d), {sources}, m)")


LANE_CASES = {
    (name, short): by_register(name, short)
    for name, lane in LANES.items()
    for short in (["u8", "i32"] if lane.bitwise else lane.types.split())
    if short in NUMPY
}


def operands(name, short):
    a, b, d = (numbers(seed, short) for seed in (1, 2, 3))
    if name.startswith("shift"):
        b = (b.view(f"u{b.itemsize}") % (8 * b.itemsize + 3)).astype(b.dtype)
    return a, np.where(b == 0, 1, b).astype(b.dtype) if name == "div" else b, d


@asc.jit
def on_tensors(y, a, b, d, name, scalar, cast):
    """`d = name(a, b)`, on as many sources as it takes. A `cast` has two types, a mode and a count."""
    tiles = [ub(a.dtype, 8192 // a.dtype.size, 8192 * at) for at in range(3)]
    for tile, each in zip(tiles, (a, b, d)):
        asc.data_copy(tile, gm(each), tile.get_size())
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    if cast:
        source, target, *rest = cast
        asc.cast(tiles[2].reinterpret_cast(target), tiles[0].reinterpret_cast(source), *rest)
    else:
        sources = (tiles[0], scalar) if scalar else tiles[: arity(name)]
        getattr(asc, LANES[name].twin)(tiles[2], *sources, tiles[2].get_size())
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(gm(y), tiles[2].reinterpret_cast(asc.uint8), 8192)


def instruction_gives(device, a, b, d, name="", scalar=0, cast=None):
    y = np.zeros((TURNS, 256), np.uint8)
    device.launch(on_tensors, 1, y, a, b, d, name, scalar, cast)
    return y


@pytest.mark.parametrize(("name", "short"), LANE_CASES)
def test_a_row_computes_its_formula_on_the_enabled_lanes(run, name, short):
    (a, b, d), mask = operands(name, short), random_mask()
    exact = (each.astype("f8") if short[0] in "fb" else each for each in (a, b, d))
    expected = np.where(mask[:, :: a.itemsize], FORMULAS[name](*exact), 0).astype(a.dtype)
    twice_rounded = name in INEXACT or name.startswith("mul_")
    same(run(LANE_CASES[name, short], a, b, d, mask)[0], expected, twice_rounded)


@pytest.mark.parametrize("name", [name for name, lane in LANES.items() if lane.twin])
def test_a_row_equals_its_instruction_on_tensors(a5, run, name):
    twin, by_scalar = LANES[name].twin, name in ("shift_left", "shift_right", "prelu")
    types = [
        s
        for n, s in LANE_CASES
        if n == name and (named(s),) * 2 in ROWS[twin].types.on(a5.chip.arch)
    ]
    assert types

    for short in types:
        a, b, d = operands(name, short)
        b = np.full_like(b, 3) if by_scalar else b
        expected = instruction_gives(a5, a, b, d, name, 3 * by_scalar).view(a.dtype)
        same(run(LANE_CASES[name, short], a, b, d)[0], expected, 3 * (name in INEXACT))


SCALAR_CASES = {
    name: line(f"{lane.by_scalar}(R({short}, d), R({short}, a), 3, m)")
    for name, lane in LANES.items()
    for short in ["i32" if name.startswith("shift") else "f32"]
    if lane.by_scalar
}


@pytest.mark.parametrize("name", SCALAR_CASES)
def test_a_scalar_stands_for_a_register_that_is_full_of_it(run, name):
    short = "i32" if name.startswith("shift") else "f32"
    a, b, d = operands(name, short)
    expected = run(LANE_CASES[name, short], a, np.full_like(b, 3), d)[0]
    same(run(SCALAR_CASES[name], a, b, d)[0], expected)


def test_merging_keeps_the_lanes_that_are_off(run, text=by_register("add", "i16", "MERGING")):
    (a, b, d), mask = operands("add", "i16"), random_mask()
    same(run(text, a, b, d, mask)[0], np.where(mask[:, ::2], a + b, d))


KEEPING = line(
    "static constexpr DivSpecificMode mode{MaskMergeMode::ZEROING, true, "
    "DivAlgo::PRECISION_0ULP_FTZ_FALSE}; Div<f32, &mode>(R(f32, d), R(f32, a), R(f32, b), m)"
)


def test_division_flushes_subnormal_numbers_unless_told_to_keep_them(run):
    a, b = np.full((TURNS, 64), 1e-30, "f4"), np.full((TURNS, 64), 1e10, "f4")
    same(run(LANE_CASES["div", "f32"], a, b)[0], np.zeros_like(a))
    same(run(KEEPING, a, b)[0], a / b)


def test_the_control_register_makes_half_arithmetic_saturate(run):
    a = np.resize(np.array([6e4, -6e4, np.nan, 1], "f2"), (TURNS, 128))
    expected = np.resize(np.array([65504, -65504, 0, 2], "f2"), a.shape)
    same(run(LANE_CASES["add", "f16"], a, a, saturation=BY_REGISTER)[0], expected)


COMPARE_CASES = {
    (mode, short): line(
        f"Compare<{short}, CMPMODE::{mode}>(n, R({short}, a), R({short}, b), m), StoreAlign(out(u8), n)"
    )
    for mode in COMPARISONS
    for short in ("f16", "f32", "u8", "i64")
}


@pytest.mark.parametrize(("mode", "short"), COMPARE_CASES)
def test_a_comparison_sets_the_first_bit_of_each_lane(run, mode, short):
    (a, b, _), mask = operands("max", short), random_mask()
    b[:, ::5] = a[:, ::5]
    expected = np.zeros_like(mask)
    expected[:, :: a.itemsize] = getattr(a, f"__{mode.lower()}__")(b)
    stored = run(COMPARE_CASES[mode, short], a, b, mask=mask)[2][:, :32]
    same(np.unpackbits(stored, axis=1, bitorder="little"), expected & mask)


# Casts


def cast_line(src, dst, mode, layout="ZERO", saturation="NO_SAT"):
    trait = f"RegLayout::{layout}, SatMode::{saturation}, MaskMergeMode::ZEROING, RoundMode::CAST_{mode}"
    return line(f"Cast<{dst}, {src}, CastTrait{{{trait}}}>(R({dst}, d), R({src}, a), m)")


CAST_CASES = {
    (src, dst): {
        mode: cast_line(src, dst, mode.name.removeprefix("CAST_"))
        for mode in cast_modes(A5)[named(src), named(dst)]
        if mode.name != "CAST_HYBRID"
    }
    for src, targets in CASTS.items()
    for dst in targets.split()
    if "e8m0" not in (src, dst)
}


def worth_casting(short):
    """Any bits, then small numbers with many ties, then numbers near each power of two."""
    values = noise(4, NUMPY.get(short, np.uint8))
    if short in ("f16", "bf16", "f32"):
        random, shape = np.random.default_rng(5), values[:12].shape
        values[8:20] = random.integers(-600, 600, shape) / 2.0 ** random.integers(0, 7, shape)
        values[20:] = random.integers(-64, 64, shape) * 2.0 ** random.integers(-30, 14, shape)
        values[0, :8] = np.repeat([np.inf, -np.inf, np.nan, -0.0], 2)
    elif short in NUMPY:
        values[16:] >>= (noise(5, values.dtype)[16:] % (8 * values.itemsize - 1)).astype(
            values.dtype
        )
    return values


def decoded(codes, short):
    if short in NUMPY:
        return codes.view(NUMPY[short])
    if named(short).stored_bits == 4:
        codes = np.stack([codes & 15, codes >> 4], -1)
    return codes if short == "i4" else values_of(named(short).name)[codes]


@pytest.mark.parametrize(("src", "dst"), CAST_CASES)
def test_a_cast_equals_its_instruction_on_tensors(a5, run, src, dst):
    source, target, values = named(src), named(dst), worth_casting(src)
    # Two nibbles share a slot, and go with two lanes of 16 bits.
    pairs = 4 in (source.stored_bits, target.stored_bits)
    wide = 4 if pairs else max(source.size, target.size)
    slots = [each.stored_bits * (1 + pairs) // 8 for each in (source, target)]
    dense = np.resize(values.view(np.uint8).reshape(-1, wide)[:, : slots[0]], 8192)
    for mode, text in CAST_CASES[src, dst].items():
        cast = source, target, mode, 8192 // wide * (1 + pairs)
        expected = instruction_gives(a5, dense, dense, dense, cast=cast).ravel()
        expected = expected[: 8192 // wide * slots[1]]
        actual = run(text, values)[0].reshape(-1, wide)
        same(decoded(actual[:, : slots[1]].ravel(), dst), decoded(expected, dst))
        assert not actual[:, slots[1] :].any()


def test_a_layout_picks_the_narrow_slot_and_the_mask_goes_by_the_source(
    run,
    widening=cast_line("f16", "f32", "NONE", "ONE"),
    narrowing=cast_line("i32", "u8", "NONE", "TWO"),
):
    halves, words, mask = numbers(1, "f16"), noise(1, "i4") >> 23, random_mask()
    expected = np.where(mask[:, 2::4], halves[:, 1::2], 0).astype("f4")
    same(run(widening, halves, mask=mask)[0], expected)
    expected = np.zeros((TURNS, 256), np.uint8)
    expected[:, 2::4] = words.clip(0, 255) * mask[:, ::4]
    same(run(narrowing, words, mask=mask)[0], expected)


SPECIAL = np.resize(np.array([1e6, -np.inf, np.nan, 300.5], "f4"), (TURNS, 64))
OVERFLOWS = {
    cast_line("f32", "f16", "RINT", saturation="SAT"): ("f16", [65504, -65504, 0, 300.5]),
    cast_line("f32", "e4m3", "RINT", saturation="SAT"): ("e4m3", [448, -448, 0, 288]),
    cast_line("f32", "hif8", "ROUND", saturation="SAT"): ("hif8", [32768, -32768, 0, 256]),
    cast_line("f32", "i16", "RINT"): ("i16", [1_000_000 % 65536, -32768, 0, 300]),
}


@pytest.mark.parametrize("text", OVERFLOWS)
def test_a_trait_decides_what_overflows_give_once_bit_60_is_clear(run, text):
    short, expected = OVERFLOWS[text]
    slots = run(text, SPECIAL, saturation=BY_TRAIT)[0][0].reshape(-1, 4)[:4, : named(short).size]
    assert decoded(slots.ravel(), short).tolist() == expected


def test_a_scale_is_an_exponent(
    run, narrowing=cast_line("bf16", "e8m0", "NONE"), widening=cast_line("e8m0", "bf16", "NONE")
):
    codes = noise(1).clip(1, None)
    expected = codes[:, ::2].view(ml_dtypes.float8_e8m0fnu).astype(NUMPY["bf16"])
    same(run(widening, codes)[0], expected)
    same(run(narrowing, expected)[0][:, ::2], codes[:, ::2])


# Everything else, each against numpy on whole registers. A result is for `d`, `e` or `out`.


def zipped(a, b):
    return np.stack([a, b], -1).reshape(TURNS, -1)


def sides(*parts):
    return np.concatenate(parts, axis=1)


def padded(values, size, fill=0):
    rows = np.ascontiguousarray(values).view(np.uint8)
    return sides(rows, np.full((TURNS, size - rows.shape[1]), fill, np.uint8))


def stored(values, enabled=True, at=0):
    filler = np.frombuffer(b"\x55" * values.itemsize, values.dtype)
    chosen = np.where(enabled, values, filler).copy().view(np.uint8)
    return {2: padded(sides(np.full((TURNS, at), 0x55, np.uint8), chosen), 512, 0x55)}


def bits(mask):
    return np.packbits(mask, axis=1, bitorder="little")


def spaced(lanes, size):
    """A mask with these bits for lanes of that size."""
    mask = np.zeros((TURNS, 256), bool)
    mask[:, ::size] = lanes
    return mask


def tree(values, group):
    for _ in range(group.bit_length() - 1):
        values = values[:, ::2] + values[:, 1::2]
    return values


def squeezed(values, enabled):
    return np.take_along_axis(values * enabled, np.argsort(~enabled, axis=1, kind="stable"), 1)


def extreme(values, enabled, largest, neutral):
    values = np.where(enabled, values, neutral).astype(values.dtype)
    at = (np.argmax if largest else np.argmin)(values, axis=1)[:, None]
    index = at.astype(f"u{values.itemsize}").view(values.dtype)
    return padded(sides(np.take_along_axis(values, at, 1), index), 256)


def pair(values):
    words = np.ascontiguousarray(values).view("u4")
    return {0: words[:, ::2], 1: words[:, 1::2]}


def scattered(values, index, enabled):
    result = np.full((TURNS, 128), 0x55555555, "u4")
    np.put_along_axis(result, index, np.where(enabled, values, 0x55555555), 1)
    return result


def take(values, index):
    return np.take_along_axis(values, index.astype(int), 1)


M, A, B, D = random_mask(), noise(1), noise(2), noise(3)
A16, A32, A64, B16, B32, B64 = (each.view(f"u{size}") for each in (A, B) for size in (2, 4, 8))
M16, M32, AB = M[:, ::2], M[:, ::4], sides(A, B)
PAIR, LANE = zipped(A32, B32).view("i8"), np.arange(256) + np.zeros((TURNS, 1), int)
HALVES, FLOATS = (np.nan_to_num(numbers(1, short)) for short in ("f16", "f32"))
COUNTS = np.array([np.bincount(row[on], minlength=256) for row, on in zip(A, M)])
CARRIED = A32.astype("u8") + ~B32 + M32
BITS = np.unpackbits(AB, axis=1, bitorder="little")
WIDE = A32.view("i4").astype("i8") * B32.view("i4")
SPREAD = (127 - 2 * LANE[:, :64]).astype("u4")
SHOW = ", StoreAlign(out(u8), n)"
FALLING = "Arange<i32, IndexOrder::DECREASE_ORDER>(R(i32, b), 0), Muls(R(i32, b), R(i32, b), 2, all), Adds(R(i32, b), R(i32, b), 1, all), "
UPDATE = "PostLiteral::POST_MODE_UPDATE"


def load(mode, result):
    return f"LoadAlign<u8, LoadDist::DIST_{mode}>(d, in(u8))", {0: result}


def store(mode, result):
    return f"StoreAlign<u8, StoreDist::DIST_{mode}>(out(u8), a, m)", result


# fmt: off
OTHERS = [
    load("BRC_B8", A[:, :1].repeat(256, 1)), load("BRC_B16", A16[:, :1].repeat(128, 1)),
    load("BRC_B32", A32[:, :1].repeat(64, 1)), load("BLK", np.tile(A[:, :32], 8)),
    load("US_B8", A[:, :128].repeat(2, 1)), load("US_B16", A16[:, :64].repeat(2, 1)),
    load("DS_B8", AB[:, ::2]), load("DS_B16", AB.view("u2")[:, ::2]),
    load("UNPACK_B8", A[:, :128].astype("u2")), load("UNPACK_B16", A16[:, :64].astype("u4")),
    load("UNPACK_B32", A32[:, :32].astype("u8")), load("UNPACK4_B8", A[:, :64].astype("u4")),
    load("E2B_B16", A16[:, :8].repeat(16, 1)), load("E2B_B32", A32[:, :8].repeat(8, 1)),
    *((f"DataCopy<u8, LoadDist::DIST_DINTLV_B{8 * n}>(d, e, in(u8))",
       {0: AB.view(f"u{n}")[:, ::2], 1: AB.view(f"u{n}")[:, 1::2]}) for n in (1, 2, 4)),
    store("NORM", stored(A, M)), store("NORM_B16", stored(A16, M16)),
    store("NORM_B32", stored(A32, M32)), store("FIRST_ELEMENT_B8", stored(A[:, :1])),
    store("FIRST_ELEMENT_B16", stored(A16[:, :1])), store("FIRST_ELEMENT_B32", stored(A32[:, :1])),
    store("PACK_B16", stored(A[:, ::2], M16)), store("PACK_B32", stored(A16[:, ::2], M32)),
    store("PACK_B64", stored(A32[:, ::2], M[:, ::8])), store("PACK4_B32", stored(A[:, ::4], M32)),
    *((f"StoreAlign<u8, StoreDist::DIST_INTLV_B{8 * n}>(out(u8), a, b, m)",
       stored(zipped(A.view(f"u{n}"), B.view(f"u{n}")))) for n in (1, 2, 4)),
    (f"u16* p = in(u16); LoadAlign<u16, {UPDATE}>(R(u16, d), p, 16), LoadAlign(R(u16, e), p)",
     {0: A, 1: AB[:, 32:288]}),
    ("LoadAlign(R(u32, d), in(u32), CreateAddrReg<u32>(1, 8, 2, 16))", {0: AB[:, 160:416]}),
    ("LoadAlign<u32, DataCopyMode::DATA_BLOCK_COPY>(R(u32, d), in(u32), 2, m)",
     {0: (AB.reshape(-1, 8, 64)[..., :32] * M32.reshape(-1, 8, 8).any(-1)[..., None])}),
    ("StoreAlign<u8, DataCopyMode::DATA_BLOCK_COPY>(out(u8), a, 2, m)",
     stored(np.tile(A.reshape(-1, 8, 32), 2).reshape(TURNS, -1),
            np.pad(M.reshape(-1, 8, 32), [(0, 0), (0, 0), (0, 32)]).reshape(TURNS, -1))),
    ("u8* p = in(u8) + 5; LoadUnAlignPre(u, p), LoadUnAlign(d, u, p, 70), LoadUnAlign(e, u, p)",
     {0: AB[:, 5:261], 1: AB[:, 75:331]}),
    ("u8* p = out(u8) + 3; StoreUnAlign(p, a, u, 7), StoreUnAlign(p, b, u, 250), "
     "StoreUnAlignPost(p, u, 0)", stored(sides(A[:, :7], B[:, :250]), at=3)),
    ("Load(d, in(u8) + 9), Store(out(u16) + 1, R(u16, a), 5)", {0: AB[:, 9:265]} | stored(A16[:, :5], at=2)),
    ("ShiftRights(R(u32, b), R(u32, b), 25, all), Gather(R(u32, d), in(u32), R(u32, b), m)",
     {0: take(AB.view("u4"), B32 >> 25) * M32}),
    ("ShiftRights(R(u16, b), R(u16, b), 7, all), Gather(R(u16, d), in(u8), R(u16, b), m)",
     {0: take(AB, B16 >> 7).astype("u2") * M16}),
    ("ShiftRights(R(u32, b), R(u32, b), 26, all), Gather(P(u64, de), in(u64), R(u32, b), m)",
     pair(take(AB.view("u8"), B32 >> 26) * M32)),
    ("Arange<i32, IndexOrder::DECREASE_ORDER>(R(i32, b), -56), Muls(R(i32, b), R(i32, b), 32, all), "
     "GatherB(d, in(u8), R(u32, b), all)", {0: A.reshape(-1, 8, 32)[:, ::-1]}),
    (FALLING + "Scatter(out(u32), R(u32, a), R(u32, b), m)", {2: scattered(A32, SPREAD, M32)}),
    ("ClearSpr<SpecialPurposeReg::AR>(); for (int i : {0, 1}) Squeeze<u8, GatherMaskMode::STORE_REG>"
     "(d, a, m), StoreUnAlign(out(u8), d, u); StoreUnAlignPost(out(u8), u)",
     {0: squeezed(A, M)} | stored(squeezed(sides(A, A), sides(M, M)), np.arange(512) < 2 * M.sum(1)[:, None])),

    ("n = CreateMask<u16, MaskPattern::VL3>()" + SHOW, stored(bits(spaced(LANE[:, :128] < 3, 2)))),
    ("n = CreateMask<u32, MaskPattern::M3>()" + SHOW, stored(bits(spaced(LANE[:, :64] % 3 == 0, 4)))),
    ("n = CreateMask<u64, MaskPattern::H>()" + SHOW, stored(bits(spaced(LANE[:, :32] < 16, 8)))),
    ("u32 left = 70; n = UpdateMask<f32>(left), n = UpdateMask<f32>(left)" + SHOW,
     stored(bits(spaced(LANE[:, :64] < 6, 4)))),
    ("SetVectorMask<f16>(1, 6), n = MoveMask<f16>(), ResetMask()" + SHOW,
     stored(bits(np.isin(LANE // 2, [1, 2, 64])))),
    ("LoadAlign<u8, MaskDist::DIST_US>(n, in(u8))" + SHOW, stored(bits(BITS[:, :128].repeat(2, 1)))),
    ("LoadAlign<u8, MaskDist::DIST_DS>(n, in(u8))" + SHOW, stored(bits(BITS[:, :512:2]))),
    ("StoreAlign<u8, MaskDist::DIST_PACK>(out(u8), m)", stored(bits(M16))),
    ("u32* p = out(u32) + 2; StoreUnAlign(p, m, u), StoreUnAlignPost(p, u, 0)", stored(bits(M32), at=8)),
    ("MaskGenWithRegTensor<u32, 2>(n, R(u32, a))" + SHOW, stored(bits(BITS[:, 128:192].repeat(4, 1)))),
    ("LoadAlign(n, in(u8)), MaskNot(n, n, m)" + SHOW, stored(~A[:, :32] & bits(M))),
    ("LoadAlign(n, in(u8)), Select(n, n, all, m)" + SHOW, stored(A[:, :32] | ~bits(M))),
    ("Pack<HighLowPart::HIGHEST>(n, m)" + SHOW, stored(bits(sides(M16 & False, M16)))),
    ("MaskUnPack(n, m)" + SHOW, stored(bits(spaced(M[:, :128], 2)))),
    ("Interleave<u16>(n, m, m, m)" + SHOW, stored(bits(M.view("u2")[:, :64].repeat(2, 1).view(bool)))),

    ("Duplicate(R(u16, d), R(u16, a), m), Duplicate(R(f32, e), 2)", {0: A16[:, :1] * M16, 1: FLOATS * 0 + 2}),
    ("Move(R(u32, d), R(u32, a), m), Select(R(u16, e), R(u16, a), R(u16, b), m)",
     {0: np.where(M32, A32, D.view("u4")), 1: np.where(M16, A16, B16)}),
    ("Arange(R(f16, d), 3), Arange(R(i8, e), 100)", {0: (LANE[:, :128] + 3).astype("f2"), 1: (LANE + 100).astype("i1")}),
    ("Interleave(R(u16, d), R(u16, e), R(u16, a), R(u16, b))", dict(enumerate(np.split(zipped(A16, B16), 2, 1)))),
    ("DeInterleave(R(u64, d), R(u64, e), R(u64, a), R(u64, b))", {0: AB.view("u8")[:, ::2], 1: AB.view("u8")[:, 1::2]}),
    ("Pack(R(u16, d), R(u32, a)), UnPack<i16, i8, HighLowPart::HIGHEST>(R(i16, e), R(i8, a))",
     {0: padded(A16[:, ::2], 256), 1: A.view("i1")[:, 128:].astype("i2")}),
    ("Gather(R(u16, d), R(u16, a), R(u16, b)), Unsqueeze(R(u32, e), m)",
     {0: take(A16, B16 % 128), 1: (M32.cumsum(1) - M32).astype("u4")}),
    ("Mull(R(i32, d), R(i32, e), R(i32, a), R(i32, b), m)", pair(WIDE * M32)),
    ("SubC(n, R(u32, d), R(u32, a), R(u32, b), m, all)" + SHOW,
     {0: CARRIED.astype("u4")} | stored(bits(spaced(CARRIED >> 32, 4)))),
    ("Histograms<u8, u16, HistogramsBinType::BIN1, HistogramsType::ACCUMULATE>(R(u16, d), a, m)",
     {0: (D.view("u2") + COUNTS.cumsum(1)[:, 128:]).astype("u2")}),
    ("ReduceSum(R(i32, d), R(i16, a), m), ReduceMin(R(u32, e), R(u32, a), m)",
     {0: padded(tree(A.view("i2").astype("i4") * M16, 128), 256), 1: extreme(A32, M32, False, 2**32 - 1)}),
    ("ReduceDataBlock<ReduceType::MAX>(R(i16, d), R(i16, a), all)",
     {0: padded(A.view("i2").reshape(-1, 8, 16).max(-1), 256)}),

    ("LoadAlign(P(u64, de), in(u64)), StoreAlign(out(i64), P(i64, ab), m)", pair(AB) | stored(PAIR, M32)),
    ("Muls(P(i64, de), P(i64, ab), -5000000000, m)", pair(PAIR * -5000000000 * M32)),
    ("Compares<i64, CMPMODE::GT>(n, P(i64, ab), 7, m)" + SHOW, stored(bits(spaced((PAIR > 7) & M32, 4)))),
    ("Arange(P(i64, de), 1l << 40)", pair(LANE[:, :64] + (1 << 40))),
    ("Reduce<ReduceType::MAX>(P(i64, de), P(i64, ab), all)", pair(padded(PAIR.max(1)[:, None], 512))),
    ("Cast<i64, i32>(P(i64, de), R(i32, a), m)", pair(A32.view("i4").astype("i8") * M32)),
    ("Cast<f32, i64>(R(f32, d), P(i64, ab), all)", {0: PAIR.astype("f4")}),
]
NUMBERS = FLOATS.view("c8")
ON_FLOATS = [
    ("Reduce(R(f16, d), R(f16, a), m), PairReduceElem(R(f16, e), R(f16, a), all)", HALVES,
     {0: padded(tree(HALVES * M16, 128) + np.float16(0), 256).view("f2"), 1: padded(tree(HALVES, 2), 256).view("f2")}),
    ("ReduceSumWithDataBlock(R(f32, d), R(f32, a), m), ReduceMax(R(f32, e), R(f32, a), m)", FLOATS,
     {0: padded(tree(FLOATS * M32, 8), 256).view("f4"), 1: extreme(FLOATS, M32, True, -np.inf)}),
    ("Truncate<f32, RoundMode::CAST_FLOOR>(R(f32, d), R(f32, a), all)", FLOATS, {0: np.floor(FLOATS)}),
    ("Truncate<f16, RoundMode::CAST_CEIL>(R(f16, d), R(f16, a), all)", HALVES, {0: np.ceil(HALVES)}),
    ("Duplicate(R(f16, b), 1), ExpSub<f32, f16, RegLayout::ONE>(R(f32, d), R(f16, a), R(f16, b), all)",
     HALVES, {0: np.exp(HALVES[:, 1::2].astype("f8") - 1).astype("f4")}),
    ("MulsCast(R(f16, d), R(f32, a), 4.f, all)", FLOATS, {0: zipped(4 * FLOATS, 0 * FLOATS).astype("f2")}),
    ("Adds(R(c64, b), R(c64, a), c64(1, 0), all), Div(R(c64, d), R(c64, a), R(c64, b), all), "
     "Abs(R(f32, e), R(c64, a), all)", FLOATS,
     {0: (NUMBERS.astype("c16") / (NUMBERS + 1)).astype("c8").view("f4"), 1: padded(abs(NUMBERS), 256).view("f4")}),
]
# fmt: on
OTHER_CASES = {line(text): (A, results) for text, results in OTHERS}
OTHER_CASES |= {line(text): (a, results) for text, a, results in ON_FLOATS}


@pytest.mark.parametrize("text", OTHER_CASES)
def test_a_line_does_what_numpy_does(run, text):
    a, results = OTHER_CASES[text]
    actual = run(text, a, B, D, M)
    for which, expected in results.items():
        same(actual[which], expected, 2 if "Exp" in text or "c64" in text else 0)
