"""Judging one subject, inside a job: its cases in turn, within a budget of time."""

import os
import re
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any, NoReturn

from launcher import jobs
from launcher.check.results import Failure, Result, Shrink, Skip
from launcher.check.subjects import Case, NotLaunched, Settings, Subject
from mcore import Device, KernelError
from mcore.cpp import BuildError, Refused, Unsupported
from mcore.findings import Finding, merge
from mcore.testing import Mismatch, Trial
from mcore.testing.projects.references import BadReference
from mcore.testing.projects.setups import Skipped
from mcore.testing.projects.tables import BadTable

_SMALL = 1 << 16
"""A case of this many elements is never shrunk in advance, and its time is mostly overhead."""
_USUAL_SPEED = 1e6
"""Elements a second, until a case has been timed."""
_RETRIES = 16, 1 << 40
"""How many times smaller a case becomes each time that it does not finish."""
_OUT_OF_PROPORTION = 3
"""A case hangs if it takes this many times as long, for each element, as a smaller one."""
_LEAST_SECONDS, _LOADING_SECONDS = 2.0, 10.0
_LIBRARY_MODULES = 50
"""A call of the reference that imports this many modules does not count against the budget."""
_FROM_SIZES = "out-of-bounds", "misaligned", "core-race"
"""The findings that a right kernel may get on sizes or indices which it is not meant for."""
_GRACE_SECONDS = 30
"""What a job gets beyond its own limits before it is taken to hang."""


class _ReferenceTimeout(BaseException):
    """The reference has had its time. It is no `Exception`, which the reference might catch."""


def judge(kind: str, subject: str, settings: Settings) -> Result:
    """`kind` and `subject` are the name and the class of a `Kind`."""
    os.dup2(1, 2)  # Libraries chatter on import, and the command's own output must stay readable.
    _under_way.append(judging := _Judging(kind, settings))
    with judging.catching():
        os.chdir(settings.directory)
        judging.run(subject)
    return judging.result


def abandon(error: KernelError) -> NoReturn:
    """Give the verdict from inside C++ code that has crashed, and end the job."""
    with _under_way[-1].catching():
        raise error
    jobs.answer_and_end(_under_way[-1].result)


_under_way: list["_Judging"] = []


