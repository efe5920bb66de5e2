"""A program that calls operators through the aclnn interface."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import mcore
from launcher.__main__ import main
from mcore.cpp import Program, Unsupported, load_operator
from tests.kit import source

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[2] / "examples/rms_norm_custom"
FAULTS = {
    "early copy": "error[stream-race]: a copy reads GM that a launch of aclnnIncrement may still",
    "streams": "error[stream-race]: a launch of aclnnIncrement writes GM that a launch of",
    "padding": "warning[out-of-bounds]: a write runs 4 bytes past the end of argument x",
    "neighbour": "error[out-of-bounds]: a write runs 4 bytes past the end of argument",
    "freed": "error[out-of-bounds]: x is in GM that was freed at calls.cpp:",
    "on the host": "error[host-memory]: x is in the host's memory",
    "destroyed": "error[crash]: x of aclnnIncrementGetWorkspaceSize is an aclTensor that was",
    "twice": "warning[parameter]: an aclTensor is destroyed twice",
    "used executor": "error[crash]: the executor is an aclOpExecutor that was launched",
    "short workspace": "warning[parameter]: the workspace has 16,777,216 bytes, but",
    "strides": "warning[parameter]: x of aclnnPositive is not contiguous",
    "unwritten": "warning[uninitialised]: a scalar is read from GM that was never written",
}


@pytest.fixture(scope="module")
def program():
    with mcore.Device() as device:
        yield Program(HERE / "calls.cpp", operators=HERE / "operators", device=device)


def findings(program, *arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            assert program.run(arguments) == 0
            errors = []
        except mcore.KernelError as error:
            errors = [each for each in error.findings if each.severity == "error"]
    return [each.message.finding for each in caught] + errors


def printed(program, capfd, name):
    assert findings(program, name) == []
    return [float(word) for word in capfd.readouterr().out.split()]


def test_every_kind_of_parameter_reaches_the_tiling_and_the_kernel(program, capfd):
    # The list's second tensor is a transposed view, whose element 1 is 4 once it is contiguous.
    in_kernel = [4, -1, 3, 5, -4]
    assert printed(program, capfd, "defaults") == [2, 1, 0, 9, -5, 0.25, 1, 3, 2, 7, *in_kernel]
    assert printed(program, capfd, "axes on the host") == [2, 1, 0, 9, 0, 0, 0, 3, 2, 7, *in_kernel]
    # `raw` starts at element 2, and the kernel follows its stride of 5.
    assert printed(program, capfd, "version") == [2, 1, 5, 9, 1, 2, 0, 6, 9, 8, 4, 7, 3, 5, -4]


def test_host_code_outside_a_project_has_the_toolkits_shapes_and_tiling_data(program, capfd):
    assert printed(program, capfd, "host types") == [3 * 5, 4 * 8 * 2]


def test_a_tiling_cannot_read_a_tensor_that_is_in_gm(program):
    (finding,) = findings(program, "axes in GM")
    assert "reads the contents of axes" in finding.message
    assert source(finding.sites[0]).endswith("line: axes")


@pytest.mark.parametrize(
    ("name", "changed", "by"),
    [
        ("offset", [4, 5, 6], 1),
        ("columns", [1, 3, 5, 7, 9, 11], 1),
        ("backwards", [6, 9], 1),
        ("empty", [], 1),
        ("repeated", range(12), 2),
    ],
)
def test_an_operator_changes_a_view_in_place(program, capfd, name, changed, by):
    expected = np.arange(12)
    expected[list(changed)] += by
    assert printed(program, capfd, name) == expected.tolist()


def test_a_computed_shape_is_there_when_the_call_returns(program, capfd):
    assert printed(program, capfd, "shape") == list(range(1, 12))


def test_a_refused_call_returns_the_toolkits_status(program, capfd):
    assert findings(program, "statuses") == []
    out, err = capfd.readouterr()
    assert out.startswith("161001 161002 161002 561002 the tiling function of Increment refused")
    assert "that is too far" in out
    assert "aclnnIncrementGetWorkspaceSize returns 161002: Increment takes (x, x) as" in err


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_reported_at_its_lines(program, name):
    assert findings(program, name, "right") == []
    first, *others = findings(program, name)
    assert str(first).startswith(FAULTS[name])
    assert all(name in source(site).partition("// ")[2].split(", ") for site in first.sites)
    assert [each.kind for each in others] == ["out-of-bounds"] * (name == "short workspace")


def test_an_operator_that_is_not_given_is_named():
    with pytest.raises(Unsupported, match=r"aclnn_increment\.h .* not given with --operator"):
        Program(HERE / "calls.cpp")


def test_the_example_program_gets_the_right_numbers(capfd):
    assert main(["run", "--json", str(EXAMPLE / "main.cpp"), "--operator", str(EXAMPLE)]) == 0
    out, err = capfd.readouterr()
    assert "0 of 5000 elements are wrong" in err
    assert [launch["cores"] for launch in json.loads(out)["launches"]] == [5]


def test_a_tiling_that_is_run_again_for_an_inputs_contents_still_counts_absent_tensors(tmp_path):
    """Only a hand-written aclnn layer may keep on the host an input that is not `ValueDepend`."""
    project = shutil.copytree(HERE / "operators", tmp_path / "operators")
    (project / "CMakeLists.txt").write_text("add_modules_sources(ACLNNTYPE aclnn_exclude)")
    host = project / "op_host/operators.cpp"
    host.write_text(host.read_text().replace(".ValueDepend(REQUIRED)", ""))
    op, x = load_operator(project, name="Seen3DOp"), np.zeros(2, np.float32)
    inputs = [x, x], None, 1.0, [1], np.array([-4, 9])
    case = op.case(*inputs, outputs=np.zeros(15, np.float32), whole=0, real=0, flag=False)
    plan = op.tile(case._replace(keeps_places=True))
    assert np.frombuffer(plan.data, np.float32)[3] == 9
