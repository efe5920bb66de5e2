"""Scalar accesses to GM: stale lines, lost lines, and write-backs that nothing waits for."""

import numpy as np
import pytest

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
        elif action == "preload":
            asc.data_cache_preload(data, 4 * int(at))
        elif action == "set":
            place.set_value(0, asc.get_block_idx())
        elif action == "put":
            asc.write_gm_bypass_dcache(place.get_phy_addr(), 1)
        elif action == "flag":
            sync("S_MTE2")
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
    ("meet, store 0, meet", "preload 1, meet, meet, get 0"): "cache-line",
    ("meet, store 0, meet", "preload 16, meet, meet, get 0"): None,
    ("meet, store 0, meet", "preload 0, meet, meet, flush 0, get 0"): None,
    ("store 0, meet", "meet, preload 0, get 0"): None,
    ("store 0", "preload 0"): None,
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


@pytest.mark.parametrize(
    ("program", "kind"),
    [
        ("set 0, flush 0, load 0", "pipe-race"),
        ("put 0, load 0", "pipe-race"),
        ("set 0, flag, flush 0, load 0", "cache-line"),
        ("set 0, flush 0, flag, load 0", None),
        ("set 0, flush 0, drain, store 0", None),
        ("put 0, flag, load 0", None),
        ("get 0, store 0", None),
    ],
)
def test_without_auto_sync_a_copy_must_wait_for_a_scalar_store(a2, program, kind):
    x = np.zeros(32, np.int32)
    found = findings(a2, script, 1, x, (program,), auto_sync=False)
    assert [finding.kind for finding in found] == ([kind] if kind else [])
    if kind != "cache-line":
        assert findings(a2, script, 1, x, (program,)) == []


@asc.jit
def flush_with_swapped_arguments(x):
    asc.data_cache_clean_and_invalid(gm(x), asc.CacheLine.ENTIRE_DATA_CACHE)


def test_a_flush_without_its_tensor_is_refused(a2):
    (finding,) = findings(a2, flush_with_swapped_arguments, 1, np.zeros(32, np.int32))
    assert "takes a CacheLine and then a tensor" in finding.message
