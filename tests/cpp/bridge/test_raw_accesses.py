"""Pointers, the C library's copies and atomics, on GM and UB."""

import re
from pathlib import Path

import numpy as np
import pytest

from mcore import cpp
from tests.kit import findings, kinds, source

FILE = Path(__file__).with_name("pointers.cpp")
X = np.arange(1, 65, dtype=np.int32)
BYTES = [0x07070707] * 8
STORES = {
    "tensor": [7] * 8,
    "raw store": [7],
    "memset": BYTES,
    "memcpy": X[:8].tolist(),
    "std::copy": X[:8].tolist(),
    "std::fill": BYTES,
    "returned struct": [2, 3, 1],
    "builtin": BYTES[:2],
    "atomic": [7],
}


@pytest.fixture(scope="module")
def kernel():
    return cpp.load(FILE)


@pytest.fixture
def run(a2, kernel):
    def run(key, y, x=X, n=0, blocks=1, **options):
        return findings(a2, kernel, blocks, y, x, n, key, **options)

    return run


def zeros(count=64):
    return np.zeros(count, np.int32)


def mark(finding):
    return source(finding.sites[0]).partition("// ")[2]


@pytest.mark.parametrize(("key", "name"), list(enumerate(STORES)), ids=list(STORES))
def test_a_store_arrives_races_and_stays_in_its_argument(a2, run, key, name):
    y = zeros()
    assert run(key, y, n=16) == []
    assert y[16:].tolist() == STORES[name] + [0] * (48 - len(STORES[name]))
    if name != "atomic":
        assert {f.kind for f in run(key, zeros(), blocks=2)} & {"core-race", "cache-line"}
    both = a2.array(np.r_[zeros(), X, zeros()])
    for y, n in (both[:64], 64), (both[128:], -64), (both[:64], 1 << 31):
        (finding,) = run(key, y, both[64:128], n)
        assert (finding.kind, finding.severity, mark(finding)) == ("out-of-bounds", "error", name)
        assert finding.message.endswith("of argument y")
    assert both.tolist() == np.r_[zeros(), X, zeros()].tolist()


@pytest.mark.parametrize(("key", "name"), [(9, "passed struct"), (10, "raw load")])
def test_a_load_past_its_argument_is_found_however_far(run, key, name):
    y = zeros()
    assert run(key, y, n=5) == [] and y[0] == X[6 if key == 9 else 5]
    for n in 64, 1 << 20:
        (finding,) = run(key, zeros(), n=n)
        assert (finding.kind, mark(finding)) == ("out-of-bounds", name)
        assert finding.message.endswith("past the end of argument x")


def test_copies_may_overlap_and_start_anywhere(run):
    x = np.random.default_rng(0).integers(0, 256, 256, np.uint8)
    expected = x.copy()
    expected[3:104] = x[:101]
    expected[130:207] = x[129:206]
    y = np.zeros_like(x)
    assert run(20, y, x) == []
    assert (y == expected).all()


def test_copies_in_ub_are_checked_like_elements(run):
    assert [finding.kind for finding in run(21, zeros())] == ["uninitialised"]
    assert kinds(run(22, zeros(), auto_sync=False)) == [("pipe-race", "error")]
    assert run(23, zeros(), n=63) == []
    assert [(f.kind, mark(f)) for f in run(23, zeros(), n=64)] == [("out-of-bounds", "element")]


def test_string_functions_work_only_on_the_kernels_own_memory(run):
    assert kinds(run(32, zeros())) == [("unsupported", "error")]
    y = zeros()
    assert run(33, y, n=1234) == [] and y[0] == 4


def test_a_global_variable_that_cores_would_share_is_refused(run):
    (finding,) = run(37, zeros())
    assert finding.kind == "unsupported" and "volatile global" in finding.message


def test_atomics_lose_no_update_and_race_only_with_plain_accesses(run):
    y = zeros()
    assert run(24, y, blocks=4) == []
    assert y[0] == 800
    assert {f.kind for f in run(24, zeros(), n=1, blocks=2)} & {"core-race", "cache-line"}
    y = zeros() + 3
    assert run(25, y) == []
    assert y[[0, 16, 17, 18, 19, 20]].tolist() == [-1, 0, 3, 1, 9, -1]


