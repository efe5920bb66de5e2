import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from mcore.region import Region
from mcore.timing import l2

PATTERNS = [np.arange(3), np.array([0, 8]), np.arange(64)]


def by_hand(accesses, capacity):
    order, dirty, misses, evictions = [], set(), 0, 0
    for pattern, base, store in accesses:
        for line in (base + PATTERNS[pattern]).tolist():
            if line in order:
                order.remove(line)
            else:
                misses += 1
            order.append(line)
            if store:
                dirty.add(line)
            if len(order) > capacity and (oldest := order.pop(0)) in dirty:
                dirty.remove(oldest)
                evictions += 1
    return misses, evictions


def replay(accesses, capacity):
    return l2.replay(PATTERNS, *map(np.array, zip(*accesses)), capacity, False)


@given(
    st.lists(st.tuples(st.integers(0, 1), st.integers(0, 20), st.booleans()), min_size=1),
    st.integers(1, 20),
)
def test_a_small_launch_is_followed_exactly(accesses, capacity):
    touches = replay(accesses, capacity)
    assert (touches.missed.sum(), touches.evicted.sum()) == by_hand(accesses, capacity)


def test_a_sample_of_the_lines_gives_the_same_shares():
    rng = np.random.default_rng(0)
    accesses = [(2, 64 * int(rng.integers(24)), bool(rng.integers(2))) for _ in range(300)]
    touches = replay(accesses, 800)
    assert len(touches.access) < 300 * 4
    exact = np.array(by_hand(accesses, 800)) / (300 * 64)
    assert (touches.missed.mean(), touches.evicted.mean()) == approx(exact, abs=0.04)


@given(st.integers(1, 9), st.integers(1, 700), st.integers(0, 900))
def test_the_lines_of_a_region(rows, length, gap):
    region = Region("GM", 0, (rows, length), (length + gap, 1), np.dtype("u1"))
    assert l2.lines_of(region, 512).tolist() == np.unique(region.addresses() // 512).tolist()


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), max_size=60), st.integers(0, 8))
def test_a_stream_is_followed_as_it_would_be_touch_by_touch(touches, room):
    lines = np.array([at // 2 - back for at, (back, _) in enumerate(touches)], np.int64)
    stores = np.array([store for _, store in touches], bool)
    assert (l2._events(lines, stores, room) == l2._events_in_turn(lines, stores, room)).all()
