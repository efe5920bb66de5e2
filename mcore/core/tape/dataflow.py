"""Which entries of a block read the private bytes that each entry writes."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mcore.core.tape.entries import Entry, Form
from mcore.region import Region

_MAX_PAIRS = 1 << 20
"""A block whose distinct regions overlap in more ways is not worth the search."""


class Use(NamedTuple):
    reader: int
    """The position of the entry."""
    slot: int
    """The position of the region in its form."""
    sole: bool
    """Whether all of the region comes from this one writer."""


def uses_of(block: Sequence[Entry]) -> list[list[Use]] | None:
    """For each entry, the reads that may see what it wrote. A read is never left out.

    A block repeats a few regions, so it is enough to remember the latest write of each.
    """
    forms = dict.fromkeys(entry.form for entry in block)
    numbers: dict[object, int] = {}
    regions: list[Region] = []

    def number(region: Region) -> int:
        if (key := (region.memory, region.identity())) not in numbers:
            numbers[key] = len(regions)
            regions.append(region)
        return numbers[key]

    def private(form: Form, slots: range) -> list[tuple[int, int]]:
        return [(s, number(form.regions[s])) for s in slots if form.regions[s].memory != "GM"]

    writes = {form: [n for _, n in private(form, range(form.outputs))] for form in forms}
    written = len(regions)
    reads = {form: private(form, range(form.outputs, len(form.regions))) for form in forms}
    if (meeting := _meeting(regions, written)) is None:
        return None

    @lru_cache(None)
    def is_inside(read: int, write: int) -> bool:
        return read == write or covers(regions[write], regions[read])

    latest, uses = [-1] * written, [list[Use]() for _ in block]
    for position, (form, _) in enumerate(block):
        for slot, read in reads[form]:
            if not (candidates := meeting[read]):
                continue
            last = max(candidates, key=latest.__getitem__)
            if latest[last] >= 0 and is_inside(read, last):
                uses[latest[last]].append(Use(position, slot, True))
            else:
                for writer in {latest[each] for each in candidates} - {-1}:
                    uses[writer].append(Use(position, slot, False))
        for write in writes[form]:
            latest[write] = position
    return uses


def _meeting(regions: list[Region], written: int) -> list[list[int]] | None:
    """For each region, those among the first `written` whose bounds overlap its own."""
    memories: dict[str, int] = defaultdict(lambda: len(memories) << 32)
    bounds = np.array([(memories[r.memory] + r.lo, memories[r.memory] + r.hi) for r in regions])
    if not written:
        return [[] for _ in regions]
    starts, ends = bounds[:written].T.copy()
    meeting, pairs = [], 0
    for lo, hi in bounds.tolist():
        meeting.append(np.flatnonzero((starts < hi) & (lo < ends)).tolist())
        if (pairs := pairs + len(meeting[-1]) + written // 256) > _MAX_PAIRS:
            return None
    return meeting


def covers(outer: Region, inner: Region) -> bool:
    """Whether every byte of `inner` is one of `outer`'s. They are in the same memory."""
    if not (outer.lo <= inner.lo and inner.hi <= outer.hi):
        return False
    if outer.dense:
        return True
    (starts, lengths), (theirs, their_lengths) = outer.runs(), inner.runs()
    run = starts.searchsorted(theirs, "right") - 1
    return bool((theirs + their_lengths <= (starts + lengths)[run]).all())
