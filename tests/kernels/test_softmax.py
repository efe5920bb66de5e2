import numpy as np
import pytest
from hypothesis import given

from kernels.softmax import OPERATOR, softmax
from kernels.softmax.reference import reference, tolerance


@given(OPERATOR.examples())
def test_awkward_shapes(a2, a5, case):
    for device in (a2, a5):
        OPERATOR.check(case | {"cores": case["cores"] % 3 + 1}, device=device)


@pytest.mark.parametrize("case", ["classes", "narrow", "vocabulary"])
def test_named_cases(a2, case):
    OPERATOR.check(case, cores=2, device=a2)


def test_large_and_masked_scores(a2):
    x = np.array([[1e4, 1e4, -np.inf], [-1e4, -3e4, -3e4]], np.float32)
    assert softmax(x, cores=1, device=a2).tolist() == [[0.5, 0.5, 0], [1, 0, 0]]
    assert softmax(x[:0], device=a2).shape == (0, 3)


@pytest.mark.parametrize("width", [4097, 7168, 7169, 40000])
def test_long_rows_that_rise_fall_or_start_masked(a2, a5, width):
    ramp = np.linspace(-60, 60, width, dtype=np.float32)
    x = np.stack([ramp, -ramp, np.where(ramp < 59, -np.inf, ramp), ramp * 1e36])
    for device in (a2, a5):
        np.testing.assert_allclose(softmax(x, cores=2, device=device), reference(x), *tolerance(x))


@pytest.mark.parametrize(
    ("x", "options", "text"),
    [
        (np.float32(1), {}, "no last axis"),
        (np.zeros(8), {}, "not float64"),
        (np.zeros(1024, "f4"), {"tile_rows": 9}, "1 to 8 rows"),
    ],
)
def test_refusals(a2, x, options, text):
    with pytest.raises((TypeError, ValueError), match=text):
        softmax(x, device=a2, **options)
