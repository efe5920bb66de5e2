"""Chunk state against float64."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels.mamba2_chunk_state import OPERATOR, mamba2_chunk_state
from mcore.testing import Mismatch, assert_close

UNIT = OPERATOR.case("one_unit")


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(name, marks=[pytest.mark.soak] * (case["size"] != "small"))
        for name, case in OPERATOR.cases.items()
    ],
)
def test_named_case(a2, case):
    OPERATOR.check(case, cores=2 if OPERATOR.cases[case]["size"] == "small" else 24, device=a2)


@pytest.mark.parametrize(
    "changes",
    [
        {"P": 128},
        {"P": 32},
        {"N": 32},
        {"H": 12},
        {"L": 64},
        {"L": 384},
        {"H": 24, "G": 2},
        {"L": 1, "H": 1, "N": 1, "P": 1},
        {"L": 3, "N": 65, "C": 5},
        {"L": 2, "N": 1, "H": 2, "P": 32800},
    ],
    ids=str,
)
def test_shapes_that_fixed_tiles_get_wrong(a2, changes):
    OPERATOR.check(UNIT | changes, cores=2, device=a2)


@settings(max_examples=10)
@given(OPERATOR.strategy(), st.integers(1, 3), st.booleans())
def test_random_case(a2, a5, case, cores, on_950):
    OPERATOR.check(case, cores=cores, device=a5 if on_950 else a2)


def test_24_blocks_are_72_processes(a2):
    with a2.recording() as reports:
        OPERATOR.check(UNIT | {"C": 30, "L": 8, "H": 1}, cores=24, device=a2)
    assert len(set(reports[0].pids)) == 72


def test_the_definition_by_plain_loops(a2):
    inputs = OPERATOR.draw({"B": 1, "C": 1, "L": 5, "H": 4, "G": 2, "N": 3, "P": 2})
    dtout, dacs, bt, xt = (array[0, 0].astype(float) for array in inputs.values())
    expected = np.zeros((1, 1, 4, 3, 2))
    for h, n, p, token in np.ndindex(4, 3, 2, 5):
        w = math.exp(dacs[4, h] - dacs[token, h]) * dtout[token, h]
        expected[0, 0, h, n, p] += float(np.float16(bt[token, h // 2, n] * w)) * xt[token, h, p]
    np.testing.assert_allclose(OPERATOR.reference(**inputs), expected, rtol=1e-12)
    np.testing.assert_allclose(mamba2_chunk_state(**inputs, cores=1, device=a2), expected, 1e-5)


def test_the_tolerance_notices_a_missing_rounding_to_float16():
    inputs = OPERATOR.draw(UNIT)
    dtout, dacs, bt, xt = (array[0, 0].astype(float) for array in inputs.values())
    unrounded = np.einsum("ln,lh,lhp->hnp", bt[:, 0], np.exp(dacs[-1] - dacs) * dtout, xt)
    expected = OPERATOR.reference(**inputs)
    rtol, atol = OPERATOR.tolerance(**inputs, expected=expected)
    with pytest.raises(Mismatch):
        assert_close(unrounded[None, None], expected, rtol=rtol, atol=atol)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("bt", lambda bt: bt.repeat(3, 3), "3 groups of bt must divide the 8 heads"),
        ("bt", lambda bt: bt.astype("f4"), "bt must be float16"),
        ("xt", lambda xt: xt[:, :, 1:], r"xt has the axes \[B, C, L, H, P\]"),
        ("dtout", lambda dtout: dtout[0], "dtout has the axes"),
        ("xt", lambda xt: xt[..., :0], "no axis may be empty"),
        ("cores", lambda _: 25, "1 to 24"),
    ],
)
def test_refusals(a2, name, change, words):
    inputs = OPERATOR.draw(UNIT)
    with pytest.raises((TypeError, ValueError), match=words):
        mamba2_chunk_state(**inputs | {name: change(inputs.get(name))}, device=a2)
