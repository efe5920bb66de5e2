"""Order that kernels build from words in GM: semaphores are not races, and broken ones are."""

import time
from unittest import mock

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore.runtime.launch import Launch
from tests.kit import findings, gm, kinds, source, sync, ub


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
    assert a2.launch(count_up, 1, np.array([50_000], np.int32)).findings == []


@asc.jit
def chain(flags):
    while asc.read_gm_bypass_dcache(flags + asc.get_block_idx()) == 0:
        pass
    asc.write_gm_bypass_dcache(flags + asc.get_block_idx() + 1, 1)


def test_more_polls_than_the_checker_has_memory_for_are_refused():
    with mcore.Device(mcore.Chip(cube_cores=1, vector_cores=1)) as device:
        found = findings(device, chain, 4200, np.eye(1, 4201, dtype=np.int32))
    assert kinds(found) == [("unsupported", "error")]


@asc.jit
def copy_for_ever(flags):
    asc.duplicate(ub(), 0.0, 8)
    while ub().get_value(0) == 0:
        asc.data_copy(ub(), gm(flags), 8)


def test_polling_by_copy_that_can_never_end_is_a_deadlock():
    with mcore.Device(max_steps=500_000) as device:
        found = findings(device, copy_for_ever, 2, np.zeros(8, np.float32))
    assert kinds(found) == [("deadlock", "error")]
    assert source(found[0].sites[0]) == "asc.data_copy(ub(), gm(flags), 8)"


def peek(address):
    return asc.read_gm_bypass_dcache(address)


def verdicts(kernel, blocks, size, *args):
    """The kinds of finding, which must be the same on several schedules."""
    with mcore.Device(timeout=60) as device:
        found = set()
        for seed in None, 0, 1:
            device.schedule, x = seed, device.array(np.zeros(size, np.int32))
            found.add(frozenset(kinds(findings(device, kernel, blocks, x, *args))))
    assert len(found) == 1
    return {kind for kind, _ in found.pop()}


@asc.jit
def ring(x, slots, ahead, behind):
    """Core 0 hands ten items to core 1. The two slacks are 0 in a correct kernel."""
    written, taken, items = x, x + 16, x + 32
    for item in range(10):
        if asc.get_block_idx() == 0:
            while item - peek(taken) >= slots + ahead:
                pass
            asc.write_gm_bypass_dcache(items + item % slots, item)
            asc.write_gm_bypass_dcache(written, item + 1)
        else:
            while peek(written) <= max(item - behind, 0):
                pass
            peek(items + item % slots)
            asc.write_gm_bypass_dcache(taken, item + 1)


@pytest.mark.parametrize("slots", [1, 3])
def test_a_ring_is_checked_at_the_earliest_moment_that_its_waits_allow(slots):
    assert verdicts(ring, 2, 64, slots, 0, 0) == set()
    assert verdicts(ring, 2, 64, slots, 1, 0) == {"core-race"}
    assert verdicts(ring, 2, 64, slots, 0, 1) == {"core-race"}


@asc.jit
def counted_barrier(x, short):
    me, cores, one = asc.get_block_idx(), asc.get_block_num(), ub(asc.int32, 8)
    asc.duplicate(one, 1, 8)
    for turn in range(3):
        asc.write_gm_bypass_dcache(x + 16 + turn * cores + me, 1)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.set_atomic_add(asc.int32)
        asc.data_copy(gm(x), one, 8)
        asc.set_atomic_none()
        while peek(x) < (turn + 1) * cores - short:
            pass
        peek(x + 16 + turn * cores + (me + 1) % cores)


def test_a_counter_must_count_every_core():
    assert verdicts(counted_barrier, 5, 64, 0) == set()
    assert verdicts(counted_barrier, 5, 64, 1) == {"core-race"}


@asc.jit
def flag_and_payload(x, payload_first):
    """One copy brings both."""
    if asc.get_block_idx() == 1:
        both = ub(asc.int32, 16)
        while True:
            asc.data_copy(both, gm(x), 16)
            if both.get_value(0):
                return asc.write_gm_bypass_dcache(x + 16, both.get_value(8))
    if payload_first:
        asc.write_gm_bypass_dcache(x + 8, 5)
    asc.write_gm_bypass_dcache(x, 1)
    if not payload_first:
        asc.write_gm_bypass_dcache(x + 8, 5)


def test_a_copy_that_polls_still_races_with_what_it_does_not_wait_for():
    assert verdicts(flag_and_payload, 2, 32, True) == set()
    assert verdicts(flag_and_payload, 2, 32, False) == {"core-race"}


@asc.jit
def two_values(x, use: asc.ConstExpr[str]):
    if asc.get_block_idx() == 0:
        asc.write_gm_bypass_dcache(x, 1)
        asc.write_gm_bypass_dcache(x, 2)
        return
    while not (value := peek(x)) or (use == "awaits the first" and value != 1):
        pass
    asc.write_gm_bypass_dcache(x + 16, value if use == "stores" else 7)


