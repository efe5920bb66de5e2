import ml_dtypes
import numpy as np
import pytest

from mcore.numerics.formats import bfloat16, float16, float32, narrow, widen
from mcore.numerics.small_floats import codes_of, values_of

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


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"])
def test_small_floats_round_as_in_ml_dtypes(name):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    values = halves[~np.isnan(halves)].astype(np.float32)
    expected = values.astype(getattr(ml_dtypes, name)).astype(np.float32)
    np.testing.assert_array_equal(values_of(name)[codes_of(values, name)], expected)


def test_hifloat8_has_fewer_fraction_bits_for_larger_exponents():
    values = values_of("hifloat8")
    assert values[[0, 1, 0x08, 0x2E, 0x6E, 0xEF]].tolist() == [0, 2**-22, 1, 14, 2**15, -np.inf]
    assert np.isnan(values[0x80]) and len(set(values.tolist())) == 256
    given = np.array([1.0625, 17, 18, 300, 320, 2**-23, -(2**-24), 40959, 40960], np.float32)
    rounded = values[codes_of(given, "hifloat8", "ROUND")]
    assert rounded.tolist() == [1.125, 16, 20, 256, 384, 2**-22, 0, 2**15, np.inf]


@pytest.mark.parametrize(
    "name", ["float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "float4_e2m1fn"]
)
def test_each_code_has_the_value_that_it_has_in_ml_dtypes(name):
    codes = np.arange(len(values := values_of(name)), dtype=np.uint8)
    expected = codes.view(getattr(ml_dtypes, name)).astype(np.float32)
    np.testing.assert_array_equal(values, expected)
    assert (np.signbit(values) == np.signbit(expected)).all()
