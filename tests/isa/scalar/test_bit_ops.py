"""The scalar unit's bit counts and conversions."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import mcore.asc as asc
from mcore.findings import Fault


@given(st.integers(-(1 << 63), (1 << 63) - 1))
@example(0)
@example(-1)
@example(0x0F00000000000000)
def test_bit_counts_match_the_digits(value):
    digits = f"{value % (1 << 64):064b}"
    for bit in "01":
        assert asc.scalar_get_count_of_value(value, int(bit)) == digits.count(bit)
        assert asc.scalar_get_sff_value(value, int(bit)) == digits[::-1].find(bit)
    assert asc.scalar_count_leading_zero(value) == 64 - len(digits.lstrip("0"))
    rest = digits.lstrip(digits[0])
    assert asc.count_bits_cnt_same_as_sign_bit(value) == (63 - len(rest) if rest else -1)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("RINT", [2, -2, 4]), ("ROUND", [3, -3, 4]), ("FLOOR", [2, -3, 3]), ("CEIL", [3, -2, 4])],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # A core turns these off.
def test_scalar_cast_rounds_as_it_is_told(mode, expected):
    mode = asc.RoundMode[f"CAST_{mode}"]
    assert [asc.scalar_cast(x, asc.int32, mode) for x in (2.5, -2.5, 3.5)] == expected
    assert asc.scalar_cast(1e10, asc.int32, mode) == (1 << 31) - 1
    assert asc.scalar_cast(1 + 2**-20, asc.half, asc.RoundMode.CAST_ODD) == 1 + 2**-10


def test_scalar_cast_refuses_a_mode_that_the_type_lacks():
    with pytest.raises(Fault, match="float16 by CAST_RINT"):
        asc.scalar_cast(1.5, asc.half, asc.RoundMode.CAST_RINT)
