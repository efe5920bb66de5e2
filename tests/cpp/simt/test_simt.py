"""What SIMT threads compute, against plain Python. tests/bugs has what they do wrong."""

import math
import random
import statistics
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

import mcore
from mcore import cpp
from mcore.numerics import formats
from mcore.numerics.rounding import RoundMode, conversion
from mcore.numerics.small_floats import values_of
from tests.kit import findings, kinds

NAMES = [
    "indices",
    "warps",
    "divergence",
    "scan",
    "atomics",
    "locks",
    "relay",
    "maths",
    "conversions",
    "integers",
    "script",
    "gather",
    "groups",
    "small_floats",
    "hybrid",
    "sizes",
]
LOAD, STORE, ATOMIC = range(3)
VALUES = np.random.default_rng(0).integers(-50, 50, 5000, np.int32)


@pytest.fixture(scope="module")
def kernel(build_cache):
    return cpp.load(Path(__file__).with_name("functions.cpp"), chip="950")


@pytest.fixture
def run(a5, kernel):
    def launch(name, shape, threads, x=VALUES, blocks=1, device=a5):
        y, threads = np.zeros(shape, np.int32), (*np.atleast_1d(threads).tolist(), 1, 1)[:3]
        launch.report = device.launch(
            kernel, blocks, x.view(np.int32), y, len(x), NAMES.index(name), *threads
        )
        assert launch.report.findings == []
        return y

    return launch


def mask(lanes):
    return int(np.uint32(sum(1 << lane for lane in lanes)).view(np.int32))


def test_indices(run):
    places = product(range(2), range(3), range(5), range(7))
    expected = [[x, y, z, 200 + (35 * z + 7 * y + x) % 32] for _, z, y, x in places]
    assert run("indices", (210, 4), (7, 5, 3), blocks=2).tolist() == expected


