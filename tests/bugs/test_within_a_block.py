"""Bugs between the cores of one block of the 950, which write to one another's buffers."""

from pathlib import Path

import numpy as np
import pytest

import mcore.asc as asc
import mcore.cpp
from mcore.asc import PipeID
from tests.bugs.catalogue import bug, cube_tile, floats
from tests.kit import findings, gm, source, sync, ub

ON_THE_950 = {"chip": "a5", "kernel_type": asc.KernelType.MIX_AIC_1_2}


def set_both(flag, pipe):
    for second in 0, 16:
        asc.cross_core_set_flag(flag + second, 4, pipe)


def wait_both(flag, pipe):
    for second in 0, 16:
        asc.cross_core_wait_flag(flag + second, 4, pipe)


def square(x):
    """Leaves the square of a 16 by 16 matrix in L0C."""
    l1, sums = cube_tile("A1", asc.float32, 256), cube_tile("CO1", asc.float32, 256)
    a, b = (cube_tile(position, asc.float32, 256) for position in ("A2", "B2"))
    asc.data_copy(l1, gm(x), 256)
    sync("MTE2_MTE1")
    for operand in a, b:
        asc.load_data(operand, l1, asc.LoadData2DParamsV2(0, 0, 1, 2, 1, 1))
    sync("MTE1_M")
    asc.mmad(sums, a, b, asc.MmadParams(16, 16, 16))
    sync("M_FIX")
    return sums


HALVES = asc.FixpipeParamsArch3510(16, 16, 16, 16, dual_dst_ctl=1)


@bug("core-race", floats(256, 256), **ON_THE_950)
def test_the_wait_for_results_in_ub_stalls_another_pipe(x, y, fixed):
    tile = ub(count=128)
    if asc.ascend_is_aic():
        asc.fixpipe(tile, square(x), HALVES)  # !
        set_both(0, PipeID.PIPE_FIX)
    else:
        asc.cross_core_wait_flag(0, 4, PipeID.PIPE_MTE3 if fixed else PipeID.PIPE_V)
        asc.data_copy(gm(y)[128 * asc.get_sub_block_idx() :], tile, 128)  # !


@bug("core-race", floats(256, 1024), **ON_THE_950)
def test_the_cube_overwrites_results_that_are_still_being_stored(x, y, fixed):
    tile, sums = ub(count=128), square(x) if asc.ascend_is_aic() else None
    for turn in range(4):
        if sums:
            if turn:
                wait_both(1, PipeID.PIPE_FIX)
            asc.fixpipe(tile, sums, HALVES)  # !
            set_both(0, PipeID.PIPE_FIX)
        else:
            asc.cross_core_wait_flag(0, 4, PipeID.PIPE_MTE3)
            asc.data_copy(gm(y)[256 * turn + 128 * asc.get_sub_block_idx() :], tile, 128)  # !
            if turn < 3:
                asc.cross_core_set_flag(1, 4, PipeID.PIPE_MTE3 if fixed else PipeID.PIPE_V)


@bug("core-race", [], **ON_THE_950)
def test_the_cube_waits_for_only_one_half_of_l1(fixed):
    l1, sub = cube_tile("A1", asc.float32, 256), asc.get_sub_block_idx()
    if asc.ascend_is_aiv():
        asc.duplicate(ub(count=128), 1.0, 128)
        sync("V_MTE3")
        asc.data_copy(l1[128 * sub :], ub(count=128), 128)  # !
        asc.cross_core_set_flag(0, 4, PipeID.PIPE_MTE3)
        return
    asc.cross_core_wait_flag(0, 4, PipeID.PIPE_MTE1)
    asc.cross_core_wait_flag(16, 4, PipeID.PIPE_MTE1 if fixed else PipeID.PIPE_M)
    a = cube_tile("A2", asc.float32, 256)
    asc.load_data(a, l1, asc.LoadData2DParamsV2(0, 0, 1, 2, 1, 1))  # !


