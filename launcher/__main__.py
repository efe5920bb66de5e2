"""The entry point: it picks a command, and turns what stops one into a line and an exit status."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from launcher import CLEAN, COMMANDS, INTERRUPTED, USAGE
from launcher.console import discard_stdout, explain, print_json
from launcher.values import choice

_YOUNG_OBJECTS = 100_000
"""Imports make about this many objects, and none of them is garbage."""


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words == ["--version"]:  # Among other words it may be an operator's attribute.
        print("mcore", import_module("mcore").__version__)
        return CLEAN
    try:
        command = "op"
        if words and not words[0].startswith("-"):
            command = choice(words.pop(0), COMMANDS, "command", ", or start with --op NAME")
        status: int = import_module(f"launcher.{command}.command").main(words)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt as interrupt:
        message = "\n".join(["interrupted", *getattr(interrupt, "__notes__", ())])
        status = INTERRUPTED
    except BrokenPipeError:
        discard_stdout()
        return USAGE
    except Exception as error:
        message, status = f"error: {explain(error)}", USAGE
    print(f"mcore: {message}", file=sys.stderr)
    if "--json" in words:
        print_json({"ok": False, "error": message.removeprefix("error: ")})
    return status


def process() -> int:
    """`main` with the settings that suit a short process of its own."""
    # By default OpenBLAS's idle threads spin for a tenth of a second, on CPUs that cores need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # With young collections this rare, older garbage must not wait for ten of them.
    gc.set_threshold(_YOUNG_OBJECTS, 1, 1)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Users' names and sources may hold any character.
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(process())
