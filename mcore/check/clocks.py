"""Happens-before among the pipes of one core, as vector clocks.

Time is the position in the trace, counted from 1. Lane `p` of a clock says that pipe `p` has
finished all its steps up to that position.
"""

from mcore.arch import Pipe
from mcore.check.loop_skipping import Move

Clock = tuple[int, ...]

PIPES = len(Pipe)
_S = Pipe.S


def wait_component(pipe: int) -> int:
    """The lane that counts the cross-core waits which stall only `pipe`, as the 950's may."""
    return PIPES + pipe


def raised(clock: Clock, lane: int, time: int) -> Clock:
    return clock if clock[lane] >= time else (*clock[:lane], time, *clock[lane + 1 :])


def _join(first: Clock, second: Clock) -> Clock:
    return tuple(map(max, first, second))


def _join_pipes(first: Clock, second: Clock) -> Clock:
    """`_join` for the usual width. Written out, it is five times quicker."""
    a, b, c, d, e, f, g = first
    s, t, u, v, w, x, y = second
    return (
        a if a > s else s,
        b if b > t else t,
        c if c > u else u,
        d if d > v else v,
        e if e > w else w,
        f if f > x else x,
        g if g > y else y,
    )


class PipeClocks:
    """For each pipe, the work that is certain to finish before its next instruction starts."""

    def __init__(self, lanes: int) -> None:
        self.known: list[Clock] = [(0,) * lanes] * PIPES
        self.issued = [0] * lanes
        self._join = _join_pipes if lanes == PIPES else _join

    def finished(self, pipe: int) -> Clock:
        """What a flag set on `pipe` announces: it fires after all earlier work of that pipe."""
        clock = list(self.known[pipe])
        clock[pipe] = self.issued[pipe]
        return tuple(clock)

    def learn(self, pipe: int, clock: Clock) -> None:
        """Stall `pipe` until the work in `clock` is done."""
        known, join = self.known, self._join
        if pipe != _S:
            known[pipe] = join(known[pipe], clock)
            return
        # The scalar unit issues every later instruction, so they all wait with it.
        known[:] = [join(old, clock) for old in known]

    def barrier(self, pipe: int) -> None:
        self.known[pipe] = self.finished(pipe)

    def drain(self) -> None:
        self.known[:] = [tuple(self.issued)] * PIPES

    def retime(self, move: Move) -> None:
        self.known[:] = [tuple(move(clock)) for clock in self.known]
        self.issued[:] = move(self.issued)
