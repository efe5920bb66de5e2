"""Run a program as it is, with its kernels on an emulated chip.

Options come before a script, and whatever follows it is the script's own, but for --operator and
--extension. Ascend C sources and options may come in any order, and whatever follows `--` is the
program's own.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NoReturn

from launcher import CLEAN, FAILED, files, options, profiling, reporting
from launcher.console import print_json, reader_may_leave, stdout_reserved
from launcher.run import program, script
from launcher.run.session import Session
from launcher.tally import tally
from launcher.values import count
from mcore.findings import merge
from mcore.runtime.current import defaults
from mcore.runtime.gm.host_poison import poisoned_allocations


def _options() -> options.Parser:
    parser = options.Parser("run", description=__doc__)
    options.add_device_options(parser)
    profiling.add_options(parser)
    parser.set_defaults(portable=True)
    add = parser.add_argument
    add("--json", action="store_true", help="print one object; the program prints to stderr")
    program.add_options(parser)
    script.add_options(parser)
    return parser


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _options()
    add = parser.add_argument
    add(
        "program", nargs="?", metavar="PROGRAM", help="a pyasc or torch script, or Ascend C sources"
    )
    add("arguments", nargs=argparse.REMAINDER, metavar="ARGS")
    args, unknown = parser.parse_known_args(argv)
    if unknown:
        parser.unknown(unknown[0])
    if args.program is None:
        raise ValueError("give the program to run, as in: run add.py")
    args.program = os.path.expanduser(args.program)
    os.stat(args.program)
    args.sources = [args.program]
    if program.is_source(args.program):
        program.parse_rest(_options(), args, argv)
        if args.extensions:
            raise ValueError("--extension is for torch scripts; list a program's sources by name")
    else:
        script.parse_rest(args)
        builds = args.operators or args.extensions
        for_sources = args.cwd or args.verify or args.bare or args.zero_gm
        if for_sources or ((args.include or args.defines) and not builds):
            raise ValueError(
                "-I, -D, --bare, --zero-gm, --cwd and --verify are for files in "
                + " ".join(program.SUFFIXES)
            )
    profiling.check(args)
    files.check_targets(
        [("--trace", args.trace), ("--report", args.report)], map(Path, args.sources)
    )
    if args.trace:
        args.trace = args.trace.absolute()  # The program may change directory.
    return args


def main(argv: Sequence[str]) -> int:
    args = _parse(argv)
    session = Session(args)
    with ExitStack() as stack:
        stack.enter_context(stdout_reserved(args.json))
        stack.callback(vars(defaults).update, vars(defaults).copy())
        stack.callback(session.close)
        defaults.make = session.device
        if program.is_source(args.program):
            stack.enter_context(session.showing_warnings())
            status = program.run(args, session)
        else:
            if args.operators or args.extensions:
                stack.enter_context(session.showing_warnings())
                script.attach_npu(args, session, partial(_abort, args, session, stack))
                stack.enter_context(program.output_to(2 if args.json else 1))
            if args.arithmetic:  # The script's arrays stand for the chip's memory.
                stack.enter_context(poisoned_allocations())
            status = script.run(args.program, args.arguments, session)
    return _conclude(args, session, status)


def _abort(args: argparse.Namespace, session: Session, stack: ExitStack) -> NoReturn:
    """End the run from inside C++ code that has crashed."""
    try:
        stack.close()
        _conclude(args, session, FAILED)
        sys.stdout.flush()
    finally:
        os._exit(FAILED)


def _conclude(args: argparse.Namespace, session: Session, status: int) -> int:
    if status == CLEAN and session.failed:
        status = FAILED
    timed = session.profiled if profiling.wanted(args) else []
    if timed and args.trace:
        profiling.save_trace(args.trace, timed)
    if args.bare:
        *others, last = program.NOT_CHECKED_WHEN_BARE
        print(f"mcore: --bare does not check {', '.join(others)}, or {last}", file=sys.stderr)
    with reader_may_leave():
        if args.json:
            findings = [finding.as_json() for finding in merge(session.findings)]
            facts = {"ok": status == CLEAN, "launches": session.launches, "findings": findings}
            facts |= {"not_checked": program.NOT_CHECKED_WHEN_BARE} if args.bare else {}
            print_json(facts | ({"profile": profiling.facts(timed)} if timed else {}))
        elif timed:
            print(profiling.text(timed))
    if args.report:
        _save_report(args, session, status)
    return status


def _save_report(args: argparse.Namespace, session: Session, status: int) -> None:
    from mcore.report import Page, Section

    findings, launches = merge(session.findings), session.launches
    completed = f"{count(len(launches), 'launch', 'es')} completed"
    page = Page(
        "CLEAN" if status == CLEAN else "FAIL",
        status == CLEAN,
        args.program,
        f"{completed}, {tally(findings, args.check, status == CLEAN)}, exit status {status}",
        {"chip": launches[0]["chip"]} if launches else {},
        [Section(findings=findings, texts=session.complaints)],
        launches=[(each["kernel"], r.profile) for each, r in zip(launches, session.profiled)],
        coverage=session.coverage,
    )
    reporting.save(page, args.report)
