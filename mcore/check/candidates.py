"""Finding the earlier accesses to a private buffer that may conflict with an access.

Most accesses overlap the bounds of only a few others, and list them. One that overlaps many asks an
interval index of each source site, since only a site's latest access to the same bytes can matter.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from operator import attrgetter

import numpy as np

from mcore.arch import Pipe
from mcore.check.clocks import Clock
from mcore.check.intervals import spread
from mcore.region import Array, Integers, Region
from mcore.trace import Step

_THRONG = 64
_GLANCE = 8
"""How many of a site's accesses are compared one by one, before the rest are painted."""

_S = int(Pipe.S)
_LO, _NUMBER = attrgetter("region.lo"), attrgetter("number")


def _must_follow(pipe: int, writes: bool, earlier_pipe: int, earlier_writes: bool) -> bool:
    if earlier_pipe == _S:
        # A scalar read is over before the next instruction is issued, and the hardware orders the
        # scalar unit's accesses among themselves.
        return earlier_writes and pipe != _S
    return earlier_writes or writes


_LANES = [(int(pipe), writes) for pipe in Pipe for writes in (False, True)]
_MUST_FOLLOW = [
    {lane for lane, earlier in enumerate(_LANES) if _must_follow(*later, *earlier)}
    for later in _LANES
]
"""For each lane, those whose earlier accesses to the same bytes it needs to be ordered after."""


class Access:
    """One operand of one step. Only its latest execution can race with what comes next."""

    __slots__ = (
        "_overlaps",
        "candidates",
        "interval_index",
        "lane",
        "number",
        "pipe",
        "region",
        "site",
        "step",
        "time",
        "writes",
    )

    def __init__(self, number: int, step: Step, region: Region, writes: bool) -> None:
        self.number = number
        self.step = step
        self.pipe = int(step.pipe)
        self.region = region
        self.writes = writes
        self.lane = 2 * self.pipe + writes
        """Its pipe and whether it writes, as an index of `_LANES`."""
        self.time = 0
        self.candidates: list[Access] = []
        self.interval_index: IntervalIndex | None = None
        """Where it finds its candidates, if it has too many to list."""
        self.site: _Site | None = None
        """Where it must be noted, if another may look for it in a interval_index."""
        self._overlaps: dict[Access, bool] = {}

    def overlaps(self, other: "Access") -> bool:
        if other not in self._overlaps:
            self._overlaps[other] = self.region.overlap(other.region) is not None
        return self._overlaps[other]


def introduce(accesses: list[Access]) -> None:
    """Give each access to one buffer its `candidates` or its `interval_index`."""
    accesses = sorted(accesses, key=_LO)
    starts, ends = list(map(_LO, accesses)), sorted([each.region.hi for each in accesses])
    interval_index = IntervalIndex(ends[-1])
    for access in accesses:
        lo, hi = access.region.lo, access.region.hi
        if bisect_left(starts, hi) - bisect_right(ends, lo) > _THRONG:
            access.interval_index, access.site = interval_index, interval_index.site_of(access)
    listers = [access for access in accesses if not access.interval_index]
    lister_starts = list(map(_LO, listers))
    near: dict[Access, list[Access]] = {}
    for access in listers:
        lo, hi = access.region.lo, access.region.hi
        near[access] = accesses[bisect_left(starts, lo) : bisect_left(starts, hi)]
    for other in accesses:
        lo, hi = other.region.lo, other.region.hi
        for access in listers[bisect_right(lister_starts, lo) : bisect_left(lister_starts, hi)]:
            near[access].append(other)
    for access, others in near.items():
        lanes = _MUST_FOLLOW[access.lane]
        access.candidates = sorted([other for other in others if other.lane in lanes], key=_NUMBER)
        if len(listers) < len(accesses) and any(other.interval_index for other in others):
            access.site = interval_index.site_of(access)


class IntervalIndex:
    """The sites that touch one buffer: by pipe and writing, and then in order of last use."""

    def __init__(self, buffer_bytes: int) -> None:
        self._buffer_bytes = buffer_bytes
        self._sites: dict[object, _Site] = {}
        self._lanes: dict[int, dict[_Site, None]] = defaultdict(dict)

    def site_of(self, access: Access) -> "_Site":
        key = access.lane, access.step.stack, bool(access.step.unit_flag)
        if key not in self._sites:
            self._sites[key] = _Site(access, self._lanes[access.lane], self._buffer_bytes)
        return self._sites[key]

    def candidates(self, access: Access, start: Clock) -> Iterator[Access]:
        """Of each site, the latest access to the same bytes, unless it is over at `start`."""
        for lane, sites in self._lanes.items():
            if lane in _MUST_FOLLOW[access.lane]:
                since = start[_LANES[lane][0]]
                for site in reversed(sites):
                    if site.latest.time <= since:
                        break
                    if earlier := site.find(access, since):
                        yield earlier


class _Site:
    """The accesses that one source line makes on one pipe, all reads or all writes."""

    def __init__(self, first: Access, lane: dict["_Site", None], buffer_bytes: int) -> None:
        self.latest = first
        self._lane, self._buffer_bytes = lane, buffer_bytes
        self._unpainted: dict[Access, None] = {}
        self._painted: list[Access] = []
        self._canvas: Array | None = None
        """For each byte, how long `_painted` was when the latest access to it was added."""

    def note(self, access: Access) -> None:
        """Make `access` the latest of its site, and that the latest of its lane."""
        self.latest = access
        self._unpainted[access] = self._unpainted.pop(access, None)
        self._lane[self] = self._lane.pop(self, None)

    def find(self, access: Access, since: int) -> Access | None:
        """The latest access that overlaps `access`, unless it was no later than `since`."""
        for earlier in islice(reversed(self._unpainted), _GLANCE):
            if earlier.time <= since:
                return None
            if access.overlaps(earlier):
                return earlier
        if len(self._unpainted) > _GLANCE:
            self._paint()
        if self._canvas is None:
            return None
        length = self._canvas[_bytes_of(access.region)].max()
        return self._painted[length - 1] if length else None

    def _paint(self) -> None:
        if self._canvas is None:
            self._canvas = np.zeros(self._buffer_bytes, np.int32)
        for access in self._unpainted:
            self._painted.append(access)
            self._canvas[_bytes_of(access.region)] = len(self._painted)
        self._unpainted.clear()


def _bytes_of(region: Region) -> slice | Integers:
    return slice(region.lo, region.hi) if region.dense else spread(*region.runs())
