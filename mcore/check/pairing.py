"""Which set each wait pairs with: flags between pipes, unit flags, and flags between cores.

The checker and the timing model both follow these rules. They differ only in the *payload* that a
set hands to its wait: a vector clock for the checker, and a node or a time for the timing model.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from operator import or_
from typing import Generic, TypeVar

from mcore.arch import Pipe
from mcore.trace import FIRST_MUTEX, Kind, Step

T = TypeVar("T")
Joined = TypeVar("Joined")

Flag = tuple[Pipe, Pipe, int]
"""A flag between two pipes: the pipe that sets it, the pipe that waits, and its event id."""
Route = Callable[[int, int], tuple[Sequence[int], Sequence[int]]]
"""From a sender and a mode to all the senders and the receivers, as `Grid.route` gives them."""

_M = Pipe.M
FRACTAL_BYTES = 1024
FLIP = 3
"""The `unit_flag` with which an instruction changes the flags that it has waited for."""


def flag_of(step: Step) -> Flag:
    if step.flag >= FIRST_MUTEX:  # Its unlock does not know which pipe will lock it next.
        return step.pipe, step.pipe, step.flag
    return step.pipe, step.target, step.flag


class PipeFlags(Generic[T]):
    """The flags between the pipes of one core. The k-th wait on each pairs with its k-th set."""

    def __init__(self, steps: Sequence[Step]) -> None:
        """`steps` are the distinct steps that will occur."""
        kinds = Kind.SET, Kind.WAIT
        self.pending: dict[Flag, list[tuple[Step, T]]] = defaultdict(list)
        """For each flag, the sets that no wait has used up, oldest first."""
        self._queues = {step: self.pending[flag_of(step)] for step in steps if step.kind in kinds}

    def is_set(self, step: Step) -> bool:
        return bool(self._queues[step])

    def set(self, step: Step, payload: T) -> Step | None:
        """Returns the previous set of the same flag, if that is still pending."""
        queue = self._queues[step]
        previous = queue[-1][0] if queue else None
        if previous and step.flag >= FIRST_MUTEX:
            queue[:], previous = [], None
        queue.append((step, payload))
        return previous

    def wait(self, step: Step) -> T | None:
        """Use up the oldest pending set and return its payload. None if there is no such set."""
        queue = self._queues[step]
        return queue.pop(0)[1] if queue else None

    def retime(self, move: Callable[[T], T]) -> object:
        """Put every payload through `move`. Returns the rest of the state, as `Pass` asks."""
        sets = []
        for queue in filter(None, self.pending.values()):
            queue[:] = [(step, move(payload)) for step, payload in queue]
            sets += [step for step, _ in queue]
        return sets


@dataclass(slots=True)
class Flip(Generic[T]):
    """An instruction that changed unit flags."""

    step: Step
    fractals: int
    """Those of its fractals for which the other pipe has not yet waited."""
    payload: T


class UnitFlags(Generic[T]):
    """A full-or-empty bit for each fractal of L0C, which orders M and FIX without events.

    An mmad waits until its fractals are empty, and with `FLIP` marks them full. A fixpipe waits
    until they are full, and with `FLIP` marks them empty. A set of fractals is the bits of an int.
    """

    def __init__(self, steps: Sequence[Step]) -> None:
        """`steps` are the distinct steps that will occur."""
        self.fractals = {s: _fractals_of(s) for s in steps if s.unit_flag and (s.reads or s.writes)}
        self.full = 0
        self.pending: list[Flip[T]] = []

    def blocking(self, step: Step) -> int:
        """The fractals that are not in the state for which `step` waits."""
        return self.fractals[step] & (self.full if step.pipe is _M else ~self.full)

    def wait(self, step: Step) -> list[Flip[T]]:
        """Returns the other pipe's flips that `step` waits for, less its fractals from now on."""
        if not self.pending:
            return []
        fractals, blocking, awaited = self.fractals[step], self.blocking(step), []
        for flip in self.pending:
            if flip.step.pipe is step.pipe:
                # A step that is blocked takes the place of its own pipe's earlier flips.
                flip.fractals &= ~blocking
            elif flip.fractals & fractals:
                flip.fractals &= ~fractals
                awaited.append(flip)
        self.pending = [flip for flip in self.pending if flip.fractals]
        return awaited

    def flip(self, step: Step, payload: T) -> None:
        """Change the flags of a step that has `FLIP`, after its `wait`."""
        fractals = self.fractals[step]
        self.pending.append(Flip(step, fractals, payload))
        self.full = self.full | fractals if step.pipe is _M else self.full & ~fractals

    def clear(self) -> None:
        """Mark all of L0C as empty."""
        self.full, self.pending = 0, []

    def retime(self, move: Callable[[T], T]) -> object:
        """Put every payload through `move`. Returns the rest of the state, as `Pass` asks."""
        for flip in self.pending:
            flip.payload = move(flip.payload)
        return self.full, [(flip.step, flip.fractals) for flip in self.pending]


def _fractals_of(step: Step) -> int:
    region = step.writes[0] if step.pipe is _M else step.reads[0]
    starts, lengths = region.runs()
    firsts, lasts = starts // FRACTAL_BYTES, (starts + lengths - 1) // FRACTAL_BYTES
    return reduce(
        or_, ((2 << hi) - (1 << lo) for lo, hi in zip(firsts.tolist(), lasts.tolist())), 0
    )


class CrossCoreFlags(Generic[T, Joined]):
    """The flags between cores. The k-th wait on each pairs with the k-th set of every sender.

    The k-th sets of a route's senders form a *round*. Once a round is complete, each receiver's
    counter gains one, which carries the `join` of the round's payloads.
    """

    def __init__(self, route: Route, join: Callable[[list[T]], Joined]) -> None:
        self._route, self._join = cache(route), join
        self._sets: dict[tuple[int, int, int], int] = defaultdict(int)
        """By sender, flag and mode: how many sets there have been."""
        self._rounds: dict[tuple[int, int, int, int], list[T]] = defaultdict(list)
        """By first sender, flag, mode and k: the payloads of a round that is not complete."""
        self.pending: dict[int, dict[int, deque[Joined]]] = defaultdict(lambda: defaultdict(deque))
        """By flag and receiver: the complete rounds that no wait has used up, oldest first."""

    def set(self, sender: int, flag: int, mode: int, payload: T) -> Sequence[int]:
        """Returns the receivers whose counters go up: none unless this set completes a round."""
        senders, receivers = self._route(sender, mode)
        self._sets[sender, flag, mode] = k = self._sets[sender, flag, mode] + 1
        payloads = self._rounds[senders[0], flag, mode, k]
        payloads.append(payload)
        if len(payloads) < len(senders):
            return ()
        joined = self._join(self._rounds.pop((senders[0], flag, mode, k)))
        counters = self.pending[flag]
        for receiver in receivers:
            counters[receiver].append(joined)
        return receivers

    def wait(self, receiver: int, flag: int) -> Joined | None:
        """Use up the oldest complete round and return its payload. None if there is none yet."""
        counter = self.pending[flag][receiver]
        return counter.popleft() if counter else None
