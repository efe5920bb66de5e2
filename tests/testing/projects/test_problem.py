"""A project against each kind of reference, and the ways in which a pass could be wrong."""

from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from mcore.cpp import load_operator
from mcore.testing import Mismatch
from mcore.testing.projects import results
from mcore.testing.projects.project import Project
from mcore.testing.projects.references import BadReference
from mcore.testing.projects.setups import Setup, Tensor
from mcore.testing.projects.tolerances import Tolerance

SCALE = Path(__file__).with_name("scale")
RIGHT = "def reference(x, factor): return x * factor"


@pytest.fixture(scope="module")
def op(build_cache):
    return load_operator(SCALE)


@pytest.fixture
def run(op, tmp_path, a2):
    def trial(reference, x=None, **attributes):
        project = Project(op)
        if reference:
            (tmp_path / "golden.py").write_text(f"import numpy as np\n{reference}")
            project.load_reference(tmp_path / "golden.py")
        setup = Setup({"x": (x or Tensor((3, 1001)),)}, attributes=attributes)
        return project.problem({"setup": setup, "cores": 2}).run(a2)

    return trial


def test_a_function(run):
    trial = run(RIGHT, factor=3.0)
    assert (trial.ok, trial.compared, trial.blocks, trial.findings) == (True, ["y"], 2, [])


def test_a_golden_gets_the_case_and_makes_its_inputs_valid(run, tmp_path):
    (tmp_path / "input.py").write_text(
        '__input__ = {"kernel": {"scale": "valid"}}\ndef valid(x, bias, **_): return [abs(x), bias]'
    )
    golden = """
__golden__ = {"kernel": {"other": "missing", "scale": "golden"}}
def golden(x, bias, *, factor, **case):
    assert (case["input_dtypes"], case["output_dtypes"]) == (("float32", None), ("float32",))
    assert bias is None and case["short_soc_version"] == "Ascend910B"
    return [abs(x).ravel() * factor]
"""
    assert run(golden).compared == ["y"]


def test_a_spec_has_its_own_tolerance(run):
    spec = """
__spec__ = {"scale": "Spec"}
class Spec:
    def golden(x, *_, **__): return np.nextafter(2 * x, 9)
    tolerance = {"float32": {"standard": %r}}
"""
    assert run(spec % "stat_rel_err").ok and not run(spec % "binary_equal").ok


@pytest.mark.parametrize("body", ["x *= 0; return x", "return x", "return (2 * x).T"])
def test_a_reference_cannot_make_a_wrong_result_right(run, body):
    assert isinstance(run(f"def reference(x): {body}").error, Mismatch)


def test_a_reference_may_change_its_input(run):
    assert run("def reference(x): x *= 2; return x").compared == ["y"]


def test_an_unwritten_element_fails_even_where_the_reference_has_nan(run):
    trial = run("def reference(x): y = 2 * x; y[-1, -1] = np.nan; return y", fault="tail")
    assert "never written" in str(trial.error) and "[2, 1000]" in str(trial.error)


def test_without_a_reference_nothing_counts_as_compared(run):
    trial = run(None, fault="tail")
    (warning,) = trial.findings
    assert not trial.compared and "1 of 3,003 elements of y were never written" in warning.detail


def test_a_changed_input_is_named(run):
    (warning,) = run(RIGHT, fault="clobber").findings
    assert (
        "changes its input x" in warning.message and "CLOBBER" in warning.sites[0].stack[0].source
    )


def test_data_keeps_to_its_range(op):
    setup = Setup({"x": (Tensor((50,), "float16", limits=(3, 4, np.inf)),)})
    x = np.sort(Project(op).problem({"setup": setup}).inputs["x"])
    assert x.dtype == np.float16 and 3 <= x[0] < 3.5 < x[-2] <= 4 and x[-1] == np.inf


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import not_installed", "golden.py:2: ModuleNotFoundError"),
        ("def reference(x):\n    return 1 / 0", "golden.py:3: ZeroDivisionError"),
        ("def reference(x): raise SystemExit(0)", "SystemExit"),
        ("def reference(x): pass", "gives 0 arrays for y"),
        ("def reference(x): return 'y'", "not an array"),
        ("__golden__ = {'kernel': {'scale': 'typo'}}", "names typo for scale, but does not define"),
        ("def golden(x): return x", "no function `reference`"),
    ],
)
def test_a_bad_reference(run, text, message):
    with pytest.raises(BadReference, match=message):
        run(text)


