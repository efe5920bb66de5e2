"""The 950's calls on tensors as C++ reaches them."""

from pathlib import Path

import numpy as np
import pytest

from mcore import KernelError, KernelWarning, cpp

X = np.random.default_rng(0).uniform(-4, 4, 288).astype("f4").view("c8")
A, B, SCALAR = X[:70], X[72:142], 0.5 - 2j
WANTED = [
    *(np.full(70, SCALAR), A + B, A - B, A * B, A / B, A * SCALAR, SCALAR - A),
    abs(X[:140]).view("c8"),
    (A.view("f4").astype("f2") + np.tile([1, 2], 70).astype("f2")).astype("f4").view("c8"),
]


@pytest.fixture(scope="module")
def kernel(build_cache):
    return cpp.load(Path(__file__).with_name("tensors_950.cpp"), chip="950")


@pytest.mark.parametrize("which", range(len(WANTED)))
def test_complex_numbers(a5, kernel, which):
    a5.launch(kernel, 1, X.view("f4"), y := np.zeros(144, "f4"), which)
    np.testing.assert_allclose(y.view("c8"), [*WANTED[which], 3, 3], 1e-6)


def test_complex_numbers_have_no_order(a5, kernel):
    with pytest.raises(KernelError, match="has no max for complex64"):
        a5.launch(kernel, 1, X.view("f4"), np.zeros(144, "f4"), 9)


def test_sin_cos_needs_its_temporary_buffer_and_overwrites_it(a5, build_cache):
    program = cpp.Program(Path(__file__).with_name("maths_950.asc"), device=a5)
    assert program.run(["0"]) == 0
    with pytest.raises(KernelError, match="at least 544 bytes, and has 512"):
        program.run(["32"])
    with pytest.warns(KernelWarning, match="uninitialised"):
        program.run(["0", "look"])


@pytest.mark.parametrize("by_words", [False, True])
def test_loads_with_packed_parameters(a5, build_cache, by_words):
    x, w = np.random.default_rng(0).integers(-3, 4, (2, 512)).astype("f2")
    kernel = cpp.load(Path(__file__).with_name("packed_loads.cpp"), chip="950")
    y = np.zeros((6, 16), "f4")
    assert not a5.launch(kernel, 1, x, w, y, by_words).findings
    padded = np.pad(x.reshape(4, 8, 16), [(0, 0), (1, 0), (0, 0)], constant_values=2)
    taps = [padded[::2, tap::3].reshape(6, 16) @ w.reshape(2, 16, 16)[tap].T for tap in range(2)]
    np.testing.assert_array_equal(y, sum(taps))
