"""Analysing a trace without going through every turn of its steady loops.

A pass only copies and compares times, so it cannot tell one state from another that has the same
times in the same order. Suppose that one turn of a loop leaves the state as it was, except that
all the times after some moment have grown by one amount. Then every further turn does just that,
and records what this turn recorded, with those times grown again.
"""

from array import array
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mcore.region import Integers

Move = Callable[[Sequence[int]], Sequence[int]]
"""Maps some of the times in a pass's state to their new values."""

_LEAST_GAIN = 200
"""Comparing two small states costs about as much as passing over this many steps."""
_SHORTEST_TURN = 32
"""Shorter turns are taken several at a time."""
_WARM_TURNS = 3
"""About how many turns of a loop run before its state is seen to be steady."""
_MOST_TRIES = 5
"""A loop that is not steady after this many turns is not skipped."""


class Recorder:
    """Rows that a pass records. Each has `labels` plain numbers, and then `times` time columns."""

    def __init__(self, labels: int, times: int) -> None:
        self._labels, self._width = labels, labels + times
        self.items = array("q")
        self.add = self.items.extend

    def rows(self, start: int = 0) -> Integers:
        return np.frombuffer(self.items[start:], np.int64).reshape(-1, self._width)

    def repeat(self, start: int, after: int, growth: int, turns: int) -> None:
        """Record the items from `start` on again, for each of `turns` more turns.

        In each turn, the times later than `after` grow by `growth`.
        """
        if start < len(self.items):
            rows = self.rows(start)
            grows = rows > after
            grows[:, : self._labels] = False
            copies = rows.ravel() + np.arange(1, turns + 1)[:, None] * (grows.ravel() * growth)
            self.items.frombytes(copies.tobytes())


class Pass(Protocol):
    """An analysis that goes through a trace in order, such as the checker's."""

    recorders: list[Recorder]
    """All the output that grows with the trace."""
    size: int
    """The cost of one `retime`, as the number of steps that `run` takes in that time."""

    def run(self, start: int, stop: int) -> None:
        """Go through these positions of the trace."""

    def retime(self, move: Move) -> object:
        """Put every time in the state through `move`, the present included.

        Returns a copy of whatever else in the state can change what a later step does.
        """


class _Loop(NamedTuple):
    start: int
    length: int
    turns: int


def run(analysis: Pass, symbols: Integers) -> None:
    """Do as `analysis.run(0, len(symbols))` does. Equal symbols stand for equal steps."""
    _run(analysis, symbols, 0, len(symbols))


def _run(analysis: Pass, symbols: Integers, start: int, stop: int) -> None:
    least_gain = _LEAST_GAIN + _WARM_TURNS * analysis.size
    if stop - start < 2 * least_gain:
        analysis.run(start, stop)
    elif loop := _middle_loop(symbols[start:stop], least_gain):
        _run(analysis, symbols, start, start + loop.start)
        reached = _run_loop(analysis, symbols, loop._replace(start=start + loop.start))
        _run(analysis, symbols, reached, stop)
    else:
        _run(analysis, symbols, start, (start + stop) // 2)
        _run(analysis, symbols, (start + stop) // 2, stop)


def _middle_loop(symbols: Integers, least_gain: int) -> _Loop | None:
    """The outermost loop around the middle that has turns enough to be worth skipping."""
    text, size = symbols.tobytes(), symbols.itemsize
    width = len(symbols) // 4
    while width >= least_gain // 4:
        at = len(symbols) // 2 - width
        again = text.find(text[at * size : (at + width) * size], (at + 1) * size) // size
        if at < again <= at + width:
            length = (again - at) * -(-_SHORTEST_TURN // (again - at))
            breaks = np.flatnonzero(symbols[:-length] != symbols[length:])
            before, after = breaks[breaks < at], breaks[breaks >= at]
            start = int(before[-1]) + 1 if len(before) else 0
            stop = int(after[0]) + length if len(after) else len(symbols)
            turns = (stop - start) // length
            if (turns - _WARM_TURNS + 1) * length >= least_gain:
                return _Loop(start, length, turns)
        width //= 4
    return None


def _run_loop(analysis: Pass, symbols: Integers, loop: _Loop) -> int:
    """Run turns until the state is steady, and skip the rest. Returns the position reached."""
    at, length, turns = loop
    shape, times = None, list[int]()
    for left in range(turns - 1, 0, -1)[:_MOST_TRIES]:
        marks = [len(recorder.items) for recorder in analysis.recorders]
        _run(analysis, symbols, at, at + length)
        at += length
        old_shape, old_times = shape, times
        shape, times = _state(analysis)
        if old_times and shape == old_shape and (drift := _drift(old_times, times)):
            for recorder, mark in zip(analysis.recorders, marks):
                recorder.repeat(mark, *drift, left)
            _advance(analysis, *drift, left)
            return at + left * length
    return at


def _state(analysis: Pass) -> tuple[object, list[int]]:
    """A pass's state in two parts: all that is not a time, and its times."""
    times: list[int] = []

    def note(some: Sequence[int]) -> Sequence[int]:
        times.extend(some)
        return some

    return analysis.retime(note), times


def _drift(old: list[int], new: list[int]) -> tuple[int, int] | None:
    """A moment and an amount, if just the times after that moment have grown by that amount."""
    after = max([0, *[time for time, now in zip(old, new) if time == now]])
    growth = max(new) - max(old)
    return (after, growth) if new == [t + growth if t > after else t for t in old] else None


def _advance(analysis: Pass, after: int, growth: int, turns: int) -> None:
    analysis.retime(lambda times: [t + growth * turns if t > after else t for t in times])
