from dataclasses import replace

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore.testing import Mismatch, Problem

ROW = {"row": {"shape": [64], "dtype": "int32", "source": "a remark"}}


@asc.jit
def increment(x, y, count: int):
    source, target = asc.GlobalTensor(), asc.GlobalTensor()
    source.set_global_buffer(x)
    target.set_global_buffer(y)
    tile = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 0, 64)
    asc.data_copy(tile, source, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.adds(tile, tile, 1, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(target, tile, count)


def run(x, count=64):
    y = np.zeros_like(x)
    increment[1](x, y, count)
    return y


OPERATOR = mcore.Operator(run, lambda x: x + 1, ROW, tunables={"count": int})


def test_three_arguments_describe_an_operator(a2):
    OPERATOR.check(device=a2)
    assert OPERATOR.case() == {"shape": (64,), "dtype": "int32"}


@pytest.mark.parametrize("finish", [lambda y: y, np.copy], ids=["argument", "copy"])
def test_a_mismatch_names_the_store(a2, finish):
    wrong = replace(OPERATOR, run=lambda x: finish(run(x)), reference=lambda x: x + 2)
    with pytest.raises(Mismatch, match=r"stored by AIV 0 .* asc.data_copy\(target") as caught:
        wrong.check(device=a2)
    assert caught.value.site.file == __file__


def test_no_store_is_blamed_for_a_result_that_the_host_rearranged(a2):
    trial = Problem(replace(OPERATOR, run=lambda x: run(x)[::-1].copy())).run(a2)
    assert isinstance(trial.error, Mismatch) and trial.error.site is None


def test_an_operator_may_work_in_place(a2):
    def in_place(x):
        increment[1](x, x, 64)
        return x

    problem = Problem(replace(OPERATOR, run=in_place))
    assert problem.run(a2).ok and problem.run(a2).ok


def test_each_of_several_outputs_is_compared(a2):
    pair = replace(
        OPERATOR, run=lambda x: (run(x), run(x)), reference=lambda x: (x + 1, x), outputs=("a", "b")
    )
    with pytest.raises(Mismatch, match="elements of b differ"):
        pair.check(device=a2)
    replace(pair, tolerance=lambda expected: (0, np.ones(expected[1].shape))).check(device=a2)


def test_a_problem_computes_its_reference_and_tolerance_once(a2):
    calls = []
    counted = replace(
        OPERATOR,
        reference=lambda x: calls.append("reference") or x + 1,
        tolerance=lambda: calls.append("tolerance") or (0, 0),
    )
    problem = Problem(counted)
    assert problem.run(a2).ok and problem.run(a2).ok
    assert calls == ["reference", "tolerance"]


def test_a_finding_is_raised(a2):
    with pytest.raises(mcore.KernelError, match="out-of-bounds"):
        OPERATOR.check({"shape": (64,), "dtype": "int32", "count": 128}, device=a2)


def test_an_input_too_large_for_the_machine_is_refused():
    with pytest.raises(MemoryError, match="available"):
        OPERATOR.draw({"shape": (2**40, 2**40), "dtype": "int8"})


def off_by(first, second, tolerance):
    """An operator whose two outputs miss their references by this much."""
    return mcore.Operator(
        lambda x: (run(x), run(x)),
        lambda x: (x + 1 + first, x + 1 + second),
        ROW,
        outputs=("codes", "sums"),
        tolerance=tolerance,
    )


@pytest.mark.parametrize(
    "tolerance", [{"codes": (0, 1)}, lambda x: {"codes": (0, 1), "sums": None}]
)
def test_each_output_has_its_own_tolerance(a2, tolerance):
    off_by(1, 0, tolerance).check(device=a2)
    with pytest.raises(Mismatch, match=r"^64 of 64 elements of sums differ \(exact"):
        off_by(1, 1, tolerance).check(device=a2)


def test_every_wrong_output_is_shown(a2):
    with pytest.raises(Mismatch, match=r"(?s)of codes differ.*of sums differ"):
        off_by(2, 1, {"codes": (0, 1)}).check(device=a2)


@pytest.mark.parametrize(
    ("tolerance", "message"),
    [
        ({"code": (0, 1)}, "names code, which is not"),
        ({"sums": 0.1}, "sums is a pair"),
        (1, "pair"),
    ],
)
def test_a_bad_tolerance_is_refused(tolerance, message):
    with pytest.raises((ValueError, TypeError), match=message):
        off_by(0, 0, tolerance)


def test_an_error_that_the_operator_catches_still_fails_it(a2):
    def tries_again(x):
        try:
            return run(x, count=128)
        except mcore.KernelError:
            return run(x)

    with pytest.raises(mcore.KernelError, match="out-of-bounds"):
        replace(OPERATOR, run=tries_again).check(device=a2)
