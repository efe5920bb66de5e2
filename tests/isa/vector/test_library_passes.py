"""Calls that the 910B's library makes in several passes: their barriers, and what they destroy."""

import numpy as np
import pytest

import mcore.asc as asc
from tests.isa.vector.rig import FULL, Place, Rig, start
from tests.kit import findings, kinds, ub

TO_NCHW = asc.TransposeParamsExt(1, 2, 4, 4, asc.TransposeType.TRANSPOSE_NHWC2NCHW)


@asc.jit
def after_a_read_of_the_result(which: asc.ConstExpr[str]):
    out, source = ub(asc.float16, 128), ub(asc.int32, 64, 1024)
    halves, work = source.reinterpret_cast(asc.float16), ub(asc.uint8, 8192, 4096)
    asc.duplicate(source, 0, 64)
    asc.set_deq_scale(1.0)
    asc.pipe_barrier(asc.PipeID.PIPE_V)
    asc.abs(ub(asc.float16, 128, 512), out, 16)
    if which == "add_deq_relu":
        asc.add_deq_relu(out, source, source, 16)
    elif which == "transpose":
        asc.transpose(out, halves, work, TO_NCHW)
    elif which == "bilinear_interpolation":
        offsets = source.reinterpret_cast(asc.uint32)
        asc.bilinear_interpolation(out, halves, offsets, halves, 128, 1, False, 1, 128, 1, work)
    else:
        asc.abs(out, halves, 16)


@pytest.mark.parametrize("which", ["add_deq_relu", "transpose", "bilinear_interpolation", "abs"])
def test_a_barrier_inside_the_call_comes_before_its_result(a2, which):
    found = findings(a2, after_a_read_of_the_result, 1, which, auto_sync=False)
    assert kinds(found) == [("pipe-race", "error")] * (which == "abs")


@asc.jit
def reads_indices(start: asc.ConstExpr[int]):
    indices = ub(asc.float32, 256)
    asc.create_vec_index(indices, 0.0, 200)
    asc.abs(ub(asc.float32, 8, 2048), indices[start:], 8)


def test_only_the_tail_of_an_index_lacks_its_barrier(a2):
    assert not findings(a2, reads_indices, 1, 184, auto_sync=False)
    assert kinds(findings(a2, reads_indices, 1, 192, auto_sync=False)) == [("pipe-race", "error")]


def lost(rig, tensor):
    """Which bytes no longer hold the ones that they were given."""
    rig.findings()
    return np.flatnonzero(rig[tensor.view("u1")] != 1)


def test_add_deq_relu_leaves_halves_at_the_start_of_each_round(a2):
    rig = Rig(a2)
    second = rig.put(np.ones(4 * 2104, "u1")).view("i4")
    rig.set_deq_scale(1.0)
    rig.add_deq_relu(rig.zeros(2100, "f2"), rig.zeros(2100, "i4"), second, 2100)
    assert lost(rig, second).tolist() == [*range(4096), *range(8192, 8192 + 2 * 52)]


WORK = {
    "sort": (
        512,
        lambda rig, work: rig.sort(
            rig.zeros(128, "f4"), rig.zeros(64, "f4"), rig.zeros(64, "u4"), work.view("f4"), 2, True
        ),
    ),
    "transpose": (
        5 * 512,
        lambda rig, work: rig.transpose(rig.zeros(32, "f2"), rig.zeros(32, "f2"), work, TO_NCHW),
    ),
    "bilinear_interpolation, which broadcasts all 32 weights": (
        (8 + 32) * 32,
        lambda rig, work: rig.bilinear_interpolation(
            *(rig.zeros(128, "f2"), rig.zeros(16, "f2"), rig.zeros(8, "u4"), rig.zeros(32, "f2")),
            *(128, 1, False, 1, 128, 1, work),
        ),
    ),
}


@pytest.mark.parametrize("name", WORK)
def test_data_in_a_work_buffer_is_lost(a2, name):
    (nbytes, call), rig = WORK[name], Rig(a2)
    call(rig, work := rig.put(np.ones(4096, "u1")))
    assert lost(rig, work).tolist() == [*range(nbytes)]


def writes(place, count=8):
    return lambda r, t: r.duplicate(place(t).view("f4"), 0.0, count)


def reads(place):
    return lambda r, t: r.abs(r.scratch(8, "f4"), place(t).view("f4"), 8)


def index_of(count):
    return lambda r, t: r.create_vec_index(t.out, 0.0, count)


def maximum(count, cal_index=False):
    return lambda r, t: r.reduce_max(t.out, t.a, t.work, count, cal_index)


def interpolate(r, t):
    out, source = t.out.view("f2"), t.a.view("f2")
    weights = r.zeros(8, "f2")
    r.bilinear_interpolation(out, source, t.at, weights, 128, 1, False, 1, 128, 1, t.work)


