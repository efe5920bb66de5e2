import ml_dtypes
import numpy as np
import pytest

from mcore.numerics.formats import bfloat16, float16, float32, narrow, widen

FORMATS = [(float16, np.float16), (bfloat16, ml_dtypes.bfloat16)]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_same_bits(actual, expected):
    nan = np.isnan(expected)
    assert np.isnan(actual[nan]).all()
    assert actual[~nan].tobytes() == expected[~nan].tobytes()


@pytest.mark.parametrize(("dtype", "reference"), FORMATS)
def test_every_value_widens_as_in_numpy(dtype, reference):
    stored = np.arange(65536, dtype=np.uint16).view(dtype.storage).reshape(256, 256)
    for view in (stored, stored.T, stored[::2, 3:50]):
        assert_same_bits(widen(view, dtype), view.view(reference).astype(np.float32))


@pytest.mark.parametrize(("dtype", "reference"), FORMATS)
def test_ties_their_neighbours_and_random_floats_narrow_as_in_numpy(dtype, reference):
    values = np.arange(65536, dtype=np.uint16).view(reference).astype(np.float64)
    ties = ((values[1:] + values[:-1]) / 2).astype(np.float32)
    noise = np.random.default_rng(0).integers(0, 1 << 32, 1 << 18, np.uint32)
    noise[0] = 0xFFFFFFFF
    x = np.concatenate([ties, *(np.nextafter(ties, to) for to in (0, 1e38)), noise.view("f4")])
    assert_same_bits(narrow(x, dtype).view(reference), x.astype(reference))
    out = np.zeros((len(x), 2), dtype.storage)
    narrow(x, dtype, out[:, 0])
    assert_same_bits(out[:, 0].view(reference), x.astype(reference))


@pytest.mark.parametrize("dtype", [float16, bfloat16, float32], ids=str)
def test_an_integer_too_large_for_a_float_type_becomes_infinite(dtype):
    assert [dtype.convert(n) for n in (10**39, -(10**39))] == [np.inf, -np.inf]
    assert np.isinf(dtype.convert(65520)) == (dtype is float16)
