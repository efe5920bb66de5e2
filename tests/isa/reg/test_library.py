"""The calls on tensors that only the 950 has."""

import numpy as np
import pytest

import mcore.asc as asc
from mcore.isa.reg.library import philox, philox_random, radix_sort
from tests.kit import findings, gm, kinds, ub

COUNT = 96


@asc.jit
def kernel(x, y, which):
    a, b, c, d = (ub(x.dtype, COUNT, 1024 * at) for at in range(4))
    asc.data_copy(a, gm(x), COUNT)
    asc.data_copy(b, gm(x + COUNT), COUNT)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    if which == "interleave":
        asc.interleave(c, d, a, b, COUNT)
    elif which == "de_interleave":
        asc.de_interleave(c, d, a, b, COUNT)
    elif which == "one source":
        asc.de_interleave(c, d, a, COUNT)
        asc.de_interleave(c[COUNT // 2 :], d[COUNT // 2 :], b, COUNT)
    elif which == "random":
        philox_random(c, [1, 2], [0, 0, 0, 0], 10, COUNT, 1, COUNT)
        philox_random(d, [1, 2], [1, 0, 0, 0], 10, 8, COUNT // 4, 4)
    else:
        radix_sort(c, d.reinterpret_cast(asc.uint32), a, None, b, COUNT, which == "descending")
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(gm(y), c, COUNT)
    asc.data_copy(gm(y + COUNT), d, COUNT)


def results(device, which, dtype=np.float32):
    x = np.random.default_rng(0).integers(-20, 20, (2, COUNT)).astype(dtype)
    y = np.zeros_like(x)
    device.launch(kernel, 1, x, y, which)
    return x, y


def test_interleaving_and_its_inverse(a5):
    x, y = results(a5, "interleave")
    assert y.ravel().tolist() == [each for pair in zip(*x) for each in pair]
    for which in "de_interleave", "one source":
        x, y = results(a5, which)
        assert y.tolist() == [x.ravel()[::2].tolist(), x.ravel()[1::2].tolist()]


def test_the_910b_has_no_interleaving(a2):
    x = np.ones((2, COUNT), np.float32)
    assert kinds(findings(a2, kernel, 1, x, x.copy(), "interleave"))[0][1] == "error"


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("order", ["ascending", "descending"])
def test_a_radix_sort_is_stable(a5, order, dtype):
    x, (values, indices) = results(a5, order, dtype)
    expected = sorted(range(COUNT), key=x[0].__getitem__, reverse=order == "descending")
    assert indices.view(np.uint32).tolist() == expected
    assert (values == x[0, expected]).all()


def test_philox_gives_the_published_answers():
    """From the test vectors of Random123, by the algorithm's authors."""
    start, ones = np.zeros(1, int), 0xFFFFFFFF
    zeros = philox([0, 0], [0] * 4, start, 10)
    assert zeros.tolist() == [[0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]]
    full = philox([ones] * 2, [ones] * 4, start, 10)
    assert full.tolist() == [[0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]]
    assert (philox([0, 0], [ones] * 4, start + 1, 10) == zeros).all()


def test_rows_of_random_numbers_are_pieces_of_one_stream(a5):
    _, (stream, rows) = results(a5, "random")
    assert 0 <= stream.min() < 0.2 and 0.8 < stream.max() < 1
    assert (rows[: COUNT // 2] == stream.reshape(-1, 8)[:, 4:].ravel()).all()
