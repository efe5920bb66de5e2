"""What published kernels take for granted of the toolkit and its preprocessor."""

from pathlib import Path

import numpy as np
import pytest

import mcore
from mcore import cpp

X = np.arange(1, 65, dtype=np.float32) / 4
TWOS = np.full(64, 2, np.float32)


@pytest.fixture(scope="module")
def names():
    return cpp.load(Path(__file__).with_name("names.cpp"))


WANTED = [
    TWOS,
    np.maximum(X, 2),
    np.tanh(X) * X,
    [*X[:5] + 100, 2, 2],
    np.exp(X[:3]) / np.exp(X[:3]).sum(),
    [2.5, 1.5, 1, 4096, 64, 1],
    (X.view("u4") | TWOS.view("u4")).view("f4"),
    [*X[1:9], 2],
    [7, 24],
]


@pytest.mark.parametrize("which", range(len(WANTED)))
def test_small_names(a2, names, which):
    wanted = WANTED[which]
    a2.launch(names, 1, X, y := np.zeros_like(X), which)
    np.testing.assert_allclose(y[: len(wanted)], wanted, 1e-6)


def test_saturation_is_refused(a2, names):
    with pytest.raises(mcore.KernelError, match=r"unsupported\]: adds runs with saturation"):
        a2.launch(names, 1, X, np.zeros_like(X), -1)


BRANCHES = """
    __global__ void branches(__gm__ int* y) {
    #if ORIG_DTYPE_X == DT_FLOAT
        y[0] = 32;
    #elif ORIG_DTYPE_X == DT_FLOAT16
        y[0] = 16;
    #endif
    #if TILING_KEY_VAR == 7
        y[1] = 7;
    #endif
    }"""


def test_if_sees_the_type_and_the_key_of_each_launch(a2, tmp_path):
    (tmp_path / "k.cpp").write_text(BRANCHES)
    kernel = cpp.load(tmp_path / "k.cpp", defines={"DTYPE_X": np.float16})
    for key in (0, 7):
        a2.launch(kernel, 1, y := np.zeros(2, np.int32), tiling_key=key)
        assert y.tolist() == [16, key]


def test_a_program_must_fix_the_key_that_if_tests(a2, tmp_path):
    (file := tmp_path / "main.cpp").write_text(f"""
        #include "tikicpulib.h"
        #include "tiling/platform/platform_ascendc.h"
        #define ORIG_DTYPE_X DT_FLOAT16
        {BRANCHES}
        int main(int count, char**) {{
            auto y = (int*)AscendC::GmAlloc(8);
            ICPU_SET_TILING_KEY(6 + count);
            ICPU_RUN_KF(branches, 1, y);
            auto platform = platform_ascendc::PlatformAscendCManager::GetInstance();
            return y[0] + y[1] + platform->GetCoreNumAic();
        }}""")
    with pytest.raises(cpp.BuildError, match="tests TILING_KEY_VAR with #if"):
        cpp.Program(file, device=a2)
    program = cpp.Program(file, defines=["TILING_KEY_VAR=7"], device=a2)
    assert program.run() == 16 + 7 + a2.chip.cube_cores
    with pytest.raises(mcore.KernelError, match="the tiling key is 8, but TILING_KEY_VAR is 7"):
        program.run(["one more"])


def test_the_constants_that_the_toolkit_lets_out_yield_to_the_sources_own(a2, tmp_path):
    text = "const int NINE = 90; __global__ void k(__gm__ int* y) { *y = SIXTEEN + TWO + NINE; }"
    (tmp_path / "k.cpp").write_text(text)
    a2.launch(cpp.load(tmp_path / "k.cpp"), 1, y := np.zeros(1, np.int32))
    assert y[0] == 108


def test_a_kernel_may_be_called_sqrt_and_a_programs_cmath_prevails(a2, tmp_path):
    (tmp_path / "k.cpp").write_text("__global__ void sqrt(__gm__ int* y) { *y = sqrt(17); }")
    a2.launch(cpp.load(tmp_path / "k.cpp"), 1, y := np.zeros(1, np.int32))
    assert y[0] == 4
    (tmp_path / "main.cpp").write_text("#include <cmath>\nint main() { return 10 * sqrt(2); }")
    assert cpp.Program(tmp_path / "main.cpp", device=a2).run() == 14


@pytest.mark.parametrize(("own", "size"), [("using complex64 = char;", 1), ("", 8)])
def test_a_kernel_for_the_910b_may_have_its_own_complex_numbers(a2, tmp_path, own, size):
    (tmp_path / "k.cpp").write_text(f"""{own}
        namespace inner {{ using namespace AscendC; complex64 number; }}
        __global__ void k(__gm__ int* y) {{
            *y = sizeof inner::number + 10 * sizeof(complex32);
        }}""")
    a2.launch(cpp.load(tmp_path / "k.cpp"), 1, y := np.zeros(1, np.int32))
    assert y[0] == 40 + size