def test_waiting_for_an_atomic_counter_orders_cores(run):
    y = zeros(80)
    assert run(34, y, n=2, blocks=2) == [] and y[[48, 64]].tolist() == [6, 5]
    assert "core-race" in {finding.kind for finding in run(34, zeros(80), n=1, blocks=2)}


def test_arrays_that_overlap_keep_their_distance(run):
    y = zeros()
    assert run(26, y, y) == [] and y[:2].tolist() == [1, 0]
    assert run(26, y[:40], y[24:]) == [] and y[:2].tolist() == [0, 24]


def test_a_kernel_cannot_reach_the_hosts_memory_but_has_its_own(run):
    (finding,) = run(27, zeros(), n=X.ctypes.data)
    assert (finding.kind, mark(finding)) == ("host-memory", "host")
    y = zeros()
    assert run(28, y, n=9) == [] and y[0] == 9


def test_a_list_of_arrays_is_a_list_of_tensors(run):
    tensors = [np.zeros((1, 8), np.int32), *[X.reshape(2, 32).copy() for _ in range(99)]]
    y = zeros()
    assert run(29, y, tensors) == []
    assert (tensors[0] == 100 * 100 + 32).all() and y[0] == X[1]
    (finding,) = run(29, y, tensors, n=256)
    assert finding.message.endswith("past the end of argument x[0]")
    with pytest.raises(TypeError, match=re.escape("x[1] must be an array, not int")):
        run(29, y, [X, 1])


def test_a_pointer_in_gm_leads_to_its_array(a2, run):
    table, target = a2.array(zeros(2)), a2.array(zeros())
    assert run(30, table, target) == []
    assert run(26, zeros(), zeros()) == []
    assert run(31, table, target) == []
    assert target[[7, 8, 24]].tolist() == [0, 7, 8]
    assert run(31, np.array([target.ctypes.data + 128], np.uint64), target) == []
    assert target[[31, 32, 48]].tolist() == [0, 7, 8]


def test_an_edited_file_is_read_again_whatever_its_comments_encoding(a2, tmp_path):
    path, kernels = tmp_path / "k.cpp", []
    for comment in "越界 mcore: x // mcore: ignore[out-of-bounds]", "越界":
        text = f"// 注释\n__global__ void k(GM_ADDR y) {{\n  y[0] = y[8];  // {comment}\n}}"
        path.write_bytes(text.encode("gbk"))
        kernels.append(cpp.load(path))
    (finding,) = findings(a2, kernels[1], 1, zeros(1))
    assert "k.cpp:3   y[0] = y[8];  // 越界" in str(finding)
    assert findings(a2, kernels[0], 1, zeros(1)) == []


def test_a_copy_of_gm_may_include_unwritten_bytes_but_not_only_those(a2, run):
    x, key = a2.empty(64, np.int32), list(STORES).index("memcpy")
    assert [(f.kind, mark(f)) for f in run(key, zeros(), x)] == [("uninitialised", "memcpy")]
    x[0] = 1
    assert run(key, zeros(), x) == []


ARRAY_LOADS = ["load", "load into a member", "load of a constant", "condition", "index of a store"]
ARRAY_LOADS += ["load into braces", "load in a macro", "load of a last member"]
ARRAY_STORES = ["store", "store of a member", "sum", "increment", "store to a field"]
ARRAY_STORES += ["prefix increment", "update by a call", "store in a macro"]
ARRAY_STORES += ["store over two lines", "store to a last member"]


@pytest.mark.parametrize(("key", "name"), list(enumerate(ARRAY_LOADS + ARRAY_STORES, 40)))
def test_an_index_outside_the_kernels_own_array_is_an_error_in_a_store(run, key, name):
    severity = "error" if name in ARRAY_STORES else "warning"
    assert run(key, zeros(), n=3) == []
    for n in 4, -1:
        finding = min(run(key, zeros(), n=n), key=lambda each: each.severity != "error")
        assert (finding.kind, finding.severity, mark(finding)) == ("out-of-bounds", severity, name)
        assert finding.detail.startswith(f"the index is {n}, ") and "[4]" in finding.detail


def test_a_member_of_one_element_may_stand_for_a_longer_array(run):
    y = zeros()
    assert run(58, y, n=5) == [] and y[6] == 7
    assert [(f.severity, mark(f)) for f in run(59, zeros(), n=1)] == [("error", "array of one")]
