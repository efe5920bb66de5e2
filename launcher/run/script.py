"""`run` for a script: as Python would run it, with mcore for `asc` and for torch's NPU."""

import argparse
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from launcher import CLEAN, FAILED, USAGE, options
from launcher.run import session
from mcore.asc.compat import imports
from mcore.core.stack import kernel_stack
from mcore.runtime.current import current_device


def add_options(parser: options.Parser) -> None:
    parser.add_argument_group("torch").add_argument(
        "--extension",
        dest="extensions",
        action="append",
        default=[],
        metavar="[NAME=]PATH",
        help="a setup.py, or a source or directory of the extension that the script imports",
    )


def parse_rest(args: argparse.Namespace) -> None:
    """Take our two options from among the script's words, where their values are what we expect."""
    words, args.arguments = list(args.arguments), []
    while words and words[0] != "--":
        option, joined, value = words[0].partition("=")
        value = value if joined else "".join(words[1:2])
        path = Path(os.path.expanduser(value))
        if option == "--operator" and (path / "op_host").is_dir():
            args.operators.append(value)
        elif option == "--extension" and value and _names_file(value):
            args.extensions.append(value)
        else:
            args.arguments.append(words.pop(0))
            continue
        del words[: 1 if joined else 2]
    args.arguments += words


def _names_file(value: str) -> bool:
    return any(os.path.exists(os.path.expanduser(v)) for v in (value, value.partition("=")[2]))


def attach_npu(
    args: argparse.Namespace, ours: session.Session, abort: Callable[[], NoReturn]
) -> None:
    """Build the operators and extensions, and give torch an NPU on which they run."""
    from mcore.cpp.aclnn.interface import Interface, loaded
    from mcore.cpp.extension import sources
    from mcore.cpp.extension.npu import Npu, prepare
    from mcore.cpp.toolchain.options import directories

    device, include = current_device(), directories(args.include)

    def interface() -> Interface:
        with device.current():
            return Interface(
                loaded(args.operators, device.chip, include, args.defines), device.chip
            )

    def completed(each: sources.Extension) -> sources.Extension:
        defines = [*each.defines, *args.defines]
        return each._replace(include=[*include, *each.include], defines=defines)

    extensions, setups = sources.named(args.extensions)
    prepared = prepare(device.chip, interface, list(map(completed, extensions)))
    npu = Npu(device, prepared, ours.show_error, abort)
    for extension in (each for setup in setups for each in sources.of_setup(setup)):
        npu.load(completed(extension))


def run(script: str, arguments: Sequence[str], ours: session.Session) -> int:
    if os.path.isdir(script):
        raise ValueError(f"{script} is a directory; give the script in it")
    imports.install()
    sys.argv = [script, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            ours.complain(str(stop.code))
        return CLEAN if not stop.code else USAGE if stop.code == USAGE else FAILED
    except Exception as error:
        entry = error.__traceback__
        while entry and entry.tb_frame.f_code.co_filename != script:
            entry = entry.tb_next
        if entry is None:
            if isinstance(error, SyntaxError) and not error.filename:
                raise ValueError(f"{script} is not UTF-8 text: {error.msg}") from None
            raise  # The file is not a Python script.
        if (cpp := sys.modules.get("mcore.cpp")) and isinstance(error, cpp.BuildError):
            raise
        if session.is_shown(error):
            torch = sys.modules.get("torch")
            calls = kernel_stack(reversed(list(traceback.walk_tb(entry))))
            hidden = session.__file__, *(torch.__path__ if torch else ())
            where = next(call for call in calls if not call.file.startswith(hidden))
            ours.complain(f"mcore: the launch at {where} failed")
        else:
            ours.complain("".join(traceback.format_exception(type(error), error, entry)).rstrip())
            if isinstance(error, ModuleNotFoundError) and "torch_npu" in sys.modules:
                advice = f"give its sources with --extension {error.name}=PATH"
                print(f"mcore: if {error.name} is a C++ extension, {advice}", file=sys.stderr)
        return FAILED
    return CLEAN
