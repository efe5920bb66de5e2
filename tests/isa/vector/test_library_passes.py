"""Calls that the 910B's library makes in several passes: their barriers, and what they destroy."""

import numpy as np
import pytest

import mcore.asc as asc
from tests.isa.vector.rig import Rig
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
