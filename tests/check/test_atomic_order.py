"""`nondeterministic`: atomics whose order changes the result, beside those whose order does not."""

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from tests.kit import findings, gm, kinds, ub

ERROR, WARNING = [("nondeterministic", "error")], [("nondeterministic", "warning")]


@asc.jit
def accumulate(y, operation: asc.ConstExpr, turns: int, between: asc.ConstExpr, apart: int):
    tile = ub(y.dtype, 16)
    asc.duplicate(tile, 1, 16)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    getattr(asc, f"set_atomic_{operation}")(y.dtype)
    for core in range(asc.get_block_num()):
        for _ in range(turns if core == asc.get_block_idx() else 0):
            asc.data_copy(gm(y)[core * apart :], tile, 16)
            if between == "barrier":
                asc.pipe_barrier(asc.PipeID.PIPE_MTE3)
        if between == "sync_all":
            asc.sync_all()
    asc.set_atomic_none()


@pytest.fixture(scope="module")
def strict():
    with mcore.Device(deterministic=True) as device:
        yield device


@pytest.mark.parametrize(
    ("blocks", "dtype", "operation", "turns", "between", "apart", "expected"),
    [
        (1, "f4", "add", 3, "", 0, ERROR),
        (1, "f4", "add", 3, "barrier", 0, []),
        (3, "f2", "add", 1, "barrier", 0, ERROR),
        (3, "f4", "add", 1, "sync_all", 0, []),
        (3, "f4", "add", 1, "", 16, []),
        (2, "f4", "add", 1, "", 0, WARNING),
        (2, "f4", "add", 2, "barrier", 0, ERROR),
        (3, "i4", "add", 2, "", 0, []),
        (3, "f4", "max", 2, "", 0, []),
    ],
)
def test_the_order_of_atomics(
    a2, strict, blocks, dtype, operation, turns, between, apart, expected
):
    arguments = np.zeros(48, dtype), operation, turns, between, apart
    assert kinds(findings(strict, accumulate, blocks, *arguments)) == expected
    assert findings(a2, accumulate, blocks, *arguments) == []
