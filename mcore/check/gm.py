"""The checks that need every core's log: alignment in GM, cross-core flags, and races on GM."""

from collections.abc import Sequence

import numpy as np

from mcore.check import counters, ordering, races
from mcore.check.accesses import Accesses
from mcore.check.intervals import overlapping_groups
from mcore.check.race_reports import Compare, NamedBytes, describe, where
from mcore.chip import CACHE_LINE
from mcore.findings import Finding
from mcore.region import Integers


def find_races(accesses: Accesses, arguments: Sequence[NamedBytes]) -> races.Races | None:
    """The unordered pairs of accesses, or None if no written byte is shared at all."""
    suspects = races.suspects(accesses, _ranges(arguments))
    return races.find(accesses, suspects) if suspects else None


def check(
    accesses: Accesses,
    found: races.Races | None,
    arguments: Sequence[NamedBytes],
    compare: Compare,
    complete: bool,
) -> list[Finding]:
    """All findings between cores. `complete` says that every core ran to its end."""
    grid, logs = accesses.grid, accesses.logs
    findings = _misaligned(accesses, arguments) if np.count_nonzero(accesses.misaligned) else []
    signals = any(summary.signals for summary in accesses.summaries.values())
    if signals and complete:
        findings += counters.unpaired(grid, logs)
    if found is not None:
        if len(found.pairs):
            findings += describe(accesses, found, arguments, compare)
        order = found.ordering
    elif signals and ordering.needed(logs):
        order = ordering.Ordering(grid, logs, {})
    else:
        return findings
    return [*findings, *order.findings, *order.settle_deferred_races()]


def _misaligned(accesses: Accesses, arguments: Sequence[NamedBytes]) -> list[Finding]:
    rows, findings = np.flatnonzero(accesses.misaligned), []
    for region, group in accesses.by_region(rows):
        first, actors = rows[group[0]], np.unique(accesses.actor[rows[group]]).tolist()
        findings.append(
            Finding(
                "misaligned",
                f"an access to GM starts at an address that is not a multiple of {region.align}",
                (accesses.site(first),),
                where(int(accesses.lo[first]), int(accesses.hi[first]) - 1, arguments),
                "round byte offsets up to the element's size",
                cores=tuple(map(accesses.grid.core, actors)),
                count=len(group),
            )
        )
    return findings


def _ranges(arguments: Sequence[NamedBytes]) -> Integers:
    """The starts of the groups of arguments that share no cache line with any other group."""
    starts = [group[0][1] for group in overlapping_groups(arguments, CACHE_LINE)]
    return np.array([0, *(start - start % CACHE_LINE for start in starts)])
