"""A pointer is held to the array or buffer that it came from, wherever it lands."""

from pathlib import Path

import numpy as np
import pytest

import mcore
from mcore import cpp

SOURCE = Path(__file__).with_name("neighbours.cpp")
OWNERS = ["the array first", "the array second", "TBuf.*:9", "TBuf.*:9"]


@pytest.mark.parametrize("way", ["intrinsic", "scalar", "inner copy"])
@pytest.mark.parametrize(("owner", "step"), [(0, 64), (1, -64), (2, 64), (3, -64)])
def test_in_ub(a2, way, owner, step):
    kernel, y = cpp.load(SOURCE, "in_ub"), np.ones(64, np.float32)
    number = 4 * ["intrinsic", "scalar", "inner copy"].index(way) + owner
    assert not a2.launch(kernel, 1, y, number, 0).findings
    assert (y == 1).all()
    with pytest.raises(mcore.KernelError, match=OWNERS[owner]) as raised:
        a2.launch(kernel, 1, y, number, step)
    assert raised.value.findings[0].kind == "out-of-bounds"


def test_in_l1(a2):
    kernel, y = cpp.load(SOURCE, "in_l1"), np.ones(64, np.float32)
    assert not a2.launch(kernel, 1, y, 0).findings
    with pytest.raises(mcore.KernelError, match=r"(?s)256 bytes past the end.*the array first"):
        a2.launch(kernel, 1, y, 64)


def test_a_kernel_sees_only_the_chips_addresses(a2):
    y = np.zeros((32, 3), np.int64)
    assert not a2.launch(cpp.load(SOURCE, "addresses"), 1, y).findings
    assert np.count_nonzero(y[:, 2]) == SOURCE.read_text().count("    GIVES(")
    assert not {line: (got, expected) for expected, got, line in y.tolist() if got != expected}
