"""Every way of passing an array gives the right result or a clear error."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore.runtime.gm.arena import Arena
from tests.kit import findings, gm, kinds, sync, ub


@asc.jit
def copy(src, dst, n, then=None):
    if n:
        tile = ub(src.dtype, n)
        asc.data_copy(tile, gm(src), n)
        sync("MTE2_MTE3")
        asc.data_copy(gm(dst), tile, n)
    if then:
        then()


@pytest.mark.parametrize("dtype", [bool, "i1", "u2", "f2", ml_dtypes.bfloat16, "f4", "i8", "f8"])
def test_each_dtype_arrives_and_returns(a2, dtype):
    x = (np.arange(32) % 3).astype(dtype)
    y = np.zeros_like(x)
    a2.launch(copy, 1, x, y, 32)
    assert x.tobytes() == y.tobytes()


def test_torch_tensors_change_in_place(a2):
    torch = pytest.importorskip("torch")
    for dtype in (torch.bfloat16, torch.float32):
        x, y = torch.randn(4, 8).to(dtype).requires_grad_(), torch.zeros(4, 8, dtype=dtype)
        a2.launch(copy, 1, x, y, 32)
        assert torch.equal(x, y)
        assert a2.array(x).astype("f4").tolist() == x.tolist()


def test_overlapping_views_share_their_bytes(a2):
    for x in (np.arange(24, dtype="f4"), a2.array(np.arange(24, dtype="f4"))):
        a2.launch(copy, 1, x[:16], x[8:], 16)
        assert x.tolist() == [*range(8), *range(16)]


def test_the_same_array_twice_is_one_array_to_the_checker(a2):
    x = np.arange(8, dtype="f4")
    assert a2.launch(copy, 1, x, x, 8).findings == []
    assert ("core-race", "error") in kinds(findings(a2, copy, 2, x, x, 8))


def test_a_read_only_view_still_overlaps_its_array(a2):
    for x in (np.arange(24, dtype="f4"), a2.array(np.arange(24, dtype="f4"))):
        (view := x[:8]).flags.writeable = False
        found = findings(a2, copy, 2, view, x, 8)
        assert any("reads bytes of GM that another writes" in each.message for each in found)


def test_empty_arrays_are_fine_until_they_are_touched(a2):
    nothing = np.zeros((0, 3), "f4")
    a2.launch(copy, 1, nothing, a2.empty(0, "f4"), 0)
    assert kinds(findings(a2, copy, 1, np.ones(8, "f4"), nothing, 8)) == [
        ("out-of-bounds", "error")
    ]


def test_read_only_arrays_can_be_read_but_not_written(a2):
    for x in (np.ones(8, "f4"), a2.array(np.ones(8, "f4"))):
        x.flags.writeable = False
        y = np.zeros(8, "f4")
        a2.launch(copy, 1, x, y, 8)
        assert y.all()
        with pytest.raises(mcore.KernelError, match="argument dst, which is a read-only"):
            a2.launch(copy, 1, y * 2, x, 8)
        assert (x == 1).all()


@pytest.mark.parametrize(
    ("argument", "error", "words"),
    [
        (np.zeros(16, "f4")[::2], ValueError, "argument src is not contiguous"),
        (np.zeros((4, 2), "f4").T, ValueError, "argument src is not contiguous"),
        (np.zeros(8, "c16"), TypeError, "argument src: complex128"),
        (np.zeros(8, object), TypeError, "argument src: object"),
        (np.zeros(8, ">f4"), TypeError, "byte order"),
        (threading.Lock(), TypeError, "cannot be copied to the cores"),
    ],
)
def test_an_unusable_argument_is_named(a2, argument, error, words):
    with pytest.raises(error, match=words):
        a2.launch(copy, 1, argument, np.zeros(8, "f4"), 8)


def test_a_wrong_call_is_a_type_error(a2):
    with pytest.raises(TypeError, match="copy: missing a required argument: 'n'"):
        a2.launch(copy, 1, np.zeros(8), np.zeros(8))
    with pytest.raises(TypeError, match="not a kernel"):
        a2.launch(print, 1)


def test_a_launch_that_raises_leaves_arrays_as_they_were(a2):
    y = np.zeros(8, "f4")
    with pytest.raises(mcore.KernelError, match="ZeroDivisionError"):
        a2.launch(copy, 1, np.ones(8, "f4"), y, 8, lambda: 1 / 0)
    with pytest.raises(mcore.KernelError, match="out-of-bounds"):
        a2.launch(copy, 1, np.ones(16, "f4"), y, 16)
    assert not y.any()


def test_ctrl_c_while_results_are_copied_back_leaves_them_whole(a2, monkeypatch):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr("mcore.runtime.gm.arguments._copy", interrupt)
    with pytest.raises(KeyboardInterrupt):
        a2.launch(copy, 1, np.ones(8, "f4"), y := np.zeros(8, "f4"), 8)
    assert y.all()


@pytest.mark.parametrize("check", ["warn", "off"])
def test_a_write_past_an_argument_is_dropped(check):
    with mcore.Device(check=check) as device:
        y = device.array(np.zeros(24, "f4"))
        found = findings(device, copy, 1, np.ones(16, "f4"), y[:10], 16)
        assert y.tolist() == [1] * 10 + [0] * 14
        assert kinds(found) == [("out-of-bounds", "error")] * (check == "warn")


def test_a_local_class_can_be_an_argument(a2):
    @dataclass(frozen=True)
    class Check:
        sizes: tuple

        def __call__(self):
            assert self.sizes == (1, 2)

    a2.launch(copy, 1, None, None, 0, Check((1, 2)))
    with pytest.raises(mcore.KernelError, match="AssertionError"):
        a2.launch(copy, 1, None, None, 0, Check((1, 3)))


def test_launches_from_several_threads(a2):
    def work(value):
        y = np.zeros(64, "f4")
        a2.launch(copy, 1, np.full(64, value, "f4"), y, 64)
        return y[-1]

    a2.close()  # So that the workers are forked for a thread that ends.
    for _ in range(2):
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(work, range(40))) == list(range(40))


def test_a_device_array_lives_as_long_as_any_view(a2):
    view = a2.array(np.arange(1000))[500:]
    gc.collect()
    others = [a2.array(np.zeros(1000, int)) for _ in range(4)]
    assert view.tolist() == list(range(500, 1000))
    assert not any(np.shares_memory(view, other) for other in others)


def test_freed_gm_is_used_again(a2):
    addresses = {a2.empty(1 << 20, "u1").ctypes.data for _ in range(50)}
    assert len(addresses) <= 2


def test_more_memory_than_there_is_is_refused(a2):
    with pytest.raises(MemoryError, match="64 GiB of GM"):
        a2.empty((1 << 20, 1 << 20), "f4")
    with pytest.raises(MemoryError, match="this machine has only"):
        mcore.Device(mcore.Chip(gm_bytes=1 << 60)).empty(1 << 50, "u1")


def test_an_untouched_workspace_leaves_the_memory_to_other_arrays(monkeypatch):
    monkeypatch.setattr("mcore.runtime.system.limits.available_memory", lambda: 256 << 20)
    gm = Arena()
    for _ in range(2):
        workspace = gm.allocate(1 << 30, touched=False)
        gm.release(*gm.allocate(1000))
        gm.release(*workspace)
    with pytest.raises(MemoryError, match="this machine has only"):
        gm.allocate(512 << 20)


def test_a_forked_process_cannot_allocate_its_parent_s_gm(a2):
    allocate = asc.jit(lambda: a2.array([1]))
    with pytest.raises(mcore.KernelError, match="only in the process that made it"):
        a2.launch(allocate, 1)


def test_large_arrays_are_copied_whole(a2):
    x = np.random.default_rng(0).integers(0, 1 << 62, (3, 1_000_003))
    y = x[::-1].copy()
    expected = y.copy()
    expected[0, :32] = x[0, :32]
    a2.launch(copy, 1, x, y, 32)
    assert np.array_equal(y, expected)
