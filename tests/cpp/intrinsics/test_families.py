"""Each family of the compiler's intrinsics, against numpy."""

from pathlib import Path

import numpy as np
import pytest

import mcore
from mcore import cpp

SOURCE = Path(__file__).with_name("families.cpp")
X = np.random.default_rng(0).integers(-400, 400, 512).astype(np.float32) / 4
ROWS = X.reshape(8, 64)


@pytest.fixture(scope="module")
def families():
    return cpp.load(SOURCE, auto_sync=False)


VECTOR = {
    "strides": (ROWS[[0, 2]] + ROWS[1]).ravel(),
    "bit mask": (3 * ROWS[:2] * np.isin(np.arange(64), [0, 2])).ravel(),
    "counter mode": abs(X[:100]),
    "an argument is cut to its width": 2 * ROWS[0],
    "casts": np.floor(X),
    "repeat reductions": [*ROWS.sum(1), *ROWS.max(1)],
    "block reductions": X.reshape(-1, 8).min(1),
    "accumulator": [X[:300].sum()],
    "select by the register": np.maximum(ROWS[0], ROWS[1]),
    "select by an address": np.minimum(X, 0),
    "packing": [*X[1:128:2], 64],
    "gather": ROWS[1, ::-1],
    "broadcast": X[:16].repeat(8),
    "address registers": X[:128].reshape(16, 8).T.ravel(),
    "sorting": np.stack([np.sort(X[:128])[::-1], np.zeros(128)], 1).ravel(),
    "padded copy": [1, *X[1:6], 1, 1, 1, *X[7:12], 1, 1],
    "shared masks": [*X[:2] + 1, *[0] * 6, *X[:3] + 2],
    "wrapping casts": [7] * 64,
    "scalars": [3, 4, 63, 3],
    "atomics": X + 1,
    "overlap within a repeat": X[0] + np.r_[X[1:8].repeat(8), X[64:72]],
    "the clock": [1],
    "a pool's destructor waits for its buffers": abs(ROWS[0]),
}


@pytest.mark.parametrize(("which", "name"), [*enumerate(VECTOR)])
def test_vector_core(a2, families, which, name):
    wanted = np.zeros(512, np.float32)
    wanted[: len(VECTOR[name])] = VECTOR[name]
    report = a2.launch(families, 1, X, y := np.ones(512, np.float32), 0, which)
    np.testing.assert_array_equal(y, wanted)
    assert not report.findings


A, B = np.random.default_rng(1).integers(-4, 5, (2, 16, 16)).astype(np.float16)
BIAS = np.arange(16, dtype=np.float32)
SHIFTED = np.pad(A.reshape(4, 4, 16), [(0, 0), (1, 0), (0, 0)])[:, :4].reshape(16, 16)
IN_PAD = np.arange(16)[:, None] % 4 == 0
CUBE = {
    "product": (1, 0, A @ B),
    "bias in the pointer's high half": (1, 1, A @ B + BIAS),
    "fill": (1, 2, np.full((16, 16), 2) @ B),
    "img2col": (1, 3, SHIFTED @ B),
    "relu": (1, 4, np.maximum(A @ B, 0)),
    "padding that keeps its type": (1, 5, (SHIFTED + 2.125 * IN_PAD) @ B),
    "cross-core flag": (2, 0, 2 * A @ B),
}


@pytest.mark.parametrize("name", CUBE)
def test_cube_core(a2, families, name):
    unit, which, wanted = CUBE[name]
    x = np.concatenate([each.ravel().view(np.uint8) for each in (A, B, BIAS)])
    report = a2.launch(families, 1, x, y := np.zeros((16, 16), np.float32), unit, which)
    np.testing.assert_array_equal(y, wanted)
    assert not report.findings


@pytest.mark.parametrize(
    ("which", "kind", "remark"),
    [
        (100, "pipe-race", "unordered"),
        (101, "out-of-bounds", "overrun"),
        (102, "out-of-bounds", "array"),
    ],
)
def test_a_bug_is_found_at_its_line(a2, families, which, kind, remark):
    with pytest.raises(mcore.KernelError) as raised:
        a2.launch(families, 1, X, np.zeros_like(X), 0, which)
    (finding,) = raised.value.findings
    line = SOURCE.read_text().splitlines()[finding.sites[0].stack[0].line - 1]
    assert (finding.kind, line.rpartition("// ")[2]) == (kind, remark)


@pytest.mark.parametrize(("which", "what"), [(103, "set_lpcnt"), (104, "this form of vadd")])
def test_what_is_not_emulated_builds_and_is_refused(a2, families, which, what):
    with pytest.raises(mcore.KernelError, match=rf"unsupported\]: {what} is not emulated"):
        a2.launch(families, 1, X, np.zeros_like(X), 0, which)
