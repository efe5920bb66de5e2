"""The devices of one `run`, and what their launches found."""

import argparse
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from launcher import options, profiling
from mcore import Chip, Device, Finding, KernelError, KernelWarning, Report
from mcore.runtime.coverage import Coverage

_SHOWN = "mcore has printed these findings."


def is_shown(error: BaseException) -> bool:
    return _SHOWN in getattr(error, "__notes__", ())


class Session:
    """Makes a program's devices, and prints each finding of their launches once."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._devices: list[Device] = []
        self._shown: set[object] = set()
        self.findings: list[Finding] = []
        self.failed = False
        """Whether a launch has raised, even if the program caught that."""
        self.complaints: list[str] = []
        """Why the program failed, apart from its findings."""
        self.profiled: list[Report] = []
        self.coverage = Coverage()
        self.launches: list[dict[str, Any]] = []

    def device(self, chip: Chip) -> Device:
        """`chip` is the one that the program asks for."""
        settings = profiling.settings(self._args, chip)
        device = options.device(self._args, chip, **settings)
        launch = device.launch
        if self._args.report:
            device.coverage = self.coverage

        def watched(kernel: Any, blocks: int, /, *args: Any, **kwargs: Any) -> Report:
            if device.before_launch:  # A rerun for the trail of a wrong value.
                return launch(kernel, blocks, *args, **kwargs)
            try:
                with warnings.catch_warnings(action="ignore", category=KernelWarning):
                    report = launch(kernel, blocks, *args, **kwargs)
            except KernelError as error:
                self.show_error(error)
                raise
            self._show(report.findings)
            if settings:
                self.profiled.append(report)
            self.launches.append(
                {
                    "kernel": getattr(kernel, "__name__", ""),
                    "chip": report.chip.name,
                    "cores": report.blocks,
                    "pids": report.pids,
                    "host_seconds": report.seconds,
                }
            )
            return report

        device.launch = watched  # type: ignore[method-assign]
        self._devices.append(device)
        return device

    @contextmanager
    def showing_warnings(self) -> Iterator[None]:
        """Print and keep the findings that a program's host code draws between its launches."""
        usual = warnings.showwarning

        def show(message: Warning | str, *where: Any, **options: Any) -> None:
            if isinstance(message, KernelWarning):
                self._show([message.finding])
            else:
                usual(message, *where, **options)

        with warnings.catch_warnings(action="always", category=KernelWarning):
            warnings.showwarning = show
            yield

    def complain(self, text: str) -> None:
        self.complaints.append(text)
        print(text, file=sys.stderr)

    def show_error(self, error: KernelError) -> None:
        self.failed = True
        if not is_shown(error):
            self._show(error.findings)
            error.add_note(_SHOWN)

    def _show(self, findings: list[Finding]) -> None:
        self.findings += findings
        for finding in findings:
            if finding.identity() not in self._shown:
                self._shown.add(finding.identity())
                print(finding, end="\n\n", file=sys.stderr)

    def close(self) -> None:
        for device in self._devices:
            device.close()
