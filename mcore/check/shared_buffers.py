"""Races between the cores of a block, on the UB and L1 that the 950 lets them write for each other.

A core's own summary cannot know which of its bytes a partner writes. So once all the summaries are
there, each trace is gone through again for its accesses to those bytes.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.check.accesses import Log
from mcore.check.clocks import PIPES
from mcore.check.listing import Listing, listing_of
from mcore.check.ordering import PROGRAM, Ordering
from mcore.check.summary import Analysis
from mcore.chip import PARTNER_BUFFERS
from mcore.findings import Finding
from mcore.grid import Grid
from mcore.region import Array, Integers, Region
from mcore.trace import Rules, Step, Trace

Written = dict[str, list[Region]]
"""For "UB" and "L1", the regions that some core writes in a partner's."""


class Use(NamedTuple):
    """One operand of one step, and each time that the step occurs."""

    step: Step
    memory: str
    region: Region
    """Its memory is "UB" or "L1", whichever core's that is."""
    writes: bool
    times: Integers
    clocks: Integers
    posts: Integers
    """For a write to a partner: each occurrence's number among all such writes of its core."""


def written(logs: Sequence[Log]) -> Written:
    regions: dict[str, dict[object, Region]] = defaultdict(dict)
    for region in {region for log in logs for region in log.summary.posted}:
        own = _as_own(region)
        regions[own.memory][own.identity()] = own
    return {memory: [*each.values()] for memory, each in regions.items()}


def _as_own(region: Region) -> Region:
    memory = PARTNER_BUFFERS.get(region.memory)
    return region.replace(memory=memory) if memory else region


class _Watching(Analysis):
    """Also keeps the clock of each `watched` step."""

    def __init__(self, listing: Listing, rules: Rules, watched: set[Step]) -> None:
        self._watched = watched
        super().__init__(listing, rules)

    def _work(self, step: Step, time: int) -> None:
        super()._work(step, time)
        # Only the cross-core waits in the clock matter, and the step itself has added none.
        if step in self._watched and self._clocks.known[step.pipe] != self._start:
            self._start = self._clocks.known[step.pipe]
            self._starts.add((time, *self._start))

    def clocks_at(self, positions: Integers) -> Integers:
        starts = self._starts.rows()
        rows = starts[starts[:, 0].searchsorted(positions + 1, "right") - 1, 1:]
        return np.pad(self._listing.times[rows], ((0, 0), (0, 2 * PIPES - rows.shape[1])))


def uses_in_trace(shared: Written, trace: Trace) -> list[Use]:
    return uses_in(shared, listing_of(trace), trace.rules)


def uses_in(shared: Written, listing: Listing, rules: Rules) -> list[Use]:
    """A core's writes to its partners, and its accesses to the bytes that they may write."""
    operands = [
        (index, step, region, writes)
        for index, step in enumerate(listing.steps)
        for regions, writes in ((step.reads, False), (step.writes, True))
        for region in regions
        if region.memory in PARTNER_BUFFERS
        or any(map(region.overlap, shared.get(region.memory, ())))
    ]
    if not operands:
        return []
    analysis = _Watching(listing, rules, {step for _, step, _, _ in operands})
    posts = listing.each(lambda s: any(r.memory in PARTNER_BUFFERS for r in s.writes)).cumsum() - 1
    by_step = np.argsort(listing.order, kind="stable")
    edges = np.cumsum([0, *np.bincount(listing.order, minlength=len(listing.steps))])
    chosen = [by_step[edges[index] : edges[index + 1]] for index, *_ in operands]
    ends = np.cumsum([*map(len, chosen)])[:-1]
    clocks = np.split(analysis.clocks_at(np.concatenate(chosen)), ends)
    return [
        Use(step, region.memory, _as_own(region), writes, listing.times[at + 1], each, posts[at])
        for (_, step, region, writes), at, each in zip(operands, chosen, clocks)
    ]


