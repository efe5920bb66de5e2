"""The bytes that work on a stream reads and writes, by their addresses in this process."""

import numpy as np

from mcore.check.accesses import Accesses
from mcore.check.footprint import footprint, within
from mcore.check.intervals import union
from mcore.region import Integers
from mcore.runtime.gm.arena import arena

READ, WRITE = "read", "write"
"""The usual actions. An atomic operation is an action of its own, such as "add float32"."""

Ranges = list[tuple[int, int]]

_MOST_PARTS = 32


class Footprint:
    """The bytes of some work, by action.

    Most footprints are dropped at the next synchronisation, so their bytes are worked out lazily.
    """

    def __init__(self) -> None:
        self._launches: list[tuple[Accesses, Ranges | None]] = []
        self._parts: list[tuple[str, Integers, Integers]] = []
        self._merged = True
        self.on_host: dict[str, tuple[int, int]] = {}
        """For each action, the least range that holds all that it does to the host's memory."""

    @classmethod
    def of_launch(cls, accesses: Accesses, inside: Ranges | None = None) -> "Footprint":
        """With `inside`, only what it does to those ranges of GM. The rest was the launch's own."""
        made = cls()
        made._launches.append((accesses, inside))
        return made

    def add(self, action: str, starts: Integers, size: int) -> None:
        self._parts.append((action, starts, starts + size))
        self._merged = False
        gm = arena()
        if not 0 <= starts[0] - gm.origin < len(gm.bytes):
            self._widen(action, int(starts[0]), int(starts[-1]) + size)

    def _widen(self, action: str, start: int, end: int) -> None:
        before = self.on_host.get(action, (start, end))
        self.on_host[action] = min(before[0], start), max(before[1], end)

    def absorb(self, other: "Footprint") -> None:
        for action, (start, end) in other.on_host.items():
            self._widen(action, start, end)
        self._launches += [new for new in other._launches if not self._has(*new)]
        self._parts += other._parts
        self._merged = self._merged and not other._parts
        if len(self._launches) + len(self._parts) > _MOST_PARTS:
            self._runs()

    def _has(self, new: Accesses, inside: Ranges | None) -> bool:
        """Whether a loop has only repeated its last launch."""
        return any(
            (old.summaries.keys(), ranges) == (new.summaries.keys(), inside)
            and np.array_equal(old.lo, new.lo)
            for old, ranges in self._launches[-1:]
        )

    def conflict(self, other: "Footprint") -> tuple[str, str, int] | None:
        """Our action and the other's where their order matters, and an address there."""
        for ours, starts, ends in self._runs():
            for theirs, their_starts, their_ends in other._runs():
                if ours != theirs or ours == WRITE:
                    following = their_ends.searchsorted(starts, "right")
                    hits = np.flatnonzero(their_starts.searchsorted(ends) > following)
                    if len(hits):
                        first = max(starts[hits[0]], their_starts[following[hits[0]]])
                        return ours, theirs, int(first)
        return None

    def _runs(self) -> list[tuple[str, Integers, Integers]]:
        """For each action, sorted runs of bytes that do not touch."""
        while self._launches:
            (accesses, inside), self._merged = self._launches.pop(), False
            actions = [s.atomic or (WRITE if s.stores else READ) for s in accesses.steps]
            for action in set(actions):
                chosen = np.array([each == action for each in actions])[accesses.step]
                touched = footprint(accesses, np.flatnonzero(chosen))
                for start, end in [(0, len(arena().bytes))] if inside is None else inside:
                    starts, ends = within(touched, start, end)
                    start += arena().origin
                    self._parts.append((action, starts + start, ends + start))
        if not self._merged:
            parts, self._parts, self._merged = self._parts, [], True
            for action in sorted({action for action, starts, _ in parts if len(starts)}):
                _, *bounds = zip(*(part for part in parts if part[0] == action))
                self._parts.append((action, *union(*map(np.concatenate, bounds))))
        return self._parts