@pytest.mark.parametrize(
    ("use", "found"),
    [("ignores", []), ("stores", ["core-race"]), ("awaits the first", ["deadlock"])],
)
def test_a_wait_may_see_either_of_two_values(use, found):
    with mcore.Device(max_steps=300_000) as device:
        assert [
            f.kind for f in findings(device, two_values, 2, np.zeros(32, np.int32), use)
        ] == found


@asc.jit
def handshake(x, waits):
    """Each side signals before it waits, so one of the two waits always succeeds at once."""
    if asc.get_block_idx() == 0:
        asc.write_gm_bypass_dcache(x, 1)
        while not peek(x + 16):
            pass
    else:
        asc.write_gm_bypass_dcache(x + 16, 1)
        while not peek(x) and waits:
            pass


def test_an_answer_for_one_launch_is_not_kept_for_the_next(a2):
    for waits in True, False, True:
        found = findings(a2, handshake, 2, np.zeros(32, np.int32), waits)
        assert kinds(found) == ([] if waits else [("core-race", "error")])


def test_flags_that_the_last_launch_left_set_are_a_race(a2):
    flags = a2.array(np.zeros(32, np.int32))
    assert findings(a2, handshake, 2, flags, True) == []
    assert set(kinds(findings(a2, handshake, 2, flags, True))) == {("core-race", "error")}


@asc.jit
def twice_the_same_flag(x, invalidate_first):
    flag = gm(x)
    for _ in range(2):
        if asc.get_block_idx() == 0:
            asc.write_gm_bypass_dcache(x, 1)
        else:
            if invalidate_first:
                asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, flag)
            while flag.get_value(0) == 0:
                asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, flag)
        asc.sync_all()
        if asc.get_block_idx() == 0:
            asc.write_gm_bypass_dcache(x, 0)
        asc.sync_all()


def test_a_first_look_may_find_the_last_rounds_flag_in_the_cache():
    assert verdicts(twice_the_same_flag, 2, 16, True) == set()
    assert verdicts(twice_the_same_flag, 2, 16, False) == {"cache-line"}


@asc.jit
def add_in_turn(x, flags, tiles):
    me, tile = asc.get_block_idx(), ub(count=4096)
    print("once")
    while me and not peek(flags + (me - 1)):
        pass
    for at in range(0, tiles * 4096, 4096):
        asc.data_copy(tile, gm(x)[at:], 4096)
        sync("MTE2_V")
        asc.adds(tile, tile, 1.0, 4096)
        sync("V_MTE3")
        asc.data_copy(gm(x)[at:], tile, 4096)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.write_gm_bypass_dcache(flags + me, 1)


@pytest.mark.parametrize("tiles", [1, 64])
def test_reruns_leave_no_mark_on_arrays_that_change_in_place(a2, tiles, capsys):
    x, flags = a2.array(np.zeros(tiles * 4096, np.float32)), a2.array(np.zeros(1 << 20, np.int32))
    assert a2.launch(add_in_turn, 3, x, flags, tiles).findings == []
    assert (x == 3).all()
    assert flags.sum() == 3
    assert capsys.readouterr().out.count("once") == 3


def test_a_launch_with_no_racing_load_runs_once(a2):
    with mock.patch.object(Launch, "execute", autospec=True, side_effect=Launch.execute) as execute:
        a2.launch(rotate, 4, np.zeros(32, np.int32), np.zeros(32, np.int32), 2, 4)
        a2.launch(spin_after_a_barrier, 2, np.zeros(8, np.int32))
    assert execute.call_count == 2


@asc.jit
def wait_for_a_slow_core(x, burnt):
    started = time.process_time()
    if asc.get_block_idx() == 0:
        time.sleep(0.3)
        asc.write_gm_bypass_dcache(x, 1)
    while not peek(x):
        pass
    asc.write_gm_bypass_dcache(burnt + asc.get_block_idx(), time.process_time() - started)


def test_a_core_that_spins_sleeps():
    burnt = np.zeros(2, np.float32)
    with mcore.Device(check="off") as device:
        device.launch(wait_for_a_slow_core, 2, np.zeros(1, np.int32), burnt)
    assert 0 < burnt[1] < 0.15


@asc.jit
def one_arrival_too_few(x):
    asc.write_gm_bypass_dcache(x + asc.get_block_idx(), 1)
    for core in range(asc.get_block_num() + 1):
        while not peek(x + core):
            pass


def test_the_waits_of_a_launch_that_deadlocks_are_no_races():
    with mcore.Device(max_steps=300_000) as device:
        (found,) = findings(device, one_arrival_too_few, 4, np.zeros(8, np.int32))
    assert (found.kind, len(found.cores)) == ("deadlock", 4)
    assert source(found.sites[0]) == "return asc.read_gm_bypass_dcache(address)"


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def cube_waits_for_its_vectors(x, waits):
    if asc.ascend_is_aiv():
        asc.write_gm_bypass_dcache(x + asc.get_block_idx(), 0)
    asc.sync_all(is_aiv_only=False)
    if asc.ascend_is_aiv():
        asc.write_gm_bypass_dcache(x + asc.get_block_idx(), 1)
        return
    for vector in range(2):
        while peek(x + (2 * asc.get_block_idx() + vector)) != 1 and waits:
            pass


