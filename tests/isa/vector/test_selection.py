import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcore
import mcore.asc as asc
from tests.isa.vector.rig import Rig, draw, enabled, index, same
from tests.isa.vector.test_addressing import masks, strides

REUSED, SCALAR, TENSOR = asc.SelMode


def unpack(bytes_):
    return [bool(byte >> bit & 1) for byte in bytes_.tolist() for bit in range(8)]


@pytest.mark.parametrize("mode", asc.CMPMODE)
def test_compare(a2, a5, mode):
    relation = getattr(operator, mode.name.lower())
    for device, dtype, count in (
        (a2, "f2", 256),
        (a2, "f4", 192),
        (a5, "bfloat16", 99),
        (a5, "i8", 9),
    ):
        a, b = (draw("f4", 256, seed).round().astype(dtype) for seed in (0, 1))
        a[0] = 0 if dtype == "i8" else np.nan
        rig = Rig(device)
        x, y, outs = rig.put(a), rig.put(b), [rig.zeros(32, "u1") for _ in range(3)]
        rig.compare(outs[0], x, y, mode, count)
        rig.compare_scalar(outs[1], x, 1, mode, count)
        rig.compares(outs[2], x, 1, mode, count)
        rig.run()
        for out, right in zip(outs, (b.tolist(), [1] * 256, [1] * 256)):
            expected = list(map(relation, a.tolist()[:count], right))
            assert unpack(rig[out]) == expected + [False] * (256 - count)


@given(st.sampled_from(["f2", "f4"]), masks, strides, strides)
def test_only_the_950_honours_a_comparisons_mask(a2, a5, dtype, mask, left, right):
    a, b = draw(dtype, 2048), draw(dtype, 2048, 1)
    width = 256 // a.itemsize
    params = asc.BinaryRepeatParams(0, left[0], right[0], 0, left[1], right[1])
    for device in (a2, a5):
        rig = Rig(device)
        x, y, outs = rig.put(a), rig.put(b), [rig.zeros(64, "u1") for _ in range(2)]
        rig.compare(outs[0], x, y, asc.CMPMODE.LT, mask, 3, params)
        rig.compares(
            outs[1], x, 0.5, asc.CMPMODE.LT, mask, 3, asc.UnaryRepeatParams(0, left[0], 0, left[1])
        )
        rig.run()
        expected = np.zeros((2, 512), bool)
        for r in range(3):
            for lane in range(width) if device is a2 else enabled(mask, width):
                value = a[index(r, lane, a.itemsize, *left)]
                expected[:, r * width + lane] = (
                    value < b[index(r, lane, a.itemsize, *right)],
                    value < 0.5,
                )
        assert [unpack(rig[out]) for out in outs] == expected.tolist()


def test_the_910b_leaves_a_remainder_uncompared():
    with mcore.Device(check="warn") as device:
        rig = Rig(device)
        out = rig.zeros(32, "u1")
        rig.compare_scalar(out, rig.zeros(128, "f4"), 0, asc.CMPMODE.EQ, 100)
        with pytest.warns(mcore.KernelWarning, match="last 36 elements are not compared"):
            rig.run()
    assert sum(unpack(rig[out])) == 64


@pytest.mark.parametrize(
    ("dtype", "count", "text"),
    [("f4", 100, "parameter: count is 100, not a multiple"), ("i4", 64, "only for equality")],
)
def test_comparisons_that_the_910b_lacks_are_errors(a2, dtype, count, text):
    rig = Rig(a2)
    x = rig.zeros(128, dtype)
    rig.compare(rig.zeros(32, "u1"), x, x, asc.CMPMODE.LT, count)
    assert text in rig.error()


@given(
    st.sampled_from(["f2", "f4"]), st.sampled_from(asc.SelMode), masks, strides, st.integers(0, 384)
)
def test_select(a2, dtype, mode, mask, stride, count):
    a, b, old, bits = draw(dtype, 2048), draw(dtype, 384, 1), draw(dtype, 384, 2), draw("u1", 64)
    rig, width, flags = Rig(a2), 256 // a.itemsize, unpack(bits)
    x, y, sel, outs = rig.put(a), rig.put(b), rig.put(bits), [rig.put(old) for _ in range(3)]
    params, other = asc.BinaryRepeatParams(1, stride[0], 1, 8, stride[1], 8), y
    if mode == SCALAR:
        other, b = 2.5, np.full(384, 2.5, dtype)
    rig.select(outs[0], sel, x, other, mode, count)
    rig.select(outs[1], sel, x, other, mode, mask, 3, params)
    rig.set_cmp_mask(
        {REUSED: sel, SCALAR: rig.put(b), TENSOR: rig.put(np.full(8, sel.address, "u4"))}[mode]
    )
    if mode == SCALAR:
        rig.select(outs[2], sel, x, 3, params)
    else:
        rig.select(outs[2], x, y, 3, params, mode)
    rig.run()
    by_count, by_mask, period = old.copy(), old.copy(), width if mode == REUSED else 512
    for i in range(count):
        by_count[i] = a[i] if flags[i % period] else b[i]
    for r in range(3):
        for lane in enabled(mask, width):
            i = r * width + lane
            by_mask[i] = a[index(r, lane, a.itemsize, *stride)] if flags[i % period] else b[i]
    for out, expected in zip(outs, (by_count, by_mask, by_mask)):
        same(rig[out], expected)


def test_the_compare_register_feeds_select(a2):
    a, b, rig, params = draw("f2", 128), draw("f2", 128, 1), Rig(a2), asc.BinaryRepeatParams()
    x, y, bits = rig.put(a), rig.put(b), rig.zeros(16, "u1")
    rig.compare(x, y, asc.CMPMODE.GT, 128, params)
    rig.get_cmp_mask(bits)
    rig.select(x, x, y, 1, params, REUSED)
    rig.run()
    assert unpack(rig[bits][:16]) == (a > b).tolist()
    same(rig[x], np.maximum(a, b))


def test_comparing_over_padding_taints_only_the_padding(a2):
    for count, clean in ((20, True), (32, False)):
        rig = Rig(a2)
        x, bits, out = rig.scratch(64, "f4"), rig.scratch(32), rig.zeros(64, "f4")
        rig.duplicate(x, 1.0, 20)
        rig.compare_scalar(bits, x, 0.0, asc.CMPMODE.GT, 64)
        rig.select(out, bits, x, 0.0, SCALAR, count)
        if clean:
            rig.run()
        else:
            with pytest.warns(mcore.KernelWarning, match="uninitialised"):
                rig.run()
