"""The trail of a wrong element, against values worked out by hand."""

import json
import warnings

import numpy as np
import pytest

import mcore
import mcore.asc as asc
import mcore.cpp
from mcore.testing import Mismatch
from tests.kit import gm, source, ub
from tests.runtime.test_debugger import ENV, leave, say, terminal
from tests.testing.wrong_ops import ADD, CHAIN, ROWS, fence, inputs

OPS = "tests/testing/wrong_ops.py"


def trail_of(operator, device, **case):
    with (
        pytest.raises(Mismatch) as raised,
        warnings.catch_warnings(action="ignore", category=mcore.KernelWarning),
    ):
        operator.check(ROWS["rows"] | case, device=device)
    assert str(raised.value.trail) in str(raised.value)
    return raised.value.trail


def rows(trail):
    steps = json.loads(json.dumps(trail.as_json()))["steps"]
    return [(s["core"], s["instruction"], s["value"], *s["sources"]) for s in steps]


def test_a_value_is_followed_through_another_core_and_a_loop_to_its_input(a2):
    trail = trail_of(CHAIN, a2)
    result, scale = str(np.float32(136) * np.float32(1 / 240)), str(np.float32(1 / 240))
    assert trail.element == "y[1, 3]" and not (trail.origins or trail.remark)
    assert rows(trail) == [
        ("AIV 0", "data_copy", result, "#2"),
        ("AIV 0", "muls", result, "#3", f"{scale} after #8"),
        ("AIV 0", "data_copy", "136.0", "#4"),
        ("AIV 1", "data_copy", "136.0", "#5"),
        ("AIV 1", "muls", "136.0", "#6", "2.0"),
        ("AIV 1", "adds", "68.0", "68.0 from #7 via 49 more", "0.0"),
        ("AIV 1", "data_copy", "68.0", "x[1, 3]"),
        ("AIV 0", "get_value", "240.0", "#9"),
        ("AIV 0", "whole_reduce_max", "240.0", "#10 and others"),
        ("AIV 0", "data_copy", "240.0", "#11"),
        ("AIV 1", "data_copy", "240.0", "#12"),
        ("AIV 1", "muls", "240.0", "#13", "2.0"),
        ("AIV 1", "adds", "120.0", "120.0 from #14 via 49 more", "0.0"),
        ("AIV 1", "data_copy", "120.0", "x[1, 55]"),
    ]
    assert source(trail.culprit.site).endswith("# scale")


def test_a_value_is_followed_into_an_earlier_launch(a2):
    found = rows(trail_of(CHAIN, a2, fault="twice"))
    assert found[6][3] == "#8" and found[13][2:] == ("68.0", "x[1, 3]")


@pytest.mark.parametrize(
    ("fault", "line", "text"),
    [
        ("overflow", "# overflow", "the infinity first arose from finite values"),
        ("short", "# reload", "the NaN is what workspace[0, 56] holds if nothing writes it"),
        ("zero", "# scale", "the infinity is a scalar from the kernel's own code"),
    ],
)
def test_where_a_nan_first_arose(a2, fault, line, text):
    trail = trail_of(CHAIN, a2, fault=fault)
    assert source(trail.culprit.site).endswith(line) and trail.origins[-1][1].startswith(text)


def test_the_trap_sees_an_infinite_scalar_times_zero():
    with mcore.Device(trap_nan=True) as device, pytest.raises(mcore.KernelError) as raised:
        CHAIN.check(ROWS["rows"] | {"fault": "zero"}, device=device)
    (finding,) = raised.value.findings
    assert source(finding.sites[0]).endswith("# scale") and "operand is inf" in finding.message


@asc.jit
def column_sums(x, y):
    asc.data_copy(ub(), gm(x)[64 * asc.get_block_idx() :], 64)
    fence()
    asc.set_atomic_add(asc.float32)
    asc.data_copy(gm(y), ub(), 64)
    asc.set_atomic_none()


def test_every_atomic_is_a_step(a2):
    def run(x):
        column_sums[2](x, y := np.full(64, 1000, np.float32))
        return y

    trail = trail_of(mcore.Operator(run, lambda x: x.sum(0), ROWS, inputs=inputs), a2)
    sources = {each for row in rows(trail) for each in row[3:] if "[" in each}
    assert sources == {"y[0]", "x[0, 0]", "x[1, 0]"} and rows(trail)[0][2] == "1066.0"


@asc.jit
def by_elements(x, y):
    for at in range(128):
        gm(y).set_value(at, 3 * gm(x).get_value(at))


