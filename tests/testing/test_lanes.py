"""Trails and `trap_nan` inside vector and SIMT functions, against known values."""

from pathlib import Path

import numpy as np
import pytest

import mcore
import mcore.cpp
from tests.kit import source
from tests.testing.test_trail import rows, trail_of
from tests.testing.wrong_ops import ROWS

ROOT, HARMLESS, CAST, SUM, SCALAR, MOVES, MASKED, BLANK, GATHER, THREADS = range(10)
JOINED, SHIFTED, PAIR, SCALAR_STORE, NIBBLES, COMPLEX, CONSTANT, ATOMICS, VECTORS = range(10, 19)
X = np.arange(1, 129, dtype=np.float32)


@pytest.fixture(scope="module")
def kernel(a5, build_cache):
    return mcore.cpp.load(Path(__file__).with_name("lanes.cpp"), chip=a5.chip)


@pytest.fixture(scope="module")
def trapping(a5):
    with mcore.Device(a5.chip, trap_nan=True) as device:
        yield device


@pytest.fixture
def trail(kernel, a5):
    def follow(which, expected=-1.0, x=X, cores=1):
        def run(x):
            kernel[cores](x, y := np.full(64, 100, np.float32), which)
            return y

        def reference(x):
            return np.full(64, expected, np.float32)

        return trail_of(mcore.Operator(run, reference, ROWS, inputs=lambda: {"x": x}), a5)

    return follow


def steps(trail):
    return [row[1:] for row in rows(trail)]


@pytest.mark.parametrize(
    ("which", "line", "message", "detail"),
    [
        (ROOT, "// root", "into nan", "nan = Sqrt(-64)"),
        (CAST, "// narrow", "into inf", "inf = Cast(66000)"),
        (SUM, "// sum", "into inf", "inf = ReduceSum(1.28e+38 and others)"),
        (SCALAR, "// scalar", "its scalar operand is inf", "nan = Mul(0, inf)"),
        (JOINED, "// odd", "into inf", "inf = Cast(66000); it reaches byte 1028 "),
        (SHIFTED, "// shifted", "into inf", "inf = Mul(65, 1e+38); it reaches byte 1024 "),
        (COMPLEX, "// complex", "into nan", "nan = Mul(6.6e+19, 6.6e+19 and others)"),
    ],
)
def test_the_trap_names_the_operation_and_the_store(kernel, trapping, which, line, message, detail):
    with pytest.raises(mcore.KernelError) as raised:
        trapping.launch(kernel, 1, X, np.empty(64, np.float32), which)
    (finding,) = raised.value.findings
    origin, store = map(source, finding.sites)
    assert origin.endswith(line) and store.endswith("// store")
    assert finding.message.endswith(message) and finding.detail.startswith(detail)


def test_the_trap_spares_lanes_that_are_disabled_undefined_or_not_stored(kernel, trapping):
    trapping.launch(kernel, 1, X, y := np.ones(64, np.float32), HARMLESS)
    assert not y.any()


def test_the_trap_spares_a_nan_from_the_input(kernel, trapping):
    trapping.launch(kernel, 1, X * np.nan, y := np.ones(64, np.float32), ROOT)
    assert np.isnan(y).all()


def test_a_nan_is_followed_to_its_operation_and_on_to_gm(trail):
    found = trail(ROOT)
    assert steps(found) == [
        ("data_copy", "nan", "#2"),
        ("Store", "nan", "#3"),
        ("Mul", "nan", "#4", "2.0"),
        ("Sqrt", "nan", "#5"),
        ("Sub", "-64.0", "#8", "#6"),
        ("Load", "65.0", "#7"),
        ("data_copy", "65.0", "x[64]"),
        ("Load", "1.0", "#9"),
        ("data_copy", "1.0", "x[0]"),
    ]
    assert source(found.links[1].site).endswith("// store")
    assert source(found.links[5].site).endswith("// second load")
    assert source(found.culprit.site).endswith("// root")
    assert not any(link.remark for link in found.links)


def test_a_nan_is_followed_to_the_overflow_behind_it(trail):
    found = trail(CAST, expected=0)
    assert [(link.site.instruction, text) for link, text in found.origins] == [
        ("Sub", "the NaN first arose from inf"),
        ("Cast", "the infinity first arose from finite values"),
    ]
    assert source(found.culprit.site).endswith("// narrow") and steps(found)[-1][2] == "x[65]"


