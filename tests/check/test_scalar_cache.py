"""Scalar accesses to GM: stale lines, lost lines, and semaphores that are not races."""

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from tests.kit import findings, gm, kinds, sync, ub


@asc.jit
def script(x, programs: asc.ConstExpr[tuple]):
    """Each core does its own words, such as "set 3", on one array."""
    data, tile = gm(x), ub(asc.int32, 8)
    asc.duplicate(tile, asc.get_block_idx(), 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    for word in programs[asc.get_block_idx()].split(", "):
        action, _, at = word.partition(" ")
        place = data[int(at or 0) :]
        if action == "get":
            place.get_value(0)
        elif action == "set":
            place.set_value(0, asc.get_block_idx())
        elif action == "flush":
            scope = asc.CacheLine.SINGLE_CACHE_LINE if at else asc.CacheLine.ENTIRE_DATA_CACHE
            asc.data_cache_clean_and_invalid(scope, place)
        elif action == "store":
            asc.data_copy(place, tile, 8)
        elif action == "load":
            asc.data_copy(ub(asc.int32, 8, at=32), place, 8)
        elif action == "drain":
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        else:
            asc.sync_all()


CASES = {
    ("set 0, flush 0, meet", "meet, get 0"): None,
    ("set 0, flush, meet", "meet, load 0"): None,
    ("set 0, meet", "meet, get 0"): "cache-line",
    ("set 0, meet", "meet, flush 0, get 0"): "cache-line",
    ("set 0, flush 16, meet", "meet, load 0"): "cache-line",
    ("meet, store 0, meet", "get 1, meet, meet, get 0"): "cache-line",
    ("meet, store 0, meet", "get 9, meet, meet, get 0"): "cache-line",
    ("meet, store 0, meet", "get 16, meet, meet, get 0"): None,
    ("meet, store 0, meet", "get 0, meet, meet, flush 0, get 0"): None,
    ("meet, store 0", "get 0, meet"): None,
    ("store 0", "get 8"): None,
    ("store 0", "set 8"): "cache-line",
    ("store 0, meet", "meet, set 8"): None,
    ("set 0, flush 0, meet", "meet, set 1"): None,
    ("set 0, meet", "meet, set 1"): "cache-line",
    ("set 0", "load 8"): None,
    ("set 0", "set 16"): None,
    ("set 0", "set 0"): "core-race",
    ("set 0", "get 0"): "core-race",
    ("set 0, flush 0", "flush 0, get 0"): "core-race",
    ("set 0, get 0, set 1, get 1",): None,
    ("set 0, drain, load 0",): "cache-line",
    ("set 0, flush 0, drain, load 0",): None,
    ("get 0, store 0, drain, get 0",): "cache-line",
    ("store 0, drain, get 0",): None,
}


@pytest.mark.parametrize("programs", CASES, ids=" | ".join)
def test_cache_rules(a2, programs):
    found = findings(a2, script, len(programs), np.zeros(32, np.int32), programs)
    assert set(kinds(found)) == ({(CASES[programs], "error")} if CASES[programs] else set())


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


@asc.jit
def consume(x, how: asc.ConstExpr[str]):
    flags, data = gm(x), gm(x)[16:]
    if asc.get_block_idx() < 2:
        asc.duplicate(ub(asc.int32, 8), 1, 8)
        sync("V_MTE3")
        asc.data_copy(data[asc.get_block_idx() * 8 :], ub(asc.int32, 8), 8)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(flags[asc.get_block_idx() * 8 :], ub(asc.int32, 8), 8)
        return
    if how == "helper":
        while reload(flags) + reload(flags[8:]) < 2:
            pass
    elif how == "primed":
        total = flags.get_value(0) + flags.get_value(8)
        while total < 2:
            total = reload(flags) + flags.get_value(8)
    elif how == "copy":
        status = ub(asc.int32, 16, at=64)
        while True:
            asc.data_copy(status, flags, 16)
            if status.get_value(0) + status.get_value(8) == 2:
                break
    elif how == "break":
        for _ in range(10**9):
            if flags.get_value(0) and flags.get_value(8):
                break
            asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE, flags)
    else:
        while flags.get_value(0) + flags.get_value(8) < 2:
            pass
    asc.data_copy(ub(asc.int32, 16), data, 16)


@asc.jit
def between_soft_barriers(x, workspace):
    asc.duplicate(ub(), 1.0, 64)
    asc.sync_all(gm(workspace), ub(asc.int32, 64, at=512))
    asc.data_copy(*((gm(x), ub()) if asc.get_block_idx() else (ub(), gm(x))), 64)
    asc.sync_all(gm(workspace), ub(asc.int32, 64, at=512))


def test_waits_are_judged_alike_on_every_schedule():
    with mcore.Device() as device:
        for device.schedule in range(6):
            for how in "helper", "primed", "copy", "break", "no invalidate":
                found = findings(device, consume, 3, np.zeros(32, np.int32), how)
                assert {f.kind for f in found} == ({"core-race"} if " " in how else set()), how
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