def add_and_convert(r, t):
    r.set_deq_scale(1.0)
    first, second = (r.zeros(256, "i4", keep=False) for _ in range(2))
    r.add_deq_relu(t.out.view("f2"), first, second, 26, 1, asc.BinaryRepeatParams(1, 2, 1))


SCRATCH = Place("float32", 184 << 10, 32)

# With no auto_sync and no barrier between them: two calls, and whether they race.
NEIGHBOURS = {
    "the block of an index's first addition": (reads(lambda t: t.out.at(8)), index_of(64), True),
    "a later block of an index": (reads(lambda t: t.out.at(16)), index_of(64), False),
    "a later repeat of an index": (writes(lambda t: t.out.at(64)), index_of(128), False),
    "the source of an index's tail": (index_of(136), writes(lambda t: t.out.at(64)), True),
    "the rest of an index": (index_of(136), writes(lambda t: t.out.at(72)), False),
    "the scalar unit's block of an index": (
        index_of(64),
        lambda r, t: r.call("LocalTensor.get_value", t.out, 0),
        False,
    ),
    "the body of a maximum": (writes(lambda t: t.a.at(120)), maximum(136), True),
    "the tail of a maximum": (writes(lambda t: t.a.at(128)), maximum(136), False),
    "the first partial results": (writes(lambda t: t.work), maximum(128, True), True),
    "later partial results": (writes(lambda t: t.work.at(8)), maximum(128, True), False),
    "the result of a single repeat": (reads(lambda t: t.out), maximum(72, True), True),
    "what the last pass of a sum reads": (
        lambda r, t: r.reduce_sum(t.out, t.a, t.work, 64, 99, 8),
        writes(lambda t: t.work),
        True,
    ),
    "the work buffer of a sort": (
        writes(lambda t: t.work),
        lambda r, t: r.sort(t.out, t.a, t.at, t.work, 2, True),
        False,
    ),
    "the indices of extract": (
        reads(lambda t: t.at),
        lambda r, t: r.call("adv.extract", t.out, t.at, t.a, 1),
        False,
    ),
    "the source of an interpolation": (interpolate, writes(lambda t: t.a), False),
    "the sums of an interpolation": (interpolate, writes(lambda t: t.work), True),
    "the scratch space of add_deq_relu": (writes(lambda t: SCRATCH), add_and_convert, True),
    "the pieces of add_deq_relu": (writes(lambda t: t.a), add_and_convert, False),
}


@pytest.mark.parametrize("name", NEIGHBOURS)
def test_only_the_first_and_last_pass_race_with_neighbours(a2, name):
    *calls, races = NEIGHBOURS[name]
    rig, t = start(a2)
    for call in calls:
        call(rig, t)
    errors = [each for each in rig.findings(auto_sync=False) if each.startswith("error")]
    assert {each.split(":")[0] for each in errors} == ({"error[pipe-race]"} if races else set())


@pytest.mark.parametrize("at", [3, 130, 199])
def test_a_tail_wins_only_if_it_is_larger(a2, at):
    x, rig = np.zeros(200, "f4"), Rig(a2)
    x[[at, 199]] = 1
    rig.reduce_max(out := rig.zeros(8, "f4"), rig.put(x), rig.scratch(64, "f4"), 200, True)
    rig.run()
    assert (rig[out][0], rig[out.view("u4")][1]) == (1, at)


def test_a_sum_of_no_elements_ignores_the_mask_register(a2):
    rig, t = start(a2)
    rig.reduce_sum(t.out, t.a, t.work, 0, False)
    rig.run()
    assert rig[t.out][0] == 0


def test_an_index_by_bits_rounds_each_lane_once_and_has_a_repeat(a2):
    first, rig = np.float16(8 / 3), Rig(a2)
    rig.create_vec_index(out := rig.zeros(128, "f2"), float(first), [FULL, FULL], 0, 1, 8)
    rig.run()
    assert (rig[out] == (np.arange(128) + float(first)).astype("f2")).all()


def test_an_interpolation_ends_by_adding_zero(a2):
    rig = Rig(a2)
    out, source = rig.zeros(128, "f2"), rig.put(-np.ones(16, "f2"))
    tables = rig.zeros(8, "u4"), rig.zeros(8, "f2")
    rig.bilinear_interpolation(out, source, *tables, 128, 1, False, 1, 128, 1, rig.scratch(768))
    rig.run()
    assert not np.signbit(rig[out]).any()


@pytest.mark.parametrize(("room", "warnings"), [(64, 0), (32, 1)])
def test_extract_of_halves_overwrites_what_follows_its_indices(a2, room, warnings):
    rig = Rig(a2)
    values, records = rig.zeros(32, "f2"), rig.zeros(128, "f2")
    both = rig.put(np.ones(512, "u1"))
    rig.call("adv.extract", values, both.view("u4")._replace(nbytes=4 * room), records, 1)
    assert sum("the 128 bytes after its indices" in each for each in rig.findings()) == warnings
    assert np.flatnonzero(rig[both] > 1).tolist() == [*range(128, 256)]