def test_a_scalar_store_leads_to_the_read_before_it(a2):
    def run(x):
        by_elements[1](x, y := np.empty_like(x))
        return y

    operator = mcore.Operator(run, lambda x: x * np.where(x == 70, 2, 3), ROWS, inputs=inputs)
    trail = trail_of(operator, a2)
    assert "maybe from other reads" in trail.links[0].remark
    assert [row[1:] for row in rows(trail)] == [
        ("set_value", "210.0", "210.0 after #2"),
        ("get_value", "70.0", "x[1, 5]"),
    ]


@asc.jit
def centred(x, y):
    """The sum becomes a mean, and the first element is used as it is."""
    row, total, work = ub(count=128), ub(at=512), ub(at=1024)
    asc.data_copy(row, gm(x), 128)
    fence()
    asc.abs(row, row, 128)
    asc.reduce_sum(total, row, work, 128)
    mean, first = total.get_value(0) / 128, row.get_value(1)
    asc.adds(row, row, -mean, 128)
    asc.muls(row, row, 3.0, 128)
    asc.muls(row, row, first, 128)
    fence()
    asc.data_copy(gm(y), row, 128)


def test_a_computed_scalar_leads_to_the_read_that_no_other_scalar_equals(a2):
    def run(x):
        centred[1](x, y := np.empty_like(x))
        return y

    trail = trail_of(mcore.Operator(run, lambda x: x, ROWS, inputs=inputs), a2)
    assert [row[1:] for row in rows(trail)][1:9] == [
        ("muls", "-381.0", "#3", "#10"),
        ("muls", "-190.5", "#4", "3.0"),
        ("adds", "-63.5", "#5", "-64.5 after #7"),
        ("abs", "1.0", "#6"),
        ("data_copy", "1.0", "x[0, 0]"),
        ("get_value", "8256.0", "#8"),
        ("reduce_sum", "8256.0", "128.0 from #9 via 1 more and others"),
        ("data_copy", "128.0", "x[1, 63]"),
    ]
    assert "from none" in trail.links[3].remark


def test_in_cpp(a2, build_cache):
    assert [row[1:] for row in rows(trail_of(ADD, a2))] == [
        ("data_copy", "inf", "#2"),
        ("add", "inf", "#4", "#3"),
        ("data_copy", "5e+04", "y[0, 5]"),
        ("data_copy", "4e+04", "x[0, 5]"),
    ]


NORMALISE = """
#include "kernel_operator.h"
using namespace AscendC;
__global__ __vector__ void normalise(GM_ADDR x, GM_ADDR y) {
    GlobalTensor<float> in, out;
    in.SetGlobalBuffer((__gm__ float*)x);
    out.SetGlobalBuffer((__gm__ float*)y);
    LocalTensor<float> row(TPosition::VECCALC, 0, 64), root(TPosition::VECCALC, 256, 8);
    DataCopy(row, in, 64);
    PipeBarrier<PIPE_ALL>();
    Sqrt(root, row[8], 8);
    Muls(row, row, root.GetValue(2), 64);
    Adds(row, row, in.GetValue(20), 64);
    PipeBarrier<PIPE_ALL>();
    DataCopy(out, row, 64);
}
"""


def test_a_float_is_followed_through_the_scalar_code_of_cpp(a2, build_cache, tmp_path):
    (path := tmp_path / "normalise.cpp").write_text(NORMALISE)
    kernel = mcore.cpp.load(path)

    def trail(sign):
        def run(x):
            kernel[1](x, y := np.empty_like(x))
            return y

        row = {"x": sign * np.arange(6, 70, dtype=np.float32)}
        return trail_of(mcore.Operator(run, lambda x: x, ROWS, inputs=lambda: row), a2)

    found = [row[1:] for row in rows(trail(1))]
    assert ("get_value", "26.0", "x[20]") in found and ("data_copy", "16.0", "x[10]") in found
    assert trail(-1).culprit.site.instruction == "sqrt"


def test_pdb_stops_where_the_infinity_arose():
    options = ["--op", f"{OPS}:CHAIN", "--set", "fault=overflow", "--pdb"]
    with terminal(["-m", "launcher", *options]) as child:
        assert "-> asc.exp(row, row, 64)" in child.before
        assert say(child, "p float(np.asarray(row)[0])") == "2000.0"
        assert "FAIL" in leave(child)


def test_pdb_shows_the_source_and_the_operands_of_cpp(build_cache, monkeypatch):
    monkeypatch.setitem(ENV, "MCORE_CACHE", str(build_cache))
    with terminal(["-m", "launcher", "--op", f"{OPS}:ADD", "--pdb"]) as child:
        assert "-> Add(sum, a, b, length);" in child.before
        assert say(child, "p float(reads[0].max())") == "40000.0"
        assert "FAIL" in leave(child)
