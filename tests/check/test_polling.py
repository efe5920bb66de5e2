"""Order that kernels build from words in GM: semaphores are not races, and broken ones are."""

import inspect

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from tests.kit import findings, gm, kinds, sync, ub


@asc.jit
def relay(total, flags, how: asc.ConstExpr[str], drain: bool):
    """Each core adds one to `total` in turn, waiting for its neighbour by hand."""
    me, tile = asc.get_block_idx(), ub(asc.int32, 8)
    theirs, mine = gm(flags)[max(me - 1, 0) * 16 :], gm(flags)[me * 16 :]
    if me and how == "mailbox":
        asc.ib_wait(gm(flags), tile, me - 1, 0)
    elif me and how == "bypass":
        while asc.read_gm_bypass_dcache(theirs.get_phy_addr()) != 1:
            pass
        asc.write_gm_bypass_dcache(theirs.get_phy_addr(), 0)
    elif me:
        while theirs.get_value(0) == 0:
            asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, theirs)
    asc.data_copy(tile, gm(total), 8)
    sync("MTE2_V")
    asc.adds(tile, tile, 1, 8)
    sync("V_MTE3")
    asc.data_copy(gm(total), tile, 8)
    if how == "dma":
        if drain:
            asc.pipe_barrier(asc.PipeID.PIPE_MTE3)
        asc.data_copy(mine, tile, 8)
        return
    if drain:
        sync("MTE3_S")
    if how == "mailbox":
        asc.ib_set(gm(flags), tile, me, 0)
    elif how == "bypass":
        asc.write_gm_bypass_dcache(mine.get_phy_addr(), 1)
    else:
        mine.set_value(0, 1)
        asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, mine)


@pytest.mark.parametrize("how", ["bypass", "cached", "dma", "mailbox"])
def test_a_semaphore_orders_what_was_finished_before_it(a2, how):
    for _ in range(5):
        total = np.zeros(8, np.int32)
        assert a2.launch(relay, 6, total, np.zeros(96, np.int32), how, True).findings == []
        assert (total == 6).all()
    found = findings(a2, relay, 6, total, np.zeros(96, np.int32), how, False)
    assert set(kinds(found)) == (set() if how == "mailbox" else {("core-race", "error")})


@asc.jit
def rotate(x, workspace, rounds, cores):
    me, tile = asc.get_block_idx(), ub(asc.int32, 8)
    for _ in range(rounds * (me < cores)):
        asc.data_copy(tile, gm(x)[(me + 1) % cores * 8 :], 8)
        asc.sync_all(gm(workspace), ub(asc.int32, 64, at=32), cores)
        asc.data_copy(gm(x)[me * 8 :], tile, 8)
        asc.sync_all(gm(workspace), ub(asc.int32, 64, at=32), cores)


def test_a_soft_barrier_orders_the_cores_that_it_names(a2):
    x = np.repeat(np.arange(5, dtype=np.int32), 8)
    assert a2.launch(rotate, 6, x, np.zeros(40, np.int32), 7, 5).findings == []
    assert x[::8].tolist() == [2, 3, 4, 0, 1]


def invalidate(tensor):
    asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, tensor)


def reload(tensor):
    invalidate(tensor)
    return tensor.get_value(0)


def look_again(tensor):
    asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE, tensor)


def in_a_helper(flags):
    while reload(flags) + reload(flags[8:]) < 2:
        pass


def primed(flags):
    total = flags.get_value(0) + flags.get_value(8)
    while total < 2:
        invalidate(flags)
        total = flags.get_value(0) + flags.get_value(8)


def by_copy(flags):
    status = ub(asc.int32, 16, at=64)
    while True:
        asc.data_copy(status, flags, 16)
        total = 0
        for core in range(2):
            total += status.get_value(core * 8)
        if total == 2:
            break


def with_break(flags):
    for _ in range(10**9):
        if flags.get_value(0) and flags.get_value(8):
            break
        look_again(flags)


def never_invalidating(flags):
    while flags.get_value(0) + flags.get_value(8) < 2:
        pass


def invalidating_once(flags):
    invalidate(flags)
    while True:
        if flags.get_value(0) + flags.get_value(8) == 2:
            break


