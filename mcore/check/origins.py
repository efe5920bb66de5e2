"""Which load of unwritten GM each undefined private byte comes from, if any."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mcore.findings import Finding, Site
from mcore.region import Array, Region

FIRST_ERROR = 192
"""The highest number prevails where several meet, so those of errors start here."""


class Load(NamedTuple):
    """A load that read unwritten GM, and words for the bytes that it read."""

    site: Site
    place: str
    finding: Finding | None = None
    """What to report instead, if it is register-level code that has made the bytes undefined."""


class Origins:
    """A number for each private byte: that of its load, or 0. It counts only while it is undefined.

    A block has this only from its first load of unwritten GM on, so other kernels pay nothing.
    """

    def __init__(self, shadows: dict[str, Array]) -> None:
        self._shadows = shadows
        self._numbers: dict[str, Array] = {}
        self._warnings: dict[Site, int] = {}
        self._errors: dict[Site, int] = {}
        self._loads: dict[int, Load] = {}

    def number(self, load: Load) -> int:
        """The number of a load's site. Should they run out, the last one serves the latest."""
        if load.finding and load.finding.severity == "error":
            number = self._errors.setdefault(load.site, min(FIRST_ERROR + len(self._errors), 255))
        else:
            number = self._warnings.setdefault(
                load.site, min(1 + len(self._warnings), FIRST_ERROR - 1)
            )
        self._loads[number] = load
        return number

    def load(self, number: int) -> Load | None:
        return self._loads.get(number)

    def of(self, memory: str) -> Array:
        if memory not in self._numbers:
            self._numbers[memory] = np.zeros(len(self._shadows[memory]), np.uint8)
        return self._numbers[memory]

    def spread(
        self,
        sources: Sequence[Array],
        numbers: Sequence[Array],
        writes: Sequence[Region],
        flow: Callable[[Sequence[Array]], list[Array]],
    ) -> list[Array]:
        """The numbers of an instruction's results, given the shadows and numbers of its sources.

        Undefined bytes mostly have one origin, which then is that of all undefined results.
        """
        found: set[int] = set()
        for source, each in zip(sources, numbers):
            marked = source * each
            most = int(marked.max(initial=0))
            if np.count_nonzero(marked == most if most else source) != np.count_nonzero(source):
                found.update(np.unique(marked[source != 0]).tolist())
            elif most or source.any():
                found.add(most)
        if len(found) < 2:
            return [np.array(max(found, default=0), np.uint8)] * len(writes)
        results = [np.zeros((*region.shape, 1), np.uint8) for region in writes]
        for number in sorted(found - {0}):
            reached = flow([source * (each == number) for source, each in zip(sources, numbers)])
            for result, shadow in zip(results, reached):
                result[shadow.any(axis=-1)] = number
        return results