def test_a_small_update_in_place_must_reach_every_element(op, tmp_path, a2):
    (tmp_path / "golden.py").write_text(RIGHT)
    (project := Project(op)).load_reference(tmp_path / "golden.py")

    def error(fault):
        x, attributes = Tensor((3, 1001), limits=(1, 2)), {"factor": 1.000005, "fault": fault}
        setup = Setup({"x": (x,)}, attributes=attributes, shared={"y": "x"})
        return project.problem({"setup": setup, "cores": 2}).run(a2).error

    assert error("none") is None
    assert "1 of 3,003 elements of y were never written, from [2, 1000]" in str(error("tail"))


def test_a_misspelt_attribute_is_named(run):
    assert run(RIGHT, facter=3.0).remarks == ["the case sets facter, but the attribute is factor"]


def test_a_row_for_an_unknown_operator_is_counted_as_skipped(op, tmp_path, monkeypatch):
    (tmp_path / "tests/st").mkdir(parents=True)
    table = 'op_name,input_shapes\nscale,"((8,),)"\nscael,"((9,),)"'
    (tmp_path / "tests/st/cases.csv").write_text(table)
    monkeypatch.setattr(op, "path", tmp_path)
    right, misspelt = Project(op).listed
    assert right.setup.elements == 8 and "op_name is scael" in str(misspelt.setup)


def test_a_golden_may_take_an_array_of_one_element_for_a_number(run):
    golden = """
__golden__ = {"kernel": {"scale": "golden"}}
def golden(x, bias, **_):
    assert x.shape == (1,) and int(x + 1) == 4
    return np.float32([2 * float(x)])
"""
    assert run(golden, Tensor((1,), limits=(3, 3.5))).compared == ["y"]


def test_ones_where_nothing_is_written_fail_with_a_remark(run):
    trial = run("def reference(x): y = 2 * x; y[-1, -1] = 1; return y", fault="tail")
    assert "never written" in str(trial.error) and "start as ones" in trial.remarks[0]


def test_a_tensor_of_bits_has_its_own_shape_and_eight_elements_in_a_byte(op, monkeypatch):
    column = op.definition.columns[0]._replace(dtypes=("float32", "uint1", "float32"))
    monkeypatch.setattr(op, "definition", replace(op.definition, columns=(column,)))
    setup = Setup({"x": (Tensor((3, 9)),), "bias": (Tensor((3, 9)),)})
    problem = Project(op).problem({"setup": setup})
    assert (problem.inputs["bias"].shape, problem.inputs["bias"].dtype) == ((4,), np.uint8)
    assert problem.tile(op.chip, 2).case.inputs[1][0].shape == (3, 9)


@pytest.mark.parametrize("form", [None, "NHWC"])
def test_the_host_code_sees_the_format_of_the_case(op, form):
    setup = Setup({"x": (Tensor((1, 2, 3, 4), format=form, origin_shape=(1,)),)})
    tiling = Project(op).problem({"setup": setup}).tile(op.chip, 2)
    assert tiling.case.inputs[0][0].format == (form or "ND")


@pytest.mark.parametrize(("begin", "size"), [([0], 128), ([300], 512), ([-300], 512)])
def test_shrinking_keeps_offsets_within_their_sizes(op, begin, size):
    setup = Setup({"x": (Tensor((4096,)),)}, attributes={"begin": begin})
    assert Project(op).shrunk(setup, 128).inputs["x"][0].shape == (size,)


