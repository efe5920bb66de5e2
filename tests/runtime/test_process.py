import io
import os
import sys

from mcore.runtime.workers import process


def test_a_worker_that_cannot_print_its_error_does_not_go_on_as_the_host(monkeypatch):
    closed, host, started = io.StringIO(), os.getpid(), []
    closed.close()
    monkeypatch.setattr(sys, "__stderr__", closed)
    try:
        process.fork([lambda connection: 1 / 0], started)
    finally:
        if os.getpid() != host:
            os._exit(7)
    (worker,) = started
    os.waitid(os.P_PID, worker.pid, os.WEXITED | os.WNOWAIT)
    assert worker.fate() == "exited with 1"
    worker.close()
