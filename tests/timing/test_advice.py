"""Each piece of advice is followed in a second kernel, which must gain what was predicted."""

import itertools

import numpy as np
import pytest
from pytest import approx

import mcore
import mcore.asc as asc
from mcore.arch import Pipe
from mcore.operands.enums import PIPES_OF
from mcore.timing.changes import has_flag
from tests.kit import gm, source, sync, ub

N, TILES = 4096, 16
X = np.zeros(4 * TILES * N, np.float32)
ALL = asc.PipeID.PIPE_ALL


@pytest.fixture(scope="module")
def profile():
    with mcore.Device(profile=True) as device:

        def launch(kernel, *args, blocks=1, **options):
            return device.launch(kernel, blocks, X, np.zeros_like(X), *args, **options).profile

        yield launch


def fetch(queue, tensor):
    tile = queue.alloc_tensor(asc.float32)
    asc.data_copy(tile, tensor, N)
    queue.enque(tile)
    return queue.deque(asc.float32)


@asc.jit
def magnitudes(x, y, ins: int, outs: int, stalls: asc.ConstExpr[str], spare: int):
    pipe = asc.TPipe()
    inputs, outputs = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(inputs, ins, 4 * N)
    pipe.init_buffer(outputs, outs, 4 * N)
    pipe.init_buffer(asc.TBuf(), spare)
    for i in range(TILES):
        tile = fetch(inputs, gm(x)[i * N :])
        result = outputs.alloc_tensor(asc.float32)
        for _ in range(6):
            asc.abs(result, tile, N)
        if "first" in stalls:
            asc.pipe_barrier(ALL)  # first
        if "second" in stalls:
            asc.pipe_barrier(ALL)  # second
        if "flag" in stalls:
            sync("V_S")
        if "scalar" in stalls:
            result.get_value(0)
        outputs.enque(result)
        inputs.free_tensor(tile)
        result = outputs.deque(asc.float32)
        asc.data_copy(gm(y)[i * N :], result, N)
        outputs.free_tensor(result)


def actions(advice):
    return sorted(edit.action for edit in advice.edits)


def gains(before, after):
    gain = before.time_us - after.time_us
    return gain > 0.05 * before.time_us and before.advice[0].saving_us == approx(gain, rel=0.02)


@pytest.mark.parametrize(
    ("stalls", "expected"),
    [
        ("first", ["remove the barrier on PIPE_ALL"]),
        ("first second", ["remove the barrier on PIPE_ALL"] * 2),
        ("flag", ["remove the flag V_S"]),
    ],
)
def test_needless_synchronisation_goes_even_if_one_hides_another(profile, stalls, expected):
    stalled, free = (profile(magnitudes, 2, 2, each, 32) for each in (stalls, ""))
    assert actions(stalled.advice[0]) == expected and gains(stalled, free)
    assert [stall.needed for stall in stalled.stalls] == [False] * len(expected)
    assert free.advice == free.stalls == [] and "advice     none" in str(free)


def test_a_wait_of_the_scalar_unit_is_charged_to_its_line_but_is_no_advice(profile):
    stalled, free = (profile(magnitudes, 2, 2, each, 32) for each in ("scalar", ""))
    (stall,) = stalled.stalls
    assert source(stall.sites[0]) == "result.get_value(0)" and stall.needed and not stalled.advice
    assert stall.saving_us == approx(stalled.time_us - free.time_us, rel=0.05)


def test_the_critical_path_names_callers(profile):
    stalled = profile(magnitudes, 2, 2, "first", 32)
    load = next(site for site, _ in stalled.critical_path if site.pipe == "MTE2")
    assert load.stack[1].source.startswith("tile = fetch(")
    assert f"called from {load.stack[1]}" in str(stalled)
    assert stalled.as_json()["advice"][0]["edits"][0]["sites"][0]["instruction"] == "pipe_barrier"


def test_second_buffers(profile):
    single, inputs, both = (profile(magnitudes, *n, "", 32) for n in ((1, 1), (2, 1), (2, 2)))
    assert actions(single.advice[0]) == [
        "give the VECIN queue at UB + 0 a second buffer",
        "give the VECOUT queue at UB + 16384 a second buffer",
    ]
    assert gains(single, both) and gains(inputs, both)
    (stall,) = [each for each in single.stalls if "inputs" in source(each.sites[0])]
    assert stall.saving_us == approx(single.time_us - inputs.time_us, abs=0.01)


