"""Run a program as it is, with its kernels on an emulated chip.

Options come before a script, and whatever follows it is the script's own. Ascend C sources and
options may come in any order, and whatever follows `--` is the program's own.
"""

import argparse
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from launcher import CLEAN, FAILED, files, options, profiling, program, script
from launcher.console import print_json, stdout_reserved
from launcher.session import Session
from mcore import Chip
from mcore.findings import merge
from mcore.runtime.device import defaults
from mcore.runtime.host_poison import poisoned_allocations


def _options() -> options.Parser:
    parser = options.Parser("run", description=__doc__)
    options.add_device_options(parser)
    profiling.add_options(parser)
    parser.set_defaults(portable=True)
    add = parser.add_argument
    add("--json", action="store_true", help="print one object; the program prints to stderr")
    program.add_options(parser)
    return parser


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _options()
    add = parser.add_argument
    add("program", nargs="?", metavar="PROGRAM", help="a pyasc script, or Ascend C sources")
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
    elif args.include or args.defines or args.cwd or args.verify:
        raise ValueError(
            f"-I, -D, --cwd and --verify are for files in {' '.join(program.SUFFIXES)}"
        )
    profiling.check(args)
    files.check_targets([("--trace", args.trace)], map(Path, args.sources))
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
            status = program.run(args, session.device(Chip()), session.show_error)
        else:
            if args.arithmetic:  # The script's arrays stand for the chip's memory.
                stack.enter_context(poisoned_allocations())
            status = script.run(args.program, args.arguments)
    if status == CLEAN and session.failed:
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
