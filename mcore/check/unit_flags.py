"""Checks of the unit flags of L0C: waits that never end, and flags that are left set."""

from mcore.arch import Pipe
from mcore.check.clocks import Clock, PipeClocks, raised
from mcore.check.loop_skipping import Move
from mcore.check.pairing import FLIP, FRACTAL_BYTES, UnitFlags
from mcore.findings import Finding
from mcore.trace import Step


class UnitFlagChecker:
    """Passes clocks between M and FIX as unit flags order them, and reports what does not pair."""

    def __init__(self, clocks: PipeClocks, steps: list[Step]) -> None:
        self._clocks = clocks
        self._flags: UnitFlags[tuple[Clock, Clock]] = UnitFlags(steps)
        """A flip's payload is its pipe's clock before the instruction, and after it."""
        self._surplus = 0
        """How many more fractals were marked full than empty."""
        self._stall: tuple[Step, int, list[Step]] | None = None
        """The first step that was blocked, the fractals that blocked it, and what flipped those."""
        self._released_later = False
        """Whether a later instruction of the other pipe flipped any of the stall's fractals."""

    def clear(self) -> None:
        """Mark all of L0C as empty."""
        self._surplus -= self._flags.full.bit_count()
        self._flags.clear()

    def work(self, step: Step, time: int) -> None:
        """Wait for an instruction's fractals, then flip them if its `unit_flag` says so."""
        flags, pipe = self._flags, step.pipe
        if (blocking := flags.blocking(step)) and not self._stall:
            self._stall = step, blocking, [f.step for f in flags.pending if f.fractals & blocking]
        for flip in flags.wait(step):
            # Waiting for a part of its fractals does not show that an instruction is over.
            before, after = flip.payload
            self._clocks.learn(pipe, before if flip.fractals else after)
        if step.unit_flag == FLIP:
            before, fractals = self._clocks.finished(pipe), flags.fractals[step]
            flags.flip(step, (before, raised(before, pipe, time)))
            self._surplus += fractals.bit_count() * (1 if pipe == Pipe.M else -1)
            if self._stall and self._stall[0].pipe != pipe and self._stall[1] & fractals:
                self._released_later = True

    def retime(self, move: Move) -> object:
        flags = self._flags.retime(lambda clocks: (tuple(move(clocks[0])), tuple(move(clocks[1]))))
        return flags, self._surplus, self._stall, self._released_later

    def findings(self, complete: bool) -> list[Finding]:
        if not complete:
            return []
        if self._stall:
            return [self._stalled(*self._stall)]
        if not (full := self._flags.full):
            return []
        marks = (step for step, at in self._flags.fractals.items() if at & full)
        last = [step for step in marks if step.pipe == Pipe.M and step.unit_flag == FLIP][-1]
        return [
            Finding(
                "flag",
                "unit flags in L0C are still set when the kernel ends",
                (last.site("set"),),
                f"{_describe(full)}; an mmad of the next kernel would wait for them",
                "drain all that was computed with unit_flag=3, or clear the flags with "
                "set_fix_pipe_config(..., is_unit_flag=True)",
            )
        ]

    def _stalled(self, step: Step, fractals: int, causes: list[Step]) -> Finding:
        sites = step.site("wait"), *(cause.site("set") for cause in causes[-1:])
        state = "empty" if step.pipe == Pipe.M else "full"
        if self._released_later and not self._surplus:
            return Finding(
                "unsupported",
                f"{step.name} waits for unit flags that only a later instruction marks {state}",
                sites,
                "instructions run in program order here, so none can overtake the wait",
                "issue each fixpipe after its mmad, and before the next mmad on the same bytes",
                fatal=True,
            )
        return Finding(
            "deadlock",
            f"{step.pipe.name} waits for ever for unit flags to mark L0C as {state}",
            sites,
            _describe(fractals),
            "give unit_flag=2 to every mmad of a sum but the last, and 3 to the last mmad and to "
            "the last fixpipe that reads each part",
            fatal=True,
        )


def _describe(fractals: int) -> str:
    first = (fractals & -fractals).bit_length() - 1
    return f"{fractals.bit_count()} of the fractals from byte {first * FRACTAL_BYTES} of L0C on"