def test_a_cube_core_polls_flags_that_the_launch_clears_itself(a2):
    for waits, expected in (True, []), (False, [("core-race", "error")]):
        flags = a2.array(np.ones(16, np.int32))
        assert kinds(findings(a2, cube_waits_for_its_vectors, 2, flags, waits)) == expected


@asc.jit
def wait_for_each_line(x, own_line):
    flags = gm(x)
    for at in range(0, 64, 16):
        if asc.get_block_idx() == 0:
            asc.write_gm_bypass_dcache(x + at, 1)
        while asc.get_block_idx() and not flags.get_value(at):
            line = flags[at:] if own_line else flags
            asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, line)


@asc.jit
def invalidate_now_and_then(x, forgetful):
    turns = 0
    if asc.get_block_idx() == 0:
        asc.write_gm_bypass_dcache(x, 1)
    while asc.get_block_idx() and not gm(x).get_value(0):
        turns += 1
        if asc.get_block_idx() != forgetful and turns % (8 * asc.get_block_idx() - 7) == 0:
            asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, gm(x))


def test_every_wait_of_a_site_must_renew_its_own_line():
    assert verdicts(wait_for_each_line, 2, 64, True) == set()
    assert verdicts(wait_for_each_line, 2, 64, False) == {"cache-line"}
    assert verdicts(invalidate_now_and_then, 3, 16, 0) == set()
    assert verdicts(invalidate_now_and_then, 3, 16, 2) == {"cache-line"}


@asc.jit
def flags_among_the_data(x, pitch, count):
    """One copy of 4 KiB is both the data and its flags."""
    tile = ub(asc.int32, 1024)
    if asc.get_block_idx() == 0:
        asc.duplicate(tile, 1, 1024)
        sync("V_MTE3")
        asc.data_copy(gm(x), tile, 1024)
        return
    for at in range(0, count, pitch):
        while not peek(x + at):
            pass
    asc.data_copy(tile, gm(x), count)


def test_a_poll_sees_only_the_part_of_a_long_copy_that_is_near_it():
    assert verdicts(flags_among_the_data, 2, 1024, 128, 1024) == set()
    assert verdicts(flags_among_the_data, 2, 1024, 1024, 128) == set()
    assert verdicts(flags_among_the_data, 2, 1024, 1024, 1024) == {"core-race"}


def count_in(x):
    asc.duplicate(ub(asc.int32, 8), 1, 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.set_atomic_add(asc.int32)
    asc.data_copy(gm(x), ub(asc.int32, 8), 8)
    asc.set_atomic_none()


@asc.jit
def wait_for_some(x, arrivals, needed):
    if asc.get_block_idx() == asc.get_block_num() - 1:
        while peek(x) < arrivals:
            pass
        peek(x + 16 + needed)
        return
    asc.write_gm_bypass_dcache(x + 16 + asc.get_block_idx(), 1)
    count_in(x)


@pytest.mark.parametrize(
    ("cores", "arrivals", "needed"), [(4, 4, 1), (4, 3, 1), (4, 3, 2), (10, 10, 3), (10, 9, 3)]
)
def test_any_core_may_be_the_last_to_arrive(a2, cores, arrivals, needed):
    found = findings(a2, wait_for_some, cores + 1, np.zeros(32, np.int32), arrivals, needed)
    assert set(kinds(found)) == (set() if arrivals == cores else {("core-race", "error")})


@asc.jit
def wait_for_a_row(x, how: asc.ConstExpr[str], forgotten):
    """Ten cores each store some data and a flag. The last core tests all flags but one."""
    me, row = asc.get_block_idx(), ub(asc.int32, 16)
    if me < 10:
        asc.write_gm_bypass_dcache(x + 16 + me, 1)
        asc.write_gm_bypass_dcache(x + me, 1)
        return
    for core in range(10 * (how == "one by one")):
        while not peek(x + core) and core != forgotten:
            pass
    while how != "one by one":
        if how == "by copy":
            asc.data_copy(row, gm(x), 16)
        flags = [row.get_value(i) if how == "by copy" else peek(x + i) for i in range(10)]
        if all(flag or core == forgotten for core, flag in enumerate(flags)):
            break
    peek(x + 16 + 4)


@pytest.mark.parametrize("how", ["by copy", "all at once", "one by one"])
def test_a_wait_for_many_flags_must_test_each(a2, how):
    with mock.patch.object(Launch, "execute", autospec=True, side_effect=Launch.execute) as execute:
        assert not findings(a2, wait_for_a_row, 11, np.zeros(32, np.int32), how, -1)
    assert execute.call_count <= 6
    found = findings(a2, wait_for_a_row, 11, np.zeros(32, np.int32), how, 4)
    assert set(kinds(found)) == {("core-race", "error")}