def races(
    grid: Grid, logs: Sequence[Log], uses: Sequence[list[Use]], digests: Mapping[int, bytes]
) -> Iterator[Finding]:
    """`uses` are by actor. So are `digests`, with eight bytes for each write to a partner."""
    ordering = Ordering(grid, logs, {})
    by_holder: dict[int, dict[int, list[Use]]] = defaultdict(lambda: defaultdict(list))
    for actor, own in enumerate(uses):
        for use in own:
            by_holder[grid.holder(actor, use.memory)][actor].append(use)
    for users in by_holder.values():
        for one, other in combinations(users, 2):
            first, second = (
                _Side(ordering, a, users[a], b) for a, b in ((one, other), (other, one))
            )
            for i, j in product(range(len(first.uses)), range(len(second.uses))):
                a, b = first.uses[i], second.uses[j]
                if not (shared := a.region.overlap(b.region)):
                    continue
                # For each occurrence of b: the run of a's that are neither before it nor after.
                start = a.times.searchsorted(second.knows(j, a.step.pipe), "right")
                stop = first.knows(i, b.step.pipe).searchsorted(b.times)
                if (racy := start < stop).any():
                    same = a.memory == b.memory and a.region.identity() == b.region.identity()
                    data = _data(digests, one, a), _data(digests, other, b)
                    equal = same and _equal(*data, start, stop)
                    yield _race(grid, (one, other), (a, b), shared, int(racy.sum()), equal)


class _Side:
    """What one core knows of another at each of its uses of a buffer."""

    def __init__(self, ordering: Ordering, actor: int, uses: list[Use], other: int) -> None:
        self.uses = uses
        times, clocks = (np.concatenate([getattr(u, f) for u in uses]) for f in ("times", "clocks"))
        ends, actors = np.cumsum([len(use.times) for use in uses])[:-1], np.full(len(times), actor)
        self._ask: Callable[[int], list[Integers]] = lambda component: np.split(
            ordering.knows(actors, times, clocks, np.full_like(actors, other), np.array(component)),
            ends,
        )
        self._known: dict[Pipe, list[Integers]] = {}

    def knows(self, use: int, pipe: Pipe) -> Integers:
        """Up to what time the other core's `pipe` has finished. Scalar accesses end at once."""
        if pipe not in self._known:
            self._known[pipe] = self._ask(PROGRAM if pipe is Pipe.S else pipe)
        return self._known[pipe][use]


def _data(digests: Mapping[int, bytes], actor: int, use: Use) -> Array | None:
    return np.frombuffer(digests[actor], np.int64)[use.posts] if digests.get(actor) else None


def _equal(first: Array | None, second: Array | None, start: Integers, stop: Integers) -> bool:
    """Whether each write of `second` has the data of all those of `first` that it races with."""
    if first is None or second is None:
        return False
    racy, changes = start < stop, np.cumsum(np.diff(first, prepend=first[0]) != 0)
    start, last = start[racy], stop[racy] - 1
    return bool(((changes[start] == changes[last]) & (first[start] == second[racy])).all())


def _race(
    grid: Grid,
    actors: tuple[int, int],
    uses: tuple[Use, Use],
    shared: tuple[int, int],
    count: int,
    equal: bool,
) -> Finding:
    (a, b), cores = uses, tuple(map(grid.core, actors))
    memory, holder = a.region.memory, grid.core(grid.holder(actors[0], a.memory))
    posted, own = (a, b) if a.memory in PARTNER_BUFFERS else (b, a)
    message = (
        f"two cores write the same bytes of {memory} in no fixed order"
        if own.writes
        else f"one core reads bytes of its {memory} that another writes, in no fixed order"
    )
    detail = f"bytes {shared[0]}..{shared[1]} of the {memory} of {holder}"
    detail += f", {owner}" if (owner := own.region.owner or posted.region.owner) else ""
    writer, user = (f"PIPE_{each.step.pipe.name}" for each in (posted, own))
    fix = (
        f"hand the bytes over with a cross-core flag that is set on {writer} and awaited on "
        f"{user}, and back with one from {user} to {writer} before they are written again"
    )
    if equal:
        detail += "; both write the same values, so the result is right with these inputs"
    return Finding(
        "core-race",
        message,
        tuple(u.step.site("write" if u.writes else "read").on(c) for u, c in zip(uses, cores)),
        detail,
        "give each vector core its own bytes" if a.memory == b.memory else fix,
        "warning" if equal else "error",
        cores,
        count,
    )
