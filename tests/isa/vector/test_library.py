"""What the chip's library does around an instruction: masks, scratch space, barriers and ranges."""

import numpy as np
import pytest

import mcore.asc as asc
from tests.isa.vector.rig import FULL, Rig, draw, same, start
from tests.kit import findings, kinds, sync, ub

REUSED, SCALAR, TENSOR = asc.SelMode
UNARY, BINARY = asc.UnaryRepeatParams(), asc.BinaryRepeatParams()
SCRATCH = 184 << 10


BEFORE = range(20)
# The call, and the lanes that it leaves enabled on the 910B and on the 950.
MASKS = {
    "number": (lambda r, t: r.abs(t.out, t.a, 3, 1, UNARY), range(3), BEFORE),
    "bits": (lambda r, t: r.abs(t.out, t.a, [5, 0], 1, UNARY), [0, 2], [0, 2]),
    "count": (lambda r, t: r.abs(t.out, t.a, 3), range(64), BEFORE),
    "compare": (lambda r, t: r.compare(t.bits, t.a, t.a, asc.CMPMODE.EQ, 64), BEFORE, BEFORE),
    "brcb": (lambda r, t: r.brcb(t.out, t.a, 1, asc.BrcbRepeatParams()), range(64), BEFORE),
    "gatherb": (
        lambda r, t: r.gatherb(t.out.view("u4"), t.a.view("u4"), t.at, 1, asc.GatherRepeatParams()),
        range(64),
        BEFORE,
    ),
    "gather": (lambda r, t: r.gather(t.out, t.a, t.at, 0, 70), range(6), BEFORE),
    "gather by mask": (lambda r, t: r.gather(t.out, t.a, t.at, 0, 7, 1, 8), range(7), range(7)),
    "gather_mask": (
        lambda r, t: r.gather_mask(t.out, t.a, 7, True, 10, asc.GatherMaskParams()),
        [1, 3],
        BEFORE,
    ),
    "max of one repeat": (lambda r, t: r.reduce_max(t.out, t.a, t.work, 5), range(5), BEFORE),
    "max with a tail": (lambda r, t: r.reduce_max(t.out, t.a, t.work, 70), [0, 1], BEFORE),
    "max in place": (lambda r, t: r.reduce_min(t.out, t.a, t.work, 192), [0], BEFORE),
    "max of many": (lambda r, t: r.reduce_min(t.out, t.a, t.work, 6400), [0, 2, 4, 6], BEFORE),
    "max with index": (lambda r, t: r.reduce_max(t.out, t.a, t.work, 192, True), [0, 2, 4], BEFORE),
    "sum of repeats": (lambda r, t: r.reduce_sum(t.out, t.a, t.work, 64, 6, 8), [1, 2], BEFORE),
    "sum of many": (lambda r, t: r.reduce_sum(t.out, t.a, t.work, 64, 100, 8), [0, 1], BEFORE),
    "index of a block": (lambda r, t: r.create_vec_index(t.out, 0.0, 8), BEFORE, BEFORE),
    "index of blocks": (lambda r, t: r.create_vec_index(t.out, 0.0, 19), range(3), BEFORE),
    "index of repeats": (lambda r, t: r.create_vec_index(t.out, 0.0, 140), range(12), BEFORE),
    "extract": (lambda r, t: r.call("adv.extract", t.out, t.at, t.a, 1), [], BEFORE),
    "select": (
        lambda r, t: r.select(t.out, t.bits, t.a, t.a, TENSOR, [6, 0], 1, BINARY, False),
        [1, 2],
        [1, 2],
    ),
}


@pytest.mark.parametrize("name", MASKS)
def test_the_mask_that_a_call_leaves(a2, a5, name):
    call, *expected = MASKS[name]
    for device, lanes in zip((a2, a5), expected):
        rig, t = start(device)
        probe = rig.zeros(64, "f4")
        rig.set_vector_mask(len(BEFORE), asc.float32)
        call(rig, t)
        rig.abs(probe, t.a, asc.MASK_PLACEHOLDER, 1, UNARY, False)
        rig.reset_mask()
        assert len(rig.findings()) == (not lanes)  # A mask of no lanes draws a warning.
        assert np.flatnonzero(rig[probe]).tolist() == list(lanes)


