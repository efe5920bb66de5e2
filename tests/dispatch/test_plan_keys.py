"""Arguments that Python calls equal, and the chip does not, get plans of their own."""

import numpy as np
import pytest

import mcore.asc as asc
from tests.kit import gm, ub

VALUES = [0, -0.0, 0.0, np.float32(-0.0), float("nan"), 2.0, -0.0]


def in_a_record(x, value):
    padding = asc.DataCopyPadExtParams(asc.float32, True, 0, 7, value)
    asc.data_copy_pad(ub(), gm(x), asc.DataCopyExtParams(1, 4), padding)


def as_an_argument(x, value):
    asc.duplicate(ub(at=256), 1.0, 8)
    asc.adv.power(ub(), value, ub(at=256), count=8)


def typed(x, value):
    in_a_record(x, asc.number(value, asc.float32))


@asc.jit
def each_value(x, y, fill: asc.ConstExpr):
    for i, value in enumerate(VALUES):
        fill(x, value)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(gm(y)[8 * i], ub(), 8)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@pytest.mark.parametrize("fill", [in_a_record, as_an_argument, typed])
def test_the_sign_of_zero_is_kept(a2, fill):
    y = np.ones((len(VALUES), 8), np.float32)
    a2.launch(each_value, 1, np.ones(8, np.float32), y, fill)
    assert list(map(str, y[:, 1])) == [str(np.float32(value)) for value in VALUES]
