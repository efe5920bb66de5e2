"""The checker's work grows with the accesses, not with the pairs of them that overlap."""

import numpy as np

import mcore.asc as asc
from mcore.check.intervals import few_segments
from tests.kit import findings, gm, kinds, sync, ub


def test_sliding_windows_are_cut_into_few_pieces():
    def pieces(count):
        start = np.arange(count)
        return len(few_segments(start, start, start + count, np.zeros(count, np.int64))[0])

    # Cutting every window at every other's ends would give a hundred times as many.
    assert pieces(10_000) < 20 * pieces(1000)


@asc.jit
def ever_longer(x, turns):
    tile = ub(count=8 * turns)
    for blocks in range(1, turns + 1):
        asc.duplicate(tile, 1.0, 8 * blocks)
        asc.data_copy(gm(x)[blocks * 8 * turns :], tile, 8 * blocks)
        sync("MTE3_V")


def test_a_racy_loop_over_many_regions_counts_each_turn_once(a2):
    (finding,) = findings(a2, ever_longer, 1, np.zeros(201 * 8 * 200, np.float32), 200)
    assert (finding.kind, finding.count) == ("pipe-race", 200)


@asc.jit
def sliding_stores(y, odd_one):
    for turn in range(200):
        tile = ub(count=1024, at=4096 * (turn == odd_one))
        if turn in (0, odd_one):
            asc.duplicate(tile, turn, 1024)
            sync("V_MTE3")
        asc.data_copy(gm(y)[8 * turn :], tile, 1024)


def test_one_unequal_store_is_found_among_many_that_overlap(a2):
    for odd_one, severity in (-1, "warning"), (77, "error"):
        found = findings(a2, sliding_stores, 1, np.zeros(4096, np.float32), odd_one)
        assert kinds(found) == [("pipe-race", severity)]
