"""A worker's side of debugging: `breakpoint()`, and stopping where a rerun meets a finding."""

import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from mcore.core.core import running
from mcore.core.stack import is_library, outwards
from mcore.findings import Fault, name_cores
from mcore.grid import AIC, CoreId, Grid
from mcore.runtime.workers.messages import Request, Stop
from mcore.trace import Step

if TYPE_CHECKING:
    from mcore.runtime.workers.terminal import KernelPdb

TERMINAL = "/dev/tty"


class Debugger:
    """Decides where a worker stops. `ask(topic, *content)` returns the host's reply."""

    launch: Request

    def __init__(self, ask: Callable[..., Any]) -> None:
        self._ask = ask
        self.session: KernelPdb | None = None
        """The open pdb. The user may change anything from it, so its worker is not used again."""

    @property
    def pending(self) -> Stop | None:
        """The rerun's stop, if it is on the running core and has not been reached yet."""
        stop = self.launch.stop
        return stop if stop and stop.actor == running.core.actor and not self.session else None

    @property
    def silent(self) -> bool:
        """Whether this is a rerun, whose output and breakpoints the user has already seen."""
        return self.launch.muted and not self.session

    def breakpoint(self, *_: object, header: str = "", **__: object) -> None:
        """What the built-in `breakpoint` calls. Only one core of a launch ever stops."""
        core = running.core
        core.end_recording("a breakpoint")
        if self.silent or os.environ.get("PYTHONBREAKPOINT") == "0":
            return
        chosen, grid = self.launch.debug_core, core.grid
        if chosen is None or chosen == grid.core(core.actor):
            if self._claim():
                self.stop(header)
        elif not _takes_part(chosen, grid) and self._claim():
            cores = list(map(grid.core, range(grid.actors)))
            reason = f"the debug core is {chosen}, and this launch has only {name_cores(cores)}"
            print(f"breakpoint() is skipped: {reason}", file=sys.stderr)

    def stop(self, reason: str) -> None:
        core = running.core
        if core.foreign_stack:
            from mcore.runtime.workers.terminal import operands, stand_in_frames

            prompt = partial(self._open().stop_in, reason=reason)
            return stand_in_frames(core.foreign_stack, operands(core), prompt)
        frames = (frame for frame, _ in outwards(sys._getframe(), core.root))
        # A leak is found after the kernel has returned, but its last frame is still there.
        frame = next((frame for frame in frames if not is_library(frame)), core.frame)
        if frame and not is_library(frame):
            self._open().stop_in(frame, reason)

    def on_step(self, step: Step) -> None:
        """Observes a core in a rerun, and stops it at the `Stop`'s time."""
        if (stop := self.pending) and 0 < stop.time <= len(running.core.steps):
            self.stop(stop.report)

    def on_finding(self) -> None:
        if (stop := self.pending) and stop.finding in running.core.findings:
            self.stop(stop.report)

    def after_exception(self, error: BaseException) -> None:
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        if (stop := self.pending) and running.core.foreign_stack:
            with suppress(Fault):  # The launch has failed already, so `quit` adds nothing.
                self.stop(stop.report)
        elif stop and not all(map(is_library, frames)):
            self._open().examine(error.__traceback__, stop.report)

    def _claim(self) -> bool:
        """Ask the host whether this core is the one that may stop in this launch."""
        return bool(self._ask("claim", running.core.actor))

    def _open(self) -> "KernelPdb":
        if not self.session:
            from mcore.runtime.workers.terminal import KernelPdb

            try:
                terminal = os.open(TERMINAL, os.O_RDWR)
            except OSError:
                fix = "run from a terminal, or skip breakpoints with PYTHONBREAKPOINT=0"
                raise Fault("crash", "the debugger has no terminal to use", help=fix) from None
            core = running.core
            name = str(core.grid.core(core.actor))
            self.session = KernelPdb(terminal, name, core.root, self._holding)
        return self.session

    @contextmanager
    def _holding(self) -> Iterator[None]:
        self._ask("hold")
        try:
            yield
        finally:
            self._ask("flush")


def _takes_part(core: CoreId, grid: Grid) -> bool:
    return core.number < (grid.cubes if core.kind == AIC else grid.actors - grid.cubes)
