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
    line,
    noise,
    numbers,
    random_mask,
    same,
)
from tests.kit import gm, ub

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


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
    "bit_and": lambda a, b, d: a & b,
    "bit_or": lambda a, b, d: a | b,
    "bit_xor": lambda a, b, d: a ^ b,
    "bit_not": lambda a, b, d: ~a,
    "shift_left": lambda a, b, d: a << b,
    "shift_right": lambda a, b, d: a >> b,
    "prelu": lambda a, b, d: np.where(np.signbit(a), a * b, a),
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
    """`d = name(a, b)`, on as many as it takes. A `cast` has two types, a mode and a count."""
    tiles = [ub(a.dtype, 8192 // a.dtype.size, 8192 * at) for at in range(3)]
    for tile, each in zip(tiles, (a, b, d)):
        asc.data_copy(tile, gm(each), tile.get_size())
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    if cast:
        source, target, *rest = cast
        asc.cast(tiles[2].reinterpret_cast(target), tiles[0].reinterpret_cast(source), *rest)
    else:
        sources = (tiles[0], scalar) if scalar else tiles[: arity(name)]
        getattr(asc, LANES[name].on_tensors)(tiles[2], *sources, tiles[2].get_size())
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


@pytest.mark.parametrize("name", [name for name, lane in LANES.items() if lane.on_tensors])
def test_a_row_equals_its_instruction_on_tensors(a5, run, name):
    instruction, by_scalar = LANES[name].on_tensors, name in ("shift_left", "shift_right", "prelu")
    types = [
        s
        for n, s in LANE_CASES
        if n == name and (named(s),) * 2 in ROWS[instruction].types.on(a5.chip.arch)
    ]
    assert types

    for short in types:
        a, b, d = operands(name, short)
        b = np.full_like(b, 3) if by_scalar else b
        expected = instruction_gives(a5, a, b, d, name, 3 * by_scalar).view(a.dtype)
        same(run(LANE_CASES[name, short], a, b, d)[0], expected, 3 * (name in INEXACT))


def test_prelu_keeps_a_positive_zero_whatever_the_slope(run):
    a, b, d = (np.zeros_like(each) for each in operands("prelu", "f32"))
    b[0, :3] = -1, np.inf, np.nan
    assert not run(LANE_CASES["prelu", "f32"], a, b, d)[0].view(np.uint8).any()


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


MERGING = by_register("add", "i16", "MERGING")


def test_merging_keeps_the_lanes_that_are_off(run):
    (a, b, d), mask = operands("add", "i16"), random_mask()
    same(run(MERGING, a, b, d, mask)[0], np.where(mask[:, ::2], a + b, d))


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
        f"Compare<{short}, CMPMODE::{mode}>(n, R({short}, a), R({short}, b), m), "
        "StoreAlign(out(u8), n)"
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
    trait = (
        f"RegLayout::{layout}, SatMode::{saturation}, MaskMergeMode::ZEROING, "
        f"RoundMode::CAST_{mode}"
    )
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


ODD_HALVES, THIRD_BYTES = (
    cast_line("f16", "f32", "NONE", "ONE"),
    cast_line("i32", "u8", "NONE", "TWO"),
)


def test_a_layout_picks_the_narrow_slot_and_the_mask_goes_by_the_source(run):
    halves, words, mask = numbers(1, "f16"), noise(1, "i4") >> 23, random_mask()
    expected = np.where(mask[:, 2::4], halves[:, 1::2], 0).astype("f4")
    same(run(ODD_HALVES, halves, mask=mask)[0], expected)
    expected = np.zeros((TURNS, 256), np.uint8)
    expected[:, 2::4] = words.clip(0, 255) * mask[:, ::4]
    same(run(THIRD_BYTES, words, mask=mask)[0], expected)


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


TO_SCALE, FROM_SCALE = cast_line("bf16", "e8m0", "NONE"), cast_line("e8m0", "bf16", "NONE")


def test_a_scale_is_an_exponent(run):
    codes = noise(1).clip(1, None)
    expected = codes[:, ::2].view(ml_dtypes.float8_e8m0fnu).astype(NUMPY["bf16"])
    same(run(FROM_SCALE, codes)[0], expected)
    same(run(TO_SCALE, expected)[0][:, ::2], codes[:, ::2])