def test_a_second_buffer_must_fit_beside_memory_that_is_reserved_but_unused(profile):
    full = profile(magnitudes, 1, 2, "", (192 - 48 - 15) << 10)
    assert not full.advice and full.stalls[0].reason == "UB has only 15.0 KiB free"


@asc.jit
def shares_scratch(x, y):
    """Only the queue's single buffer keeps a load of `scratch` behind the last use of it."""
    pipe, queue, buffer = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1), asc.TBuf()
    pipe.init_buffer(queue, 1, 4 * N)
    pipe.init_buffer(buffer, 4 * N)
    scratch = buffer.get(asc.float32)
    for i in range(TILES):
        tile = queue.alloc_tensor(asc.float32)
        asc.data_copy(scratch, gm(y), N)
        asc.data_copy(tile, gm(x)[i * N :], N)
        queue.enque(tile)
        tile = queue.deque(asc.float32)
        asc.add(tile, tile, scratch, N)
        queue.free_tensor(tile)


def test_a_second_buffer_that_would_race_is_no_advice(profile):
    found = profile(shares_scratch)
    assert found.stalls[0].saving_us > 0 and "a load may overwrite UB" in found.stalls[0].reason
    assert not any("second" in edit.action for each in found.advice for edit in each.edits)


@asc.jit
def staged(x, y, narrow: int):
    for i in range(8):
        tile = ub(count=N, at=4 * N * i)
        asc.data_copy(tile, gm(x)[i * N :], N)
        if narrow:
            sync("MTE2_V")
        else:
            asc.pipe_barrier(ALL)
        asc.exp(tile, tile, N)


def test_a_needed_barrier_is_narrowed_to_a_flag(profile):
    wide, narrow = profile(staged, 0), profile(staged, 1)
    assert actions(wide.advice[0]) == [
        "replace the barrier on PIPE_ALL by a set and a wait of MTE2_V"
    ]
    assert wide.stalls[0].needed and gains(wide, narrow)
    assert narrow.stalls[0].needed and not narrow.advice


def test_only_flags_that_the_chip_has_are_advised():
    pairs = {(a, b) for a, b in itertools.permutations(Pipe, 2) if has_flag((a, b))}
    assert len(pairs) > 20 and pairs <= set(PIPES_OF.values())


@asc.jit
def exchange(x, y, barrier: int, shift: int):
    block = asc.get_block_idx()
    asc.data_copy(ub(), gm(x), 64)
    sync("MTE2_MTE3")
    asc.data_copy(gm(y)[64 * block :], ub(), 64)
    sync("MTE3_MTE2")
    if barrier:
        asc.sync_all()
    asc.data_copy(ub(), gm(y)[64 * ((block + shift) % 2) :], 64)


def test_a_barrier_between_cores_is_judged_by_the_races_on_gm(profile):
    options = {"blocks": 2}
    own, free, other = (profile(exchange, *n, **options) for n in ((1, 0), (0, 0), (1, 1)))
    assert actions(own.advice[0]) == ["remove the barrier between cores"] and gains(own, free)
    (stall,) = [each for each in other.stalls if each.subject == "barrier between cores"]
    assert stall.needed and "one core reads bytes of GM" in stall.reason and not other.advice


@asc.jit
def doubly_ordered(x, y):
    for i in range(8):
        tile = ub(count=N, at=4 * N * i)
        asc.data_copy(tile, gm(x)[i * N :], N)
        asc.pipe_barrier(ALL)
        sync("MTE2_V")
        asc.abs(tile, tile, N)


def test_of_two_orders_that_do_one_job_only_one_is_not_needed(profile):
    found = profile(doubly_ordered)
    verdicts = {stall.subject: stall.needed for stall in found.stalls}
    assert verdicts == {"barrier on PIPE_ALL": False, "flag MTE2_V": True}
    assert [*map(actions, found.advice)] == [["remove the barrier on PIPE_ALL"]]
    assert found.stalls[1].reason.startswith("after the other changes")


