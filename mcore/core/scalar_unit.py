"""The scalar unit's accesses to single elements of UB and GM.

GM accesses are written through. The checker works out from the trace what the chip's cache would
have held back or kept stale.
"""

from collections.abc import Callable
from time import monotonic_ns
from types import FrameType
from typing import Any

import numpy as np

from mcore.core import bounds
from mcore.core.core import Core
from mcore.core.dry_run import refuse, skip
from mcore.core.memory import POISON, Allocation, Argument
from mcore.core.spins import Spin
from mcore.core.undo import CHUNK
from mcore.findings import Fault, Finding
from mcore.numerics.formats import DataType, int32, uint8
from mcore.region import Region
from mcore.trace import Kind, Step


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


def element_accessor(
    core: Core, frame: FrameType, where: Allocation | None, dtype: DataType, writes: bool
) -> Any:
    """The `accessor` of a tensor's elements in a buffer, or else in GM. It is quicker to find."""
    if frame is not core.frame:
        core.enter(frame)
    site = frame.f_lasti, where, dtype, writes
    try:
        return core.plans[site]
    except KeyError:
        core.planned += 1
    if where:
        return core.plans.setdefault(site, local_element(core, where, dtype, writes))
    name = "set_value" if writes else "get_value"
    return core.plans.setdefault(site, gm_element(core, name, dtype, writes, cached=True))


def _whole_bytes(dtype: DataType) -> None:
    if dtype.stored_bits < 8:
        raise Fault("unsupported", f"scalar access to {dtype} is not emulated; use int8")


def _step(core: Core, kind: Kind, name: str, region: Region, writes: bool, **fields: Any) -> Step:
    """One object for all equal accesses, since the checker tells steps apart by identity."""
    fields["writes" if writes else "reads"] = (region,)
    step = Step(kind, **fields).at(name, core.stack())
    known: Step = core.interned.setdefault((step.tag, region.owner), step)
    return known


def local_step(core: Core, allocation: Allocation, dtype: DataType, writes: bool) -> Step:
    """The step of an access to a buffer in UB from the kernel's present line."""
    element = Region("UB", 0, (1,), None, dtype.storage, align=dtype.size, owner=allocation)
    return _step(core, Kind.SCALAR, "set_value" if writes else "get_value", element, writes)


def gm_step(
    core: Core,
    name: str,
    dtype: DataType,
    writes: bool,
    cached: bool,
    counted: bool = False,
    atomic: str = "",
) -> Step:
    element = Region("GM", 0, (1,), None, dtype.storage, align=dtype.size)
    kind = Kind.CACHED if cached else Kind.DIRECT
    return _step(core, kind, name, element, writes, counted=counted, atomic=atomic)


def local_element(
    core: Core, allocation: Allocation, dtype: DataType, writes: bool
) -> Callable[..., Any]:
    """`get_value(address)` or `set_value(address, value)` on a buffer in UB."""
    name, size = "set_value" if writes else "get_value", dtype.size
    if allocation.memory != "UB":
        raise Fault("parameter", f"{name} reaches only UB and GM, not {allocation.memory}")
    _whole_bytes(dtype)
    step = local_step(core, allocation, dtype, writes)
    (element,) = step.reads + step.writes
    ub = core.buffers.reach("UB", allocation.end)
    start, last = allocation.start, min(allocation.end, len(ub)) - size
    shadow, check = core.shadow, core.options.check and "UB" in core.memories
    undefined = shadow.bytes["UB"] if check else bytearray()
    locate = core.offsets.append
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
        locate(address)
        core.emit(step)
        if undefined.find(1, address, address + size) >= 0:
            core.record(bounds.undefined_data(core, element.moved(address, allocation), step))
        value = unpack(ub, address)[0]
        return dtype.decode(value) if dtype.coded else value

    def put(address: int, value: Any) -> None:
        usual = start <= address <= last and not address % size and not allocation.free
        if not usual and not in_ub(address):
            return
        locate(address)
        core.emit(step)
        if check:
            undefined[address : address + size] = defined
            shadow.changes += 1
        pack(ub, address, dtype.encode(value) if dtype.coded else value)

    return put if writes else get if core.options.arithmetic else core.known.from_ub(get, size)


