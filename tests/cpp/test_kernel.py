"""C++ kernels launched from Python: their arguments, the language, and bugs at their lines."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore import cpp
from tests.kit import findings, kinds

HERE = Path(__file__).parent
X = np.random.default_rng(0).standard_normal(128).astype(np.float32)


@pytest.fixture(scope="module")
def add():
    return cpp.load(HERE / "add.cpp", template=[np.float16, "DEPTH"], defines={"DEPTH": 2})


@pytest.fixture(scope="module")
def language():
    return cpp.load(HERE / "language.cpp")


@pytest.fixture(scope="module")
def bugs():
    return cpp.load(HERE / "bugs.cpp", "bugs")


@pytest.fixture
def case(a2, language):
    def run(key, settings=None, n=0, blocks=1):
        y = np.zeros_like(X)
        a2.launch(language, blocks, X, y, settings or {}, n, tiling_key=key)
        return y

    return run


@dataclass
class Tiling:
    tiles: int
    tile_length: int


def test_a_kernel_matches_numpy_on_warm_cores(a2, add):
    reports = []
    for tiles in 5, 7:
        x, y = np.random.default_rng(tiles).random((2, tiles * 32)).astype(np.float16)
        z = np.zeros_like(x)
        reports.append(a2.launch(add, 3, x, y, z=z, tiling=Tiling(tiles, 32)))
        assert (z == x + y).all()
    assert reports[0].pids == reports[1].pids


def test_it_takes_torch_tensors(a2, add):
    torch = pytest.importorskip("torch")
    x, z = torch.arange(32).half(), torch.zeros(32).half()
    with a2.current():
        add[1](x, x, z, {"tiles": 2, "tileLength": 16})
    assert torch.equal(z, 2 * x)


@pytest.mark.parametrize(
    ("tiling", "error", "words"),
    [
        ({"tile": 1}, TypeError, "no field tile; its fields are tiles, tileLength"),
        ({"tileLength": 1 << 16}, ValueError, "tiling.tileLength is 65536, which does not fit"),
        ({"tiles": 1.5}, TypeError, "tiling.tiles is a uint32, not 1.5"),
        (7, TypeError, "tiling takes an array or a struct's fields, not int"),
    ],
)
def test_bad_tiling_is_refused(a2, add, tiling, error, words):
    with pytest.raises(error, match=words):
        a2.launch(add, 1, X, X, X, tiling)


def test_bad_calls_are_refused(a2, a5, add):
    with pytest.raises(TypeError, match=r"add\(x, y, z, tiling\).*got 1 by position, y"):
        a2.launch(add, 1, X, y=X)
    with pytest.raises(TypeError, match="x takes an array or a struct's fields, not str"):
        a2.launch(add, 1, "1", X, X, {})
    with pytest.raises(mcore.KernelError, match="load it with chip='Ascend950PR_9599'"):
        a5.launch(add, 1, X, X, X, {})


def test_short_tiling_bytes_are_reported(a2, add):
    found = findings(a2, add, 1, X, X, X, bytes(4))
    assert any("4 bytes past the end of argument tiling" in each.message for each in found)


def test_structs_take_nested_fields_and_keep_defaults(case):
    settings = {
        "enabled": True,
        "big": 15 << 60,
        "grid": [[1, 2], [3, 4]],
        "windows": [{}, {"last": -9}],
        "small": 0.25,
    }
    assert case(0, settings, n=-(1 << 40))[:7].tolist() == [1.5, 1, 15, 3, -9, 0.25, -(1 << 40)]


def test_braces_masks_and_template_arguments(case):
    expected = np.zeros_like(X)
    expected[0:64:2], expected[64:66] = 2 * X[0:64:2], 3 * X[64:66]
    assert (case(1) == expected).all()


def test_operands_and_addresses_may_change_at_one_call_site(case):
    steps = np.arange(16, dtype=np.float32)[:, None]
    assert (case(2) == (X.reshape(16, 8)[::-1] + steps).ravel()).all()


def test_elements_by_call_and_by_pointer(case):
    y = case(3)
    assert (y[1:] == (X + X + X + X)[1:]).all()
    assert y[0] == X.nbytes, "the low half of a pointer to UB is the chip's address"


def test_narrow_floats_round_to_even(case):
    expected = np.repeat(np.float32([2052, 258, -7]), [64, 56, 8])
    expected[1], expected[120:122] = 2052 + 258, X[:2]
    assert (case(4) == expected).all()


def test_results_come_back(case):
    y = case(5)
    assert (y[:64] == X[1::2]).all()
    assert y[64] == 64
    assert y[65] == pytest.approx(X.sum(), abs=1e-4)


def test_in_place_queues_rounding_and_sizes(case):
    assert case(20)[:2].tolist() == [2, len(X)]
    with pytest.warns(mcore.KernelWarning, match="a size that was never set"):
        case(20, n=1)


def test_high_level_calls(case):
    y, powers = case(6), np.exp(X[:64].reshape(2, 32))
    np.testing.assert_allclose(y[:64], (powers / powers.sum(1, keepdims=True)).ravel(), 1e-5)
    assert (y[64:] == np.repeat(np.floor(X[:2]), 32)).all()


def test_routines_with_tilings_and_array_results(case):
    y, row = case(7), X[:32]
    np.testing.assert_allclose(y[:32], row * X[32:64] / np.sqrt(np.mean(row**2)), 1e-5)
    np.testing.assert_allclose(y[32:64], np.exp(row - row.max()), 1e-5)
    assert y[64:66].tolist() == [0, 3], "the merge stops when the list of higher scores runs out"


def test_every_block_starts_with_fresh_variables_and_prints(case, capsys):
    assert [case(8, blocks=2)[0] for _ in range(2)] == [1, 1]
    lines = set(capsys.readouterr().out.splitlines())
    assert {f"[AIV 1] block 1: {X[0]:.2f} 0.5", "[AIV 1] half 2.5"} <= lines


def test_a_poll_through_a_raw_pointer_orders_two_cores(case):
    assert case(9, blocks=2)[32] == 42


def test_a_mixed_kernel_is_built_for_each_kind_of_core(a2):
    a, b = np.random.default_rng(1).integers(-4, 4, (2, 16, 16)).astype(np.float16)
    c = np.zeros((16, 16), np.float32)
    report = a2.launch(cpp.load(HERE / "mixed.cpp"), 1, a, b, c)
    assert (c == 2 * (a @ b)).all()
    assert len(report.pids) == 3


@pytest.mark.parametrize("stride", [0, 16], ids=["nz", "nd"])
def test_fixpipe_takes_its_older_parameters(a2, stride):
    a, b = np.random.default_rng(1).integers(-4, 4, (2, 16, 16)).astype(np.float16)
    c = np.zeros((16, 16), np.float32)
    a2.launch(cpp.load(HERE / "mixed.cpp", defines=[f"BY_BURSTS={stride}"]), 1, a, b, c)
    assert (c == 2 * (a @ b)).all()


def test_a_flat_layout_gives_the_offset_of_a_coordinate(a2, tmp_path):
    (tmp_path / "k.cpp").write_text("""
        using namespace AscendC;
        __global__ __vector__ void k(__gm__ int64_t* out) {
            *out = MakeLayout(MakeShape(4, 5, 6), MakeStride(100, 10, 1))(MakeCoord(3, 2, 5));
        }""")
    out = np.zeros(1, np.int64)
    a2.launch(cpp.load(tmp_path / "k.cpp"), 1, out)
    assert out[0] == 325


def test_the_kernel_type_can_be_overridden(a2, add):
    with pytest.raises(mcore.KernelError, match="needs a vector core"):
        a2.launch(add, 1, X, X, X.copy(), Tiling(1, 16), kernel_type=asc.KernelType.AIC_ONLY)


def test_the_950s_flexible_operands_are_refused_only_if_they_run(a5, tmp_path):
    (tmp_path / "k.cpp").write_text("""
        using namespace AscendC;
        constexpr BinaryConfig FIRST = {0};
        __global__ void k(int form) {
            LocalTensor<float> t(TPosition::VECCALC, 0, 64);
            if (form == 0) Adds(t, t, 1.0f, 64);
            if (form == 1) Adds(t, t, t[8], 64, 1, UnaryRepeatParams{});
            if (form == 2) Adds<BinaryDefaultType, true, FIRST>(t, 1.0f, t, 64, 1, 0);
        }""")
    kernel, refused = cpp.load(tmp_path / "k.cpp", chip=a5.chip), [("unsupported", "error")]
    assert [kinds(findings(a5, kernel, 1, form)) for form in range(3)] == [[], refused, refused]


def lines_marked(mark):
    lines = (HERE / "bugs.cpp").read_text().splitlines()
    return {number for number, line in enumerate(lines, 1) if line.endswith(f"// {mark}")}


def findings_of(device, kernel, key, blocks=1, **options):
    return findings(device, kernel, blocks, X[:64].copy(), None, 0, tiling_key=key, **options)


BUGS = [
    ("race", "pipe-race", "a store may read UB"),
    ("leak", "queue", "never freed"),
    ("deadlock", "deadlock", "cores wait"),
    ("wraps", "parameter", "is 257, which does not fit its uint8_t"),
    ("capacity", "capacity", "205056 bytes"),
    ("pointer overrun", "out-of-bounds", "write runs 4 bytes past the end of argument x"),
    ("pointer over-read", "out-of-bounds", "read runs 4 bytes past the end of argument x"),
    ("shared line", "cache-line", ""),
    ("never written", "uninitialised", "read"),
    ("below UB", "out-of-bounds", "byte -4 of UB"),
    ("null", "crash", "segmentation fault"),
    ("null in libc", "crash", "segmentation fault"),
    ("division", "crash", "division by zero"),
    ("recursion", "crash", "segmentation fault"),
    ("assert", "crash", "zero > 0 does not hold"),
    ("unset tensor", "queue", "before it is given any memory"),
    ("null tensor", "out-of-bounds", "unset, null or not in GM"),
    ("exception", "crash", "uncaught C++ exception: vector::_M_range_check"),
    ("thrown", "crash", "uncaught C++ exception"),
    ("long list", "parameter", "holds only 4 items"),
]


@pytest.mark.parametrize("key", range(len(BUGS)), ids=[mark for mark, *_ in BUGS])
def test_a_bug_is_reported_at_its_line(a2, bugs, key):
    mark, kind, words = BUGS[key]
    (finding,) = findings_of(a2, bugs, key, blocks=2 if mark in ("deadlock", "shared line") else 1)
    assert finding.kind == kind
    assert words in finding.message
    assert {site.line for site in finding.sites} == lines_marked(mark)
    assert {site.file for site in finding.sites} == {str(HERE / "bugs.cpp")}


def test_a_site_has_its_callers(a2, bugs):
    (finding,) = findings_of(a2, bugs, 0)
    assert [frame.function for frame in finding.sites[1].stack] == ["Store", "bugs"]


def test_an_endless_loop_times_out_at_its_line(a2, bugs):
    (finding,) = findings_of(a2, bugs, 100, timeout=0.5)
    assert {site.line for site in finding.sites} == lines_marked("endless")


def test_a_comment_accepts_a_finding(a2, bugs):
    assert findings_of(a2, bugs, 101) == []


TABLE = """
    #include "acl/acl.h"
    const __gm__ int32_t primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
    __global__ __vector__ void copy(GM_ADDR y) {
        AscendC::GlobalTensor<int32_t> in, out;
        in.SetGlobalBuffer((__gm__ int32_t*)primes), out.SetGlobalBuffer((__gm__ int32_t*)y);
        AscendC::LocalTensor<int32_t> tile(AscendC::TPosition::VECCALC, 0, 8);
        DataCopy(tile, in, 8), AscendC::PipeBarrier<PIPE_ALL>(), DataCopy(out, tile, 8);
    }
    int main() {
        int32_t *y, last;
        aclrtMalloc(&y, 32);
        copy<<<1>>>((GM_ADDR)y);
        aclrtSynchronizeDevice(), aclrtMemcpy(&last, 4, y + 7, 4, ACL_MEMCPY_DEFAULT);
        return last;
    }
"""


def test_a_constant_array_is_in_gm(a2, tmp_path):
    (file := tmp_path / "table.asc").write_text(TABLE)
    y = np.zeros(8, np.int32)
    a2.launch(cpp.load(file), 1, y)
    assert y.tolist() == [2, 3, 5, 7, 11, 13, 17, 19]
    assert cpp.Program(file, device=a2).run() == 19
