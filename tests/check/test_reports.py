"""What a finding says, and what the check modes do with it."""

import warnings

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from tests.kit import findings, gm, kinds, source, sync, ub


def store(y, tile):
    asc.data_copy(y, tile, 64)


@asc.jit
def unordered(y, accept: bool = False):
    outputs = asc.TQue(asc.TPosition.VECIN, 1)
    asc.TPipe().init_buffer(outputs, 1, 256)
    tile = outputs.alloc_tensor(asc.float32)
    for i in range(2):
        if accept:
            asc.duplicate(tile, 1.0, 64)  # mcore: ignore[flag, pipe-race]
        else:
            asc.duplicate(tile, 1.0, 64)
        store(gm(y)[(asc.get_block_idx() * 2 + i) * 64 :], tile)
        sync("MTE3_V")
    outputs.free_tensor(tile)


@asc.jit
def accept_one_caller(y):
    asc.duplicate(ub(), 1.0, 64)
    store(gm(y), ub())  # mcore: ignore[pipe-race, core-race, out-of-bounds]
    asc.sync_all()
    asc.duplicate(ub(), asc.get_block_idx(), 64)
    store(gm(y), ub())


def test_accepting_one_caller_leaves_the_others_reported(a2):
    found = findings(a2, accept_one_caller, 2, np.zeros(56, "f4"))
    assert [finding.kind for finding in found] == ["out-of-bounds", "pipe-race", "core-race"]


@asc.jit
def all_clear_then_one_writes(y):
    for value in range(1 + (asc.get_block_idx() == 2)):
        asc.duplicate(ub(), value, 64)
        sync("V_MTE3")
        store(gm(y), ub())
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def test_equal_stores_do_not_hide_a_later_unequal_one(a2):
    found = findings(a2, all_clear_then_one_writes, 3, np.zeros(64, "f4"))
    assert kinds(found) == [("core-race", "error")]


def test_a_report_reads_as_a_whole(a2):
    (finding,) = findings(a2, unordered, 3, np.zeros(384, "f4"))
    write, read = (site.line for site in finding.sites)
    assert str(finding) == (
        "error[pipe-race]: a store may read UB before a vector instruction has written it\n"
        f"  write  V     duplicate  test_reports.py:{write}   asc.duplicate(tile, 1.0, 64)\n"
        f"  read   MTE3  data_copy  test_reports.py:{read}   asc.data_copy(y, tile, 64)\n"
        f"      called from test_reports.py:{write + 1} in unordered\n"
        f"  bytes 0..255 of UB, buffer 0 of the VECIN queue made at test_reports.py:{write - 7}\n"
        "  on AIV 0-2, 6 times\n"
        "  help: order V before MTE3, with enque and deque on a VECOUT queue, or set_flag and "
        "wait_flag on HardEvent.V_MTE3"
    )


def test_a_comment_accepts_one_finding_and_no_other(a2):
    assert findings(a2, unordered, 1, np.zeros(128, "f4"), True) == []
    found = findings(a2, unordered, 1, np.zeros(120, "f4"), True)
    assert kinds(found) == [("out-of-bounds", "error")]


def test_warn_mode_runs_on_and_off_mode_is_silent():
    for check, expected in (("warn", 1), ("off", 0)):
        y = np.zeros(128, "f4")
        with mcore.Device(check=check), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            unordered[1](y)
        assert y.all()
        assert [w.message.finding.severity for w in caught] == ["error"] * expected


@asc.jit
def collide(y, spread, peek: bool = False):
    tile = ub()
    if peek:
        asc.data_copy(tile, gm(y)[96:], 8)
        sync("MTE2_V")
    asc.duplicate(tile, asc.get_block_idx() * spread, 64)
    sync("V_MTE3")
    asc.data_copy(gm(y)[asc.get_block_idx() * 8 :], tile, 64)


def test_unordered_writes_of_equal_bytes_are_only_a_warning(a2):
    for y in (np.ones(104, "f4"), a2.array(np.ones(104, "f4"))):
        assert kinds(findings(a2, collide, 4, y, 1)) == [("core-race", "error")]
        assert kinds(findings(a2, collide, 4, y, 0)) == [("core-race", "warning")]
        assert y.tolist() == [0] * 88 + [1] * 16
    # The undo log brings back what the kernel read and then overwrote in place.
    found = findings(a2, collide, 6, y, 0, True)
    assert kinds(found) == [("core-race", "error"), ("core-race", "warning")]


def test_findings_are_the_same_on_every_run(a2):
    runs = [findings(a2, collide, 12, np.ones(140, "f4"), 1, True) for _ in range(10)]
    assert len(runs[0]) == 3
    assert all(run == runs[0] for run in runs)
    assert {source(site)[:14] for site in runs[0][1].sites} == {"asc.data_copy("}