def counting(call):
    return lambda r, t: (r.set_mask_count(), call(r, t), r.set_mask_norm())


def layout(kind, channels):
    return asc.TransposeParamsExt(1, channels, 1, 16, asc.TransposeType[f"TRANSPOSE_{kind}"])


# What the 910B's finding says, and a call that the 950 accepts.
ONLY_THE_910B = {
    "error[parameter]: the mask 6 becomes": counting(lambda r, t: r.abs(t.out, t.a, 6, 1, UNARY)),
    "gather sets masks": counting(lambda r, t: r.gather(t.out, t.a, t.at, 0, 8)),
    "reduce_max sets masks": counting(lambda r, t: r.reduce_max(t.out, t.a, t.work, 8)),
    "create_vec_index sets masks": counting(lambda r, t: r.create_vec_index(t.out, 0.0, 64)),
    "select in VSEL_TENSOR_SCALAR_MODE sets masks": counting(
        lambda r, t: r.select(t.out, t.bits, t.a, 0.0, SCALAR, [8, 0], 1, BINARY)
    ),
    "warning[state]: no lane is enabled": lambda r, t: (
        r.gather_mask(t.out, t.a, 1, False, 0, asc.GatherMaskParams()),
        r.abs(t.out, t.a, 0, 1, UNARY, False),
    ),
    "256 repeats wrap to 0": lambda r, t: r.gather(
        r.scratch(16384, "f4"), t.a, r.zeros(16384, "u4"), 0, 16384
    ),
    "dst_blk_stride is 0": lambda r, t: r.brcb(t.out, t.a, 1, asc.BrcbRepeatParams(0, 8)),
    "mask is 5, outside": lambda r, t: r.create_vec_index(t.out, 0.0, 5, 1, 1, 8),
    "the shift is 33": lambda r, t: r.shift_left(t.at, t.at, 33, 8),
    "the shift is 17": lambda r, t: r.shift_right(t.at.view("i2"), t.at.view("i2"), 17, 8),
    "warning[parameter]: bitwise_or works on uint32": lambda r, t: r.bitwise_or(
        t.at, t.at, t.at, 8
    ),
    "needs an earlier set_deq_scale": lambda r, t: (
        r.init_soc_state(),
        r.cast(t.out.view("f2"), t.at.view("i4"), asc.RoundMode.CAST_NONE, 8),
    ),
    "runs 8 bytes past the end": lambda r, t: r.reduce_max(
        t.out, t.a, r.scratch(8, "f4"), 256, True
    ),
    "runs 32 bytes past the end": lambda r, t: r.transpose(
        t.out, t.a, r.scratch(5 * 512 - 32), layout("NCHW2NHWC", 3)
    ),
    "runs 64 bytes past the end": lambda r, t: r.transpose(
        t.out, t.a, r.scratch(7 * 512 - 64), layout("NHWC2NCHW", 3)
    ),
    "error[misaligned]: a write": lambda r, t: r.reduce_max(t.out.at(1), t.a, t.work, 200, True),
    "error[misaligned]": lambda r, t: r.reduce_max(t.out.at(1), t.a, t.work, 64, True),
}


@pytest.mark.parametrize("text", ONLY_THE_910B)
def test_limits_of_the_910b(a2, a5, text):
    found = []
    for device in (a2, a5):
        rig, t = start(device)
        ONLY_THE_910B[text](rig, t)
        found.append(rig.findings())
    assert [[text in each for each in chip] for chip in found] == [[True], []], found


def test_calls_that_just_fit(a2):
    rig, t = start(a2)
    rig.reduce_max(t.out, t.a, rig.scratch(8, "f4"), 260)
    rig.reduce_max(t.out, t.a, rig.scratch(16, "f4"), 256, True)
    rig.transpose(t.out, t.a, rig.scratch(5 * 512), layout("NCHW2NHWC", 3))
    rig.transpose(t.out, t.a, rig.scratch(32), layout("NCHW2NHWC", 1))
    rig.shift_left(t.at, t.at, 32, 8)
    assert rig.findings() == []


def test_a_tile_transpose_needs_its_sides(a2):
    rig, t = start(a2)
    rig.transpose(t.out.view("f2"), t.a.view("f2"), t.bits, asc.TransposeParamsExt())
    assert "does nothing unless" in rig.error()


