"""`run` for Ascend C: build the sources, run their `main` or their tests, and verify the result."""

import argparse
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from typing import TYPE_CHECKING

from launcher import CLEAN, FAILED, options
from launcher.run.session import Session
from mcore import Chip, KernelError

if TYPE_CHECKING:
    from mcore.cpp import CppOperator

SUFFIXES = ".asc", ".cpp", ".cc", ".cxx", ".cce"

NOT_CHECKED_WHEN_BARE = [
    "the bounds of the library's tensors and buffers",
    "the states of queues",
    "values that wrap in the library's own fields",
]


def add_options(parser: options.Parser) -> None:
    add = parser.add_argument_group("Ascend C").add_argument
    add("-I", dest="include", action="append", default=[], metavar="DIR", help="look for headers")
    add("-D", dest="defines", action="append", default=[], metavar="NAME[=VALUE]", help="a macro")
    add(
        "--operator",
        dest="operators",
        action="append",
        default=[],
        metavar="DIR",
        help="an operator project whose aclnn functions the program calls",
    )
    add("--bare", action="store_true", help="the sources bring their own kernel_operator.h")
    add("--zero-gm", action="store_true", help="aclrtMalloc gives zeros, which count as written")
    add("--cwd", metavar="DIR", help="where the program and --verify run")
    add("--verify", metavar="CMD", help="a shell command that checks what the program wrote")


def is_source(word: str) -> bool:
    return word.lower().endswith(SUFFIXES)


def parse_rest(parser: options.Parser, args: argparse.Namespace, argv: Sequence[str]) -> None:
    """As with a compiler, options and more sources may follow the first. `--` ends them."""
    rest = list(args.arguments)
    if argv[-len(rest) - 1] == "--":  # argparse has dropped it.
        rest.insert(0, "--")
    end = rest.index("--") if "--" in rest else len(rest)
    others = parser.parse_known_args(rest[:end], args)[1]
    for word in others:
        if re.match(r"--?[A-Za-z]", word):  # Passed on, a misspelt --verify would verify nothing.
            raise ValueError(f"run has no option {word}; put the program's own options after --")
    args.sources += filter(is_source, others)
    args.arguments = [word for word in others if not is_source(word)] + rest[end + 1 :]


def operators(args: argparse.Namespace) -> tuple[list["CppOperator"], Chip]:
    """The projects of --operator, and the chip: by default, one that the first is made for."""
    if not args.operators:
        return [], Chip()
    from mcore.cpp.aclnn.interface import loaded

    first = loaded(args.operators[:1], args.chip, args.include, args.defines)
    chip = first[0].chip
    return first + loaded(args.operators[1:], chip, args.include, args.defines), chip


def run(args: argparse.Namespace, session: Session) -> int:
    from mcore.cpp import Program

    directory = os.path.expanduser(args.cwd or ".")
    os.listdir(directory)  # A bad one is refused before the build.
    called, chip = operators(args)
    settings = {"include": args.include, "defines": args.defines, "device": session.device(chip)}
    program = Program(args.sources, operators=called, bare=args.bare, **settings)
    with chdir(directory), output_to(2 if args.json else 1):
        try:
            status = program.run(args.arguments, zero_gm=args.zero_gm)
        except KernelError as error:
            session.show_error(error)
            return FAILED
        what = "the program"
        if not status and args.verify:
            what = "the --verify command"
            status = subprocess.run(args.verify, shell=True).returncode
    if status:
        session.complain(f"mcore: {what} ended with status {status}")
    return FAILED if status else CLEAN


@contextmanager
def output_to(descriptor: int) -> Iterator[None]:
    """C++ code and child processes write to the descriptor, whatever `sys.stdout` is."""
    saved = os.dup(1)
    os.dup2(descriptor, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
