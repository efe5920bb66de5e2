"""Scripts that know nothing of mcore, run by the command and by pytest."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

KERNEL = """
import asc
import asc.lib.runtime as rt
from asc.language.core.dtype import KnownTypes
from asc.language.core.struct import Field, Struct
from asc.lib.runtime.support import DeviceInfoType, DeviceModuleType
from asc.runtime import config

class Sizes(Struct):
    count = Field(dtype=KnownTypes.int32)

@asc.jit(always_compile=True)
def kernel(x: asc.GlobalAddress, sizes: Sizes):
    gm = asc.GlobalTensor()
    gm.set_global_buffer(x)
    local = asc.LocalTensorAuto(x.dtype, 64)
    asc.duplicate(local, max(7, 0), 64)
    asc.data_copy(gm, local, sizes.count)

def fill(x, count):
    kernel[1, rt.current_stream()](x, Sizes(count=count))
    return rt.device_info(DeviceModuleType.RT_MODULE_TYPE_AICORE, DeviceInfoType.INFO_TYPE_CORE_NUM)
"""
SCRIPT = """
import sys
import numpy as np
from ops import config, fill

config.set_platform(config.Backend.Model, config.Platform.Ascend910_9362)
x = np.zeros(32, np.float32)
for _ in range(2):
    cores = fill(x, int(sys.argv[1]))
print(sys.argv[2:], x.sum(), cores, "torch" in sys.modules)
assert "fail" not in sys.argv, "wrong numbers"
"""
TORCH = """
import torch
import torch_npu
from ops import fill

torch.npu.set_device(0)
x = torch.zeros(8, device="npu:0")
tensors = x, torch.ones(8).npu(), x.to("npu") + 1, torch.ones(8, device=torch.device("npu", 0))
for each in tensors:
    fill(each, 8)
torch_npu.npu.synchronize()
print([int(each.sum()) for each in tensors], torch.npu.get_device_properties(0).vector_core_num)
"""


@pytest.fixture
def python(tmp_path):
    files = {"ops.py": KERNEL, "main.py": SCRIPT, "npu.py": TORCH, "conftest.py": "import asc"}
    files["test_it.py"] = "import numpy, ops\ndef test_it(): ops.fill(numpy.zeros(8, 'f4'), 16)"
    files["broken.py"] = "def f(:"
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"

    def run(words):
        command = [sys.executable, "-m", *words.split()]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


def test_a_script_gets_its_arguments_and_its_platform_and_each_warning_once(python):
    done = python("launcher run --profile main.py 32 --check -v")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("['--check', '-v'] 224.0 20 False\n")
    assert "on Ascend910_9362" in done.stdout and "for 2 launches" in done.stdout
    assert done.stderr.count("warning[portability]: pyasc refuses the built-in max") == 1


def test_an_error_finding_fails_the_run_at_the_users_lines(python):
    done = python("launcher run --no-portable main.py 40")
    assert done.returncode == 1
    assert "error[out-of-bounds]" in done.stderr and "ops.py:18" in done.stderr
    assert done.stderr.endswith("mcore: the launch at ops.py:21 failed\n")
    assert "Traceback" not in done.stderr and "portability" not in done.stderr


def test_json_is_alone_on_standard_output_and_the_scripts_failure_counts(python):
    done = python("launcher run --json --check warn --chip 910b2 main.py 40 fail")
    facts = json.loads(done.stdout)
    assert (done.returncode, facts["ok"]) == (1, False)
    assert [launch["chip"] for launch in facts["launches"]] == ["Ascend910B2"] * 2
    assert [finding["kind"] for finding in facts["findings"]] == ["out-of-bounds", "portability"]
    assert "224.0 24" in done.stderr and "AssertionError: wrong numbers" in done.stderr
    assert "runpy" not in done.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "give the program"),
        ("absent.py", "No such file"),
        ("broken.py", "1: SyntaxError"),
        ("--no-arithmetic --trap-nan main.py", "takes no --trap-nan"),
    ],
)
def test_bad_usage_is_one_line(python, words, cause):
    done = python(f"launcher run {words}")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr


def test_a_script_saved_as_utf16_is_named(python, tmp_path):
    (script := tmp_path / "wide.py").write_text("print(1)", encoding="utf-16")
    done = python(f"launcher run {script}")
    assert done.returncode == 2
    assert f"{script} is not UTF-8 text" in done.stderr


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
def test_npu_tensors_live_on_the_cpu(python):
    done = python("launcher run --no-portable npu.py")
    assert done.stdout == "[56, 56, 56, 56] 48\n", done.stderr


@pytest.mark.parametrize(("option", "status"), [("--asc", 1), ("--asc-check=warn", 0)])
def test_pytest_runs_a_pyasc_projects_tests(python, option, status):
    done = python(f"pytest -p mcore.pytest_plugin {option}")
    assert done.returncode == status and "[out-of-bounds]" in done.stdout


SWITCHES = """
import asc, numpy as np

@asc.jit
def kernel(y):
    gm, tile = asc.GlobalTensor(), asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 8)
    gm.set_global_buffer(y)
    asc.duplicate(tile, 1.0, 8)
    asc.adds(tile, tile, 1.0, 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.set_atomic_add(asc.float32)
    asc.data_copy(gm, tile, 8)
    asc.set_atomic_none()

kernel[3](np.zeros(8, np.float32))
"""


@pytest.mark.parametrize(
    ("switches", "status", "kinds"),
    [
        ("", 0, []),
        ("--no-auto-sync", 1, ["pipe-race"]),
        ("--deterministic --no-auto-sync --check warn", 0, ["pipe-race", "nondeterministic"]),
    ],
)
def test_switches_that_check_more(python, tmp_path, switches, status, kinds):
    (tmp_path / "switches.py").write_text(SWITCHES)
    done = python(f"launcher run --json {switches} switches.py")
    found = [(each["kind"], each["severity"]) for each in json.loads(done.stdout)["findings"]]
    assert (done.returncode, found) == (status, [(kind, "error") for kind in kinds])


def test_a_script_s_empty_arrays_are_unwritten(python, tmp_path):
    spellings = ["np.empty(8, 'f4')"]
    spellings += ["__import__('torch').empty(8, device='npu')"] * bool(find_spec("torch"))
    for spelling in spellings:
        (tmp_path / "fresh.py").write_text(SWITCHES.replace("np.zeros(8, np.float32)", spelling))
        assert "an atomic combines its values with GM" in python("launcher run fresh.py").stderr
