"""C++ code on a core: each of its calls lands in the function that a Python kernel would call."""

import ctypes
import sys
from collections.abc import Sequence
from pkgutil import resolve_name
from types import FrameType
from typing import Any, NamedTuple

from mcore.core.core import Core, running
from mcore.core.memory import Argument
from mcore.cpp.bridge.library import Library, dynamic_words, run, tables_name
from mcore.cpp.bridge.messages import UNSET, Decoder, return_addresses
from mcore.cpp.bridge.raw_accesses import start_of
from mcore.cpp.bridge.simt import Threads
from mcore.cpp.bridge.windows import Window, address_space
from mcore.cpp.protocol.jobs import Job, Server
from mcore.cpp.protocol.messages import NumberKind
from mcore.findings import Site
from mcore.grid import AIC, AIV
from mcore.runtime.workers.process import INTERRUPT

_MAX_DECODED = 50_000
_TAPED_SERVICES = {"item", "flag", "confine", "ub_start", "ub_bytes", "ub_window"}
_TAPED_SERVICES |= {"touch_gm", "copy_from_gm", "read_tiling", "grant", "progressed"}
"""After any other, C++ may touch memory unseen. These say what they read, or read nothing."""


class Call(NamedTuple):
    """What every core of a launch is to run."""

    body: int
    """The address of a C++ function, which takes the address of a copy of `data`."""
    data: bytes
    windows: Sequence[Window]
    tiling_key: int
    host_stack: int = 0
    reads_host: bool = False


def run_on_core(library: Library, call: Call) -> None:
    """Make the call as the running core's block."""
    core = running.core
    key = Bridge, library
    bridge = core.interned.get(key) or core.interned.setdefault(key, Bridge(core, library))
    bridge.run(call)


class Bridge(Threads):
    """Serves one library's messages on one core. It lasts as long as the core's plans."""

    def __init__(self, core: Core, library: Library) -> None:
        super().__init__(core)
        self._library = library
        self._job = job = Job(interrupt=INTERRUPT, on_core=True, core_type=core.kind == AIV)
        job.gm, job.gm_bytes = start_of(core.taped.gm), len(core.taped.gm)
        job.library, job.library_bytes = library.extent.start, len(library.extent)
        job.tables, job.tables_bytes = library.tables_address, library.tables.size
        address_space().describe(job)
        self._decoder = Decoder(dynamic_words(), self)
        self._decoded: dict[bytes, tuple[Any, ...]] = {}
        self._given: Sequence[Window] = ()
        self._allocations = self._decoder.allocations
        job.grants = self._may_grant()

    def run(self, call: Call) -> None:
        core, job = self._core, self._job
        address_space().map_only(job.gm, call.windows, writable=not core.taping)
        if call.windows != self._given:
            self._given, self._windows = call.windows, {w.argument(): w for w in call.windows}
            live = {w.granules.start: each for each, w in self._windows.items() if not w.freed_at}
            self._live = live | {-1: UNSET}
            if self._library.tables.size:
                named = {window.name: window.address for window in call.windows}
                # One library for both kinds of core has its arrays under either name.
                places = (named.get(tables_name(kind)) for kind in (core.kind, AIC, AIV))
                job.tables_window = next(filter(None, places))
        self._decoder.objects.clear()
        self._decoder.addressed.clear()
        job.server, job.body, job.tiling_key = self._serve(), call.body, call.tiling_key
        job.data, job.data_bytes = call.data, len(call.data)
        job.host_stack, job.reads_host = call.host_stack, call.reads_host
        job.block = core.index // (core.grid.vectors_per_block if core.kind == AIV else 1)
        job.blocks = core.grid.blocks
        self._library.reset_variables()
        self._begin()
        try:
            with self._running_threads():
                run(job)
        finally:
            self._log.finish()

    def _serve(self) -> Server:
        """One frame makes all the calls, so the core never has to work out who the caller is."""
        core, known, decoder, answer = self._core, self._decoded, self._decoder, None
        words, live = decoder.dynamic[NumberKind.SIGNED], self._live
        waiting = self._log.waiting
        while True:
            message = yield answer
            if waiting[0]:
                self._log.take_in()
            try:
                decoded = known[message]
            except KeyError:
                decoded = self._decode(message, sys._getframe())
            function, args, dynamic, pointers, encode, core.foreign_stack, core.plans = decoded
            if dynamic:
                for at, table, index in dynamic:
                    args[at] = table[index]
            if pointers:
                for pointer, index in pointers:
                    pointer.address = words[index]
                    try:
                        pointer.argument = live[words[index + 1]]
                    except KeyError:
                        pointer.argument = self._dangling(words[index + 1], words[index])
            answer = function(*args)
            if encode:
                answer = encode(getattr(answer, "key", answer))

    def _dangling(self, number: int, address: int) -> Argument:
        """Report a use after free. The heap holds freed memory back, so the call can go ahead."""
        window = next(each for each in self._given if each.granules.start == number)
        argument = window.argument()
        if window.freed_at and argument.start <= address < argument.end:
            use, free = self._core.stack(), window.freed_at
            self._core.report(
                "out-of-bounds",
                f"the GM of argument {argument.name} is used after the program freed it",
                sites=(Site(use, action="use"), Site(free, action="free")),
                help="free it after the last launch that uses it",
            )
        return argument

    def _decode(self, message: bytes, frame: FrameType) -> tuple[Any, ...]:
        """The fields of a `DecodedMessage`, then its call stack and the plans made there."""
        core = self._core
        core.foreign_stack = stack = self._library.stack(return_addresses(message))
        core.enter(frame)
        if len(self._decoded) > _MAX_DECODED:
            self._decoded.clear()
        decoded = self._decoder.decode(message)
        is_service = getattr(decoded.function, "__self__", None) is self
        if is_service and decoded.function.__name__ not in _TAPED_SERVICES:
            core.end_recording(f"the service {decoded.function.__name__}")
        return self._decoded.setdefault(message, (*decoded, stack, core.plans))

    def print(self, text: int) -> None:
        sys.stdout.write(ctypes.string_at(text).decode(errors="replace"))

    def item(self, index: int, function: str, *args: Any) -> Any:
        return resolve_name(function)(*args)[index]
