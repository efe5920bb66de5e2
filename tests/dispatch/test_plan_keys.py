"""Arguments that Python calls equal, and the chip does not, get plans of their own."""

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from tests.kit import gm, ub

VALUES = [0, -0.0, 0.0, np.float32(-0.0), float("nan"), 2.0, -0.0]


def in_a_record(x, value):
    padding = asc.DataCopyPadExtParams(asc.float32, True, 0, 7, value)
    asc.data_copy_pad(ub(), gm(x), asc.DataCopyExtParams(1, 4), padding)


def as_an_argument(x, value):
    asc.duplicate(ub(at=256), 1.0, 8)
    asc.adv.power(ub(), value, ub(at=256), ub(asc.uint8, 2048, 1024), 8)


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


@pytest.mark.parametrize("count", [64.0, np.float32(64)])
def test_a_float_count_is_refused_also_after_an_equal_integer(a2, count):
    @asc.jit
    def kernel(counts: asc.ConstExpr):
        for each in counts:
            asc.duplicate(ub(), 1.0, each)

    with pytest.raises(mcore.KernelError, match="no form of duplicate"):
        a2.launch(kernel, 1, (64, count))


def test_a_record_takes_a_whole_float_and_no_other(a2):
    @asc.jit
    def kernel(x, length: asc.ConstExpr):
        asc.data_copy(ub(), gm(x), asc.DataCopyParams(1, length))

    x = np.zeros(64, np.float32)
    assert a2.launch(kernel, 1, x, 4.0).work[0].bytes_read == 128
    with pytest.raises(mcore.KernelError, match=r"block_len cannot be 4\.5"):
        a2.launch(kernel, 1, x, 4.5)
