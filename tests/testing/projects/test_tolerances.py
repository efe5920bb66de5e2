"""What a tolerance lets pass, and above all what it does not."""

import numpy as np
import pytest

from mcore.testing import Mismatch
from mcore.testing.projects.tolerances import Inconclusive, Tolerance, judge

EXPECTED = np.linspace(1, 2, 1000, dtype=np.float32)
SHARED = Tolerance(1e-4, 1e-8, 0.01)


def changed(count, change):
    actual = EXPECTED.copy()
    actual[:count] = change(actual[:count])
    return actual


def test_a_share_may_miss_narrowly():
    assert judge("y", changed(10, lambda x: x * 1.0005), EXPECTED, SHARED, None) == 10


@pytest.mark.parametrize(
    "actual",
    [
        changed(11, lambda x: x * 1.0005),
        changed(1, lambda x: 0),
        changed(1, lambda x: x * 1.01),
        changed(1, lambda x: np.nan),
        changed(1, lambda x: np.inf),
    ],
)
def test_a_share_hides_no_real_error(actual):
    with pytest.raises(Mismatch):
        judge("y", actual, EXPECTED, SHARED, None)


def test_quantised_values_may_be_off_by_one_but_not_all_of_them():
    expected, tolerance = np.zeros(100, np.int8), Tolerance(0, 0, 0.01)
    one = (np.arange(100) == 7).astype(np.int8)
    assert judge("y", one, expected, tolerance, None) == 1
    for actual in 2 * one, np.ones(100, np.int8):
        with pytest.raises(Mismatch):
            judge("y", actual, expected, tolerance, None)


def test_zeros_do_not_pass_for_values_below_the_absolute_tolerance():
    tiny, tolerance = EXPECTED * 1e-6, Tolerance(1e-4, 1e-4)
    assert judge("y", tiny * 1.001, tiny, tolerance, None) == 0
    with pytest.raises(Mismatch, match="below the absolute tolerance"):
        judge("y", 0 * tiny, tiny, tolerance, None)
    with pytest.raises(Inconclusive):  # These may be the reference's rounding noise.
        judge("y", 0 * tiny, tiny - tiny.mean(), tolerance, None)


def test_nan_alone_proves_nothing():
    with pytest.raises(Inconclusive, match="only NaN"):
        judge("y", EXPECTED * np.nan, EXPECTED * np.nan, SHARED, None)


def test_no_tolerance_means_equal_values():
    zeros = np.zeros(4, np.float16)
    assert judge("y", -zeros, zeros, Tolerance(0, 0), None) == 0
    with pytest.raises(Mismatch):
        judge("y", np.nextafter(EXPECTED, 3), EXPECTED, Tolerance(0, 0), None)


def test_a_tables_rtol_is_no_finer_than_two_steps_of_the_type():
    assert Tolerance(1e-4).attainable("bfloat16").rtol == 2**-6
    assert [Tolerance(rtol).attainable("float32").rtol for rtol in (0, 1e-4)] == [0, 1e-4]
