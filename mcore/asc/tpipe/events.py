"""The pools of event ids, from which queues and kernels take their flags."""

from copy import copy

from mcore.chip import EVENT_IDS
from mcore.core.core import Core, running
from mcore.findings import Stack
from mcore.grid import AIV
from mcore.operands.enums import PIPES_OF, HardEvent
from mcore.trace import Kind, Reservation, Step

_MUTEX_BASE = 100
_ALL_IDS = (1 << 1024) - 1
"""Stands in for -1, so that masks stay positive: `&` is slower on negative integers."""


class EventIds:
    """The ids of one event, as a bit for each that is taken."""

    def __init__(self) -> None:
        self.taken = 0


def event_ids(core: Core, event: object) -> EventIds:
    pools: dict[object, EventIds] = core.interned.setdefault(EventIds, {})
    return pools.get(event) or pools.setdefault(event, EventIds())


def release_all(core: Core) -> None:
    for ids in core.interned.get(EventIds, {}).values():
        ids.taken = 0


def lowest_free(taken: int) -> int:
    return (~taken & (taken + 1)).bit_length() - 1


def exhausted(event: HardEvent) -> None:
    running.core.report(
        "flag",
        f"all {EVENT_IDS} ids of HardEvent.{event.name} are in use",
        detail="each enqueued buffer holds an id, and so does each freed one until it is reused",
        help=f"keep at most {EVENT_IDS} buffers at one position, by merging small ones; or give "
        "ids back with free_all_event or release_event_id",
    )


class Flag:
    """One id of one event, with the steps that set it and wait for it."""

    # Every queue call reads these. Once `copy` or a `cached_property` has asked for an instance's
    # `__dict__`, CPython no longer has a fast path for them.
    __slots__ = ("_last_wait", "bit", "event", "ids", "others", "reserved", "set", "wait")

    def __init__(self, channel: "Channel", bit: int, id: int) -> None:
        source, target = PIPES_OF[channel.event]
        self.ids, self.bit, self.others = channel.ids, bit, _ALL_IDS ^ bit
        self.event = channel.event
        self.reserved = 0
        """The bit of a flag that a buffer keeps for itself."""
        self.set, self.wait = (
            Step(kind, source, target=target, flag=id, guards=channel.guards)
            for kind in (Kind.SET, Kind.WAIT)
        )
        self.set.place("queue", channel.stack)
        self.wait.place("queue", channel.stack)
        self._last_wait: Step | None = None

    @property
    def last_wait(self) -> Step:
        """The wait of a queue that takes all its buffers back."""
        self._last_wait = self._last_wait or self.wait.at("queue", self.wait.stack, entire=True)
        return self._last_wait


class Channel:
    """The flags that one queue uses in one direction."""

    def __init__(
        self, core: Core, event: HardEvent, stack: Stack, guards: Reservation | None = None
    ) -> None:
        self.event, self.stack, self.guards = event, stack, guards
        # The 950's vector cores guard queue buffers with mutexes, which use up no event ids.
        self._mutexes = core.arch.queue_mutexes and core.kind == AIV
        self.ids = event_ids(core, (event, "mutex") if self._mutexes else event)
        self._flags: dict[int, Flag] = {}
        self.known: dict[int, Flag] = {}
        """What `flag` has returned, unless the ids were exhausted."""

    def flag(self, taken: int) -> Flag:
        """The next flag, when these ids are taken."""
        id = lowest_free(taken)
        if id not in self._flags:
            number = id + _MUTEX_BASE * self._mutexes
            self._flags[id] = Flag(self, 1 << id, number)
        if id < EVENT_IDS or self._mutexes:
            self.known[taken] = self._flags[id]
        else:
            exhausted(self.event)
        return self._flags[id]

    def reserve(self) -> Flag:
        """A flag whose id stays taken, however often it is set and waited for."""
        flag = copy(self.flag(self.ids.taken))
        self.ids.taken |= flag.bit
        flag.reserved, flag.bit, flag.others = flag.bit, 0, _ALL_IDS
        return flag


def channel(core: Core, event: HardEvent, stack: Stack) -> Channel:
    key = Channel, event, stack
    if key not in core.interned:
        core.interned[key] = Channel(core, event, stack)
    found: Channel = core.interned[key]
    return found
