"""A tiling function that dies, refuses or does not fit its kernel is named at its line."""

import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

import mcore
from mcore.cpp import BuildError, Refused, TensorSpec, load_operator

SEVERAL = Path(__file__).with_name("several")
X = np.zeros(5, np.int32)


@pytest.fixture(scope="module")
def op():
    return load_operator(SEVERAL, name="Faulty")


def marks(finding):
    """The `line:` comment of each site's innermost line."""
    return [site.stack[0].source.partition("// line: ")[2] for site in finding.sites]


def test_macro_structs_have_the_toolkits_layout_on_both_sides(op):
    plan = op.tiling(X)
    assert plan.data == struct.pack("B7x Bx2h2x i4x", 1, 2, -2, 300, 0)
    assert plan.fields == {"first": 1, "inner": {"flag": 2, "pair": [-2, 300]}, "mode": 0}
    assert plan.workspace_bytes == 16 * 2**20 + 32
    assert op(X).tolist() == [1, 2, -2, 300, 1]


def test_a_key_may_have_a_struct_of_its_own(op):
    assert op.tiling(X, fault="wide").fields == {"mode": 77}
    assert op(X, fault="wide")[:2].tolist() == [8, 77]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("divide", "an integer division by zero"),
        ("null", "a segmentation fault"),
        ("throw", "an uncaught C++ exception: vector"),
        ("memory", "bad_alloc"),
        ("exit", "a call of exit"),
        ("contents", "reads the contents of x"),
        ("recursion", "a segmentation fault"),
    ],
)
def test_a_crash(op, fault, message):
    with pytest.raises(mcore.KernelError) as raised:
        op.tiling(TensorSpec((3, 0), "int32"), fault=fault)
    (finding,) = raised.value.findings
    assert finding.kind == "crash" and message in finding.message
    assert marks(finding) == [fault]


def test_a_hang(op):
    with (
        mcore.Device(timeout=0.1),
        pytest.raises(mcore.KernelError, match=r"after 0\.1 s") as raised,
    ):
        op(X, fault="loop")
    assert marks(raised.value.findings[0]) == ["loop"]


def test_a_function_that_nothing_defines_matters_only_if_it_is_called(op):
    with pytest.raises(BuildError, match=r"several.cpp:\d+: undefined reference to NeverDefined"):
        op(X, fault="undefined")


def test_a_refusal_has_the_log_and_other_output_is_passed_on(op, capsys):
    with pytest.raises(Refused, match="tiling function of Faulty refused") as raised:
        op(X, fault="refuse")
    (line,) = pickle.loads(pickle.dumps(raised.value)).log
    assert line.startswith("several.cpp:") and line.endswith(': no "5"\\')
    with pytest.raises(ValueError, match="it logged nothing"):
        op(X, fault="silent")
    op.tiling(X, fault="print")
    assert capsys.readouterr().out == 'tiling "5"\n'


def test_a_tiling_function_can_call_the_tilers_of_routines(op, capsys):
    op.tiling(X, fault="tiler")
    assert capsys.readouterr().out == f"{(320 + 64 + 8) * 4} 320 3\n100 112\n"


@pytest.mark.parametrize(
    ("fault", "kind", "lines", "text"),
    [
        ("key", "tiling", ["key"], "faulty.cpp has 1, 2, 7"),
        ("blocks", "tiling", ["blocks"], "asks for 0 blocks"),
        ("mixed", "tiling", ["blocks"], "MIX_AIC_1_2 has 1 to 24"),
        ("workspace", "out-of-bounds", ["scratch", "workspace"], "asked for 32 bytes"),
        ("data", "out-of-bounds", ["", "data"], "gave 8 bytes of data"),
        ("barrier", "deadlock", ["blocks"], "49 blocks on 48 cores"),
    ],
)
def test_a_tiling_that_does_not_fit_the_kernel(op, fault, kind, lines, text):
    with pytest.raises((mcore.KernelError, mcore.KernelWarning)) as raised:
        op(X, fault=fault)
    finding = getattr(raised.value, "finding", None) or raised.value.findings[0]
    assert finding.kind == kind and text in finding.detail + finding.message
    assert marks(finding)[-len(lines) :] == lines