@bug("core-race", [], harmless=["core-race"], **ON_THE_950)
def test_both_vector_cores_fill_the_same_l1(fixed):
    """With equal values it is only a warning, as in GM."""
    if asc.ascend_is_aiv():
        asc.duplicate(ub(), 1.0 if fixed else float(asc.get_sub_block_idx()), 64)
        sync("V_MTE3")
        asc.data_copy(cube_tile("A1", asc.float32, 64), ub(), 64)  # !


@bug("uninitialised", floats(64), severity="warning", **ON_THE_950)
def test_undefined_bytes_come_from_the_l1_of_the_cube_core(y, fixed):
    l1 = cube_tile("A1", asc.float32, 64)
    if asc.ascend_is_aic():
        asc.fill(l1, asc.InitConstValueParams(1, 8 if fixed else 7, 0, 1.0))
        sync("MTE2_MTE1")
        asc.data_copy_l1_to_ub(ub(), l1, 64, 1)
        asc.cross_core_set_flag(16, 4, PipeID.PIPE_MTE1)
    elif asc.get_sub_block_idx():
        asc.cross_core_wait_flag(0, 4, PipeID.PIPE_MTE3)
        asc.data_copy(gm(y), ub(), 64)  # !


@bug("deadlock", floats(64), **ON_THE_950)
def test_a_flag_of_mode_4_reaches_only_one_vector_core(y, fixed):
    if asc.ascend_is_aic():
        for flag in (3, 19) if fixed else (3,):
            asc.cross_core_set_flag(flag, 4, PipeID.PIPE_FIX)
    else:
        asc.cross_core_wait_flag(3, 4, PipeID.PIPE_V)  # !
        asc.duplicate(ub(), 1.0, 64)


@bug("flag", [], **ON_THE_950)
def test_a_flag_of_mode_4_is_left_set(fixed):
    if asc.ascend_is_aiv():
        asc.cross_core_set_flag(2, 4, PipeID.PIPE_V)  # !
    else:
        for flag in (2, 18) if fixed else (2,):
            asc.cross_core_wait_flag(flag, 4)


@bug("deadlock", [], **ON_THE_950)
def test_a_wait_holds_back_the_set_that_would_end_it(fixed):
    """A wait on one pipe lets the other pipes' sets go first."""
    if asc.ascend_is_aic():
        asc.cross_core_wait_flag(0, 2, PipeID.PIPE_FIX if fixed else PipeID.PIPE_S)  # !
        asc.cross_core_set_flag(1, 2, PipeID.PIPE_MTE1)
    else:
        asc.cross_core_wait_flag(1, 2, PipeID.PIPE_S)
        asc.cross_core_set_flag(0, 2, PipeID.PIPE_V)


@pytest.fixture(scope="module")
def in_cpp(build_cache):
    return mcore.cpp.load(Path(__file__).with_name("block.cpp"), "product", chip="950")


@pytest.mark.parametrize(
    ("number", "name", "lines"), [(1, "results_on_the_wrong_pipe", 1), (2, "half_of_l1", 2)]
)
def test_the_same_in_cpp(a5, in_cpp, number, name, lines):
    x = np.random.default_rng(0).integers(-4, 5, (2, 16, 16)).astype(np.float16)
    y, echo = np.zeros((16, 16), np.float32), np.zeros_like(x)
    races = [f for f in findings(a5, in_cpp, 1, x, y, echo, number) if f.kind == "core-race"]
    assert any(sum(source(site).endswith(name) for site in f.sites) == lines for f in races)
    assert not findings(a5, in_cpp, 1, x, y, echo, 0)
    assert (y == 2 * x[0].astype(int) @ x[1].astype(int).T).all() and (echo == x[0]).all()


def test_vector_functions_behind_a_wait_that_never_ends(a5, in_cpp):
    x, y = np.ones((2, 16, 16), np.float16), np.zeros((16, 16), np.float32)
    (finding,) = findings(a5, in_cpp, 1, x, y, x.copy(), 3)
    assert finding.kind == "deadlock"
    assert [source(site).endswith("no_results") for site in finding.sites] == [True] * 2
