"""A built library in this process: running its code, and finding its source lines."""

import ctypes
import json
import pickle
import shutil
import signal
import tempfile
from array import array
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from mcore.cpp.bridge.windows import address_space
from mcore.cpp.protocol.grants import AccessLog, LogRecords
from mcore.cpp.protocol.jobs import Job, WatchedList
from mcore.cpp.protocol.messages import DynamicWords
from mcore.cpp.protocol.simt import ThreadId
from mcore.cpp.protocol.vector_unit import VectorUnit
from mcore.cpp.toolchain import build
from mcore.cpp.toolchain.kernels import Entry, Kernels
from mcore.cpp.toolchain.layout import Layout
from mcore.cpp.toolchain.subscripts import Subscripts
from mcore.findings import NOWHERE, Fault, Frame, Stack
from mcore.region import Array

_SIGNALS = {
    signal.SIGSEGV: "a segmentation fault",
    signal.SIGBUS: "a bus error",
    signal.SIGFPE: "an integer division by zero",
    signal.SIGILL: "an illegal instruction",
    signal.SIGABRT: "a call of abort",
}


@cache
def _runtime() -> ctypes.PyDLL:
    """runtime.cpp, as a `PyDLL`: a call keeps the GIL, and raises what the server has raised."""
    return ctypes.PyDLL(str(build.runtime()))


def dynamic_words() -> DynamicWords:
    return DynamicWords.in_dll(_runtime(), "mcore_dynamic")


def access_log() -> tuple[AccessLog, LogRecords]:
    return AccessLog.in_dll(_runtime(), "mcore_log"), LogRecords.in_dll(
        _runtime(), "mcore_log_records"
    )


def vector_unit() -> VectorUnit:
    return VectorUnit.in_dll(_runtime(), "mcore_vector_unit")


def running_thread() -> ThreadId:
    return ThreadId.in_dll(_runtime(), "mcore_thread")


def watched_list() -> WatchedList:
    return WatchedList.in_dll(_runtime(), "mcore_watched")


def run(job: Job) -> int:
    next(job.server)
    status: int = _runtime().mcore_run(ctypes.byref(job))
    return status


def reside(job: Job) -> None:
    """Serve the C++ code that Python itself calls, for as long as the process lasts."""
    _runtime().mcore_reside(ctypes.byref(job))


class Library:
    def __init__(self, directory: Path) -> None:
        _runtime()
        address_space()  # Cores must inherit it.
        self._code = ctypes.CDLL(str(directory / "library.so"))
        rows = json.loads((directory / "lines.json").read_text())
        self._starts = [start for start, _ in rows]
        self._frames = [frame and Frame(*frame) for _, frame in rows]
        self._origin, self._data, end = (ctypes.c_int64 * 3).in_dll(self._code, "mcore_extent")
        self.extent = range(self._origin, end)
        """The addresses of its code, constants and variables."""
        self._size = end - self._data
        self._changed = False
        self._calling: dict[int, frozenset[tuple[str, int]]] = {}
        self._kernels: Kernels = pickle.loads((directory / "kernels.pickle").read_bytes())
        self._variables = ctypes.string_at(self._data, self._size)
        tables = self._kernels.tables(self._data - self._origin)
        self.tables_address = self._origin + tables.start
        self.tables = np.frombuffer(ctypes.string_at(self.tables_address, len(tables)), np.uint8)
        """Its constant arrays. The chip has them in GM, so a `GlobalTensor` may point at one."""

    def address(self, symbol: str) -> int:
        return ctypes.addressof(ctypes.c_char.in_dll(self._code, symbol))

    def entry(self, *addresses: int) -> Entry:
        """The kernel that the functions at these addresses are, or lead to."""
        return self._kernels.entry(tuple(address - self._origin for address in addresses))

    def initial(self, layout: Layout) -> bytes:
        """The bytes of a value that is given no initialiser."""
        value = ctypes.create_string_buffer(layout.size * (layout.count or 1))
        if layout.initialiser:
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._origin + layout.initialiser)(value)
        return value.raw

    def is_function(self, address: int) -> bool:
        return address - self._origin in self._kernels.functions

    @property
    def subscripts(self) -> Subscripts:
        return self._kernels.subscripts

    def translated(self, data: bytes, host: "Library") -> bytes:
        """`data`, with this library's functions in place of those of the same source in `host`."""
        if host is self:
            return data
        theirs, ours = host._kernels.symbols, self._kernels.symbols
        moved = {
            host._origin + symbol.start: self._origin + ours[name].start
            for name, symbol in theirs.items()
            if name in ours and host._origin + symbol.start < host._data
        }
        whole = len(data) // 8 * 8
        words = array("Q", [moved.get(word, word) for word in array("Q", data[:whole])])
        return words.tobytes() + data[whole:]

    def follow(self, host: "Library") -> None:
        """Start every block with the values that the host gave to the variables of `host`."""
        variables, now = bytearray(self._variables), self.translated(host._variables, host)
        for name, theirs in host._kernels.symbols.items():
            ours, at = self._kernels.symbols.get(name), host._origin + theirs.start - host._data
            if ours and at >= 0 and len(ours) == len(theirs):
                to = self._origin + ours.start - self._data
                variables[to : to + len(ours)] = now[at : at + len(ours)]
        self._variables, self._changed = bytes(variables), True

    def keep_variables(self) -> bool:
        """On the host: note the variables that every block starts with, and whether they differ."""
        before, self._variables = self._variables, ctypes.string_at(self._data, self._size)
        return before != self._variables

    def reset_variables(self) -> None:
        """On a core, before each block: put back the variables that the host noted."""
        if self._changed:
            ctypes.memmove(self._data, self._variables, self._size)
        self._changed = True

    def instruction_lines(self, root: int) -> frozenset[tuple[str, int]]:
        """The author's lines that call an instruction, in all that a function leads to."""

        def own(place: int) -> Frame | None:
            frame = self._frames[bisect_right(self._starts, place) - 1]
            return None if not frame or frame.in_library else frame

        if root not in self._calling:
            calls = self._kernels.instruction_calls([root - self._origin], lambda at: bool(own(at)))
            self._calling[root] = frozenset(f[:2] for f in map(own, calls) if f)
        return self._calling[root]

    def stack(self, return_addresses: Sequence[int]) -> Stack:
        calls = (at - 1 - self._origin for at in return_addresses if self._origin < at < self._data)
        frames = (self._frames[bisect_right(self._starts, call) - 1] for call in calls)
        return tuple(filter(None, frames)) or NOWHERE


def tables(code: Mapping[str, Library]) -> dict[str, Array]:
    """The constant arrays of the library for each kind of core, as more arguments of a launch."""
    distinct = {each: kind for kind, each in code.items() if each.tables.size}
    return {tables_name(kind): each.tables for each, kind in distinct.items()}


def tables_name(kind: str) -> str:
    return f"(the constant arrays of the {kind} code)"


def instruction_lines(
    libraries: Mapping[str, Library], bodies: Mapping[str, int]
) -> frozenset[tuple[str, int]]:
    """Of a kernel that has a library, and a function in it, for each kind of core."""
    return frozenset().union(*(libraries[k].instruction_lines(at) for k, at in bodies.items()))


library = cache(Library)
_used: set[Path] = set()


def unused_library(directory: Path) -> Library:
    """A library with its initial variables. A file loads only once, so this may load a copy."""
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