@asc.jit
def flags(steps: asc.ConstExpr[str]):
    for step in steps.split():
        if step == "drain":
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        else:
            (asc.set_flag if step[0] == "+" else asc.wait_flag)(asc.HardEvent[step[1:]], 0)


@pytest.mark.parametrize(
    ("steps", "kind"),
    [
        ("+V_MTE3 -V_MTE3 +V_MTE3 -V_MTE3", None),
        ("+V_MTE3", "flag"),
        ("+V_MTE3 +V_MTE3 -V_MTE3 -V_MTE3", "flag"),
        ("-V_MTE3", "deadlock"),
        ("-V_S +V_S", "deadlock"),
        ("-V_MTE3 drain +V_MTE3", "deadlock"),
        ("-V_MTE3 +MTE3_V -MTE3_V +V_MTE3", "deadlock"),
        ("-V_MTE3 +V_MTE3", "unsupported"),
        ("-M_MTE1", None),
    ],
)
def test_flag_pairing(a2, steps, kind):
    assert [finding.kind for finding in findings(a2, flags, 1, steps)] == ([kind] if kind else [])


@pytest.mark.parametrize(
    ("steps", "severity"),
    [
        ("+MTE2_V +MTE2_V -MTE2_V -MTE2_V", "warning"),
        ("+MTE2_V drain +MTE2_V -MTE2_V drain -MTE2_V", "warning"),
        ("+MTE2_V +MTE2_V -MTE2_V -MTE2_V " * 200, "warning"),
        ("+MTE2_V +MTE2_V -MTE2_V", "error"),
        ("+MTE2_V +MTE2_V drain -MTE2_V -MTE2_V", "error"),
        ("+MTE2_V +MTE2_V +MTE2_S -MTE2_S -MTE2_V -MTE2_V", "error"),
        ("+S_V +S_V -S_V -S_V", "error"),
    ],
    ids=lambda value: value[:50],
)
def test_a_second_set_is_an_error_if_it_can_hang_or_has_no_wait(a2, steps, severity):
    (finding,) = findings(a2, flags, 1, steps)
    assert (finding.severity, "set twice" in finding.message) == (severity, True)


@asc.jit
def queue_steps(steps: asc.ConstExpr[str]):
    pipe, queue, other = asc.TPipe(), asc.TQue(asc.TPosition.VECOUT, 1), asc.TQue()
    pipe.init_buffer(queue, 2, 256)
    held = []
    actions = {
        "alloc": lambda: held.append(queue.alloc_tensor(asc.float32)),
        "enque": lambda: queue.enque(held[-1]),
        "deque": lambda: queue.deque(asc.float32),
        "free": lambda: queue.free_tensor(held[-1]),
        "stray": lambda: other.free_tensor(held[-1]),
        "use": lambda: asc.duplicate(held[-1][8:], 0.0, 8),
        "poke": lambda: held[-1].set_value(0, 0.0),
        "drop": held.pop,
    }
    for step in steps.split():
        actions[step]()


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("alloc use free alloc enque deque free", None),
        ("alloc use free use", "used after free_tensor"),
        ("alloc free poke", "used after free_tensor"),
        ("alloc free free", "already freed"),
        ("alloc stray free", "from elsewhere"),
        ("alloc", "never freed"),
        ("alloc enque", "never dequeued"),
        ("alloc enque free deque free", "still enqueued"),
        ("deque", "finds the queue empty"),
        ("alloc alloc alloc", "no free buffer"),
        ("alloc enque alloc enque deque deque free drop free", "more than 1 tensors"),
    ],
)
def test_queue_states(a2, steps, words):
    found = findings(a2, queue_steps, 1, steps)
    assert [(f.kind, words in f.message) for f in found] == ([("queue", True)] if words else [])
    assert all((f.severity == "warning") == (steps == "alloc") for f in found)


@asc.jit
def padded(x, y, stored, peek_at):
    tile, result = ub(), ub(at=256)
    for _ in range(3):
        asc.data_copy(tile, gm(x), 40)
        sync("MTE2_V")
        asc.muls(result, tile, 2.0, 64)
        result.get_value(peek_at)
        sync("V_MTE3")
        asc.data_copy(gm(y), result, stored)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@pytest.mark.parametrize(("stored", "peek_at", "count"), [(40, 39, 0), (48, 0, 3), (40, 40, 3)])
def test_padding_is_silent_until_it_escapes(a2, stored, peek_at, count):
    found = findings(a2, padded, 1, np.ones(40, "f4"), np.ones(64, "f4"), stored, peek_at)
    assert [(f.kind, f.count) for f in found] == [("uninitialised", 3)] * bool(count)


@asc.jit
def underflow(y):
    far = gm(y)[asc.number(0, asc.uint64) - 64 :]
    asc.data_copy(ub(), far, 64)
    asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, far)


def test_an_unsigned_offset_that_underflows_is_named(a2):
    assert ("out-of-bounds", "warning") in kinds(findings(a2, underflow, 1, np.zeros(64, "f4")))


