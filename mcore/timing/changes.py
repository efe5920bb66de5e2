"""Changes that a kernel's author could make, each as an edit of the kernel's traces.

An edited listing is what the changed kernel would have announced, so the checker and the timing
model can judge a change that nobody has made.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mcore.arch import Pipe
from mcore.check.listing import Listing
from mcore.check.pairing import flag_of
from mcore.findings import Site, Stack
from mcore.grid import name_flag
from mcore.region import Integers, Region
from mcore.timing.program import Operation
from mcore.trace import Kind, Reservation, Step

_BARRIERS = "pipe_barrier", "data_sync_barrier", "sync_all"
_FLAGS = "set_flag", "wait_flag"
_CROSS_FLAGS = "cross_core_set_flag", "cross_core_wait_flag"
_WAITS = Kind.WAIT, Kind.CROSS_WAIT
_SPARE_ID = 1000
"""The first of some event ids that no kernel uses."""
_FAR = 1 << 24
"""An address past the end of every private memory."""

Call = tuple[Stack, str]
"""A call of an instruction: its site, and its name."""
Holder = tuple[Stack, str, int]
"""What the reservations of one queue have in common, whatever their size on each core."""


def holder_of(reservation: Reservation) -> Holder:
    return reservation.stack, reservation.holder, reservation.number


@dataclass(frozen=True)
class Removal:
    """Taking out one barrier, or the sets and waits of one flag."""

    subject: str
    sites: tuple[Site, ...]
    instead: tuple[tuple[Pipe, Pipe], ...] = ()
    """The pairs of pipes that are ordered in the barrier's place, the earlier first."""

    @property
    def action(self) -> str:
        if not self.instead:
            return f"remove the {self.subject}"
        orders = [
            f"a barrier on PIPE_{a.name}" if a == b else f"a set and a wait of {a.name}_{b.name}"
            for a, b in self.instead
        ]
        return f"replace the {self.subject} by {' and '.join(orders)}"

    def covers(self, step: Step | Operation) -> bool:
        return any(
            site.instruction == step.name and site.stack == step.stack for site in self.sites
        )

    def apply(self, listing: Listing, reservations: Sequence[Reservation]) -> Listing:
        gone = listing.each(self.covers)
        if not gone.any():
            return listing
        added = []
        for first, second in self.instead:
            for kind in [Kind.BARRIER] if first == second else [Kind.SET, Kind.WAIT]:
                step = Step(kind, first, target=second, flag=_SPARE_ID)
                added.append(step.at(self.sites[0].instruction, self.sites[0].stack))
        source = np.repeat(np.arange(len(gone)), np.where(gone, len(added), 1))
        order = listing.order[source]
        order[gone[source]] = np.tile(np.arange(len(added)), gone.sum()) + len(listing.steps)
        return _edited(listing, [*listing.steps, *added], order, source)


@dataclass(frozen=True)
class Growth:
    """Giving more memory to a queue or a `TBuf`: a second buffer, or else some padding."""

    reservation: Reservation
    padding: int = 0
    """The bytes to add to each buffer."""

    @property
    def subject(self) -> str:
        return f"single buffering of the {self.reservation.holder}"

    @property
    def sites(self) -> tuple[Site, ...]:
        return (Site(self.reservation.stack, instruction="init_buffer"),)

    @property
    def action(self) -> str:
        _, memory, start, *_ = self.reservation
        holder, place = f"the {self.reservation.holder}", f"at {memory} + {start}"
        if self.padding:
            return f"make {holder} ({place}) {self.padding} bytes longer, against bank conflicts"
        return f"give {holder} {place} a second buffer"

    def covers(self, step: Step | Operation) -> bool:
        own = step.guards and holder_of(step.guards) == holder_of(self.reservation)
        return bool(own) and not self.padding

    def own(self, reservations: Sequence[Reservation]) -> list[Reservation]:
        return [each for each in reservations if holder_of(each) == holder_of(self.reservation)]

    def extra_bytes(self, reservations: Sequence[Reservation]) -> int:
        return max((self.padding * r.buffers or r.size for r in self.own(reservations)), default=0)

    def apply(self, listing: Listing, reservations: Sequence[Reservation]) -> Listing:
        """Addresses stay those of `reservations`, until `applied` moves them."""
        for index, own in enumerate(() if self.padding else self.own(reservations)):
            listing = _doubled(listing, own, _SPARE_ID + 2 * (own.start + index) + 2)
        return listing


