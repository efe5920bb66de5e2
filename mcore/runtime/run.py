"""One run of a launch's cores, as the checks between cores see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mcore.check import gm, trials
from mcore.check.accesses import Accesses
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

    def knowing(self, waits: Mapping[Stack, bool]) -> "Run":
        """The same run, with the looks from these sites taken as polls."""
        if waits == self.accesses.waits:
            return self
        return replace(self, accesses=Accesses(self.accesses.grid, self.accesses.logs, dict(waits)))
