"""Seeded schedules: one core at a time, in an order that repeats."""

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from tests.kit import findings, gm, kinds, sync, ub


@pytest.fixture(scope="module")
def device():
    with mcore.Device(timeout=60) as device:
        yield device


def accumulate(x, total):
    tile = ub()
    for row in range(4):
        asc.data_copy(tile, gm(x)[(4 * asc.get_block_idx() + row) * 64 :], 64)
        sync("MTE2_MTE3")
        asc.set_atomic_add(asc.float32)
        asc.data_copy(gm(total), tile, 64)
        asc.set_atomic_none()
        sync("MTE3_MTE2")


def talk(x, total):
    for turn in range(2):
        print(turn)
        asc.sync_all()


def meet_by_polling(x, total):
    for _ in range(2):
        asc.sync_all(gm(total).reinterpret_cast(asc.int32), ub(asc.int32))


def miss_a_barrier(x, total):
    if asc.get_block_idx():
        asc.sync_all()


def poll_for_ever(x, total):
    while gm(total).get_value(0) == 0:
        asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, dst=gm(total))


def fail_while_others_wait(x, total):
    assert asc.get_block_idx() != 1
    asc.sync_all()


def spin(x, total):
    while True:
        pass


@asc.jit
def kernel(x, total, body):
    body(x, total)


X = np.random.default_rng(0).standard_normal((200, 64)).astype(np.float32)


def run(device, body, seed, blocks=4, **options):
    device.schedule = seed
    total = np.zeros(64, np.float32)
    return findings(device, kernel, blocks, X, total, body, **options), total


@pytest.mark.parametrize("blocks", [6, 50], ids=["at_once", "in_rounds"])
def test_float_atomics_repeat_for_a_seed_and_differ_between_seeds(device, blocks):
    sums = set()
    for seed in range(4):
        (found, first), (_, again) = (run(device, accumulate, seed, blocks) for _ in range(2))
        assert not found and first.tobytes() == again.tobytes()
        np.testing.assert_allclose(first, X[: 4 * blocks].sum(0), atol=1e-4)
        sums.add(first.tobytes())
    assert len(sums) == 4


def test_a_seed_repeats_in_new_processes(device):
    with mcore.Device() as other:
        assert run(other, accumulate, 7)[1].tobytes() == run(device, accumulate, 7)[1].tobytes()


def test_output_comes_in_the_order_of_the_schedule(device, capsys):
    outputs = []
    for seed in (0, 0, 1, 1, 2, 2):
        run(device, talk, seed)
        outputs.append(capsys.readouterr().out)
        assert [line[-1] for line in outputs[-1].splitlines()] == list("00001111")
    assert outputs[::2] == outputs[1::2] and len(set(outputs)) > 1


@pytest.mark.parametrize("seed", [0, 1, 2, 3, None])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (meet_by_polling, []),
        (miss_a_barrier, [("deadlock", "error")]),
        (poll_for_ever, [("deadlock", "error")]),
        (fail_while_others_wait, [("crash", "error")]),
    ],
)
def test_every_schedule_ends_as_free_running_does(device, body, expected, seed):
    assert kinds(run(device, body, seed)[0]) == expected


def test_a_time_out_names_the_cores_that_never_had_a_turn(device):
    (finding,), _ = run(device, spin, 0, timeout=0.3)
    assert "timed out" in finding.message and "had not started" in finding.detail
