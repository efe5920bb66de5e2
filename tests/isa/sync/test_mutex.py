"""The 950's mutexes."""

import numpy as np
import pytest

import mcore.asc as asc
from mcore.isa.sync import mutex
from tests.kit import findings, gm, kinds, ub

LOAD, COMPUTE, STORE = asc.PipeID.PIPE_MTE2, asc.PipeID.PIPE_V, asc.PipeID.PIPE_MTE3
X = np.arange(40 * 64, dtype=np.float32)


@asc.jit
def double_buffered(x, y, bug):
    ids = mutex.allocate(), 31
    for i in range(40):
        tile, id = ub(at=256 * (i % 2)), ids[i % 2]
        mutex.lock(LOAD, id)
        if bug == "early unlock":
            mutex.unlock(LOAD, id)
        asc.data_copy(tile, gm(x + 64 * i), 64)
        if bug not in ("early unlock", "no unlock"):
            mutex.unlock(STORE if bug == "other pipe" else LOAD, id)
        mutex.lock(COMPUTE, id)
        asc.add(tile, tile, tile, 64)
        mutex.unlock(COMPUTE, id)
        id = ids[1 - i % 2] if bug == "other id" else id
        mutex.lock(STORE, id)
        asc.data_copy(gm(y + 64 * i), tile, 64)
        if bug != "left locked" or i < 39:
            mutex.unlock(STORE, id)


def test_mutexes_order_a_pipeline(a5):
    y = np.zeros_like(X)
    assert findings(a5, double_buffered, 1, X, y, "") == []
    assert (y == 2 * X).all()


@pytest.mark.parametrize(
    ("bug", "kind"),
    [
        ("early unlock", "pipe-race"),
        ("other id", "pipe-race"),
        ("no unlock", "flag"),
        ("other pipe", "flag"),
        ("left locked", "flag"),
    ],
)
def test_a_misused_mutex_is_found(a5, bug, kind):
    assert (kind, "error") in kinds(findings(a5, double_buffered, 1, X, X.copy(), bug))
