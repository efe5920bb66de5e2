"""Finding the earlier accesses to a private buffer that may conflict with an access.

Those earlier accesses are its *candidates*. Most accesses overlap the bounds of only a few others,
and keep them in a list. One that overlaps many asks the buffer's interval index instead, which
keeps accesses by source site: only a site's latest access to the same bytes can matter.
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

_MAX_LISTED = 64
"""An access whose bounds overlap more accesses than this uses the interval index."""
_MAX_COMPARED = 8
"""How many of a site's latest accesses are compared one by one. The rest are painted."""

_S = int(Pipe.S)
_LO, _NUMBER = attrgetter("region.lo"), attrgetter("number")


def _must_follow(pipe: int, writes: bool, earlier_pipe: int, earlier_writes: bool) -> bool:
    if earlier_pipe == _S:
        # A scalar read is over before the next instruction is issued, and the hardware orders the
        # scalar unit's accesses among themselves.
        return earlier_writes and pipe != _S
    return earlier_writes or writes


_PORTS = [(int(pipe), writes) for pipe in Pipe for writes in (False, True)]
"""A *port* is the reading or the writing side of one pipe."""
_MUST_FOLLOW = [
    {port for port, earlier in enumerate(_PORTS) if _must_follow(*later, *earlier)}
    for later in _PORTS
]
"""For each port, the ports whose earlier accesses to the same bytes must be over first."""


class Access:
    """One operand of one step. Only its latest execution can race with what comes next."""

    __slots__ = (
        "_overlaps",
        "candidates",
        "interval_index",
        "number",
        "pipe",
        "port",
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
        self.port = 2 * self.pipe + writes
        """An index into `_PORTS`."""
        self.time = 0
        """When the access was last executed, or 0."""
        self.candidates: list[Access] = []
        self.interval_index: IntervalIndex | None = None
        """The index that gives this access its candidates, if they are too many to list."""
        self.site: _Site | None = None
        """Its site in the interval index, if another access may look for it there."""
        self._overlaps: dict[Access, bool] = {}

    def overlaps(self, other: "Access") -> bool:
        if other not in self._overlaps:
            self._overlaps[other] = self.region.overlap(other.region) is not None
        return self._overlaps[other]


def assign_candidates(accesses: list[Access]) -> None:
    """Give each access to one buffer its `candidates` or its `interval_index`."""
    accesses = sorted(accesses, key=_LO)
    starts, ends = list(map(_LO, accesses)), sorted([each.region.hi for each in accesses])
    interval_index = IntervalIndex(ends[-1])
    for access in accesses:
        lo, hi = access.region.lo, access.region.hi
        if bisect_left(starts, hi) - bisect_right(ends, lo) > _MAX_LISTED:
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
        ports = _MUST_FOLLOW[access.port]
        access.candidates = sorted([other for other in others if other.port in ports], key=_NUMBER)
        if len(listers) < len(accesses) and any(other.interval_index for other in others):
            access.site = interval_index.site_of(access)


class IntervalIndex:
    """The source sites that touch one buffer: by port, and then in order of last use."""

    def __init__(self, buffer_bytes: int) -> None:
        self._buffer_bytes = buffer_bytes
        self._sites: dict[object, _Site] = {}
        self._ports: dict[int, dict[_Site, None]] = defaultdict(dict)

    def site_of(self, access: Access) -> "_Site":
        key = access.port, access.step.stack, bool(access.step.unit_flag)
        if key not in self._sites:
            self._sites[key] = _Site(access, self._ports[access.port], self._buffer_bytes)
        return self._sites[key]

    def candidates(self, access: Access, start: Clock) -> Iterator[Access]:
        """Each site's latest access that overlaps `access`, unless `start` shows it to be over."""
        for port, sites in self._ports.items():
            if port in _MUST_FOLLOW[access.port]:
                since = start[_PORTS[port][0]]
                for site in reversed(sites):
                    if site.latest.time <= since:
                        break
                    if earlier := site.find(access, since):
                        yield earlier


class _Site:
    """The accesses that one source line makes on one port.

    Older ones are *painted*: each writes its number over its bytes of a canvas as large as the
    buffer, so that the latest access to any bytes is the highest number there.
    """

    def __init__(self, first: Access, port: dict["_Site", None], buffer_bytes: int) -> None:
        self.latest = first
        self._port, self._buffer_bytes = port, buffer_bytes
        self._unpainted: dict[Access, None] = {}
        self._painted: list[Access] = []
        self._canvas: Array | None = None
        """For each byte, its latest access as a position in `_painted`, counted from 1."""

    def note(self, access: Access) -> None:
        """Make `access` the latest of its site, and the site the latest of its port."""
        self.latest = access
        self._unpainted[access] = self._unpainted.pop(access, None)
        self._port[self] = self._port.pop(self, None)

    def find(self, access: Access, since: int) -> Access | None:
        """The latest access that overlaps `access`, unless it was no later than `since`."""
        for earlier in islice(reversed(self._unpainted), _MAX_COMPARED):
            if earlier.time <= since:
                return None
            if access.overlaps(earlier):
                return earlier
        if len(self._unpainted) > _MAX_COMPARED:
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
