"""Every quick way to copy gives the bytes that a plain assignment gives."""

from math import prod

import numpy as np
import pytest

from mcore.numerics.strided_copy import assign, load_at, mover, store_at
from mcore.region import Region

SIZE = 1 << 18


def layout(rng, shape, dtype, order, broadcasts):
    """Strides with gaps here and there, from any byte address."""
    strides, pitch = [0] * len(shape), dtype.itemsize
    for axis in order:
        if not (broadcasts and rng.random() < 0.2):
            strides[axis] = pitch
            pitch = pitch * shape[axis] + int(rng.choice([0, 0, 0, 3, 32]))
    return Region("UB", int(rng.integers(9)), shape, strides, dtype)


@pytest.mark.parametrize("dtype", [np.dtype(code) for code in ("u1", "f2", "f4", "f8")], ids=str)
def test_mover_equals_assign(dtype):
    rng, ways = np.random.default_rng(0), set()
    memory = rng.bytes(SIZE)
    for _ in range(400):
        shape = rng.choice([1, 2, 3, 4, 12, 16, 40, 300], rng.integers(1, 6)).tolist()
        if prod(shape) > 20_000:
            continue
        orders = [range(len(shape))[::-1], rng.permutation(len(shape)), rng.permutation(len(shape))]
        dst, src = (layout(rng, shape, dtype, orders[rng.integers(3)], side) for side in (0, 1))
        if max(dst.hi, src.hi) > SIZE:
            continue
        move, ours, theirs = mover(dst, src), bytearray(SIZE), bytearray(SIZE)
        move(dst.view(ours), src.view(memory))
        assign(dst.view(theirs), src.view(memory))
        assert ours == theirs, (dst, src)
        # Shadow bytes and clipped operands come as dense arrays.
        dense = np.zeros(shape, dtype)
        move(dense, src.view(memory).copy())
        assert dense.tobytes() == src.view(memory).tobytes(), (dst, src)
        inner = [c.cell_contents for c in move.__closure__ or () if callable(c.cell_contents)]
        ways.add(tuple(function.__name__ for function in (move, *inner)))
    assert ways == {
        ("assign",),
        *(("move_runs", way) for way in ("assign", "along_longest", "_through_cache")),
    }


@pytest.mark.parametrize("dtype", [np.dtype(code) for code in ("u1", "f2", "V32")], ids=str)
def test_transfers_equal_assign(dtype):
    """Dense layouts are copied as bytes, and the others by numpy."""
    rng = np.random.default_rng(0)
    for _ in range(200):
        shape = rng.choice([1, 2, 5], rng.integers(1, 4)).tolist()
        orders = [range(len(shape))[::-1], rng.permutation(len(shape))]
        near, far = (layout(rng, shape, dtype, orders[rng.integers(2)], False) for _ in range(2))
        address = int(rng.integers(100))
        ub, gm = (bytearray(rng.bytes(8192)) for _ in range(2))
        expected_ub, expected_gm = ub.copy(), gm.copy()
        load_at(assign, [near.view(ub)], far, gm)(address)
        assign(near.view(expected_ub), far.view(expected_gm, address))
        store_at(assign, [near.view(ub)], far, gm)(address + 7)
        assign(far.view(expected_gm, address + 7), near.view(expected_ub))
        assert (ub, gm) == (expected_ub, expected_gm), (near, far)
