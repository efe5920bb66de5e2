"""Trying examples, one after another, on the warm devices of a job."""

import os
import traceback
from collections import Counter
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from launcher import jobs, operators
from launcher.projects.source import Source
from mcore import Chip, Device, Finding, KernelError
from mcore.runtime.coverage import Coverage
from mcore.testing import Mismatch, Trial

_CASES_PER_FORK = 500
"""Cores keep their plans for the next launch, and random cases only pile them up."""


class Target(NamedTuple):
    op: str
    directory: str
    """Where a relative path in `op` starts."""
    chip: Chip
    check: str
    timeout: float
    switches: tuple[tuple[str, bool], ...] = ()
    """More arguments of `Device`."""
    project: Source | None = None

    @property
    def patience(self) -> float:
        return 3 * self.timeout + 30


class Example(NamedTuple):
    case: dict[str, Any]
    seed: int
    schedule: int | None
    tuned: bool = False
    """Whether the search has added tunables to the case, which the operator may refuse."""


class Verdict(NamedTuple):
    failed: bool
    kind: str = ""
    """That of the first finding, "mismatch", "build", or from the host "refusal" or "host"."""
    report: str = ""
    findings: tuple[Finding, ...] = ()
    compared: bool = False
    """Whether a kernel ran, and some output was found to be right."""
    coverage: Coverage | None = None
    """What it reached that the job's earlier examples did not."""


def run(campaign: str, target: Target, examples: list[Example]) -> list[Verdict]:
    """The verdicts up to the first failure, from this thread's job."""
    verdicts: list[Verdict] = []
    for example in examples:
        try:
            answer = jobs.call(
                campaign, f"{__name__}:attempt", target, example, patience=target.patience
            )
        except jobs.Over:
            break
        except jobs.Lost as lost:
            answer = Verdict(True, "host", f"the host {'code' if lost.hung else 'process'} {lost}")
        if isinstance(answer, Exception):
            raise answer
        verdicts.append(answer)
        if answer.failed:
            break
    return verdicts


_device, _project = cache(Device), cache(Source.open)
_uses: Counter[Device] = Counter()


def attempt(target: Target, example: Example) -> Verdict | Exception:
    try:
        if target.op not in operators.shipped():
            os.chdir(target.directory)
        if target.project:
            jobs.announce(jobs.BUILD_SECONDS)
            _project(target.project)
        else:
            operators.load(target.op)
    except Exception as error:
        return ValueError(f"{os.uname().nodename} cannot load {target.op}: {error}")
    device = _device(target.chip, target.check, target.timeout, **dict(target.switches))
    device.schedule = example.schedule
    _uses[device] += 1
    if _uses[device] % _CASES_PER_FORK == 0:
        device.close()
    device.coverage = Coverage()
    if target.project:
        verdict = _attempt_project(target.project, target.patience, example, device)
    else:
        verdict = _attempt_operator(target, example, device)
    return verdict._replace(coverage=device.coverage)


def _attempt_operator(target: Target, example: Example, device: Device) -> Verdict:
    try:
        return _verdict(
            operators.load(target.op)[1].problem(example.case, example.seed).run(device)
        )
    except Exception as error:
        kind = "refusal" if isinstance(error, ValueError | TypeError) else "host"
        excused = example.tuned and isinstance(error, ValueError)
        return Verdict(not excused, kind, traceback.format_exc().rstrip())


def _attempt_project(source: Source, patience: float, example: Example, device: Device) -> Verdict:
    """A varied case may be one that the operator never takes. The reference has a say in that."""
    from mcore.cpp import BuildError, Refused
    from mcore.testing.projects.references import BadReference
    from mcore.testing.projects.setups import Skipped

    try:
        problem = _project(source).problem(example.case, example.seed)
        with device.current(), suppress(KernelError):  # The run reports it.
            if not problem.is_empty:
                problem.plan(device.chip, example.case["cores"])
        jobs.announce(patience)
        if not problem.blank:
            with device.current(), suppress(KernelError):
                _ = problem.expected
        return _verdict(problem.run(device))
    except (Refused, Skipped, BadReference, MemoryError) as error:
        return Verdict(False, "refusal", str(error))
    except BuildError as error:
        return Verdict(True, "build", str(error))


def _verdict(trial: Trial) -> Verdict:
    findings = tuple(trial.findings)
    if isinstance(trial.error, Mismatch):
        return Verdict(True, "mismatch", "\n\n".join(map(str, [*findings, trial.error])), findings)
    kind, report = findings[0].kind if findings else "", "\n\n".join(map(str, findings))
    return Verdict(not trial.ok, kind, report, findings, bool(trial.compared and trial.reports))
