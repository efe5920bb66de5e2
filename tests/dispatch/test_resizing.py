"""A plan that is resized must be the plan that its planner would make for that count."""

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore.core.core import running
from mcore.dispatch import overloads
from mcore.dispatch.resizing import Resizers
from mcore.isa import intrinsics
from tests.kit import findings, gm, ub

SIZE = 2048


def binary(dst, a, b, x, n):
    asc.div(dst, a, b, n)


def in_place(dst, a, b, x, n):
    asc.muls(dst, dst, 3.0, count=n)


def with_the_mask_left_alone(dst, a, b, x, n):
    asc.set_mask_count()
    asc.set_vector_mask(64, asc.float32, asc.MaskMode.COUNTER)
    asc.add(dst, a, b, n, is_set_mask=False)


def narrowing(dst, a, b, x, n):
    asc.cast(dst.reinterpret_cast(asc.half), a, asc.RoundMode.CAST_RINT, n)


def counted_vadd(dst, a, b, x, n, repeat_stride=8):
    counter_mode, repeats, strides = (1, 1, 0, max(n, 0)), 1, (1, 1, 1, repeat_stride, 8, 8)
    words = *counter_mode, repeats, *strides
    intrinsics.vadd_0(dst, a, b, sum(int(word) << 64 * i for i, word in enumerate(words)))


def counted_vadd_with_gaps(dst, a, b, x, n):
    counted_vadd(dst, a, b, x, n, 16)


def to_int4(dst, a, b, x, n):
    halves = a.reinterpret_cast(asc.half)
    asc.cast(dst.reinterpret_cast(asc.int4), halves, asc.RoundMode.CAST_RINT, n)


def fill(dst, a, b, x, n):
    asc.duplicate(dst, 2.0, n)


def copies(dst, a, b, x, n):
    asc.data_copy(dst, x[8:], n)
    asc.data_copy(a, b, n)
    asc.data_copy(b, x, asc.DataCopyParams(1 + n % 5 // 4, n // 8, 1, 1))


def padded_load(dst, a, b, x, n):
    padding = asc.DataCopyPadExtParams(asc.float32, n % 3 > 0, n % 7 // 6, n % 5 // 4, 5.0)
    asc.data_copy_pad(dst, x[3:], asc.DataCopyExtParams(1, 4 * n + n // 300), padding)


def exact_store(dst, a, b, x, n):
    asc.data_copy_pad(x[SIZE + 1 :], a, asc.DataCopyParams(1, 4 * n))


@asc.jit
def ragged(x, y, notes, body: asc.ConstExpr, calls: asc.ConstExpr):
    tile, planned = ub(count=SIZE), overloads.choose
    chosen = []
    overloads.choose = lambda *call: chosen.append(call) or planned(*call)
    for i, (dst, a, b, count) in enumerate(calls):
        asc.data_copy(tile, gm(x), SIZE)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        body(tile[dst], tile[a], tile[b], gm(x), count)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(gm(y)[i * SIZE], tile, SIZE)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    overloads.choose = planned
    digest = np.frombuffer(running.core.trace(True).digest(), np.int64)
    for i, word in enumerate([len(chosen), *digest.tolist()]):
        gm(notes).set_value(i, word)


def run(body, calls):
    x = np.random.default_rng(0).standard_normal(2 * SIZE, np.float32)
    y, notes = np.zeros((len(calls), SIZE), np.float32), np.zeros(3, np.int64)
    with mcore.Device(check="warn") as device:
        found = findings(device, ragged, 1, x, y, notes, body, calls)
    return notes[0], (x.tobytes(), y.tobytes(), notes[1:].tolist(), list(map(str, found)))


@pytest.mark.parametrize(
    "body",
    [
        binary,
        in_place,
        with_the_mask_left_alone,
        narrowing,
        counted_vadd,
        counted_vadd_with_gaps,
        to_int4,
        fill,
        copies,
        padded_load,
        exact_store,
    ],
)
def test_resized_plans_equal_fresh_ones(body, monkeypatch):
    # Operands lie apart, coincide, overlap in part, are misaligned and run off the tile's end.
    rng, starts = np.random.default_rng(1), [0, 0, 64, 512, 512, 1024, 1028, 1536, 1984]
    counts = [64, *rng.choice([*range(-1, 320), *range(0, 320, 8), *range(0, 320, 8)], 119)]
    calls = np.column_stack([rng.choice(starts, (120, 3)), counts]).tolist()
    fewer, resized = run(body, calls)
    monkeypatch.setattr(Resizers, "resized", lambda *_: None)
    more, fresh = run(body, calls)
    assert resized == fresh
    assert fewer < more or body in (with_the_mask_left_alone, counted_vadd_with_gaps, to_int4)
