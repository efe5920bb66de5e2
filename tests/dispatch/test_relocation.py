"""A plan that is moved to other addresses must be the plan that its planner would make there."""

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore.asc.adv.steps.values import Recording
from mcore.dispatch.operation import instruction
from mcore.dispatch.relocation import PlanTemplate
from mcore.isa.vector.fills import duplicate_by_count
from tests.kit import findings, gm, ub

SIZE = 2048
TILING, SHAPE = asc.adv.SoftmaxTiling(), asc.adv.SoftMaxShapeInfo(2, 64, 2, 64)


def elementwise(dst, a, b, x):
    asc.sub(dst, a, b, 200)


def masked(dst, a, b, x):
    asc.add(dst, a, b, 40, 3, asc.BinaryRepeatParams())


def one_tensor_twice(dst, a, b, x):
    asc.mul(dst, dst, b, 128)


def reduction(dst, a, b, x):
    asc.reduce_max(dst, a, b, 256, True)


def within_ub(dst, a, b, x):
    asc.data_copy(dst, a, 128)


def load(dst, a, b, x):
    asc.data_copy(dst, x[8:], asc.DataCopyParams(4, 2, 1, 1))


def sized_by_its_tensor(dst, a, b, x):
    asc.adv.silu(dst, b)


def on_the_stack(dst, a, b, x):
    asc.adv.tanh(dst, b, 128)


def with_a_buffer(dst, a, b, x):
    temp = a.reinterpret_cast(asc.uint8)
    asc.adv.sin(dst, b, temp, 64)
    asc.adv.softmax(dst, b, temp, TILING, softmax_shape_info=SHAPE)


def listed(dst, a, b, x):
    rows = [[t, *(t[8 * i] for i in range(1, 16))] for t in (dst, a)]
    asc.trans_data_to_5hd(*rows, asc.TransDataTo5HDParams(repeat_times=1))


@asc.jit
def slide(x, y, body: asc.ConstExpr, offsets: asc.ConstExpr):
    tile, pipe = ub(count=SIZE), asc.TPipe()
    for i, (dst, a, b) in enumerate(offsets):
        if i % 8 == 0:  # The stack buffer starts within the tile, and then moves on.
            pipe.init_buffer(asc.TBuf(asc.TPosition.VECCALC), 2048)
        asc.data_copy(tile, gm(x), SIZE)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        body(tile[dst], tile[a], tile[b], gm(x))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(gm(y)[i * SIZE], tile, SIZE)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def run(body, offsets):
    x = np.random.default_rng(0).standard_normal(SIZE, np.float32)
    y = np.zeros((len(offsets), SIZE), np.float32)
    with mcore.Device(check="warn") as device:
        found = findings(device, slide, 1, x, y, body, offsets)
    return y.tobytes(), list(map(str, found))


@pytest.mark.parametrize(
    "body",
    [
        elementwise,
        masked,
        one_tensor_twice,
        reduction,
        within_ub,
        load,
        sized_by_its_tensor,
        on_the_stack,
        with_a_buffer,
        listed,
    ],
)
def test_moved_plans_equal_fresh_ones(body, monkeypatch):
    # Operands lie apart, coincide, overlap in part, are misaligned and run off the tile's end.
    starts = [0, 0, 64, 256, 512, 512, 520, 1024, 1028, 1536, 1984]
    offsets = np.random.default_rng(1).choice(starts, (60, 3)).tolist()
    moved = run(body, offsets)
    monkeypatch.setattr(PlanTemplate, "moved", lambda self, args: None)
    assert moved == run(body, offsets)
    assert moved[1]


@asc.jit
def count_recordings(calls):
    tile, made = ub(count=SIZE, at=4096), set()
    asc.duplicate(tile, 1.0, SIZE)
    asc.TPipe()
    for row in range(16):
        asc.adv.tanh(tile[row * 64], tile[1024 + row * 32], 64)
        made.add(Recording.current)
    gm(calls).set_value(0, len(made))


@asc.jit
def count_planner_calls(calls):
    tile, made = ub(count=SIZE), []

    @instruction
    def counted_fill(dst: asc.LocalTensor, count: int):
        made.append(count)
        return duplicate_by_count(dst, 1.0, count)

    for row in range(16):
        counted_fill(tile[row * 64], 64)
    gm(calls).set_value(0, len(made))


@pytest.mark.parametrize("kernel", [count_planner_calls, count_recordings])
def test_a_loop_over_rows_runs_the_planner_once(a2, kernel):
    calls = np.zeros(1, np.int32)
    a2.launch(kernel, 1, calls)
    assert calls[0] == 1
