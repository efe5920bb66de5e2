"""pdb for a core's process, on the user's terminal and showing only the kernel's frames."""

import os
import pdb
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType, TracebackType
from typing import Any

import numpy as np

from mcore.core.core import Core
from mcore.core.stack import is_library, outwards
from mcore.findings import Fault, Stack
from mcore.region import Array, Region
from mcore.trace import Kind, Step

Hold = Callable[[], AbstractContextManager[None]]
"""Makes a context in which the other cores and the launch's time-out stand still."""

_NOT_STEPPED_INTO = {"mcore", "numpy", "numkong", *sys.stdlib_module_names}


def stand_in_frames(stack: Stack, names: dict[str, Any], then: Callable[[FrameType], None]) -> None:
    """Call `then` in Python frames that have the files, lines and functions of a C++ stack."""

    def enter(depth: int, frame: FrameType | None) -> None:
        if depth < 0 and frame:
            return then(frame)
        file, line, function = stack[depth][:3]
        code = compile("\n" * (line - 1) + "__call__()", file, "exec").replace(co_name=function)
        exec(code, {"__call__": lambda: enter(depth - 1, sys._getframe(1))}, dict(names))

    enter(len(stack) - 1, None)


def operands(core: Core) -> dict[str, Any]:
    """What pdb can show of a C++ kernel: its memories, and the latest instruction's operands."""
    memories = {name: np.frombuffer(each, np.uint8) for name, each in core.buffers.bytes.items()}
    step = next((s for s in core.steps[-1:] if s.kind is Kind.WORK), Step(Kind.WORK))
    core.l0c_sums.settle(0, core.chip.l0c_bytes)

    def values(region: Region) -> Array:
        result = np.zeros(region.shape, region.dtype)
        if region.memory == "GM":
            region.load(core.gm, result, core.addresses[-1])
        else:
            region.load(memories[region.memory], result)
        return result

    return memories | {"reads": [*map(values, step.reads)], "writes": [*map(values, step.writes)]}


class KernelPdb(pdb.Pdb):
    """A worker's pdb. It points the standard descriptors at the terminal for good, for readline."""

    def __init__(self, terminal: int, core: str, root: FrameType | None, hold: Hold) -> None:
        for descriptor in range(3):
            os.dup2(terminal, descriptor)
        self._streams = [os.fdopen(0, "r"), os.fdopen(1, "w", 1), os.fdopen(2, "w", 1)]
        self._root, self._hold = root, hold
        with self._on_terminal():
            super().__init__(nosigint=True)
        self.prompt = f"({core}) "

    def stop_in(self, frame: FrameType, reason: str) -> None:
        """Prompt in a frame of the running kernel, which may then be stepped."""
        sys.settrace(None)
        self.reset()
        self.botframe = self._root
        for each, _ in outwards(frame, self._root):
            each.f_trace = self.trace_dispatch
        self._prompt(frame, None, reason)
        sys.settrace(self.trace_dispatch)

    def examine(self, traceback: TracebackType | None, reason: str) -> None:
        """Prompt in the frames that an exception has left."""
        sys.settrace(None)
        self.reset()
        self._prompt(None, traceback, reason)

    def interaction(self, frame: FrameType | None, traceback: Any) -> None:
        self._prompt(frame, traceback, "")

    def _prompt(self, frame: FrameType | None, traceback: Any, reason: str) -> None:
        with self._hold(), self._on_terminal():
            if reason:
                print(reason)
            super().interaction(frame, traceback)
        if self.quitting and frame:
            raise Fault("crash", "the launch was quit from the debugger")

    @contextmanager
    def _on_terminal(self) -> Iterator[None]:
        usual = sys.stdin, sys.stdout, sys.stderr
        sys.stdin, sys.stdout, sys.stderr = self._streams
        on_interrupt = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, on_interrupt)
            sys.stdin, sys.stdout, sys.stderr = usual

    def get_stack(self, f: FrameType | None, t: TracebackType | None) -> tuple[Any, int]:
        stack = [entry for entry in super().get_stack(f, t)[0] if not is_library(entry[0])]
        return stack, len(stack) - 1

    def stop_here(self, frame: FrameType) -> bool:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        foreign = package in _NOT_STEPPED_INTO or package.startswith("namedtuple_")
        return not (foreign or is_library(frame)) and super().stop_here(frame)
