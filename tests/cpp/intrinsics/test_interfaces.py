"""The C API over the intrinsics, and sources that bring a library of their own."""

import json
from pathlib import Path

import numpy as np
import pytest

from launcher.__main__ import main
from mcore import cpp
from tests.kit import findings, source

HERE = Path(__file__).parent
BARE_RUN = ["run", str(HERE / "own_library.cpp"), "-I", str(HERE / "library"), "--bare"]
BARE_RUN += ["-D__DAV_VEC__"]
X = np.random.default_rng(0).uniform(1, 2, 512).astype(np.float32)


@pytest.fixture(scope="module")
def through_halves():
    return cpp.load(HERE / "c_api.asc", auto_sync=False)


def test_the_c_api_computes(a2, through_halves):
    a2.launch(through_halves, 2, X, y := np.zeros(64, np.float32), True)
    truncated = ((X + X).view(np.uint32) & ~np.uint32(0x1FFF)).view(np.float32)
    np.testing.assert_array_equal(y, truncated.reshape(-1, 8).max(1) - 1)


def test_the_c_api_is_checked(a2, through_halves):
    (finding,) = findings(a2, through_halves, 2, X, np.zeros(64, np.float32), False)
    assert finding.kind == "pipe-race"
    assert any(source(site).endswith("needs the load") for site in finding.sites)


def test_a_bare_kernel_uses_its_own_header(a2):
    kernel = cpp.load(
        HERE / "own_library.cpp", include=HERE / "library", defines=["__DAV_VEC__"], bare=True
    )
    a2.launch(kernel, 1, X[:64], y := np.zeros(64, np.float32), 10)
    np.testing.assert_array_equal(y, [*2 * X[:10], *X[10:64]])


def test_a_bare_run_says_what_it_leaves_out(capfd):
    assert main([*BARE_RUN, "--zero-gm", "--json"]) == 0
    out, err = capfd.readouterr()
    assert "the states of queues" in json.loads(out)["not_checked"]
    assert "the states of queues" in err


def test_new_gm_holds_zeros_only_if_asked():
    assert (main(BARE_RUN), main([*BARE_RUN, "--zero-gm"])) == (1, 0)


def test_the_950s_c_api_multiplies_with_a_bias(a5):
    kernel = cpp.load(HERE / "c_api_950.asc", chip=a5.chip, auto_sync=False)
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 16, 16)).astype(np.float16)
    bias, c = X[:16].round(), np.zeros((16, 16), np.float32)
    assert not a5.launch(kernel, 1, a, b, bias, c, True).findings
    np.testing.assert_array_equal(c, a @ b.T + bias)
    assert [each.kind for each in findings(a5, kernel, 1, a, b, bias, c, False)] == ["pipe-race"]