Change = Removal | Growth


def applied(
    changes: Sequence[Change], listing: Listing, reservations: Sequence[Reservation]
) -> Listing:
    """The listing after all the changes. It is the same object if none touches it."""
    for change in changes:
        listing = change.apply(listing, reservations)
    growths = [each for each in changes if isinstance(each, Growth) and each.own(reservations)]
    if not growths:
        return listing
    shift = layout_after(growths, reservations)
    return listing._replace(steps=[shifted(step, shift) for step in listing.steps])


def layout_after(
    growths: Sequence[Growth], reservations: Sequence[Reservation]
) -> Callable[[Region], int]:
    """By how many bytes each operand moves, as later buffers make way for those that grow."""
    grown = [(r, growth.padding) for growth in growths for r in growth.own(reservations)]
    # Stages that reuse a memory have a layout each. Their second buffers stay out of the way.
    spans = sorted((r.memory, r.start, r.end) for r in reservations if r.movable)
    staged = {a[0] for a, b in pairwise(spans) if a[0] == b[0] and b[1] < a[2]}

    def shift(region: Region) -> int:
        if region.memory in staged:
            return 0
        is_second, lo = divmod(region.lo, _FAR)
        total = -_FAR * is_second
        for own, padding in grown:
            if own.memory == region.memory and lo >= own.start:
                passed = min((lo - own.start) // own.size, own.buffers)
                total += padding * passed if padding else own.size * (passed or is_second)
        return total

    return lambda region: 0 if region.memory == "GM" else shift(region)


def shifted(step: Step, shift: Callable[[Region], int]) -> Step:
    """A step with its operands moved. It keeps its tag, and so its site."""
    amounts = [shift(region) for region in step.reads + step.writes]
    if not any(amounts):
        return step
    new = copy(step)
    regions = [r.moved(n, r.owner) if n else r for r, n in zip(step.reads + step.writes, amounts)]
    new.reads, new.writes = tuple(regions[: len(step.reads)]), tuple(regions[len(step.reads) :])
    return new


def _doubled(listing: Listing, own: Reservation, spare_id: int) -> Listing:
    """The listing if a queue took turns between its buffer and a second, `_FAR` bytes on."""
    at = np.flatnonzero(listing.each(lambda step: step.guards == own))
    if not len(at):
        return listing
    model = listing.steps[listing.order[at[0]]]
    flags = [
        model.at(model.name, model.stack, kind=kind, flag=spare_id + buffer, entire=False)
        for kind in (Kind.SET, Kind.WAIT)
        for buffer in (0, 1)
    ]
    counts, turns = np.ones(len(listing.order), np.int64), np.zeros(len(listing.order), np.int64)
    announced: list[int] = []
    """Indices into `flags`, which take the places of the queue's own."""
    freed: list[int] = []
    current = 0
    for position, index in zip(at.tolist(), listing.order[at].tolist()):
        step, before = listing.steps[index], current
        if step.kind is Kind.SET:
            new, current = [current], 1 - current
            freed += new
        elif step.entire:
            new, freed, current = [2 + buffer for buffer in freed], [], 0
        else:
            new = [2 + freed.pop(0)] if len(freed) == 2 else []
        counts[position], turns[position] = len(new), current - before
        announced += new

    def second(region: Region) -> int:
        return _FAR * (region.memory == own.memory and own.start <= region.lo < own.end)

    size, twins = len(listing.steps), [shifted(step, second) for step in listing.steps]
    differs = np.array([twin is not step for twin, step in zip(twins, listing.steps)])
    order = listing.order + size * turns.cumsum() * differs[listing.order]
    source = np.repeat(np.arange(len(order)), counts)
    order = order[source]
    order[np.isin(source, at)] = 2 * size + np.array(announced, np.int64)
    return _edited(listing, [*listing.steps, *twins, *flags], order, source)


def _edited(listing: Listing, steps: list[Step], order: Integers, source: Integers) -> Listing:
    """A listing whose steps take the times of those at the positions `source`."""
    used, order = np.unique(order, return_inverse=True)
    times = np.append(0, listing.times[source + 1])
    return Listing([steps[index] for index in used.tolist()], order, times, listing.instructions)


def removals(listings: Sequence[Listing]) -> Iterator[Removal]:
    """The kernel's own barriers and flags. A call that does other work as well is a library's."""
    names = *_BARRIERS, *_FLAGS, *_CROSS_FLAGS
    steps = [step for listing in listings for step in listing.steps]
    busy = {step.stack for step in steps if step.name not in names or step.gm is not None}
    calls: dict[Call, Step] = {(s.stack, s.name): s for s in steps if s.name in names}
    groups = {call: {call} for call in calls}
    for first, second in _pairs(listings):
        if first in groups and second in groups and groups[first] is not groups[second]:
            groups[first] |= groups[second]
            groups.update(dict.fromkeys(groups[second], groups[first]))
    for group in {id(each): each for each in groups.values()}.values():
        # A wait is where the time goes, so waits come first.
        members = sorted((calls[c] for c in sorted(group)), key=lambda s: s.kind not in _WAITS)
        if not any(step.stack in busy for step in members):
            subjects = {_subject(step): None for step in steps if (step.stack, step.name) in group}
            yield Removal(" and ".join(subjects), tuple(step.site() for step in members))


def _pairs(listings: Sequence[Listing]) -> Iterator[tuple[Call, Call]]:
    """Calls that must go together: a set and its wait, and all users of a cross-core flag."""
    users: dict[int, Call] = {}
    for listing in listings:
        steps, numbers = listing.steps, defaultdict(list)
        for index, step in enumerate(steps):
            call = step.stack, step.name
            if step.name in _CROSS_FLAGS:
                yield call, users.setdefault(step.flag, call)
            elif step.name in _FLAGS and step.kind is not Kind.BARRIER:
                numbers[flag_of(step)].append(index)
        is_set = listing.each(lambda step: step.kind is Kind.SET) if numbers else np.zeros(0, bool)
        for indices in numbers.values():
            chosen = np.isin(listing.order, indices)
            sets, waits = (listing.order[chosen & kind].tolist() for kind in (is_set, ~is_set))
            for a, b in set(zip(sets, waits)):
                yield (steps[a].stack, steps[a].name), (steps[b].stack, steps[b].name)


def _subject(step: Step) -> str:
    if step.name in _CROSS_FLAGS:
        return name_flag(step.flag)
    if step.name == "sync_all":
        return "barrier between cores"
    if step.kind in (Kind.SET, Kind.WAIT):
        return f"flag {step.pipe.name}_{step.target.name}"
    return f"barrier on PIPE_{'ALL' if step.kind is Kind.DRAIN else step.pipe.name}"


def doublings(reservations: Sequence[Reservation]) -> list[Growth]:
    """The queues that have one buffer."""
    single = [r for r in reservations if r.movable and r.buffers == 1 and "queue" in r.holder]
    return [Growth(each) for each in {holder_of(r): r for r in reversed(single)}.values()][::-1]


def narrowed(barrier: Removal, pipes: set[tuple[Pipe, Pipe]]) -> Removal | None:
    """A barrier on all pipes as flags between only these, if the chip has such flags."""
    if barrier.subject != "barrier on PIPE_ALL" or not all(map(has_flag, pipes)):
        return None
    return replace(barrier, instead=tuple(sorted({*barrier.instead, *pipes})))


def has_flag(pipes: tuple[Pipe, Pipe]) -> bool:
    """Whether a vector core, or else a cube core, can order the first pipe before the second."""
    both = set(pipes)
    if both <= {Pipe.S, Pipe.V, Pipe.MTE2, Pipe.MTE3}:
        return both != {Pipe.S}
    return both <= {Pipe.M, Pipe.MTE1, Pipe.MTE2, Pipe.FIX}
