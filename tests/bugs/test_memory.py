"""Overflows, overruns, alignment, fields that are too narrow, and uninitialised data."""

import ml_dtypes
import numpy as np

import mcore.asc as asc
from tests.bugs.catalogue import bug, floats, load_bytes, scratch, store_bytes
from tests.kit import gm, sync, ub


@bug("capacity", [])
def test_buffers_add_up_to_more_than_ub(fixed):
    """sgl-kernel-npu #421"""
    pipe, batch = asc.TPipe(), 16 if fixed else 32
    for _ in range(4):
        scratch(pipe, batch * 512 * 4, asc.int32)  # !


@bug("out-of-bounds", [])
def test_fixed_scratch_indexed_by_tile_number(fixed):
    """ops-nn 65def5e30"""
    pipe = asc.TPipe()
    sums, tile = scratch(pipe, 1024), scratch(pipe, 256)
    asc.duplicate(tile, 1.0, 64)
    for i in range(300):
        if fixed and i == 256:
            asc.reduce_sum(sums, sums, scratch(pipe, 1024), 256)
        slot = i - 255 if fixed and i >= 256 else i
        asc.whole_reduce_sum(sums[slot:], tile, 64, 1, 1, 1, 8)  # !


@bug("parameter", floats(1024, dtype=ml_dtypes.bfloat16))
def test_widening_cast_in_place(x, fixed):
    """ops-nn 8636fb4dd"""
    wide = scratch(asc.TPipe(), 8192)
    narrow = wide.reinterpret_cast(asc.bfloat16)[2048 if fixed else 0 :]
    asc.data_copy(narrow, gm(x), 1024)
    sync("MTE2_V")
    asc.cast(wide, narrow, asc.RoundMode.CAST_NONE, 1024)  # !


@bug("out-of-bounds", floats(100, dtype=np.float16), severity="warning")
def test_reading_the_aligned_length(weights, fixed):
    """ops-nn 88776dc04"""
    load_bytes(ub(asc.float16, 112), gm(weights), 200 if fixed else 224)  # !


@bug("out-of-bounds", floats(72))
def test_the_tail_stores_a_whole_tile(out, fixed):
    """ops-nn b3aeb54fe"""
    tile = ub()
    asc.duplicate(tile, 1.0, 32)
    sync("V_MTE3")
    for start in range(0, 72, 32):
        asc.data_copy(gm(out)[start:], tile, min(32, 72 - start) if fixed else 32)  # !


@bug("misaligned", [])
def test_hand_packed_ub_offsets(fixed):
    """vllm-ascend #6707"""
    asc.duplicate(ub(count=4), 0.0, 4)
    asc.duplicate(ub(count=8, at=32 if fixed else 16), 0.0, 8)  # !


@bug("out-of-bounds", floats(3, 3))
def test_a_copy_shorter_than_one_block(x, y, fixed):
    """ops-math 4d4c12b9b"""
    tile = ub(count=8)
    load_bytes(tile, gm(x), 12) if fixed else asc.data_copy(tile, gm(x), 8)
    sync("MTE2_MTE3")
    store_bytes(gm(y), tile, 12) if fixed else asc.data_copy(gm(y), tile, 8)  # !


@bug("parameter", floats(19200))
def test_repeat_count_above_255(out, fixed):
    """ops-math c96965a1a"""
    tile = ub(count=19200)
    for start, repeats in [(0, 255), (16320, 45)] if fixed else [(0, 300)]:
        asc.duplicate(tile[start:], 0.0, 64, repeats, 1, 8)  # !
    sync("V_MTE3")
    asc.data_copy(gm(out), tile, 19200)


@bug("parameter", floats(2 * 70000 * 8))
def test_copy_gap_above_65535(x, fixed):
    """ops-nn faac2cfc7"""
    if fixed:
        rows = asc.DataCopyExtParams(2, 4 * 32, 69996 * 32, 0)
        asc.data_copy_pad(ub(), gm(x), rows, asc.DataCopyPadExtParams(asc.float32))
    else:
        asc.data_copy(ub(), gm(x), asc.DataCopyParams(2, 4, 69996, 0))  # !


@bug("uninitialised", floats(40, 1), severity="warning")
def test_computing_on_padding(x, out, fixed):
    """ops-math ec36d1828"""
    tile, total = ub(), ub(at=256)
    if fixed:
        asc.duplicate(tile, 1.0, 64)
        sync("V_MTE2")
    asc.data_copy(tile, gm(x), 40)
    sync("MTE2_V")
    asc.reciprocal(tile, tile, 64)
    asc.whole_reduce_sum(total, tile, 64, 1, 1, 1, 8)
    sync("V_MTE3")
    store_bytes(gm(out), total, 4)  # !
