"""Against published measurements."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def calibrate(*rows):
    command = [sys.executable, ROOT / "scripts" / "calibrate.py", *rows]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_some_quick_rows_meet_the_target():
    assert "cannbot" in calibrate("a2-bank-*", "a2-copy-l1-[2-7]", "a3-add4-?", "a3-div-1")


@pytest.mark.soak
def test_every_row_meets_the_target():
    assert "of 73 within" in calibrate()
