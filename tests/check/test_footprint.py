"""Only the bytes that a launch stored are reported as stored, and copied back."""

import threading
import time

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import mcore.asc as asc
from tests.kit import gm, ub

SIZE = 1 << 14


@asc.jit
def scatter(y, stores):
    tile = ub(asc.int8, 8192)
    asc.duplicate(tile.reinterpret_cast(asc.int16), 0x0101, 4096)
    for at, count, length, gap in stores:
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(gm(y)[at:], tile, asc.DataCopyExtParams(count, length, 0, gap))


@st.composite
def tiles(draw):
    """Strided stores, some of which lie side by side."""
    at, count, length, gap = (draw(st.integers(1, most)) for most in (4000, 40, 100, 100))
    step = draw(st.sampled_from([length, length - 1, length + 1]))
    return [(at + i * step, count, length, gap - 1) for i in range(draw(st.integers(1, 6)))]


@given(st.lists(tiles(), max_size=4))
def test_against_a_plain_loop(a2, groups):
    stores, expected = sum(groups, []), np.zeros(SIZE, np.int8)  # noqa: RUF017
    for at, count, length, gap in stores:
        for row in range(count):
            expected[at + row * (length + gap) :][:length] = 1
    y = np.zeros(SIZE, np.int8)
    starts, ends = a2.launch(scatter, 1, y, stores).stored("y")
    edges = np.flatnonzero(np.diff(expected, prepend=0, append=0))
    assert (starts.tolist(), ends.tolist()) == (edges[::2].tolist(), edges[1::2].tolist())
    assert (y == expected).all()


def test_what_the_host_writes_during_a_launch_is_kept(a2):
    y, stage = np.zeros((32, 2), np.int32), a2.array([0])  # Host and core share `stage`.

    def reach(wanted):
        while stage[0] != wanted:
            time.sleep(0.001)

    @asc.jit
    def kernel(y):
        scatter(y, [(0, 32, 4, 4)])
        stage[0] = 1
        reach(2)

    def write_between_the_rows():
        reach(1)
        y[:, 1], stage[0] = 7, 2

    threading.Thread(target=write_between_the_rows, daemon=True).start()
    a2.launch(kernel, 1, y.view(np.int8))
    assert y.tolist() == [[0x01010101, 7]] * 32