@asc.jit
def increment_listed(words, y):
    tensor = gm(asc.ListTensorDesc(words).get_data_ptr(0, asc.int32))
    if asc.get_block_idx() == 0:
        tensor.set_value(0, tensor.get_value(0) + 1)
    gm(y).set_value(0, 1)


def test_telling_equal_stores_never_repeats_an_update_in_place(a2):
    listed = a2.array(np.zeros(8, np.int32))
    words = np.array([24, 1, 8, listed.ctypes.data], np.uint64)
    findings(a2, increment_listed, 2, words, np.zeros(1, np.int32))
    assert listed[0] == 1


@asc.jit
def rewrite_and_mark(x, y):
    if asc.get_block_idx() == 0:
        asc.data_copy(tile := ub(asc.float32, 1 << 15), gm(x), 1 << 15)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(gm(x), tile, 1 << 15)
    gm(y).set_value(0, 1)


def test_a_race_says_if_its_stores_could_not_be_compared(a2):
    x, y = np.zeros(1 << 15, np.float32), np.zeros(1, np.int32)
    (compared,), (unknown,) = (
        findings(a2, rewrite_and_mark, 2, each, y) for each in (x, a2.array(x))
    )
    assert compared.severity == "warning" and "could not tell" not in compared.detail
    assert unknown.severity == "error" and "could not tell" in unknown.detail


@asc.jit
def hand_packed(workspace, offset):
    part = gm((workspace + offset).reinterpret_cast(asc.float32))
    asc.data_copy(ub(), part, 8)
    part.get_value(0)


@pytest.mark.parametrize(("offset", "count"), [(4, 0), (6, 2)])
def test_an_element_in_gm_is_aligned_to_its_size(a2, offset, count):
    found = findings(a2, hand_packed, 1, np.zeros(64, np.uint8), offset)
    assert kinds(found) == [("misaligned", "error")] * count


@asc.jit
def overfill(y):
    asc.TPipe().init_buf_pool(pool := asc.TBufPool(), 64)
    pool.init_buffer(asc.TBuf(), 128)
    asc.LocalMemAllocator().alloc(None, asc.float32, 1 << 16)
    gm(y).set_value(0, 1)


def test_warn_mode_runs_on_past_a_full_pool():
    y = np.zeros(1, np.int32)
    with mcore.Device(check="warn") as device:
        assert kinds(findings(device, overfill, 1, y)) == [("capacity", "error")] * 2
    assert y[0] == 1


@asc.jit
def load_from(x, at):
    source = asc.GlobalTensor() if at is None else gm(x)[at:]
    asc.data_copy(ub(asc.uint8), source, 64)


@pytest.mark.parametrize(
    ("at", "severity"), [(32, "warning"), (-32, "warning"), (-64, "error"), (None, "error")]
)
def test_a_stray_read_is_worse_than_an_overrun(a2, at, severity):
    found = findings(a2, load_from, 1, np.ones(64, "u1"), at)
    assert kinds(found) == [("out-of-bounds", severity)]


@asc.jit
def two_atomics(y, second: asc.ConstExpr[str], meet: bool):
    asc.duplicate(ub(), 1.0, 64)
    sync("V_MTE3")
    for core, mode in enumerate(["add", second]):
        if asc.get_block_idx() == core:
            getattr(asc, f"set_atomic_{mode}")(asc.float32)
            store(gm(y), ub())
            asc.set_atomic_none()
        if meet:
            asc.sync_all()


def test_unlike_atomics_race(a2):
    assert findings(a2, two_atomics, 2, np.zeros(64, "f4"), "add", False) == []
    assert findings(a2, two_atomics, 2, np.zeros(64, "f4"), "max", True) == []
    (finding,) = findings(a2, two_atomics, 2, np.zeros(64, "f4"), "max", False)
    assert (finding.kind, finding.severity) == ("core-race", "error")
    assert "atomic add float32 and atomic max float32" in finding.detail


@asc.jit
def keep_event_ids(count):
    pipe = asc.TPipe()
    for _ in range(count):
        pipe.alloc_event_id(asc.HardEvent.V_S)


def test_leaked_event_ids_matter_only_once_they_run_out(a2):
    for _ in range(2):
        assert findings(a2, keep_event_ids, 1, 8) == []
    (finding,) = findings(a2, keep_event_ids, 1, 9)
    assert finding.kind == "flag"
    assert "alloc_event_id" in source(finding.sites[0])


def test_a_skipped_instruction_leaves_no_second_finding(a2):
    @asc.jit
    def kernel(y):
        codes = ub(asc.int8, at=256)
        asc.duplicate(ub(), 1.0, 64)
        asc.cast(codes, ub(), asc.RoundMode.CAST_RINT, 64)  # There is no such cast.
        sync("V_MTE3")
        asc.data_copy(gm(y), codes, 64)

    assert kinds(findings(a2, kernel, 1, np.zeros(64, np.int8))) == [("parameter", "error")]
