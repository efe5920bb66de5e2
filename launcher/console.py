"""What the commands print: one-line errors, JSON and progress bars."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from errno import EFBIG, ENOMEM
from typing import Any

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
        from mcore.runtime import limits

        limit = limits.in_force(*["-f"] if getattr(error, "errno", 0) == EFBIG else ["-v", "-d"])
        text = (text or "out of memory").removesuffix(limit) + limit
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

    print(json.dumps(value, indent=2, default=str))


def stdout_reserved(reserved: bool) -> AbstractContextManager[object]:
    """For `--json`: what operators and kernels print inside the block goes to standard error."""
    return redirect_stdout(sys.stderr) if reserved else nullcontext()


@contextmanager
def progress(unit: str, label: str = "") -> Iterator[Callable[[int, int | None], None]]:
    """A function of (done, total) that draws a bar on a terminal, from its first call on."""
    bar: Any = None

    def show(done: int, total: int | None) -> None:
        nonlocal bar
        if not sys.stderr.isatty():
            return
        if bar is None:
            from tqdm import tqdm

            bar = tqdm(desc=label, unit=unit, initial=done, total=total, leave=False, miniters=0)
        bar.total = total
        bar.update(done - bar.n)

    try:
        yield show
    finally:
        if bar is not None:
            bar.close()
