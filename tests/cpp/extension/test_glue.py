"""Torch glue, under `run` and as a benchmark solution. These tests share one build of it."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from launcher.check import solution_files
from launcher.check.solutions import extracted

# Precompiling torch's headers alone takes 40 s.
pytestmark = [pytest.mark.soak, pytest.mark.skipif(not find_spec("torch"), reason="needs torch")]

HERE = Path(__file__).parent
RIGHT = "ops.scale(x, self.factor) + self.bias"
ON_THE_CPU = "(ops.scale(x, 1).cpu(), (x.cpu() * self.factor + self.bias.cpu()).npu())[1]"
FORMULA = "x * self.factor + self.bias"
TASK = """
import torch

rows, columns = {sizes}

class Model(torch.nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor, self.bias = factor, torch.nn.Parameter(torch.randn(columns))

    def forward(self, x):
        return x * self.factor + self.bias

def get_inputs():
    return [torch.randn(rows, columns)]

def get_init_inputs():
    return [1.5]
"""


def mcore(*words):
    command = [sys.executable, "-m", "launcher", words[0], "--json", *map(str, words[1:])]
    done = subprocess.run(command, cwd=HERE.parents[2], capture_output=True, text=True)
    return done.returncode, json.loads(done.stdout), done.stderr


@pytest.fixture(scope="module")
def answer(tmp_path_factory):
    """Where the benchmark keeps one, below its tasks."""
    top = tmp_path_factory.mktemp("benchmark")
    (top / "reference/math").mkdir(parents=True)
    (top / "output").mkdir()
    return top / "output/scale.txt"


def checked(answer, forward, sizes="4, 64", *options, task=TASK):
    answer.write_text((HERE / "scale.txt").read_text().replace(RIGHT, forward))
    (answer.parents[1] / "reference/math/scale.py").write_text(task.format(sizes=sizes))
    status, facts, _ = mcore("check", answer.parent, *options)
    (result,) = facts["operators"]
    assert status == (result["verdict"] not in ("pass", "unchecked"))
    return result


def line_of(site):
    return Path(site["file"]).read_text().splitlines()[site["line"] - 1]


def test_a_script_runs_on_the_npu_and_its_faults_are_found(answer):
    answer.write_text((HERE / "scale.txt").read_text())
    operator, glue, _ = extracted(solution_files.read(answer))
    script, extension = HERE / "script.py", f"custom_ops_lib={glue}"
    words = "--chip", "Ascend910B2", script, "--operator", operator, "--extension", extension
    status, facts, printed = mcore("run", *words)
    assert "the end" in printed and "there is no aclnnMuls" in printed
    assert (status, len(facts["launches"])) == (1, 5)
    found = [
        (finding["kind"], line_of(frame).rpartition("fault: ")[2])
        for finding in facts["findings"]
        for frame in finding["sites"][0]["stack"]
        if frame["file"] == str(script)
    ]
    kinds = re.findall(r"# fault: (\S+)", script.read_text())
    assert sorted(found) == sorted(zip(kinds, kinds))
    in_glue = [each["sites"][0] for each in facts["findings"] if each["kind"] == "host-memory"]
    assert [line_of(site).rpartition("// ")[2] for site in in_glue] == ["launch", "first"]


def test_a_right_solution_passes_on_a_huge_task_that_is_shrunk(answer):
    result = checked(answer, RIGHT, "1 << 20, 4096", "--budget", "1", "--timeout", "60")
    assert (result["verdict"], result["cases"]) == ("pass", 1)
    assert re.match(r"rows=\d+.* \(inputs \[\d+, \d+\]\)", result["shrunk"][0]["to"])
    assert result["remarks"] == ["torch's own operators ran too: add"]


@pytest.mark.parametrize(
    ("forward", "verdict", "reason"),
    [
        ("ops.scale(x, self.factor)", "wrong", "the result"),
        ("ops.by_torch(x, self.factor) + self.bias", "not-launched", "without launching"),
        ("(ops.scale(x, 1), x * self.factor + self.bias)[1]", "not-launched", "are not run"),
        (ON_THE_CPU, "not-launched", "are not run"),
        ("ops.scale(x.int(), 2)", "refused", "as (float32, float32)"),
        ("ops.built_in(x)", "unsupported", "aclnnMuls"),
        ("ops.first(x)", "findings", "the host touches GM"),
        ("ops.scale(x)", "findings", "the model raised TypeError"),
        ("ops.scale(x, 1).double()", "wrong", "is of torch.float64"),
        ("(", "build-error", "scale.txt:"),
    ],
)
def test_a_wrong_solution_gets_its_verdict(answer, forward, verdict, reason):
    result = checked(answer, forward)
    assert (result["verdict"], reason in result["reason"]) == (verdict, True), result["reason"]


def test_inputs_on_which_no_kernel_is_needed_prove_nothing(answer):
    result = checked(answer, "(ops.scale_into(x, x), x)[1]", task=TASK.replace(FORMULA, "x"))
    assert result["verdict"] == "unchecked" and "does nothing" in result["remarks"][0]


def test_an_overrun_is_found_although_the_result_is_right(answer):
    result = checked(answer, RIGHT, "3, 21")
    (error,) = (each for each in result["findings"] if each["severity"] == "error")
    assert (result["verdict"], result["matched"]) == ("findings", 1)
    assert line_of(error["sites"][0]).endswith("// store")


# Each of these builds glue of its own.

KERNEL = """
#include "kernel_operator.h"
extern "C" __global__ __mix__(1, 2) void put(GM_ADDR y, float value) {
#ifdef __DAV_VEC__
    if (AscendC::GetSubBlockIdx() == 0) *(__gm__ float*)y = value;
#endif
}
"""
GLUE = """
#include <torch/extension.h>
#include "torch_npu/csrc/core/npu/NPUStream.h"
at::Tensor filled(const at::Tensor& like) {
    at::Tensor y = at::empty({1}, like.options());
    const auto stream = c10_npu::getCurrentNPUStream().stream(false);
    y.record_stream(c10_npu::getCurrentNPUStream());
    %s;
    return y;
}
TORCH_LIBRARY(mine, m) { m.def("filled", &filled); }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("filled", &filled); }
"""
BY_STUB = '#include "aclrtlaunch_put.h"\n' + GLUE % (
    "ACLRT_LAUNCH_KERNEL(put)(1, stream, y.data_ptr(), 7)"
)
SETUP = """
from setuptools import setup
from torch_npu.utils.cpp_extension import NpuExtension
setup(ext_modules=[NpuExtension("package._C", ["one.asc"], define_macros=[("VALUE", "7")])])
"""
FORMS = {
    "one file": (
        {
            "one.asc": KERNEL + GLUE % "put<<<1, nullptr, stream>>>((GM_ADDR)y.data_ptr(), VALUE)",
            "setup.py": SETUP,
            "package/__init__.py": "",
        },
        "from package import _C as ours",
    ),
    "just in time": (
        {"glue.cpp": BY_STUB + "torch::OrderedDict<int, int> d;", "put.cpp": KERNEL},
        "from torch.utils.cpp_extension import load\n"
        "ours = load('ours', [f'{sys.path[0]}/glue.cpp', f'{sys.path[0]}/put.cpp'])",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_direct_launch_runs(form, tmp_path):
    files, importing = FORMS[form]
    calls = "assert ours.filled(x).item() == torch.ops.mine.filled(x).item() == 7"
    files = files | {"main.py": f"import sys, torch\n{importing}\nx = torch.ones(1).npu()\n{calls}"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    words = ["--extension", tmp_path] if "setup.py" in files else []
    words = words or ["--operator", HERE.parents[2] / "examples/rms_norm_custom"]
    status, facts, printed = mcore("run", *words, tmp_path / "main.py")
    assert (status, len(facts.get("launches", ()))) == (0, 2), printed


def test_a_direct_launch_solution_passes(tmp_path):
    model = "import torch, benchmark_ops\nclass New(torch.nn.Module):\n"
    model += "    def forward(self, x): return benchmark_ops.filled(x)"
    files = {"model.py": model, "kernel/put.cpp": KERNEL, "kernel/glue.cpp": BY_STUB}
    sources = [{"path": path, "content": text} for path, text in files.items()]
    solution = {"sources": sources, "entry": {"model": "model.py::New"}}
    (tmp_path / "seven.json").write_text(json.dumps(solution))
    task = "import torch\nclass Model(torch.nn.Module):\n    def forward(self, x): return x + 6\n"
    (tmp_path / "task.py").write_text(f"{task}def get_inputs(): return [torch.ones(1)]")
    status, facts, _ = mcore("check", tmp_path, "--reference", tmp_path / "task.py")
    assert (status, facts["operators"][0]["verdict"]) == (0, "pass"), facts
