"""A launch that goes wrong ends promptly, says why, and leaves nothing behind."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest

import mcore
import mcore.asc as asc
from tests.kit import findings, gm, source


def divide(n):
    return 1 // int(n)


@asc.jit
def misbehave(how: asc.ConstExpr[str]):
    me = asc.get_block_idx()
    if how == "raise":
        divide(me - 1)
    if me == 1 and how == "exit":
        os._exit(3)
    if me == 1 and how.startswith("SIG"):
        os.kill(os.getpid(), getattr(signal, how))
    if me == 1 and how == "leave":
        return
    while me == 2 and how in ("spin", "raise"):
        pass
    if me == 3 and how == "leave":
        asc.cross_core_wait_flag(5, 0, asc.PipeID.PIPE_S)
    asc.sync_all()


@pytest.fixture(params=["error", "warn", "off"])
def device(request):
    with mcore.Device(check=request.param) as device:
        yield device
        assert device.launch(misbehave, 4, "nothing").findings == []


def test_a_deadlock_says_who_waits_where(device):
    with pytest.raises(mcore.KernelError) as raised:
        device.launch(misbehave, 4, "leave")
    (finding,) = raised.value.findings
    assert finding.kind == "deadlock"
    assert [(site.core, source(site)[:19]) for site in finding.sites] == [
        (0, "asc.sync_all()"),
        (3, "asc.cross_core_wait"),
    ]
    assert "AIV 0, 2 wait" in finding.detail
    assert "AIV 1 had finished" in finding.detail


def test_an_exception_ends_the_launch_with_the_kernels_traceback(device):
    with pytest.raises(mcore.KernelError) as raised:
        device.launch(misbehave, 4, "raise")
    (finding,) = raised.value.findings
    assert (finding.kind, finding.sites[0].core) == ("crash", 1)
    assert [frame.function for frame in finding.sites[0].stack] == ["divide", "misbehave"]
    assert "ZeroDivisionError" in finding.detail
    assert "worker.py" not in finding.detail


@pytest.mark.parametrize(
    ("how", "fate"),
    [("SIGKILL", "killed by SIGKILL"), ("SIGSTOP", "stopped"), ("exit", "exited with 3")],
)
def test_a_core_lost_during_a_barrier_is_named(a2, how, fate):
    pids = a2.launch(misbehave, 4, "nothing").pids
    (finding,) = findings(a2, misbehave, 4, how)
    assert finding.kind == "crash"
    assert "AIV 1" in finding.message
    assert fate in finding.message
    assert not any(map(psutil.pid_exists, pids))
    a2.launch(misbehave, 4, "nothing")


def test_a_core_lost_between_launches_is_replaced(a2):
    idle = asc.jit(lambda: None)
    victim = psutil.Process(a2.launch(idle, 4).pids[2])
    victim.kill()
    while victim.status() != psutil.STATUS_ZOMBIE:
        pass
    assert victim.pid not in a2.launch(idle, 4).pids


def test_a_timeout_says_where_each_core_was(a2):
    pids = a2.launch(misbehave, 3, "nothing").pids
    (finding,) = findings(a2, misbehave, 3, "spin", timeout=0.5)
    assert finding.message == "the launch timed out after 0.5 s"
    places = {site.core: source(site) for site in finding.sites}
    assert places[0] == "asc.sync_all()"
    assert places[2].startswith(("while me == 2", "pass"))
    assert not any(map(psutil.pid_exists, pids))


def test_a_launch_ends_before_memory_does(a2, monkeypatch):
    readings = iter([8 << 30, 1 << 30])
    monkeypatch.setattr("mcore.runtime.workers.exchange.available_memory", lambda: next(readings))
    (finding,) = findings(a2, misbehave, 3, "spin")
    assert "used up most of the machine's memory" in finding.message
    assert "AIV 2 running" in finding.detail


def test_ctrl_c_says_where_each_core_was(a2):
    pids = a2.launch(misbehave, 3, "nothing").pids
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt) as raised:
        a2.launch(misbehave, 3, "spin")
    assert "AIV 2 running at test_failures.py" in raised.value.__notes__[0]
    assert not any(map(psutil.pid_exists, pids))


HOST = """
import mcore.asc as asc
@asc.jit
def spin():
    print(__import__("os").getpid())
    while True:
        pass
spin[3]()
"""


def test_cores_die_with_a_host_that_is_killed():
    segments = set(os.listdir("/dev/shm"))
    with subprocess.Popen([sys.executable, "-uc", HOST], stdout=subprocess.PIPE) as host:
        cores = [psutil.Process(int(host.stdout.readline().split()[-1])) for _ in range(3)]
        named = [m.path for m in cores[0].memory_maps() if m.path.startswith("/dev/shm/")]
        host.kill()
    _, alive = psutil.wait_procs(cores, timeout=0.1)
    while alive := [p for p in alive if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]:
        psutil.wait_procs(alive, timeout=0.1)
    assert not {os.path.basename(path) for path in named} & set(os.listdir("/dev/shm")) - segments


def test_a_core_does_not_hold_the_hosts_pipes_open(a2):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as reader:
        a2.close()
        a2.launch(misbehave, 2, "nothing")
        reader.stdin.close()
        assert reader.wait(timeout=30) == 0


@asc.jit
def wait_for_nobody(flag):
    while asc.read_gm_bypass_dcache(flag) == 0:
        if asc.get_block_idx():
            asc.sync_all()
    gm(flag).set_value(0, 0)


@asc.jit
def wait_while_unwinding():
    if asc.get_block_idx():
        try:
            asc.sync_all()
        finally:
            asc.sync_all()


def test_a_wait_after_a_deadlock_ends_too(a2):
    assert [finding.kind for finding in findings(a2, wait_while_unwinding, 2)] == ["deadlock"]


def test_polling_that_can_never_end_is_a_deadlock(a2):
    (finding,) = findings(a2, wait_for_nobody, 2, np.zeros(1, np.int32))
    assert finding.kind == "deadlock"
    assert [source(site)[:12] for site in finding.sites] == ["while asc.re", "asc.sync_all"]


def test_a_traceback_leaves_out_what_the_host_was_handling():
    with mcore.Device() as device:
        try:
            raise LookupError("the host's own trouble")
        except LookupError:
            (finding,) = findings(device, misbehave, 2, "raise")
    assert "ZeroDivisionError" in finding.detail
    assert "LookupError" not in finding.detail
