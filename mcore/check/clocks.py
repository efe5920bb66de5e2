"""Happens-before among the pipes of one core, as vector clocks.

Time is the position in the trace, counted from 1. Lane `p` of a clock says that pipe `p` has
finished all its steps up to that position.
"""

from mcore.trace import Pipe

Clock = tuple[int, ...]

PIPES = len(Pipe)
_S = Pipe.S


def taken_lane(pipe: int) -> int:
    """The lane that counts the cross-core waits which stall only `pipe`, as the 950's may."""
    return PIPES + pipe


def raised(clock: Clock, lane: int, time: int) -> Clock:
    return clock if clock[lane] >= time else (*clock[:lane], time, *clock[lane + 1 :])


class PipeClocks:
    """For each pipe, the work that is certain to finish before its next instruction starts."""

    def __init__(self, lanes: int) -> None:
        self.known: list[Clock] = [(0,) * lanes] * PIPES
        self.issued = [0] * lanes

    def finished(self, pipe: int) -> Clock:
        """What a flag set on `pipe` announces: it fires after all earlier work of that pipe."""
        return raised(self.known[pipe], pipe, self.issued[pipe])

    def learn(self, pipe: int, clock: Clock) -> None:
        """Stall `pipe` until the work in `clock` is done."""
        known = self.known
        if pipe != _S:
            known[pipe] = tuple(map(max, known[pipe], clock))
            return
        # The scalar unit issues every later instruction, so they all wait with it.
        known[:] = [tuple(map(max, old, clock)) for old in known]

    def barrier(self, pipe: int) -> None:
        self.known[pipe] = self.finished(pipe)

    def drain(self) -> None:
        self.known[:] = [tuple(self.issued)] * PIPES
