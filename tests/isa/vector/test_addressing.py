import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcore
import mcore.asc as asc
from tests.isa.vector.rig import FULL, Rig, draw, enabled, index, same

words = st.one_of(
    st.integers(0, FULL), st.sampled_from([0, FULL, 0x5555555555555555, 0xFF00FF00FF00FF00, 0x3FC])
)
masks = st.one_of(st.integers(0, 140), st.lists(words, min_size=2, max_size=2))
strides = st.tuples(st.sampled_from([1, 1, 0, 2, 3]), st.sampled_from([8, 8, 0, 1, 4, 9, 24]))
dst_strides = st.tuples(st.sampled_from([1, 1, 2, 3]), st.sampled_from([8, 8, 0, 1, 4, 24]))


def places(elements, array, stride):
    return [index(repeat, lane, array.itemsize, *stride) for repeat, lane in elements]


@settings(max_examples=120)
@given(
    st.sampled_from([("f2", "f2"), ("f4", "f4"), ("f4", "f2")]),
    masks,
    st.integers(0, 4),
    st.tuples(dst_strides, strides, strides),
    st.sampled_from(["argument", "register", "counter"]),
)
def test_masks_and_strides_match_a_loop(a2, types, mask, repeats, pitch, how):
    arrays = [draw(types[i > 0], 2048, i) for i in range(3)]
    width, rig = 256 // arrays[0].itemsize, Rig(a2)
    dst, a, b = map(rig.put, arrays)
    params = asc.BinaryRepeatParams(*(blk for blk, _ in pitch), *(rep for _, rep in pitch))
    elements = [(repeat, lane) for repeat in range(repeats) for lane in enabled(mask, width)]
    if how == "argument":
        rig.mul_add_dst(dst, a, b, mask, repeats, params)
    elif how == "register":
        rig.set_vector_mask(*([mask] if isinstance(mask, int) else mask[::-1]), dtype=asc.half)
        rig.mul_add_dst(dst, a, b, asc.MASK_PLACEHOLDER, repeats, params, is_set_mask=False)
    else:
        count = repeats * width + len(enabled(mask, width - 1))
        elements = [divmod(element, width) for element in range(count)]
        rig.set_mask_count()
        rig.set_vector_mask(count, asc.half, asc.MaskMode.COUNTER)
        rig.mul_add_dst(dst, a, b, 0, 1, params, False)
        rig.set_mask_norm()
    rig.reset_mask()
    rig.run()
    out, x, y = arrays
    for i, j, k in zip(*map(places, [elements] * 3, arrays, pitch)):
        out[i] = out.dtype.type(x[j]) * y[k] + out[i]
    same(rig[dst], out)


def test_a_mask_stays_set_until_a_count_form_resets_it(a2):
    rig, params = Rig(a2), asc.UnaryRepeatParams()
    t = rig.zeros(64, "f4")
    rig.adds(t, t, 1.0, 3, 1, params)
    rig.adds(t, t, 10.0, 0, 1, params, False)
    rig.adds(t, t, 100.0, 1)
    rig.adds(t, t, 1000.0, 0, 1, params, False)
    rig.set_vector_mask(2, asc.float32)
    rig.reset_mask()
    rig.adds(t, t, 10000.0, 0, 1, params, False)
    rig.run()
    assert rig[t].tolist() == [11111, 11011, 11011] + [11000] * 61


def test_counter_mode_left_on_is_a_warning(a2):
    rig = Rig(a2)
    rig.zeros(8, "f4")
    rig.set_mask_count()
    with pytest.warns(mcore.KernelWarning, match="counter mode is still on"):
        rig.run()


@pytest.mark.parametrize("dtype", ["f2", "f4", "i4"])
@pytest.mark.parametrize("mask", [1, 64, [0x9E3779B97F4A7C15, 5]])
def test_src1_accumulates_across_repeats(a2, dtype, mask):
    x, start, rig = draw(dtype, 128 * 20), draw(dtype, 128, 1), Rig(a2)
    width, src, totals = 256 // x.itemsize, rig.put(x), {}
    for name, function in (("add", np.add), ("sub", np.subtract), ("max", np.maximum)):
        totals[function] = total = rig.put(start)
        rig.call(name, total, src, total, mask, 20, asc.BinaryRepeatParams(1, 1, 1, 0, 8, 0))
    rig.run()
    lanes = list(enabled(mask, width))
    for function, total in totals.items():
        expected = start.copy()
        for row in x.reshape(-1, width)[:20]:
            expected[lanes] = function(row[lanes], expected[lanes])
        same(rig[total], expected)


