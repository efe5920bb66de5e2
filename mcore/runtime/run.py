"""One run of a launch's cores, as the checks between cores see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcore.check import gm, handovers, trials
from mcore.check.accesses import Accesses
from mcore.check.intervals import Intervals
from mcore.check.race_reports import NamedBytes
from mcore.check.races import Races
from mcore.findings import Finding, Stack
from mcore.region import Integers
from mcore.runtime.workers import messages


@dataclass
class Run:
    request: messages.Request
    accesses: Accesses
    arguments: Sequence[NamedBytes]
    findings: list[Finding]
    """What is wrong within single cores, and any deadlock."""
    complete: bool
    """Whether every core ran to its end."""

    @cached_property
    def races(self) -> Races | None:
        return gm.find_races(self.accesses, self.arguments)

    @cached_property
    def racing_loads(self) -> Integers:
        return trials.racing_loads(self.accesses, self.races)

    @cached_property
    def shared_atomics(self) -> Integers:
        return handovers.shared_atomics(self.accesses)

    @cached_property
    def at_stake(self) -> Intervals:
        """If cores share scalar atomics, the bytes for which they race unless those order them."""
        if self.races and len(self.shared_atomics):
            return handovers.at_stake(self.accesses, self.races.pairs)
        return np.zeros(0, np.int64), np.zeros(0, np.int64)

    @property
    def needs_probes(self) -> bool:
        """Whether polls or scalar atomics could account for a race, or have hidden one."""
        if self.races and len(self.racing_loads):
            return True
        if not len(self.shared_atomics):
            return False
        # If cores take work from a counter, one of them may have taken it all.
        actors = np.unique(self.accesses.actor[self.shared_atomics])
        traces = {id(self.accesses.logs[actor].summary) for actor in actors}
        return len(traces) > 1 or bool(len(self.at_stake[0]))

    def knowing(self, waits: Mapping[Stack, bool], hands_over: bool) -> "Run":
        """The same run, with the looks from these sites taken as polls."""
        accesses = self.accesses
        if waits == accesses.waits and hands_over == accesses.hands_over:
            return self
        return replace(
            self, accesses=Accesses(accesses.grid, accesses.logs, dict(waits), hands_over)
        )
