"""The instructions that only rearrange elements."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcore
import mcore.asc as asc
from tests.isa.vector.rig import Rig, draw, enabled, index, same
from tests.isa.vector.test_addressing import masks, strides
from tests.isa.vector.test_selection import unpack
from tests.kit import findings, gm, kinds, ub

sizes = st.sampled_from(["u2", "f4"])


@given(sizes, masks, strides)
def test_duplicate_copy_and_index(a2, dtype, mask, stride):
    dtype = "i2" if dtype == "u2" else dtype
    x, rig = draw(dtype, 2048), Rig(a2)
    width, outs = 256 // x.itemsize, [rig.zeros(1024, dtype) for _ in range(3)]
    rig.duplicate(outs[0], 7, mask, 3, 2, 17)
    rig.copy(outs[1], rig.put(x), mask, 3, asc.CopyRepeatParams(2, stride[0], 17, stride[1]))
    indexed = mask
    if isinstance(mask, int):  # create_vec_index takes less than a block only as bits.
        indexed = [(1 << mask) - 1, 0] if mask < width // 8 else min(mask, width)
    rig.create_vec_index(outs[2], -5, indexed, 3, 2, 17)
    rig.run()
    expected = np.zeros((3, 1024), dtype)
    for r in range(3):
        for lane in enabled(mask, width):
            values = 7, x[index(r, lane, x.itemsize, *stride)], r * width + lane - 5
            expected[:, index(r, lane, x.itemsize, 2, 17)] = values
    for out, values in zip(outs, expected):
        same(rig[out], values)


def test_copy_counts_each_repeat_in_counter_mode(a2):
    x, rig = draw("f4", 512), Rig(a2)
    out = rig.zeros(320, "f4")
    rig.set_mask_count()
    rig.copy(out, rig.put(x), [100, 0], 3, asc.CopyRepeatParams(1, 1, 13, 16))
    rig.set_mask_norm()
    rig.run()
    same(rig[out][:312].reshape(3, 104)[:, :100], x.reshape(4, 128)[:3, :100])


def test_copy_spreads_a_block_along_each_row(a2):
    x, rig = draw("f4", (8, 8)), Rig(a2)
    out = rig.zeros(8 * 512, "f4")
    rig.set_mask_count()
    rig.copy(out, rig.put(x), [512, 0], 8, asc.CopyRepeatParams(1, 0, 64, 1))
    rig.set_mask_norm()
    rig.run()
    same(rig[out], np.tile(x, 64).ravel())


def test_a_float16_index_rounds_at_each_repeat(a2):
    rig = Rig(a2)
    out = rig.zeros(4500, "f2")
    rig.create_vec_index(out, 1, 4500)
    rig.run()
    expected = list(np.arange(1, 129, dtype="f2"))
    while len(expected) < 4500:
        expected.append(expected[-128] + np.float16(128))
    same(rig[out], np.array(expected))


@pytest.mark.parametrize("dtype", ["bfloat16", "f4"])
def test_brcb(a2, dtype):
    x, rig = draw(dtype, 24), Rig(a2)
    per_block = 32 // x.itemsize
    out, expected = rig.zeros(64 * per_block, dtype), np.zeros((64, per_block), dtype)
    rig.brcb(out, rig.put(x), 3, asc.BrcbRepeatParams(2, 17))
    rig.run()
    for i, value in enumerate(x):
        expected[i // 8 * 17 + i % 8 * 2] = value
    same(rig[out], expected.ravel())


@given(sizes, masks, st.integers(0, 256))
def test_gather_and_scatter(a5, dtype, mask, count):
    x, order, rig = draw(dtype, 512), np.random.default_rng(count).permutation(400), Rig(a5)
    src, offsets = rig.put(x), rig.put((order * x.itemsize).astype("u4"))
    width, outs, base = 256 // x.itemsize, [rig.zeros(512, dtype) for _ in range(4)], 3 * x.itemsize
    rig.gather(outs[0], src, offsets, base, count)
    rig.scatter(outs[1], src, offsets, base, count)
    rig.gather(outs[2], src, offsets, base, mask, 2, 9)
    rig.scatter(outs[3], src, offsets, base, mask, 2, 9)
    rig.run()
    expected = np.zeros((4, 512), dtype)
    for i in range(count):
        expected[0, i], expected[1, order[i] + 3] = x[order[i] + 3], x[i]
    for r in range(2):
        for lane in enabled(mask, width):
            at, pointed = index(r, lane, x.itemsize, 1, 9), order[r * width + lane] + 3
            expected[2, at], expected[3, pointed] = x[pointed], x[at]
    for out, values in zip(outs, expected):
        same(rig[out], values)


@asc.jit
def rotate(y):
    values, out, offsets = ub(asc.int32, 8), ub(asc.int32, 8, 32), ub(asc.int32, 8, 64)
    asc.create_vec_index(values, 10, 8)
    for i in range(4):
        asc.duplicate(offsets, 4 * (i // 2), 8)
        asc.gather(out, values, offsets.reinterpret_cast(asc.uint32), 0, 8)
        asc.write_gm_bypass_dcache(y + i, out.get_value(0))


def test_a_gather_follows_its_offsets_from_call_to_call(a2):
    y = np.zeros(4, "i4")
    a2.launch(rotate, 1, y)
    assert y.tolist() == [10, 10, 11, 11]


@asc.jit
def choose_in_turn(tables, y, defined: int, by_bits: bool):
    """Stores the first of the elements that each table chooses from 10, 11, ..."""
    values, out, table = ub(asc.int32, 8), ub(asc.int32, 8, 32), ub(asc.uint32, 8, 64)
    asc.create_vec_index(values, 10, defined)
    for i in range(3):
        asc.data_copy(table, gm(tables + 8 * i), 8)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        if by_bits:
            asc.gather_mask(out, values, table, True, 8, asc.GatherMaskParams())
        else:
            asc.gather(out, values, table, 0, 8)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(gm(y + i), out, asc.DataCopyExtParams(1, 4))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@pytest.mark.parametrize("by_bits", [False, True])
def test_new_tables_with_the_same_footprint_move_other_elements(a2, by_bits):
    tables, y = np.array([np.roll(range(0, 32, 4), -i) for i in range(3)], "u4"), np.zeros(3, "i4")
    if by_bits:
        tables[:, 0] = 0b10000001, 0b10000010, 0b10000100
    assert not findings(a2, choose_in_turn, 1, tables, y, 8, by_bits)
    assert y.tolist() == [10, 11, 12]
    assert not findings(a2, choose_in_turn, 1, tables, y, 3, by_bits)
    found = findings(a2, choose_in_turn, 1, tables, y, 2, by_bits)
    assert kinds(found) == [("uninitialised", "warning")]


@asc.jit
def deinterleave(decides: bool):
    asc.duplicate(ub(), 1.0, 64)
    count = asc.gather_mask(ub(at=256), ub(), 1, False, 0, asc.GatherMaskParams())
    if decides:
        asc.duplicate(ub(), 2.0, count)


def test_gather_mask_is_timed_without_arithmetic_unless_its_count_is_used():
    with mcore.Device(arithmetic=False) as device:
        assert not findings(device, deinterleave, 1, False)
        assert kinds(findings(device, deinterleave, 1, True)) == [("unsupported", "error")]


@asc.jit
def gather_while_loading(x, offset: int):
    values, out, offsets = ub(asc.float32, 24), ub(asc.float32, 8, 96), ub(asc.uint32, 8, 128)
    asc.duplicate(values, 0.0, 8)
    offsets.set_value(0, 0)
    offsets.set_value(1, offset)
    asc.data_copy(values[8:], gm(x), 8)
    asc.gather(out, values, offsets, 0, 2)


def test_a_gather_races_only_with_the_elements_it_reads(a2):
    a2.launch(gather_while_loading, 1, np.zeros(8, "f4"), 64)
    with pytest.raises(mcore.KernelError, match="pipe-race"):
        a2.launch(gather_while_loading, 1, np.zeros(8, "f4"), 60)


def test_gatherb(a2):
    x, blocks, rig = draw("u2", 512), np.random.default_rng(0).integers(0, 32, 16), Rig(a2)
    out = rig.zeros(512, "u2")
    rig.gatherb(out, rig.put(x), rig.put(blocks.astype("u4") * 32), 2, asc.GatherRepeatParams(2, 1))
    rig.run()
    same(rig[out].reshape(-1, 16)[:16], x.reshape(-1, 16)[blocks.reshape(2, 8).T.ravel()])


@given(sizes, st.integers(0, 7), st.sampled_from([0, 1, 70, 200]), strides, st.integers(0, 1))
def test_gather_mask(a2, dtype, pattern, count, stride, bits_stride):
    x, bits, rig = draw(dtype, 2048), draw("u1", 96), Rig(a2)
    out, params = rig.zeros(640, dtype), asc.GatherMaskParams(stride[0], 3, stride[1], bits_stride)
    sources, mode = (rig.put(x), pattern or rig.put(bits)), asc.GatherMaskMode.DEFAULT
    rig.gather_mask(out, *sources, count > 0, count, params, mode)
    rig.get_gather_mask_remain_count()
    results = rig.run()
    built_in = [0, 0x55, 0xAA, 0x11, 0x22, 0x44, 0x88, 0xFF][pattern]
    flags = unpack(np.full(96, built_in) if pattern else bits)
    expected = [
        x[index(r, lane, x.itemsize, *stride)]
        for r in range(3)
        for lane in range(count or 256 // x.itemsize)
        if flags[r * bits_stride * 256 + lane]
    ]
    assert results[:2] == [len(expected)] * 2
    same(rig[out], np.array(expected + [0] * (640 - len(expected)), dtype))


@pytest.mark.parametrize("per_block", [False, True])
def test_bilinear_interpolation(a2, per_block):
    x, weights, rig = draw("f2", 512), draw("f2", 48, 1), Rig(a2)
    blocks = np.random.default_rng(0).integers(0, 32, 48)
    out, sources = rig.zeros(400, "f2"), map(rig.put, (x, blocks.astype("u4") * 32, weights))
    rig.bilinear_interpolation(out, *sources, 100, 3, per_block, 1, 144, 2, rig.scratch(4096))
    rig.run()
    expected = np.zeros(400, "f2")
    for v, h, lane in np.ndindex(2, 3, 100):
        block = (v * 3 + h) * 8 + lane // 16
        weight = weights[block if per_block else v * 3 + h]
        expected[v * 144 + lane] += x[blocks[block] * 16 + lane % 16] * weight
    same(rig[out], expected)


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4"])
def test_transposes(a2, dtype):
    x, tile, rig = draw(dtype, 2 * 5 * 32), draw("u2", 256), Rig(a2)
    src, there, back, square = rig.put(x), rig.put(x), rig.zeros(320, dtype), rig.put(tile)
    work, kinds = rig.scratch(12000), asc.TransposeType
    rig.transpose(there, src, work, asc.TransposeParamsExt(2, 5, 4, 8, kinds.TRANSPOSE_NCHW2NHWC))
    rig.transpose(back, there, work, asc.TransposeParamsExt(2, 5, 4, 8, kinds.TRANSPOSE_NHWC2NCHW))
    rig.transpose(square, square)
    rig.run()
    same(rig[there], x.reshape(2, 5, 4, 8).transpose(0, 2, 3, 1).ravel())
    same(rig[back], x)
    same(rig[square], tile.reshape(16, 16).T.ravel())


@given(
    st.sampled_from(["u1", "f2", "f4"]),
    st.sampled_from([range(16), range(15, -1, -1), [i // 2 + i % 2 * 8 for i in range(16)]])
    | st.permutations(range(16)),
    st.integers(1, 3),
    st.tuples(st.booleans(), st.booleans()),
)
def test_trans_data_to_5hd(a2, dtype, order, repeats, high):
    size = np.dtype(dtype).itemsize
    n, x, rig = 32 // size, draw(dtype, 64 * 32 // size), Rig(a2)
    src, outs = rig.put(x), [rig.zeros(len(x), dtype) for _ in range(3)]
    params = asc.TransDataTo5HDParams(*high, repeats, 16, 1)
    lists = [[out.at(n * i) for i in order] for out in outs] + [
        [src.at(n * 4 * i) for i in range(asc.NCHW_CONV_ADDR_LIST_SIZE)]
    ]
    addresses = [[place.address for place in each] for each in lists]
    element = asc.DataType(x.dtype.name)
    rig.trans_data_to_5hd(lists[0], lists[3], params)
    rig.trans_data_to_5hd(addresses[1], addresses[3], params, element)
    rig.trans_data_to_5hd(
        *(rig.put(np.array(each, "u8"), keep=False) for each in addresses[2:]), params, element
    )
    rig.run()
    expected, blocks = np.zeros((64, n), dtype), x.reshape(64, n)
    to, start = (16 * half * (size == 1) for half in high)
    for r in range(repeats) if repeats > 1 else [1]:
        for i, j in np.ndindex(16, min(n, 16)):
            block, lane = (2 * j + i // 8, i % 8) if size == 4 else (j, to + i)
            expected[16 * r + order[block], lane] = blocks[r + 4 * i, start + j]
    for out in outs:
        same(rig[out], expected.ravel())


FAULTS = {
    "offsets count bytes": lambda r, t, u: r.gather(
        t, t.at(64), r.put(np.arange(8, dtype="u4")), 0, 8
    ),
    "ever written": lambda r, t, u: r.gather(t, t.at(64), r.scratch(8, "u4"), 0, 8),
    "of gather overlap": lambda r, t, u: r.gather(t, t, u, 0, 8),
    "has no scatter": lambda r, t, u: r.scatter(t, t.at(64), u, 0, 8),
    "indices are uint32": lambda r, t, u: r.gather(t, t.at(64), u.view("i4"), 0, 8),
    "src1_pattern is 8": lambda r, t, u: r.gather_mask(t, t, 8, False, 0, asc.GatherMaskParams()),
    "has 16 entries": lambda r, t, u: r.trans_data_to_5hd([t], [t], asc.TransDataTo5HDParams()),
    "an earlier repeat writes": lambda r, t, u: r.trans_data_to_5hd(
        [t.at(8 * i + 128) for i in range(16)],
        [t.at(8 * i) for i in range(16)],
        asc.TransDataTo5HDParams(False, False, 2, 16, 16),
    ),
    "no rp_sort16; only older chips": lambda r, t, u: r.rp_sort16(t, t, 1),
    "no mrg_sort4": lambda r, t, u: r.mrg_sort4(t, t),
    "no proposal_concat": lambda r, t, u: r.proposal_concat(t, t, 1, 0),
    "no proposal_extract": lambda r, t, u: r.proposal_extract(t, t, 1, 0),
}


@pytest.mark.parametrize("text", FAULTS)
def test_faults_are_named(a2, text):
    rig = Rig(a2)
    FAULTS[text](rig, rig.zeros(512, "f4"), rig.zeros(8, "u4"))
    with pytest.raises(mcore.KernelError, match=text):
        rig.run()


def test_equal_scatter_offsets_are_an_error(a5):
    rig = Rig(a5)
    rig.scatter(rig.zeros(8, "f4"), rig.zeros(8, "f4"), rig.zeros(8, "u4"), 0, 2)
    assert "either element may win" in rig.error()
