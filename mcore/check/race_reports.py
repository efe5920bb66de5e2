"""Findings for the races on GM: one for each pair of source lines and kind of race."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mcore.arch import Pipe
from mcore.check import advice, causes, polling
from mcore.check.accesses import Accesses
from mcore.check.races import Races
from mcore.chip import CACHE_LINE
from mcore.findings import Finding, ignored, place
from mcore.region import Array, Integers
from mcore.trace import Kind

NamedBytes = tuple[str, int, int]
"""An argument's name, start and end in GM."""

Compare = Callable[[Integers], Array]
"""Runs the launch again, and says which of these pairs of stores surely write equal bytes."""

_KINDS = "pipe-race", "core-race", "cache-line"
_IN_ONE_CORE, _BY_CACHE = map(_KINDS.index, ("pipe-race", "cache-line"))


def describe(
    accesses: Accesses, found: Races, arguments: Sequence[NamedBytes], compare: Compare
) -> Iterator[Finding]:
    """Findings for the unordered pairs. Stores that write equal bytes are only a warning."""
    a, b = found.pairs.T
    numbers: dict[object, int] = {}
    line = accesses.each(
        lambda step: numbers.setdefault((place(step.stack), ignored(step.stack)), len(numbers))
    )
    lines = np.minimum(line[a], line[b]) * len(numbers) + np.maximum(line[a], line[b])
    kinds = np.where(found.cached, _BY_CACHE, accesses.actor[a] != accesses.actor[b])
    plain = accesses.each(lambda step: step.stores and not step.atomic)
    both_write = plain[a] & plain[b] & ~found.cached
    equal = both_write.copy()
    if both_write.any():
        equal[both_write] = compare(found.pairs[both_write])
    # Stores to the same bytes share a line too, but the race is what needs fixing.
    # Folded rows may race in one place, and share only a line in another.
    either_way = np.minimum(a, b) * len(line) + np.maximum(a, b)
    only_by_cache = ~np.isin(either_way, either_way[~found.cached])
    only_by_cache |= found.whole_line & accesses.folded[found.pairs].any(axis=1)
    implied = _implied(accesses, found.pairs, (kinds == _IN_ONE_CORE) & ~both_write)

    keys = lines * len(_KINDS) + kinds
    for key in np.unique(keys):
        group = np.flatnonzero(keys == key)
        kind, pairs = _KINDS[kinds[group[0]]], found.pairs[group]
        example, severity = pairs[0], "error"
        if kind == "cache-line":
            if not only_by_cache[group].any():
                continue
            start = int(found.line[group[0]]) if found.whole_line[group[0]] else None
            message, shared, fix = _cache_line(accesses, example, start)
            detail = where(*shared, arguments)
        else:
            if len(harmful := pairs[~equal[group]]):
                example = harmful[0]
            else:
                severity = "warning"
            message, fix = _race(accesses, example)
            detail = where(*_shared(accesses, example), arguments)
            detail += _remark(accesses, example, equal=not len(harmful))
        cores = tuple(map(accesses.grid.core, np.unique(accesses.actor[pairs]).tolist()))
        sites = tuple(accesses.site(row) for row in example)
        follows = bool(implied[group].all())
        yield Finding(
            kind, message, sites, detail, fix, severity, cores, len(pairs), implied=follows
        )


def _implied(accesses: Accesses, pairs: Integers, chosen: Array) -> Array:
    """Which pairs another implies, among the `chosen` ones, which each lie within one core."""
    first, second = np.sort(pairs[chosen]).T
    pipe, result = accesses.each(lambda step: step.pipe), np.zeros(len(pairs), bool)
    pipes = (accesses.actor[first] * len(Pipe) + pipe[first]) * len(Pipe) + pipe[second]
    result[chosen] = causes.implied(pipes, accesses.time[first], accesses.time[second])
    return result


def where(first: int, last: int, arguments: Sequence[NamedBytes]) -> str:
    """Words for these bytes of GM, counted from the start of the argument that holds them."""
    elsewhere = "(a tensor that a list points to)", first, last
    name, start, _ = next((a for a in arguments if a[1] <= last and first < a[2]), elsewhere)
    return f"bytes {max(first - start, 0)}..{last - start} of argument {name}"


def _race(accesses: Accesses, pair: Integers) -> tuple[str, str]:
    """The message and the help for a pair of rows that race."""
    first, second = (accesses.step_of(row) for row in pair)
    if accesses.actor[pair[0]] == accesses.actor[pair[1]]:
        message = advice.describe_race(first, first.stores, second, second.stores, "GM")
        return message, advice.order_pipes(first.pipe, second.pipe)
    message = (
        "two cores write the same bytes of GM in no fixed order"
        if first.stores and second.stores
        else "one core reads bytes of GM that another writes, in no fixed order"
    )
    return message, advice.order_cores((first if first.stores else second).pipe)


def _remark(accesses: Accesses, pair: Integers, equal: bool) -> str:
    first, second = (accesses.step_of(row).atomic for row in pair)
    if first and second:
        return f"; atomic {first} and atomic {second} give a result that depends on their order"
    return "; both write the same values, so the result is right with these inputs" if equal else ""


def _cache_line(
    accesses: Accesses, pair: Integers, start: int | None
) -> tuple[str, tuple[int, int], str]:
    """The message, the first and last byte at stake, and the help, for a `cache-line` finding.

    `start` is the address of the line, if the pair shares only that.
    """
    first = accesses.step_of(pair[0])
    if start is not None:
        message = "writing back a line of the scalar cache may undo another write to that line"
        fix = f"give each core's scalar stores whole {CACHE_LINE}-byte lines, or store from UB"
        return message, (start, start + CACHE_LINE - 1), fix
    if polling.stale(accesses)[pair].any():
        message = "a loop waits on a line of the scalar cache, and may never see this write"
        fix = "call data_cache_clean_and_invalid before each look, or use read_gm_bypass_dcache"
    elif first.stores and first.kind == Kind.CACHED:
        message = "a scalar store may still be in the cache when its bytes are next accessed"
        fix = "call data_cache_clean_and_invalid after the store, before synchronising"
    else:
        message = "the scalar cache may hold a stale copy of bytes written since it was filled"
        fix = "call data_cache_clean_and_invalid after synchronising, before the access"
    return message, _shared(accesses, pair), fix


def _shared(accesses: Accesses, pair: Integers) -> tuple[int, int]:
    first, second = (accesses.region(row).moved(int(accesses.address[row]), None) for row in pair)
    shared = first.overlap(second)
    assert shared is not None
    return shared
