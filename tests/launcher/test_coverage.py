"""The lines and tiling keys that no case reached."""

import json
from pathlib import Path

import numpy as np

import mcore
import mcore.asc as asc
from mcore.findings import Frame
from tests.kit import ub
from tests.testing.wrong_ops import run_chain

ROOT = Path(__file__).parents[2]
OPERATOR = """
import numpy as np
import mcore
import mcore.asc as asc
from tests.kit import gm, ub

def unused(tile):
    asc.exp(tile, tile, 64)

def negate(tile):
    asc.muls(
        tile, tile, -1.0, 64
    )

@asc.jit
def kernel(x, y, size: int, negates: int):
    asc.data_copy(ub(), gm(x), 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    if negates:
        negate(ub())
        negate(ub())
    if size % 64:
        asc.abs(ub(), ub(), 64)
        asc.relu(ub(), ub(), 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(gm(y), ub(), 64)

def run(x, negates=0):
    kernel[1](x, y := np.empty_like(x), x.size, negates)
    return y

OPERATOR = mcore.Operator(run, lambda x: x, {"row": {"shape": (64,)}}, tunables={"negates": (0, 1)})
"""


def test_one_case_and_many(command, tmp_path):
    (tmp_path / "op.py").write_text(OPERATOR)
    assert "reached" not in command("--op", "op.py").out
    coverage = json.loads(command("--op", "op.py", "--coverage", "--json").out)["coverage"]
    assert (coverage["lines"], [each["line"] for each in coverage["missed_lines"]]) == (
        7,
        [11, 23, 24],
    )
    status, out, _ = command("stress", "--op", "op.py", "--cases", 12, "--jobs", 1)
    assert status == 0 and "reached 5 of 7 lines" in out and "never ran: op.py:23-24 " in out


def test_a_device_gathers_over_launches():
    x = np.ones((2, 64), np.float32)
    with mcore.Device(coverage=True) as device:
        run_chain(x)
        assert Frame(*device.coverage.missed[-1], "").source.endswith("# overflow")
        run_chain(x * 1e-5, "overflow")
        assert not device.coverage.missed


STEPS = {"negate": lambda tile: asc.muls(tile, tile, -1.0, 64)}  # in a table


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_1)
def indirect(choice: int):
    asc.duplicate(ub(), 1.0, 64)
    if choice:
        STEPS["negate"](ub())
        combine = asc.add if choice > 1 else asc.sub
        combine(ub(), ub(), ub(), 64)  # in a variable
    if asc.ascend_is_aic():
        asc.abs(ub(), ub(), 64)  # skipped by the cube core


def test_lines_that_only_seem_to_run_or_to_hold_no_instruction():
    with mcore.Device(coverage=True) as device:
        device.launch(indirect, 1, 0)
    marks = [Frame(*line, "").source.partition("# ")[2] for line in device.coverage.missed]
    assert marks == ["in a table", "in a variable", "skipped by the cube core"]


def test_tiling_keys(command, build_cache):
    project = ROOT / "examples/rms_norm_custom"
    status, out, _ = command("--op", project, "--cores", 2, "--coverage")
    assert status == 0 and "1 of 2 tiling keys" in out and "never ran" not in out
