"""Matmul against float64."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels.matmul import OPERATOR, matmul


@pytest.mark.parametrize("chip", ["a2", "a5"])
@pytest.mark.parametrize("case", OPERATOR.cases)
def test_named_case(request, chip, case):
    OPERATOR.check(case, cores=3, device=request.getfixturevalue(chip))


@settings(max_examples=15)
@given(OPERATOR.strategy(), st.integers(1, 3))
def test_random_case(a2, a5, case, cores):
    for device in a2, a5:
        OPERATOR.check(case, cores=cores, device=device)


@pytest.mark.parametrize("shape", [(2, 65537, 3), (2, 3, 65537), (0, 4, 4), (4, 0, 4), (4, 4, 0)])
def test_rows_longer_than_a_stride_field_and_empty_axes(a2, shape):
    OPERATOR.check({"shape": shape, "dtype": "float16", "tile_k": 64}, cores=2, device=a2)


def test_small_integers_are_exact_from_strided_arrays(a2):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 70, 50)).astype(np.float16)
    expected = a.T.astype(int) @ b[::-1].astype(int)
    np.testing.assert_array_equal(matmul(a.T, b[::-1], cores=2, device=a2), expected)


@pytest.mark.parametrize(
    ("b", "options", "words"),
    [
        (np.ones((5, 4), "f2"), {}, r"\(4, 4\) and \(5, 4\)"),
        (np.ones((4, 4), "f4"), {}, "float16 and float32"),
        (np.ones((4, 4), "f2"), {"tile_m": 20}, "multiples of 16"),
        (np.ones((4, 4), "f2"), {"tile_k": 128}, "131072 bytes of L0B"),
        (np.ones((4, 4), "f2"), {"tile_m": 256}, "262144 bytes of L0C"),
        (np.ones((4, 4), "f2"), {"cores": 25}, "1 to 24"),
    ],
)
def test_refusals(a2, b, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        matmul(np.ones((4, 4), "f2"), b, device=a2, **options)