def test_a_counted_accumulation_includes_its_tail(a2):
    x, rig = np.arange(200, dtype="f4"), Rig(a2)
    src, total = rig.put(x), rig.zeros(64, "f4")
    rig.set_mask_count()
    rig.add(total, src, total, [200, 0], 1, asc.BinaryRepeatParams(1, 1, 1, 0, 8, 0))
    rig.set_mask_norm()
    rig.run()
    assert rig[total].tolist() == [x[lane::64].sum() for lane in range(64)]


def test_overlaps_that_the_hardware_allows(a2):
    x, rig = draw("f2", 512), Rig(a2)
    shifted, wide, upper = rig.put(x), rig.put(x.astype("f4")), rig.put(np.concatenate([x, x]))
    rig.add(shifted, shifted.at(128), shifted.at(128), 384)
    rig.cast(wide.view("f2"), wide, asc.RoundMode.CAST_NONE, 512)
    rig.cast(upper.view("f4"), upper.at(512), asc.RoundMode.CAST_NONE, 512)
    rig.run()
    same(rig[shifted], x[128:] + x[128:])
    same(rig[wide.view("f2")], x)
    same(rig[upper.view("f4")], x.astype("f4"))


@settings(max_examples=150)
@given(st.integers(0, 12), st.integers(0, 12), dst_strides, strides, st.sampled_from([8, 20, 64]))
def test_overlaps_are_judged_as_by_a_loop(a2, dst_block, src_block, dst_stride, src_stride, mask):
    x, rig = draw("f4", 1024), Rig(a2)
    t, params = rig.put(x), asc.UnaryRepeatParams(*np.ravel([dst_stride, src_stride], "F").tolist())
    rig.abs(t.at(8 * dst_block), t.at(8 * src_block), mask, 3, params)
    written, allowed = set(), True
    for repeat in range(3):
        stores, loads = (
            [8 * block + index(repeat, lane, 4, *stride) for lane in range(mask)]
            for block, stride in ((dst_block, dst_stride), (src_block, src_stride))
        )
        crossed = any(load in stores and load != store for store, load in zip(stores, loads))
        allowed &= not crossed and written.isdisjoint(loads)
        written.update(stores)
        x[stores] = abs(x[loads])
    if allowed:
        rig.run()
        same(rig[t], x)
    else:
        assert rig.error().startswith("parameter")


STILL = asc.BinaryRepeatParams(1, 1, 1, 0, 0, 8)
NONE = asc.RoundMode.CAST_NONE
FAULTS = {
    "widening instruction": lambda r, t: r.cast(t, t.view("f2"), NONE, 256),
    "partly overlaps": lambda r, t: r.abs(t, t.at(8), 64),
    "an earlier repeat": lambda r, t: r.abs(t.at(64), t, 128),
    "an earlier repeat of": lambda r, t: r.add(t, t, t.at(64), 64, 2, STILL),
    "blocks collide": lambda r, t: r.duplicate(t, 0, 9, 1, 0, 8),
    "misaligned": lambda r, t: r.abs(t.at(1), t.at(64), 8),
    "out-of-bounds": lambda r, t: r.duplicate(t, 0, 64, 2, 1, 60),
    "does not fit its uint8_t": lambda r, t: r.duplicate(t, 0, 64, 257, 1, 8),
    "no add for bfloat16": lambda r, t: r.add(*[t.view("bfloat16")] * 3, 16),
    "differ in type": lambda r, t: r.add(t, t, t.view("i4"), 16),
    "far more than UB holds": lambda r, t: r.abs(t, t.at(8), 2**31 - 1),
    "which is negative": lambda r, t: r.abs(t, t, -8),
    "has no neg": lambda r, t: r.neg(t, t, 8),
    "no cast from float32 to int8": lambda r, t: r.cast(t.view("i1"), t, NONE, 8),
    "cannot use CAST_NONE": lambda r, t: r.cast(t.view("i4"), t, NONE, 8),
    "of brcb overlap": lambda r, t: r.brcb(t, t, 1, asc.BrcbRepeatParams()),
}


@pytest.mark.parametrize("text", FAULTS)
def test_faults_are_named(a2, text):
    rig = Rig(a2)
    FAULTS[text](rig, rig.zeros(512, "f4"))
    rig.zeros(512, "f4")
    assert text in rig.error()


def test_masked_off_lanes_stay_uninitialised(a2):
    for mask, clean in (([FULL, 0], True), ([FULL - 4, 0], False), (63, False)):
        rig = Rig(a2)
        rig.duplicate(rig.zeros(128, "f4", load=False), 1.0, mask, 2, 1, 8)
        if clean:
            rig.run()
        else:
            with pytest.warns(mcore.KernelWarning, match="uninitialised"):
                rig.run()
