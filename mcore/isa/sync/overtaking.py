"""Cross-core waits that stall only one pipe, while the program goes on with the others.

Instructions execute in program order, so a core normally stops at such a wait. Only if no core can
run is it let past. The wait then leaves the trace, and is made just before its pipe's next step.
To the pipe that is the same program, so the checker and the timing model need know nothing of it.
"""

from mcore.arch import Pipe
from mcore.core.block_local import BlockLocal
from mcore.core.core import Core, running
from mcore.core.partners import take_in
from mcore.core.spins import WORK_BEHIND, Stuck
from mcore.trace import Kind, Step


class _Overtaken:
    """Observes a core for the steps that its outstanding waits hold back."""

    def __init__(self) -> None:
        self._core = running.core
        self._waits: list[Step] = []

    def add(self, wait: Step) -> None:
        if not self._waits:
            self._core.observe(self._on_step)
            self._core.at_end.append(self._finish)
        self._waits.append(wait)

    def _on_step(self, step: Step) -> None:
        pipe = step.target if step.kind is Kind.WAIT else step.pipe
        # Waits for one flag take from its counter in their order.
        flag = step.flag if step.kind is Kind.CROSS_WAIT else None
        drains = step.kind is Kind.DRAIN
        while due := [w for w in self._waits if drains or w.pipe is pipe or w.flag == flag]:
            steps = self._core.steps
            steps.pop()
            # A native function is announced once it has run, which was then too early.
            too_late = bool(self._core.foreign_stack and (step.passes or step.thread_role))
            self._make(due[0], "" if drains or pipe is Pipe.S else WORK_BEHIND, too_late)
            steps.append(step)

    def _finish(self) -> None:
        while self._waits:
            self._make(self._waits[0], "")

    def _make(self, wait: Step, doubt: str, too_late: bool = False) -> None:
        core = self._core
        self._waits.remove(wait)
        if not self._waits:
            core.unobserve(self._on_step)
        core.steps.append(wait)
        try:
            if too_late:
                raise Stuck("waiting for a cross-core flag")
            core.fabric.wait_flag(wait.flag)
        except Stuck as stuck:
            core.foreign_stack = wait.stack
            raise Stuck(f"{stuck}{doubt}") from None
        take_in(core)


_overtaken = BlockLocal(_Overtaken)


def overtake(core: Core) -> None:
    """Go on past the wait that the core has just announced."""
    core.end_recording("a wait that is overtaken")
    _overtaken.get().add(core.steps.pop())
