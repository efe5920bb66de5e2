"""One missing flag is one finding, and two are two."""

import numpy as np
import pytest

import mcore.asc as asc
from tests.kit import findings, gm, source, sync, ub


@asc.jit
def chain(x, y, missing: asc.ConstExpr[tuple], meet: bool):
    def order(event):
        if event not in missing:
            sync(event)
        if meet:
            asc.cross_core_set_flag(0, 0, asc.PipeID.PIPE_MTE3)
            asc.cross_core_wait_flag(0)

    first, second = ub(), ub(at=256)
    for _ in range(3):
        asc.data_copy(first, gm(x), 64)
        asc.data_copy(second, gm(x), 64)
        order("MTE2_V")
        asc.abs(first, first, 64)
        asc.abs(second, second, 64)
        asc.add(first, first, second, 64)
        asc.exp(first, first, 64)
        order("V_MTE3")
        asc.data_copy(gm(y), first, 64)
        asc.data_copy(gm(y)[64:], second, 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def pipes(found):
    return sorted("_".join(site.pipe for site in finding.sites) for finding in found)


@pytest.mark.parametrize("missing", [(), ("MTE2_V",), ("V_MTE3",), ("MTE2_V", "V_MTE3")])
def test_each_missing_flag_is_one_finding(a2, missing):
    found = findings(a2, chain, 1, *np.zeros((2, 128), np.float32), missing, False)
    assert pipes(found) == list(missing)


def test_the_finding_names_the_two_sides_of_the_gap(a2):
    (found,) = findings(a2, chain, 1, *np.zeros((2, 128), np.float32), ("V_MTE3",), False)
    assert [source(site)[:20] for site in found.sites] == [
        "asc.exp(first, first",
        "asc.data_copy(gm(y),",
    ]
    assert found.detail.count("test_causes.py") == 4


def test_a_gap_that_holds_a_wait_for_other_cores(a2):
    found = findings(a2, chain, 1, *np.zeros((2, 128), np.float32), ("V_MTE3",), True)
    assert pipes(found).count("V_MTE3") == 1


@asc.jit
def through_gm(x):
    asc.duplicate(ub(), 1.0, 64)
    sync("V_MTE3")
    asc.data_copy(gm(x), ub(), 64)
    asc.data_copy(gm(x)[64:], ub(), 64)
    asc.data_copy(ub(at=256), gm(x), 64)
    asc.data_copy(ub(at=512), gm(x)[64:], 64)


def test_a_missing_flag_between_copies_of_gm(a2):
    assert pipes(findings(a2, through_gm, 1, np.zeros(128, np.float32))) == ["MTE3_MTE2"]


@asc.jit
def partly_accepted(x):
    asc.duplicate(ub(), 1.0, 64)
    asc.duplicate(ub(at=256), 2.0, 64)
    asc.data_copy(gm(x), ub(), 64)  # mcore: ignore[pipe-race]
    asc.data_copy(gm(x)[64:], ub(at=256), 64)


def test_an_accepted_race_hides_no_other(a2):
    (found,) = findings(a2, partly_accepted, 1, np.zeros(128, np.float32))
    assert source(found.sites[1]) == "asc.data_copy(gm(x)[64:], ub(at=256), 64)"