@asc.jit
def in_turn(x, y):
    for i in range(8):
        asc.data_copy(ub(count=N), gm(x)[i * N :], N)
        sync("MTE2_V")
        asc.abs(ub(count=N), ub(count=N), N)
        sync("V_MTE3")
        asc.data_copy(gm(y)[i * N :], ub(count=N), N)
        sync("MTE3_MTE2")


def test_a_search_short_of_time_judges_needed_stalls_but_times_only_one(profile, monkeypatch):
    whole = profile(in_turn)
    assert [stall.saving_us > 0 for stall in whole.stalls] == [True] * 3
    monkeypatch.setattr("mcore.timing.advice._SIDE_BUDGET", 0)
    stalls = whole.under(whole.timing).stalls
    assert [(s.needed, s.saving_us is None) for s in stalls] == [(True, False), *[(True, True)] * 2]


@asc.jit
def ordered_sums(x, y):
    asc.duplicate(ub(), 0.1, 64)
    sync("V_MTE3")
    asc.set_atomic_add(asc.float32)
    for _ in range(30):
        asc.data_copy(gm(y), ub(), 64)
        asc.pipe_barrier(asc.PipeID.PIPE_MTE3)
    asc.set_atomic_none()


def test_a_barrier_that_fixes_the_order_of_float_atomics_is_needed(profile):
    found = profile(ordered_sums)
    assert "depends on an order" in found.stalls[0].reason and not found.advice


@asc.jit
def shifting_stores(x, y):
    """In the first turn both cores store the same values. Later ones store over one another's."""
    block = asc.get_block_idx()
    for i in range(8):
        asc.duplicate(ub(), 2.0 + block if i else 1.0, 64)
        sync("V_MTE3")
        asc.data_copy(gm(y)[64 * (i + block if i else 20) :], ub(), 64)
        sync("MTE3_V")
        asc.sync_all()


def test_a_harmless_race_does_not_hide_a_harmful_one_at_its_lines(profile):
    with pytest.warns(mcore.KernelWarning, match="core-race"):
        found = profile(shifting_stores, blocks=2)
    assert found.stalls[0].subject == "barrier between cores" and found.stalls[0].needed
    assert not found.advice


@asc.jit
def products(x, y, padding: int):
    pipe, first, second = asc.TPipe(), asc.TBuf(), asc.TBuf()
    pipe.init_buffer(first, 4 * N + padding)
    pipe.init_buffer(second, 4 * N)
    a, b = first.get(asc.float32), second.get(asc.float32)
    asc.duplicate(a, 1.0, N)
    asc.duplicate(b, 1.0, N)
    for _ in range(50):
        asc.mul(a, a, b, N)


def test_padding_against_bank_conflicts(profile):
    aligned, padded = profile(products, 0), profile(products, 256)
    ((action, (site,)),) = aligned.advice[0].edits
    assert "256 bytes longer" in action and "init_buffer(first" in source(site)
    assert gains(aligned, padded) and not padded.advice


@asc.jit
def hand_over_by_polling(x, y):
    if asc.get_block_idx() == 0:
        asc.data_copy(ub(), gm(x), 64)
        sync("MTE2_MTE3")
        asc.data_copy(gm(y)[N:], ub(), 64)
        asc.pipe_barrier(ALL)
        asc.write_gm_bypass_dcache(y, 1.0)
    else:
        while asc.read_gm_bypass_dcache(y) != 1.0:
            pass
        asc.data_copy(ub(), gm(y)[N:], 64)


@pytest.mark.parametrize(("check", "needed"), [("error", True), ("off", None)])
def test_a_barrier_before_a_polled_flag_is_never_called_needless(check, needed):
    with mcore.Device(check=check, profile=True) as device:
        found = device.launch(hand_over_by_polling, 2, X, np.zeros_like(X)).profile
    (barrier,) = (stall for stall in found.stalls if "PIPE_ALL" in stall.subject)
    assert barrier.needed is needed and ("with the checks on" in str(found)) == (check == "off")


@asc.jit
def races_elsewhere(x, y):
    asc.pipe_barrier(ALL)
    asc.data_copy(ub(), gm(x), 64)
    asc.abs(ub(), ub(), 64)


def test_a_race_that_went_unchecked_is_not_blamed_on_a_barrier():
    with mcore.Device(check="off", profile=True) as device:
        (barrier,) = device.launch(races_elsewhere, 1, X, X).profile.stalls
    assert barrier.needed is False
