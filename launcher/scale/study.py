"""A scaling study: one problem on several core counts, and with several tunables."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import psutil

from launcher import console, profiling, values
from mcore import Chip, Device, Finding, KernelError
from mcore.findings import merge

if TYPE_CHECKING:
    from launcher.operators import AnyOperator, AnyProblem
    from mcore.testing import Trial
    from mcore.timing.profile import Profile

OK, UNVERIFIED, REFUSED, FAILED = "ok", "unverified", "does not fit", "failed"
HAS_ERRORS = "has errors"
"""A run with findings of severity error, which `--check warn` lets pass."""

_USUAL_COUNTS = 1, 2, 4, 8, 16, 24, 32, 48, 64


@dataclass
class Point:
    """One run. The chip's figures are estimates, and the host's are measured."""

    cores: int
    tunables: Mapping[str, Any] = field(default_factory=dict)
    status: str = OK
    chip_us: float | None = None
    speedup: float | None = None
    """Over the fewest cores that ran with the same tunables."""
    efficiency: float | None = None
    rank: int | None = None
    limit: str = ""
    host_seconds: float | None = None
    """The operator's wall time, with the estimate and the start of any cores that it adds."""
    host_cpu_seconds: float | None = None
    host_bytes: int | None = None
    """Of the host process and the run's cores afterwards, with each shared page counted once."""
    detail: str = ""
    """The verdict on the limit, or what went wrong."""

    @property
    def setting(self) -> str:
        return " ".join(f"{name}={values.spell(value)}" for name, value in self.tunables.items())

    @property
    def label(self) -> str:
        return f"{self.setting} on {values.count(self.cores, 'core')}".strip()


class Outcome(NamedTuple):
    """What a study learns besides its points."""

    fastest: "list[Profile]"
    """The launches of the fastest run."""
    findings: list[Finding]
    """Of the runs that have a time."""
    compared: bool
    """Whether each of those runs was compared with a reference."""


def usual_counts(operator: "AnyOperator", chip: Chip) -> list[int]:
    most = operator.max_cores(chip)
    return [*(count for count in _USUAL_COUNTS if count < most), most]


def run(
    problem: "AnyProblem",
    device: Device,
    points: Sequence[Point],
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Outcome:
    """Fill in the points. They share the device's processes, and the plans that those have made."""
    fastest: list[Profile] = []
    findings: list[Finding] = []
    compared = True
    for done, point in enumerate(points):
        progress(done, len(points))
        if not (trial := _measure(problem, device, point)):
            continue
        findings += trial.findings
        compared &= bool(trial.compared)
        if point.chip_us and (not fastest or point.chip_us < sum(p.time_us for p in fastest)):
            fastest = [report.profile for report in trial.reports]
    timed = [(point.chip_us, point) for point in points if point.chip_us]
    for rank, (us, point) in enumerate(sorted(timed, key=lambda pair: pair[0]), 1):
        cores, base = min((p.cores, t) for t, p in timed if p.tunables == point.tunables)
        point.rank, point.speedup = rank, base / us
        point.efficiency = base / us * cores / point.cores
    return Outcome(fastest, merge(findings), compared)


def _cpu_seconds(device: Device) -> float:
    """Of this process, of its children that have ended, and of the device's cores."""
    cores = sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in device.pids)
    return float(time.process_time() + sum(os.times()[2:4]) + cores)


def _measure(problem: "AnyProblem", device: Device, point: Point) -> "Trial | None":
    """Fill in a point, and return its trial if it has a time."""
    cpu = _cpu_seconds(device)
    try:
        trial = problem.launch(device, point.cores, **point.tunables)
    except ValueError as error:
        point.status, point.detail = REFUSED, console.explain(error)
        return None
    cpu = _cpu_seconds(device) - cpu
    pids = os.getpid(), *device.pids[: max((len(each.pids) for each in trial.reports), default=0)]
    memory = sum(psutil.Process(pid).memory_full_info().pss for pid in pids)
    problem.judge(trial)
    if trial.error:
        findings = trial.error.findings if isinstance(trial.error, KernelError) else []
        too_large = [finding.message for finding in findings if finding.kind == "capacity"]
        point.status = REFUSED if too_large else FAILED
        point.detail = too_large[0] if too_large else str(trial.error)
        return None
    if not trial.reports:
        raise ValueError(
            "the operator launched no kernel on its device, so there is nothing to time"
        )
    longest = max((report.profile for report in trial.reports), key=lambda each: each.time_us)
    point.status = OK if trial.compared else UNVERIFIED
    if any(finding.severity == "error" for finding in trial.findings):
        point.status = HAS_ERRORS
    point.chip_us = profiling.time_us(trial.reports)
    point.limit, point.detail = longest.limit, longest.verdict
    point.host_seconds, point.host_cpu_seconds, point.host_bytes = trial.seconds, cpu, memory
    return trial