def not_at_all(flags):
    asc.read_gm_bypass_dcache(flags.get_phy_addr())


def without_source(function):
    space = dict(globals())
    exec(inspect.getsource(function), space)
    return space[function.__name__]


def consumer(wait):
    def kernel(x):
        flags, data, me = gm(x), gm(x)[16:], asc.get_block_idx()
        if me < 2:
            asc.duplicate(ub(asc.int32, 8), 1, 8)
            sync("V_MTE3")
            asc.data_copy(data[me * 8 :], ub(asc.int32, 8), 8)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.data_copy(flags[me * 8 :], ub(asc.int32, 8), 8)
        else:
            wait(flags)
            asc.data_copy(ub(asc.int32, 16), data, 16)

    return asc.jit(kernel)


def test_waits_are_judged_alike_on_every_schedule():
    sound = [in_a_helper, primed, by_copy]
    expected = dict.fromkeys([*sound, with_break, *map(without_source, sound)], ())
    expected |= dict.fromkeys([never_invalidating, invalidating_once], ("cache-line",))
    expected[without_source(not_at_all)] = "core-race", "core-race"
    with mcore.Device() as device:
        for wait, faults in expected.items():
            kernel = consumer(wait)
            for device.schedule in range(6):
                found = findings(device, kernel, 3, np.zeros(32, np.int32))
                assert tuple(finding.kind for finding in found) == faults, wait


@asc.jit
def spin_after_a_barrier(x):
    if asc.get_block_idx() == 0:
        asc.write_gm_bypass_dcache(x, 1)
    asc.sync_all()
    while gm(x).get_value(0) == 0:
        pass


def test_a_spin_needs_no_invalidate_if_it_starts_after_the_write(a2):
    assert a2.launch(spin_after_a_barrier, 2, np.zeros(8, np.int32)).findings == []


@asc.jit
def read_the_workspace(workspace):
    asc.sync_all(gm(workspace), ub(asc.int32, 8))
    asc.data_copy(ub(asc.int32, 8), gm(workspace), 8)


def test_the_library_waits_for_its_own_stores(a2):
    assert findings(a2, read_the_workspace, 1, np.zeros(8, np.int32), auto_sync=False) == []


@asc.jit
def between_soft_barriers(x, workspace):
    asc.duplicate(ub(), 1.0, 64)
    asc.sync_all(gm(workspace), ub(asc.int32, 64, at=512))
    asc.data_copy(*((gm(x), ub()) if asc.get_block_idx() else (ub(), gm(x))), 64)
    asc.sync_all(gm(workspace), ub(asc.int32, 64, at=512))


def test_a_soft_barrier_orders_nothing_after_it():
    with mcore.Device() as device:
        for device.schedule in range(6):
            found = findings(device, between_soft_barriers, 2, *np.zeros((2, 64), np.float32))
            assert kinds(found) == [("core-race", "error")]


@asc.jit
def count_up(limit):
    i = 0
    while i < gm(limit).get_value(0):
        i += 1
    for _ in range(i):
        asc.read_gm_bypass_dcache(limit)


def test_reloading_a_loop_limit_is_not_a_deadlock(a2):
    assert a2.launch(count_up, 1, np.array([1000], np.int32)).findings == []


@asc.jit
def chain(flags):
    while asc.read_gm_bypass_dcache(flags + asc.get_block_idx()) == 0:
        pass
    asc.write_gm_bypass_dcache(flags + asc.get_block_idx() + 1, 1)


def test_more_polls_than_the_checker_has_memory_for_are_refused():
    with mcore.Device(mcore.Chip(cube_cores=1, vector_cores=1)) as device:
        found = findings(device, chain, 4200, np.ones(4201, np.int32))
    assert kinds(found) == [("unsupported", "error")]


@asc.jit
def copy_for_ever(flags):
    asc.duplicate(ub(), 0.0, 8)
    while ub().get_value(0) == 0:
        asc.data_copy(ub(), gm(flags), 8)


def test_polling_by_copy_that_can_never_end_is_a_deadlock(a2):
    found = findings(a2, copy_for_ever, 2, np.zeros(8, np.float32))
    assert kinds(found) == [("deadlock", "error")]
