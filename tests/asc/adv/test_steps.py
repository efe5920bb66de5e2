"""What follows, for any routine, from its being steps on a real buffer."""

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore.asc.adv.steps.values import Recording
from tests.asc.adv.references import adv, host, normal
from tests.isa.vector.rig import Rig, same
from tests.kit import findings, gm, kinds, source, sync, ub

UB_BYTES = 192 << 10


@asc.jit(auto_sync=False)
def around(x, case: asc.ConstExpr[str], free: asc.ConstExpr[int]):
    pipe, data, rest = asc.TPipe(), asc.TBuf(), asc.TBuf()
    pipe.init_buffer(data, 1024)
    pipe.init_buffer(rest, UB_BYTES - 1024 - free)
    a = data.get(asc.float32)
    b, c = a[64:], a[128:]
    asc.data_copy(a, gm(x), 256)
    sync("MTE2_V")
    if case == "sigmoid":
        asc.adds(a, a, 1.0, 64)
        adv.sigmoid(b, a, 64)
        asc.adds(b, b, 1.0, 64)
    elif case == "gelu after its source":
        asc.adds(a, a, 1.0, 64)
        adv.gelu(b, a, 64)
    elif case == "gelu after its destination":
        asc.adds(b, b, 1.0, 64)
        adv.gelu(b, a, 64)
    elif case == "log10 before its destination":
        adv.log10(b, a, 64)
        asc.adds(b, b, 1.0, 64)
    elif case == "log10 before its source":
        adv.log10(b, a, 64)
        asc.adds(a, c, 1.0, 64)
    elif case == "data on the stack":
        stack = asc.pop_stack_buffer(asc.float32)
        asc.duplicate(stack, 7.0, 64)
        adv.sigmoid(b, a, 64)
        asc.adds(b, stack, 0.0, 64)
    sync("V_MTE3")
    asc.data_copy(gm(x), b, 64)


@pytest.mark.parametrize(
    ("case", "found"),
    [
        ("sigmoid", []),
        ("gelu after its source", ["pipe-race"]),
        ("gelu after its destination", []),
        ("log10 before its destination", ["pipe-race"]),
        ("log10 before its source", []),
        ("data on the stack", ["uninitialised"]),
    ],
)
def test_only_the_steps_outside_its_barriers_can_race(a2, case, found):
    raised = findings(a2, around, 1, np.ones(256, "f4"), case, 4096)
    assert sorted({kind for kind, _ in kinds(raised)}) == found


def test_a_routine_without_a_buffer_needs_free_ub_on_the_910b_only(a2, a5):
    (finding,) = findings(a2, around, 1, np.ones(256, "f4"), "sigmoid", 0)
    assert finding.kind == "capacity" and "stack buffer of at least 32 bytes" in finding.message
    assert source(finding.sites[0]) == "adv.sigmoid(b, a, 64)"
    for device, found in (a2, 1), (a5, 0):
        rig = Rig(device)
        rig.call("adv.tanh", rig.zeros(8, "f4"), rig.zeros(8, "f4"), 8)
        assert len(rig.findings()) == found


@asc.jit
def growing(x, more: bool):
    pipe, data, late = asc.TPipe(), asc.TBuf(), asc.TBuf()
    pipe.init_buffer(data, 256)
    tile = data.get(asc.float32)
    asc.duplicate(tile, 0.0, 64)
    if more:
        pipe.init_buffer(late, 256)
        asc.duplicate(late.get(asc.float32), 7.0, 64)
    adv.sigmoid(tile, tile, 64)
    sync("V_MTE3")
    asc.data_copy(gm(x), late.get(asc.float32) if more else tile, 64)


def test_a_plan_follows_the_stack_buffer_when_that_moves(a2):
    for more in False, True, False:
        a2.launch(growing, 1, x := np.zeros(64, "f4"), more)
        assert (x == (7 if more else 0.5)).all()


def test_a_buffer_is_cut_into_slots_and_only_their_starts_are_lost(a2):
    for first, lost in (0, True), (8, False), (64, True), (72, False), (128, True), (136, False):
        rig = Rig(a2)
        temp, out = rig.zeros(192, "f4", keep=False), rig.zeros(8, "f4")
        rig.call("adv.erf", out, out, temp.view("u1"), 8)
        rig.call("adds", out, temp.at(first), 0.0, 8)
        assert len(rig.findings()) == lost


def test_each_overlap_is_named(a2):
    for call, expected in [
        (lambda x, y: ("silu", x, x, 64), "error[parameter]: dst overlaps src, which silu"),
        (lambda x, y: ("log", x.at(8), x, 32), "error[parameter]: dst overlaps src, which log"),
        (lambda x, y: ("tanh", y, x, y.view("u1"), 64), "temporary buffer"),
        (lambda x, y: ("gelu", y, x, x.view("u1"), 32), "error[parameter]: the temporary buffer"),
        (lambda x, y: ("sigmoid", y, x, x.view("u1"), 64), "warning[parameter]: the temporary"),
    ]:
        rig = Rig(a2)
        name, *arguments = call(rig.zeros(64, "f4", keep=False), rig.zeros(64, "f4", keep=False))
        rig.call(f"adv.{name}", *arguments)
        (finding,) = rig.findings()
        assert expected in finding


