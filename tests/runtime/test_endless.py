"""Endless loops end at their line, and long ones that do end are left alone."""

import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import mcore
import mcore.asc as asc
from mcore.runtime.fabric.endless import Watchdog
from tests.kit import findings, gm, source, ub


@asc.jit
def loop(x, how: asc.ConstExpr[str], turns):
    data, turn = gm(x), 0
    while turn != turns:
        turn += 1
        if how == "barriers":
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        elif how == "stores":
            data.set_value(turn % 16, 1)
        elif how == "a wait with a heartbeat":
            data.set_value(16, data.get_value(0))
        elif how == "scalars in UB":
            ub().set_value(turn % 64, 1.0)
    time.sleep(0.4)  # The host looks at the counts while the core still has them.


@pytest.fixture(scope="module")
def device():
    with mcore.Device(max_steps=20_000) as device:
        yield device


@pytest.mark.parametrize(
    ("how", "limit"),
    [
        ("barriers", "20,000 steps"),
        ("stores", "21,024 loads and stores"),
        ("a wait with a heartbeat", "21,024 loads and stores"),
        ("scalars in UB", "21,024 loads and stores"),
    ],
)
def test_an_endless_loop_is_stopped_at_its_line(device, how, limit):
    (found,) = findings(device, loop, 1, np.zeros(32, np.int32), how, -1)
    assert (found.kind, found.message.endswith(f"limit of {limit}")) == ("crash", True)
    assert found.sites[0].stack[-1].function == "loop"
    assert "max_steps" in found.help


def test_scalar_loops_get_more_steps_for_more_data(device):
    assert findings(device, loop, 1, np.zeros(1 << 14, np.int32), "stores", 200_000) == []
    assert findings(device, loop, 1, np.zeros(32, np.int32), "stores", 200_000)[0].kind == "crash"


@asc.jit
def silent(seconds):
    end = time.monotonic() + float(seconds)
    while time.monotonic() < end:
        pass


def test_a_loop_that_issues_nothing_meets_a_time_out(device, monkeypatch):
    monkeypatch.setattr("mcore.runtime.fabric.endless.IDLE_SECONDS", 0.2)
    (found,) = findings(device, silent, 1, 60.0)
    assert "no core issued an instruction" in found.message
    assert source(found.sites[0]).startswith(("while", "pass"))
    assert findings(device, silent, 1, 1.0, timeout=60) == []


@pytest.mark.parametrize(
    ("status", "cpu_share", "seconds"),
    [("running", 1, 32), ("running", 0.125, 242), ("running", 4, 32), ("sleeping", 0, 31)],
)
def test_waiting_for_a_processor_is_not_idling(monkeypatch, status, cpu_share, seconds):
    now = 0
    worker = SimpleNamespace(status=lambda: status, cpu_times=lambda: (cpu_share * now, 0))
    monkeypatch.setattr(psutil, "Process", lambda pid: worker)
    watchdog = Watchdog(SimpleNamespace(progress=(0, 0), blocks_done=0), [1], 100, 0, False)
    while not watchdog.check(1):
        now += 1
    assert now == seconds


def test_a_limit_is_positive():
    with pytest.raises(ValueError, match="max_steps"):
        mcore.Device(max_steps=0)