def test_a_lane_is_followed_through_moves_a_loop_and_ub(trail):
    found = trail(MOVES)
    assert steps(found)[2:] == [
        ("Mul", "306.0", "#4", "#9"),
        ("Load", "102.0", "#5"),
        ("Store", "102.0", "#6"),
        ("Add", "102.0", "101.0 from #7 via 19 more", "1.0"),
        ("Load", "82.0", "#8"),
        ("data_copy", "82.0", "x[81]"),
        ("load", "3.0", "#10"),
        ("data_copy", "3.0", "x[2]"),
    ]
    assert "is taken to come from" in found.links[2].remark


def test_a_gather_and_a_reduction_lead_to_their_element(trail):
    found = steps(trail(GATHER))
    assert found[3:7] == [
        ("Sub", "77.0", "#5", "#8"),
        ("ReduceMax", "78.0", "#6 and others"),
        ("Load", "78.0", "#7"),
        ("data_copy", "78.0", "x[77]"),
    ]


def test_a_trail_names_the_mask_that_made_a_lane_zero(trail):
    last = trail(MASKED, expected=2, x=np.ones_like(X)).links[-1]
    assert source(last.site).endswith("// masked") and "disables this lane" in last.remark


def test_a_trail_names_a_register_that_was_never_written(trail):
    assert trail(BLANK).origins[-1][1] == "the NaN is what a register holds if nothing writes it"


def test_a_nan_is_followed_from_thread_to_thread_and_on_to_gm(trail):
    found = trail(THREADS)
    assert steps(found) == [
        ("write by thread 0 of block 0", "nan", "#2"),
        ("read by thread 0 of block 0", "nan", "#3"),
        ("write by thread 62 of block 0", "nan", "#5", "#4"),
        ("read by thread 62 of block 0", "100.0", "y[62]"),
        ("read by thread 62 of block 0", "63.0", "#6"),
        ("data_copy", "63.0", "x[62]"),
    ]
    link, text = found.origins[-1]
    assert source(link.site).endswith("// thread's root") and "thread 62" in link.site.instruction
    assert text == "the NaN is first seen in this store" and "a guess" in link.remark


def test_a_constant_infinity_is_not_blamed_on_an_overflow_that_it_replaces(kernel, trapping, trail):
    trapping.launch(kernel, 1, X, np.empty(64, np.float32), CONSTANT)
    ((link, text),) = trail(CONSTANT).origins
    assert source(link.site).endswith("// constant") and "a scalar" in text


def test_an_operation_on_words_leads_to_the_half_that_was_used(trail):
    found = trail(JOINED, expected=64992)
    assert steps(found)[3:6] == [
        ("Or", "inf", "0.0", "#5"),
        ("Cast", "inf", "#6"),
        ("Mul", "66000.0", "#7", "1000.0"),
    ]
    assert source(found.culprit.site).endswith("// odd")


def test_an_infinity_is_followed_through_its_bits(trail):
    found = trail(SHIFTED)
    assert source(found.culprit.site).endswith("// shifted")
    assert not any(link.remark for link in found.links)


def test_a_row_has_its_own_result_however_that_is_used(trail):
    found = steps(trail(SHIFTED, x=X * np.float32(2**-10)))
    assert found[3] == ("Mul", str(np.float32(65 / 1024) * np.float32(1e38)), "#5", "1e+38")


def test_a_pair_of_registers_is_followed_as_one(trail):
    found = trail(PAIR)
    assert steps(found)[3][:2] == ("Add", str(2**40 + 65)) and steps(found)[-1][2] == "x[64]"
    assert not any(link.remark for link in found.links)


def test_a_scalar_store_leads_to_the_load_before_it(trail):
    found = trail(SCALAR_STORE)
    assert steps(found)[3:] == [
        ("store", "8.0", "#5"),
        ("load", "4.0", "#6"),
        ("data_copy", "4.0", "x[3]"),
    ]
    assert "a guess" in found.links[3].remark


def test_both_elements_of_a_byte_are_followed(trail):
    assert steps(trail(NIBBLES))[-1] == ("data_copy", "1.0", "x[0]")


def test_a_nan_is_followed_through_the_atomics_of_several_cores(trail):
    link, text = trail(ATOMICS, cores=4).origins[-1]
    assert link.site.instruction == "atomic by thread 8 of block 1" and "first seen" in text
    old, loaded = link.sources
    assert np.isfinite(old.value) and loaded.link.sources[0].name == "x[40]"


def test_a_thread_is_taken_to_store_the_element_of_a_short_vector_that_has_the_value(trail):
    assert steps(trail(VECTORS))[1] == ("read by thread 0 of block 0", "4.0", "x[3]")
