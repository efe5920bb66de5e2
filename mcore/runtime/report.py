"""What a launch returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcore.check.accesses import Accesses
from mcore.check.footprint import footprint, within
from mcore.chip import Chip
from mcore.core.memory import Argument
from mcore.findings import Finding, Site
from mcore.grid import CoreId
from mcore.region import Array, Integers

if TYPE_CHECKING:
    from mcore.timing.profile import Profile


class Work(NamedTuple):
    """What one core did in one block."""

    core: CoreId
    instructions: int
    bytes_read: int
    bytes_written: int


@dataclass
class Report:
    chip: Chip
    blocks: int
    pids: list[int]
    """The process of each core that took part, cube cores first."""
    findings: list[Finding]
    seconds: float
    """Wall time on the host. It says nothing of the chip's time."""
    _accesses: Accesses | Callable[[], Accesses] = field(repr=False)
    """A replay works them out only if they are asked for."""
    _arguments: list[Argument] = field(repr=False)
    estimate: "Profile | None" = field(default=None, repr=False)
    """`profile`, or None on a device that makes none."""
    replayed: bool = False
    """Whether the launch repeated an earlier one, and so ran from a tape."""
    arrays: dict[str, Array] = field(default_factory=dict, repr=False)
    """The array arguments by name. Only a report made inside `Device.recording` keeps them."""

    @property
    def profile(self) -> "Profile":
        """The estimate of the chip's time."""
        if self.estimate is None:
            raise AttributeError("only a launch on Device(profile=True) has a profile")
        return self.estimate

    @cached_property
    def accesses(self) -> Accesses:
        return self._accesses() if callable(self._accesses) else self._accesses

    @cached_property
    def work(self) -> list[Work]:
        accesses = self.accesses
        size = accesses.each(lambda step: step.gm.nbytes if step.gm else 0)
        moved = np.zeros((len(accesses.logs), 2), np.int64)
        np.add.at(moved, (accesses.actor, accesses.writes.astype(int)), size)
        return [
            Work(accesses.grid.core(actor), log.summary.instructions, *moved[actor].tolist())
            for actor, log in enumerate(accesses.logs)
        ]

    @property
    def argument_bytes(self) -> int:
        return sum(end - start for _, start, end in self._arguments)

    def stored(self, argument: str) -> tuple[Integers, Integers]:
        """The starts and ends, in bytes, of the runs that were stored to an array argument."""
        return self._touched(argument, self.accesses.writes)

    def loaded(self, argument: str) -> tuple[Integers, Integers]:
        """The starts and ends, in bytes, of the runs that were loaded from an array argument."""
        return self._touched(argument, ~self.accesses.writes)

    def writers(self, argument: str, byte: int) -> list[Site]:
        """The stores to one byte of an array argument, in the order in which they happened.

        A C++ loop's stores from one line count as one, at the time of the first.
        """
        accesses = self.accesses
        rows = stores_to(accesses, self._argument(argument).start + byte)
        return [accesses.site(row) for row in rows[np.argsort(accesses.stamp[rows])]]

    def _touched(self, argument: str, chosen: Array) -> tuple[Integers, Integers]:
        accesses, (_, start, end) = self.accesses, self._argument(argument)
        rows = np.flatnonzero(chosen & (accesses.lo < end) & (accesses.hi > start))
        return within(footprint(accesses, rows), start, end)

    def _argument(self, name: str) -> Argument:
        return {argument.name: argument for argument in self._arguments}[name]


def stores_to(accesses: Accesses, address: int) -> Integers:
    """The rows that write one byte of GM."""
    rows = np.flatnonzero(accesses.writes & (accesses.lo <= address) & (address < accesses.hi))
    owner, lo, hi = accesses.runs(rows)
    return rows[owner[(lo <= address) & (address < hi)]]
