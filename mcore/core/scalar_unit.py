"""The scalar unit's accesses to single elements of UB and GM.

GM accesses are written through. The checker works out from the trace what the chip's cache would
have held back or kept stale.
"""

from collections.abc import Callable
from time import monotonic_ns
from types import FrameType
from typing import Any

import numpy as np

from mcore.chip import CACHE_LINE
from mcore.core import bounds
from mcore.core.core import Core
from mcore.core.formats import DataType, bfloat16, int32, uint8
from mcore.core.loops import Waiting, waiting
from mcore.core.memory import POISON, Allocation, Argument
from mcore.core.unknown import hidden, refuse, skip
from mcore.findings import Fault, Finding
from mcore.region import Region
from mcore.trace import Kind, Step


class Cache:
    """What a core must know of its scalar cache to tell a poll from an ordinary load."""

    def __init__(self) -> None:
        self.polled: dict[int, set[int]] = {}
        """For each line that was invalidated, the addresses polled since."""
        self.emptied = False
        """Whether the whole cache was ever invalidated."""
        self.seen: dict[int, object] = {}
        self.polls = 0
        self.accesses = 0
        """The number of GM accesses when the last poll or flush was made."""

    def renews(self, address: int) -> bool:
        """Whether the line was invalidated since the address was last polled."""
        line = address // CACHE_LINE
        polled = self.polled.setdefault(line, set()) if self.emptied else self.polled.get(line)
        if polled is None or address in polled:
            return False
        polled.add(address)
        return True

    def waited(self, core: Core, address: int, value: object) -> None:
        """Sleep if the core has done nothing but load values that it has already seen."""
        self.accesses = len(core.addresses)
        self.polls = self.polls + 1 if self.seen.get(address, self) == value else 0
        self.seen[address] = value
        if self.polls:
            _pause(core, self.polls)


def _pause(core: Core, polls: int) -> None:
    if core.before_wait:
        core.before_wait()
    core.fabric.pause(polls)


def _cache(core: Core) -> Cache:
    cache: Cache = core.state.get(Cache) or core.state.setdefault(Cache, Cache())
    return cache


def _polling(core: Core) -> Cache:
    """The cache after a poll is logged. Any other access since the last one was progress."""
    cache = _cache(core)
    if cache.accesses != len(core.addresses) - 1:
        cache.seen.clear()
    return cache


def polled_by_copy(core: Core, address: int, data: bytes) -> None:
    core.stamps.append(monotonic_ns())
    _polling(core).waited(core, address, data)


def accessor(core: Core, frame: FrameType, make: Callable[..., Any], *key: Any) -> Any:
    """The function that `make(core, *key)` returns, made once for the site in `frame`."""
    if frame is not core.frame:
        core.enter(frame)
    site = frame.f_lasti, make, key
    try:
        return core.plans[site]
    except KeyError:
        core.planned += 1
        return core.plans.setdefault(site, make(core, *key))


def _whole_bytes(dtype: DataType) -> None:
    if dtype.stored_bits < 8:
        raise Fault("unsupported", f"scalar access to {dtype} is not emulated; use int8")


def _step(core: Core, kind: Kind, name: str, region: Region, writes: bool, **fields: Any) -> Step:
    fields["writes" if writes else "reads"] = (region,)
    return Step(kind, **fields).at(name, core.stack())


def local_element(
    core: Core, allocation: Allocation, dtype: DataType, writes: bool
) -> Callable[..., Any]:
    """`get_value(address)` or `set_value(address, value)` on a buffer in UB."""
    name, size = "set_value" if writes else "get_value", dtype.size
    if allocation.memory != "UB":
        raise Fault("parameter", f"{name} reaches only UB and GM, not {allocation.memory}")
    _whole_bytes(dtype)
    element = Region("UB", 0, (1,), None, dtype.storage, align=size, owner=allocation)
    step = _step(core, Kind.SCALAR, name, element, writes)
    ub = core.buffers.reach("UB", allocation.end)
    start, last = allocation.start, min(allocation.end, len(ub)) - size
    shadow, check = core.shadow, core.options.check and "UB" in core.memories
    undefined = shadow.bytes["UB"] if check else bytearray()
    announce, locate = core.steps.append, core.offsets.append
    unpack, pack, defined = dtype.codec.unpack_from, dtype.codec.pack_into, bytes(size)

    def in_ub(address: int) -> bool:
        faults: list[Finding] = []
        bounds.confine(core, element.replace(offset=address), writes, faults)
        for fault in faults:
            core.record(fault)
        if allocation.free:
            core.record(bounds.use_after_free(allocation, step.site("use")))
        return 0 <= address <= len(ub) - size

    def get(address: int) -> Any:
        usual = start <= address <= last and not address % size and not allocation.free
        if not usual and not in_ub(address):
            return dtype.decode(unpack(POISON * size)[0])
        announce(step)
        locate(address)
        if undefined.find(1, address, address + size) >= 0:
            core.record(bounds.undefined_data(element, address, step))
        value = unpack(ub, address)[0]
        return dtype.decode(value) if dtype is bfloat16 else value

    def put(address: int, value: Any) -> None:
        usual = start <= address <= last and not address % size and not allocation.free
        if not usual and not in_ub(address):
            return
        announce(step)
        locate(address)
        if check:
            undefined[address : address + size] = defined
            shadow.changed += 1
        pack(ub, address, dtype.encode(value) if dtype is bfloat16 else value)

    return put if writes else get if core.options.arithmetic else hidden(get)


