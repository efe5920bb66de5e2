"""Each kind of input, output and attribute reaches the tiling function and the kernel."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from mcore.cpp import TensorSpec, Unsupported, load_operator
from mcore.cpp.project.tensor_spec import stored, unpacked
from mcore.cpp.project.tiling_structs import TilingStructs

SEVERAL = Path(__file__).with_name("several")
SEEN = TensorSpec(14, np.int64)


@pytest.fixture(scope="module")
def echo():
    return load_operator(SEVERAL, name="Echo")


def test_dynamic_optional_value_dependent_and_in_place_tensors(echo):
    xs, count = [np.arange(3, dtype="f4"), np.arange(5, dtype="f4")], np.array([41])
    ys, seen, same = echo(xs, None, [0, -3], count, whole=-7, outputs=[None, SEEN, None])
    assert same is count and count == 42
    assert [y.tolist() for y in ys] == [x.tolist() for x in xs]
    assert seen.tolist() == [0, 4, 2, 5, -3, -7, 0, 1, 2, 0, 2, 48, 192 * 1024 - 256, 71]

    attributes = {"whole": np.int8(1), "real": 2, "flag": False, "sizes": (9,), "nested": [[1], []]}
    ys, seen, _ = echo(xs, np.float32(10), [4], count, outputs=[xs, SEEN, count], **attributes)
    assert ys[1] is xs[1] and xs[1].tolist() == [10, 11, 12, 13, 14]
    assert seen[:10].tolist() == [1, 5, 2, 5, 4, 1, 8, 0, 9, 2]


def test_lists_multiply_the_columns_and_a_format_chooses_among_them(echo):
    columns = echo.definition.columns
    assert {(column.dtypes[4], column.formats[1]) for column in columns} == {
        (dtype, form) for dtype in ("float32", "int32") for form in ("NCHW", "ND")
    }
    xs = [TensorSpec((1, 2, 3, 4), "int32", "NCHW")] * 2
    plan = echo.tiling(xs, None, [1], TensorSpec(1, "int64"), whole=0, outputs=[None, SEEN, None])
    assert np.frombuffer(plan.data, np.int64)[[3, 10]].tolist() == [24, 0]


def test_what_a_call_must_give(echo):
    xs, count = [np.zeros(1, "f4")] * 2, np.array([0])
    with pytest.raises(TypeError, match="needs the attribute whole"):
        echo(xs, None, [0], count)
    with pytest.raises(TypeError, match="does not infer the shape of seen; supply it with outputs"):
        echo(xs, None, [0], count, whole=1)
    with pytest.raises(TypeError, match="xs takes a list of arrays"):
        echo(xs[0], None, [0], count, whole=1)
    with pytest.raises(ValueError, match="count changes in place"):
        echo(xs, None, [0], count, whole=1, outputs=[None, SEEN, count.copy()])


def test_an_output_with_a_computed_shape_and_one_with_an_initial_value():
    x = np.array([[0, 5, 0], [7, 0, 1]], np.int32)
    positions, total = load_operator(SEVERAL, name="non_zero")(x)
    assert positions.dtype == np.int64 and positions.tolist() == np.flatnonzero(x).tolist()
    assert total.shape == () and total == 113


def test_choosing_the_operator_and_the_chip():
    with pytest.raises(ValueError, match="defines Faulty, Echo, NonZero, Old; choose one"):
        load_operator(SEVERAL)
    with pytest.raises(ValueError, match="configured for ascend910b, not for Ascend950"):
        load_operator(SEVERAL, "950", name="Echo")
    with pytest.raises(Unsupported, match="ascend310p"):
        load_operator(SEVERAL, name="Old")


def test_int4_is_packed_with_the_first_element_in_the_low_bits():
    values = np.array([1, -2, 7], ml_dtypes.int4)
    assert stored(values).tolist() == [0xE1, 0x07]
    assert unpacked(stored(values), TensorSpec.of(values)).tolist() == [1, -2, 7]


def test_a_struct_is_not_generated_around_one_that_the_kernel_defines():
    def struct(name, kind):
        return {"name": name, "fields": [{"name": "field", "type": kind, "count": 0}]}

    structs = TilingStructs("Op", {"Op": struct("Outer", struct("Inner", "int32"))})
    assert structs.declarations(lambda name: False).count("struct") == 2
    assert structs.declarations(lambda name: name == "Inner") == ""