def test_a_mask_that_the_kernel_leaves_set_warns(a2):
    for undo, expected in ((False, 1), (True, 0)):
        rig, t = start(a2)
        rig.set_vector_mask(0, 0xFFFF, asc.float32)
        rig.abs(t.out, t.a, *[64] if undo else [0, 1, UNARY, False])
        assert ["[state]" in each for each in rig.findings()] == [True] * expected


def then_abs(call):
    return lambda r, t: (call(r, t), r.abs(t.out, t.out, 64))


def after_compare(call):
    return lambda r, t: (r.compare(t.bits, t.a, t.a, asc.CMPMODE.EQ, 64), call(r, t))


def selecting(mode, *lanes):
    return lambda r, t: r.select(t.out, t.bits, t.a, 0.0 if mode == SCALAR else t.a, mode, *lanes)


def then_get_value(call):
    return lambda r, t: (call(r, t), r.call("LocalTensor.get_value", t.out, 0))


# Without auto_sync: whether the calls race on the 910B.
RACES = {
    "after select in mode 0": (then_abs(selecting(REUSED, 64)), False),
    "after select in mode 1": (then_abs(selecting(SCALAR, 64)), True),
    "after select in mode 2": (then_abs(selecting(TENSOR, 64)), False),
    "after select by mask": (then_abs(selecting(TENSOR, 64, 1, BINARY)), True),
    "before select in mode 0": (after_compare(selecting(REUSED, 64)), True),
    "before select in mode 1": (after_compare(selecting(SCALAR, 64)), False),
    "before select in mode 2": (after_compare(selecting(TENSOR, 64)), False),
    "set_cmp_mask": (
        lambda r, t: (r.set_cmp_mask(t.bits), r.select(t.out, t.a, t.a, 1, BINARY, REUSED)),
        True,
    ),
    "after an index": (then_abs(lambda r, t: r.create_vec_index(t.out, 0.0, 128)), False),
    "before an index": (
        lambda r, t: (
            r.abs(t.out, t.a, 64),
            r.pipe_barrier(asc.PipeID.PIPE_V),
            r.create_vec_index(t.a, 0.0, 64),
        ),
        True,
    ),
    "after a layout": (
        then_abs(lambda r, t: r.transpose(t.out, t.a, r.scratch(4096), layout("NCHW2NHWC", 3))),
        False,
    ),
    "after a full sort": (then_abs(lambda r, t: r.sort(t.out, t.a, t.at, t.work, 2, True)), False),
    "after sort32": (then_abs(lambda r, t: r.sort32(t.out, t.a, t.at, 2)), True),
    "after a sum of many": (
        then_abs(lambda r, t: r.reduce_sum(t.out, t.a, t.work, 64, 99, 8)),
        True,
    ),
    "after a max": (then_get_value(lambda r, t: r.reduce_max(t.out, t.a, t.work, 64)), False),
    "after a max of one instruction": (
        then_get_value(lambda r, t: r.reduce_max(t.out, t.a, t.work, 64, True)),
        True,
    ),
}


@pytest.mark.parametrize("name", RACES)
def test_barriers_and_flags_inside_a_call(a2, name):
    calls, races = RACES[name]
    rig, t = start(a2)
    calls(rig, t)
    assert {each.split(":")[0] for each in rig.findings(auto_sync=False)} == (
        {"error[pipe-race]"} if races else set()
    )


def test_the_950_drains_its_pipes_around_the_compare_register(a5):
    rig, t = start(a5)
    rig.compare(t.a, t.a, asc.CMPMODE.EQ, 64, BINARY)
    rig.get_cmp_mask(t.out)
    rig.call("LocalTensor.get_value", t.out.view("u1"), 0)
    assert rig.run(auto_sync=False)[0] == 255


def test_the_librarys_flags_take_the_lowest_free_id(a2):
    @asc.jit
    def kernel(allocates: asc.ConstExpr[bool]):
        pipe, event = asc.TPipe(), asc.HardEvent.S_MTE3
        id = pipe.alloc_event_id(event) if allocates else pipe.fetch_event_id(event)
        asc.duplicate(ub(), 1.0, 64)
        asc.set_flag(event, id)
        asc.reduce_sum(ub(), ub(), ub(), 64)
        asc.wait_flag(event, id)

    assert findings(a2, kernel, 1, True) == []
    assert ("flag", "error") in kinds(findings(a2, kernel, 1, False))