def test_a_buffer_below_the_least_size_and_an_overrun_are_findings(a2):
    for count, nbytes, expected in [
        (64, 96, "tanh needs a temporary buffer of at least 128 bytes, and has 96"),
        (72, 128, "runs 32 bytes past the end"),
        (1 << 20, 128, "runs past the end of UB"),
    ]:
        rig = Rig(a2)
        x, out = rig.zeros(128, "f4"), rig.zeros(64, "f4")
        rig.call("adv.tanh", out, x, rig.scratch(nbytes + 128).at(128), count)
        assert expected in rig.error()


def test_many_pieces_give_the_same_bits_as_one(a2):
    x, rig = normal("f2", 40, 96), Rig(a2)
    src, shape, outs = rig.put(x), adv.SoftMaxShapeInfo(40, 96, 40, 90), []
    for nbytes in 1024, 3072, 64 << 10:
        temp = rig.scratch(nbytes)
        outs.append([rig.put(x), rig.put(x)])
        rig.call("adv.erf", outs[-1][0], src, temp, x.size - 5)
        rig.call(
            "adv.softmax", outs[-1][1], src, temp, adv.SoftmaxTiling(), softmax_shape_info=shape
        )
    rig.run()
    for first, *others in zip(*outs):
        for other in others:
            same(rig[other], rig[first])


def test_undefined_padding_reaches_only_what_depends_on_it(a2):
    for used, found in (8, 0), (9, 1):
        rig = Rig(a2)
        tile, sums = rig.scratch(16, "f4"), rig.zeros(8, "f4")
        shape = adv.SoftMaxShapeInfo(1, 16, 1, used)
        rig.call("duplicate", tile, 1.0, 8)
        given = tile, sums, rig.scratch(8, "f4"), tile, rig.scratch(288), adv.SoftmaxTiling()
        rig.call("adv.softmax", *given, softmax_shape_info=shape)
        assert len(rig.findings()) == found


def test_only_results_trap_and_not_the_infinities_between():
    with mcore.Device("Ascend910B1", trap_nan=True) as device:
        rig = Rig(device)
        x, temp = rig.put(np.full(8, -200, "f4")), rig.scratch(256)
        rig.call("adv.sigmoid", x, x, 8, temp)
        rig.run()
        rig.call("adv.log", x, x, 8)
        assert "log turns finite values into -inf" in rig.error()


@asc.jit
def timed(nbytes: asc.ConstExpr[int]):
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 4096)
    asc.duplicate(tile, 1.0, 4096)
    adv.erf(tile, tile, asc.LocalTensor(asc.uint8, asc.TPosition.VECCALC, 16384, nbytes), 4096)


def test_a_small_buffer_costs_time_on_the_chip():
    with mcore.Device("Ascend910B1", profile=True) as device:
        quick, slow = (
            max(device.launch(timed, 1, nbytes).profile.core_us.values())
            for nbytes in host.get_erf_max_min_tmp_size([4096], 4, False)
        )
    assert slow > 3 * quick


@asc.jit
def _by_each_scale(y, plans):
    x, whole, temp = ub(count=32), ub(asc.int32, 32, 256), ub(asc.uint8, 1024, 1024)
    small, out, made = ub(asc.int8, 32, 512), ub(count=32, at=768), set()
    asc.duplicate(x, 2.0, 32), asc.duplicate(whole, 2, 32), asc.TPipe()
    calls = [
        lambda scale: asc.adv.quant(small, x, scale, 0.0, 32, temp),
        lambda scale: asc.adv.quant(small, x, temp, scale, 0.0, 32),
        lambda scale: asc.adv.quant(small, x, temp, offset=0.0, scale=scale),
        lambda scale: asc.adv.dequant(out, whole, scale, temp, asc.adv.DequantParams(1, 32, 32)),
        lambda scale: asc.adv.clamp_min(out, x, temp, 2 * scale, 32),
    ]
    for i, call in enumerate(calls):
        for j, scale in enumerate((1.0, 2.0, 3.0)):
            call(scale)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            gm(y).set_value(3 * i + j, float((small if i < 3 else out).get_value(0)))
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            made.add(Recording.current)
    gm(plans).set_value(0, len(made))


def test_a_scale_changes_without_a_new_plan_wherever_it_stands(a2):
    a2.launch(_by_each_scale, 1, y := np.zeros(15, "f4"), plans := np.zeros(1, "i4"))
    assert y.tolist() == [2, 4, 6] * 5 and plans == 5
