"""Case tables, as the test kit writes them and as people save them."""

import csv
import io
import math

import pytest

import mcore
from mcore.cpp import Refused
from mcore.cpp.project.definition import Attribute, Column, Definition, Port
from mcore.testing.projects import tables
from mcore.testing.projects.setups import Skipped
from mcore.testing.projects.tolerances import Tolerance

PORTS = Port("x", "dynamic"), Port("bias", "optional"), Port("axes", value_dependent=True)
DEFINITION = Definition(
    "Sum", PORTS, (Port("y"),), (Attribute("keep", "bool", False),),
    (Column(("float16",) * 2 + ("int32", "float16"), ("ND",) * 4),), (), {}, False, False, False,
)  # fmt: skip
ROW = {
    "testcase_name": "first",
    "input_shapes": "(((2, 3), (4,)), None, (1,))",
    "input_dtypes": "(('fp16',), None, 'int32')",
    "output_shapes": "((),)",
    "output_dtypes": "('half',)",
    "attributes": "{'keep': True, 'axes': [-1]}",
    "input_data_ranges": "(((-1, 1, nan, -inf),), None, (None, 7))",
    "precision_tolerances": "((0.01, 0.002),)",
    "absolute_precision": "1.00E-08",
    "is_enabled": "TRUE",
}


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def setups(data=None, **changes):
        row = ROW | changes
        (file := tmp_path / "cases.csv").write_bytes(data or written([row, row.values()]).encode())
        return [tables.setup_of(each, DEFINITION, mcore.Chip()) for each in tables.rows(file)]

    return setups


def test_a_row(read):
    (setup,) = read()
    (first, second), (axes,) = setup.inputs["x"], setup.inputs["axes"]
    assert (str(first), str(second), setup.inputs["bias"]) == ("float16[2,3]", "float16[4]", ())
    assert second.limits[:2] == (-1, 1) and math.isnan(second.limits[2])
    assert second.limits[3] == -math.inf
    assert (axes.dtype, axes.values, axes.limits) == ("int32", [-1], (-2, 7))
    assert (setup.name, setup.attributes) == ("first", {"keep": True})
    assert str(setup.outputs["y"][0]) == "float16[]"
    assert setup.tolerances == {"y": Tolerance(0.01, 1e-8, 0.002)}


def test_origin_shapes_with_unknown_sizes_and_names_with_the_kits_suffix(read):
    (setup,) = read(input_ori_shapes="(((-1, 3), (-2,)),)", attributes="{'keep_in__': True}")
    assert [tensor.origin_shape for tensor in setup.inputs["x"]] == [None, None]
    assert setup.attributes == {"keep": True}


HEADER, CELLS = list(ROW), list(ROW.values())


def test_a_last_remark_needs_no_quotes(read):
    data = written([[*HEADER, "remark"], [*CELLS, "one", "two"]]).encode()
    assert str(read(data)) == str(read())


@pytest.mark.parametrize(
    "data",
    [
        written([HEADER, CELLS], delimiter=";").encode("utf-8-sig"),
        written([HEADER, CELLS], delimiter="\t", lineterminator="\r").encode(),
        written([["Cases of Sum"], [], HEADER, [""] * 10, CELLS, HEADER, ["# old"]]).encode(),
        written([[f" {name.title().replace('_', ' ')} " for name in HEADER], CELLS]).encode(),
        written([[*HEADER[::-1], "remark", ""], [*CELLS[::-1], "边界", ""]]).encode("gbk"),
        written([HEADER, CELLS]).replace("(2, 3)", "\uff082\uff0c3\uff09").encode(),
        written([HEADER, CELLS]).replace("'keep'", "\u2018keep\u2019").encode(),
        written([HEADER, CELLS], quoting=csv.QUOTE_ALL).replace('","', '", "').encode(),
    ],
)
def test_as_people_save_it(read, data):
    assert repr(read(data)) == repr(read())


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"is_enabled": "0"}, Skipped, "not enabled"),
        ({"input_shapes": "", "input_dtypes": "", "output_dtypes": ""}, Skipped, "neither"),
        ({"soc_series": "('Ascend950',)"}, Skipped, "soc_series"),
        ({"soc_series": "-Ascend910B"}, Skipped, "soc_series"),
        ({"manual_input_binaries": "('x.bin',)"}, Skipped, "from files"),
        ({"input_shapes": "((1,), (1,), (1,), (1,))"}, Refused, "4 inputs"),
        ({"input_shapes": "((2, 3)"}, tables.BadTable, "cases.csv:2: cannot read input_shapes"),
        ({"input_shapes": "((2, -1),)"}, tables.BadTable, "zero or more"),
        ({"input_dtypes": "('float17',)"}, tables.BadTable, "unknown dtype"),
        ({"attributes": "exit(3)"}, tables.BadTable, "not a Python literal"),
        ({"absolute_precision": "0,001"}, tables.BadTable, "absolute_precision"),
        ({"absolute_precision": "inf"}, tables.BadTable, "finite"),
        ({"is_enabled": "perhaps"}, tables.BadTable, "is_enabled"),
    ],
)
def test_a_row_that_is_no_case_says_why(read, changes, error, message):
    with pytest.raises(error, match=message):
        read(**changes)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (written([HEADER, CELLS]).encode("utf-16"), "UTF-8"),
        (f"{','.join(HEADER)}\n{','.join(CELLS)}".encode(), "more cells than the header"),
        (written([[*HEADER, "attributes"], CELLS]).encode(), "two columns"),
    ],
)
def test_a_table_that_cannot_be_read(read, data, message):
    with pytest.raises(tables.BadTable, match=message):
        read(data)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_an_open_quote_does_not_swallow_rows(read, end):
    table = 'input_shapes,remark\n"((2,),)",%s\n"((3,),)",plain\n'
    assert len(read((table % '"two\nlines"').replace("\n", end).encode())) == 2
    with pytest.raises(tables.BadTable, match=r"cases\.csv:2: a quote is not closed"):
        read((table % '"open').replace("\n", end).encode())
