import os
import re
import runpy
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[2]
SCRIPT = runpy.run_path(str(ROOT / "scripts" / "type_stubs.py"))

KERNEL = """
import numpy as np
import mcore.asc as asc
from mcore.operands.scalars import Scalar

def kernel(
    x: asc.LocalTensor, gm: asc.GlobalTensor, typed: Scalar, constant: asc.ConstExpr[int]
) -> None:
    strides, words = asc.BinaryRepeatParams(), [1, 0]
"""
RIGHT = [
    "asc.add(x, x, x, 64)",
    "asc.add(x, x, x, typed)",
    "asc.add(x, x, x, np.int32(64))",
    "asc.add(x, x, x, constant * 2 + asc.get_block_idx())",
    "asc.add(dst=x, src0=x, src1=x, count=constant, is_set_mask=0)",
    "asc.add(x, x, x, words, 1, strides)",
    "asc.add(x, x, x, mask=(1, typed), repeat_times=1, repeat_params=strides)",
    "asc.muls(x, x, 2, 64)",
    "asc.muls(x, x, np.float16(2), 64)",
    "asc.muls(x, x, gm.get_value(0), 64)",
    "asc.cast(x, x, asc.RoundMode.CAST_RINT, 64)",
    "asc.data_copy(x, gm[8:], 64)",
    "asc.data_copy(gm, x, asc.DataCopyParams(1, 8, 0, 0))",
    "asc.set_pad_value(0)",
    "asc.adv.sin(x, x)",
    "asc.adv.sin(x, x, temp_buffer=x, count=64)",
    "asc.adv.power(x, x, 2)",
    "asc.adv.init_global_memory(gm, 64, 0.5)",
]
WRONG = [
    "asc.add(x, x, x)",
    "asc.add(x, x, x, 0.5)",
    "asc.add(x, x, gm, 64)",
    "asc.add(x, x, x, cuont=64)",
    "asc.add(x, x, x, [0.5, 0], 1, strides)",
    "asc.add(x, x, x, 64, 1, asc.UnaryRepeatParams())",
    "asc.muls(x, x, x, 64)",
    "asc.cast(x, x, asc.CMPMODE.LT, 64)",
    "asc.data_copy(x, gm, asc.DataCopyExtParams())",
    "asc.set_pad_value(x)",
    "asc.adv.sin(x, gm)",
    "asc.adv.sine(x, x)",
]


@pytest.mark.parametrize("package", SCRIPT["PACKAGES"])
def test_the_stub_is_current_and_has_every_name(package):
    text = SCRIPT["path"](package).read_text()
    assert text == SCRIPT["stub"](package), "run python scripts/type_stubs.py"
    values = vars(import_module(package)).items()
    public = {name for name, value in values if name[0] != "_" and type(value) is not ModuleType}
    assert public <= set(re.findall(r"(?:^def| as) (\w+)", text, re.MULTILINE))


def test_mypy_accepts_right_calls_and_rejects_wrong_ones(tmp_path):
    lines = [*KERNEL.splitlines(), *(f"    {call}" for call in RIGHT + WRONG)]
    (tmp_path / "kernel.py").write_text("\n".join(lines))
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "kernel.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    numbers = set(map(int, re.findall(r"kernel\.py:(\d+): error", done.stdout)))
    assert [lines[number - 1].strip() for number in sorted(numbers)] == WRONG, done.stderr