class _Judging:
    def __init__(self, kind: str, settings: Settings) -> None:
        self.result = Result(settings.source.path, kind)
        self._settings = settings
        self._seconds_left, self._elements_per_second = settings.budget, _USUAL_SPEED
        self._limit = settings.timeout or max(settings.budget / 3, _LEAST_SECONDS)
        """The seconds for one launch, or for one call of the reference."""
        self._case: Case | None = None
        self._launch_seconds: float | None = None
        """What the last attempt's launch took, if it ran to its end."""
        self._was_cut_short = False
        self._guesses: list[str] = []
        """The `guess` of each case that gave a wrong result."""
        self._doubtful: set[str] = set()
        """The findings, as text, for which a guess may be to blame."""
        self._stage: tuple[float, str, str] = (jobs.BUILD_SECONDS, "", "")

    def run(self, maker: str) -> None:
        settings, result = self._settings, self.result
        self._announce(jobs.BUILD_SECONDS, "unsupported", "the build")
        subject: Subject = resolve_name(maker)(settings)
        result.name, result.chip = subject.name, subject.chip.name
        with self.catching(), self._watch():
            result.reference = subject.load_reference(self._watch)
        # An error finding must not stop the launch, since a wrong result comes before it.
        check = "off" if settings.check == "off" else "warn"
        if check == "off":
            result.remarks.append("with --check off, races and overruns were not looked for")
        with Device(subject.chip, check, **settings.device) as device:
            device.coverage = result.coverage
            cases = sorted(self._cases(subject), key=lambda case: case.elements)
            for index, case in enumerate(cases):
                if self._seconds_left <= 0 or any(f.verdict == "timeout" for f in result.failures):
                    result.skipped.append(Skip(case.name, "the budget was used up"))
                    continue
                self._case = case
                with self.catching():
                    self._run_within(device, case, self._seconds_left / (len(cases) - index))
            self._case = None
            if self._guesses and all(self._guesses) and not result.matched:
                self._ask_for_table()
            self._announce(jobs.BUILD_SECONDS, "unsupported", "the build")
            subject.build_kernel()

    def _ask_for_table(self) -> None:
        """With no case that matches, nothing shows that the operator is meant for such cases."""
        failures = self.result.failures
        at = next(n for n, failure in enumerate(failures) if failure.verdict == "wrong")
        report = (
            f"it needs a case table: no invented case matches, and {self._guesses[0]}\n"
            f"{failures[at].report}\n"
            "  help: if the operator is meant for this case, then its result is wrong"
        )
        failures[at] = failures[at]._replace(verdict="bad-reference", report=report)
        failures[:] = [failure for failure in failures if failure.report not in self._doubtful]

    def _cases(self, subject: Subject) -> Iterator[Case]:
        with self.catching():
            for case in subject.cases():
                if not isinstance(case, tuple):
                    yield case
                elif isinstance(case[1], BadTable):
                    self._fail("bad-reference", str(case[1]))
                else:
                    self.result.skipped.append(
                        Skip(case[0], _line(case[1]), isinstance(case[1], Refused))
                    )

    def _run_within(self, device: Device, case: Case, share: float) -> None:
        """Run a case, shrunk in advance if it would not fit its share, and again if it does not."""
        whole, why = case, "it is too large for the budget"
        seconds = min(share, self._limit)
        if case.elements > (affordable := max(int(seconds * self._elements_per_second), _SMALL)):
            case = case.shrunk(1 << affordable.bit_length() - 1) or case
            if case.elements > max(self._limit * self._elements_per_second, _SMALL):
                raise Skipped("it is too large for the budget, and cannot be shrunk enough")
        limit, stopped = self._limit, None
        for factor in (*_RETRIES, None):
            self._case = case
            if not (unfinished := self._attempt(device, case)):
                if stopped:
                    self._check_proportion(device, *stopped, case)
                break
            self._elements_per_second = min(self._elements_per_second, case.elements / limit / 2)
            is_late = self._seconds_left <= 0 and factor != _RETRIES[0]
            smaller = case.shrunk(case.elements // factor) if factor and not is_late else None
            if smaller is None:
                self.result.failed += 1
                self._fail(*unfinished)
                break
            stopped = (case, unfinished[1]) if self._was_cut_short else None
            case, why = smaller, f"it did not finish in {limit:g} s"
        if case is not whole:
            self.result.shrunk.append(Shrink(whole.name, str(case), why))

    def _check_proportion(self, device: Device, larger: Case, report: str, smaller: Case) -> None:
        """A loop that never ends at some sizes must not pass on the strength of a smaller case."""
        if (seconds := self._launch_seconds) is None:
            return
        in_proportion = self._limit * smaller.elements / (_OUT_OF_PROPORTION * larger.elements)
        if in_proportion <= seconds < self._limit / _OUT_OF_PROPORTION:
            seconds = min(seconds, self._timed_again(device, smaller))
        if seconds < in_proportion:
            self._case = larger
            self.result.failed += 1
            self._fail(
                "timeout",
                f"{report}\n  note: its size does not explain that, since {smaller} took "
                f"{seconds:.2g} s",
            )

    def _timed_again(self, device: Device, case: Case) -> float:
        """The first launch after a time-out also pays for starting the cores."""
        replay, started = device.replay, time.monotonic()
        device.replay, device.timeout = False, self._limit
        try:
            self._announce(3 * self._limit + _GRACE_SECONDS, "findings", "the host code")
            trial = case.run(device)
        finally:
            device.replay, device.timeout = replay, None
            self._seconds_left -= time.monotonic() - started
        return self._limit if trial.error else sum(report.seconds for report in trial.reports)

    def _attempt(self, device: Device, case: Case) -> tuple[str, str] | None:
        """Record the case's outcome, or else give the verdict for not finishing, and the reason."""
        left, started = self._seconds_left, time.monotonic()
        self._launch_seconds, self._was_cut_short = None, False
        try:
            self._announce(jobs.BUILD_SECONDS, "unsupported", "the build")
            case.build(device)
            self._announce(3 * self._limit + _GRACE_SECONDS, "findings", "the host code")
            started, device.timeout = time.monotonic(), self._limit
            trial = case.run(device)
            self._seconds_left -= (seconds := time.monotonic() - started)
            if _is_cut_short(trial):
                self._was_cut_short = seconds >= self._limit  # And not at a limit on memory.
                return "timeout", str(trial.error)
            if trial.reports and not trial.error:
                self._launch_seconds = sum(report.seconds for report in trial.reports)
            self._note_findings(trial)
            with self.catching(ran=True):
                case.compare(trial)
            self._note(trial)
            if case.elements >= _SMALL:
                self._elements_per_second = case.elements / (left - self._seconds_left)
        except KernelError:  # Host code may hang on every case.
            self._seconds_left = left - (time.monotonic() - started)
            raise
        except _ReferenceTimeout as error:
            return "bad-reference", str(error)
        except MemoryError as error:
            if not case.shrunk(case.elements // _RETRIES[0]):
                raise Skipped(f"it does not fit this machine: {error}") from None
            return "timeout", f"it does not fit this machine: {error}"
        finally:
            device.timeout = None
        return None

    def _note_findings(self, trial: Trial) -> None:
        """Also called before the comparison, since the reference may crash the job."""
        known = {finding.identity() for finding in self.result.findings}
        new = [finding for finding in trial.findings if finding.identity() not in known]
        self.result.findings = merge([*self.result.findings, *new])
        for finding in filter(self._counts, new):
            if finding.kind in _FROM_SIZES and self._case and self._case.guess:
                self._doubtful.add(str(finding))
            verdict = "unsupported" if finding.kind == "unsupported" else "findings"
            self._fail(verdict, str(finding), finding.sites[0] if finding.sites else None)

    def _counts(self, finding: Finding) -> bool:
        return finding.severity == "error" and (finding.fatal or self._settings.check == "error")

    def _note(self, trial: Trial) -> None:
        result, failed = self.result, any(map(self._counts, trial.findings))
        self._note_findings(trial)
        result.remarks += [
            each for each in dict.fromkeys(trial.remarks) if each not in result.remarks
        ]
        result.cases += 1
        if not (trial.reports or isinstance(trial.error, KernelError)):
            failed = True
            self._fail("not-launched", "it finished without launching a kernel of its own")
        elif isinstance(trial.error, Mismatch):
            failed = True
            self._guesses.append(self._case.guess if self._case else "")
            self._fail("wrong", str(trial.error), trial.error.site)
        else:
            result.matched += bool(trial.compared)
        result.failed += failed

    def _fail(self, verdict: str, report: str, site: Any = None) -> None:
        """Record a failure. Every finding is kept, but only the first of any other verdict."""
        failures, case = self.result.failures, self._case
        if verdict == "findings" or all(each.verdict != verdict for each in failures):
            file, line = (site.file, site.line) if site else _place(report)
            name, command = (case.name, case.command()) if case else (None, None)
            failures.append(Failure(verdict, report, name, command, file, line))

    @contextmanager
    def catching(self, ran: bool = False) -> Iterator[None]:
        """Make a failure or a skipped case of what the block raises.

        Once a case `ran`, running out of time or memory is left to the caller, which can shrink it.
        """
        result, name = self.result, self._case.name if self._case else ""
        try:
            yield
        except (Refused, Skipped) as error:
            if self._case:
                result.skipped.append(
                    Skip(self._case.name, _line(error), isinstance(error, Refused))
                )
            else:
                result.remarks.append(_line(error))
        except BadReference as error:
            self._fail("bad-reference", str(error))
        except NotLaunched as error:
            result.failed += 1
            self._fail("not-launched", str(error))
        except BuildError as error:
            result.failed += bool(name)
            self._fail(
                "unsupported" if isinstance(error, Unsupported) else "build-error", str(error)
            )
        except KernelError as error:
            self._note(Trial(0, error=error))
            result.cases -= not name
        except (_ReferenceTimeout, MemoryError) as error:
            if ran:
                raise
            self._fail("bad-reference", str(error) or "the reference ran out of memory")
        except Exception:
            self._fail("unsupported", f"mcore itself failed\n{traceback.format_exc().rstrip()}")

    def _announce(self, patience: float, verdict: str, what: str) -> None:
        """`verdict` is the one to give if the job dies in this stage."""
        self._stage = patience, verdict, what
        jobs.announce(patience, (self.result, verdict, what, self._case and self._case.name))

    @contextmanager
    def _watch(self) -> Iterator[None]:
        """A call in which the reference imports a library gets more time, as for a build."""
        before, started, modules = self._stage, time.monotonic(), len(sys.modules)
        seen, limit = -1, self._limit if self._case else max(self._limit, _LOADING_SECONDS)

        def wait(*_: object) -> None:
            nonlocal seen
            if seen == len(sys.modules):
                raise _ReferenceTimeout(f"the reference did not finish in {limit:g} s")
            seen = len(sys.modules)
            self._announce(2 * limit + _GRACE_SECONDS, "bad-reference", "the reference")
            signal.setitimer(signal.ITIMER_REAL, limit)

        signal.signal(signal.SIGALRM, wait)
        wait()
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            if self._case and len(sys.modules) < modules + _LIBRARY_MODULES:
                self._seconds_left -= time.monotonic() - started
            self._announce(*before)


def _place(report: str) -> tuple[str | None, int | None]:
    """The line that a compiler's first error names, or else the one that a message starts with."""
    found = re.search(r"^(.+?):(\d+):\d+: (?:fatal )?error", report, re.MULTILINE)
    found = found or re.match(r"(.+?):(\d+): ", report)
    return (found[1], int(found[2])) if found else (None, None)


def _is_cut_short(trial: Trial) -> bool:
    """Whether a launch was stopped at a limit, which a smaller case might stay within."""
    return isinstance(trial.error, KernelError) and any(f.cut_short for f in trial.error.findings)


def _line(error: Exception) -> str:
    return " ".join(str(error).split())
