"""Happens-before among the pipes of one core, as vector clocks.

Time is the position in the trace, counted from 1. Component `p` of a clock says that pipe `p` has
finished all its steps up to that position.
"""

from mcore.arch import Pipe
from mcore.check.loop_skipping import Move

Clock = tuple[int, ...]

PIPES = len(Pipe)
_S = Pipe.S


def wait_component(pipe: int) -> int:
    """The component for the time of the last cross-core wait that stalled only `pipe` (950)."""
    return PIPES + pipe


def raised(clock: Clock, component: int, time: int) -> Clock:
    """`clock`, with one component raised to at least `time`."""
    return (
        clock if clock[component] >= time else (*clock[:component], time, *clock[component + 1 :])
    )


def _join(first: Clock, second: Clock) -> Clock:
    return tuple(map(max, first, second))


def _join_pipes(first: Clock, second: Clock) -> Clock:
    """`_join` for clocks with no wait components. Written out, it is five times quicker."""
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

    def __init__(self, width: int) -> None:
        self.known: list[Clock] = [(0,) * width] * PIPES
        self.issued = [0] * width
        """The time of the latest step of each component."""
        self._join = _join_pipes if width == PIPES else _join

    def finished(self, pipe: int) -> Clock:
        """The clock once `pipe` has finished its work so far. A flag set on it carries this."""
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
