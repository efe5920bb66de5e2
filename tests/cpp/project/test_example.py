"""The example project, end to end."""

import dataclasses
import runpy
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import mcore
from mcore.cpp import BuildError, Refused, TensorSpec, Unsupported, load_operator
from mcore.cpp.toolchain import build

EXAMPLE = Path(__file__).parents[3] / "examples/rms_norm_custom"
reference = runpy.run_path(EXAMPLE / "tests/assets/golden.py")["reference"]


@pytest.fixture(scope="module")
def op():
    return load_operator(EXAMPLE)


def draw(shape, dtype=np.float16):
    rng = np.random.default_rng(0)
    return rng.standard_normal(shape).astype(dtype), rng.standard_normal(shape[-1]).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "dtype", "key", "rtol"),
    [((5, 11, 100), np.float16, 1, 2e-3), ((3, 20_001), np.float32, 2, 1e-5)],
)
def test_it_matches_its_reference(op, shape, dtype, key, rtol):
    x, gamma = draw(shape, dtype)
    assert op.tiling(x, gamma).key == key
    for got, wanted in zip(op(x, gamma, epsilon=0.5), reference(x, gamma, 0.5), strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_allclose(got, wanted, rtol, atol=1e-6)


def test_torch_tensors_give_torch_tensors(op):
    torch = pytest.importorskip("torch")
    x, gamma = draw((4, 64), ml_dtypes.bfloat16)
    y, rstd = op(*(torch.from_numpy(each.astype("f4")).bfloat16() for each in (x, gamma)))
    assert (y.dtype, rstd.dtype, rstd.shape) == (torch.bfloat16, torch.float32, (4, 1))
    np.testing.assert_allclose(y.float(), reference(x, gamma)[0].astype("f4"), 1e-2)


def test_supplied_outputs_are_filled_whatever_their_strides(op):
    x, gamma = draw((64, 6))
    y = np.zeros((6, 64), np.float16).T
    got, _ = op(np.asfortranarray(x), gamma=gamma, outputs=[y, None])
    assert got is y
    np.testing.assert_allclose(y, reference(x, gamma)[0], 2e-3)


def test_the_definition(op):
    definition = op.definition
    assert repr(op) == "<operator RmsNormCustom(x, gamma, epsilon=1e-06) -> y, rstd>"
    assert definition.chips == ("ascend910b", "ascend910_93", "ascend950")
    assert [column.dtypes for column in definition.columns] == [
        (name, name, name, "float32") for name in ("float16", "bfloat16", "float32")
    ]
    assert op.tiling_keys() == [1, 2] and op.auto_sync


def test_the_tiling_runs_alone_on_any_size_and_any_count_of_cores(op):
    x, gamma = TensorSpec((2**40 + 5, 64), "float16"), TensorSpec(64, np.float16)
    with mcore.Device(dataclasses.replace(mcore.Chip(), vector_cores=8)):
        plan = op.tiling(x, gamma, epsilon=0.25)
    assert (plan.blocks, plan.key, plan.workspace_bytes) == (8, 1, 0)
    assert plan.fields == {
        "columns": 64,
        "tileColumns": 64,
        "epsilon": 0.25,
        "split": {"rowsPerBlock": 2**37, "longBlocks": 5},
    }
    assert plan.case.outputs[1][0].shape == (2**40 + 5, 1)


def test_a_call_whose_outputs_are_empty_launches_nothing(op):
    with mcore.Device() as device, device.recording() as reports:
        y, rstd = op(*draw((0, 8)))
    assert (y.shape, rstd.shape, reports) == ((0, 8), (0, 1), [])


def test_it_launches_on_gm_that_the_caller_holds(op):
    x, gamma = draw((3, 32))
    with mcore.Device() as device:
        held = [device.array(each.view(np.uint8).ravel()) for each in (x, gamma, x)]
        rstd = device.empty(3, np.float32)
        plan = op.tiling(TensorSpec(x.shape, x.dtype), TensorSpec(32, x.dtype))
        report, _ = op.launch(plan, held[:2], [held[2], rstd])
        with pytest.raises(ValueError, match="rstd takes a contiguous array of 12 bytes"):
            op.launch(plan, held[:2], [held[2], rstd[:2]])
    assert report.blocks == 3
    np.testing.assert_allclose(rstd, reference(x, gamma)[1].ravel(), 1e-5)


def test_bad_calls(op):
    x, gamma = draw((2, 8))
    for error, text, args, keywords in [
        (Refused, r"rms_norm_custom.cpp:\d+: gamma has 4 elements", (x, gamma[:4]), {}),
        (Refused, r"\(float16, float16\) or .* not \(float16, int8\)", (x, gamma.astype("i1")), {}),
        (TypeError, "needs the input gamma", (x,), {}),
        (TypeError, "got 3 arguments by position", (x, gamma, 1e-6), {}),
        (TypeError, "no attribute eps; its attributes are epsilon", (x, gamma), {"eps": 1}),
        (TypeError, "epsilon takes float, not '1'", (x, gamma), {"epsilon": "1"}),
        (TypeError, "an item for each of y, rstd", (x, gamma), {"outputs": [x]}),
        (TypeError, "x has no contents", (TensorSpec(x.shape, x.dtype), gamma), {}),
        (TypeError, "x takes an array, not str", ("x", gamma), {}),
    ]:
        with pytest.raises(error, match=text):
            op(*args, **keywords)
    with pytest.raises(FileNotFoundError, match="examples/op_host"):
        load_operator(EXAMPLE.parent)


def test_an_unchanged_project_runs_no_compiler(op, monkeypatch):
    op(*draw((2, 8)))
    monkeypatch.setattr(build, "_run", None)
    load_operator(EXAMPLE)(*draw((2, 8)))


def test_edits_are_seen_and_failures_say_whose_they_are(tmp_path):
    project = shutil.copytree(EXAMPLE, tmp_path / "a copy $of #it")
    host, kernel = (project / side / "rms_norm_custom.cpp" for side in ("op_host", "op_kernel"))

    def edit(file, old, new):
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    assert load_operator(project).tiling(*draw((9, 8))).blocks == 9
    edit(host, "platform.GetCoreNumAiv()", "2")
    assert load_operator(project).tiling(*draw((9, 8))).blocks == 2

    edit(kernel, "Duplicate(one,", "Duplicat(one,")
    with pytest.raises(
        BuildError, match=r"^the source is wrong: rms_norm_custom.cpp:\d+: .Duplicat"
    ):
        load_operator(project).kernel()
    edit(kernel, "Duplicat(one,", "AscendC::PhiloxRandom(one,")
    with pytest.raises(
        Unsupported, match=r"^mcore lacks PhiloxRandom \(a high-level routine of the 950\)"
    ):
        load_operator(project).kernel()
    edit(kernel, "AscendC::PhiloxRandom(one,", "Duplicate(one,")
    edit(kernel, "GM_ADDR workspace, ", "")
    with pytest.raises(
        BuildError, match=r"takes \(x, gamma, y, rstd, tiling\), but its definition"
    ):
        load_operator(project).kernel()

    # A new header takes the place of one that was found further along the search path.
    (project / "op_host/log").mkdir()
    (project / "op_host/log/log.h").write_text("#error shadowed\n")
    with pytest.raises(BuildError, match="shadowed"):
        load_operator(project)