def gm_element(
    core: Core, name: str, dtype: DataType, writes: bool, cached: bool, counted: bool = False
) -> Callable[..., Any]:
    """`get(argument, address)` or `put(argument, address, value)` on GM."""
    _whole_bytes(dtype)
    element = Region("GM", 0, (1,), None, dtype.storage, align=dtype.size)
    kind = Kind.CACHED if cached else Kind.DIRECT
    step = _step(core, kind, name, element, writes, counted=counted)
    gm, size = core.gm, dtype.size
    announce, locate, stamp = core.steps.append, core.addresses.append, core.stamps.append
    poll = None if writes else _poller(core, step)
    unpack = dtype.codec.unpack_from
    pack = dtype.codec.pack_into if core.options.arithmetic else skip

    def get(argument: Argument, address: int) -> Any:
        if not argument[1] <= address <= argument[2] - size:
            core.record(bounds.past_argument(argument, address, element, step))
            return dtype.decode(unpack(POISON * size)[0])
        locate(address)
        value = unpack(gm, address)[0]
        if poll:
            poll(address, value)
        else:
            announce(step)
        return dtype.decode(value) if dtype is bfloat16 else value

    def put(argument: Argument, address: int, value: Any) -> None:
        if not argument[1] <= address <= argument[2] - size:
            core.record(bounds.past_argument(argument, address, element, step))
            return
        if dtype is bfloat16:
            value = dtype.encode(value)
        if core.captured and len(core.addresses) in core.captured:
            core.captured[len(core.addresses)] = np.array([value], dtype.storage)
        announce(step)
        locate(address)
        stamp(monotonic_ns())
        pack(gm, address, value)

    return put if writes else get if core.options.arithmetic else hidden(get)


def _poller(core: Core, load: Step) -> Callable[[int, object], None] | None:
    """What announces a load, given its address and value, if it stands in a loop that may wait."""
    waits, cached = waiting(load.stack), load.kind is Kind.CACHED
    if not waits:
        return None
    fresh = load.at(load.name, load.stack, kind=Kind.POLL if cached else load.kind, polls=True)
    stale = load
    if waits > Waiting.IF_FRESH:
        stale = load.at(load.name, load.stack, polls=True, mode=int(waits < Waiting.YES))

    def poll(address: int, value: object) -> None:
        now, cache = monotonic_ns(), _polling(core)
        renewed = not cached or (waits != Waiting.STALE and cache.renews(address))
        # A loop's first look comes before its invalidate, and does no harm if it is stale.
        first = waits == Waiting.YES and address not in cache.seen
        step = fresh if renewed or first else stale
        core.steps.append(step)
        if step.polls:
            core.stamps.append(now)
            cache.waited(core, address, value)

    return poll


def spinner(core: Core, name: str, counted: bool) -> Callable[[int, Callable[[int], bool]], int]:
    """The library's own busy wait, `spin(address, accept)`, which returns the int32 it accepts.

    Only that last load is announced, so the trace does not depend on the schedule.
    """
    element = Region("GM", 0, (1,), None, int32.storage)
    step = _step(core, Kind.DIRECT, name, element, False, polls=True, counted=counted)

    def spin(address: int, accept: Callable[[int], bool]) -> int:
        if not core.options.arithmetic:
            refuse()
        core.addresses.append(address)
        polls = 0
        try:
            while not accept(value := int32.codec.unpack_from(core.gm, address)[0]):
                _pause(core, polls := polls + 1)
        finally:
            core.steps.append(step)
            core.stamps.append(monotonic_ns())
        return int(value)

    return spin


def flush(core: Core, entire: bool) -> Callable[[int], None]:
    """Write back and invalidate the line at an address, or the entire cache."""
    nothing = Region("GM", 0, (0,), None, uint8.storage)
    step = Step(Kind.FLUSH, reads=(nothing,), mode=int(entire))
    step = step.at("data_cache_clean_and_invalid", core.stack())

    def run(address: int) -> None:
        cache = _cache(core)
        if entire:
            cache.polled, cache.emptied = {}, True
        else:
            cache.polled[address // CACHE_LINE] = set()
        cache.accesses += 1
        core.steps.append(step)
        core.addresses.append(address if 0 <= address < len(core.gm) else 0)

    return run
