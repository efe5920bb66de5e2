"""A built library in this process: running its code, and finding its source lines."""

import ctypes
import json
import shutil
import signal
import tempfile
from bisect import bisect_right
from collections.abc import Generator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from mcore.cpp.toolchain import build
from mcore.findings import NOWHERE, Fault, Frame, Stack

Server = Generator[Any, bytes, None]
"""Is sent each message of the C++ code, and yields the answer."""

_SIGNALS = {
    signal.SIGSEGV: "a segmentation fault",
    signal.SIGBUS: "a bus error",
    signal.SIGFPE: "an integer division by zero",
    signal.SIGILL: "an illegal instruction",
    signal.SIGABRT: "a call of abort",
}


class Job(ctypes.Structure):
    """`Job` of runtime.cpp."""

    _fields_ = (
        ("server", ctypes.py_object),
        *((name, ctypes.c_int64) for name in ("body", "data", "interrupt", "on_core", "core_type")),
        *((name, ctypes.c_int64) for name in ("block", "blocks", "gm", "gm_bytes")),
        ("arguments", ctypes.c_char_p),
        ("argument_count", ctypes.c_int64),
        ("tiling_key", ctypes.c_uint64),
    )


@cache
def _runtime() -> ctypes.PyDLL:
    """As a `PyDLL` it keeps the interpreter's lock, and raises what a server has raised."""
    return ctypes.PyDLL(str(build.runtime()))


def late_words() -> Any:
    return (ctypes.c_int64 * 64).in_dll(_runtime(), "mcore_late")


def run(job: Job) -> int:
    next(job.server)
    status: int = _runtime().mcore_run(ctypes.byref(job))
    return status


class Library:
    def __init__(self, directory: Path) -> None:
        _runtime()
        self._code = ctypes.CDLL(str(directory / "library.so"))
        rows = json.loads((directory / "lines.json").read_text())
        self._starts = [start for start, _ in rows]
        self._frames = [frame and Frame(*frame) for _, frame in rows]
        self._origin, self._data, end = (ctypes.c_int64 * 3).in_dll(self._code, "mcore_extent")
        self._size = end - self._data
        self._changed = False
        self._variables = ctypes.string_at(self._data, self._size)

    def address(self, symbol: str) -> int:
        return ctypes.addressof(ctypes.c_char.in_dll(self._code, symbol))

    def keep_variables(self) -> bool:
        """On the host: note the variables that every block starts with, and whether they differ."""
        before, self._variables = self._variables, ctypes.string_at(self._data, self._size)
        return before != self._variables

    def reset_variables(self) -> None:
        """On a core, before each block."""
        if self._changed:
            ctypes.memmove(self._data, self._variables, self._size)
        self._changed = True

    def stack(self, return_addresses: Sequence[int]) -> Stack:
        calls = (at - 1 - self._origin for at in return_addresses if self._origin < at < self._data)
        frames = (self._frames[bisect_right(self._starts, call) - 1] for call in calls)
        return tuple(filter(None, frames)) or NOWHERE


library = cache(Library)
_used: set[Path] = set()


def unused_library(directory: Path) -> Library:
    """One whose variables no code has changed. A file loads only once, so it may need a copy."""
    if directory not in _used:
        _used.add(directory)
        return Library(directory)
    with tempfile.TemporaryDirectory() as scratch:
        return Library(shutil.copytree(directory, Path(scratch, "copy")))


class Services:
    """What C++ code asks for by a bare name, on a core and on the host alike."""

    def fail(self, kind: str, text: int) -> None:
        raise Fault(kind, ctypes.string_at(text).decode(errors="replace"))

    def signalled(self, number: int, address: int) -> None:
        if number not in _SIGNALS:
            signal.raise_signal(number)
        where = f"at address {address:#x}" if number in (signal.SIGSEGV, signal.SIGBUS) else ""
        raise Fault(
            "crash", f"the C++ code ended with {_SIGNALS[signal.Signals(number)]}", detail=where
        )