def test_a_golden_may_import_the_kits_helpers(run):
    pytest.importorskip("torch")
    golden = """
from ttk.utilities import numpy_bfloat16
from ttk.utilities.dtypes import numpy_to_torch_tensor, torch_to_numpy_tensor
def reference(x):
    y = torch_to_numpy_tensor(2 * numpy_to_torch_tensor(x.astype(numpy_bfloat16())))
    assert y.dtype.name == "bfloat16"
    return y
"""
    assert run(golden, Tensor((3,), values=[1, -2.5, 3])).compared == ["y"]


@pytest.mark.parametrize(("standard", "seen"), [("cross_check", "float32"), ("quant", "float16")])
def test_a_cross_check_widens_what_the_golden_gets(run, standard, seen):
    spec = f"""
__spec__ = {{"scale": "Spec"}}
class Spec:
    def golden(x, bias, input_dtypes, output_dtypes):
        assert x.dtype.name == input_dtypes[0] == output_dtypes[0] == {seen!r}
        return 2 * x
    tolerance = {{"float16": {{"standard": {standard!r}}}}}
"""
    assert run(spec, Tensor((64,), "float16")).compared == ["y"]


def test_a_golden_may_add_the_kits_suffix_to_an_attribute(run):
    golden = '__golden__ = {"kernel": {"scale": lambda x, bias, factor_in__: x * factor_in__}}'
    assert run(golden, factor=3.0).compared == ["y"]


@pytest.mark.skipif(not hasattr(ml_dtypes, "complex32"), reason="needs a newer ml_dtypes")
def test_a_golden_has_complex32_as_pairs_of_float16(op, tmp_path):
    swap = '__golden__ = {"kernel": {"scale": lambda x, bias: x[..., ::-1]}}'
    (tmp_path / "golden.py").write_text(swap)
    (project := Project(op)).load_reference(tmp_path / "golden.py")
    tensors = (Tensor((3,), "complex32"),)
    x = np.array([1 + 2j, 3 - 4j, 5j]).astype(ml_dtypes.complex32)
    (y,) = project.reference.outputs(Setup({"x": tensors, "bias": ()}, {"y": tensors}), {"x": x})
    assert y.astype(complex).tolist() == [2 + 1j, -4 + 3j, 5]
    wanted = results.Wanted(y, Tolerance(), is_filled=False, flat=False)
    assert results.compare_one("y", y.copy(), wanted) == 0
    with pytest.raises(Mismatch):
        results.compare_one("y", np.conj(y), wanted)


@pytest.mark.parametrize(("given", "seen"), [((2, 4), (2, 4)), ((9,), (8,)), (None, (8,))])
def test_an_output_in_place_may_have_a_shape_of_its_own(op, monkeypatch, given, seen):
    in_place = replace(op.definition.outputs[0], name="x", in_place=True)
    monkeypatch.setattr(op, "definition", replace(op.definition, outputs=(in_place,)))
    setup = Setup({"x": (Tensor((8,)),)}, {"x": (Tensor(given),)})
    case = Project(op).problem({"setup": setup}).tile(op.chip, 2).case
    assert (case.inputs[0][0].shape, case.outputs[0][0].shape) == ((8,), seen)


def test_a_golden_gets_inputs_as_they_were_made(run):
    golden = """
__golden__, __input__ = {"kernel": {"scale": "golden"}}, {"kernel": {"scale": "scalar"}}
def scalar(x, bias): return [np.array(x[0])]
def golden(x, bias):
    assert x.shape == ()
    return 2 * x
"""
    assert run(golden, Tensor((1,))).compared == ["y"]


def test_shrinking_leaves_room_for_distinct_indices(op, monkeypatch):
    column = op.definition.columns[0]._replace(dtypes=("float32", "int32", "float32"))
    monkeypatch.setattr(op, "definition", replace(op.definition, columns=(column,)))
    monkeypatch.setattr(Project, "accepts", lambda self, setup: True)
    setup = Setup({"x": (Tensor((8192, 3)),), "bias": (Tensor((30, 31)),)})
    (x,), (indices,) = Project(op).shrunk(setup, 2048).inputs.values()
    assert indices.elements <= x.shape[0] < 8192