@asc.jit
def near_the_top(mode: asc.ConstExpr, at: asc.ConstExpr[int], then: asc.ConstExpr[str]):
    live, tile, bits = ub(at=at), ub(), ub(asc.uint8, 32, 256)
    asc.duplicate(live, 1.0, 64)
    asc.duplicate(tile, 1.0, 64)
    asc.duplicate(bits.reinterpret_cast(asc.int16), 1, 16)
    for _ in range(2):
        asc.select(tile, bits, tile, 0.0 if mode == SCALAR else tile, mode, 64)
    if then == "rewrite":
        asc.duplicate(live, 2.0, 64)
    if then == "get_value":
        live.get_value(31)
    elif then != "nothing":
        asc.add(tile, tile, live, 64)


@pytest.mark.parametrize(
    ("mode", "at", "then", "lost"),
    [
        (SCALAR, SCRATCH, "read", True),
        (TENSOR, SCRATCH - 224, "read", True),
        (TENSOR, SCRATCH, "get_value", True),
        (TENSOR, SCRATCH, "rewrite", False),
        (TENSOR, SCRATCH, "nothing", False),
        (TENSOR, SCRATCH + 128, "read", False),
        (REUSED, SCRATCH, "read", False),
    ],
)
def test_select_overwrites_its_scratch_space(a2, a5, mode, at, then, lost):
    for _ in range(2):
        found = [
            each
            for each in findings(a2, near_the_top, 1, mode, at, then)
            if each.severity == "error"
        ]
        assert [each.message for each in found] == [
            "data is read after select has overwritten it"
        ] * lost
    assert findings(a5, near_the_top, 1, mode, at, then) == []


def test_scratch_space_races_with_a_load(a2):
    @asc.jit
    def kernel(x):
        source = asc.GlobalTensor()
        source.set_global_buffer(x)
        asc.data_copy(ub(), source, 64)
        sync("MTE2_V")
        asc.data_copy(ub(at=SCRATCH), source, 64)
        asc.select(ub(), ub(asc.uint8), ub(), 0.0, SCALAR, 8)

    assert kinds(findings(a2, kernel, 1, np.ones(64, "f4"))) == [("pipe-race", "error")]


def test_select_loads_the_compare_register(a2):
    rig, t = start(a2)
    seen = rig.zeros(32, "u1")
    rig.select(t.out, t.bits, t.a, 2.5, SCALAR, 64)
    rig.get_cmp_mask(seen)
    rig.select(t.out, rig.put(np.arange(32, dtype="u1")), t.a, t.a, REUSED, 64)
    rig.get_cmp_mask(seen.at(16))
    rig.run()
    assert rig[seen.view("f4")][0] == 2.5 and rig[seen][16:].tolist() == list(range(16))


def test_select_follows_the_source_that_it_picks(a2):
    for patterns, clean in (([255, 255], True), ([255, 127], False)):
        rig, t = start(a2)
        for pattern in patterns:
            rig.duplicate(t.bits.view("u2"), pattern * 257, 16)
            rig.select(t.out, t.bits, t.a, t.work, TENSOR, 64)
        assert ["uninitialised" in each for each in rig.findings()] == [True] * (not clean)


DESTROYS = {
    "reduce_max": lambda r, t: r.reduce_max(t.out, t.a, t.a, 128),
    "reduce_sum": lambda r, t: r.reduce_sum(t.out, t.a, t.a, 64, 2, 8),
    "add_deq_relu": lambda r, t: (
        r.set_deq_scale(1.0),
        r.add_deq_relu(t.out.view("f2"), t.a.view("i4"), r.zeros(8, "i4", keep=False), 2),
    ),
}


@pytest.mark.parametrize("name", DESTROYS)
def test_a_source_that_the_library_works_in_is_lost(a2, name):
    rig, t = start(a2)
    DESTROYS[name](rig, t)
    (found,) = rig.findings()
    assert "uninitialised" in found and np.isnan(rig[t.a][:2]).all() and rig[t.a][4] == 1


