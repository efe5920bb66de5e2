import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcore
import mcore.asc as asc
from tests.isa.vector.rig import Rig, draw, enabled, index, same
from tests.isa.vector.test_addressing import masks, strides

SUM, MAX, MIN = asc.ReduceType


def tree(values):
    while len(values) > 1:
        values = [a + b for a, b in zip(values[::2], [*values[1::2], 0])]
    return values[0]


def combine(kind, values, zero):
    """`values` holds None for a masked-off lane."""
    if kind == SUM:
        return tree([zero if value is None else value for value in values])
    present = [value for value in values if value is not None]
    return max(present, default=-np.inf) if kind == MAX else min(present, default=np.inf)


def rows(x, mask, repeats, stride):
    width = 256 // x.itemsize
    on = set(enabled(mask, width))
    return [
        [x[index(r, lane, x.itemsize, *stride)] if lane in on else None for lane in range(width)]
        for r in range(repeats if on else 0)
    ]


cases = given(
    dtype=st.sampled_from(["f2", "f4"]),
    kind=st.sampled_from(asc.ReduceType),
    mask=masks,
    repeats=st.integers(1, 4),
    stride=strides,
    gap=st.integers(1, 2),
)


@settings(max_examples=40)
@cases
def test_pairs_and_blocks(a2, a5, dtype, kind, mask, repeats, stride, gap):
    x, old = draw(dtype, 2048), draw(dtype, 512, 1)
    for device in (a2, a5):
        rig = Rig(device)
        src, pairs, blocks, new_pairs, new_blocks = rig.put(x), *(rig.put(old) for _ in range(4))
        rig.pair_reduce_sum(pairs, src, repeats, mask, gap, *stride)
        rig.reduce_pair_elem(new_pairs, src, mask, repeats, gap, *stride, SUM)
        rig.call(f"block_reduce_{kind.name.lower()}", blocks, src, repeats, mask, gap, *stride)
        rig.reduce_data_block(new_blocks, src, mask, repeats, gap, *stride, kind)
        rig.run()
        for how, group, outs in (
            (SUM, 2, (pairs, new_pairs)),
            (kind, 32 // x.itemsize, (blocks, new_blocks)),
        ):
            expected = old.copy()
            for r, row in enumerate(rows(x, mask, repeats, stride)):
                for i in range(len(row) // group):
                    part = row[i * group : (i + 1) * group]
                    if device is a5 or any(value is not None for value in part):
                        at = r * gap * len(row) // group + i
                        expected[at] = combine(how, part, x.dtype.type(0))
            for out in outs:
                same(rig[out], expected)


@settings(max_examples=40)
@cases
def test_repeats(a2, dtype, kind, mask, repeats, stride, gap):
    x, rig = draw(dtype, 2048).round(1), Rig(a2)
    src, outs, newer = rig.put(x), [rig.zeros(32, dtype) for _ in range(4)], rig.zeros(32, dtype)
    expected = np.zeros((4, 32), dtype)
    bits = expected.view(f"u{x.itemsize}")
    rig.reduce_repeat(newer, src, mask, repeats, gap, *stride, kind)
    if kind == SUM:
        rig.whole_reduce_sum(outs[0], src, mask, repeats, gap, *stride)
        rig.repeat_reduce_sum(outs[1], src, repeats, 0, 0, stride[0], gap, stride[1], False)
    else:
        for out, order in zip(outs, asc.ReduceOrder):
            name = f"whole_reduce_{kind.name.lower()}"
            rig.call(name, out, src, mask, repeats, gap, *stride, order)
    rig.run()
    for r, row in enumerate(rows(x, mask, repeats, stride)):
        value, at = combine(kind, row, x.dtype.type(0)), r * gap
        if kind == SUM:
            expected[:2, at] = value
            continue
        expected[0, 2 * at] = expected[1, 2 * at + 1] = expected[2, at] = value
        bits[0, 2 * at + 1] = bits[1, 2 * at] = bits[3].view("u4")[at] = row.index(value)
    for out, values in zip([*outs, newer], [*expected, expected[0]]):
        same(rig[out], values)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("count", [1, 100, 256, 9001])
def test_totals(a2, a5, dtype, count):
    x, zero = draw(dtype, 9216).round(1), np.dtype(dtype).type(0)
    width = 256 // x.itemsize
    padded = np.where(np.arange(len(x)) < count, x, zero).reshape(-1, width)[: -(-count // width)]
    sums = [tree(list(row)) for row in padded]
    for device in (a2, a5):
        rig = Rig(device)
        src, out, work = rig.put(x), rig.zeros(16, dtype), rig.scratch(512, dtype)
        rig.reduce_sum(out, src, work, count)
        rig.get_reduce_repeat_sum_spr(asc.DataType(x.dtype.name))
        rig.reduce_sum(out.at(1), src, work, 50, len(padded), 8)
        rig.reduce_max(out.at(2), src, work, count, True)
        rig.reduce_min(out.at(4), src, work, count, cal_index=True)
        rig.reduce_max(out.at(6), src, work, [6, 0], len(padded), 8)
        in_register = rig.run()[0]
        if device is a2:
            total = sum(sums, zero)
        else:
            total = tree(list(sum(padded))) if len(padded) <= 4 else tree(sums)
        whole = x.reshape(-1, width)[: len(padded)]
        part = tree([combine(SUM, row, zero) for row in rows(x, 50, len(padded), (1, 8))])
        assert in_register == total
        result, head = rig[out], x[:count]
        assert list(result[[0, 1, 2, 4]]) == [total, part, head.max(), head.min()]
        assert list(result.view(f"u{x.itemsize}")[[3, 5]]) == [head.argmax(), head.argmin()]
        assert list(result[6:8]) == [whole[:, 1:3].max(), 0]


def test_the_result_may_lie_in_the_work_buffer(a2):
    rig = Rig(a2)
    src, out, work = rig.put(np.arange(256, dtype="f4")), rig.zeros(8, "f4"), rig.scratch(8, "f4")
    rig.reduce_max(work, src, work, 256)
    rig.adds(out, work, 0, 1)
    rig.run()
    assert rig[out][0] == 255


@asc.jit(auto_sync=False)
def store_sum(y):
    out = asc.GlobalTensor()
    out.set_global_buffer(y)
    ones, total = (asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, at, 64) for at in (0, 256))
    asc.duplicate(ones, 1.0, 64)
    asc.duplicate(total, 0.0, 8)
    asc.pipe_barrier(asc.PipeID.PIPE_V)
    asc.reduce_sum(total, ones, ones, 64)
    asc.data_copy(out, total, 8)


def test_reduce_sum_orders_a_later_store_only_on_the_910b(a2, a5):
    y = np.zeros(8, "f4")
    a2.launch(store_sum, 1, y)
    assert y[0] == 64
    with pytest.raises(mcore.KernelError, match="pipe-race"):
        a5.launch(store_sum, 1, y)
