"""Cores are real processes, with private buffers and shared GM."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore.asc.runtime.config import KernelType
from mcore.core.core import running
from tests.kit import findings, gm, kinds, sync, ub


@asc.jit
def pass_along(pids, mailbox, received, kept):
    me, cores = asc.get_block_idx(), asc.get_block_num()
    gm(pids).set_value(me * 16, os.getpid())
    mine, theirs = ub(asc.int32, 8), ub(asc.int32, 8, at=32)
    asc.duplicate(mine, 100 + me, 8)
    sync("V_MTE3")
    asc.data_copy(gm(mailbox)[me * 8 :], mine, 8)
    asc.sync_all()
    asc.data_copy(theirs, gm(mailbox)[(me + 1) % cores * 8 :], 8)
    sync("MTE2_MTE3")
    asc.data_copy(gm(received)[me * 8 :], theirs, 8)
    asc.data_copy(gm(kept)[me * 8 :], mine, 8)


def test_24_processes_have_private_ubs_and_meet_through_gm(a2):
    pids = np.zeros((24, 16), np.int32)
    mailbox, received, kept = np.zeros((3, 24, 8), np.int32)
    report = a2.launch(pass_along, 24, pids, mailbox, received, kept)
    assert len(set(pids[:, 0]) - {os.getpid()}) == 24
    assert report.pids == pids[:, 0].tolist()
    # Every core used the same UB address, and each still holds its own value after the barrier.
    assert (100 + np.arange(24) == kept.T).all()
    assert (received == np.roll(kept, -1, axis=0)).all()


@asc.jit
def leave_a_mark(out):
    tile = ub()
    asc.data_copy(gm(out)[asc.get_block_idx() * 64 :], tile, 64)
    sync("MTE3_V")
    asc.duplicate(tile, 1.0, 64)


@pytest.mark.parametrize("check", ["error", "off"])
def test_every_block_starts_with_poisoned_buffers(check):
    with mcore.Device(replace(mcore.Chip(), vector_cores=2), check=check) as device:
        for _ in range(2):
            out = np.zeros((5, 64), np.float32)
            found = findings(device, leave_a_mark, 5, out)
            assert np.isnan(out).all()
            assert kinds(found) == [("uninitialised", "warning")] * (check == "error")


@asc.jit
def identify(out, meet: asc.ConstExpr[bool] = False):
    row = asc.get_block_idx() + (asc.get_block_num() if asc.ascend_is_aiv() else 0)
    values = asc.get_block_idx(), asc.get_sub_block_idx(), asc.get_task_ratio(), os.getpid()
    for column, value in enumerate(values):
        gm(out).set_value(row * 16 + column, value)
    if meet:
        asc.sync_all()


def test_blocks_beyond_the_cores_run_in_rounds():
    with mcore.Device(replace(mcore.Chip(), vector_cores=3)) as device:
        out = np.zeros((20, 16), np.int32)
        report = device.launch(identify, 10, out)
        assert out[10:, 0].tolist() == list(range(10))
        assert set(out[10:, 3]) == set(report.pids)
        assert len(report.pids) == 3
        (hang,) = findings(device, identify, 10, out, True)
        assert hang.kind == "deadlock"
        assert "AIV 3-9 had not started" in hang.detail


def test_a_mixed_block_is_a_cube_core_and_two_vector_cores(a2):
    out = np.zeros((6, 16), np.int32)
    report = a2.launch(identify, 2, out, kernel_type=KernelType.MIX_AIC_1_2)
    assert out[:, :3].tolist() == [[0, 0, 1], [1, 0, 1], [0, 0, 2], [1, 1, 2], [2, 0, 2], [3, 1, 2]]
    assert len(set(report.pids)) == 6
    with pytest.raises(ValueError, match="at most 24 blocks"):
        a2.launch(identify, 25, out, kernel_type=KernelType.MIX_AIC_1_2)


@pytest.mark.parametrize("blocks", [0, -1, 65536])
def test_a_bad_block_count_is_refused(a2, blocks):
    with pytest.raises(ValueError, match="1 to 65535 blocks"):
        a2.launch(identify, blocks, np.zeros(1, np.int32))


@asc.jit
def talk():
    asc.printf("core %ld of %u, ", asc.get_block_idx(), asc.get_block_num())
    asc.printf("%5.2f%%\nand more", 1.5)


def test_output_comes_in_whole_labelled_lines(a2, capsys):
    a2.launch(talk, 2)
    assert sorted(capsys.readouterr().out.splitlines()) == [
        "[AIV 0] and more",
        "[AIV 0] core 0 of 2,  1.50%",
        "[AIV 1] and more",
        "[AIV 1] core 1 of 2,  1.50%",
    ]


def test_the_nan_trap_needs_arithmetic():
    with pytest.raises(ValueError, match="computes none"):
        mcore.Device(arithmetic=False, trap_nan=True)


def test_the_language_works_only_inside_a_kernel():
    with pytest.raises(RuntimeError, match="inside a kernel"):
        asc.get_block_idx()
    with pytest.raises(RuntimeError, match=r"kernel\[blocks\]"):
        talk()


@asc.jit
def fill_some(kept, count):
    asc.duplicate(ub(count=2048), 1.0, count)
    gm(kept).set_value(0, len(running.core.interned))


def test_a_core_forgets_plans_that_launches_do_not_repeat():
    kept = np.zeros(1, np.int32)
    with mcore.Device() as device:
        for count in range(1, 1300):
            device.launch(fill_some, 1, kept, count)
    assert kept[0] < 700


def test_a_python_built_without_memfd_create_has_gm():
    program = "import os; vars(os).pop('memfd_create', None)"
    program += "; import mcore; print(mcore.Device().array([7])[0])"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "7\n", done.stderr


def test_a_line_printed_in_pieces_comes_out_whole(a2, capsys):
    @asc.jit
    def kernel():
        for piece in "a", "b", "c\nd", "", "e\n\nf":
            asc.printf(piece)

    a2.launch(kernel, 1)
    assert capsys.readouterr().out.splitlines() == [f"[AIV 0] {x}" for x in ("abc", "de", "", "f")]


TORCH_IN_A_KERNEL = """
import mcore, mcore.asc as asc
device = mcore.Device(timeout=30)
device.launch(asc.jit(lambda: None), 1)
import torch
torch.set_num_threads(2)
square = torch.ones(500, 500)
(square @ square).exp().sum()
device.launch(asc.jit(lambda: print(int((square @ square).sqrt().square().max().round()))), 1)
print(torch.get_num_threads())
"""


def test_torch_works_in_a_kernel_after_the_host_has_used_its_threads():
    pytest.importorskip("torch")
    done = subprocess.run([sys.executable, "-c", TORCH_IN_A_KERNEL], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["[AIV 0] 500", "2"], done.stderr
