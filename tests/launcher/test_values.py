import pytest
from hypothesis import given
from hypothesis import strategies as st

from launcher import values


@pytest.mark.parametrize(
    "text",
    [
        *("2,3,4", "2 3 4", "2, 3, 4,", "(2, 3, 4)", "[2,3,4]", "2x3x4", "2*3*4", "{2;3;4}"),
        "torch.Size([2, 3, 4])",
        "\uff082\uff0c3\uff0c4\uff09",
    ],
)
def test_shapes_as_people_type_them(text):
    assert values.typed("shape", text, tuple) == (2, 3, 4)


@pytest.mark.parametrize("text", ["2,,3", "2,-3", "2.5,3", "two", "2,3e2"])
def test_a_bad_shape_is_refused(text):
    with pytest.raises(ValueError):
        values.typed("shape", text, tuple)


@pytest.mark.parametrize("text", ["half", "FP16", "torch.float16", "np.float16", "DT_FLOAT16"])
def test_names_of_a_type(text):
    assert values.dtype(text) == "float16"


@pytest.mark.parametrize("text", ["90", "90s", "90 sec", "1.5m", "1.5min", "90000ms", "0.025H"])
def test_times(text):
    assert values.seconds(text) == 90


@given(
    st.lists(st.none() | st.integers()).map(tuple)
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
)
def test_a_spelled_value_reads_back(value):
    assert values.typed("attribute", values.spell(value), type(value)) == value
