"""The checks that need every core's log, and their findings."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from mcore.check import advice, ordering, races
from mcore.check.accesses import Accesses
from mcore.chip import CACHE_LINE
from mcore.findings import Finding, ignored
from mcore.region import Array, Integers
from mcore.trace import Kind

NamedBytes = tuple[str, int, int]
"""An argument's name, start and end in GM."""

Replay = Callable[[Integers], dict[int, Array]]
"""Runs the launch again and returns the data of those of the given rows that it can."""


def check(
    accesses: Accesses, arguments: Sequence[NamedBytes], replay: Replay, complete: bool
) -> list[Finding]:
    grid, logs = accesses.grid, accesses.logs
    findings = _misaligned(accesses, arguments) if np.count_nonzero(accesses.misaligned) else []
    signals = any(summary.signals for summary in accesses.summaries.values())
    if signals and complete:
        findings += ordering.unpaired(grid, logs)
    if suspects := races.suspects(accesses, _ranges(arguments)):
        found = races.find(accesses, suspects)
        findings += _describe(accesses, found, arguments, replay)
        order = found.ordering
    elif signals and ordering.needed(logs):
        order = ordering.Ordering(grid, logs)
    else:
        return findings
    return [*findings, *order.findings, *order.settle_doubts()]


def _misaligned(accesses: Accesses, arguments: Sequence[NamedBytes]) -> list[Finding]:
    rows, findings = np.flatnonzero(accesses.misaligned), []
    for region, group in accesses.by_region(rows):
        first, actors = rows[group[0]], np.unique(accesses.actor[rows[group]]).tolist()
        findings.append(
            Finding(
                "misaligned",
                f"an access to GM starts at an address that is not a multiple of {region.align}",
                (accesses.site(first),),
                _where(int(accesses.lo[first]), int(accesses.hi[first]) - 1, arguments),
                "round byte offsets up to the element's size",
                cores=tuple(map(accesses.grid.core, actors)),
                count=len(group),
            )
        )
    return findings


def _ranges(arguments: Sequence[NamedBytes]) -> Integers:
    """The starts of the groups of arguments that share no cache line with any other group."""
    spans = sorted((start - start % CACHE_LINE, end) for _, start, end in arguments)
    ends = accumulate((end for _, end in spans), max, initial=0)
    return np.array([0, *(start for (start, _), end in zip(spans, ends) if start >= end)])


