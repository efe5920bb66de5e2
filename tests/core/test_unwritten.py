"""GM that nothing has written: each way to use it is reported, and each way to ignore it is not."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcore
import mcore.asc as asc
from mcore.runtime.gm.arena import arena
from mcore.runtime.gm.arguments import Arguments
from mcore.runtime.gm.host_poison import poisoned_allocations
from tests.kit import findings, gm, kinds, source, ub

FOUND = [("uninitialised", "warning")]


def fence():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def floats(address):
    return gm(address.reinterpret_cast(asc.float32))


@pytest.fixture(params=["empty", "workspace", "numpy"])
def fresh(request, a2):
    """Makes unwritten bytes in one of the ways that there are."""
    with poisoned_allocations():
        yield {
            "empty": lambda size: a2.empty(size, np.uint8),
            "workspace": lambda size: a2.workspace(size + 100_000)[100_000:],
            "numpy": lambda size: np.empty(size, np.uint8),
        }[request.param]


@asc.jit
def double_through(space, y, stored: int, used: int):
    asc.duplicate(ub(), 1.0, 64)
    fence()
    asc.data_copy(floats(space), ub(), stored)
    fence()
    asc.data_copy(ub(at=256), floats(space), 64)  # the load
    fence()
    asc.muls(ub(), ub(at=256), 2.0, 64)
    fence()
    asc.data_copy(gm(y), ub(), used)  # the use


def test_a_load_is_reported_only_if_its_unwritten_bytes_reach_a_result(a2, fresh):
    y = np.zeros(64, np.float32)
    for _ in range(2):  # The arena gives the same bytes again.
        assert findings(a2, double_through, 1, fresh(256), y, 64, 64) == []
        assert findings(a2, double_through, 1, fresh(256), y, 56, 56) == []
        (found,) = findings(a2, double_through, 1, fresh(256), y, 56, 64)
        assert [source(site).rpartition("# ")[2] for site in found.sites] == ["the load", "the use"]
        assert "bytes 0..255 of argument space" in found.detail
        assert (y[:56] == 2).all() and np.isnan(y[56:]).all()


def test_an_earlier_launch_counts_as_a_write(a2, fresh):
    space, y = fresh(256), np.zeros(64, np.float32)
    assert findings(a2, double_through, 1, space, y, 64, 8) == []
    assert findings(a2, double_through, 1, space, y, 8, 64) == []


def test_a_read_only_view_is_as_unwritten_as_its_array(a2):
    space, y = a2.empty(64, np.float32), np.zeros(64, np.float32)
    (view := space[:]).flags.writeable = False
    assert kinds(findings(a2, gather_rows, 1, view, y, 0, 1, 64, 0)) == FOUND
    space[:] = 0
    assert findings(a2, gather_rows, 1, view, y, 0, 1, 64, 0) == []


def test_the_host_s_own_writes_count(a2):
    space, y = a2.empty(64, np.float32), np.zeros(64, np.float32)
    space[8:56] = 0
    assert kinds(findings(a2, double_through, 1, space, y, 8, 64)) == FOUND
    space[56:] = 0
    assert findings(a2, double_through, 1, space, y, 8, 64) == []


@pytest.mark.parametrize("cleared", [False, True])
@pytest.mark.parametrize("use", ["atomic", "scalar", "scalar from UB", "barrier"])
def test_other_uses(a2, fresh, use, cleared):
    @asc.jit
    def kernel(space):
        asc.duplicate(ub(), 0.0, 64)
        fence()
        if cleared:
            asc.data_copy(floats(space), ub(), 64)
            fence()
        if use == "atomic":
            asc.set_atomic_add(asc.float32)
            asc.data_copy(floats(space), ub(), 64)
            asc.set_atomic_none()
            fence()
            floats(space).get_value(3)
        elif use == "scalar":
            floats(space).get_value(3)
        elif use == "barrier":
            asc.sync_all(gm(space.reinterpret_cast(asc.int32)), ub(asc.int32))
        else:
            asc.data_copy(ub(), floats(space), 64)
            fence()
            ub().get_value(3)

    found = findings(a2, kernel, 1, fresh(256))
    assert kinds(found) == ([] if cleared else FOUND)
    assert all("GM that was never written" in each.message for each in found)


def test_the_load_that_is_named_is_the_one_whose_bytes_are_used(a2):
    @asc.jit
    def kernel(a, b, y, used: int):
        asc.data_copy(ub(), gm(a), 8)  # a
        asc.data_copy(ub()[8:], gm(b), 8)  # b
        fence()
        asc.abs(ub(at=256), ub(), 24)  # The last 8 were never loaded.
        fence()
        asc.data_copy(gm(y), ub(at=256)[used:], 8)  # y

    arrays = a2.empty(8, "f4"), a2.empty(8, "f4"), np.zeros(8, "f4")
    named = [source(findings(a2, kernel, 1, *arrays, at)[0].sites[0])[-1] for at in (0, 8, 16)]
    assert named == ["a", "b", "y"]


@asc.jit
def gather_rows(space, y, at: int, rows: int, length: int, gap: int):
    tile, size = ub(space.dtype, 1024), space.dtype.sizeof()
    pad = asc.DataCopyPadExtParams(space.dtype)
    asc.data_copy_pad(
        tile, gm(space)[at:], asc.DataCopyExtParams(rows, length * size, gap * size), pad
    )
    fence()
    asc.data_copy_pad(gm(y), tile, asc.DataCopyExtParams(rows, length * size))


@given(st.sampled_from(["f2", "f4"]), *[st.integers(1, 9)] * 4, st.integers(0, 45))
def test_strided_loads_against_a_plain_loop(a2, dtype, at, rows, length, gap, word):
    space, per_word = a2.empty(200, dtype), 4 // np.dtype(dtype).itemsize
    hole = range(word * per_word, (word + 1) * per_word)
    space[: hole.start] = space[hole.stop :] = 1
    loaded = {at + row * (length + gap) + i for row in range(rows) for i in range(length)}
    found = findings(a2, gather_rows, 1, space, np.zeros(100, dtype), at, rows, length, gap)
    assert kinds(found) == (FOUND if loaded & {*hole} else [])


def test_a_stored_byte_that_equals_the_poison_is_written(a2):
    space = a2.empty(64, np.int8)
    space[:32], space[32] = 0, space[36]
    assert findings(a2, gather_rows, 1, space, np.zeros(64, np.int8), 0, 1, 33, 0) == []
    assert kinds(findings(a2, gather_rows, 1, space, np.zeros(64, np.int8), 0, 1, 40, 0)) == FOUND


@pytest.mark.parametrize(("at", "length"), [(0, 1), (3, 1), (56, 8), (63, 1)])
def test_bytes_at_the_ends_of_an_argument_are_unwritten_too(a2, fresh, at, length):
    space, y = fresh(64), np.zeros(64, np.uint8)
    assert kinds(findings(a2, gather_rows, 1, space, y, at, 1, length, 0)) == FOUND
    assert kinds(findings(a2, gather_rows, 1, space, y, 0, 2, 1, 62)) == FOUND


def test_a_load_that_races_is_only_a_race(a2):
    @asc.jit
    def kernel(space, y):
        if asc.get_block_idx():
            asc.duplicate(ub(), 1.0, 64)
            fence()
            asc.data_copy(gm(space), ub(), 64)
        else:
            asc.data_copy(ub(), gm(space), 64)
            fence()
            asc.data_copy(gm(y), ub(), 64)

    with mcore.Device() as device:
        for device.schedule in range(4):
            found = findings(device, kernel, 2, device.empty(64, "f4"), np.zeros(64, "f4"))
            assert kinds(found) == [("core-race", "error")]


def test_poison_does_not_depend_on_the_check_mode():
    with mcore.Device(check="off") as device:
        for space in device.empty(256, np.uint8), device.workspace(256):
            y = np.zeros(64, np.float32)
            device.launch(double_through, 1, space, y, 8, 64)
            assert (y[:8] == 2).all() and np.isnan(y[8:]).all()


def test_a_workspace_takes_memory_only_where_it_is_touched(a2):
    def resident():
        return os.fstat(arena()._file).st_blocks * 512

    y, before = a2.array(np.zeros(64, np.float32)), resident()
    space = a2.workspace(1 << 30)
    assert kinds(findings(a2, double_through, 1, space[-256:], y, 8, 64)) == FOUND
    assert resident() - before < 8 << 20
    with pytest.raises(ValueError, match="read-only"):
        space[0] = 0


def test_cores_that_share_a_chunk_of_a_workspace_keep_one_another_s_stores(a2):
    @asc.jit
    def kernel(space, y):
        own = asc.get_block_idx() * 256
        double_through(space + own, y + own // 4, 64, 64)

    for _ in range(10):
        y = np.zeros(8 * 64, np.float32)
        assert findings(a2, kernel, 8, a2.workspace(2048), y) == [] and (y == 2).all()


def test_the_written_state_is_one_tight_range_for_each_argument(a2):
    def state():
        arguments = Arguments(arena(), {"y": y})
        arguments.place()
        return [(each.lo - each.start, each.hi - each.start) for each in arguments.unwritten(True)]

    y = a2.empty(300_000, np.int32)
    assert state() == [(0, y.nbytes)]
    y[:100_000] = y[200_001:] = 0
    assert state() == [(400_000, 800_004)]
    y[...] = 0
    assert state() == []


@pytest.mark.parametrize(("holes", "wanted"), [([20_000, 70_000], FOUND), ([70_000], [])])
def test_single_words_count_in_a_large_array_unless_there_is_only_one(a2, holes, wanted):
    """Cores that each skip their last element leave the former. Random bits may give the latter."""
    space, y = a2.empty(100_000, np.int32), np.zeros(8, np.int32)
    space[np.delete(np.arange(len(space)), holes)] = 1
    assert kinds(findings(a2, gather_rows, 1, space, y, 69_998, 1, 4, 0)) == wanted


@pytest.mark.parametrize("cleared", [False, True])
def test_a_semaphore_in_a_workspace(a2, cleared):
    """To tell a poll from a race, the launch runs again with the awaited store withheld."""

    @asc.jit
    def kernel(space, y):
        flag = space.reinterpret_cast(asc.int32)
        if cleared and asc.get_block_idx() == 0:
            asc.write_gm_bypass_dcache(flag, 0)
        asc.sync_all()
        if asc.get_block_idx() == 0:
            asc.duplicate(ub(), 1.0, 64)
            fence()
            asc.data_copy(floats(space + (1 << 20)), ub(), 64)
            fence()
            asc.write_gm_bypass_dcache(flag, 1)
        else:
            while asc.read_gm_bypass_dcache(flag) != 1:
                pass
            asc.data_copy(ub(), floats(space + (1 << 20)), 64)
            fence()
            asc.data_copy(gm(y), ub(), 64)

    y = np.zeros(64, np.float32)
    assert kinds(findings(a2, kernel, 2, a2.workspace(1 << 30), y)) == ([] if cleared else FOUND)
    assert (y == 1).all()


@pytest.mark.parametrize("gap", [0, 1], ids=["dense", "strided"])
@pytest.mark.parametrize("forgotten", [None, 0, 3])
def test_a_loop_that_clears_the_padding_of_each_load(a2, gap, forgotten):
    @asc.jit
    def kernel(space, y):
        padding = ub()[(8 + 8 * gap) :]
        for row in range(4):
            asc.data_copy(ub(), gm(space)[16 * row :], asc.DataCopyParams(2, 1, 0, gap))  # the load
            fence()
            if forgotten is None or row != forgotten:
                asc.duplicate(padding, 0.0, 8)
            fence()
            asc.data_copy(gm(y), padding, 8)
            fence()

    space = a2.empty((4, 16), np.float32)
    space[:, :8] = 1
    found = findings(a2, kernel, 1, space, np.zeros(8, np.float32))
    expected = [] if forgotten is None else [(1, True)]
    assert [(f.count, source(f.sites[0]).endswith("the load")) for f in found] == expected
