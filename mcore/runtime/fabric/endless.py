"""When a launch is taken to be in an endless loop.

Each worker publishes the length of its trace on a timer, so that no step pays for being counted.
"""

from collections.abc import Sequence
from contextlib import suppress

from mcore.runtime.fabric.shared import SharedFabric

MAX_STEPS = 30_000_000
SPIN_SHARE = 100
"""A spin that no core can end is a deadlock after a hundredth as many accesses."""
_ACCESSES_PER_BYTE = 8
"""Scalar loops make a step of each element, so accesses get this many more for each byte of GM."""
FOLDED_PER_STEP = 32
"""This many folded accesses count as one, since they take about as long and leave no trace."""
IDLE_SECONDS = 30
"""Time in which the workers only wait for a processor does not count."""
PUBLISH_SECONDS = 0.05
"""The CPU time between a worker's reports."""


class Watchdog:
    """Tells the host when to stop a run, whose arguments hold `gm_bytes`."""

    def __init__(
        self, fabric: SharedFabric, pids: Sequence[int], max_steps: int, gm_bytes: int, timed: bool
    ) -> None:
        self._fabric, self._pids, self._timed = fabric, pids, timed
        self._max_steps, self._max_accesses = max_steps, max_steps + _ACCESSES_PER_BYTE * gm_bytes
        self._progress: object = None
        self._idle_seconds = 0.0
        self._cpu_seconds: float | None = None
        """What the workers had used at the last check, if the run was idle then."""
        self.exceeded: tuple[str, str] | None = None
        """Why the run had to stop, and the help for that."""

    def check(self, seconds: float) -> bool:
        """Whether the run must stop. `seconds` have passed since the last check."""
        self.exceeded = self._excess(seconds)
        return bool(self.exceeded)

    def _excess(self, seconds: float) -> tuple[str, str] | None:
        steps, accesses = self._fabric.progress
        fix = "if the loop does end, raise the limit with Device(max_steps=...) or --max-steps"
        if steps - accesses > self._max_steps:
            return f"was stopped at the limit of {self._max_steps:,} steps", fix
        if accesses > self._max_accesses:
            return f"was stopped at its limit of {self._max_accesses:,} loads and stores", fix
        progress = steps, self._fabric.blocks_done
        if progress == self._progress:
            self._idle_seconds += self._time_given(seconds)
        else:
            self._progress, self._idle_seconds, self._cpu_seconds = progress, 0, None
        if self._idle_seconds > IDLE_SECONDS and not self._timed:
            fix = "if the loop does end, give the launch a time-out of its own"
            return f"was stopped after {IDLE_SECONDS} s in which no core issued an instruction", fix
        return None

    def _time_given(self, seconds: float) -> float:
        """How much of the last `seconds` the workers have spent running, or all asleep."""
        import psutil

        used, runnable = 0.0, False
        for pid in self._pids:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                used += sum(process.cpu_times()[:2])
                runnable |= process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
        before, self._cpu_seconds = self._cpu_seconds, used
        if not runnable:
            return seconds
        return 0 if before is None else min(max(used - before, 0), seconds)
