"""Giving each intermediate value its bytes, from its first step to its last."""

from collections.abc import Iterator, Sequence
from functools import cache

from mcore.asc.adv.steps.footprint import Access, access_of
from mcore.asc.adv.steps.storage import SPACE_BYTES, SPILL_START, Area, Extent, Storage
from mcore.asc.adv.steps.values import Part, Value
from mcore.chip import BLOCK
from mcore.core.instruction import elementwise
from mcore.findings import Fault

_SPILL = Extent(None, SPILL_START, SPACE_BYTES)


def values_read(part: Part) -> list[Value]:
    return [each for each in part.sources if type(each) is Value]


def place(parts: Sequence[Part]) -> None:
    """Each value takes the first free bytes of its area, where a source may just have ended."""
    last_use: dict[Storage, int] = {}
    last_operand: dict[Area | None, int] = {}
    results: list[tuple[int, Access]] = []
    for index, part in enumerate(parts):
        for value in values_read(part):
            last_use[value.storage] = index
            if part.out is not None and not value.storage.intermediate:
                last_operand[part.out.storage.area] = index
        if part.out is not None:
            last_use[part.out.storage] = index
            if not part.out.storage.intermediate:
                results.append((index, access_of(part.out)))

    @cache
    def filled_at(extent: Extent) -> int:
        """The first step that stores a result in these bytes. No other value may outlast it."""
        meeting = (index for index, result in results if result.meets(extent))
        return next(meeting, len(parts)) if extent.home and not extent.home.is_temp else len(parts)

    live: list[Storage] = []
    for index, part in enumerate(parts):
        out = part.out
        if out is None or out.storage.address >= 0:
            continue
        storage = out.storage
        live = [each for each in live if last_use[each] >= index]
        ending = [each for each in _in_place(part, out) if last_use[each] == index]
        others = sorted((each for each in live if each not in ending), key=_address)
        extents = [*storage.area.extents] if storage.area else []
        if storage.area and storage.area.last_resort and index > last_operand.get(storage.area, -1):
            extents.append(storage.area.last_resort)
        for extent in (*extents, _SPILL):
            if last_use[storage] > filled_at(extent):
                continue
            if (address := _first_fit(extent, storage.nbytes, others, ending)) is not None:
                storage.home, storage.address = extent.home, address
                break
        else:
            raise Fault("out-of-bounds", "the operands are far more than UB holds")
        live.append(storage)


def _address(storage: Storage) -> int:
    return storage.address


def _in_place(part: Part, out: Value) -> Iterator[Storage]:
    """The intermediate sources over which a step could write, element for element."""
    if part.flow is not elementwise or out.layout.nbytes != out.storage.nbytes:
        return
    sources = values_read(part)
    for storage in {each.storage for each in sources if each.storage.intermediate}:
        if storage.nbytes == out.storage.nbytes and all(
            (each.shape, each.layout.strides) == (out.shape, out.layout.strides)
            for each in sources
            if each.storage is storage
        ):
            yield storage


def _first_fit(
    extent: Extent, nbytes: int, taken: Sequence[Storage], ending: Sequence[Storage]
) -> int | None:
    """The first gap that is clear of `taken`, and clear of each `ending` or exactly on it."""
    at = extent.lo
    for other in sorted([*taken, *ending], key=_address) if ending else taken:
        if at + nbytes <= other.address:
            break
        if at < other.address + other.nbytes and not (at == other.address and other in ending):
            end = other.address + other.nbytes
            at = end + -end % BLOCK
    return at if at + nbytes <= extent.hi else None
