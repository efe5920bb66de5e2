import numpy as np
import pytest

from mcore.testing import Draw, Mismatch, assert_close


def message(*args, **options):
    with pytest.raises(Mismatch) as caught:
        assert_close(*args, **options)
    return str(caught.value)


def test_a_mismatch_gives_the_count_the_first_the_worst_nans_and_the_unwritten():
    expected = np.arange(12, dtype=np.float32).reshape(3, 4)
    actual, written = expected.copy(), np.ones((3, 4), bool)
    actual[0, 2], actual[1, 1], actual[2, 3] = 2.5, 50, np.nan
    written[2, 3] = written[0, 0] = False
    assert message(actual, expected, name="y", written=written).splitlines() == [
        "3 of 12 elements of y differ (rtol 1e-05, atol 1e-05)",
        "  first at [0, 2]: 2.5, expected 2.0",
        "  worst at [1, 1]: 50.0, expected 5.0, off by 45",
        "  NaN where the reference has a number: 1",
        "  never written: 1, from [2, 3]",
    ]


@pytest.mark.parametrize(
    ("dtype", "passes", "fails"), [("float16", 1e-3, 4e-3), ("float32", 1e-5, 4e-5)]
)
def test_tolerances_default_by_type(dtype, passes, fails):
    assert_close(np.ones(3, dtype), np.full(3, 1 + passes))
    assert "3 of 3" in message(np.ones(3, dtype), np.full(3, 1 + fails))


def test_it_agrees_with_numpy_across_buffers_and_layouts():
    rng = np.random.default_rng(0)
    expected = rng.standard_normal((300, 100)).T
    actual = np.ascontiguousarray(expected + rng.normal(0, 1e-3, expected.shape), np.float32)
    atol = rng.uniform(1e-3, 2e-3, 300)
    wrong = ~np.isclose(actual.astype(float), expected, 1e-3, atol)
    text = message(actual, expected, rtol=1e-3, atol=atol)
    assert text.startswith(f"{wrong.sum():,} of 30,000")
    assert f"first at {np.argwhere(wrong)[0].tolist()}" in text


def test_special_values_match_only_themselves():
    values = np.array([np.nan, np.inf, -np.inf, 1.0], np.float32)
    assert_close(values, values.copy())
    for shift in 1, 2, 3:
        assert message(values, np.roll(values, shift)).startswith("4 of 4")


def test_a_wider_reference_may_overflow_the_result():
    assert_close(np.array([np.inf], np.float16), np.array([70000.0]))
    assert message(np.array([np.inf], np.float16), np.array([60000.0]))


def test_zero_tolerance_compares_bits():
    assert message(np.array([0.0]), np.array([-0.0]), rtol=0, atol=0)
    nans = np.array([0x7E00, 0x7E01], np.uint16).view(np.float16)
    assert "nan (0x7e00), expected nan (0x7e01)" in message(nans[:1], nans[1:], rtol=0, atol=0)


def test_integers_are_exact_beyond_a_double():
    assert message(np.array([2**60]), np.array([2**60 + 1], np.uint64))
    assert message(np.array([1], np.int8), np.array([1.5]))


def test_shapes_do_not_broadcast():
    assert "shape (2, 1)" in message(np.zeros((2, 1)), np.zeros(2))


def test_empty_and_scalar_arrays():
    assert_close(np.zeros((0, 3), np.float32), np.zeros((0, 3)))
    assert "first at []" in message(np.float32(1), 2.0)


def test_bfloat16_tensors_of_torch():
    torch = pytest.importorskip("torch")
    expected = torch.linspace(1, 2, 50, requires_grad=True)
    assert_close(expected.bfloat16(), expected)
    assert message(expected.bfloat16() * 1.1, expected).startswith("50 of 50")


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "bfloat16"])
def test_a_seed_repeats_its_draws(dtype):
    for draw in Draw.__call__, Draw.bits:
        first, again, other = (draw(Draw(seed), (7, 9), dtype) for seed in (1, 1, 2))
        assert (first.shape, first.dtype.name) == ((7, 9), dtype)
        assert first.tobytes() == again.tobytes() != other.tobytes()


def test_random_bits_are_one_splitmix64_stream():
    draw = Draw(1234567)
    words = [*draw.bits((20_000,), "uint64").tolist(), *draw.bits((5,), "uint64").tolist()]
    assert words[:2] == [6457827717110365317, 3203168211198807973]
    assert words == Draw(1234567).bits((20_005,), "uint64").tolist()
    assert len(set(words)) == len(words)
