"""Calls and declarations that look alike and mean different things."""

from pathlib import Path

import numpy as np
import pytest

import mcore
from mcore import cpp

SOURCE = Path(__file__).with_name("spellings.asc")
X = np.arange(1, 513, dtype=np.float32)
RESULTS = {
    "fractals": X.reshape(4, 128)[[1, 3]].ravel(),
    "bursts": np.r_[X[:8], X[16:24], X[:16]],
    "whole_scale": [10] * 8,
    "aligned": [0, 256, 512, *X[3:8]],
    "names": [3, 5, 4, 1, -8],
    "chosen_by_type": [1, 2],
}


@pytest.mark.parametrize("name", RESULTS)
def test_results(a2, name):
    report = a2.launch(cpp.load(SOURCE, name), 1, X, y := np.zeros_like(X))
    np.testing.assert_array_equal(np.trim_zeros(y, "b"), RESULTS[name])
    assert not report.findings


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("one_turn_too_many", "(?s)256 bytes past the end.*the array tile"),
        ("not_in_ub", "a pointer that is not into UB"),
        ("ub_taken_for_gm", "an overload by a pointer's address space"),
        ("gm_taken_for_ub", "an overload by a pointer's address space"),
        ("padded", "PAD_MODE1 is not emulated"),
        ("extreme", "get_max_min_cnt is not emulated"),
    ],
)
def test_errors(a2, name, message):
    with pytest.raises(mcore.KernelError, match=message):
        a2.launch(cpp.load(SOURCE, name), 1, X, np.zeros_like(X))
