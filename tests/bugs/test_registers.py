"""Bugs in the 950's register-level code, and their harmless look-alikes. See registers.cpp."""

from pathlib import Path

import numpy as np
import pytest

import mcore
from mcore import cpp
from tests.kit import findings, kinds

SOURCE = Path(__file__).with_name("registers.cpp")
X = np.arange(1, 129, dtype=np.float32)

BUGS = {
    "reload": ("pipe-race", "error", "VEC_STORE, MemType::VEC_LOAD"),
    "late reload": ("pipe-race", "warning", "distance"),
    "overwrite": ("pipe-race", "warning", "VEC_LOAD, MemType::VEC_STORE"),
    "store twice": ("pipe-race", "warning", "VEC_STORE, MemType::VEC_STORE"),
    "scalar read": ("pipe-race", "error", "by a scalar"),
    "unprimed": ("state", "error", "LoadUnAlignPre"),
    "jump": ("state", "error", "LoadUnAlignPre"),
    "unflushed": ("state", "error", "never reach UB"),
    "scattered tails": ("state", "error", "never reach UB"),
    "uncleared": ("state", "error", "ClearSpr"),
    "spill": ("out-of-bounds", "warning", "nothing else uses those bytes"),
    "extra turn": ("out-of-bounds", "error", "bytes 512..767 of UB"),
    "past UB": ("out-of-bounds", "error", "outside UB"),
    "over-read": ("out-of-bounds", "error", "a load runs past"),
    "gather": ("out-of-bounds", "error", "bytes 512..515 of UB"),
    "blind scatter": ("out-of-bounds", "error", "undefined index"),
    "misaligned": ("misaligned", "error", "byte 12 of UB"),
    "blank": ("uninitialised", "warning", "lanes of a register"),
    "padding": ("uninitialised", "warning", "never initialised"),
    "no flag": ("pipe-race", "error", "MTE2"),
    "early copy": ("pipe-race", "error", "MTE3"),
    "freed": ("queue", "error", "after free"),
    "scalar write": ("pipe-race", "warning", "VEC_LOAD, MemType::SCALAR_STORE"),
    "scalar spill": ("out-of-bounds", "warning", "bytes 1184..1187 of UB"),
    "second row": ("out-of-bounds", "warning", "bytes 2624..2655 of UB"),
    "unsure mask": ("out-of-bounds", "error", "a load runs past"),
    "unsure count": ("out-of-bounds", "error", "a load runs past"),
    "short array": ("out-of-bounds", "warning", "the array array holds"),
    "many loads": ("pipe-race", "warning", "VEC_LOAD, MemType::VEC_STORE"),
    "into neighbour": ("out-of-bounds", "error", "it overwrites the VECCALC TBuf"),
    "far load": ("out-of-bounds", "error", "holds bytes 1024..1183"),
    "scalar over-read": ("out-of-bounds", "error", "bytes 512..515 of UB"),
    "scalar overwritten": ("pipe-race", "warning", "SCALAR_LOAD, MemType::VEC_STORE"),
    "scalar padding": ("uninitialised", "warning", "never initialised"),
    "unsqueezed": ("state", "error", "has no count"),
    "blank count": ("uninitialised", "warning", "a Squeeze counts"),
    "extra row": ("out-of-bounds", "error", "bytes 512..767 of UB"),
    "placed by hand": ("out-of-bounds", "error", "it overwrites the tensor placed at"),
}
HARMLESS = {"in place": 0, "neighbour": X, "other half": 2 * X[:40], "two functions": 4 * X[:40]}
HARMLESS |= {"reset": 0, "two scopes": [*2 * X[:100], 0]}
CASES = [*BUGS, *HARMLESS]


@pytest.fixture(scope="module")
def kernel(build_cache):
    return cpp.load(SOURCE, chip="950")


def launch(device, kernel, case, fixed=False):
    y = np.zeros_like(X)
    return findings(device, kernel, 1, X.copy(), y, CASES.index(case), fixed), y


@pytest.mark.parametrize("case", BUGS)
def test_a_bug_is_reported_at_its_lines_and_its_cure_is_quiet(a5, kernel, case):
    *kind, words = BUGS[case]
    lines = enumerate(SOURCE.read_text().splitlines(), 1)
    marked = {n for n, line in lines if case in line.partition("  // ")[2].split(", ")}
    found, _ = launch(a5, kernel, case)
    if case == "extra turn":
        assert "it overwrites" in found.pop().detail
    assert kinds(found) == [tuple(kind)], "\n".join(map(str, found))
    assert words in str(found[0])
    assert marked and marked <= {site.line for site in found[0].sites}
    assert launch(a5, kernel, case, fixed=True)[0] == []


@pytest.mark.parametrize("case", HARMLESS)
def test_a_look_alike_is_quiet(a5, kernel, case):
    found, y = launch(a5, kernel, case)
    assert found == []
    assert (y[: np.size(HARMLESS[case])] == HARMLESS[case]).all()


def test_an_unflushed_tail_is_missing_from_the_result_even_unchecked(kernel):
    with mcore.Device("950", check="off") as device:
        found, y = launch(device, kernel, "unflushed")
    assert found == []
    assert y[:22].tolist() == [0, *X[:15], *[0] * 6]


def test_a_function_is_one_step_whose_time_grows_with_its_work(kernel):
    with mcore.Device("950", profile=True) as device:
        times = [
            device.launch(kernel, 1, X.copy(), X.copy(), CASES.index(case), True).profile.time_us
            for case in ("early copy", "two functions")
        ]
    assert 0 < times[0] < times[1]


def test_a_barrier_that_the_chip_lacks_does_not_build(build_cache, tmp_path):
    source = tmp_path / "barrier.cpp"
    source.write_text(
        "using namespace AscendC::Reg;\n"
        "__simd_vf__ void Wait() { LocalMemBar<MemType::VEC_STORE, MemType::VEC_ALL>(); }\n"
        "__global__ __vector__ void barrier() { Wait(); }\n"
    )
    with pytest.raises(cpp.BuildError, match="two directions"):
        cpp.load(source, chip="950")