def gm_element(
    core: Core,
    name: str,
    dtype: DataType,
    writes: bool,
    cached: bool,
    counted: bool = False,
    copied: bool = False,
) -> Callable[..., Any]:
    """`get(argument, address)` or `put(argument, address, value)` on GM.

    A load that is `copied` is a piece of a larger copy, in which the caller looks for poison.
    """
    _whole_bytes(dtype)
    step = gm_step(core, name, dtype, writes, cached, counted)
    (element,) = step.reads + step.writes
    gm, size = core.gm if writes else core.taped.gm, dtype.size
    addresses, spins = core.addresses, core.spins
    locate, stamp = addresses.append, core.stamps.append
    watched = {} if copied else core.unwritten.for_stores if writes else core.unwritten.for_loads
    unpack = dtype.codec.unpack_from
    pack = dtype.codec.pack_into if core.options.arithmetic else skip

    def get(argument: Argument, address: int) -> Any:
        if not argument[1] <= address <= argument[2] - size:
            core.record(bounds.past_argument(argument, address, element, step))
            return dtype.decode(unpack(POISON * size)[0])
        if len(addresses) >= spins.due:
            spins.check()
        locate(address)
        core.emit(step)
        if watched and argument[1] in watched:
            meet_unwritten(core, argument[1], step, address)
        value = unpack(gm, address)[0]
        return dtype.decode(value) if dtype.coded else value

    def put(argument: Argument, address: int, value: Any) -> None:
        if not argument[1] <= address <= argument[2] - size:
            core.record(bounds.past_argument(argument, address, element, step))
            return
        if watched and argument[1] in watched:
            meet_unwritten(core, argument[1], step, address)
        if dtype.coded:
            value = dtype.encode(value)
        if core.captured and len(addresses) in core.captured:
            core.captured[len(addresses)].store(element, address, np.array([value], dtype.storage))
        locate(address)
        core.emit(step)
        undo = core.undo
        if undo.room and address // CHUNK not in undo.chunks:
            undo.keep_scalar(len(addresses) - 1, gm, address)
        stamp(monotonic_ns())
        pack(gm, address, value)

    return put if writes else get if core.options.arithmetic else core.known.from_gm(get)


def meet_unwritten(core: Core, start: int, step: Step, address: int) -> None:
    """Before a scalar access to an argument that may hold unwritten GM."""
    if finding := core.unwritten.element(start, step, address):
        core.record(finding)


def spinner(core: Core, name: str, counted: bool) -> Callable[[int, Callable[[int], bool]], int]:
    """The library's own busy wait, `spin(address, accept)`, which returns the int32 it accepts.

    Only that last load is announced, so the trace does not depend on the schedule.
    """
    element = Region("GM", 0, (1,), None, int32.storage)
    step = _step(core, Kind.DIRECT, name, element, False, polls=True, counted=counted)

    def spin(address: int, accept: Callable[[int], bool]) -> int:
        if not core.options.arithmetic:
            refuse()
        if (start := core.unwritten.start_of(address)) is not None:
            meet_unwritten(core, start, step, address)

        def load() -> int:
            return int(int32.codec.unpack_from(core.gm, address)[0])

        try:
            while not accept(value := load()):
                core.sleep(Spin(address, address + int32.size, lambda: accept(load())))
        finally:
            core.addresses.append(address)
            core.stamps.append(monotonic_ns())
            core.emit(step)
        return value

    return spin


def flush(core: Core, entire: bool) -> Callable[[int], None]:
    """Write back and invalidate the line at an address, or the entire cache."""
    return _on_line(core, "data_cache_clean_and_invalid", Kind.FLUSH, entire)


def preload(core: Core) -> Callable[[int], None]:
    """Fill the line at an address. To the checker it is a cached load of no bytes."""
    return _on_line(core, "data_cache_preload", Kind.CACHED, False)


def _on_line(core: Core, name: str, kind: Kind, entire: bool) -> Callable[[int], None]:
    nothing = Region("GM", 0, (0,), None, uint8.storage)
    step = Step(kind, reads=(nothing,), entire=entire).at(name, core.stack())

    def run(address: int) -> None:
        core.addresses.append(address if 0 <= address < len(core.taped.gm) else 0)
        core.emit(step)

    return run
