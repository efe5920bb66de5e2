"""What orders a program's launches and copies on the chip.

Here each one is carried out as soon as it is submitted. On the chip it is *pending* until the host
has waited for it, and meanwhile neither the host nor another stream may touch its bytes.

A stream's work is cut into *epochs* wherever an event is recorded. A *clock* gives, for each
stream, the latest epoch that is known to be over.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from mcore.cpp.host.footprints import Footprint
from mcore.findings import Stack

Clock = dict[Hashable, int]


class Work(NamedTuple):
    """All that one line of the program has submitted to a stream in one epoch."""

    name: str
    """Such as "a launch of add"."""
    stack: Stack


class Conflict(NamedTuple):
    action: str
    pending: Work
    pending_action: str
    address: int


class _Stream:
    def __init__(self) -> None:
        self.epoch = 1
        self.after: Clock = {}
        """What its next work waits for."""
        self.pending: deque[tuple[int, dict[Work, Footprint]]] = deque()
        """By epoch, oldest first."""


class Streams:
    def __init__(self) -> None:
        self._streams: dict[Hashable, _Stream] = defaultdict(_Stream)

    @property
    def busy(self) -> bool:
        return any(stream.pending for stream in self._streams.values())

    def footprints(self) -> Iterator[Footprint]:
        for stream in self._streams.values():
            for _, works in stream.pending:
                yield from works.values()

    def submit(self, handle: Hashable, work: Work, footprint: Footprint) -> list[Conflict]:
        """Make the work pending. Returns its conflicts with other streams."""
        stream = self._streams[handle]
        found = self.conflicts(footprint, stream.after | {handle: stream.epoch})
        if not stream.pending or stream.pending[-1][0] != stream.epoch:
            stream.pending.append((stream.epoch, defaultdict(Footprint)))
        stream.pending[-1][1][work].absorb(footprint)
        return found

    def conflicts(self, footprint: Footprint, after: Clock | None = None) -> list[Conflict]:
        """With pending work that is not over by then. The host itself comes `after` none of it."""
        found = {}
        for handle, stream in self._streams.items():
            for epoch, works in reversed(stream.pending):
                if after and epoch <= after.get(handle, 0):
                    break
                for work, theirs in works.items():
                    if work not in found and (clash := footprint.conflict(theirs)):
                        found[work] = Conflict(clash[0], work, *clash[1:])
        return list(found.values())

    def record(self, handle: Hashable) -> Clock:
        """The moment when all that the stream has been given so far is over."""
        stream = self._streams[handle]
        stream.epoch += 1
        return stream.after | {handle: stream.epoch - 1}

    def wait(self, handle: Hashable, clock: Clock) -> None:
        after = self._streams[handle].after
        after.update({other: max(epoch, after.get(other, 0)) for other, epoch in clock.items()})

    def is_pending(self, clock: Clock) -> bool:
        """Whether there is work before that moment for which the host has not waited."""
        oldest = ((self._streams[handle].pending, epoch) for handle, epoch in clock.items())
        return any(pending and pending[0][0] <= epoch for pending, epoch in oldest)

    def synchronise(self, clock: Clock) -> None:
        """The host waits for that moment."""
        for handle, epoch in clock.items():
            pending = self._streams[handle].pending
            while pending and pending[0][0] <= epoch:
                pending.popleft()

    def synchronise_all(self) -> None:
        for stream in self._streams.values():
            stream.pending.clear()
