import mmap

import numpy as np
import psutil
import pytest

import mcore
import mcore.asc as asc
from tests.kit import findings, gm, kinds, source, sync, ub


@asc.jit
def normalise(x, y, tiles: int, step: int, bug: asc.ConstExpr[str] = ""):
    tile = ub()
    for i in range(tiles):
        asc.data_copy(tile, gm(x)[i * step], 64)
        if bug != "race":
            sync("MTE2_V")
        first = tile.get_value(0) if bug != "race" else 1.0
        count = gm(x).reinterpret_cast(asc.int32).get_value(0)
        if bug == "branch" and 2 * count + i > 0:  # branch
            pass
        if bug == "loop":
            range(i + count)  # loop
        if bug == "address":
            gm(x)[count:]  # address
        asc.muls(tile, tile, 1.0 / (first + count), count if bug == "count" else 64)  # count
        if bug == "field":
            asc.data_copy(tile, gm(x), asc.DataCopyParams(1, count))  # field
        tile.set_value(1, -first)
        sync("V_MTE3")
        asc.data_copy(gm(y)[i * step], tile, 64)
        sync("MTE3_MTE2")


def test_the_estimate_is_the_same_and_no_array_changes(dry, timed):
    x = np.ones(640, np.float32)
    y, in_gm = np.zeros_like(x), timed.array(np.zeros_like(x))
    quick = [dry.launch(normalise, 1, x, out, 10, 64).profile for out in (y, in_gm)]
    assert not y.any() and not in_gm.any()
    full = timed.launch(normalise, 1, x, y, 10, 64).profile
    assert y.any() and quick[0].time_us == pytest.approx(full.time_us)


@pytest.mark.parametrize("bug", ["branch", "loop", "address", "count", "field"])
def test_a_kernel_that_depends_on_data_is_refused_at_its_line(dry, bug):
    (found,) = findings(dry, normalise, 1, *np.ones((2, 64), np.float32), 1, 64, bug)
    assert found.kind == "unsupported" and found.fatal and "depend on data" in found.message
    assert source(found.sites[0]).endswith(f"# {bug}")


def test_the_checks_still_run(dry):
    found = findings(dry, normalise, 1, *np.ones((2, 64), np.float32), 1, 64, "race")
    assert ("pipe-race", "error") in kinds(found)


def test_large_arrays_take_no_memory():
    count, host = 1 << 27, psutil.Process()
    x = np.frombuffer(mmap.mmap(-1, 4 * count), np.float32)
    with mcore.Device(profile=True, arithmetic=False) as device:
        before = host.memory_info().rss
        y = device.array(x)
        report = device.launch(normalise, 1, x, y, 128, count // 128)
        assert host.memory_info().rss - before < 50 << 20
    assert report.profile.bytes.written == 128 * 256


@asc.jit
def ragged(x, lengths, y, way: asc.ConstExpr[str]):
    table = asc.LocalTensor(asc.int32, asc.TPosition.VECCALC, 4096, 8)
    if way == "stored":
        gm(lengths).set_value(0, 8)
    if way == "polled":
        while gm(lengths).get_value(0):
            asc.data_cache_clean_and_invalid(*ONE_LINE, gm(lengths))
    if way in ("copied", "overwritten", "set"):
        padding = asc.DataCopyPadExtParams(asc.int32, False, 0, 0, 0)
        asc.data_copy_pad(table, gm(lengths), asc.DataCopyExtParams(1, 12), padding)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        if way == "overwritten":
            asc.adds(table, table, 8, 3)
        if way == "set":
            table.set_value(1, 8)
        count = table.get_value(1)
    else:
        count = gm(lengths).get_value(1)
    asc.data_copy(ub(), gm(x), count)
    sync("MTE2_MTE3")
    asc.data_copy(gm(y), ub(), count)


ONE_LINE = asc.CacheLine.SINGLE_CACHE_LINE, asc.DcciDst.CACHELINE_OUT


def ragged_arguments():
    return np.ones(64, np.float32), np.array([16, 40, 8], np.int32), np.zeros(64, np.float32)


@pytest.mark.parametrize("way", ["direct", "copied"])
def test_lengths_come_from_a_small_input(dry, way):
    assert dry.launch(ragged, 1, *ragged_arguments(), way).profile.bytes.written == 160


@pytest.mark.parametrize("way", ["stored", "polled", "overwritten", "set"])
def test_lengths_that_a_kernel_may_have_changed_are_unknown(dry, way):
    found = findings(dry, ragged, 1, *ragged_arguments(), way)
    assert ("unsupported", "error") in kinds(found)


def test_lengths_that_an_earlier_launch_stored_are_unknown(dry):
    x, lengths, y = ragged_arguments()
    computed = np.tile(lengths, 32)
    dry.launch(ragged, 1, x, computed, y, "direct")
    dry.launch(normalise, 1, x, computed, 1, 64)
    found = findings(dry, ragged, 1, x, computed[:3], y, "direct")
    assert set(kinds(found)) == {("unsupported", "error")}


@pytest.mark.parametrize("order", [1, -1])
def test_they_are_unknown_through_any_object_that_shares_their_memory(dry, order):
    x, lengths, y = ragged_arguments()
    computed = np.tile(lengths, 32)
    stored, read = [computed, np.frombuffer(memoryview(computed), np.int32)][::order]
    dry.launch(normalise, 1, x, stored, 1, 64)
    assert set(kinds(findings(dry, ragged, 1, x, read, y, "direct"))) == {("unsupported", "error")}
    assert not findings(dry, ragged, 1, x, lengths, y, "direct")
