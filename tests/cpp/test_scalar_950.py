"""The scalar unit's atomics, and idioms of the 950's operators that must not raise an alarm."""

from pathlib import Path

import numpy as np
import pytest

from mcore import KernelError, cpp


@pytest.fixture(scope="module")
def kernel(build_cache):
    return cpp.load(Path(__file__).with_name("scalar_950.cpp"), chip="950")


@pytest.fixture
def run(kernel, a5):
    def run(mode):
        y, total = np.zeros(16, np.int32), np.ones(1, np.float32)
        with a5.current():
            kernel[2](y, total, mode)
        return y.tolist(), total[0]

    return run


def test_atomics_combine_and_return_the_old_value(run):
    for _ in range(3):
        y, total = run(0)
        assert (y[:3], sorted(y[4:6]), total) == ([2, 4, -2], [0, 1], 1.5)


def test_an_atomic_races_with_a_plain_load(run):
    with pytest.raises(KernelError, match="core-race"):
        run(1)


def test_a_lock_of_compare_and_swap(run):
    assert run(6)[0][:4] == [2, 0, 5, 5]


def test_quantize_and_back(run):
    assert run(7)[0][0] == 18


def test_all_cores_may_load_what_one_stores_after_a_barrier(run):
    assert run(2)[0][0] == 7


def test_a_tbuf_has_no_queue(run):
    assert run(3)[0][0] == 5


def test_a_post_update_does_not_outlast_its_block(run):
    assert run(4)[0][:3] == [1, 2, 3]


def test_a_copys_constant_may_be_left_out(run):
    assert run(5)[0][0] == 1