def test_a_reduction_may_work_in_its_destination(a2):
    x, rig = draw("f4", 300), Rig(a2)
    work, out = rig.scratch(64, "f4"), rig.zeros(8, "f4")
    rig.reduce_min(work, rig.put(x), work, 300, True)
    rig.copy(out, work, 2, 1, asc.CopyRepeatParams())
    rig.run()
    assert (rig[out][0], rig[out.view("u4")][1]) == (x.min(), x.argmin())


def test_tables_of_addresses_serve_once(a2):
    rig, t = start(a2)
    tables = [
        rig.put(each.address + 32 * np.arange(16, dtype="u8"), keep=False) for each in (t.out, t.a)
    ]
    for _ in range(2):
        rig.trans_data_to_5hd(*tables, asc.TransDataTo5HDParams(), asc.float32)
    assert "unwritten entry" in rig.error()


def test_an_index_counts_the_gaps_between_repeats(a2, a5):
    for device in (a2, a5):
        x, rig = np.zeros(1024, "f2"), Rig(device)
        x[2 * 11 * 16 + 5] = -1
        out = rig.zeros(16, "f2")
        rig.reduce_min(out, rig.put(x), rig.scratch(32, "f2"), [FULL, FULL], 3, 11, True)
        rig.run()
        assert rig[out.view("u2")][1] == x.argmin()


def test_the_950_stores_the_bits_of_a_whole_repeat(a5):
    rig, t = start(a5)
    rig.compare(t.bits, t.a, t.a, asc.CMPMODE.EQ, 12)
    rig.run()
    assert rig[t.bits][:9].tolist() == [255, 15, 0, 0, 0, 0, 0, 0, 255]


def test_the_910b_counts_halves_of_32_bit_logic(a2):
    a, b, rig = draw("i4", 16), draw("i4", 16, 1), Rig(a2)
    out = rig.zeros(16, "i4")
    rig.bitwise_and(out, rig.put(a), rig.put(b), 16)
    assert len(rig.findings()) == 1
    same(rig[out], np.where(np.arange(16) < 8, a & b, 0))


def test_the_910b_counts_pairs_of_8_bit_logic(a2):
    a, b, rig = draw("u1", 64), draw("u1", 64, 1), Rig(a2)
    out = rig.zeros(64, "u1")
    rig.bitwise_or(out, rig.put(a), rig.put(b), 20)
    assert len(rig.findings()) == 1
    same(rig[out], np.where(np.arange(64) < 40, a | b, 0))


def test_a_shift_can_round(a2, a5):
    x, rig = draw("i2", 128), Rig(a2)
    outs = [rig.zeros(128, "i2") for _ in range(3)]
    for out, shift in zip(outs, (0, 5, 16)):
        rig.shift_right(out, rig.put(x), shift, 128, 1, UNARY, round_en=True)
    rig.run()
    for out, shift in zip(outs, (0, 5, 16)):
        same(rig[out], np.floor(x / 2**shift + 0.5).astype("i2"))
    rig, t = start(a5)
    rig.shift_right(t.at, t.at, 1, 64, 1, UNARY, round_en=True)
    assert "has no rounding shift" in rig.error()


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_nan_does_not_keep_its_bits(a2, dtype):
    ints, rig = np.array([-2, 7], dtype.replace("f", "i")), Rig(a2)
    added, multiplied = (rig.put(ints).view(dtype) for _ in range(2))
    rig.adds(added, added, 0.0, 2)
    rig.muls(multiplied, multiplied, 1.0, 2)
    rig.run()
    for out in (added, multiplied):
        assert rig[out.view(ints.dtype)][:2].tolist() == [np.iinfo(ints.dtype).max, 7]


def test_the_estimates_that_huaweis_manual_prints(a2):
    rig = Rig(a2)
    inverse = rig.put(np.array([-7.152, -7.24, 1.771, -1.339, 4.473], "f2"))
    root = rig.put(np.array([0.8335, 2.2, 2.672, 2.312, 5.36], "f2"))
    rig.reciprocal(inverse, inverse, 5)
    rig.rsqrt(root, root, 5)
    rig.run()
    same(rig[inverse], np.array([-0.1396, -0.1382, 0.5645, -0.748, 0.2231], "f2"))
    same(rig[root], np.array([1.094, 0.676, 0.6113, 0.6562, 0.4316], "f2"))