def test_warp_functions(run):
    rows = run("warps", (96, 12), 96).reshape(3, 32, 12)
    for results, warp in zip(rows.tolist(), VALUES[:96].reshape(3, 32).tolist()):
        for lane in range(32):
            assert results[lane] == [
                warp[lane // 8 * 8 + 5],
                warp[lane - 3 if lane % 16 >= 3 else lane],
                warp[lane + 3 if lane < 29 else lane],
                warp[lane ^ 9],
                warp[0],
                mask(each for each in range(32) if warp[each] > 0),
                2 * (min(warp) > -45) + (max(warp) > 45),
                sum(warp),
                max(warp),
                min(warp, key=lambda value: value % 2**32),
                sum(warp),
                min(warp),
            ]


def test_lanes_that_diverge_meet_again(run):
    def places(lane):
        for turn in range(lane % 4):
            chosen = (lane + turn) % 3 == 0
            yield from (
                [3 * turn] + [3 * turn + 1] * chosen + [3 * turn + 2] * (chosen or lane >= 16)
            )
        yield from [9] + [10] * bool(lane % 5)

    reached = [set(places(lane)) for lane in range(30)]
    together = [mask(lane for lane in range(30) if at in reached[lane]) for at in range(12)]
    expected = [[together[at] * (at in own) for at in range(12)] for own in reached]
    assert run("divergence", (30, 12), 30).tolist() == expected


def test_barriers_order_a_shared_array(run):
    assert run("scan", 2048, 2048).tolist() == VALUES[:2048].cumsum().tolist()


def test_atomics_of_several_cores(run):
    y, total, count = run("atomics", 12, 100, blocks=4), VALUES.sum(), len(VALUES)
    bits = np.bitwise_or.reduce(VALUES) & 0x55, np.bitwise_xor.reduce(VALUES)
    assert y[:8].tolist() == [total, -total, 49, -50, *bits, count % 7, -count % 7]
    assert y[8:9].view(np.float32) == total and y[9:10].view(np.float16).tolist() == [100, 200]
    assert y[10:].view(np.int64) == int(total) << 20


def test_a_lock_lets_one_thread_in_at_a_time(run):
    assert run("locks", 3, 256, blocks=2).tolist() == [0, 16, 32 * sum(range(16))]


def test_threads_that_spin_let_others_run(run):
    assert run("relay", 24, 8, blocks=3).tolist() == list(range(24, 0, -1))


def test_maths(run):
    x = np.r_[np.linspace(-9, 9, 60), 0.5, 1, 1e-6].astype(np.float32)
    normal, turn = statistics.NormalDist(), np.linspace(0, np.pi, 201)
    for value, found in zip(x.tolist(), run("maths", (63, 16), 63, x).view(np.float32)):
        narrow, weights = float(np.float16(value)), np.exp(value * np.cos(turn))
        bessel = [np.trapezoid(weights * np.cos(n * turn), turn) / np.pi for n in (0, 1)]
        expected = [math.sin(value), math.cos(value), *math.modf(value)]
        expected += math.sin(math.pi * value), math.cos(math.pi * value), abs(value) ** -0.5
        expected += normal.inv_cdf((1 + value / 10) / 2) / math.sqrt(2), value / 4
        expected += math.exp(value**2) * math.erfc(value), *bessel
        expected += [np.float16(math.exp(narrow))]
        expected += [float(np.tanh(np.float32(value).astype(bfloat16)))]
        expected += np.float16(3 * narrow + 1), 2**value
        np.testing.assert_allclose(found, np.float64(expected), rtol=3e-6, atol=1e-7)


def test_conversions_round_as_the_cast_instruction_does(run):
    special = [0, -0.0, 0.5, -2.5, 65519, 65520, -7e4, 3e-8, 6e-8, 1e-40, 3.4e38, 2**31, np.inf]
    draw = np.random.default_rng(1)
    x = np.r_[special, 1 + 2**-11, draw.normal(size=200) * 10.0 ** draw.integers(-9, 9, 200)]
    x, modes = x.astype(np.float32), [RoundMode(number) for number in range(1, 7)]
    single, integer = formats.float32, formats.int32
    casts = [(single, formats.float16, mode) for mode in modes]
    casts += [(single, to, mode) for to in (formats.bfloat16, integer) for mode in modes[:5]]
    casts += [(integer, single, modes[at]) for at in (1, 2, 4)] + [(single, single, modes[3])]
    for cast, found in zip(casts, run("conversions", (len(x), 20), len(x), x).view(np.float32).T):
        expected = np.empty(len(x), cast[1].storage)
        with np.errstate(all="ignore"):
            conversion(*cast)(expected, x.view(cast[0].storage))
        expected = expected.view(bfloat16) if cast[1] is formats.bfloat16 else expected
        np.testing.assert_array_equal(found, expected.astype(np.float32), str(cast))


def test_conversions_of_8_bit_floats(run):
    draw = np.random.default_rng(3)
    x = np.r_[0, 1.0625, 470, -1e6, draw.normal(size=124) * 2.0 ** draw.integers(-12, 12, 124)]
    x = x.astype(np.float32)
    found = run("small_floats", (64, 7, 2), 64, x).view(np.float32).transpose(1, 0, 2)

    def nearest_hifloat8(values, saturating=False):
        sizes = np.unique(abs(values_of("hifloat8")))[:-2]  # Without infinity and NaN.
        rounded = sizes[np.searchsorted((sizes[1:] + sizes[:-1]) / 2, abs(values), "right")]
        return np.sign(values) * (
            rounded if saturating else np.where(values < -5e4, np.inf, rounded)
        )

    with np.errstate(over="ignore"):
        expected = [x.astype(float8_e4m3fn), x.astype(float8_e5m2)]
        expected += (
            x.clip(-448, 448).astype(float8_e4m3fn),
            x.clip(-57344, 57344).astype(float8_e5m2),
        )
        expected += nearest_hifloat8(x), nearest_hifloat8(x, True), nearest_hifloat8(np.float16(x))
    np.testing.assert_array_equal(found.reshape(7, -1), [np.float32(each) for each in expected])


def test_cooperative_groups(run):
    values = VALUES[:48].tolist()

    def votes(threads):
        return sum((values[each] > 0) << rank for rank, each in enumerate(threads))

    for own, found in enumerate(run("groups", (48, 14), (6, 8)).tolist()):
        eight, two, warp = ([n for n in range(48) if n // by == own // by] for by in (8, 2, 32))
        alike = [each for each in eight if values[each] % 2 == values[own] % 2]
        expected = [values[own ^ 7], values[47 - own]]
        expected += [1000 * (own // 8) + 600 + 10 * (own % 8 // 2) + own % 2]
        expected += values[eight[3]], values[own - 3 * (own % 8 >= 3)], values[own ^ 5]
        expected += votes(eight), 2 * (votes(two) == 3) + (votes(two) > 0)
        expected += 100 * len(warp) + own % 32, 100 * len(alike) + alike.index(own)
        if own in (active := [each for each in warp if each % 3 == 0]):
            rank = active.index(own)
            four = active[rank // 4 * 4 :][:4]
            expected += values[own + 6 if own + 6 in active else own], votes(active)
            expected += values[four[0]], 100 * math.ceil(len(active) / 4) + len(four)
        assert found == expected + [0] * (14 - len(expected))


def test_integer_functions(run):
    x = np.r_[0, 1, 2**31, 2**32 - 1, np.random.default_rng(2).integers(2**32, size=60)]
    results = run("integers", (64, 7), 64, x.astype(np.uint32)).view(np.uint32).tolist()
    for divisor, (value, found) in enumerate(zip(x.tolist(), results), 1):
        signed, lowest = value - (value >> 31 << 32), (value & -value).bit_length()
        expected = [value * 0x9E3779B9 >> 32, signed * -77777 >> 32, int(f"{value:032b}"[::-1], 2)]
        expected += [10000 * (32 - value.bit_length()) + 100 * lowest + value.bit_count()]
        expected += [0x220044 | (value >> 16 & 255) << 8 | (value & 255) << 24]
        expected += (signed + 2**30 + 1) >> 1, value // 2 // divisor
        assert found == [each % 2**32 for each in expected]


def test_threads_and_registers_share_a_tile_through_the_c_api(run):
    turned = VALUES[:800].reshape(8, 100)[:, :5].T.reshape(10, 4)
    expected = np.pad(np.where(turned < 0, 2 * turned, turned), ((0, 0), (0, 6)))
    assert run("hybrid", (10, 10), 1).tolist() == expected.tolist()


def test_races_are_found_exactly_where_a_comparison_of_all_pairs_has_one(a5, kernel):
    """Without its last access, a script is free of races."""

    def conflict(a, b):
        overlap = a[2] < b[2] + b[3] and b[2] < a[2] + a[3]
        return a[0] != b[0] and overlap and (a[1] != b[1] or a[1] == STORE)

    def races(rows):
        x, y = np.array(rows, np.int32).ravel(), np.zeros(64, np.int32)
        found = findings(a5, kernel, 1, x, y, len(x), NAMES.index("script"), 40, 1, 1)
        return {finding.kind for finding in found}

    for seed in range(80):
        draw, rows, phase = random.Random(seed), [], []
        usual = draw.choice([[LOAD], [STORE], [LOAD, ATOMIC], [LOAD, LOAD, STORE]])
        length = draw.randint(2, 90)
        while True:
            kind = draw.choice(usual if len(rows) < length else [LOAD, STORE, ATOMIC])
            size = 4 if kind == ATOMIC else draw.choice([1, 4, 4, 8])
            row = draw.choice([0, 1, 2, 39]), kind, draw.randrange(0, 256, size), size
            if not any(conflict(row, other) for other in phase):
                rows.append(row)
                phase.append(row)
            elif len(rows) >= length:
                break
            elif draw.random() < 0.1:
                rows, phase = [*rows, (-1, 0, 0, 0)], []
        assert races(rows) == set() and races([*rows, row]) == {"thread-race"}, seed


def test_the_cache_takes_its_part_of_ub(run):
    assert run("sizes", 2, 1).tolist() == [216 << 10, 248 << 10]


def test_more_work_takes_longer_on_the_vector_pipe(run):
    times = []
    with mcore.Device("950", profile=True) as device:
        for count in 500, 5000:
            run("atomics", 12, 100, VALUES[:count], device=device)
            times.append(run.report.profile.time_us)
    assert 2 * times[0] < times[1] < 10 * times[0]


def test_threads_hide_the_latency_of_a_gather(run):
    """Huawei's example grid_dim_config gives 10.8 us for 4,096 random loads on each core."""
    x = np.random.default_rng(0).integers(0, 1 << 21, 1 << 21, np.int32)
    with mcore.Device("950", profile=True) as device:
        assert (run("gather", 4096, 2048, x, device=device) == x[x[:4096]]).all()
    assert run.report.profile.time_us == pytest.approx(10.8, rel=0.25)


@pytest.fixture(scope="module")
def grids(build_cache):
    """The chip has 8 vector cores, so each runs several blocks."""
    with mcore.Device("Ascend950PR_950z", timeout=120) as device:
        yield cpp.Program(Path(__file__).with_name("grids.asc"), device=device)


def test_a_grid_of_blocks_with_dynamic_ub(grids):
    assert grids.run(["reverse", "256"]) == 0


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ("reverse 128", "out-of-bounds", "outside the UB that its kernel has"),
        ("reverse 221185", "capacity", "at most 221184 bytes of UB"),
        ("collide 16", "core-race", "thread 0 of block 0 and thread 0 of block 16"),
        ("collide 3", "core-race", "bytes 0..3 of argument y"),
        ("threads 2049", "parameter", "1 to 2048 threads"),
    ],
)
def test_faults_of_a_launch(grids, arguments, kind, words):
    with pytest.raises(mcore.KernelError, match=words) as caught:
        grids.run(arguments.split())
    assert kinds(caught.value.findings) == [(kind, "error")]


def test_each_block_has_a_fresh_ub(grids):
    with pytest.warns(mcore.KernelWarning, match="(?s)never initialised.*of block 8"):
        grids.run(["inherit", "0"])