def _describe(
    accesses: Accesses, found: races.Races, arguments: Sequence[NamedBytes], replay: Replay
) -> list[Finding]:
    """A finding for each pair of source lines and kind of race."""
    if not len(found.pairs):
        return []
    a, b = found.pairs.T
    numbers: dict[object, int] = {}
    line = accesses.each(
        lambda step: numbers.setdefault((step.stack[0][:2], ignored(step.stack)), len(numbers))
    )
    lines = np.minimum(line[a], line[b]) * len(numbers) + np.maximum(line[a], line[b])
    kind = np.where(found.cached, 2, accesses.actor[a] != accesses.actor[b])
    plain = accesses.each(lambda step: step.stores and not step.atomic)
    both_write = plain[a] & plain[b] & ~found.cached
    data = replay(np.unique(found.pairs[both_write])) if both_write.any() else {}

    findings = []
    for key in np.unique(lines * 3 + kind):
        group = np.flatnonzero(lines * 3 + kind == key)
        pairs = found.pairs[group]
        if key % 3 == 2:
            # Stores to the same bytes share a line too, but the race is what needs fixing.
            racing = {tuple(sorted(p)) for p in found.pairs[(lines == key // 3) & (kind != 2)]}
            if all(tuple(sorted(pair)) in racing for pair in pairs):
                continue
            findings.append(_cache_line(accesses, pairs, found.whole_line[group[0]], arguments))
            continue
        harmful = (
            index
            for index, (first, second) in zip(group, pairs.tolist())
            if not (both_write[index] and _equal_bytes(accesses, data, first, second))
        )
        worst = next(harmful, None)
        example = pairs[0] if worst is None else found.pairs[worst]
        findings.append(_race(accesses, pairs, example, worst is None, arguments))
    return findings


def _equal_bytes(accesses: Accesses, data: dict[int, Array], first: int, second: int) -> bool:
    if first not in data or second not in data:
        return False
    (ours, ours_at), (theirs, theirs_at) = (
        (accesses.region(r), accesses.address[r]) for r in (first, second)
    )
    if ours_at == theirs_at and ours.strided and ours.identity() == theirs.identity():
        return data[first].tobytes() == data[second].tobytes()
    places, values = [], []
    for row, region, address in ((first, ours, ours_at), (second, theirs, theirs_at)):
        chosen = ... if region.mask is None else region.mask
        at = region.addresses()[chosen].reshape(-1, 1) + np.arange(region.dtype.itemsize)
        places.append(at.ravel() + address)
        values.append(np.frombuffer(data[row][chosen].tobytes(), np.uint8))
    _, in_ours, in_theirs = np.intersect1d(places[0], places[1], return_indices=True)
    return np.array_equal(values[0][in_ours], values[1][in_theirs])


def _race(
    accesses: Accesses,
    pairs: Integers,
    example: Integers,
    equal: bool,
    arguments: Sequence[NamedBytes],
) -> Finding:
    first, second = (accesses.step_of(row) for row in example)
    if accesses.actor[example[0]] == accesses.actor[example[1]]:
        kind, fix = "pipe-race", advice.order_pipes(first.pipe, second.pipe)
        message = advice.describe_race(first, first.stores, second, second.stores, "GM")
    else:
        kind, fix = "core-race", advice.order_cores((first if first.stores else second).pipe)
        message = (
            "two cores write the same bytes of GM in no fixed order"
            if first.stores and second.stores
            else "one core reads bytes of GM that another writes, in no fixed order"
        )
    detail = _where(*_shared(accesses, example), arguments)
    if equal:
        detail += "; both write the same values, so the result is right with these inputs"
    return _finding(accesses, kind, message, pairs, example, detail, fix, equal)


def _cache_line(
    accesses: Accesses, pairs: Integers, whole_line: bool, arguments: Sequence[NamedBytes]
) -> Finding:
    first = pairs[0, 0]
    if whole_line:
        start = int(accesses.address[first]) // CACHE_LINE * CACHE_LINE
        shared = start, start + CACHE_LINE - 1
        message = "writing back a line of the scalar cache may undo another write to that line"
        fix = f"give each core's scalar stores whole {CACHE_LINE}-byte lines, or store from UB"
    else:
        shared = _shared(accesses, pairs[0])
        if _stays_in_cache(accesses, first):
            message = "a scalar store may still be in the cache when its bytes are next accessed"
            fix = "call data_cache_clean_and_invalid after the store, before synchronising"
        else:
            message = "the scalar cache may hold a stale copy of bytes written since it was filled"
            fix = "call data_cache_clean_and_invalid after synchronising, before the access"
    detail = _where(*shared, arguments)
    return _finding(accesses, "cache-line", message, pairs, pairs[0], detail, fix, False)


def _stays_in_cache(accesses: Accesses, row: int) -> bool:
    step = accesses.step_of(row)
    return step.stores and step.kind == Kind.CACHED


def _finding(
    accesses: Accesses,
    kind: str,
    message: str,
    pairs: Integers,
    example: Integers,
    detail: str,
    fix: str,
    harmless: bool,
) -> Finding:
    return Finding(
        kind,
        message,
        tuple(accesses.site(row) for row in example),
        detail,
        fix,
        severity="warning" if harmless else "error",
        cores=tuple(map(accesses.grid.core, np.unique(accesses.actor[pairs]).tolist())),
        count=len(pairs),
    )


def _shared(accesses: Accesses, pair: Integers) -> tuple[int, int]:
    regions = [accesses.region(row) for row in pair]
    first, second = (
        region.replace(offset=region.offset + int(accesses.address[row]))
        for region, row in zip(regions, pair)
    )
    shared = first.overlap(second)
    assert shared is not None
    return shared


def _where(first: int, last: int, arguments: Sequence[NamedBytes]) -> str:
    elsewhere = "(a tensor that a list points to)", first, last
    name, start, _ = next((a for a in arguments if a[1] <= last and first < a[2]), elsewhere)
    return f"bytes {max(first - start, 0)}..{last - start} of argument {name}"
