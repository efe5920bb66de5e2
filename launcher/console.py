"""What the commands print: one-line errors, JSON and progress bars."""

import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from errno import EFBIG, ENOMEM
from typing import Any

from mcore.findings import KernelError

_OURS = {"mcore", "kernels", "launcher", "__main__"}
_REFUSALS = ValueError, TypeError, OSError, MemoryError, ImportError


def explain(error: Exception) -> str:
    """One line for bad input or for a fault in the user's host code. Any other is raised again."""
    theirs = [
        f"{frame.f_code.co_filename}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if _is_users(frame.f_globals)
    ]
    text = " ".join(str(error).split())
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError) or getattr(error, "errno", 0) in (ENOMEM, EFBIG):
        from mcore.runtime.system import limits

        limit = limits.in_force(*["-f"] if getattr(error, "errno", 0) == EFBIG else ["-v", "-d"])
        text = (text or "out of memory").removesuffix(limit) + limit
    if (cpp := sys.modules.get("mcore.cpp")) and isinstance(error, cpp.BuildError):
        print(error.output, file=sys.stderr, end="")
        return str(error.args[0])
    if isinstance(error, KernelError):
        return str(error)
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
    if theirs:
        return f"{theirs[-1]}: {type(error).__name__}: {text}"
    if not isinstance(error, _REFUSALS):
        raise error
    return text or type(error).__name__


def _is_users(space: dict[str, Any]) -> bool:
    package = str(space.get("__name__")).partition(".")[0]
    installed = "-packages/" in str(space.get("__file__"))
    return not (installed or package in _OURS or package in sys.stdlib_module_names)


def print_json(value: dict[str, Any]) -> None:
    import json

    def plain(item: Any) -> Any:
        return item.as_json() if hasattr(item, "as_json") else str(item)

    print(json.dumps(value, indent=2, default=plain))


def stdout_reserved(reserved: bool) -> AbstractContextManager[object]:
    """For `--json`: what operators and kernels print inside the block goes to standard error."""
    return redirect_stdout(sys.stderr) if reserved else nullcontext()


@contextmanager
def reader_may_leave() -> Iterator[None]:
    """For printing before files are saved, which a reader such as `head` must not prevent."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        discard_stdout()


def discard_stdout() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_above_bar(text: str) -> None:
    tqdm = sys.modules.get("tqdm")
    with tqdm.tqdm.external_write_mode() if tqdm else nullcontext():
        print(text, flush=True)


@contextmanager
def progress(unit: str, label: str = "") -> Iterator[Callable[..., None]]:
    """A function of (done, total, remark) that draws a bar on a terminal, once it is called."""
    bar: Any = None

    def show(done: int, total: int | None, remark: str = "") -> None:
        nonlocal bar
        if not sys.stderr.isatty():
            return
        if bar is None:
            from tqdm import tqdm

            bar = tqdm(desc=label, unit=unit, initial=done, total=total, leave=False, miniters=0)
        bar.total = total
        bar.set_postfix_str(remark, refresh=False)
        bar.update(done - bar.n)

    try:
        yield show
    finally:
        if bar is not None:
            bar.close()
