import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mcore

USER_TESTS = """
import numpy as np
import pytest

import mcore
import mcore.asc as asc

pytestmark = pytest.mark.mcore(chip="910B3")
pids = set()


@asc.jit
def meet(skipper: int):
    if asc.get_block_idx() != skipper:
        asc.sync_all()


@pytest.mark.mcore(cores=(1, 2, "all"))
def test_counts(mcore_device, cores):
    assert mcore.current_device() is mcore_device
    assert mcore_device.chip.name == "Ascend910B3"
    pids.add(mcore_device.launch(meet, min(cores, 3), -1).pids[0])
    assert len(pids) == 1


def test_empty_holds_no_earlier_result(mcore_device):
    np.ones(9, np.float32), mcore_device.array(np.ones(9, np.float32))
    assert np.isnan([np.empty(9, np.float32), mcore_device.empty(9, np.float32)]).all()


def test_hang(mcore_device):
    meet[2](0)
"""

OTHER_TESTS = """
import sys

def test_nothing_heavy_is_loaded():
    assert {name for name in sys.modules if name.startswith(("mcore", "numpy"))} == {
        "mcore", "mcore.pytest_plugin"
    }
"""


def run_pytest(folder, source, *options):
    (folder / "test_user.py").write_text(source)
    root = str(Path(mcore.__file__).parents[1])
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-v", "-p", "mcore.pytest_plugin", *options],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": root, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    ).stdout


def test_core_counts_warm_workers_and_readable_findings_under_xdist(tmp_path):
    output = run_pytest(tmp_path, USER_TESTS, "-p", "xdist.plugin", "-n", "2", "--strict-markers")
    assert "1 failed, 4 passed" in output and "test_counts[40cores]" in output
    assert ">       meet[2](0)" in output and "error[deadlock]" in output
    assert "device.py" not in output


def test_the_command_line_chooses_the_core_counts(tmp_path):
    output = run_pytest(tmp_path, USER_TESTS, "--mcore-cores", "5,7", "--collect-only")
    assert "[5cores]" in output and "[7cores]" in output and "[1cores]" not in output


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--mcore-cores=1,x", "core counts are positive numbers or all"),
        ("--mcore-chip=910", "unknown chip"),
        ("--mcore-timeout=-1", "a timeout is a positive number"),
    ],
)
def test_a_bad_option_is_a_usage_error(tmp_path, option, cause):
    output = run_pytest(tmp_path, OTHER_TESTS, option)
    assert f"{option.partition('=')[0]}: {cause}" in output and "Traceback" not in output


@pytest.mark.parametrize(("setting", "cause"), [("cores=0", "positive"), ("chek='off'", "chek")])
def test_a_bad_marker_is_named(tmp_path, setting, cause):
    source = f"import pytest\n@pytest.mark.mcore({setting})\ndef test(mcore_device, cores): pass"
    assert re.search(f"bad mcore marker: .*{cause}", run_pytest(tmp_path, source))


def test_a_project_that_does_not_use_it_loads_nothing(tmp_path):
    assert "1 passed" in run_pytest(tmp_path, OTHER_TESTS)
