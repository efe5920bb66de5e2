"""Unit flags: a full-or-empty bit for each fractal of L0C, which orders M and FIX without events.

An mmad waits until its fractals are empty, and with `unit_flag` 3 marks them full. A fixpipe waits
until they are full, and with 3 marks them empty. A set of fractals is the bits of an integer.
"""

from dataclasses import dataclass
from functools import reduce
from operator import or_

from mcore.arch import Pipe
from mcore.check.clocks import Clock, PipeClocks, raised
from mcore.check.loop_skipping import Move
from mcore.findings import Finding
from mcore.trace import Step

_FRACTAL_BYTES = 1024
_FLIPS = 3


@dataclass
class _Flip:
    """An instruction that changed bits for which the other pipe has not yet waited."""

    step: Step
    fractals: int
    before: Clock
    after: Clock


class UnitFlags:
    def __init__(self, clocks: PipeClocks) -> None:
        self._clocks = clocks
        self._full = 0
        self._flips: list[_Flip] = []
        self._fractals: dict[Step, int] = {}
        self._surplus = 0
        """How many more fractals were marked full than empty."""
        self._stall: tuple[Step, int, list[Step]] | None = None
        self._released_later = False

    def clear(self) -> None:
        """Mark all of L0C as empty."""
        self._surplus -= self._full.bit_count()
        self._full, self._flips = 0, []

    def work(self, step: Step, time: int) -> None:
        """Wait for an instruction's fractals, then flip them if it says so."""
        if step not in self._fractals:
            self._fractals[step] = _fractals_of(step)
        fractals, fills, pipe = self._fractals[step], step.pipe == Pipe.M, step.pipe
        wrong = fractals & (self._full if fills else ~self._full)
        if wrong and not self._stall:
            self._stall = step, wrong, [f.step for f in self._flips if f.fractals & wrong]
        for flip in self._flips:
            if flip.step.pipe != pipe and flip.fractals & fractals:
                # Waiting for a part of its fractals does not show that an instruction is over.
                flip.fractals &= ~fractals
                self._clocks.learn(pipe, flip.before if flip.fractals else flip.after)
            elif wrong & flip.fractals:
                flip.fractals &= ~wrong
        self._flips = [flip for flip in self._flips if flip.fractals]
        if step.unit_flag == _FLIPS:
            before = self._clocks.finished(pipe)
            self._flips.append(_Flip(step, fractals, before, raised(before, pipe, time)))
            self._full = self._full | fractals if fills else self._full & ~fractals
            self._surplus += fractals.bit_count() * (1 if fills else -1)
            if self._stall and self._stall[0].pipe != pipe and self._stall[1] & fractals:
                self._released_later = True

    def retime(self, move: Move) -> object:
        for flip in self._flips:
            flip.before, flip.after = tuple(move(flip.before)), tuple(move(flip.after))
        flips = [(flip.step, flip.fractals) for flip in self._flips]
        return flips, self._full, self._surplus, self._stall, self._released_later

    def findings(self, complete: bool) -> list[Finding]:
        if not complete:
            return []
        if self._stall:
            return [self._stalled(*self._stall)]
        if not self._full:
            return []
        marks = (step for step, at in self._fractals.items() if at & self._full)
        last = [step for step in marks if step.pipe == Pipe.M and step.unit_flag == _FLIPS][-1]
        return [
            Finding(
                "flag",
                "unit flags in L0C are still set when the kernel ends",
                (last.site("set"),),
                f"{_describe(self._full)}; an mmad of the next kernel would wait for them",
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


def _fractals_of(step: Step) -> int:
    region = step.writes[0] if step.pipe == Pipe.M else step.reads[0]
    starts, lengths = region.runs()
    firsts, lasts = starts // _FRACTAL_BYTES, (starts + lengths - 1) // _FRACTAL_BYTES
    return reduce(
        or_, ((2 << hi) - (1 << lo) for lo, hi in zip(firsts.tolist(), lasts.tolist())), 0
    )


def _describe(fractals: int) -> str:
    first = (fractals & -fractals).bit_length() - 1
    return f"{fractals.bit_count()} of the fractals from byte {first * _FRACTAL_BYTES} of L0C on"
