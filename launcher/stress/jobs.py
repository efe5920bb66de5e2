"""Jobs: processes that each keep warm devices and try one example after another.

A job is a new interpreter for each campaign. So a long-lived Dask worker never runs yesterday's
operator, and host code that crashes or hangs is one more failure to report.
"""

import os
import subprocess
import sys
import threading
import time
import traceback
from collections import Counter
from functools import cache
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple

from launcher import operators, options
from mcore import Chip, Device, Finding
from mcore.runtime.process import die_with_parent
from mcore.testing import Mismatch, Problem

_PATH = os.pathsep.join(map(os.path.abspath, sys.path))
"""Where modules are found, before an operator's own directory joins in."""
_CASES_PER_FORK = 500
"""Cores keep their plans for the next launch, and random cases only pile them up."""
_IDLE_SECONDS = 300
"""A job that hears nothing for this long ends, as its campaign may have been killed."""


class Target(NamedTuple):
    op: str
    directory: str
    """Where a relative path in `op` starts."""
    chip: Chip
    check: str
    timeout: float
    switches: tuple[tuple[str, bool], ...] = ()
    """More arguments of `Device`."""


class Example(NamedTuple):
    case: dict[str, Any]
    seed: int
    schedule: int | None
    tuned: bool = False
    """Whether the search has added tunables to the case, which the operator may refuse."""


class Verdict(NamedTuple):
    failed: bool
    kind: str = ""
    """That of the first finding, "mismatch", or from the host's code "refusal" or "host"."""
    report: str = ""
    findings: tuple[Finding, ...] = ()


class _Job:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-Pc", f"import {__name__} as job; job.serve({theirs.fileno()})"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # The other CPUs have jobs of their own, so a reference gets one thread.
                env=os.environ | {"PYTHONPATH": _PATH, "OPENBLAS_NUM_THREADS": "1"},
                process_group=0,  # Ctrl-C is for the campaign, which then ends its jobs.
            )
        self._used = time.monotonic()

    @property
    def usable(self) -> bool:
        return self.process.poll() is None and time.monotonic() - self._used < _IDLE_SECONDS / 2

    def attempt(self, target: Target, example: Example) -> Verdict:
        patience = 3 * target.timeout + 30
        try:
            self._connection.send((target, example))
            if self._connection.poll(patience):
                answer: Verdict | Exception = self._connection.recv()
            else:
                self.end()
                return Verdict(True, "host", f"the host code did not return in {patience:g} s")
        except (EOFError, OSError):
            return Verdict(True, "host", f"the host process ended with status {self.end()}")
        self._used = time.monotonic()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def end(self) -> int:
        self.process.kill()
        return self.process.wait()


_jobs: dict[tuple[str, int], _Job] = {}
_ended: set[str] = set()
_lock = threading.Lock()


def run(campaign: str, target: Target, examples: list[Example]) -> list[Verdict]:
    """The verdicts up to the first failure, from this thread's job."""
    key = campaign, threading.get_ident()
    with _lock:
        if campaign in _ended:
            return []
        if key in _jobs and not _jobs[key].usable:
            _jobs.pop(key).end()
        job = _jobs[key] = _jobs.get(key) or _Job()
    verdicts: list[Verdict] = []
    for example in examples:
        verdicts.append(job.attempt(target, example))
        if verdicts[-1].failed:
            break
    return verdicts


def end(campaign: str) -> None:
    """End the campaign's jobs on this machine, and with them their cores."""
    with _lock:
        _ended.add(campaign)
        for key in [key for key in _jobs if key[0] == campaign]:
            _jobs.pop(key).end()


def serve(descriptor: int) -> None:
    die_with_parent()
    options.mute_warnings()
    connection: Connection[Any, Any] = Connection(descriptor)
    try:
        while connection.poll(_IDLE_SECONDS):
            connection.send(_attempt(*connection.recv()))
    except (EOFError, BrokenPipeError):
        return


_device = cache(Device)
_uses: Counter[Device] = Counter()


def _attempt(target: Target, example: Example) -> Verdict | Exception:
    try:
        if target.op not in operators.shipped():
            os.chdir(target.directory)
        _, operator = operators.load(target.op)
    except Exception as error:
        return ValueError(f"{os.uname().nodename} cannot load {target.op}: {error}")
    device = _device(target.chip, target.check, target.timeout, **dict(target.switches))
    device.schedule = example.schedule
    _uses[device] += 1
    if _uses[device] % _CASES_PER_FORK == 0:
        device.close()
    try:
        trial = Problem(operator, example.case, example.seed).run(device)
    except Exception as error:
        kind = "refusal" if isinstance(error, ValueError | TypeError) else "host"
        excused = example.tuned and isinstance(error, ValueError)
        return Verdict(not excused, kind, traceback.format_exc().rstrip())
    findings = tuple(trial.findings)
    if isinstance(trial.error, Mismatch):
        return Verdict(True, "mismatch", "\n\n".join(map(str, [*findings, trial.error])), findings)
    kind = findings[0].kind if findings else ""
    return Verdict(not trial.ok, kind, "\n\n".join(map(str, findings)), findings)
