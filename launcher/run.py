"""Run a program as it is, with its kernels on an emulated chip.

Options come before a script, and whatever follows it is the script's own. Ascend C sources and
options may come in any order, and whatever follows `--` is the program's own.
"""

import argparse
import os
import runpy
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from launcher import CLEAN, FAILED, USAGE, files, options, profiling, program
from launcher.console import print_json, stdout_reserved
from mcore import Chip, Device, Finding, KernelError, KernelWarning, Report
from mcore.asc.runtime import imports
from mcore.core.stack import kernel_stack
from mcore.findings import merge
from mcore.runtime.device import defaults


def _options() -> options.Parser:
    parser = options.Parser("run", description=__doc__)
    options.add_device_options(parser)
    profiling.add_options(parser)
    add = parser.add_argument
    add(
        "--portable",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="warn of code that pyasc would refuse or run differently",
    )
    add("--json", action="store_true", help="print one object; the program prints to stderr")
    program.add_options(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    parser = _options()
    add = parser.add_argument
    add("program", nargs="?", metavar="PROGRAM", help="a pyasc script, or Ascend C sources")
    add("arguments", nargs=argparse.REMAINDER, metavar="ARGS")
    args = parser.parse_args(argv)
    if args.program is None:
        raise ValueError("give the program to run, as in: run add.py")
    args.program = os.path.expanduser(args.program)
    os.stat(args.program)
    if is_cpp := program.is_source(args.program):
        program.parse_rest(_options(), args, argv)
    elif args.include or args.defines or args.cwd or args.verify:
        raise ValueError(
            f"-I, -D, --cwd and --verify are for files in {' '.join(program.SUFFIXES)}"
        )
    if args.trace:
        if args.trace.exists() and args.trace.samefile(args.program):
            raise ValueError(f"--trace would overwrite the program {args.program}")
        files.check_writable(args.trace)
        args.trace = args.trace.absolute()  # The program may change directory.

    session = _Session(args)
    with ExitStack() as stack:
        stack.enter_context(stdout_reserved(args.json))
        stack.callback(vars(defaults).update, vars(defaults).copy())
        stack.callback(session.close)
        defaults.make = session.device
        if is_cpp:
            status = program.run(args, session.device(Chip()), session.show_error)
        else:
            status = _run_script(args)
    if status == CLEAN and any(finding.severity == "error" for finding in session.findings):
        status = FAILED
    timed = session.profiled
    if timed and args.trace:
        profiling.save_trace(args.trace, timed)
    if args.json:
        findings = [finding.as_json() for finding in merge(session.findings)]
        facts = {"ok": status == CLEAN, "launches": session.launches, "findings": findings}
        print_json(facts | ({"profile": profiling.facts(timed)} if timed else {}))
    elif timed:
        print(profiling.text(timed))
    return status


class _Session:
    """The devices of one run, and what their launches found. Each finding is printed once."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._devices: list[Device] = []
        self._shown: set[object] = set()
        self.findings: list[Finding] = []
        self.profiled: list[Report] = []
        self.launches: list[dict[str, Any]] = []

    def device(self, chip: Chip) -> Device:
        """`chip` is the one that the program asks for."""
        settings = profiling.settings(self._args, chip)
        device = options.device(self._args, chip, portable=self._args.portable, **settings)
        launch = device.launch

        def watched(kernel: Any, blocks: int, /, *args: Any, **kwargs: Any) -> Report:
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

    def show_error(self, error: KernelError) -> None:
        if _SHOWN not in getattr(error, "__notes__", ()):
            self._show(error.findings)
            error.add_note(_SHOWN)

    def _show(self, findings: list[Finding]) -> None:
        self.findings += findings
        for finding in findings:
            if finding.key() not in self._shown:
                self._shown.add(finding.key())
                print(finding, end="\n\n", file=sys.stderr)

    def close(self) -> None:
        for device in self._devices:
            device.close()


_SHOWN = "mcore has printed these findings."


def _run_script(args: argparse.Namespace) -> int:
    script = args.program
    if os.path.isdir(script):
        raise ValueError(f"{script} is a directory; give the script in it")
    imports.install()
    sys.argv = [script, *args.arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            print(stop.code, file=sys.stderr)
        return CLEAN if not stop.code else USAGE if stop.code == USAGE else FAILED
    except Exception as error:
        entry = error.__traceback__
        while entry and entry.tb_frame.f_code.co_filename != script:
            entry = entry.tb_next
        if entry is None:
            if isinstance(error, SyntaxError) and not error.filename:
                raise ValueError(f"{script} is not UTF-8 text: {error.msg}") from None
            raise  # The file is not a Python script.
        if _SHOWN in getattr(error, "__notes__", ()):
            calls = kernel_stack(reversed(list(traceback.walk_tb(entry))))
            where = next(call for call in calls if call.file != __file__)
            print(f"mcore: the launch at {where} failed", file=sys.stderr)
        else:
            traceback.print_exception(type(error), error, entry)
        return FAILED
    return CLEAN
